/* One look at a schedule takes the next steps of its run on this node, or else starts one if
 * volumes of this node are due. A run begins and ends with a write of its volumes' states, and the
 * first of those is what keeps two nodes from running one volume. A state that says "running here"
 * while no run is, was left by an earlier daemon.
 *
 * A schedule's key stays in the queue while it sleeps, with nothing to report. What is wrong with
 * it is reported from a second queue, so that a stall stays visible during the retry. */
#include "schedule/scheduler.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/name.h"
#include "base/text.h"
#include "os/clock.h"
#include "schedule/host_files.h"
#include "schedule/survey.h"

/* While a run lasts, and after volumes or plugins have changed, which they may do by thousands. */
#define LOOK_AGAIN_MS 1000
#define TOPIC_TURN ":turn"
/* In the queue: the states that have lost their schedule or their volume. */
#define ORPHANS_KEY ""

struct entry {
	struct scheduler *scheduler;
	char *key;
	struct run *run;
	struct work *writing; /* while the start or the end of the run is being stored */
	bool run_is_over;
	int64_t surveyed_ms;

	char *problem;
	bool problem_reported;
	bool retry_now;
};

static void entry_free(void *data)
{
	struct entry *entry = data;
	run_free(entry->run);
	g_free(entry->problem);
	g_free(entry->key);
	g_free(entry);
}

static struct entry *entry_for(struct scheduler *scheduler, const char *key)
{
	struct entry *entry = g_hash_table_lookup(scheduler->entries, key);
	if (!entry) {
		entry = g_new(struct entry, 1);
		*entry = (struct entry){scheduler, g_strdup(key)};
		g_hash_table_insert(scheduler->entries, entry->key, entry);
	}
	return entry;
}

static void queue_entry(void *data)
{
	const struct entry *entry = data;
	workqueue_add(entry->scheduler->queue, entry->key);
}

/*
 * Stalls
 */

static void set_problem(struct entry *entry, const char *problem)
{
	if (text_equal(entry->problem, problem))
		return;
	text_set(&entry->problem, problem);
	entry->problem_reported = false;
	workqueue_drop(entry->scheduler->stalls, entry->key);
	if (problem)
		workqueue_add(entry->scheduler->stalls, entry->key);
}

/* The step is parked, so only `berth retry` makes it begin a second time. */
static void report_problem(struct work *work, void *data)
{
	struct scheduler *scheduler = data;
	struct entry *entry = g_hash_table_lookup(scheduler->entries, work_key(work));
	if (!work_begin(
		    work,
		    &(struct work_step){
			    "run",
			    .hint = "`berth schedule inspect` shows each volume; once the cause is "
				    "fixed, `berth schedule run` tries again at once"}))
		return;
	if (entry->problem_reported) {
		entry->retry_now = true;
		queue_entry(entry);
	}
	entry->problem_reported = true;
	g_autoptr(GError) error = error_new(ERROR_FAILED, "%s", entry->problem);
	work_park(work, error);
}

/*
 * Runs
 */

static bool begin_write(struct work *work)
{
	return work_begin(work, &(struct work_step){"store", .topic = TOPIC_CATALOG,
						    .longest_retry_ms = CATALOG_RETRY_MS});
}

static void drop_run(struct entry *entry)
{
	g_clear_pointer(&entry->run, run_free);
	entry->run_is_over = false;
	entry->scheduler->runs--;
	workqueue_wake(entry->scheduler->queue, TOPIC_TURN);
}

static void on_written(enum txn_outcome outcome, const GError *error, void *data)
{
	struct entry *entry = data;
	if (entry->run && entry->run_is_over == (outcome == TXN_COMMITTED))
		drop_run(entry);
	txn_end_step(outcome, error, g_steal_pointer(&entry->writing));
}

static void wait_for_run(struct work *work, const struct run *run)
{
	g_autofree char *step = run_describe(run);
	work_wait(work, &(struct work_wait){step, .routine = true});
	work_wake_after(work, LOOK_AGAIN_MS);
}

