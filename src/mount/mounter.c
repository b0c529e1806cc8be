#include "mount/mounter.h"

#include <sys/stat.h>

#include "base/each.h"
#include "base/error.h"
#include "base/layout.h"
#include "base/strmap.h"
#include "base/text.h"
#include "mount/disk.h"
#include "mount/reclaimer.h"
#include "mount/recover/owed.h"
#include "mount/recover/reconstruct.h"
#include "mount/recover/unknown_dirs.h"
#include "mount/recover/vol_data.h"
#include "mount/runner.h"
#include "mount/watch/monitor.h"
#include "mount/watch/republish.h"
#include "mount/watch/table.h"
#include "os/file.h"

const char *const mount_state_names[] = {"pending", "uncertain", "mounted", "releasing", NULL};

bool mounter_prepare_root(const char *root, gid_t group, GError **error)
{
	const char *const names[] = {LAYOUT_PODS, LAYOUT_CSI, EXPOSED_NAME};
	bool has_group = group != (gid_t)-1;
	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		g_autofree char *path = g_build_filename(root, names[i], NULL);
		if (!directory_make(path, 0755, error))
			return false;
		/* With the set-group-ID bit, all that is made below gets the group too. */
		if ((has_group && chown(path, -1, group) < 0) ||
		    chmod(path, has_group ? 02750 : 0700) < 0)
			return error_from_errno(error, "restrict %s", path);
	}
	return true;
}

static void on_volume(const char *key, const void *detail, void *data)
{
	struct mounter *mounter = data;
	const struct table_change *change = detail;
	const struct volume *before = change ? change->before : NULL;
	const struct volume *after = catalog_volume(mounter->catalog, key);
	if (before && (!after || !g_str_equal(before->uid, after->uid)))
		node_volume_refresh_record(mounter, before);
	node_volume_refresh_record(mounter, after);
}

static void on_plugin(const char *plugin, const void *event, void *data)
{
	struct mounter *mounter = data;
	workqueue_wake(mounter->queue, plugin);
	republisher_note_published(mounter->republisher, plugin);
	monitor_probe(mounter->monitor);
}

/* Membership or the catalog has come or gone, or a plugin has another leader. */
static void on_cluster(const char *plugin, const void *detail, void *data)
{
	struct mounter *mounter = data;
	if (*plugin) {
		workqueue_wake(mounter->queue, plugin);
		return;
	}
	/* In etcd the catalog comes after the reconstruction. */
	bool first_sight = !mounter->catalog_seen && catalog_is_current(mounter->catalog, NULL);
	mounter->catalog_seen |= first_sight;
	bool restored = !cluster_has_all_claims(mounter->catalog->cluster, NULL);
	HASH_FOR_EACH(struct node_volume, volume, mounter->volumes) {
		volume->attachment_unconfirmed |= restored;
		node_volume_refresh(mounter, volume);
		if (first_sight)
			mount_note_restart(volume, node_volume_record(mounter, volume),
					   mounter->context->node);
	}
	workqueue_wake(mounter->queue, TOPIC_CATALOG);
	unknown_dirs_wake(mounter->unknown_dirs);
}

/* A call that failed for want of good credentials need not sit out its back-off. */
static void on_secret(const char *key, const void *change, void *data)
{
	struct mounter *mounter = data;
	HASH_FOR_EACH(struct node_volume, volume, mounter->volumes) {
		const struct volume *record = node_volume_record(mounter, volume);
		GHashTable *secrets = record ? record->spec.secrets : NULL;
		HASH_FOR_EACH(char, used, secrets)
			if (g_str_equal(used, key))
				workqueue_retry(mounter->queue, volume->id);
	}
}

static struct node_volume *volume_of_record(const struct mounter *mounter,
					    const struct volume *record)
{
	if (!record->handle)
		return NULL;

	g_autofree char *hash = text_sha256(record->handle);
	g_autofree char *id = node_volume_id(record->spec.plugin, hash);
	return g_hash_table_lookup(mounter->volumes, id);
}

