/* One look at a snapshot, when volume/leader.h asks for it. As for a volume, what is known is
 * written first, and only then does the leader call. A snapshot that is cut but not usable yet is
 * asked for again, at growing intervals.
 *
 * A snapshot stands for the instant at which it was asked for. So the node whose command waits
 * looks too, leader or not, and fails the snapshot if the command ends before the cut. One that may
 * have been cut all the same is searched for and deleted. */
#include "volume/snapshot/snapshotter.h"

#include "base/each.h"
#include "base/name.h"
#include "base/text.h"
#include "os/clock.h"
#include "store/operation.h"
#include "volume/leader.h"
#include "volume/snapshot/group.h"
#include "volume/snapshot/plan.h"

struct snapshotter {
	struct catalog *catalog;
	struct controllers *controllers;
	struct table *table;
	struct leader_kind kind;
	struct leader *leader;
	/* These two are NULL in the snapshotter of groups. */
	struct snapshotter *groups;
	struct subscription *subscription;
	GHashTable *awaited; /* from a UID to how many commands on this node wait for it */
};

/* The leader's memory of a snapshot that has a call due. */
struct attempt {
	struct snapshot_memory memory;
	int64_t pause_ms;
	int64_t next_poll_ms;
};

static void attempt_clear(void *data)
{
	struct attempt *attempt = data;
	call_report_free(attempt->memory.report);
}

static enum snapshot_command command_of(const struct snapshotter *snapshotter,
					const struct snapshot *snapshot)
{
	const struct catalog *catalog = snapshotter->catalog;
	if (snapshot->state != SNAPSHOT_CREATING || snapshot->group)
		return COMMAND_NOT_OURS;
	/* 0.1.0 named no requester, and its commands ended with it. */
	bool ours = snapshot->requester ? g_str_equal(snapshot->requester, catalog->context->node)
					: !snapshot->handle && !snapshot->unattended &&
						  !cluster_is_shared(catalog->cluster);
	if (!ours)
		return COMMAND_NOT_OURS;
	return g_hash_table_contains(snapshotter->awaited, snapshot->uid) ? COMMAND_WAITING
									  : COMMAND_ENDED;
}

/* The volume as it is now, or else as it was. */
static const struct volume *source_of(const struct catalog *catalog,
				      const struct snapshot *snapshot)
{
	g_autofree char *key = name_join(snapshot->namespace, snapshot->spec.volume);
	const struct volume *volume = catalog_volume(catalog, key);
	return volume && g_str_equal(volume->uid, snapshot->source.uid) ? volume
									: &snapshot->source;
}

/* Whether this node has found its volume's host or driver since it was taken. */
static bool lags_behind_source(const struct catalog *catalog, const struct snapshot *snapshot)
{
	const struct volume *volume = source_of(catalog, snapshot);
	return ((volume->host && !snapshot->source.host) ||
		(volume->driver && !snapshot->source.driver)) &&
	       catalog_term(catalog, volume_leader_scope(volume)) != 0;
}

struct search {
	const struct snapshot *sought;
	GHashTable *known; /* the handles of its volume's other snapshots */
};

static void add_if_sibling(const char *key, const void *record, void *data)
{
	const struct snapshot *snapshot = record;
	const struct search *search = data;
	if (snapshot->handle && g_str_equal(snapshot->source.uid, search->sought->source.uid))
		g_hash_table_add(search->known, snapshot->handle);
}

static bool lists_stranger(const struct catalog *catalog, const struct snapshot *snapshot,
			   const struct call_report *report)
{
	if (!report || report->method != CSI_LIST_SNAPSHOTS)
		return false;

	g_autoptr(GHashTable) known = g_hash_table_new(g_str_hash, g_str_equal);
	table_each(catalog->snapshots, add_if_sibling, &(struct search){snapshot, known});
	ARRAY_FOR_EACH(struct csi_snapshot, listed, report->reply.snapshots)
		if (!g_hash_table_contains(known, listed->id))
			return true;
	return report->reply.next_token;
}

