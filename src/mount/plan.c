#include "mount/plan.h"

#include "base/each.h"

/* A workload that is still queueing for its claim needs nothing, and must not hold up the release
 * that it waits for. */
static bool needs_staging(const struct node_volume *volume, const struct mount_view *view)
{
	ARRAY_FOR_EACH(struct target, target, volume->targets) {
		bool may_have_claim = target->standing != STANDING_NONE || !view->catalog_current;
		if (target->published != FACT_NO ||
		    (target->want != WANT_RELEASE && may_have_claim))
			return true;
	}
	return false;
}

/* Most drivers take a dead staging mount for a staged volume, so it has to go as soon as it can. */
static bool must_unstage_first(const struct node_volume *volume)
{
	ARRAY_FOR_EACH(struct target, target, volume->targets)
		if (target->published != FACT_NO)
			return false;
	return volume->restage && volume->staged != FACT_NO;
}

static bool is_forced(const struct node_volume *volume)
{
	ARRAY_FOR_EACH(struct target, target, volume->targets)
		if (target->forced)
			return true;
	return false;
}

static bool claim_is_live(const struct target *target)
{
	return target->standing == STANDING_TAKEN || target->standing == STANDING_UNPUBLISHING;
}

/* Another claim that will keep the volume attached, and answer for its staging. */
static bool has_heir(const struct node_volume *volume, const struct target *leaving)
{
	ARRAY_FOR_EACH(struct target, target, volume->targets)
		if (target != leaving && claim_is_live(target) &&
		    (target->want != WANT_RELEASE || target->published != FACT_NO))
			return true;
	return false;
}

static enum mount_step undo_call(enum mount_step call, enum mount_step without_plugin, bool forced,
				 unsigned int failures, const struct mount_view *view)
{
	bool away = !view->plugin_ready && !view->plugin_connecting;
	if (forced && (away || failures >= TROUBLE_PERSISTENT))
		return without_plugin;
	return view->plugin_ready ? call : MOUNT_WAIT_PLUGIN;
}

static enum mount_step next_for_staging(const struct node_volume *volume,
					const struct mount_view *view)
{
	if (!view->wants_loaded || needs_staging(volume, view))
		return MOUNT_STEP_NONE;
	if (volume->staged != FACT_NO)
		return undo_call(MOUNT_STEP_UNSTAGE, MOUNT_STEP_UNMOUNT_STAGING, is_forced(volume),
				 volume->failed_unstages, view);
	return volume->maybe_open ? MOUNT_STEP_CHECK_CLOSED : MOUNT_STEP_NONE;
}

static enum mount_step next_to_release(const struct node_volume *volume,
				       const struct target *target, const struct mount_view *view)
{
	if (!view->wants_loaded)
		return MOUNT_STEP_NONE;
	if (target->published != FACT_NO)
		return undo_call(MOUNT_STEP_UNPUBLISH, MOUNT_STEP_UNMOUNT_TARGET, target->forced,
				 target->failed_unpublishes, view);

	enum mount_step step = next_for_staging(volume, view);
	if (step != MOUNT_STEP_NONE)
		return step;
	if (claim_is_live(target))
		return !needs_staging(volume, view) || has_heir(volume, target)
			       ? MOUNT_STEP_DETACH_CLAIM
			       : MOUNT_STEP_NONE;
	if (target->standing == STANDING_NONE)
		return MOUNT_STEP_FORGET;
	bool away = !view->controller_ready && !view->plugin_connecting;
	if (target->forced && (away || volume->attachment_stuck))
		return MOUNT_STEP_SKIP_DETACH;
	return MOUNT_WAIT_DETACH;
}

