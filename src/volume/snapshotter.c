#include "volume/snapshotter.h"

#include "base/clock.h"
#include "catalog/operation.h"
#include "volume/snapshot_plan.h"

struct snapshotter {
	struct catalog *catalog;
	struct controllers *controllers;
	struct workqueue *queue;
	GHashTable *attempts; /* by key, for the snapshots that have a call due */
	GPtrArray *subscriptions;
};

/* It counts only for the term and the snapshot that it was made for. */
struct attempt {
	int64_t term;
	char *uid;
	struct call_report *report; /* until it is in the record */
	int64_t pause_ms;
	int64_t next_poll_ms;
};

static void attempt_free(void *data)
{
	struct attempt *attempt = data;
	call_report_free(attempt->report);
	g_free(attempt->uid);
	g_free(attempt);
}

static struct attempt *attempt_for(struct snapshotter *snapshotter, const char *key,
				   const struct snapshot *snapshot, int64_t term)
{
	struct attempt *attempt = g_hash_table_lookup(snapshotter->attempts, key);
	if (!attempt || attempt->term != term || !g_str_equal(attempt->uid, snapshot->uid)) {
		attempt = g_memdup2(&(struct attempt){term, g_strdup(snapshot->uid)},
				    sizeof(*attempt));
		g_hash_table_insert(snapshotter->attempts, g_strdup(key), attempt);
	}
	return attempt;
}

/* True if a write is due, whether or not it can start now. */
static bool try_write(struct snapshotter *snapshotter, struct work *work,
		      const struct snapshot *snapshot, const struct attempt *attempt)
{
	struct custody leader;
	struct catalog_change *change = catalog_change_new(snapshotter->catalog);
	catalog_change_as_leader(change, &snapshot->source, &leader);
	g_autoptr(snapshot_record) copy = schema_copy(&snapshot_schema, snapshot);
	enum volume_write write = snapshot_plan_write(copy, attempt->report, &leader);
	if (write != VOLUME_WRITE_NOTHING && leader.term != 0 &&
	    work_begin(work, &(struct work_step){"store", .topic = TOPIC_CATALOG,
						 .longest_retry_ms = CATALOG_RETRY_MS})) {
		txn_update(change->txn, snapshotter->catalog->snapshots, work_key(work),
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
	struct attempt *attempt = g_hash_table_lookup(snapshotter->attempts, key);
	attempt->report = call_report_new(result, NULL);
	if (!result->error) {
		attempt->pause_ms = CLAMP(attempt->pause_ms * 2, SNAPSHOT_FIRST_POLL_MS,
					  SNAPSHOT_LONGEST_POLL_MS);
		attempt->next_poll_ms = clock_now_ms() + attempt->pause_ms;
	}
}

static void call(struct snapshotter *snapshotter, struct work *work,
		 const struct snapshot *snapshot, enum csi_method method)
{
	g_autofree char *name = csi_name_for(snapshot->uid);
	g_autofree char *leftover = snapshot->state == SNAPSHOT_DELETING && !snapshot->handle
					    ? describe_leftover("snapshot", snapshot->uid)
					    : NULL;
	struct controller_step step = {
		.plugin = snapshot->source.spec.plugin,
		.hint = leftover
				?: "mend the plugin; `berth snapshot deregister` forgets the "
				   "snapshot",
		.secret = snapshot->secret,
		.as_leader = !snapshot->source.host,
		.request = {method, snapshot->source.handle, snapshot->handle, name,
			    .parameters = snapshot->spec.parameters},
	};
	controller_call(snapshotter->controllers, work, &step, on_called, snapshotter);
}

static void run(struct work *work, void *data)
{
	struct snapshotter *snapshotter = data;
	const char *key = work_key(work);
	const struct snapshot *snapshot = table_get(snapshotter->catalog->snapshots, key);
	int64_t term = snapshot ? catalog_term(snapshotter->catalog, &snapshot->source) : 0;
	enum csi_method method;
	operations_notify(snapshotter->catalog->host, "snapshot", key);
	if (term == 0 || !snapshot_plan_call(snapshot, &method)) {
		g_hash_table_remove(snapshotter->attempts, key);
		return;
	}

	struct attempt *attempt = attempt_for(snapshotter, key, snapshot, term);
	if (!catalog_can_write(snapshotter->catalog, work, TOPIC_CATALOG) ||
	    try_write(snapshotter, work, snapshot, attempt))
		return;
	g_clear_pointer(&attempt->report, call_report_free);

	int64_t pause_ms = attempt->next_poll_ms - clock_now_ms();
	if (snapshot->state != SNAPSHOT_CREATING || pause_ms <= 0) {
		call(snapshotter, work, snapshot, method);
		return;
	}
	work_wait(work,
		  &(struct work_wait){"the plugin to make the snapshot usable; it has been cut",
				      snapshot->source.spec.plugin, .routine = true});
	work_wake_after(work, pause_ms);
}

static void on_snapshot(const char *key, const void *change, void *data)
{
	struct snapshotter *snapshotter = data;
	workqueue_add(snapshotter->queue, key);
}

static void add_if_unsettled(const char *key, const void *snapshot, void *data)
{
	enum csi_method method;
	if (snapshot_plan_call(snapshot, &method))
		on_snapshot(key, NULL, data);
}

/* Leadership has moved, or the catalog has come or gone. */
static void look_at_all(const char *key, const void *detail, void *data)
{
	struct snapshotter *snapshotter = data;
	table_each(snapshotter->catalog->snapshots, add_if_unsettled, snapshotter);
	workqueue_wake(snapshotter->queue, TOPIC_CATALOG);
}

struct snapshotter *snapshotter_new(struct catalog *catalog, struct controllers *controllers)
{
	struct snapshotter *snapshotter = g_new(struct snapshotter, 1);
	*snapshotter = (struct snapshotter){
		.catalog = catalog,
		.controllers = controllers,
		.queue = workqueue_new(catalog->host->board, "snapshot", run, snapshotter),
		.attempts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, attempt_free),
		.subscriptions = subscriptions_new(),
	};
	controllers_add_queue(controllers, snapshotter->queue);
	GPtrArray *held = snapshotter->subscriptions;
	g_ptr_array_add(held, table_subscribe(catalog->snapshots, on_snapshot, snapshotter));
	g_ptr_array_add(held, cluster_subscribe(catalog->cluster, look_at_all, snapshotter));
	g_ptr_array_add(held, tables_subscribe(catalog->tables, look_at_all, snapshotter));
	look_at_all("", NULL, snapshotter);
	return snapshotter;
}

void snapshotter_stop(struct snapshotter *snapshotter)
{
	workqueue_stop(snapshotter->queue);
}

void snapshotter_free(struct snapshotter *snapshotter)
{
	if (!snapshotter)
		return;

	g_ptr_array_unref(snapshotter->subscriptions);
	g_hash_table_unref(snapshotter->attempts);
	workqueue_free(snapshotter->queue);
	g_free(snapshotter);
}

char *snapshotter_describe(const struct snapshotter *snapshotter, const char *key)
{
	const struct snapshot *snapshot = table_get(snapshotter->catalog->snapshots, key);
	enum csi_method method;
	if (!snapshot || !snapshot_plan_call(snapshot, &method))
		return NULL;

	struct work_report report;
	if (workqueue_report(snapshotter->queue, key, &report) &&
	    (report.step || report.waiting_for))
		return work_report_describe(&report);
	return catalog_describe_leader(snapshotter->catalog, &snapshot->source, &snapshot->trouble);
}
