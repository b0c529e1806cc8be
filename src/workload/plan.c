#include "workload/plan.h"

static bool is_admitted(const struct workload_facts *facts)
{
	return facts->resolved && facts->taken_claims == facts->volume_count;
}

/* A past claim means that a release reached the catalog and not the node's state. */
static bool must_go(const struct workload_facts *facts)
{
	return facts->holder_ended || facts->fenced ||
	       (facts->catalog_current && facts->past_claims > 0);
}

enum workload_demand workload_demand(const struct workload_facts *facts)
{
	if (facts->releasing)
		return facts->saved || !facts->stored ? DEMAND_RELEASE : DEMAND_AS_BEFORE;
	if (must_go(facts))
		return DEMAND_AS_BEFORE;
	if (is_admitted(facts))
		return facts->saved && (facts->member || facts->volume_count == 0)
			       ? DEMAND_USE
			       : DEMAND_ALLOCATION;
	/* Without the catalog, a workload that has been running looks like one that is queueing. */
	if (facts->published || (facts->resolved && !facts->catalog_current))
		return DEMAND_ALLOCATION;
	return facts->member && facts->admissible ? DEMAND_ALLOCATION : DEMAND_NOTHING_YET;
}

static enum workload_step next_to_release(const struct workload_facts *facts)
{
	if (facts->catalog_current && facts->taken_claims > 0)
		return WORKLOAD_STEP_RETIRE_CLAIMS;
	if (facts->holds_anything || (facts->stored && !facts->saved))
		return WORKLOAD_STEP_NONE;
	if (facts->volume_count > 0 && facts->resolved && !facts->catalog_current)
		return WORKLOAD_WAIT_CATALOG;
	return facts->stored ? WORKLOAD_STEP_DELETE : WORKLOAD_STEP_FORGET;
}

enum workload_step workload_next_step(const struct workload_facts *facts)
{
	if (facts->releasing)
		return next_to_release(facts);
	if (must_go(facts))
		return WORKLOAD_STEP_BEGIN_RELEASE;
	if (facts->volume_count > 0 && !facts->member)
		return WORKLOAD_WAIT_CATALOG;
	if (is_admitted(facts))
		return WORKLOAD_STEP_NONE;
	if (!facts->admissible)
		return WORKLOAD_WAIT_ADMISSION;
	return facts->devices_allocated ? WORKLOAD_STEP_ADMIT : WORKLOAD_STEP_NONE;
}
