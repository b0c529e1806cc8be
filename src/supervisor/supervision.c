#include "supervisor/supervision.h"

#include "base/pace.h"
#include "base/text.h"

#define PLAN(...) ((struct supervision_plan){__VA_ARGS__})

int64_t supervision_start_timeout_ms(const struct process_facts *facts,
				     const struct process_spec *spec)
{
	return MAX(process_spec_start_timeout_ms(spec), facts->least_start_timeout_ms);
}

static int64_t start_deadline_ms(const struct process_facts *facts, const struct process_spec *spec)
{
	return MAX(facts->started_ms, facts->asked_anew_ms) +
	       supervision_start_timeout_ms(facts, spec);
}

bool supervision_is_overdue(const struct process_facts *facts, const struct process_spec *spec,
			    int64_t now_ms)
{
	return facts->state == PROCESS_RUNNING && !facts->came_up &&
	       now_ms >= start_deadline_ms(facts, spec);
}

/* A pod's grace period is for the hook and SIGTERM together, but the signal gets a moment. */
#define LEAST_SIGNAL_GRACE_MS 2000

static int64_t grace_ms(const struct process_spec *spec)
{
	return spec->pod ? spec->pod->grace_ms ?: DEFAULT_POD_GRACE_MS : STOP_GRACE_MS;
}

static struct supervision_plan plan_terminate(const struct process_facts *facts,
					      const struct process_view *view)
{
	const struct process_spec *spec = &view->record->spec;
	if (view->leaving && view->has_dependents)
		return PLAN(SUPERVISE_AWAIT_EXIT);
	if (!facts->hooked_ms && spec->container && spec->container->pre_stop)
		return PLAN(SUPERVISE_PRE_STOP);
	int64_t limit_ms = facts->hooked_ms + grace_ms(spec);
	return facts->has_helper && view->now_ms < limit_ms ? PLAN(SUPERVISE_AWAIT_EXIT, limit_ms)
							    : PLAN(SUPERVISE_TERMINATE);
}

static struct supervision_plan plan_stop(const struct process_facts *facts,
					 const struct process_view *view)
{
	if (facts->hooked_ms && !facts->terminated_ms)
		return plan_terminate(facts, view);
	if (!facts->terminated_ms) {
		if (view->has_calls && view->now_ms - facts->leaving_ms < view->drain_limit_ms)
			return PLAN(SUPERVISE_AWAIT_DRAIN, view->now_ms + PACE_DRAIN_MS);
		/* Only once another serves: the mounts could not be released otherwise. */
		if (!facts->may_serve_mounts || view->record->stage != STAGE_RETIRED)
			return plan_terminate(facts, view);
		int64_t due_ms = facts->mounts_checked_ms + MOUNT_CHECK_INTERVAL_MS;
		return view->now_ms < due_ms ? PLAN(SUPERVISE_AWAIT_MOUNTS, due_ms)
					     : PLAN(SUPERVISE_CHECK_MOUNTS);
	}
	if (facts->killed)
		return PLAN(SUPERVISE_AWAIT_EXIT);
	int64_t limit_ms =
		MAX((facts->hooked_ms ?: facts->terminated_ms) + grace_ms(&view->record->spec),
		    facts->terminated_ms + LEAST_SIGNAL_GRACE_MS);
	return view->now_ms < limit_ms ? PLAN(SUPERVISE_AWAIT_EXIT, limit_ms)
				       : PLAN(SUPERVISE_KILL);
}

static struct supervision_plan plan_leaving(const struct process_facts *facts,
					    const struct process_view *view)
{
	/* One that makes way for a trial stays listed until that has taken its place. The owner
	 * withholds it meanwhile. */
	if (view->registered && view->record->stage == STAGE_RETIRED)
		return PLAN(SUPERVISE_DEREGISTER);
	if (facts->state == PROCESS_RUNNING)
		return plan_stop(facts, view);
	if (facts->has_helper)
		return PLAN(facts->helper_cancelled ? SUPERVISE_AWAIT_EXIT
						    : SUPERVISE_CANCEL_HELPER);
	if (view->has_dependents)
		return PLAN(SUPERVISE_AWAIT_EXIT);
	if (facts->has_leftovers)
		return PLAN(SUPERVISE_CLEAN);
	return PLAN(view->record->stage == STAGE_RETIRED ? SUPERVISE_DROP : SUPERVISE_NONE);
}

static struct supervision_plan plan_held(const struct process_facts *facts,
					 const struct process_view *view)
{
	if (!view->may_release)
		return PLAN(SUPERVISE_AWAIT_POD);
	if (!view->replaces_mounts || view->record->forced || facts->spares_mounts)
		return PLAN(SUPERVISE_RELEASE);
	int64_t due_ms = facts->mounts_checked_ms + MOUNT_CHECK_INTERVAL_MS;
	return view->now_ms < due_ms ? PLAN(SUPERVISE_AWAIT_OLD_MOUNTS, due_ms)
				     : PLAN(SUPERVISE_CHECK_MOUNTS);
}

