/* device/allocate/queue.c, consumers.c and resource_claims.c in miniature, with a model DRA driver
 * and a model device plugin. Workloads share named resource claims, of which there are more than
 * devices.
 */
#include "world.h"

#define DEVICE_PLUGINS_CLAIM 0

#define EACH_CLAIM(world, workload, claim)                                                         \
	for (int claim = 0; claim < RESOURCE_CLAIMS; claim++)                                      \
		if (HAS((world)->jobs[workload].resource_claims, claim))

static struct consumer_state *consumer_of(struct world *world, struct sim_host *host, int workload)
{
	struct consumer_state *state = &host->memory.workloads[workload].consumer;
	state->resource_claims_held = 0;
	state->resource_claims_ready = true;
	EACH_CLAIM(world, workload, claim) {
		bool held = HAS(host->allocations[claim].reserved, workload);
		struct resource_claim_state whole = {.parts = &host->memory.parts[claim],
						     .part_count = 1};
		state->resource_claims_held += held;
		state->resource_claims_ready &= !held || resource_claim_is_ready(&whole);
	}
	return state;
}

enum device_phase devices_phase(struct world *world, struct sim_host *host, int workload)
{
	if (!host->memory.workloads[workload].is_consumer)
		return DEVICES_GONE;
	return consumer_phase(consumer_of(world, host, workload));
}

void devices_demand(struct world *world, struct sim_host *host, int workload,
		    enum workload_demand demand)
{
	struct sim_workload *live = &host->memory.workloads[workload];
	unsigned int claims = world->jobs[workload].resource_claims;
	bool wanted = demand == DEMAND_ALLOCATION || demand == DEMAND_USE;
	if (!claims || (!wanted && !live->is_consumer))
		return;

	live->is_consumer = true;
	live->consumer.resource_claims_needed = __builtin_popcount(claims);
	(wanted ? consumer_note_wanted : consumer_note_unwanted)(&live->consumer);
	if (demand == DEMAND_USE)
		consumer_note_confirmed(&live->consumer);
}

static void follow_reservation(struct sim_host *host, int workload, bool restored)
{
	struct sim_workload *live = &host->memory.workloads[workload];
	live->is_consumer = true;
	consumer_note_reserved(&live->consumer, restored, !restored);
}

void devices_restore(struct world *world, struct sim_host *host)
{
	for (int claim = 0; claim < RESOURCE_CLAIMS; claim++) {
		const struct allocation *allocation = &host->allocations[claim];
		if (allocation->device != NONE)
			host->memory.parts[claim] = resource_claim_part_restore(
				allocation->boot == host->boot, allocation->prepared);
	}
	for (int i = 0; i < world->job_count; i++) {
		struct sim_workload *live = &host->memory.workloads[i];
		for (int claim = 0; claim < RESOURCE_CLAIMS; claim++)
			if (HAS(host->allocations[claim].reserved, i))
				follow_reservation(host, i, true);
		if (live->draft.exists && !live->draft.releasing)
			devices_demand(world, host, i, DEMAND_ALLOCATION);
		if (live->is_consumer)
			consumer_note_loaded(&live->consumer);
	}
}

void devices_check(struct world *world, struct sim_host *host)
{
	unsigned int taken = 0, aliases = host->aliases;
	for (int claim = 0; claim < RESOURCE_CLAIMS; claim++) {
		int device = host->allocations[claim].device;
		if (device != NONE && HAS(taken, device))
			breach(world, 2, "%s has allocated device %d twice", host->name, device);
		taken |= device == NONE ? 0 : 1U << device;
	}
	for (int i = 0; aliases >> i; i++)
		EACH_CLAIM(world, i, claim)
			if (HAS(aliases, i) && !HAS(host->allocations[claim].reserved, i))
				breach(world, 2, "w%d has an alias for c%d, which is not its own",
				       i, claim);
}

/*
 * A workload
 */

/* What the inventory counts: stored allocations, and grants. */
static unsigned int taken_devices(const struct world *world, const struct sim_host *host)
{
	unsigned int taken = 0;
	for (int claim = 0; claim < RESOURCE_CLAIMS; claim++)
		if (host->allocations[claim].device != NONE)
			taken |= 1U << host->allocations[claim].device;
	for (int i = 0; i < world->job_count; i++) {
		const struct sim_workload *live = &host->memory.workloads[i];
		EACH_CLAIM(world, i, claim)
			if (live->consumer.granted && live->grant.devices[claim] != NONE)
				taken |= 1U << live->grant.devices[claim];
	}
	return taken;
}

static int free_device(unsigned int taken, int preferred)
{
	for (int i = 0; i < DEVICES; i++)
		if (!HAS(taken, (preferred + i) % DEVICES))
			return (preferred + i) % DEVICES;
	return NONE;
}