static const char *find_unclaimed_user(const struct volume *record, void *mounter)
{
	const struct node_volume *volume = volume_of_record(mounter, record);
	const struct target *target = volume ? mount_first_unclaimed(volume) : NULL;
	return target ? target->workload : NULL;
}

static bool has_calls_before_detach(const struct volume *record, void *data)
{
	const struct mounter *mounter = data;
	const struct node_volume *volume = volume_of_record(mounter, record);
	return volume && owed_any(volume) && node_volume_client(mounter, volume, NULL);
}

bool mounter_write_off(struct mounter *mounter, const struct volume *record)
{
	struct node_volume *volume = volume_of_record(mounter, record);
	if (volume)
		workqueue_add(mounter->queue, volume->id);
	return volume && owed_write_off(mounter, volume);
}

struct mounter *mounter_new(struct catalog *catalog, struct registry *registry)
{
	struct mounter *mounter = g_new(struct mounter, 1);
	*mounter = (struct mounter){
		.context = catalog->context,
		.catalog = catalog,
		.registry = registry,
		.queue = workqueue_new(catalog->context->board, "mount", mount_run, mounter),
		.children = children_new(catalog->context->loop),
		.table = mount_table_new(catalog->context->loop),
		.reclaimer = reclaimer_new(catalog->context->loop),
		.subscribers = broadcast_new(),
		.subscriptions = subscriptions_new(),
		.volumes = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, node_volume_free),
		.to_measure = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.by_uid = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
						(GDestroyNotify)g_ptr_array_unref),
	};
	catalog->node_side =
		(struct node_side){find_unclaimed_user, has_calls_before_detach, mounter};
	mounter->unknown_dirs = unknown_dirs_new(mounter);
	mounter->republisher = republisher_new(mounter);

	GPtrArray *held = mounter->subscriptions;
	g_ptr_array_add(held, catalog_subscribe(catalog, on_volume, mounter));
	g_ptr_array_add(held, table_subscribe(catalog->secrets, on_secret, mounter));
	g_ptr_array_add(held, tables_subscribe(catalog->tables, on_cluster, mounter));
	g_ptr_array_add(held, cluster_subscribe(catalog->cluster, on_cluster, mounter));
	g_ptr_array_add(held, registry_subscribe(registry, PLUGIN_CSI_NODE, on_plugin, mounter));
	g_ptr_array_add(held,
			registry_subscribe(registry, PLUGIN_CSI_CONTROLLER, on_plugin, mounter));
	return mounter;
}

void mounter_stop(struct mounter *mounter)
{
	workqueue_stop(mounter->queue);
	unknown_dirs_stop(mounter->unknown_dirs);
	monitor_stop(mounter->monitor);
	mount_table_stop(mounter->table);
	reclaimer_stop(mounter->reclaimer);
	children_stop(mounter->children);
}

void mounter_free(struct mounter *mounter)
{
	if (!mounter)
		return;

	mounter->catalog->node_side = (struct node_side){0};
	g_ptr_array_unref(mounter->subscriptions);
	monitor_free(mounter->monitor);
	mount_table_free(mounter->table);
	republisher_free(mounter->republisher);
	reclaimer_free(mounter->reclaimer);
	unknown_dirs_free(mounter->unknown_dirs);
	g_hash_table_unref(mounter->to_measure);
	g_hash_table_unref(mounter->by_uid);
	g_hash_table_unref(mounter->volumes);
	broadcast_free(mounter->subscribers);
	children_free(mounter->children);
	workqueue_free(mounter->queue);
	g_free(mounter);
}