/* True if a write is due, whether or not it can start now. */
static bool try_write(struct snapshotter *snapshotter, struct work *work,
		      const struct snapshot *snapshot, const struct attempt *attempt)
{
	struct catalog *catalog = snapshotter->catalog;
	struct leader_term leader_term;
	struct catalog_change *change = catalog_change_new(catalog);
	struct snapshot_view view = {
		.leader = catalog_change_as_leader(change, volume_leader_scope(&snapshot->source),
						   &leader_term),
		.command = command_of(snapshotter, snapshot),
		.lists_stranger = lists_stranger(catalog, snapshot, attempt->memory.report),
	};
	g_autoptr(snapshot_record) copy = schema_copy(&snapshot_schema, snapshot);
	enum volume_write write = snapshot_plan_write(copy, &attempt->memory, &view);
	if (write == VOLUME_WRITE_NOTHING && lags_behind_source(catalog, snapshot)) {
		text_set(&copy->source.host, source_of(catalog, snapshot)->host);
		text_set(&copy->source.driver, source_of(catalog, snapshot)->driver);
		write = VOLUME_WRITE_UPDATE;
	}
	if (write != VOLUME_WRITE_NOTHING && leader_begin_write(work)) {
		if (snapshot->members)
			(write == VOLUME_WRITE_UPDATE ? group_write
						      : group_drop)(catalog, change->txn, copy);
		else
			txn_update(change->txn, catalog->snapshots, work_key(work),
				   write == VOLUME_WRITE_UPDATE ? copy : NULL);
		catalog_change_commit_step(change, work);
	} else {
		catalog_change_free(change);
	}
	return write != VOLUME_WRITE_NOTHING;
}

static void on_called(const char *key, const char *node, const struct csi_result *result,
		      void *data)
{
	struct snapshotter *snapshotter = data;
	struct attempt *attempt = leader_memory(snapshotter->leader, key);
	const struct snapshot *snapshot = table_get(snapshotter->table, key);
	if (!snapshot)
		return;

	/* To the planner, a group is one snapshot. */
	struct csi_result as_one = *result;
	if (snapshot->members)
		as_one.method = result->method == CSI_CREATE_GROUP_SNAPSHOT ? CSI_CREATE_SNAPSHOT
									    : CSI_DELETE_SNAPSHOT;
	snapshot_memory_note_call(&attempt->memory, snapshot, &as_one);
	if (!result->error) {
		attempt->pause_ms = CLAMP(attempt->pause_ms * 2, SNAPSHOT_FIRST_POLL_MS,
					  SNAPSHOT_LONGEST_POLL_MS);
		attempt->next_poll_ms = clock_now_ms() + attempt->pause_ms;
	}
}

static void call(struct snapshotter *snapshotter, struct work *work,
		 const struct snapshot *snapshot, enum csi_method method)
{
	g_autofree char *name = csi_name_for(snapshot->csi_name, snapshot->uid);
	g_autofree char *leftover =
		snapshot_is_unwanted(snapshot) && !snapshot->handle
			? describe_leftover("snapshot", snapshot->csi_name, snapshot->uid)
			: NULL;
	struct controller_step step = {
		.plugin = snapshot->source.spec.plugin,
		/* A search inherits no back-off, and neither does a later snapshot of this name. */
		.subject = leftover ? name : snapshot->uid,
		.hint = leftover
				?: HINT_SEE_PLUGIN "; `berth snapshot "
						   "deregister` "
						   "forgets the snapshot",
		.secret = snapshot->secret,
		.as_leader = !snapshot->source.host,
		.request = {method, snapshot->source.handle, snapshot->handle, name,
			    .parameters = snapshot->spec.parameters},
		.volume = source_of(snapshotter->catalog, snapshot),
		.uid = snapshot->uid,
	};
	g_auto(GStrv) ids = NULL;
	bool creates = method == CSI_CREATE_SNAPSHOT;
	ARRAY_FOR_EACH(const struct group_member, member, snapshot->members)
		if (creates || member->handle)
			strv_append(&ids, creates ? member->volume_handle : member->handle);
	step.request.member_ids = ids;
	if (snapshot->members)
		step.request.method =
			creates ? CSI_CREATE_GROUP_SNAPSHOT : CSI_DELETE_GROUP_SNAPSHOT;
	controller_call(snapshotter->controllers, work, &step, on_called, snapshotter);
}

