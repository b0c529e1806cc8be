/* A run goes through its stages in order, and through all of them whatever fails:
 *
 *	check	after a failure, whether the repository is back, so as not to cut in vain
 *	before	the first command
 *	cut	all snapshots at once; a volume that has none is uploaded here, while it is held
 *	after	the second command, as soon as the contents are fixed
 *	finish	the snapshots become usable and, with restic, are uploaded one by one
 *	prune	old copies go, but only of volumes that have just got a good one
 *	tidy	a moment for its temporary volumes to go
 *
 * Only its start and its end are stored. What a killed run leaves is owned by something else: its
 * helpers hold its mounts and run its second command, its temporary snapshots go with its holder,
 * a snapshot that was not cut in time fails, and the next run counts or removes the rest. */
#include "schedule/run.h"

#include "base/each.h"
#include "base/error.h"
#include "base/name.h"
#include "base/strmap.h"
#include "base/text.h"
#include "catalog/snapshot.h"
#include "copies/acquire.h"
#include "libexec/backup/retention.h"
#include "os/clock.h"
#include "schedule/host_files.h"
#include "schedule/restic.h"
#include "schedule/survey.h"
#include "volume/snapshot/group.h"
#include "volume/snapshot/request.h"
#include "volume/temporary/holders.h"

G_STATIC_ASSERT(RUN_MAX_VOLUMES <= GROUP_MAX_SNAPSHOTS);

enum stage {
	STAGE_CHECK,
	STAGE_BEFORE,
	STAGE_CUT,
	STAGE_AFTER,
	STAGE_FINISH,
	STAGE_PRUNE,
	STAGE_TIDY,
	STAGE_DONE,
};

struct run {
	struct run_context context;
	struct catalog *catalog;
	enum due due;
	int64_t started_ms;
	GPtrArray *cuts;
	GHashTable *earlier; /* from a volume's name to its state before the run, if it had one */

	enum stage stage;
	bool stage_begun;
	int64_t tidy_by_ms;
	bool cancelled;
	bool keeps_holder;
	const struct cut *awaited; /* the first that the stage is waiting for */
	struct helper *helper;     /* for the commands, and later for pruning */
	GPtrArray *deletions;      /* of struct deletion */
	GError *error;             /* that is not one cut's */
	bool commands_failed;
	char *output; /* of the command */
};

struct deletion {
	struct run *run;
	char *key;
	struct operation *operation; /* NULL once it has ended */
};

static void deletion_free(void *data)
{
	struct deletion *deletion = data;
	g_clear_pointer(&deletion->operation, operation_cancel);
	g_free(deletion->key);
	g_free(deletion);
}

static void note_serial(const char *key, const void *record, void *data)
{
	const struct snapshot *snapshot = record;
	struct run_context *context = data;
	if (snapshot->mark && g_str_equal(snapshot->mark->schedule_uid, context->schedule->uid))
		context->serial = MAX(context->serial, snapshot->mark->serial + 1);
}

struct run *run_new(const struct run_context *context, const struct schedule *schedule,
		    const struct run_plan *plan)
{
	struct run *run = g_new(struct run, 1);
	*run = (struct run){*context,
			    context->service.volumes->catalog,
			    plan->due,
			    clock_wall_ms(),
			    g_ptr_array_new_with_free_func((GDestroyNotify)cut_free),
			    g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
						  (GDestroyNotify)schedule_state_free),
			    .deletions = g_ptr_array_new_with_free_func(deletion_free)};
	run->context.schedule = schema_copy(&schedule_schema, schedule);
	run->context.run = g_strdup(plan->run) ?: g_uuid_string_random();
	run->context.holder =
		(struct holder_ref){g_strdup_printf("schedule-%.100s", schedule->name),
				    g_uuid_string_random(), g_strdup(run->catalog->context->node)};
	table_each(run->catalog->snapshots, note_serial, &run->context);

	g_autoptr(GPtrArray) firsts = g_ptr_array_new(); /* of each cut */
	ARRAY_FOR_EACH(struct scheduled, one, plan->volumes) {
		/* A volume that has to be held is no member of a group. */
		bool alone = !copies_check_consistent(context->service, one->volume, NULL);
		guint i = alone ? firsts->len : 0;
		while (i < firsts->len && !scheduled_together(schedule, firsts->pdata[i], one))
			i++;
		if (i == firsts->len) {
			g_ptr_array_add(firsts, one);
			g_ptr_array_add(run->cuts, cut_new(&run->context));
		}
		cut_add(run->cuts->pdata[i], one->volume);
		if (one->state)
			g_hash_table_insert(run->earlier, g_strdup(one->volume->name),
					    schema_copy(&schedule_state_schema, one->state));
	}
	return run;
}

