/* Gathers a workload's facts, asks workload/plan.h, and takes the step. */
#include "workload/state.h"

#include "base/each.h"
#include "workload/admission.h"
#include "workload/holder/holder.h"
#include "workload/setup/volume_setup.h"
#include "workload/volume_lookup.h"
#include "workload/write.h"

/* One look at one workload. */
struct pass {
	struct workloads *workloads;
	struct work *work;
	struct workload *workload;
	struct workload_facts facts;
	GError *obstacle; /* to its admission */
	char *topic;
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
		g_autofree char *key =
			workload_volume_key(pass->workloads->catalog, record, intent);
		const struct claim *claim =
			volume_claim(catalog_volume(pass->workloads->catalog, key), record->uid);
		pass->facts.taken_claims += claim && claim->state == CLAIM_TAKEN;
		pass->facts.past_claims += claim && claim->state != CLAIM_TAKEN;
	}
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
		.returns = record->returns,
		.dormant = workload->dormant,
		.holder_ended = workload->holder == HOLDER_ENDED,
		.holder_unknown = workload->holder == HOLDER_UNKNOWN,
		.maybe_exposed = volume_setup_must_be_withdrawn(workload),
		.catalog_current = catalog_is_current(workloads->catalog, NULL),
		.member = cluster_is_member(cluster, NULL),
		.resolved = workload_record_is_resolved(record),
		.volume_count = schema_list_length(record->volumes),
		.published = mounter_has_published(workloads->mounter, record->uid),
	};
	facts->fenced = facts->catalog_current && workload_predates_fencing(workload);
	facts->forced = record->forced;
	count_claims(pass, record);
	if (!facts->fenced && cluster_is_joined(cluster, NULL)) {
		enum found_mounts found = admission_check_found(workloads->admission, record,
								&pass->topic, &pass->obstacle);
		facts->unclaimed = found != FOUND_NOTHING;
		facts->reclaimable = found == FOUND_CLAIMABLE;
	}
	if (facts->member && !facts->unclaimed && !facts->releasing && !facts->dormant &&
	    (!facts->resolved || facts->taken_claims < facts->volume_count))
		facts->admissible = admission_check_claims(workloads->admission, record,
							   &pass->topic, &pass->obstacle);
}

/* These depend on the demand, so they are gathered once that has been passed on. */
static void gather_progress(struct pass *pass)
{
	enum device_phase devices = device_phase_of(pass->workload);
	pass->facts.devices_allocated = !wants_devices(workload_record(pass->workload)) ||
					devices == DEVICES_ALLOCATED || devices == DEVICES_READY;
	pass->facts.devices_ready =
		!wants_devices(workload_record(pass->workload)) || devices == DEVICES_READY;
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

/* After a shutdown's release, it stays as a workload that has yet to be admitted. */
static void fall_dormant(struct workload *workload)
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
	return !record->releasing && workload_is_saved(workload) &&
	       mounter_summarise(workload->workloads->mounter, record->uid).mounted ==
		       schema_list_length(record->volumes);
}

static void note_readiness(struct pass *pass)
{
	struct workload *workload = pass->workload;
	pass->facts.mounted = has_all_mounted(workload);
	/* A volume that is published anew has lost its read-only flag. */
	if (!pass->facts.mounted && workload->exposed == EXPOSED_FULLY)
		workload->exposed = EXPOSED_PERHAPS;
	pass->facts.volume_setup_due = volume_setup_is_due(workload);

	bool was_ready = workload->ready;
	workload->ready = workload_is_ready(&pass->facts);
	if (workload->ready && !was_ready)
		events_note(workload->workloads->context->events, "workload", workload->key,
			    "ready", "it has all that it asked for");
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
	if (error_is(obstacle, ERROR_BUSY) && !pass->facts.unclaimed)
		mounter_queue(pass->workloads->mounter, pass->workload->uid);
	if (!admission_can_wait(obstacle) && !pass->workload->refusal)
		pass->workload->refusal = g_error_copy(obstacle);
	g_autofree char *reason = g_strconcat(
		admission_can_wait(obstacle) ? "" : "a change: ", obstacle->message, NULL);
	work_wait(pass->work, &(struct work_wait){reason, .topic = pass->topic,
						  .routine = error_is(obstacle, ERROR_BUSY),
						  .in_line = admission_is_line(pass->topic)});
}