static struct target *announce(struct mounter *mounter, const struct mount_user *user,
			       const struct mount_intent *intent)
{
	g_autofree char *spec_name = layout_spec_name(user->namespace, intent->name);
	struct node_volume *volume = node_volume_ensure(mounter, intent->plugin, intent->handle,
							spec_name, intent->block);
	struct target *target = target_ensure(mounter, volume, user->uid, spec_name);
	if (!target->intent) {
		target->has_workload = true;
		text_set(&target->workload, user->name);
		target->intent = schema_copy(&mount_intent_schema, intent);
	}
	return target;
}

void mounter_restore(struct mounter *mounter, const struct mount_user *user,
		     const struct mount_intent *intent)
{
	announce(mounter, user, intent);
}

static void enter_record(const char *key, const void *record, void *mounter)
{
	node_volume_refresh_record(mounter, record);
}

struct mount_table *mounter_table(const struct mounter *mounter)
{
	return mounter->table;
}

bool mounter_start(struct mounter *mounter, mount_held_fn *is_held, void *data, GError **error)
{
	mounter->monitor = monitor_new(mounter);
	table_each(mounter->catalog->volumes, enter_record, mounter);
	owed_load(mounter);
	if (!mount_table_start(mounter->table, error) || !reconstruct_all(mounter, error))
		return false;

	mounter->catalog_seen = catalog_is_current(mounter->catalog, NULL);
	mounter->is_held = is_held;
	mounter->held_data = data;
	HASH_FOR_EACH(struct node_volume, volume, mounter->volumes) {
		ARRAY_FOR_EACH(struct target, target, volume->targets)
			if (!is_held(target->uid, data))
				target->want = WANT_RELEASE;
		workqueue_add(mounter->queue, volume->id);
	}
	return true;
}

void mounter_mount(struct mounter *mounter, const struct mount_user *user,
		   const struct mount_intent *intent)
{
	struct target *target = announce(mounter, user, intent);
	struct node_volume *volume = target->volume;
	if (target->want == WANT_MOUNT)
		return;

	mount_note_wanted(volume, target);
	node_volume_refresh(mounter, volume);
}

void mounter_queue(struct mounter *mounter, const char *uid)
{
	GPtrArray *targets = targets_of(mounter, uid);
	ARRAY_FOR_EACH(struct target, target, targets)
		if (mount_note_queueing(target))
			workqueue_add(mounter->queue, target->volume->id);
}

void mounter_release(struct mounter *mounter, const char *uid, bool force)
{
	GPtrArray *targets = targets_of(mounter, uid);
	ARRAY_FOR_EACH(struct target, target, targets) {
		if (force && !target->forced)
			workqueue_retry(mounter->queue, target->volume->id);
		else if (target->want != WANT_RELEASE)
			workqueue_add(mounter->queue, target->volume->id);
		target->want = WANT_RELEASE;
		target->forced |= force;
	}
	unknown_dirs_release(mounter->unknown_dirs, uid);
}

bool mounter_has(const struct mounter *mounter, const char *uid)
{
	return targets_of(mounter, uid) != NULL;
}

bool mounter_has_published(const struct mounter *mounter, const char *uid)
{
	GPtrArray *targets = targets_of(mounter, uid);
	ARRAY_FOR_EACH(struct target, target, targets)
		if (target->published != FACT_NO)
			return true;
	return false;
}

static enum mount_state state_of(const struct target *target)
{
	if (target->want == WANT_RELEASE)
		return MOUNT_RELEASING;
	if (target->published == FACT_UNCERTAIN)
		return MOUNT_UNCERTAIN;
	return target->published == FACT_YES && !node_expansion_holds_back(target->volume, target)
		       ? MOUNT_MOUNTED
		       : MOUNT_PENDING;
}

static const char *refusal_of(const struct mounter *mounter, const struct target *target)
{
	if (target->refusal || target->volume->attached || state_of(target) == MOUNT_MOUNTED)
		return target->refusal;

	const struct attachment *attachment = volume_attachment(
		node_volume_record(mounter, target->volume), mounter->context->node);
	return attachment && attachment->state == ATTACHMENT_ATTACHING &&
			       attachment->last_failure.refused
		       ? attachment->last_failure.error
		       : NULL;
}