/* False once the run is gone. Its commands and uploads go on while the catalog is away. */
static bool continue_run(struct entry *entry, struct work *work, const struct schedule *schedule)
{
	const struct scheduler *scheduler = entry->scheduler;
	if (run_is_unwanted(entry->run, schedule) ||
	    workloads_are_closing(scheduler->service.workloads))
		run_cancel(entry->run);
	if (!run_advance(entry->run)) {
		wait_for_run(work, entry->run);
		return true;
	}
	if (!entry->run_is_over)
		run_announce(entry->run);
	entry->run_is_over = true;
	if (!catalog_can_write(scheduler->catalog, work, TOPIC_CATALOG))
		return true;

	struct txn *txn = txn_new(scheduler->catalog->tables);
	run_write_end(entry->run, txn);
	if (txn_has_writes(txn) && begin_write(work)) {
		entry->writing = work;
		txn_commit(txn, on_written, entry);
		return true;
	}
	if (!txn_has_writes(txn))
		drop_run(entry);
	txn_free(txn);
	return entry->run;
}

/* True if there are any. Having no end, they are due again at once. */
static bool close_interrupted(struct entry *entry, struct work *work,
			      const struct schedule *schedule, const GArray *volumes)
{
	const struct catalog *catalog = entry->scheduler->catalog;
	struct txn *txn = txn_new(catalog->tables);
	for (guint i = 0, count = 0; i < volumes->len && count < RUN_MAX_VOLUMES; i++) {
		const struct scheduled *one = &g_array_index(volumes, struct scheduled, i);
		if (!one->running || !g_str_equal(one->state->node, catalog->context->node))
			continue;
		struct schedule_state state = *one->state;
		state.running = false;
		state.ended_ms = 0;
		state.error = "berthd ended during the run";
		state.output = NULL;
		g_autofree char *key = schedule_state_key(schedule, one->volume->name);
		txn_update(txn, catalog->schedule_states, key, &state);
		count++;
	}
	bool found = txn_has_writes(txn);
	if (found && begin_write(work))
		txn_commit_step(txn, work);
	else
		txn_free(txn);
	return found;
}

static bool has_backed_up(const GArray *volumes, const char *node)
{
	for (guint i = 0; i < volumes->len; i++) {
		const struct schedule_state *state =
			g_array_index(volumes, struct scheduled, i).state;
		if (state && state->copy_is_backup && g_str_equal(state->node, node))
			return true;
	}
	return false;
}

static void start_run(struct entry *entry, struct work *work, const struct schedule *schedule,
		      const struct run_plan *plan, bool may_init)
{
	struct scheduler *scheduler = entry->scheduler;
	if (scheduler->runs == SCHEDULER_MAX_RUNS) {
		work_wait(work, &(struct work_wait){"the runs of other schedules",
						    .topic = TOPIC_TURN, .routine = true});
		work_wake_after(work, SCHEDULER_LONGEST_SLEEP_MS);
		return;
	}
	if (!begin_write(work))
		return;

	scheduler->runs++;
	entry->run = run_new(&(struct run_context){scheduler->service, scheduler->helpers,
						   queue_entry, entry, may_init},
			     schedule, plan);
	entry->writing = work;
	struct txn *txn = txn_new(scheduler->catalog->tables);
	txn_guard(txn, scheduler->catalog->schedules, entry->key);
	cluster_guard_member(scheduler->catalog->cluster, txn);
	run_write_start(entry->run, txn);
	txn_commit(txn, on_written, entry);
}

static void consider_run(struct entry *entry, struct work *work, const struct schedule *schedule,
			 const struct schedule_survey *survey)
{
	const struct scheduler *scheduler = entry->scheduler;
	const struct catalog *catalog = scheduler->catalog;
	bool may_run = cluster_is_member(catalog->cluster, NULL) &&
		       !workloads_are_closing(scheduler->service.workloads);
	if (may_run && close_interrupted(entry, work, schedule, survey->volumes))
		return;

	int64_t now_ms = clock_wall_ms();
	struct run_plan plan = schedule_plan_run(schedule, survey->volumes, catalog->context->node,
						 now_ms, entry->retry_now);
	entry->retry_now = false;
	if (may_run && plan.due != DUE_NO) {
		start_run(entry, work, schedule, &plan,
			  !has_backed_up(survey->volumes, catalog->context->node));
	} else {
		work_wait(work, &(struct work_wait){.routine = true});
		work_wake_after(work, CLAMP(MIN(plan.next_ms, survey->next_ms) - now_ms, 1,
					    SCHEDULER_LONGEST_SLEEP_MS));
	}
	g_ptr_array_unref(plan.volumes);
}