static enum mount_step next_to_mount(const struct node_volume *volume, const struct target *target,
				     const struct mount_view *view)
{
	bool stage_due = volume->staged != FACT_YES &&
			 (view->plugin_ready ? view->plugin_stages : volume->staged != FACT_NO);
	bool expand = growth_wants_call(volume, target);
	if (!stage_due && !expand && target->published == FACT_YES && !target->republish_due)
		return MOUNT_STEP_NONE;

	if (!view->member)
		return MOUNT_WAIT_MEMBERSHIP;
	if (target->standing != STANDING_TAKEN)
		return MOUNT_STEP_NONE;
	if (!volume->attached)
		return MOUNT_WAIT_ATTACH;
	if (!view->plugin_ready)
		return MOUNT_WAIT_PLUGIN;
	if (stage_due)
		return must_unstage_first(volume) ? MOUNT_STEP_UNSTAGE : MOUNT_STEP_STAGE;
	return expand ? MOUNT_STEP_EXPAND : MOUNT_STEP_PUBLISH;
}

enum mount_step mount_next_step(const struct node_volume *volume, const struct target *target,
				const struct mount_view *view)
{
	if (volume->suspect)
		return MOUNT_STEP_INSPECT;
	if (!target && volume->growth.unreported && view->member)
		return MOUNT_STEP_REPORT_EXPANSION;
	if (!target)
		return next_for_staging(volume, view);
	if (target->want == WANT_RELEASE)
		return next_to_release(volume, target, view);
	return target->want == WANT_MOUNT ? next_to_mount(volume, target, view) : MOUNT_STEP_NONE;
}

static enum fact fact_after_doing(enum mount_step step, enum fact before,
				  const struct mount_outcome *outcome)
{
	/* Staging need not mount anything, so only a publish can be held to the kernel's word. */
	if (outcome->call == CSI_OUTCOME_DONE)
		return step != MOUNT_STEP_PUBLISH || outcome->mounted == FACT_YES ? FACT_YES
										  : FACT_UNCERTAIN;
	/* A repeat that fails takes nothing away from a mount that is in use. */
	if (before == FACT_YES && outcome->mounted == FACT_YES)
		return FACT_YES;
	if (before == FACT_NO && outcome->call != CSI_OUTCOME_UNCERTAIN &&
	    outcome->mounted == FACT_NO)
		return FACT_NO;
	return FACT_UNCERTAIN;
}

enum fact mount_fact_after(enum mount_step step, enum fact before,
			   const struct mount_outcome *outcome)
{
	if (step == MOUNT_STEP_STAGE || step == MOUNT_STEP_PUBLISH)
		return fact_after_doing(step, before, outcome);

	/* Drivers say NOT_FOUND both of a mount that is gone and of one that they have lost track
	 * of, and some say OK wrongly. The kernel decides. */
	bool undone = outcome->call == CSI_OUTCOME_DONE || outcome->not_found;
	return undone && outcome->mounted == FACT_NO ? FACT_NO : FACT_UNCERTAIN;
}

void mount_note_outcome(struct node_volume *volume, struct target *target, enum mount_step step,
			const struct mount_outcome *outcome)
{
	switch (step) {
	case MOUNT_STEP_STAGE:
		volume->staged = mount_fact_after(step, volume->staged, outcome);
		volume->staging_is_mount = outcome->mounted == FACT_YES;
		volume->restage &= volume->staged != FACT_YES;
		break;
	case MOUNT_STEP_UNSTAGE:
	case MOUNT_STEP_UNMOUNT_STAGING:
		volume->staged = mount_fact_after(step, volume->staged, outcome);
		volume->restage &= volume->staged != FACT_NO;
		volume->failed_unstages =
			volume->staged == FACT_NO ? 0 : volume->failed_unstages + 1;
		growth_note_undone(volume);
		break;
	case MOUNT_STEP_PUBLISH:
		if (target->published == FACT_NO)
			target->published_in_round = volume->growth.round;
		target->published = mount_fact_after(step, target->published, outcome);
		target->reconstructed &= target->published != FACT_YES;
		target->republish_due &= outcome->call != CSI_OUTCOME_DONE;
		break;
	case MOUNT_STEP_UNPUBLISH:
	case MOUNT_STEP_UNMOUNT_TARGET:
		target->published = mount_fact_after(step, target->published, outcome);
		target->reconstructed &= target->published != FACT_NO;
		target->failed_unpublishes =
			target->published == FACT_NO ? 0 : target->failed_unpublishes + 1;
		growth_note_undone(volume);
		break;
	case MOUNT_STEP_CHECK_CLOSED:
		volume->maybe_open = outcome->call != CSI_OUTCOME_DONE;
		break;
	default:
		g_assert_not_reached();
	}
}

