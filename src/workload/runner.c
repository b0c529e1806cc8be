/* Gathers a workload's facts, asks workload/plan.h, and takes the step. */
#include "workload/state.h"

#include "base/each.h"
#include "base/name.h"
#include "base/text.h"
#include "workload/admission.h"
#include "workload/adopt.h"
#include "workload/exposure.h"
#include "workload/holder.h"

/* One look at one workload. */
struct pass {
	struct workloads *workloads;
	struct work *work;
	struct workload *workload;
	struct workload_facts facts;
	bool mounted;     /* all of its volumes are */
	GError *obstacle; /* to its admission */
	char *topic;
};

/* A step that writes the record, the catalog or both. On one host they share a commit. */
struct write {
	struct workloads *workloads;
	struct work *work;
	unsigned int edits;
	unsigned int pending;
	GError *error;
};

static bool wants_devices(const struct workload_record *record)
{
	return !device_wants_are_empty(&record->devices);
}

static enum device_phase device_phase_of(const struct workload *workload)
{
	return device_manager_progress(workload->workloads->devices, workload->uid).phase;
}

static void count_claims(struct pass *pass, const struct workload_record *record)
{
	ARRAY_FOR_EACH(struct mount_intent, intent, record->volumes) {
		g_autofree char *key = name_join(record->namespace, intent->name);
		const struct claim *claim =
			volume_claim(catalog_volume(pass->workloads->catalog, key), record->uid);
		pass->facts.taken_claims += claim && claim->state == CLAIM_TAKEN;
		pass->facts.past_claims += claim && claim->state != CLAIM_TAKEN;
	}
}

static const char *common_volume(const struct workload_record *a, const struct workload_record *b)
{
	ARRAY_FOR_EACH(struct mount_intent, ours,
		       g_str_equal(a->namespace, b->namespace) ? a->volumes : NULL)
		ARRAY_FOR_EACH(struct mount_intent, theirs, b->volumes)
			if (g_str_equal(ours->name, theirs->name))
				return ours->name;
	return NULL;
}

/* A fencing frees claims whose mounts are still here, and other hosts may have written since. If
 * the volume were attached again under those mounts, their stale caches would go to the disk. */
static bool check_fenced_mounts(struct pass *pass, const struct workload_record *record)
{
	ARRAY_FOR_EACH(struct workload, old, pass->workloads->fenced) {
		const char *volume = common_volume(record, workload_record(old));
		if (!volume)
			continue;
		text_set(&pass->topic, TOPIC_FENCED);
		return error_set(&pass->obstacle, ERROR_BUSY,
				 "volume %s, which this node must first unmount for workload %s, "
				 "from before it was fenced",
				 volume, workload_record(old)->name);
	}
	return true;
}

static void gather(struct pass *pass)
{
	struct workloads *workloads = pass->workloads;
	const struct workload *workload = pass->workload;
	const struct workload_record *record = workload_record(workload);
	const struct workload_record *stored = table_get(workloads->table, workload->key);
	struct cluster *cluster = workloads->catalog->cluster;
	struct workload_facts *facts = &pass->facts;
	*facts = (struct workload_facts){
		.stored = stored && g_str_equal(stored->uid, record->uid),
		.saved = workload_is_saved(workload),
		.releasing = record->releasing,
		.holder_ended = workload->holder == HOLDER_ENDED,
		.catalog_current = catalog_is_current(workloads->catalog, NULL),
		.member = cluster_is_member(cluster, NULL),
		.resolved = workload_record_is_resolved(record),
		.volume_count = schema_list_length(record->volumes),
		.published = mounter_has_published(workloads->mounter, record->uid),
	};
	facts->fenced = facts->catalog_current && workload_predates_fencing(workload);
	count_claims(pass, record);
	if (facts->member && !facts->releasing &&
	    (!facts->resolved || facts->taken_claims < facts->volume_count))
		facts->admissible = admission_check_claims(workloads->admission, record,
							   &pass->topic, &pass->obstacle) &&
				    check_fenced_mounts(pass, record);
}

