/* The node's half of an expansion. The call is made once for the volume, not for each target: after
 * the stage and before the first publish, so that a workload starts on the full size, or else on
 * the first target. A failure never keeps a workload from its volume. */
#include "mount/plan.h"

#include "base/each.h"
#include "base/text.h"

static bool was_tried(const struct node_growth *growth)
{
	return growth->last.round == growth->round;
}

static bool is_due(const struct node_growth *growth)
{
	return growth->round != 0 && (!was_tried(growth) || growth->last.verdict == NODE_FAILED);
}

static bool any_published(const struct node_volume *volume)
{
	ARRAY_FOR_EACH(struct target, target, volume->targets)
		if (target->published != FACT_NO)
			return true;
	return false;
}

const struct target *mount_first_in_use(const struct node_volume *volume)
{
	ARRAY_FOR_EACH(struct target, target, volume->targets)
		if (target->published == FACT_YES && target->want == WANT_MOUNT)
			return target;
	return NULL;
}

bool growth_wants_call(const struct node_volume *volume, const struct target *target)
{
	if (!is_due(&volume->growth) || target->republish_due)
		return false;
	if (target->published == FACT_YES)
		return target == mount_first_in_use(volume);
	return volume->staged == FACT_YES && !was_tried(&volume->growth) && !any_published(volume);
}

bool growth_holds_back(const struct node_volume *volume, const struct target *target)
{
	const struct node_growth *growth = &volume->growth;
	return is_due(growth) && !was_tried(growth) && target->published_in_round == growth->round;
}

static enum node_verdict verdict_of(const struct node_volume *volume, enum rpc_code code,
				    bool refused)
{
	if (code == RPC_OK)
		return NODE_EXPANDED;
	if (code == RPC_FAILED_PRECONDITION)
		return NODE_POSTPONED;
	/* Some drivers accept only a target's path, which the next call will have. */
	return refused && any_published(volume) ? NODE_REFUSED : NODE_FAILED;
}

void growth_note_call(struct node_volume *volume, struct node_expansion outcome, enum rpc_code code,
		      bool refused)
{
	struct node_growth *growth = &volume->growth;
	g_free(growth->last.error);
	growth->last = outcome;
	growth->last.error = g_strdup(outcome.error);
	growth->last.verdict = verdict_of(volume, code, refused);
	growth->unreported = true;
}

void growth_note_record(struct node_volume *volume, const struct volume *record, const char *node)
{
	volume->growth.round = expansion_is_due_on(record, node) ? record->expansion.round : 0;
}

void growth_note_undone(struct node_volume *volume)
{
	struct node_growth *growth = &volume->growth;
	if (volume->staged == FACT_NO && !any_published(volume) &&
	    growth->last.verdict != NODE_EXPANDED)
		growth->last.round = 0;
}