static void keep_holder(struct run *run, bool keep)
{
	if (keep != run->keeps_holder)
		(keep ? holders_keep : holders_drop)(run->context.service.volumes->holders,
						     run->context.schedule->namespace,
						     &run->context.holder);
	run->keeps_holder = keep;
}

void run_free(struct run *run)
{
	if (!run)
		return;
	g_ptr_array_unref(run->cuts);
	g_ptr_array_unref(run->deletions);
	g_hash_table_unref(run->earlier);
	helper_free(run->helper);
	keep_holder(run, false);
	schema_clear(&holder_ref_schema, &run->context.holder);
	schedule_free(run->context.schedule);
	g_free(run->context.run);
	g_clear_error(&run->error);
	g_free(run->output);
	g_free(run);
}

/*
 * The stages. Each is true once it is over.
 */

static void fail_cuts(struct run *run, const GError *error)
{
	ARRAY_FOR_EACH(struct cut, cut, run->cuts)
		cut_fail(cut, error);
}

static bool check_repository(struct run *run)
{
	const char *secret = run->context.schedule->spec.restic;
	if (!run->stage_begun && !run->cancelled && secret) {
		bool has_failed = false;
		HASH_FOR_EACH(const struct schedule_state, state, run->earlier)
			has_failed = has_failed || state->failures > 0;
		g_autoptr(GError) error = NULL;
		GHashTable *environment = restic_environment(run->catalog, secret, &error);
		if (!environment) {
			fail_cuts(run, error);
		} else if (has_failed) {
			run->helper = helper_start(run->context.helpers, run->context.changed,
						   run->context.data);
			helper_order(run->helper,
				     (struct order){TASK_INIT, .environment = environment,
						    .may_init = run->context.may_init});
		}
	}
	if (!run->helper || !run->helper->ended)
		return !run->helper;
	if (run->helper->error)
		fail_cuts(run, run->helper->error);
	g_clear_pointer(&run->helper, helper_free);
	return true;
}

static void order_commands(struct run *run)
{
	const struct schedule *schedule = run->context.schedule;
	g_auto(GStrv) names = NULL;
	ARRAY_FOR_EACH(const struct cut, cut, run->cuts)
		ARRAY_FOR_EACH(const struct cut_volume, one, cut->volumes)
			strv_append(&names, one->volume->name);
	g_autofree char *volumes = g_strjoinv(" ", names);
	g_autofree char *owed_file = host_owed_file(schedule);
	g_autoptr(GHashTable) environment = NULL;
	strmap_set(&environment, "BERTH_ROOT", run->catalog->context->root);
	strmap_set(&environment, "BERTH_SCHEDULE", schedule->name);
	strmap_set(&environment, "BERTH_SCHEDULE_NAMESPACE", schedule->namespace);
	strmap_set(&environment, "BERTH_SCHEDULE_VOLUMES", volumes);
	run->helper = helper_start(run->context.helpers, run->context.changed, run->context.data);
	helper_order(run->helper,
		     (struct order){TASK_COMMANDS, .environment = environment, owed_file,
				    schedule->spec.before, schedule->spec.after});
}

static bool run_before(struct run *run)
{
	const struct schedule_spec *spec = &run->context.schedule->spec;
	const struct cut *first = run->cuts->pdata[0];
	if (!run->stage_begun)
		keep_holder(run, spec->restic != NULL);
	if (!run->stage_begun && !first->error && (spec->before || spec->after)) {
		g_autoptr(GError) error = NULL;
		if (host_check_commands(run->catalog, run->context.schedule, &error))
			order_commands(run);
		else
			fail_cuts(run, error);
	}
	return !run->helper || run->helper->ready || run->helper->ended;
}