static void lead(struct snapshotter *snapshotter, struct work *work,
		 const struct snapshot *snapshot, struct attempt *attempt)
{
	const char *plugin = snapshot->source.spec.plugin;
	bool can_list = !snapshot->members &&
			controller_offers(snapshotter->controllers, plugin, CSI_LIST_SNAPSHOTS);
	enum csi_method method;
	if (!snapshot_plan_call(snapshot, &attempt->memory, can_list, &method)) {
		/* The report stays, since it may say that the snapshot is ready. */
		g_autofree char *reason = g_strdup_printf(
			"node %s to confirm that its command still waits", snapshot->requester);
		work_wait(work,
			  &(struct work_wait){reason, plugin,
					      .hint = "if that node is gone, delete the snapshot"});
		return;
	}
	g_clear_pointer(&attempt->memory.report, call_report_free);

	int64_t pause_ms = attempt->next_poll_ms - clock_now_ms();
	if (snapshot->state != SNAPSHOT_CREATING || pause_ms <= 0) {
		call(snapshotter, work, snapshot, method);
		return;
	}
	work_wait(work,
		  &(struct work_wait){"the plugin to make the snapshot usable; it has been cut",
				      plugin, .routine = true});
	work_wake_after(work, pause_ms);
}

static bool concerns_us(const void *record, void *data)
{
	const struct snapshotter *snapshotter = data;
	const struct snapshot *snapshot = record;
	return (snapshot_is_unsettled(snapshot) &&
		catalog_term(snapshotter->catalog, volume_leader_scope(&snapshot->source)) != 0) ||
	       command_of(snapshotter, snapshot) != COMMAND_NOT_OURS ||
	       lags_behind_source(snapshotter->catalog, snapshot);
}

static void run(struct work *work, void *data)
{
	struct snapshotter *snapshotter = data;
	const char *key = work_key(work);
	const struct snapshot *snapshot = table_get(snapshotter->table, key);
	operations_notify(snapshotter->catalog->context, snapshotter->kind.name, key);
	if (!snapshot || !concerns_us(snapshot, snapshotter)) {
		leader_forget(snapshotter->leader, key);
		return;
	}

	int64_t term = catalog_term(snapshotter->catalog, volume_leader_scope(&snapshot->source));
	struct attempt *attempt = leader_memory_for(snapshotter->leader, key, snapshot->uid, term);
	if (catalog_can_write(snapshotter->catalog, work, TOPIC_CATALOG) &&
	    !try_write(snapshotter, work, snapshot, attempt) && term != 0)
		lead(snapshotter, work, snapshot, attempt);
}

static bool may_be_due(const void *snapshot, void *data)
{
	const struct snapshotter *snapshotter = data;
	return snapshot_is_unsettled(snapshot) ||
	       lags_behind_source(snapshotter->catalog, snapshot);
}

/* For a deletion that was refused. */
static bool is_asked_again(const void *old_record, const void *new_record)
{
	const struct snapshot *before = old_record, *after = new_record;
	return before->last_failure.error && !after->last_failure.error;
}

static bool uses_secret(const void *record, const char *secret_key)
{
	const struct snapshot *snapshot = record;
	return text_equal(snapshot->secret, secret_key);
}

static struct leader_scope scope_of(const void *record)
{
	const struct snapshot *snapshot = record;
	return volume_leader_scope(&snapshot->source);
}