static const struct target *target_named(const struct mounter *mounter, const char *uid,
					 const char *volume)
{
	GPtrArray *targets = targets_of(mounter, uid);
	ARRAY_FOR_EACH(struct target, target, targets)
		if (target->intent && g_str_equal(target->intent->name, volume))
			return target;
	return NULL;
}

struct mount_status mounter_status(const struct mounter *mounter, const char *uid,
				   const char *volume)
{
	const struct target *target = target_named(mounter, uid, volume);
	if (!target)
		return (struct mount_status){MOUNT_PENDING};
	return (struct mount_status){state_of(target),
				     target->reconstructed,
				     refusal_of(mounter, target),
				     target->unhealthy_reason,
				     target->claim_progress != PROGRESS_NONE,
				     mount_is_unclaimed(target)};
}

struct mount_summary mounter_summarise(const struct mounter *mounter, const char *uid)
{
	struct mount_summary summary = {0};
	GPtrArray *targets = targets_of(mounter, uid);
	ARRAY_FOR_EACH(const struct target, target, targets) {
		summary.mounted += target->intent && state_of(target) == MOUNT_MOUNTED;
		summary.any_refused |= refusal_of(mounter, target) != NULL;
		summary.any_found |= target->reconstructed || mount_is_unclaimed(target);
	}
	return summary;
}

enum csi_access_mode mounter_recorded_access_mode(const struct mounter *mounter, const char *uid,
						  const char *volume)
{
	const struct target *target = target_named(mounter, uid, volume);
	struct place place = place_of(target->volume, target);
	g_autoptr(GHashTable) record = disk_read_record(mounter->context->root, &place);
	enum csi_access_mode mode = CSI_ACCESS_SINGLE_NODE_WRITER;
	csi_access_mode_parse(strmap_get(record, RECORD_ACCESS_MODE) ?: "", &mode, NULL);
	return mode;
}

bool mounter_is_publishing(const struct mounter *mounter)
{
	return mounter->publishing > 0;
}

char *mounter_describe(const struct mounter *mounter, const char *uid)
{
	GPtrArray *targets = targets_of(mounter, uid);
	ARRAY_FOR_EACH(struct target, target, targets) {
		struct work_report report;
		if (state_of(target) == MOUNT_MOUNTED ||
		    !workqueue_report(mounter->queue, target->volume->id, &report))
			continue;
		g_autofree char *step = work_report_describe(&report);
		if (step)
			return g_strdup_printf("%s, for volume %s", step,
					       target->intent ? target->intent->name
							      : target->spec_name);
	}
	return NULL;
}

char *mounter_path(const struct mounter *mounter, const struct mount_user *user,
		   const struct mount_intent *intent)
{
	if (!intent->plugin)
		return NULL;

	g_autofree char *spec_name = layout_spec_name(user->namespace, intent->name);
	return layout_path(mounter->context->root,
			   &(struct place){(char *)user->uid, spec_name, .block = intent->block});
}

const char *mounter_plugin_user(const struct mounter *mounter, const char *plugin)
{
	HASH_FOR_EACH(struct node_volume, volume, mounter->volumes)
		if (g_str_equal(volume->plugin, plugin) && volume->targets->len > 0)
			return node_volume_label(volume);
	return NULL;
}

const char *mounter_volume_at(const struct mounter *mounter, const char *plugin, const char *path)
{
	struct target *target = NULL;
	struct place *place = layout_parse(mounter->context->root, path);
	if (place)
		reconstruct_find(mounter, place, &target);
	place_free(place);
	return target && target->want != WANT_RELEASE && g_str_equal(target->volume->plugin, plugin)
		       ? node_volume_label(target->volume)
		       : NULL;
}

struct subscription *mounter_subscribe(struct mounter *mounter, broadcast_fn *fn, void *data)
{
	return broadcast_subscribe(mounter->subscribers, fn, data);
}