/* Snapshots are all cut at once. Uploads take turns. */
static bool run_cuts(struct run *run)
{
	/* Either the first command has failed, or nothing says any more that it still holds. */
	if (run->helper && run->helper->ended && run->helper->error)
		fail_cuts(run, run->helper->error);

	bool uploading = false;
	ARRAY_FOR_EACH(struct cut, cut, run->cuts) {
		const struct cut_volume *first = cut->volumes->pdata[0];
		bool waits = uploading && !cut->begun && !cut->error &&
			     !copies_check_consistent(run->context.service, first->volume, NULL);
		if (waits || !cut_fix(cut))
			run->awaited = run->awaited ?: cut;
		uploading = uploading || cut->helper;
	}
	return !run->awaited;
}

static bool run_after(struct run *run)
{
	if (!run->helper)
		return true;
	helper_conclude(run->helper);
	if (!run->helper->ended)
		return false;
	/* A first command that we have cut short has not failed. */
	if (run->helper->error && (run->helper->ready || !run->cancelled))
		run->error = g_error_copy(run->helper->error);
	run->commands_failed = run->error != NULL;
	run->output = g_strdup(run->helper->output);
	g_clear_pointer(&run->helper, helper_free);
	return true;
}

static bool finish_cuts(struct run *run)
{
	ARRAY_FOR_EACH(struct cut, cut, run->cuts) {
		if (!cut_finish(cut)) {
			run->awaited = cut;
			return false;
		}
	}
	keep_holder(run, false);
	return true;
}

static void on_deleted(const struct operation_result *result, const GError *error, void *data)
{
	struct deletion *deletion = data;
	struct run *run = deletion->run;
	deletion->operation = NULL;
	if (error && !error_is(error, ERROR_NOT_FOUND))
		events_warn(run->catalog->context->events, "snapshot", deletion->key, "kept",
			    "schedule %s has not got rid of it yet: %s",
			    run->context.schedule->name, error->message);
	run->context.changed(run->context.data);
}

static void delete_snapshot(struct run *run, const struct snapshot *snapshot)
{
	struct deletion *deletion = g_new(struct deletion, 1);
	*deletion = (struct deletion){run, name_join(snapshot->namespace, snapshot->name)};
	deletion->operation =
		snapshot_remove(run->context.service.volumes, deletion->key, snapshot->uid,
				VOLUME_DELETE, clock_now_ms() + RUN_DELETION_WAIT_MS);
	/* Its driver may well be away. */
	if (snapshot->state != SNAPSHOT_READY)
		operation_hurry(deletion->operation);
	operation_on_done(deletion->operation, on_deleted, deletion);
	g_ptr_array_add(run->deletions, deletion);
}

struct search {
	const char *uid; /* of the schedule */
	GPtrArray *found;
};

static void add_if_marked(const char *key, const void *record, void *data)
{
	const struct snapshot *snapshot = record;
	struct search *search = data;
	if (snapshot->mark && g_str_equal(snapshot->mark->schedule_uid, search->uid) &&
	    snapshot->state != SNAPSHOT_DELETING)
		g_ptr_array_add(search->found, (void *)snapshot);
}

/* `marked` has the schedule's snapshots. Those that are not ready by now never will be counted. */
static void prune_snapshots_of(struct run *run, const struct cut *cut, const char *volume,
			       const GPtrArray *marked)
{
	g_autoptr(GArray) copies = g_array_new(false, false, sizeof(struct kept_copy));
	ARRAY_FOR_EACH(const struct snapshot, snapshot, marked) {
		struct kept_copy copy = {snapshot->name, snapshot->source.uid, snapshot->mark->run,
					 snapshot->mark->serial};
		if (!g_str_equal(snapshot->spec.volume, volume))
			continue;
		if (snapshot->state != SNAPSHOT_READY)
			delete_snapshot(run, snapshot);
		else if (!cut->error)
			g_array_append_val(copies, copy);
	}
	g_autoptr(GPtrArray) names = g_ptr_array_new();
	retention_plan(copies, run->context.schedule->spec.keep, names);
	ARRAY_FOR_EACH(const char, name, names) {
		g_autofree char *key = name_join(run->context.schedule->namespace, name);
		delete_snapshot(run, table_get(run->catalog->snapshots, key));
	}
}

static bool prune_snapshots(struct run *run)
{
	g_autoptr(GPtrArray) marked = g_ptr_array_new();
	struct search search = {run->context.schedule->uid, marked};
	if (!run->stage_begun) {
		table_each(run->catalog->snapshots, add_if_marked, &search);
		ARRAY_FOR_EACH(const struct cut, cut, run->cuts)
			ARRAY_FOR_EACH(const struct cut_volume, one, cut->volumes)
				prune_snapshots_of(run, cut, one->volume->name, marked);
	}
	ARRAY_FOR_EACH(const struct deletion, deletion, run->deletions)
		if (deletion->operation)
			return false;
	return true;
}