struct orphans {
	const struct catalog *catalog;
	struct txn *txn;
	unsigned int count;
};

static void delete_if_orphan(const char *key, const void *record, void *data)
{
	const struct schedule_state *state = record;
	struct orphans *orphans = data;
	const char *last = strrchr(key, '/');
	g_autofree char *schedule_key = g_strndup(key, last ? last - key : 0);
	const struct schedule *schedule = table_get(orphans->catalog->schedules, schedule_key);
	g_autofree char *volume_key = schedule ? name_join(schedule->namespace, last + 1) : NULL;
	const struct volume *volume =
		schedule ? catalog_volume(orphans->catalog, volume_key) : NULL;
	if ((!volume || !g_str_equal(state->schedule_uid, schedule->uid) ||
	     !g_str_equal(state->volume_uid, volume->uid)) &&
	    orphans->count++ < STORE_MAX_OPERATIONS)
		txn_update(orphans->txn, orphans->catalog->schedule_states, key, NULL);
}

static void delete_orphans(const struct scheduler *scheduler, struct work *work)
{
	if (!cluster_is_member(scheduler->catalog->cluster, NULL))
		return;
	struct orphans orphans = {scheduler->catalog, txn_new(scheduler->catalog->tables)};
	table_each(scheduler->catalog->schedule_states, delete_if_orphan, &orphans);
	work_set_label(work, "records that are no longer needed");
	if (orphans.count > 0 && begin_write(work))
		txn_commit_step(orphans.txn, work);
	else
		txn_free(orphans.txn);
}

static void look(struct work *work, void *data)
{
	struct scheduler *scheduler = data;
	const char *key = work_key(work);
	if (g_str_equal(key, ORPHANS_KEY)) {
		delete_orphans(scheduler, work);
		return;
	}
	struct entry *entry = entry_for(scheduler, key);
	const struct schedule *schedule = table_get(scheduler->catalog->schedules, key);
	bool running = entry->run && continue_run(entry, work, schedule);
	if (!schedule) {
		set_problem(entry, NULL);
		if (!running)
			g_hash_table_remove(scheduler->entries, key);
		return;
	}
	if (running && clock_now_ms() - entry->surveyed_ms < LOOK_AGAIN_MS)
		return;

	g_auto(schedule_survey_t) survey;
	schedule_survey_take(scheduler->service.volumes, schedule, &survey);
	entry->surveyed_ms = clock_now_ms();
	set_problem(entry, survey.problem);
	operations_notify(scheduler->catalog->context, "schedule", key);
	if (!running)
		consider_run(entry, work, schedule, &survey);
}

/*
 * What makes it look
 */

static void queue_schedule(const char *key, const void *record, void *data)
{
	struct scheduler *scheduler = data;
	workqueue_add(scheduler->queue, key);
}

static void review(void *data)
{
	struct scheduler *scheduler = data;
	workqueue_wake(scheduler->queue, TOPIC_CATALOG);
	table_each(scheduler->catalog->schedules, queue_schedule, scheduler);
	if (table_size(scheduler->catalog->schedule_states) > 0)
		workqueue_add(scheduler->queue, ORPHANS_KEY);
}

static void review_soon(const char *key, const void *detail, void *data)
{
	struct scheduler *scheduler = data;
	bool has_any = table_size(scheduler->catalog->schedules) +
			       table_size(scheduler->catalog->schedule_states) + scheduler->runs >
		       0;
	if (has_any && !timer_is_running(scheduler->review))
		timer_start(scheduler->review, LOOK_AGAIN_MS);
}

static void on_schedule(const char *key, const void *detail, void *data)
{
	const struct table_change *change = detail;
	struct scheduler *scheduler = data;
	workqueue_add(scheduler->queue, key);
	operations_notify(scheduler->catalog->context, "schedule", key);
	if (!change->after) {
		host_forget_schedule(scheduler->catalog->context->root, change->before);
		workqueue_add(scheduler->queue, ORPHANS_KEY);
	}
}

