/* device/consumers.c and claims.c in miniature, with a model DRA driver. Workloads share named
 * resource claims, of which there are more than there are devices. */
#include "world.h"

static struct consumer_state *consumer_of(struct world *world, struct sim_host *host, int workload)
{
	int claim = world->jobs[workload].resource_claim;
	struct consumer_state *state = &host->memory.workloads[workload].consumer;
	state->claims_held = HAS(host->allocations[claim].reserved, workload);
	state->claims_ready = !state->claims_held || host->memory.parts[claim].fact == PART_READY;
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
	bool wanted = demand == DEMAND_ALLOCATION || demand == DEMAND_USE;
	if (world->jobs[workload].resource_claim == NONE || (!wanted && !live->is_consumer))
		return;

	live->is_consumer = true;
	live->consumer.claims_needed = 1;
	live->consumer.wanted = wanted;
	live->consumer.leaving |= !wanted;
	live->consumer.confirmed = wanted && (live->consumer.confirmed || demand == DEMAND_USE);
}

void devices_restore(struct world *world, struct sim_host *host)
{
	for (int claim = 0; claim < RESOURCE_CLAIMS; claim++) {
		const struct allocation *allocation = &host->allocations[claim];
		if (allocation->device != NONE)
			host->memory.parts[claim] = claim_part_restore(
				allocation->boot == host->boot, allocation->prepared);
	}
	for (int i = 0; i < world->job_count; i++) {
		struct sim_workload *live = &host->memory.workloads[i];
		int claim = world->jobs[i].resource_claim;
		if (claim != NONE && HAS(host->allocations[claim].reserved, i)) {
			live->is_consumer = true;
			live->consumer.alias = ALIAS_UNCERTAIN;
		}
		devices_demand(world, host, i,
			       live->draft.exists && !live->draft.releasing ? DEMAND_ALLOCATION
									    : DEMAND_RELEASE);
	}
}

static int free_device(const struct sim_host *host)
{
	unsigned int taken = 0;
	for (int claim = 0; claim < RESOURCE_CLAIMS; claim++)
		if (host->allocations[claim].device != NONE)
			taken |= 1U << host->allocations[claim].device;
	for (int device = 0; device < DEVICES; device++)
		if (!HAS(taken, device))
			return device;
	return NONE;
}

static bool reserve(struct world *world, struct sim_host *host, int workload)
{
	int claim = world->jobs[workload].resource_claim;
	struct allocation *allocation = &host->allocations[claim];
	if (allocation->device == NONE) {
		if (free_device(host) == NONE)
			return false;
		*allocation = (struct allocation){free_device(host), .boot = host->boot};
		host->memory.parts[claim] = (struct claim_part){PART_UNPREPARED};
	}
	allocation->reserved |= 1U << workload;
	trace(world, "%s: c%d, on device %d, is reserved for w%d", host->name, claim,
	      allocation->device, workload);
	return true;
}

bool run_consumer(struct world *world, struct sim_host *host, int workload)
{
	struct sim_workload *live = &host->memory.workloads[workload];
	if (!host->up || !live->is_consumer)
		return false;

	struct consumer_state *state = consumer_of(world, host, workload);
	switch (consumer_next_step(state)) {
	case CONSUMER_STEP_QUEUE:
		return reserve(world, host, workload);
	case CONSUMER_STEP_WRITE_ALIAS:
		state->alias = ALIAS_WRITTEN;
		return true;
	case CONSUMER_STEP_REMOVE_ALIAS:
		state->alias = ALIAS_ABSENT;
		return true;
	case CONSUMER_STEP_FINISH_LEAVING:
		state->leaving = false;
		live->is_consumer = state->wanted;
		return true;
	default:
		return false;
	}
}

/* Like real drivers, it answers a second prepare from memory, even if its CDI files are gone. */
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
	host->cdi_written[task->claim] |= host->prepared_on[task->claim] == NONE;
	host->prepared_on[task->claim] = device;
}

static void land_unprepare(struct world *world, struct task *task)
{
	struct sim_host *host = task->host;
	trace(world, "%s: NodeUnprepareResources c%d lands", host->name, task->claim);
	for (int i = 0; i < world->job_count; i++)
		if (world->jobs[i].resource_claim == task->claim && job_is_alive(&world->jobs[i]) &&
		    host->memory.workloads[i].ready)
			breach(world, 3, "%s unprepares c%d under w%d", host->name, task->claim, i);
	host->prepared_on[task->claim] = NONE;
	host->cdi_written[task->claim] = false;
}

static void on_called(struct world *world, struct task *task)
{
	struct claim_state state = {.parts = &task->host->memory.parts[task->claim],
				    .part_count = 1};
	enum step_outcome failure =
		task->outcome == CSI_OUTCOME_NOT_SENT ? STEP_NOT_SENT : STEP_FAILED;
	task_resolve(world, task);
	claim_step_ended(&state, task->claim_step, task->code == RPC_OK ? STEP_DONE : failure);
}

bool run_resource_claim(struct world *world, struct sim_host *host, int claim)
{
	struct allocation *allocation = &host->allocations[claim];
	if (!host->up || allocation->device == NONE || host->memory.claim_busy[claim])
		return false;

	struct claim_state state = {{.loaded = true}, &host->memory.parts[claim], 1};
	unsigned int gone = 0;
	state.parts->driver_is_up = host->plugin_up;
	for (int i = 0; i < world->job_count; i++) {
		if (!HAS(allocation->reserved, i))
			continue;
		consumer_count(consumer_of(world, host, i), &state.demand);
		gone |= (unsigned int)consumer_has_let_go(consumer_of(world, host, i)) << i;
	}

	struct claim_step step = claim_next_step(&state);
	struct task call = {host, &host->memory.claim_busy[claim], .finish = on_called,
			    .claim = claim, .claim_step = step};
	switch (step.kind) {
	case CLAIM_STEP_PREPARE:
	case CLAIM_STEP_UNPREPARE:
		claim_step_began(&state, step);
		call_start(world, call,
			   step.kind == CLAIM_STEP_PREPARE ? land_prepare : land_unprepare);
		return true;
	case CLAIM_STEP_VERIFY:
		claim_step_ended(&state, step, host->cdi_written[claim] ? STEP_DONE : STEP_FAILED);
		return true;
	case CLAIM_STEP_RECORD:
		allocation->prepared = true;
		allocation->boot = host->boot;
		claim_step_ended(&state, step, STEP_DONE);
		return true;
	case CLAIM_STEP_DROP:
		allocation->reserved &= ~gone;
		return true;
	case CLAIM_STEP_DEALLOCATE:
		trace(world, "%s: c%d is deallocated", host->name, claim);
		*allocation = (struct allocation){NONE};
		return true;
	default:
		return false;
	}
}