/* Pruning needs the repository to itself, so the host that ends last does it for the others. */
static char **list_prunable(const struct run *run)
{
	const struct schedule *schedule = run->context.schedule;
	char **keys = NULL;
	ARRAY_FOR_EACH(const struct cut, cut, run->cuts) {
		ARRAY_FOR_EACH(const struct cut_volume, one, cut->volumes) {
			g_autofree char *key = name_join(schedule->namespace, one->volume->name);
			if (!cut->error)
				strv_append(&keys, key);
		}
	}
	g_auto(schedule_survey_t) survey;
	schedule_survey_take(run->context.service.volumes, schedule, &survey);
	for (guint i = 0; keys && i < survey.volumes->len; i++) {
		const struct scheduled *one = &g_array_index(survey.volumes, struct scheduled, i);
		g_autofree char *key = name_join(schedule->namespace, one->volume->name);
		if (one->state && !one->state->running && !one->state->error &&
		    !g_str_equal(one->state->node, run->catalog->context->node))
			strv_append(&keys, key);
	}
	return keys;
}

static bool prune_backups(struct run *run)
{
	const struct schedule *schedule = run->context.schedule;
	g_auto(GStrv) volumes = run->stage_begun || run->cancelled ? NULL : list_prunable(run);
	GHashTable *environment =
		volumes ? restic_environment(run->catalog, schedule->spec.restic, NULL) : NULL;
	if (environment) {
		run->helper =
			helper_start(run->context.helpers, run->context.changed, run->context.data);
		helper_order(run->helper,
			     (struct order){TASK_PRUNE, .environment = environment,
					    .backup.schedule_uid = schedule->uid,
					    .volumes = volumes, .keep = schedule->spec.keep});
	}
	if (!run->helper || !run->helper->ended)
		return !run->helper;

	g_autofree char *key = name_join(schedule->namespace, schedule->name);
	if (run->helper->error && !run->error && !run->cancelled)
		run->error = error_new(ERROR_FAILED,
				       "the backup is safe, but old ones were not removed: %s",
				       run->helper->error->message);
	if (json_is_true(json_object_get(run->helper->result, "locked")))
		events_note(run->catalog->context->events, "schedule", key, "unpruned",
			    "the repository is in use, so old backups are left to a later run");
	return true;
}

static bool prune(struct run *run)
{
	return run->context.schedule->spec.restic ? prune_backups(run) : prune_snapshots(run);
}

/* Their owner goes on deleting them, and reports what does not go. */
static bool tidy(struct run *run)
{
	if (!run->stage_begun)
		run->tidy_by_ms = clock_now_ms() + RUN_TIDY_WAIT_MS;
	ARRAY_FOR_EACH(const struct cut, cut, run->cuts)
		if (!cut_is_tidy(cut))
			return clock_now_ms() >= run->tidy_by_ms;
	return true;
}

bool run_advance(struct run *run)
{
	static bool (*const stages[])(struct run * run) = {
		check_repository, run_before, run_cuts, run_after, finish_cuts, prune, tidy};
	for (; run->stage < STAGE_DONE; run->stage++, run->stage_begun = false) {
		run->awaited = NULL;
		bool over = stages[run->stage](run);
		run->stage_begun = true;
		if (!over)
			return false;
	}
	return true;
}

bool run_is_unwanted(const struct run *run, const struct schedule *schedule)
{
	const struct schedule *begun = run->context.schedule;
	return !schedule || !g_str_equal(schedule->uid, begun->uid) ||
	       (run->due == DUE_REQUEST && schedule->requests_ended == schedule->requests);
}

void run_cancel(struct run *run)
{
	if (run->cancelled || run->stage == STAGE_DONE)
		return;
	run->cancelled = true;
	g_autoptr(GError) error = error_new(ERROR_FAILED, "the run was interrupted");
	ARRAY_FOR_EACH(struct cut, cut, run->cuts)
		if (!((struct cut_volume *)cut->volumes->pdata[cut->volumes->len - 1])->copy)
			cut_fail(cut, error);
	if (run->helper)
		helper_conclude(run->helper);
}

/*
 * Records
 */

