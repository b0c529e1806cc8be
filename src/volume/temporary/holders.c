/* Every record that names a holder waits in a queue, unreported, until that holder ends. All that
 * is needed then is stored, so a daemon that starts after a crash takes the same steps. What was
 * made from something else goes first, since some drivers insist on that.
 *
 * A volume that is being filled needs more care, because a commit makes it someone's data. A
 * catalog that is restored from a backup may show it as unfinished again, with its holder long
 * gone. So its node keeps a note in <root>/filling, outside the catalog, until it has seen the
 * commit. Another node can vouch for it only if it has been in touch with the catalog ever since
 * the volume was added. No such volume is deleted without the one or the other. */
#include "volume/temporary/holders.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/name.h"
#include "base/text.h"
#include "cluster/nodes.h"
#include "os/clock.h"
#include "os/file.h"
#include "volume/origin.h"
#include "volume/snapshot/group.h"
#include "volume/temporary/plan.h"

#define NOTES_NAME "filling"
#define NOTE_EMPTY "empty"
#define RECHECK_MS 1000
/* Nothing announces that a node has been removed. */
#define OTHER_NODE_RECHECK_MS 5000

struct holders {
	struct catalog *catalog;
	workload_uid_fn *uid_of;
	void *data;
	GHashTable *kept;       /* from a holder's UID to how often it is kept */
	GHashTable *dependents; /* from the UID of a source to how many temporaries it has */
	GHashTable *retry_ms;   /* from a key to when its refused deletion is asked for again */
	struct workqueue *volumes;
	struct workqueue *snapshots;
	GPtrArray *subscriptions;
	char *notes;
	bool notes_pruned;
	bool in_touch;        /* false also while a catalog that was read afresh is announced */
	GHashTable *followed; /* the UIDs of unfinished volumes whose whole history we have seen */
};

static void count(GHashTable *counts, const char *key, int delta)
{
	int total = GPOINTER_TO_INT(g_hash_table_lookup(counts, key)) + delta;
	if (total > 0)
		g_hash_table_insert(counts, g_strdup(key), GINT_TO_POINTER(total));
	else
		g_hash_table_remove(counts, key);
}

static void wake(struct holders *holders, const char *topic)
{
	workqueue_wake(holders->volumes, topic);
	workqueue_wake(holders->snapshots, topic);
}

/*
 * Who lives
 */

bool holders_identify(const struct holders *holders, const char *namespace, const char *workload,
		      struct holder_ref *holder, GError **error)
{
	if (!name_check("workload", workload, error))
		return false;
	g_autofree char *key = name_join(namespace, workload);
	*holder = (struct holder_ref){(char *)workload, (char *)holders->uid_of(key, holders->data),
				      holders->catalog->context->node};
	return holder->uid || error_set(error, ERROR_NOT_FOUND,
					"the holder must be a workload of this node, and there is "
					"no workload \"%s\" in namespace %s",
					workload, namespace);
}

void holders_keep(struct holders *holders, const char *namespace, const struct holder_ref *holder)
{
	count(holders->kept, holder->uid, 1);
}

void holders_drop(struct holders *holders, const char *namespace, const struct holder_ref *holder)
{
	count(holders->kept, holder->uid, -1);
	g_autofree char *key = name_join(namespace, holder->workload);
	wake(holders, key);
}

static bool is_here(const struct holders *holders, const struct holder_ref *holder)
{
	return g_str_equal(holder->node, holders->catalog->context->node);
}

bool holders_has_ended(const struct holders *holders, const char *namespace,
		       const struct holder_ref *holder)
{
	if (is_here(holders, holder)) {
		g_autofree char *key = name_join(namespace, holder->workload);
		return !g_hash_table_contains(holders->kept, holder->uid) &&
		       !text_equal(holders->uid_of(key, holders->data), holder->uid);
	}
	struct node_status status;
	if (!cluster_node_status(holders->catalog->cluster, holder->node, &status, NULL))
		return true;
	g_strfreev(status.leads);
	return status.state == NODE_FENCED;
}

/*
 * Notes of unfinished volumes
 */

static char *note_path(const struct holders *holders, const struct volume *volume)
{
	g_autofree char *name = text_sha256(volume->uid);
	return g_build_filename(holders->notes, name, NULL);
}

bool holders_note_filling(const struct holders *holders, const struct volume *volume,
			  GError **error)
{
	g_autofree char *path = note_path(holders, volume);
	return directory_make(holders->notes, 0700, error) &&
	       file_write(path, "", 0600, FILE_VOLATILE, error);
}