/* These depend on the demand, so they are gathered once that has been passed on. */
static void gather_progress(struct pass *pass)
{
	enum device_phase devices = device_phase_of(pass->workload);
	pass->facts.devices_allocated = !wants_devices(workload_record(pass->workload)) ||
					devices == DEVICES_ALLOCATED || devices == DEVICES_READY;
	pass->facts.holds_anything = devices != DEVICES_GONE ||
				     mounter_has(pass->workloads->mounter, pass->workload->uid);
}

void workload_pass_on(struct workload *workload, enum workload_demand demand)
{
	struct workloads *workloads = workload->workloads;
	const struct workload_record *record = workload_record(workload);
	/* A release is passed on each time: it may have become forced. */
	if (demand == DEMAND_AS_BEFORE || (demand == workload->demand && demand != DEMAND_RELEASE))
		return;

	if (demand == DEMAND_RELEASE && exposure_must_be_withdrawn(workload))
		return;

	workload->demand = demand;
	if (demand == DEMAND_RELEASE)
		mounter_release(workloads->mounter, record->uid, record->forced);
	struct mount_user user = workload_user(record);
	ARRAY_FOR_EACH(struct mount_intent, intent, demand == DEMAND_USE ? record->volumes : NULL)
		mounter_mount(workloads->mounter, &user, intent);
	if (!wants_devices(record))
		return;

	if (demand == DEMAND_RELEASE || demand == DEMAND_NOTHING_YET) {
		device_manager_unwant(workloads->devices, record->uid, record->forced);
		return;
	}
	device_manager_want(workloads->devices,
			    &(struct device_consumer){record->uid, record->namespace, record->name,
						      record->created_ms, &record->devices});
	if (demand == DEMAND_USE)
		device_manager_confirm(workloads->devices, record->uid);
}

static void end_part(struct write *write, enum txn_outcome outcome, const GError *error)
{
	struct workload *workload = workload_find(write->workloads, work_key(write->work));
	if (error && outcome != TXN_CONFLICT && !write->error)
		write->error = g_error_copy(error);
	/* A store that is away comes back. A full disk needs someone to be told. */
	if (outcome == TXN_FAILED && !error_is(error, ERROR_UNAVAILABLE) && !workload->refusal)
		workload->refusal = g_error_copy(error);
	workload_notify(write->workloads, workload->key);
	if (--write->pending > 0)
		return;

	if (!write->error)
		g_clear_error(&workload->refusal);
	work_end(write->work, write->error);
	g_clear_error(&write->error);
	g_free(write);
}

static void on_catalog_written(enum txn_outcome outcome, const GError *error, void *write)
{
	end_part(write, outcome, error);
}

static void on_saved(enum txn_outcome outcome, const GError *error, void *data)
{
	struct write *write = data;
	struct workload *workload = workload_find(write->workloads, work_key(write->work));
	if (outcome == TXN_COMMITTED && write->edits == workload->edits) {
		workload->saved_edits = write->edits;
		schema_free(&workload_record_schema, g_steal_pointer(&workload->draft));
		/* Unmounting must not wait for the other half of this step, should etcd be slow. */
		if (workload_record(workload)->releasing)
			workload_pass_on(workload, DEMAND_RELEASE);
		adopt_note_saved(write->workloads);
	}
	end_part(write, outcome, error);
}

static bool begin_write(const struct pass *pass)
{
	return work_begin(pass->work,
			  &(struct work_step){"store", .topic = TOPIC_CATALOG,
					      .hint = "make room on the disk, or mend it",
					      .longest_retry_ms = CATALOG_RETRY_MS});
}

/* The step has begun. Takes the change, which may be NULL. */
static void write_both(const struct pass *pass, struct catalog_change *change)
{
	const struct workload *workload = pass->workload;
	bool unsaved = !workload_is_saved(workload);
	if (!unsaved && !change) {
		work_end(pass->work, NULL);
		return;
	}

	struct write *write = g_new(struct write, 1);
	*write = (struct write){pass->workloads, pass->work, workload->edits, unsaved + !!change};
	if (unsaved) {
		struct txn *txn = txn_new(table_owner(pass->workloads->table));
		txn_update(txn, pass->workloads->table, workload->key, workload->draft);
		txn_commit(txn, on_saved, write);
	}
	if (change)
		catalog_change_commit(change, on_catalog_written, write);
}