static struct supervision_plan plan_start(const struct process_facts *facts,
					  const struct process_view *view)
{
	const struct process_spec *spec = &view->record->spec;
	if (process_spec_is(spec, ROLE_INIT) && view->healthy)
		return PLAN(view->record->stage == STAGE_TRIAL && !view->partner_lags
				    ? SUPERVISE_PROMOTE
				    : SUPERVISE_NONE);
	if (facts->has_helper)
		return PLAN(SUPERVISE_AWAIT_PULL, view->now_ms + PULL_PROGRESS_MS);
	if (spec->container && !facts->has_image && view->now_ms >= facts->restart_ms)
		return PLAN(SUPERVISE_PULL);
	if (view->record->held)
		return plan_held(facts, view);
	if (view->awaits_pod)
		return PLAN(SUPERVISE_AWAIT_POD);
	if (view->preceded)
		return PLAN(SUPERVISE_AWAIT_PREDECESSOR);
	if (view->now_ms < facts->restart_ms)
		return PLAN(SUPERVISE_AWAIT_RESTART, facts->restart_ms);
	/* The containers that are on a lost network have to go before it can be made again. */
	return PLAN(process_spec_is(spec, ROLE_NETWORK) && facts->has_leftovers ? SUPERVISE_CLEAN
										: SUPERVISE_START);
}

static struct supervision_plan plan_running(const struct process_facts *facts,
					    const struct process_view *view)
{
	const struct process_spec *spec = &view->record->spec;
	if (view->healthy)
		return PLAN(view->record->stage == STAGE_TRIAL && !view->partner_lags
				    ? SUPERVISE_PROMOTE
				    : SUPERVISE_NONE);
	if (spec->pod && !facts->is_up && !process_spec_is(spec, ROLE_INIT))
		return PLAN(SUPERVISE_AWAIT_HEALTH,
			    view->now_ms + pace_pause_ms(view->now_ms - facts->started_ms,
							 LONGEST_PROBE_PAUSE_MS));
	if (view->needs_registering && !view->registered) {
		if (facts->examined)
			return PLAN(SUPERVISE_REGISTER);
		int64_t due_ms =
			facts->probed_ms +
			pace_pause_ms(facts->probed_ms - facts->started_ms, LONGEST_PROBE_PAUSE_MS);
		return view->now_ms < due_ms ? PLAN(SUPERVISE_AWAIT_HEALTH, due_ms)
					     : PLAN(SUPERVISE_PROBE);
	}
	int64_t limit_ms = start_deadline_ms(facts, spec);
	return PLAN(SUPERVISE_AWAIT_HEALTH, view->now_ms < limit_ms ? limit_ms : 0);
}

/* A process that is running but not healthy is never stopped for that: its mounts may still work,
 * and would die with it. */
struct supervision_plan supervision_next(const struct process_facts *facts,
					 const struct process_view *view)
{
	const struct process_record *record = view->record;
	if (facts->state == PROCESS_UNKNOWN)
		return PLAN(SUPERVISE_ADOPT);
	if (view->leaving)
		return plan_leaving(facts, view);
	/* It was called back after it had been told to stop, so it has to start afresh. */
	if (facts->state == PROCESS_RUNNING && (facts->terminated_ms || facts->hooked_ms))
		return plan_stop(facts, view);
	bool is_optional = process_spec_is_optional(&record->spec) && !record->held;
	bool has_ended = facts->failed || facts->crashes > 0;
	if (is_optional && has_ended && record->stage == STAGE_TRIAL && !view->partner_lags)
		return PLAN(SUPERVISE_PROMOTE);
	if (!is_optional && strv_length(record->replaces) > 0 &&
	    (facts->failed || supervision_is_overdue(facts, &record->spec, view->now_ms)))
		return PLAN(SUPERVISE_ABANDON);
	return facts->state == PROCESS_ABSENT ? plan_start(facts, view) : plan_running(facts, view);
}

void supervision_note_view(struct process_facts *facts, const struct process_view *view)
{
	if (!view->leaving)
		facts->leaving_ms = 0;
	else if (!facts->leaving_ms)
		facts->leaving_ms = view->now_ms;

	if (facts->state == PROCESS_RUNNING && view->healthy) {
		facts->came_up = true;
		facts->failed = false;
	}
}

void supervision_note_start(struct process_facts *facts, int64_t now_ms)
{
	*facts = (struct process_facts){
		.state = PROCESS_RUNNING,
		.has_leftovers = true,
		.failed = facts->failed,
		.crashes = facts->crashes,
		.started_ms = now_ms,
		.least_start_timeout_ms = facts->least_start_timeout_ms,
		.probed_ms = now_ms,
		.has_image = true,
		.has_run = true,
	};
}

void supervision_note_exit(struct process_facts *facts, const struct process_spec *spec,
			   int64_t now_ms)
{
	bool asked = facts->terminated_ms || facts->hooked_ms || facts->completed;
	bool came_up = facts->came_up;
	facts->state = PROCESS_ABSENT;
	facts->failed = !asked && !came_up;
	/* It may have been removed. */
	facts->has_image = facts->has_image && !facts->failed;
	if (asked || (came_up && now_ms - facts->started_ms >= STABLE_RUN_MS)) {
		facts->crashes = 0;
		facts->restart_ms = 0;
		return;
	}
	int64_t pause_ms = (int64_t)FIRST_RESTART_MS << MIN(facts->crashes, 20);
	int64_t longest_ms = came_up ? LONGEST_RESTART_MS : LONGEST_FAILED_RESTART_MS;
	/* A pull that fails is not such a container's own end, and a trial may wait for it. */
	if (facts->has_run && process_spec_is_optional(spec))
		longest_ms = LONGEST_OPTIONAL_RESTART_MS;
	facts->restart_ms = now_ms + MIN(pause_ms, longest_ms);
	facts->crashes++;
}