bool holders_note_empty(const struct holders *holders, const struct volume *volume, GError **error)
{
	g_autofree char *path = note_path(holders, volume);
	return file_write(path, NOTE_EMPTY, 0600, FILE_VOLATILE, error);
}

static bool is_noted_empty(const struct holders *holders, const struct volume *volume)
{
	g_autofree char *path = note_path(holders, volume);
	g_autofree char *text = file_read(path, sizeof(NOTE_EMPTY), NULL, NULL);
	return text_equal(text, NOTE_EMPTY);
}

static bool has_note(const struct holders *holders, const struct volume *volume)
{
	g_autofree char *path = note_path(holders, volume);
	return g_file_test(path, G_FILE_TEST_EXISTS);
}

static void list_if_filling(const char *key, const void *record, void *names)
{
	const struct volume *volume = record;
	if (volume->filling)
		g_hash_table_add(names, text_sha256(volume->uid));
}

/* For commits that the last daemon did not live to see. */
static void prune_notes(struct holders *holders)
{
	if (holders->notes_pruned || !catalog_is_current(holders->catalog, NULL))
		return;
	holders->notes_pruned = true;

	g_autoptr(GHashTable) wanted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	table_each(holders->catalog->volumes, list_if_filling, wanted);
	g_auto(GStrv) names = directory_list(holders->notes, NULL);
	STRV_FOR_EACH(name, names) {
		g_autofree char *path = g_build_filename(holders->notes, name, NULL);
		if (!g_hash_table_contains(wanted, name))
			file_remove(path, NULL);
	}
}

/*
 * Running
 */

static void wait_for_holder(const struct holders *holders, struct work *work, const char *namespace,
			    const struct holder_ref *holder)
{
	g_autofree char *key = name_join(namespace, holder->workload);
	work_wait(work, &(struct work_wait){.topic = key});
	if (!is_here(holders, holder))
		work_wake_after(work, OTHER_NODE_RECHECK_MS);
}

static void wait_a_moment(struct work *work, const char *reason)
{
	work_wait(work, &(struct work_wait){reason, .topic = TOPIC_CATALOG, .routine = true});
	work_wake_after(work, RECHECK_MS);
}

static bool begin_write(struct work *work, const char *name)
{
	return work_begin(work, &(struct work_step){name, .topic = TOPIC_CATALOG,
						    .longest_retry_ms = CATALOG_RETRY_MS});
}

/* A deletion that the driver turns down leaves the volume ready. */
static bool is_backing_off(struct holders *holders, struct work *work, const struct volume *volume)
{
	if (volume->state != VOLUME_READY || !volume->last_failure.refused)
		return false;
	int64_t *due_ms = g_hash_table_lookup(holders->retry_ms, work_key(work));
	if (due_ms && *due_ms <= clock_now_ms())
		return !g_hash_table_remove(holders->retry_ms, work_key(work));
	if (!due_ms) {
		due_ms = g_new(int64_t, 1);
		*due_ms = clock_now_ms() + WORK_LONGEST_RETRY_MS;
		g_hash_table_insert(holders->retry_ms, g_strdup(work_key(work)), due_ms);
	}
	g_autofree char *reason = g_strdup_printf("its plugin to delete this temporary volume: %s",
						  volume->last_failure.error);
	work_wait(work, &(struct work_wait){reason, volume->spec.plugin, .hint = HINT_SEE_PLUGIN});
	work_wake_after(work, *due_ms - clock_now_ms());
	return true;
}

static void write_volume(struct holders *holders, struct work *work, const struct volume *volume,
			 enum temporary_step step)
{
	struct catalog *catalog = holders->catalog;
	bool unreserves = step == TEMPORARY_STEP_UNRESERVE;
	g_autoptr(GError) use = NULL;
	if (step == TEMPORARY_STEP_DELETE && (!catalog_check_claims_known(catalog, volume, &use) ||
					      !volume_check_not_a_source(catalog, volume, &use)))
		return wait_a_moment(work, use->message);
	if ((step == TEMPORARY_STEP_DELETE && is_backing_off(holders, work, volume)) ||
	    !begin_write(work, unreserves ? "lift its reservation" : "delete it with its holder"))
		return;

	g_autoptr(volume_record) changed = volume_copy(volume);
	if (unreserves) {
		schema_free(&holder_ref_schema, g_steal_pointer(&changed->reserved_by));
	} else {
		changed->state = VOLUME_DELETING;
		schema_clear(&last_failure_schema, &changed->last_failure);
	}
	struct catalog_change *change = catalog_change_new(catalog);
	catalog_change_volume(change, work_key(work),
			      step == TEMPORARY_STEP_FORGET ? NULL : changed);
	catalog_change_commit_step(change, work);
}