static void admit(const struct pass *pass)
{
	struct admission *admission = pass->workloads->admission;
	if (!begin_write(pass))
		return;
	if (!pass->facts.resolved) {
		struct workload_record *draft = workload_edit(pass->workload);
		admission_resolve(admission, draft);
		exposure_resolve(pass->workloads, draft);
	}
	write_both(pass, admission_take_claims(admission, workload_record(pass->workload)));
}

/* A claim whose volume is being changed is left for the next look. *topic gets that volume. */
static struct catalog_change *retire_claims(const struct pass *pass, char **topic)
{
	struct catalog *catalog = pass->workloads->catalog;
	const struct workload_record *record = workload_record(pass->workload);
	struct catalog_change *change = NULL;
	ARRAY_FOR_EACH(struct mount_intent, intent, record->volumes) {
		g_autofree char *key = name_join(record->namespace, intent->name);
		const struct claim *claim = volume_claim(catalog_volume(catalog, key), record->uid);
		if (!claim || claim->state != CLAIM_TAKEN)
			continue;
		if (catalog_is_changing(catalog, key)) {
			text_set(topic, key);
			continue;
		}
		g_autoptr(volume_record) volume = volume_copy(catalog_volume(catalog, key));
		volume_claim(volume, record->uid)->state = CLAIM_UNPUBLISHING;
		change = change ?: catalog_change_new(catalog);
		catalog_change_volume(change, key, volume);
	}
	return change;
}

static void retire(const struct pass *pass)
{
	g_autofree char *topic = NULL;
	struct catalog_change *change = retire_claims(pass, &topic);
	if (!change && pass->facts.saved)
		work_wait(pass->work,
			  &(struct work_wait){"the store", .topic = topic, .routine = true});
	else if (begin_write(pass))
		write_both(pass, change);
	else if (change)
		catalog_change_free(change);
}

static void on_deleted(enum txn_outcome outcome, const GError *error, void *work)
{
	work_end(work, outcome == TXN_CONFLICT ? NULL : error);
}

static void delete_record(const struct pass *pass)
{
	struct workload *workload = pass->workload;
	if (!begin_write(pass))
		return;

	/* It is still a workload between this write and the next look. */
	if (!workload->draft)
		workload->draft = schema_copy(&workload_record_schema, workload_record(workload));
	struct txn *txn = txn_new(table_owner(pass->workloads->table));
	txn_update(txn, pass->workloads->table, workload->key, NULL);
	txn_commit(txn, on_deleted, pass->work);
}

/* After a shutdown's release, it stays as a workload that has yet to be admitted. */
static void keep_for_later(struct workload *workload)
{
	struct workload_record *draft = workload_edit(workload);
	g_clear_pointer(&draft->releasing, g_free);
	draft->returns = false;
	workload->demand = DEMAND_AS_BEFORE;
	workload->dormant = workload->workloads->closing;
}

static bool has_all_mounted(const struct workload *workload)
{
	const struct workload_record *record = workload_record(workload);
	if (record->releasing || !workload_is_saved(workload))
		return false;
	ARRAY_FOR_EACH(struct mount_intent, intent, record->volumes)
		if (mounter_status(workload->workloads->mounter, record->uid, intent->name).state !=
		    MOUNT_MOUNTED)
			return false;
	return true;
}

static void note_readiness(struct pass *pass)
{
	struct workload *workload = pass->workload;
	pass->mounted = has_all_mounted(workload);
	/* A volume that is published anew has lost its read-only flag. */
	if (!pass->mounted && workload->exposed == EXPOSED_FULLY)
		workload->exposed = EXPOSED_PERHAPS;

	bool was_ready = workload->ready;
	workload->ready = pass->mounted && !exposure_is_due(workload) &&
			  (!wants_devices(workload_record(workload)) ||
			   device_phase_of(workload) == DEVICES_READY);
	if (workload->ready && !was_ready)
		journal_note(workload->workloads->host->journal, "workload", workload->key, "ready",
			     "it has all that it asked for");
}

static void wait_for_catalog(const struct pass *pass)
{
	g_autoptr(GError) error = NULL;
	cluster_is_member(pass->workloads->catalog->cluster, &error);
	g_autofree char *reason =
		g_strconcat("the cluster: ", error ? error->message : "it is back", NULL);
	work_wait(pass->work, &(struct work_wait){reason, .topic = TOPIC_CATALOG});
}

