#include "volume/temporary/plan.h"

enum temporary_step temporary_volume_step(const struct volume *volume,
					  const struct temporary_facts *facts)
{
	if (volume->reserved_by && facts->reserver_ended)
		return TEMPORARY_STEP_UNRESERVE;
	if (!volume->holder)
		return volume->reserved_by ? TEMPORARY_WAIT_HOLDER : TEMPORARY_STEP_NONE;
	if (volume->state == VOLUME_DELETING)
		return TEMPORARY_STEP_NONE;
	if (!facts->holder_ended)
		return TEMPORARY_WAIT_HOLDER;
	if (volume->absent)
		return TEMPORARY_STEP_FORGET;
	if (schema_list_length(volume->claims) > 0)
		return TEMPORARY_WAIT_CLAIMS;
	if (volume->filling && !facts->known_unfinished)
		return TEMPORARY_WAIT_USER;
	return facts->has_dependent ? TEMPORARY_WAIT_DEPENDENT : TEMPORARY_STEP_DELETE;
}

enum temporary_step temporary_snapshot_step(const struct snapshot *snapshot,
					    const struct temporary_facts *facts)
{
	if (!snapshot->spec.holder || snapshot->state == SNAPSHOT_DELETING)
		return TEMPORARY_STEP_NONE;
	if (!facts->holder_ended)
		return TEMPORARY_WAIT_HOLDER;
	if (!snapshot->handle && snapshot->leader_term.term == 0)
		return TEMPORARY_STEP_FORGET;
	return facts->has_dependent ? TEMPORARY_WAIT_DEPENDENT : TEMPORARY_STEP_DELETE;
}