static void run_volume(struct work *work, void *data)
{
	struct holders *holders = data;
	const struct volume *volume = catalog_volume(holders->catalog, work_key(work));
	if (!volume || !(volume->holder || volume->reserved_by) ||
	    !catalog_can_change(holders->catalog, work_key(work), work, TOPIC_CATALOG))
		return;

	const char *namespace = volume->namespace;
	const struct holder_ref *holder = volume->holder, *reserver = volume->reserved_by;
	struct temporary_facts facts = {
		.holder_ended = holder && holders_has_ended(holders, namespace, holder),
		.reserver_ended = reserver && holders_has_ended(holders, namespace, reserver),
		.has_dependent = g_hash_table_contains(holders->dependents, volume->uid),
		.known_unfinished =
			volume->filling && (g_hash_table_contains(holders->followed, volume->uid) ||
					    has_note(holders, volume)),
		.was_empty = volume->filling && is_noted_empty(holders, volume),
	};
	enum temporary_step step = temporary_volume_step(volume, &facts);
	switch (step) {
	case TEMPORARY_STEP_NONE:
	case TEMPORARY_WAIT_CLAIMS:
		return;
	case TEMPORARY_STEP_UNRESERVE:
	case TEMPORARY_STEP_DELETE:
	case TEMPORARY_STEP_FORGET:
		return write_volume(holders, work, volume, step);
	case TEMPORARY_WAIT_HOLDER:
		return wait_for_holder(holders, work, namespace, reserver ?: holder);
	case TEMPORARY_WAIT_DEPENDENT:
		return work_wait(work, &(struct work_wait){"the deletion of its temporary copies",
							   .topic = volume->uid, .routine = true});
	case TEMPORARY_WAIT_USER:
		return work_wait(
			work, &(struct work_wait){
				      "a decision: it was being filled, and this node cannot tell "
				      "whether that was finished",
				      .topic = TOPIC_CATALOG,
				      .hint = "`berth volume delete` it; or, to use what it holds, "
					      "deregister it and register its handle"});
	}
}

static void run_snapshot(struct work *work, void *data)
{
	struct holders *holders = data;
	struct catalog *catalog = holders->catalog;
	const struct snapshot *snapshot = table_get(catalog->snapshots, work_key(work));
	if (!snapshot || !snapshot->spec.holder || !catalog_can_write(catalog, work, TOPIC_CATALOG))
		return;

	const struct holder_ref *holder = snapshot->spec.holder;
	struct temporary_facts facts = {
		.holder_ended = holders_has_ended(holders, snapshot->namespace, holder),
		.has_dependent = g_hash_table_contains(holders->dependents, snapshot->uid),
	};
	enum temporary_step step = temporary_snapshot_step(snapshot, &facts);
	g_autoptr(GError) use = NULL;
	if (step == TEMPORARY_STEP_NONE)
		return;
	if (step == TEMPORARY_WAIT_HOLDER)
		return wait_for_holder(holders, work, snapshot->namespace, holder);
	if (step == TEMPORARY_WAIT_DEPENDENT)
		return work_wait(work,
				 &(struct work_wait){"the deletion of its temporary copies",
						     .topic = snapshot->uid, .routine = true});
	if (!snapshot_check_not_a_source(catalog, snapshot, &use))
		return wait_a_moment(work, use->message);
	if (!begin_write(work, "delete it with its holder"))
		return;

	struct txn *txn = txn_new(catalog->tables);
	if (group_of(catalog, snapshot)) {
		group_remove_member(catalog, txn, snapshot, false);
		return txn_commit_step(txn, work);
	}
	g_autoptr(snapshot_record) deleting = schema_copy(&snapshot_schema, snapshot);
	deleting->state = SNAPSHOT_DELETING;
	schema_clear(&last_failure_schema, &deleting->last_failure);
	txn_update(txn, catalog->snapshots, work_key(work),
		   step == TEMPORARY_STEP_FORGET ? NULL : deleting);
	txn_commit_step(txn, work);
}

/*
 * Following the catalog
 */

static void count_dependent(struct holders *holders, const char *source_uid, int delta)
{
	count(holders->dependents, source_uid, delta);
	wake(holders, source_uid);
}