/* The state as it was, but for this attempt. It borrows from the run. */
static struct schedule_state state_in_run(const struct run *run, const struct volume *volume)
{
	const struct schedule_state *earlier = g_hash_table_lookup(run->earlier, volume->name);
	struct schedule_state state = earlier ? *earlier : (struct schedule_state){0};
	state.schedule_uid = run->context.schedule->uid;
	state.volume_uid = volume->uid;
	state.node = run->catalog->context->node;
	state.run = run->context.run;
	state.started_ms = run->started_ms;
	state.running = true;
	return state;
}

void run_write_start(const struct run *run, struct txn *txn)
{
	ARRAY_FOR_EACH(const struct cut, cut, run->cuts) {
		ARRAY_FOR_EACH(const struct cut_volume, one, cut->volumes) {
			g_autofree char *key =
				schedule_state_key(run->context.schedule, one->volume->name);
			struct schedule_state state = state_in_run(run, one->volume);
			txn_update(txn, run->catalog->schedule_states, key, &state);
		}
	}
}

static void write_end(const struct run *run, const struct cut *cut, const struct cut_volume *one,
		      struct txn *txn)
{
	const struct schedule *schedule = run->context.schedule;
	const struct schedule_state *stored =
		schedule_state_of(run->catalog, schedule, one->volume);
	struct schedule_state state = state_in_run(run, one->volume);
	if (!stored || !stored->running || !g_str_equal(stored->node, state.node))
		return;

	g_autofree char *key = schedule_state_key(schedule, one->volume->name);
	if (run->cancelled && cut->error && !run->error) {
		txn_update(txn, run->catalog->schedule_states, key,
			   g_hash_table_lookup(run->earlier, one->volume->name));
		return;
	}
	/* The second command's failure matters most: it may have left a database stopped. */
	const GError *error = run->commands_failed ? run->error : cut->error ?: run->error;
	state.running = false;
	state.ended_ms = clock_wall_ms();
	state.request = schedule->requests;
	state.failures = error ? state.failures + 1 : 0;
	state.error = error ? error->message : NULL;
	state.output = error ? run->output : NULL;
	if (!cut->error) {
		state.copy = one->copy;
		state.copy_is_backup = schedule->spec.restic != NULL;
		state.copy_ms = cut->taken_ms;
		state.cut = cut->id;
	}
	txn_update(txn, run->catalog->schedule_states, key, &state);
}

void run_write_end(const struct run *run, struct txn *txn)
{
	ARRAY_FOR_EACH(const struct cut, cut, run->cuts)
		ARRAY_FOR_EACH(const struct cut_volume, one, cut->volumes)
			write_end(run, cut, one, txn);
}

void run_announce(const struct run *run)
{
	const struct schedule *schedule = run->context.schedule;
	struct events *events = run->catalog->context->events;
	g_autofree char *key = name_join(schedule->namespace, schedule->name);
	ARRAY_FOR_EACH(const struct cut, cut, run->cuts) {
		ARRAY_FOR_EACH(const struct cut_volume, one, cut->volumes) {
			if (cut->error)
				events_warn(events, "schedule", key, "failed", "volume %s: %s",
					    one->volume->name, cut->error->message);
			else
				events_note(events, "schedule", key, "copied",
					    "volume %s, as %s %s", one->volume->name,
					    schedule->spec.restic ? "backup" : "snapshot",
					    one->copy);
		}
	}
	if (run->error)
		events_warn(events, "schedule", key, "failed", "%s", run->error->message);
}

char *run_describe(const struct run *run)
{
	static const char *const texts[] = {
		[STAGE_CHECK] = "the repository",
		[STAGE_BEFORE] = "the command before the cut",
		[STAGE_CUT] = "the cut",
		[STAGE_AFTER] = "the command after the cut",
		[STAGE_FINISH] = "the copies",
		[STAGE_PRUNE] = "the removal of old copies",
		[STAGE_TIDY] = "its temporary volumes to go",
		[STAGE_DONE] = "the store",
	};
	if (run->stage == STAGE_CHECK && !run->stage_begun)
		return g_strdup(texts[STAGE_DONE]);
	return run->awaited ? cut_describe(run->awaited) : g_strdup(texts[run->stage]);
}

const struct helper *run_transfer(const struct run *run)
{
	return run->awaited && run->awaited->ordered ? run->awaited->helper : NULL;
}