/* All or nothing, and in memory only. */
static bool grant(struct world *world, struct sim_host *host, int workload)
{
	struct sim_workload *live = &host->memory.workloads[workload];
	unsigned int taken = taken_devices(world, host);
	bool has_choice = false;
	EACH_CLAIM(world, workload, claim) {
		bool fresh = host->allocations[claim].device == NONE;
		int device = fresh ? free_device(taken, live->has_asked ? DEVICES - 1 : 0) : NONE;
		if (fresh && device == NONE)
			return false;
		taken |= fresh ? 1U << device : 0;
		has_choice |= fresh && claim == DEVICE_PLUGINS_CLAIM;
		live->grant.devices[claim] = device;
		live->grant.revisions[claim] = host->claim_revisions[claim];
	}
	live->consumer.granted = true;
	live->consumer.should_ask = has_choice && !live->has_asked;
	trace(world, "%s: w%d is granted its devices", host->name, workload);
	return true;
}

static void on_asked(struct world *world, struct task *task)
{
	struct sim_workload *live = &task->host->memory.workloads[task->workload];
	live->has_asked = true;
	live->consumer.should_ask = false;
	consumer_step_ended(&live->consumer, CONSUMER_STEP_ASK,
			    task->code == RPC_OK ? STEP_DONE : STEP_FAILED);
}

static void land_grant(struct world *world, struct task *task)
{
	struct sim_host *host = task->host;
	EACH_CLAIM(world, task->workload, claim)
		task->conflicted |= task->grant.revisions[claim] != host->claim_revisions[claim];
	if (task->conflicted) {
		trace(world, "%s: storing w%d's grant conflicts", host->name, task->workload);
		return;
	}
	EACH_CLAIM(world, task->workload, claim) {
		struct allocation *allocation = &host->allocations[claim];
		if (task->grant.devices[claim] != NONE) {
			*allocation =
				(struct allocation){task->grant.devices[claim], .boot = host->boot};
			host->memory.parts[claim] = (struct resource_claim_part){PART_UNPREPARED};
		}
		allocation->reserved |= 1U << task->workload;
		host->claim_revisions[claim]++;
		trace(world, "%s: c%d, on device %d, is reserved for w%d", host->name, claim,
		      allocation->device, task->workload);
	}
	follow_reservation(host, task->workload, false);
	task->committed = true;
}

static void on_stored(struct world *world, struct task *task)
{
	enum step_outcome failure = task->conflicted ? STEP_NOT_SENT : STEP_FAILED;
	consumer_step_ended(&task->host->memory.workloads[task->workload].consumer,
			    CONSUMER_STEP_STORE, task->committed ? STEP_DONE : failure);
}

/* Node state is in SQLite, so a commit may fail but never lands late. */
static void store(struct world *world, struct task draft)
{
	bool fails = world->faults && chance(world, 15);
	if (fails)
		trace(world, "%s: storing w%d's grant will fail", draft.host->name, draft.workload);
	draft.grant = draft.host->memory.workloads[draft.workload].grant;
	draft.land = fails ? NULL : land_grant;
	draft.finish = on_stored;
	task_start(world, draft);
}

/* One that fails may still have changed the file. */
static enum step_outcome set_alias(struct world *world, struct sim_host *host, int workload,
				   bool present)
{
	bool fails = world->faults && chance(world, 15);
	if (!fails || chance(world, 50))
		host->aliases = (host->aliases & ~(1U << workload)) | (unsigned int)present
									      << workload;
	return fails ? STEP_FAILED : STEP_DONE;
}

bool run_consumer(struct world *world, struct sim_host *host, int workload)
{
	struct sim_workload *live = &host->memory.workloads[workload];
	if (!host->up || !live->is_consumer || live->consumer_busy)
		return false;

	struct consumer_state *state = consumer_of(world, host, workload);
	struct task task = {host, &live->consumer_busy, .workload = workload};
	enum consumer_step step = consumer_next_step(state);
	enum step_outcome outcome = STEP_DONE;
	consumer_step_began(state, step);
	switch (step) {
	case CONSUMER_STEP_NONE:
		return false;
	case CONSUMER_STEP_QUEUE:
		return grant(world, host, workload);
	case CONSUMER_STEP_ASK:
		trace(world, "%s: GetPreferredAllocation for w%d is sent", host->name, workload);
		task.finish = on_asked;
		call_start(world, task, NULL);
		return true;
	case CONSUMER_STEP_STORE:
		store(world, task);
		return true;
	case CONSUMER_STEP_WRITE_ALIAS:
	case CONSUMER_STEP_REMOVE_ALIAS:
		outcome = set_alias(world, host, workload, step == CONSUMER_STEP_WRITE_ALIAS);
		break;
	case CONSUMER_STEP_START_OVER:
	case CONSUMER_STEP_REBIND:
		trace(world, "%s: w%d starts over", host->name, workload);
		break;
	case CONSUMER_STEP_RETURN_GRANT:
		trace(world, "%s: w%d returns its grant", host->name, workload);
		break;
	case CONSUMER_STEP_FINISH_LEAVING:
		live->is_consumer = state->wanted;
		live->has_asked = false;
		break;
	}
	consumer_step_ended(state, step, outcome);
	return true;
}

/*
 * A resource claim
 */

/* Like real drivers, it answers a second prepare from memory, even if its CDI files are gone. A
 * device plugin's are written by the daemon, each time. */