static void on_volume(const char *key, const void *detail, void *data)
{
	struct holders *holders = data;
	const struct table_change *change = detail;
	const struct volume *before = change ? change->before : NULL;
	const struct volume *after = change ? change->after : catalog_volume(holders->catalog, key);
	if (before && before->holder && before->source_uid)
		count_dependent(holders, before->source_uid, -1);
	if (change && after && after->holder && after->source_uid)
		count_dependent(holders, after->source_uid, 1);
	if (before && before->filling &&
	    !(after && after->filling && g_str_equal(after->uid, before->uid))) {
		g_autofree char *path = note_path(holders, before);
		file_remove(path, NULL);
		g_hash_table_remove(holders->followed, before->uid);
	}
	if (change && holders->in_touch && !before && after && after->filling)
		g_hash_table_add(holders->followed, g_strdup(after->uid));

	if (!after)
		g_hash_table_remove(holders->retry_ms, key);
	if ((after && (after->holder || after->reserved_by)) ||
	    (before && (before->holder || before->reserved_by)))
		workqueue_add(holders->volumes, key);
}

static void on_snapshot(const char *key, const void *detail, void *data)
{
	struct holders *holders = data;
	const struct table_change *change = detail;
	const struct snapshot *before = change->before, *after = change->after;
	if (before && before->spec.holder)
		count_dependent(holders, before->source.uid, -1);
	if (after && after->spec.holder)
		count_dependent(holders, after->source.uid, 1);
	if ((before && before->spec.holder) || (after && after->spec.holder))
		workqueue_add(holders->snapshots, key);
}

static void load_volume(const char *key, const void *volume, void *holders)
{
	on_volume(key, &(struct table_change){.after = volume}, holders);
}

static void load_snapshot(const char *key, const void *snapshot, void *holders)
{
	on_snapshot(key, &(struct table_change){.after = snapshot}, holders);
}

static void requeue_volume(const char *key, const void *volume, void *holders)
{
	on_volume(key, NULL, holders);
}

static void requeue_snapshot(const char *key, const void *snapshot, void *holders)
{
	on_snapshot(key, &(struct table_change){snapshot, snapshot}, holders);
}

/* A node may have been fenced. */
static void on_cluster(const char *plugin, const void *detail, void *data)
{
	struct holders *holders = data;
	if (*plugin)
		return;
	table_each(holders->catalog->volumes, requeue_volume, holders);
	table_each(holders->catalog->snapshots, requeue_snapshot, holders);
}

static void on_catalog(const char *key, const void *detail, void *data)
{
	struct holders *holders = data;
	holders->in_touch = catalog_is_current(holders->catalog, NULL);
	if (!holders->in_touch)
		g_hash_table_remove_all(holders->followed);
	prune_notes(holders);
	wake(holders, TOPIC_CATALOG);
}

void holders_on_workload(const char *key, const void *detail, void *data)
{
	struct holders *holders = data;
	wake(holders, key);
}

struct holders *holders_new(struct catalog *catalog, workload_uid_fn *uid_of, void *data)
{
	struct holders *holders = g_new(struct holders, 1);
	*holders = (struct holders){
		catalog,
		uid_of,
		data,
		.kept = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.dependents = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.retry_ms = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
		.volumes = workqueue_new(catalog->context->board, "volume", run_volume, holders),
		.snapshots =
			workqueue_new(catalog->context->board, "snapshot", run_snapshot, holders),
		.subscriptions = subscriptions_new(),
		.followed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.notes = g_build_filename(catalog->context->root, NOTES_NAME, NULL),
	};
	GPtrArray *held = holders->subscriptions;
	g_ptr_array_add(held, catalog_subscribe(catalog, on_volume, holders));
	g_ptr_array_add(held, table_subscribe(catalog->snapshots, on_snapshot, holders));
	g_ptr_array_add(held, tables_subscribe(catalog->tables, on_catalog, holders));
	g_ptr_array_add(held, cluster_subscribe(catalog->cluster, on_cluster, holders));
	table_each(catalog->volumes, load_volume, holders);
	table_each(catalog->snapshots, load_snapshot, holders);
	prune_notes(holders);
	holders->in_touch = catalog_is_current(catalog, NULL);
	return holders;
}

void holders_stop(struct holders *holders)
{
	workqueue_stop(holders->volumes);
	workqueue_stop(holders->snapshots);
}

void holders_free(struct holders *holders)
{
	g_ptr_array_unref(holders->subscriptions);
	workqueue_free(holders->snapshots);
	workqueue_free(holders->volumes);
	g_hash_table_unref(holders->followed);
	g_hash_table_unref(holders->retry_ms);
	g_hash_table_unref(holders->dependents);
	g_hash_table_unref(holders->kept);
	g_free(holders->notes);
	g_free(holders);
}