static void wait_for_admission(const struct pass *pass)
{
	const GError *obstacle = pass->obstacle;
	g_assert(obstacle);
	if (!admission_can_wait(obstacle) && !pass->workload->refusal)
		pass->workload->refusal = g_error_copy(obstacle);
	g_autofree char *reason = g_strconcat(
		admission_can_wait(obstacle) ? "" : "a change: ", obstacle->message, NULL);
	work_wait(pass->work, &(struct work_wait){reason, .topic = pass->topic,
						  .routine = error_is(obstacle, ERROR_BUSY)});
}

/* What it waits for here has an entry of its own in `berth status`, which can stall. */
static void wait_for_others(const struct pass *pass)
{
	struct workload *workload = pass->workload;
	if (pass->mounted && exposure_is_due(workload)) {
		exposure_take_step(workload, pass->work);
	} else if (workload->holder == HOLDER_UNKNOWN && !pass->facts.releasing) {
		struct work_step step = {"watch holder",
					 .hint = "if it has ended, `berth release`"};
		g_autoptr(GError) error = NULL;
		if (work_begin(pass->work, &step))
			work_end(pass->work, holder_watch(workload, &error) ? NULL : error);
	} else if (!workload->ready) {
		const char *reason =
			device_manager_progress(pass->workloads->devices, workload->uid)
				.waiting_for;
		work_wait(pass->work,
			  &(struct work_wait){reason ?: "its volumes", .routine = true});
	}
}

static const char *release_reason(const struct pass *pass)
{
	if (pass->facts.fenced)
		return "this node was fenced";
	if (pass->facts.holder_ended)
		return holder_describe_end(&workload_record(pass->workload)->holder);
	return "its claims had been given up";
}

static void take_step(const struct pass *pass)
{
	enum workload_step step = workload_next_step(&pass->facts);
	/* One that never reached the disk need not, to be released. */
	bool must_save = !pass->facts.saved && (pass->facts.stored || !pass->facts.releasing);
	/* One from the store stands until a write succeeds; one from admission is found afresh. */
	if (pass->facts.saved && step != WORKLOAD_STEP_ADMIT)
		g_clear_error(&pass->workload->refusal);

	if (step == WORKLOAD_STEP_BEGIN_RELEASE)
		workload_begin_release(pass->workload, release_reason(pass), false);
	else if (step == WORKLOAD_STEP_ADMIT)
		admit(pass);
	else if (step == WORKLOAD_STEP_RETIRE_CLAIMS)
		retire(pass);
	else if (step == WORKLOAD_STEP_DELETE && workload_record(pass->workload)->returns)
		keep_for_later(pass->workload);
	else if (step == WORKLOAD_STEP_DELETE)
		delete_record(pass);
	else if (step == WORKLOAD_STEP_FORGET)
		workload_remove(pass->workload);
	else if (must_save && begin_write(pass))
		write_both(pass, NULL);
	else if (step == WORKLOAD_WAIT_ADMISSION)
		wait_for_admission(pass);
	else if (step == WORKLOAD_WAIT_CATALOG)
		wait_for_catalog(pass);
	else
		wait_for_others(pass);
}

/* Whether the planner has to wait: while the workload is dormant, and while our own binds would
 * keep its drivers from unpublishing. A release is stored before anything is undone. */
static bool take_step_aside(const struct pass *pass)
{
	struct workload *workload = pass->workload;
	bool withdraws =
		workload_record(workload)->releasing && exposure_must_be_withdrawn(workload);
	if (!withdraws && !workload->dormant)
		return false;

	if (withdraws && workload_is_saved(workload))
		exposure_take_step(workload, pass->work);
	else if (!workload_is_saved(workload) && begin_write(pass))
		write_both(pass, NULL);
	return true;
}

void workload_run(struct work *work, void *data)
{
	struct pass pass = {data, work, workload_find(data, work_key(work))};
	if (!pass.workload)
		return;

	if (!take_step_aside(&pass)) {
		gather(&pass);
		workload_pass_on(pass.workload, workload_demand(&pass.facts));
		gather_progress(&pass);
		note_readiness(&pass);
		take_step(&pass);
	}
	workload_notify(pass.workloads, work_key(work));
	g_clear_error(&pass.obstacle);
	g_free(pass.topic);
}