static void on_state(const char *key, const void *detail, void *data)
{
	struct scheduler *scheduler = data;
	g_autofree char *schedule_key = g_path_get_dirname(key);
	bool exists = table_get(scheduler->catalog->schedules, schedule_key);
	workqueue_add(scheduler->queue, exists ? schedule_key : ORPHANS_KEY);
}

static void queue_runs(const char *key, const void *detail, void *data)
{
	const struct scheduler *scheduler = data;
	if (scheduler->runs > 0)
		HASH_FOR_EACH(struct entry, entry, scheduler->entries)
			if (entry->run)
				queue_entry(entry);
}

static void on_settled(void *data)
{
	struct scheduler *scheduler = data;
	for (guint i = scheduler->settlers->len; i-- > 0;) {
		const struct helper *helper = scheduler->settlers->pdata[i];
		if (helper->error)
			events_warn(scheduler->catalog->context->events, "node",
				    scheduler->catalog->context->node, "failed",
				    "making up for a schedule's interrupted run: %s",
				    helper->error->message);
		if (helper->ended)
			g_ptr_array_remove_index(scheduler->settlers, i);
	}
}

static void settle_owed_commands(struct scheduler *scheduler)
{
	g_auto(GStrv) files = host_list_owed_files(scheduler->catalog->context->root);
	STRV_FOR_EACH(file, files) {
		struct helper *helper = helper_start(scheduler->helpers, on_settled, scheduler);
		helper_order(helper, (struct order){TASK_SETTLE, .owed_file = (char *)file});
		g_ptr_array_add(scheduler->settlers, helper);
	}
	on_settled(scheduler);
}

struct scheduler *scheduler_new(struct copies_service service)
{
	struct catalog *catalog = service.volumes->catalog;
	struct daemon_context *context = catalog->context;
	struct scheduler *scheduler = g_new(struct scheduler, 1);
	*scheduler = (struct scheduler){
		.service = service,
		.catalog = catalog,
		.helpers = helpers_new(context),
		.restores = g_hash_table_new(g_str_hash, g_str_equal),
		.queue = workqueue_new(context->board, "schedule", look, scheduler),
		.stalls = workqueue_new(context->board, "schedule", report_problem, scheduler),
		.entries = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, entry_free),
		.review = timer_new(context->loop, review, scheduler),
		.settlers = g_ptr_array_new_with_free_func((GDestroyNotify)helper_free),
		.subscriptions = subscriptions_new(),
	};
	GPtrArray *held = scheduler->subscriptions;
	g_ptr_array_add(held, table_subscribe(catalog->schedules, on_schedule, scheduler));
	g_ptr_array_add(held, table_subscribe(catalog->schedule_states, on_state, scheduler));
	g_ptr_array_add(held, table_subscribe(catalog->snapshots, queue_runs, scheduler));
	g_ptr_array_add(held, workloads_subscribe(service.workloads, queue_runs, scheduler));
	g_ptr_array_add(held, table_subscribe(catalog->volumes, review_soon, scheduler));
	g_ptr_array_add(held, tables_subscribe(catalog->tables, review_soon, scheduler));
	g_ptr_array_add(held, cluster_subscribe(catalog->cluster, review_soon, scheduler));
	g_ptr_array_add(held, registry_subscribe_instances(service.volumes->registry, review_soon,
							   scheduler));
	settle_owed_commands(scheduler);
	review(scheduler);
	return scheduler;
}

void scheduler_stop(struct scheduler *scheduler)
{
	workqueue_stop(scheduler->queue);
	workqueue_stop(scheduler->stalls);
	HASH_FOR_EACH(struct entry, entry, scheduler->entries)
		if (entry->run)
			drop_run(entry);
}

void scheduler_free(struct scheduler *scheduler)
{
	g_ptr_array_unref(scheduler->subscriptions);
	g_ptr_array_unref(scheduler->settlers);
	g_hash_table_unref(scheduler->entries);
	g_hash_table_unref(scheduler->restores);
	helpers_free(scheduler->helpers);
	timer_free(scheduler->review);
	workqueue_free(scheduler->stalls);
	workqueue_free(scheduler->queue);
	g_free(scheduler);
}

const struct run *scheduler_run(const struct scheduler *scheduler, const char *key)
{
	const struct entry *entry = g_hash_table_lookup(scheduler->entries, key);
	return entry ? entry->run : NULL;
}