static const char *release_reason(const struct pass *pass)
{
	if (pass->facts.fenced)
		return "this node was fenced";
	if (pass->facts.holder_ended)
		return holder_describe_end(&workload_record(pass->workload)->holder);
	return "its claims had been given up";
}

static void watch_holder(const struct pass *pass)
{
	struct work_step step = {"holder lookup", .hint = "if it has ended, `berth release`"};
	g_autoptr(GError) error = NULL;
	if (work_begin(pass->work, &step))
		work_end(pass->work, holder_watch(pass->workload, &error) ? NULL : error);
}

/* What it waits for here has an entry of its own in `berth status`, which can stall. */
static void wait_for_others(const struct pass *pass)
{
	const char *reason =
		device_manager_progress(pass->workloads->devices, pass->workload->uid).waiting_for;
	if (!pass->workload->ready)
		work_wait(pass->work,
			  &(struct work_wait){reason ?: "its volumes", .routine = true});
}

static void take_step(const struct pass *pass)
{
	struct workload *workload = pass->workload;
	enum workload_step step = workload_next_step(&pass->facts);
	/* One from the store stands until a write succeeds; one from admission is found afresh. */
	if (pass->facts.saved && step != WORKLOAD_STEP_ADMIT)
		g_clear_error(&workload->refusal);

	switch (step) {
	case WORKLOAD_STEP_NONE:
		return;
	case WORKLOAD_STEP_SAVE:
		return workload_save(workload, pass->work);
	case WORKLOAD_STEP_ADMIT:
		return workload_admit(workload, pass->work);
	case WORKLOAD_STEP_CLAIM_FOUND:
		return workload_claim_found(workload, pass->work);
	case WORKLOAD_STEP_EXPOSE:
	case WORKLOAD_STEP_WITHDRAW:
		return volume_setup_take_step(workload, pass->work);
	case WORKLOAD_STEP_WATCH_HOLDER:
		return watch_holder(pass);
	case WORKLOAD_STEP_BEGIN_RELEASE:
		return workload_begin_release(workload, release_reason(pass), false);
	case WORKLOAD_STEP_RETIRE_CLAIMS:
		return workload_retire_claims(workload, pass->work);
	case WORKLOAD_STEP_FALL_DORMANT:
		return fall_dormant(workload);
	case WORKLOAD_STEP_DELETE:
		return workload_delete(workload, pass->work);
	case WORKLOAD_STEP_FORGET:
		return workload_remove(workload);
	case WORKLOAD_WAIT_ADMISSION:
		return wait_for_admission(pass);
	case WORKLOAD_WAIT_CATALOG:
		return wait_for_catalog(pass);
	case WORKLOAD_WAIT_OTHERS:
		return wait_for_others(pass);
	}
}

static void pass_clear(struct pass *pass)
{
	g_clear_error(&pass->obstacle);
	g_free(pass->topic);
}

void workload_update_demand(struct workload *workload)
{
	struct pass pass = {workload->workloads, .workload = workload};
	gather(&pass);
	workload_pass_on(workload, workload_demand(&pass.facts));
	pass_clear(&pass);
}

void workload_run(struct work *work, void *data)
{
	struct pass pass = {data, work, workload_find(data, work_key(work))};
	if (!pass.workload)
		return;

	gather(&pass);
	workload_pass_on(pass.workload, workload_demand(&pass.facts));
	gather_progress(&pass);
	note_readiness(&pass);
	take_step(&pass);
	workload_notify(pass.workloads, work_key(work));
	pass_clear(&pass);
}
