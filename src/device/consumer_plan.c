#include "device/consumer_plan.h"

void consumer_note_wanted(struct consumer_state *state)
{
	state->wanted = true;
}

void consumer_note_confirmed(struct consumer_state *state)
{
	state->confirmed = state->wanted;
}

void consumer_note_unwanted(struct consumer_state *state)
{
	state->wanted = state->confirmed = false;
	state->leaving = true;
}

void consumer_note_reserved(struct consumer_state *state, bool restored, bool loaded)
{
	if (restored)
		state->alias = ALIAS_UNCERTAIN;
	/* A write that was given up on may still show. */
	if (loaded)
		consumer_note_loaded(state);
}

void consumer_note_loaded(struct consumer_state *state)
{
	state->leaving |= !state->wanted;
}

static enum consumer_step next_leaving_step(const struct consumer_state *state)
{
	if (state->granted)
		return CONSUMER_STEP_RETURN_GRANT;
	if (state->alias != ALIAS_ABSENT)
		return CONSUMER_STEP_REMOVE_ALIAS;
	return state->resource_claims_held > 0 ? CONSUMER_STEP_NONE : CONSUMER_STEP_FINISH_LEAVING;
}

static enum consumer_step next_allocating_step(const struct consumer_state *state)
{
	if (state->resource_claims_held > 0)
		return CONSUMER_STEP_START_OVER;
	if (!state->granted)
		return CONSUMER_STEP_QUEUE;
	return state->should_ask ? CONSUMER_STEP_ASK : CONSUMER_STEP_STORE;
}

enum consumer_step consumer_next_step(const struct consumer_state *state)
{
	if (state->leaving)
		return next_leaving_step(state);
	if (!state->wanted)
		return CONSUMER_STEP_NONE;
	if (state->resource_claims_held < state->resource_claims_needed)
		return next_allocating_step(state);
	if (state->granted)
		return CONSUMER_STEP_RETURN_GRANT;
	if (state->binding_failed)
		return CONSUMER_STEP_REBIND;
	if (state->confirmed && state->resource_claims_ready && state->resource_claims_needed > 0 &&
	    state->alias != ALIAS_WRITTEN)
		return CONSUMER_STEP_WRITE_ALIAS;
	return CONSUMER_STEP_NONE;
}

void consumer_step_began(struct consumer_state *state, enum consumer_step step)
{
	if (step == CONSUMER_STEP_WRITE_ALIAS)
		state->alias = ALIAS_UNCERTAIN;
}

void consumer_step_ended(struct consumer_state *state, enum consumer_step step,
			 enum step_outcome outcome)
{
	bool done = outcome == STEP_DONE;
	switch (step) {
	case CONSUMER_STEP_ASK:
		/* The grant is made afresh, with the advice. */
		state->granted &= !done;
		break;
	case CONSUMER_STEP_STORE:
		/* After a failure it keeps its devices, and with them its turn. */
		state->granted &= outcome == STEP_FAILED;
		break;
	case CONSUMER_STEP_RETURN_GRANT:
		state->granted = false;
		break;
	case CONSUMER_STEP_WRITE_ALIAS:
		if (done)
			state->alias = ALIAS_WRITTEN;
		break;
	case CONSUMER_STEP_REMOVE_ALIAS:
		if (done || state->forced)
			state->alias = ALIAS_ABSENT;
		break;
	case CONSUMER_STEP_START_OVER:
	case CONSUMER_STEP_REBIND:
		state->leaving = true;
		break;
	case CONSUMER_STEP_FINISH_LEAVING:
		state->leaving = state->forced = false;
		break;
	case CONSUMER_STEP_NONE:
	case CONSUMER_STEP_QUEUE:
		break;
	}
}

enum device_phase consumer_phase(const struct consumer_state *state)
{
	if (state->leaving && next_leaving_step(state) == CONSUMER_STEP_FINISH_LEAVING)
		return state->wanted ? DEVICES_WAITING : DEVICES_GONE;
	if (state->leaving || !state->wanted)
		return DEVICES_RELEASING;
	if (state->resource_claims_held < state->resource_claims_needed)
		return state->resource_claims_held > 0 ? DEVICES_RELEASING : DEVICES_WAITING;

	bool delivered = state->alias == ALIAS_WRITTEN || state->resource_claims_needed == 0;
	return state->confirmed && state->resource_claims_ready && delivered ? DEVICES_READY
									     : DEVICES_ALLOCATED;
}

bool consumer_has_let_go(const struct consumer_state *state)
{
	return state->leaving && state->alias == ALIAS_ABSENT;
}

void consumer_count(const struct consumer_state *state, struct consumer_counts *counts)
{
	if (consumer_has_let_go(state)) {
		counts->leaving++;
		counts->forced |= state->forced;
	} else if (state->confirmed && !state->leaving) {
		counts->confirmed++;
	} else {
		counts->unconfirmed++;
	}
}