enum discrepancy mount_note_seen(struct node_volume *volume, struct target *target, bool mounted)
{
	enum fact *fact = target ? &target->published : &volume->staged;
	bool late = *fact == FACT_NO && mounted;
	bool vanished = *fact == FACT_YES && !mounted && (target || volume->staging_is_mount);
	if (!late && !vanished)
		return DISCREPANCY_NONE;

	*fact = FACT_UNCERTAIN;
	return late ? DISCREPANCY_LATE : DISCREPANCY_VANISHED;
}

static enum standing standing_of(const struct claim *claim)
{
	if (!claim)
		return STANDING_NONE;
	if (claim->state == CLAIM_TAKEN)
		return STANDING_TAKEN;
	return claim->state == CLAIM_UNPUBLISHING ? STANDING_UNPUBLISHING : STANDING_DETACHED;
}

void mount_note_record(struct node_volume *volume, const struct volume *record, const char *node)
{
	const struct attachment *attachment = volume_attachment(record, node);
	volume->attached = attachment && attachment->state == ATTACHMENT_ATTACHED;
	growth_note_record(volume, record, node);
	volume->attachment_stuck = attachment && attachment->trouble.failures >= TROUBLE_PERSISTENT;

	g_autoptr(GHashTable) claims = g_hash_table_new(g_str_hash, g_str_equal);
	ARRAY_FOR_EACH(struct claim, claim, record ? record->claims : NULL)
		if (g_str_equal(claim->node, node))
			g_hash_table_insert(claims, claim->uid, claim);
	ARRAY_FOR_EACH(struct target, target, volume->targets)
		target->standing = standing_of(g_hash_table_lookup(claims, target->uid));
}

void mount_note_wanted(struct node_volume *volume, struct target *target)
{
	target->want = WANT_MOUNT;
	/* A newcomer must not be given a staging that may be dead. */
	if (volume->restage && volume->staged == FACT_YES)
		volume->staged = FACT_UNCERTAIN;
}

void mount_note_adopted(struct node_volume *volume, struct target *target, bool staging_is_mount)
{
	target->published = FACT_YES;
	if (volume->staged != FACT_NO) {
		volume->staged = FACT_YES;
		volume->staging_is_mount = staging_is_mount;
	}
}

void mount_note_found(struct node_volume *volume, struct target *target)
{
	volume->maybe_open = true;
	if (!target) {
		volume->staged = FACT_UNCERTAIN;
		return;
	}
	target->published = FACT_UNCERTAIN;
	target->reconstructed = true;
}

/* Directories are not synced, so the host's crash can lose them. A claim on an attached volume is
 * durable, and says that calls may have been made. */
void mount_note_restart(struct node_volume *volume, const struct volume *record)
{
	volume->maybe_open = true;
	ARRAY_FOR_EACH(struct target, target, volume->targets) {
		if (!volume->attached || !claim_is_live(target))
			continue;
		if (target->published == FACT_NO)
			mount_note_found(volume, target);
		if (volume->staged == FACT_NO && !record->ephemeral)
			mount_note_found(volume, NULL);
	}
}

bool mount_is_gone(const struct node_volume *volume)
{
	return volume->targets->len == 0 && volume->staged == FACT_NO && !volume->maybe_open &&
	       !volume->suspect;
}