static void land_prepare(struct world *world, struct task *task)
{
	struct sim_host *host = task->host;
	int device = host->allocations[task->claim].device;
	trace(world, "%s: NodePrepareResources c%d lands", host->name, task->claim);
	if (device == NONE)
		breach(world, 4, "%s prepares c%d, whose allocation is not stored", host->name,
		       task->claim);
	for (int other = 0; other < RESOURCE_CLAIMS; other++)
		if (other != task->claim && host->prepared_on[other] == device)
			breach(world, 2, "%s prepares device %d for c%d and c%d", host->name,
			       device, other, task->claim);
	host->cdi_written[task->claim] |=
		host->prepared_on[task->claim] == NONE || task->claim == DEVICE_PLUGINS_CLAIM;
	host->prepared_on[task->claim] = device;
}

static void land_unprepare(struct world *world, struct task *task)
{
	struct sim_host *host = task->host;
	trace(world, "%s: NodeUnprepareResources c%d lands", host->name, task->claim);
	for (int i = 0; i < world->job_count; i++)
		if (HAS(world->jobs[i].resource_claims, task->claim) &&
		    job_is_alive(&world->jobs[i]) && host->memory.workloads[i].ready)
			breach(world, 3, "%s unprepares c%d under w%d", host->name, task->claim, i);
	host->prepared_on[task->claim] = NONE;
	host->cdi_written[task->claim] = false;
}

static void on_called(struct world *world, struct task *task)
{
	struct resource_claim_state state = {.parts = &task->host->memory.parts[task->claim],
					     .part_count = 1};
	enum step_outcome failure =
		task->outcome == CSI_OUTCOME_NOT_SENT ? STEP_NOT_SENT : STEP_FAILED;
	task_resolve(world, task);
	resource_claim_step_ended(&state, task->resource_claim_step,
				  task->code == RPC_OK ? STEP_DONE : failure);
}

/* A device plugin has no part in an unprepare, nor in preparing again what is in use. */
static void check_driver_is_needed(struct world *world, const struct sim_host *host, int claim,
				   struct resource_claim_step step)
{
	const struct resource_claim_part *part = &host->memory.parts[claim];
	if (claim != DEVICE_PLUGINS_CLAIM || host->plugin_up)
		return;
	if (step.kind == RESOURCE_CLAIM_STEP_PREPARE && !part->in_use)
		breach(world, 1, "%s calls a device plugin that is away", host->name);
	if (step.kind == RESOURCE_CLAIM_STEP_AWAIT_DRIVER &&
	    (part->in_use || part->fact == PART_BROKEN))
		breach(world, 7, "%s waits for a device plugin that it does not need", host->name);
}

/* Each claim is let go in a commit of its own. A crash between two is rare, so it is helped. */
static void note_dropped(struct world *world, struct sim_host *host, int claim)
{
	host->claim_revisions[claim]++;
	if (world->faults && chance(world, 15))
		host_crash(world, host);
}

bool run_resource_claim(struct world *world, struct sim_host *host, int claim)
{
	struct allocation *allocation = &host->allocations[claim];
	if (!host->up || allocation->device == NONE || host->memory.claim_busy[claim])
		return false;

	struct resource_claim_state state = {{.loaded = true}, &host->memory.parts[claim], 1};
	unsigned int gone = 0;
	for (int i = 0; i < world->job_count; i++) {
		if (!HAS(allocation->reserved, i))
			continue;
		consumer_count(consumer_of(world, host, i), &state.counts);
		gone |= (unsigned int)consumer_has_let_go(consumer_of(world, host, i)) << i;
	}
	resource_claim_note_driver(&state, 0, claim == DEVICE_PLUGINS_CLAIM, host->plugin_up);

	struct resource_claim_step step = resource_claim_next_step(&state);
	check_driver_is_needed(world, host, claim, step);
	struct task call = {host, &host->memory.claim_busy[claim], .finish = on_called,
			    .claim = claim, .resource_claim_step = step};
	switch (step.kind) {
	case RESOURCE_CLAIM_STEP_PREPARE:
	case RESOURCE_CLAIM_STEP_UNPREPARE:
		resource_claim_step_began(&state, step);
		call_start(world, call,
			   step.kind == RESOURCE_CLAIM_STEP_PREPARE ? land_prepare
								    : land_unprepare);
		return true;
	case RESOURCE_CLAIM_STEP_VERIFY:
		resource_claim_step_ended(&state, step,
					  host->cdi_written[claim] ? STEP_DONE : STEP_FAILED);
		return true;
	case RESOURCE_CLAIM_STEP_RECORD:
		allocation->prepared = true;
		allocation->boot = host->boot;
		host->claim_revisions[claim]++;
		resource_claim_step_ended(&state, step, STEP_DONE);
		return true;
	case RESOURCE_CLAIM_STEP_DROP:
		allocation->reserved &= ~gone;
		note_dropped(world, host, claim);
		return true;
	case RESOURCE_CLAIM_STEP_DEALLOCATE:
		trace(world, "%s: c%d is deallocated", host->name, claim);
		*allocation = (struct allocation){NONE};
		note_dropped(world, host, claim);
		return true;
	default:
		return false;
	}
}
