#include "device/consumer_plan.h"

static enum consumer_step next_leaving_step(const struct consumer_state *state)
{
	if (state->granted)
		return CONSUMER_STEP_RETURN_GRANT;
	if (state->alias != ALIAS_ABSENT)
		return CONSUMER_STEP_REMOVE_ALIAS;
	return state->claims_held > 0 ? CONSUMER_STEP_NONE : CONSUMER_STEP_FINISH_LEAVING;
}

static enum consumer_step next_allocating_step(const struct consumer_state *state)
{
	if (state->claims_held > 0)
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
	if (state->claims_held < state->claims_needed)
		return next_allocating_step(state);
	if (state->granted)
		return CONSUMER_STEP_RETURN_GRANT;
	if (state->confirmed && state->claims_ready && state->claims_needed > 0 &&
	    state->alias != ALIAS_WRITTEN)
		return CONSUMER_STEP_WRITE_ALIAS;
	return CONSUMER_STEP_NONE;
}

enum device_phase consumer_phase(const struct consumer_state *state)
{
	if (state->leaving && next_leaving_step(state) == CONSUMER_STEP_FINISH_LEAVING)
		return state->wanted ? DEVICES_WAITING : DEVICES_GONE;
	if (state->leaving || !state->wanted)
		return DEVICES_RELEASING;
	if (state->claims_held < state->claims_needed)
		return state->claims_held > 0 ? DEVICES_RELEASING : DEVICES_WAITING;

	bool delivered = state->alias == ALIAS_WRITTEN || state->claims_needed == 0;
	return state->confirmed && state->claims_ready && delivered ? DEVICES_READY
								    : DEVICES_ALLOCATED;
}

bool consumer_has_let_go(const struct consumer_state *state)
{
	return state->leaving && state->alias == ALIAS_ABSENT;
}

void consumer_count(const struct consumer_state *state, struct claim_demand *demand)
{
	if (consumer_has_let_go(state)) {
		demand->leaving++;
		demand->forced |= state->forced;
	} else if (state->confirmed && !state->leaving) {
		demand->confirmed++;
	} else {
		demand->unconfirmed++;
	}
}
