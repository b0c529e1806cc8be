#include "device/resource_claim_plan.h"

struct resource_claim_part resource_claim_part_restore(bool same_boot, bool recorded_as_prepared)
{
	if (!same_boot)
		return (struct resource_claim_part){.fact = PART_BROKEN};
	return (struct resource_claim_part){.fact = PART_UNCERTAIN, .in_use = recorded_as_prepared};
}

void resource_claim_note_driver(struct resource_claim_state *state, size_t part,
				bool is_device_plugin, bool is_up)
{
	struct resource_claim_part *known = &state->parts[part];
	/* A device plugin is called only for a first answer. */
	bool needless = is_device_plugin && (state->counts.confirmed == 0 || known->in_use ||
					     known->fact == PART_BROKEN);
	known->driver_is_up = needless || is_up;
}

static struct resource_claim_step step(enum resource_claim_step_kind kind, size_t part)
{
	return (struct resource_claim_step){kind, part, false};
}

static struct resource_claim_step call(const struct resource_claim_state *state,
				       enum resource_claim_step_kind kind, size_t part)
{
	return step(state->parts[part].driver_is_up ? kind : RESOURCE_CLAIM_STEP_AWAIT_DRIVER,
		    part);
}

static struct resource_claim_step next_release_step(const struct resource_claim_state *state)
{
	struct resource_claim_step next = step(RESOURCE_CLAIM_STEP_DEALLOCATE, 0);
	for (size_t part = 0; part < state->part_count; part++) {
		if (state->parts[part].fact == PART_UNPREPARED)
			continue;
		if (state->parts[part].driver_is_up)
			return (struct resource_claim_step){RESOURCE_CLAIM_STEP_UNPREPARE, part,
							    state->counts.forced};
		next = step(state->counts.forced ? RESOURCE_CLAIM_STEP_PASS_OVER
						 : RESOURCE_CLAIM_STEP_AWAIT_DRIVER,
			    part);
	}
	return next;
}

static struct resource_claim_step next_prepare_step(const struct resource_claim_state *state,
						    size_t part)
{
	switch (state->parts[part].fact) {
	case PART_BROKEN:
		return state->counts.loaded ? call(state, RESOURCE_CLAIM_STEP_UNPREPARE, part)
					    : step(RESOURCE_CLAIM_STEP_AWAIT_LOAD, part);
	case PART_UNPREPARED:
	case PART_UNCERTAIN:
		return call(state,
			    state->parts[part].held_back ? RESOURCE_CLAIM_STEP_AWAIT_DEBT
							 : RESOURCE_CLAIM_STEP_PREPARE,
			    part);
	case PART_ANSWERED:
		return step(RESOURCE_CLAIM_STEP_VERIFY, part);
	case PART_VERIFIED:
		return step(RESOURCE_CLAIM_STEP_RECORD, part);
	case PART_READY:
		break;
	}
	return step(RESOURCE_CLAIM_STEP_NONE, part);
}

struct resource_claim_step resource_claim_next_step(const struct resource_claim_state *state)
{
	const struct consumer_counts *counts = &state->counts;
	bool anyone_stays = counts->confirmed + counts->unconfirmed > 0;
	if (!anyone_stays)
		return counts->loaded ? next_release_step(state)
				      : step(RESOURCE_CLAIM_STEP_AWAIT_LOAD, 0);
	if (counts->leaving > 0 && counts->loaded)
		return step(RESOURCE_CLAIM_STEP_DROP, 0);
	if (state->unbound)
		return step(RESOURCE_CLAIM_STEP_AWAIT_BINDING, 0);

	for (size_t part = 0; counts->confirmed > 0 && part < state->part_count; part++)
		if (state->parts[part].fact != PART_READY)
			return next_prepare_step(state, part);
	return step(RESOURCE_CLAIM_STEP_NONE, 0);
}

static void verification_failed(struct resource_claim_part *part)
{
	/* Unpreparing could take a device from a running workload, so then only ask again. */
	part->fact = part->in_use ? PART_UNCERTAIN : PART_BROKEN;
	part->redone = true;
}

/* A workload that joins while the unprepare is in flight must not find the claim ready. */
void resource_claim_step_began(struct resource_claim_state *state, struct resource_claim_step step)
{
	if (step.kind != RESOURCE_CLAIM_STEP_UNPREPARE &&
	    step.kind != RESOURCE_CLAIM_STEP_PASS_OVER)
		return;
	state->parts[step.part].fact = PART_BROKEN;
	state->parts[step.part].in_use = false;
}

void resource_claim_step_ended(struct resource_claim_state *state, struct resource_claim_step step,
			       enum step_outcome outcome)
{
	if (step.part >= state->part_count)
		return;

	struct resource_claim_part *part = &state->parts[step.part];
	bool done = outcome == STEP_DONE;
	switch (step.kind) {
	case RESOURCE_CLAIM_STEP_PREPARE:
		if (outcome != STEP_NOT_SENT)
			part->fact = done ? PART_ANSWERED : PART_UNCERTAIN;
		break;
	case RESOURCE_CLAIM_STEP_VERIFY:
		if (done)
			part->fact = PART_VERIFIED;
		else
			verification_failed(part);
		break;
	case RESOURCE_CLAIM_STEP_RECORD:
		if (done)
			*part = (struct resource_claim_part){PART_READY, true, false,
							     part->driver_is_up};
		break;
	case RESOURCE_CLAIM_STEP_UNPREPARE:
	case RESOURCE_CLAIM_STEP_PASS_OVER:
		part->fact = done || step.forced ? PART_UNPREPARED : PART_BROKEN;
		part->in_use = false;
		break;
	default:
		break;
	}
}

bool resource_claim_is_ready(const struct resource_claim_state *state)
{
	for (size_t part = 0; part < state->part_count; part++)
		if (state->parts[part].fact != PART_READY)
			return false;
	return true;
}

bool resource_claim_part_is_beyond_repair(const struct resource_claim_part *part)
{
	return part->in_use || part->redone;
}