static const struct leader_kind snapshot_kind = {
	.scope = scope_of,
	.run = run,
	.concerns_us = concerns_us,
	.may_be_due = may_be_due,
	.follows_volumes = true,
	.is_asked_again = is_asked_again,
	.uses_secret = uses_secret,
	.memory_size_bytes = sizeof(struct attempt),
	.memory_clear = attempt_clear,
};

static struct snapshotter *new_for(struct catalog *catalog, struct controllers *controllers,
				   struct table *table, const char *kind)
{
	struct snapshotter *snapshotter = g_new(struct snapshotter, 1);
	*snapshotter = (struct snapshotter){
		.catalog = catalog,
		.controllers = controllers,
		.table = table,
		.kind = snapshot_kind,
		.awaited = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
	};
	snapshotter->kind.name = kind;
	snapshotter->leader =
		leader_new(catalog, controllers, table, &snapshotter->kind, snapshotter);
	return snapshotter;
}

static void on_group(const char *key, const void *change, void *context)
{
	operations_notify(context, GROUP_KIND, key);
}

struct snapshotter *snapshotter_new(struct catalog *catalog, struct controllers *controllers)
{
	struct snapshotter *snapshotter =
		new_for(catalog, controllers, catalog->snapshots, "snapshot");
	snapshotter->groups = new_for(catalog, controllers, catalog->snapshot_groups, GROUP_KIND);
	snapshotter->subscription =
		table_subscribe(catalog->snapshot_groups, on_group, catalog->context);
	return snapshotter;
}

struct snapshotter *snapshotter_of_groups(const struct snapshotter *snapshotter)
{
	return snapshotter->groups;
}

void snapshotter_stop(struct snapshotter *snapshotter)
{
	leader_stop(snapshotter->leader);
	leader_stop(snapshotter->groups->leader);
}

void snapshotter_free(struct snapshotter *snapshotter)
{
	if (!snapshotter)
		return;

	subscription_free(snapshotter->subscription);
	snapshotter_free(snapshotter->groups);
	leader_free(snapshotter->leader);
	g_hash_table_unref(snapshotter->awaited);
	g_free(snapshotter);
}

char *snapshotter_describe(const struct snapshotter *snapshotter, const char *key)
{
	const struct snapshot *snapshot = table_get(snapshotter->table, key);
	if (snapshot && snapshot->group) {
		g_autofree char *group = name_join(snapshot->namespace, snapshot->group);
		return snapshotter_describe(snapshotter->groups, group);
	}
	if (!snapshot || !snapshot_is_unsettled(snapshot))
		return NULL;
	return leader_describe(snapshotter->leader, key, snapshot, &snapshot->last_failure);
}

static int count_commands(const struct snapshotter *snapshotter, const char *uid)
{
	return GPOINTER_TO_INT(g_hash_table_lookup(snapshotter->awaited, uid));
}

void snapshotter_await(struct snapshotter *snapshotter, const char *uid)
{
	g_hash_table_insert(snapshotter->awaited, g_strdup(uid),
			    GINT_TO_POINTER(count_commands(snapshotter, uid) + 1));
}

void snapshotter_end_await(struct snapshotter *snapshotter, const char *key, const char *uid)
{
	int left = count_commands(snapshotter, uid) - 1;
	if (left > 0) {
		g_hash_table_insert(snapshotter->awaited, g_strdup(uid), GINT_TO_POINTER(left));
		return;
	}
	g_hash_table_remove(snapshotter->awaited, uid);
	const struct snapshot *snapshot = table_get(snapshotter->table, key);
	if (snapshot && snapshotter_is_abandoned(snapshotter, snapshot))
		leader_look_at(snapshotter->leader, key);
}

bool snapshotter_is_awaited(const struct snapshotter *snapshotter, const char *uid)
{
	return count_commands(snapshotter, uid) > 0;
}

bool snapshotter_is_abandoned(const struct snapshotter *snapshotter,
			      const struct snapshot *snapshot)
{
	return command_of(snapshotter, snapshot) == COMMAND_ENDED;
}
