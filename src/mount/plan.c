#include "mount/plan.h"

#include "base/each.h"
#include "catalog/claim_plan.h"

static bool has_published(const struct node_volume *volume)
{
	ARRAY_FOR_EACH(struct target, target, volume->targets)
		if (target->published != FACT_NO)
			return true;
	return false;
}

bool mount_is_unclaimed(const struct target *target)
{
	return target->has_workload && target->seen_mounted &&
	       (target->claim_progress == PROGRESS_NONE || target->awaits_detach);
}

const struct target *mount_first_unclaimed(const struct node_volume *volume)
{
	ARRAY_FOR_EACH(struct target, target, volume->targets)
		if (mount_is_unclaimed(target))
			return target;
	return NULL;
}

/* A workload that is still queueing for its claim needs nothing, and must not hold up the release
 * that it waits for. */
static bool needs_staging(const struct node_volume *volume, const struct mount_view *view)
{
	ARRAY_FOR_EACH(struct target, target, volume->targets) {
		bool may_have_claim =
			target->claim_progress != PROGRESS_NONE || !view->catalog_current;
		if (target->published != FACT_NO ||
		    (target->want != WANT_RELEASE && may_have_claim))
			return true;
	}
	return false;
}

/* Most drivers take a dead staging mount for a staged volume, so it has to go as soon as it can. */
static bool must_unstage_first(const struct node_volume *volume)
{
	return volume->restage && volume->staged != FACT_NO && !has_published(volume);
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
	return target->claim_progress == PROGRESS_TAKEN ||
	       target->claim_progress == PROGRESS_UNPUBLISHING;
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
	if (forced && (away || failures >= FAILURES_PERSISTENT))
		return without_plugin;
	return view->plugin_ready ? call : MOUNT_WAIT_PLUGIN;
}

/* Some drivers fail to unpublish whatever is not mounted, as after a reboot. One that stages keeps
 * its hold on the backend there, and the unstage still has to succeed. */
static bool has_nothing_to_unpublish(const struct target *target, const struct mount_view *view)
{
	return target->reconstructed && !target->seen_mounted && view->plugin_stages &&
	       target->refused_unpublishes >= FAILURES_PERSISTENT;
}

/* CSI forbids repeating a call that is unimplemented, so berth then unmounts. */
static enum mount_step unpublish_step(const struct target *target, const struct mount_view *view)
{
	if (target->unpublish_unimplemented || has_nothing_to_unpublish(target, view))
		return MOUNT_STEP_UNMOUNT_TARGET;
	return undo_call(MOUNT_STEP_UNPUBLISH, MOUNT_STEP_UNMOUNT_TARGET, target->forced,
			 target->failed_unpublishes, view);
}

static enum mount_step unstage_step(const struct node_volume *volume, const struct mount_view *view)
{
	if (volume->unstage_unimplemented)
		return MOUNT_STEP_UNMOUNT_STAGING;
	return undo_call(MOUNT_STEP_UNSTAGE, MOUNT_STEP_UNMOUNT_STAGING, is_forced(volume),
			 volume->failed_unstages, view);
}

static enum mount_step next_for_staging(const struct node_volume *volume,
					const struct mount_view *view)
{
	if (!view->wants_loaded || needs_staging(volume, view))
		return MOUNT_STEP_NONE;
	if (volume->staged != FACT_NO)
		return unstage_step(volume, view);
	return volume->maybe_open ? MOUNT_STEP_CHECK_CLOSED : MOUNT_STEP_NONE;
}

static enum mount_step next_to_release(const struct node_volume *volume,
				       const struct target *target, const struct mount_view *view)
{
	if (!view->wants_loaded)
		return MOUNT_STEP_NONE;
	if (target->published != FACT_NO)
		return unpublish_step(target, view);

	enum mount_step step = next_for_staging(volume, view);
	if (step != MOUNT_STEP_NONE)
		return step;
	if (claim_is_live(target))
		return !needs_staging(volume, view) || has_heir(volume, target)
			       ? MOUNT_STEP_DETACH_CLAIM
			       : MOUNT_STEP_NONE;
	if (target->claim_progress == PROGRESS_NONE)
		return MOUNT_STEP_FORGET;
	bool away = !view->controller_ready && !view->plugin_connecting;
	if (target->forced && (away || volume->attachment_stuck))
		return MOUNT_STEP_POSTPONE_DETACH;
	return MOUNT_WAIT_DETACH;
}

/* While a workload may have the volume open, the attachment that serves it stays, under any ID. */
static bool must_change_node_id(const struct node_volume *volume, const struct mount_view *view)
{
	if (!view->plugin_ready || !view->csi_node_id || !volume->csi_node_id ||
	    g_str_equal(view->csi_node_id, volume->csi_node_id))
		return false;
	ARRAY_FOR_EACH(struct target, target, volume->targets)
		if (target->seen_mounted)
			return false;
	return !volume->attachment_implicit || view->attach_expected;
}

/* The old ID is detached, so all that may rest on it is undone first. */
static enum mount_step next_to_change_node_id(const struct node_volume *volume,
					      const struct target *target,
					      const struct mount_view *view)
{
	if (target->published != FACT_NO)
		return unpublish_step(target, view);
	if (has_published(volume))
		return MOUNT_WAIT_ATTACH;
	if (volume->staged != FACT_NO)
		return unstage_step(volume, view);
	return volume->maybe_open ? MOUNT_STEP_CHECK_CLOSED : MOUNT_STEP_CHANGE_NODE_ID;
}

static bool must_reattach(const struct node_volume *volume, const struct target *target,
			  const struct mount_view *view)
{
	/* Repeating the calls of a mount that was found in place relies on nothing new. */
	if (target->reconstructed && target->seen_mounted &&
	    volume->failed_setups < FAILURES_PERSISTENT)
		return false;
	if (volume->attachment_implicit)
		return view->attach_expected && !volume->leader_was_asked;
	/* With no controller to ask, another try is better than a wait. */
	return volume->attachment_unconfirmed ||
	       (volume->failed_setups >= FAILURES_PERSISTENT && view->controller_ready);
}

static enum mount_step next_to_mount(const struct node_volume *volume, const struct target *target,
				     const struct mount_view *view)
{
	bool stage_due = volume->staged != FACT_YES &&
			 (view->plugin_ready ? view->plugin_stages : volume->staged != FACT_NO);
	bool expand = node_expansion_wants_call(volume, target);
	if (!stage_due && !expand && target->published == FACT_YES && !target->republish_due)
		return MOUNT_STEP_NONE;

	if (!view->member)
		return MOUNT_WAIT_MEMBERSHIP;
	if (target->claim_progress != PROGRESS_TAKEN)
		return MOUNT_STEP_NONE;
	if (!target->seen_mounted && (volume->overcommitted || mount_first_unclaimed(volume)))
		return MOUNT_WAIT_RIVAL;
	if (must_change_node_id(volume, view))
		return next_to_change_node_id(volume, target, view);
	if (!volume->attached)
		return MOUNT_WAIT_ATTACH;
	if (!view->plugin_ready)
		return MOUNT_WAIT_PLUGIN;
	if (stage_due && must_unstage_first(volume))
		return unstage_step(volume, view);
	if ((stage_due || target->published != FACT_YES) && must_reattach(volume, target, view))
		return MOUNT_STEP_REATTACH;
	if (stage_due)
		return MOUNT_STEP_STAGE;
	return expand ? MOUNT_STEP_EXPAND : MOUNT_STEP_PUBLISH;
}

enum mount_step mount_next_step(const struct node_volume *volume, const struct target *target,
				const struct mount_view *view)
{
	if (volume->suspect)
		return MOUNT_STEP_INSPECT;
	if (!target && volume->expansion.unreported && view->member)
		return MOUNT_STEP_REPORT_EXPANSION;
	if (!target) {
		enum mount_step step = next_for_staging(volume, view);
		return step == MOUNT_STEP_NONE && volume->detach_owed ? MOUNT_WAIT_OWED_DETACH
								      : step;
	}
	if (target->want == WANT_RELEASE)
		return next_to_release(volume, target, view);
	/* The catalog lost its claim before it was mounted. It queues afresh, with empty hands. */
	if (target->queueing && target->published != FACT_NO && !target->seen_mounted)
		return unpublish_step(target, view);
	return target->want == WANT_MOUNT ? next_to_mount(volume, target, view) : MOUNT_STEP_NONE;
}

bool mount_expects_attach(const struct volume *record, const struct attach_facts *facts)
{
	if (record->ephemeral || !facts->attach_required)
		return false;
	if (facts->controller)
		return csi_controller_can(facts->controller, CSI_CONTROLLER_CAN_PUBLISH);
	if (record->needs_no_attach)
		return false;

	/* A node half need not advertise the controller that another host runs. */
	bool made_by_one = !record->registered && !record->adopted;
	return csi_plugin_has(facts->node, CSI_PLUGIN_CONTROLLER_SERVICE) ||
	       facts->has_controller || (facts->shared && (made_by_one || facts->has_leader));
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

static void count_setup(struct node_volume *volume, const struct mount_outcome *outcome)
{
	if (outcome->call == CSI_OUTCOME_DONE)
		volume->failed_setups = 0;
	else if (outcome->call != CSI_OUTCOME_NOT_SENT)
		volume->failed_setups++;
}

/* An attachment with nothing on it can be dropped without anyone noticing. */
static void note_undone(struct node_volume *volume)
{
	node_expansion_note_undone(volume);
	if (volume->staged == FACT_NO && !has_published(volume))
		volume->attachment_unconfirmed |= volume->attached;
}

void mount_note_outcome(struct node_volume *volume, struct target *target, enum mount_step step,
			const struct mount_outcome *outcome)
{
	volume->maybe_open |= outcome->own_device;
	switch (step) {
	case MOUNT_STEP_STAGE:
		count_setup(volume, outcome);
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
		volume->unstage_unimplemented |= outcome->unimplemented;
		note_undone(volume);
		break;
	case MOUNT_STEP_PUBLISH:
		if (target->published == FACT_NO)
			target->published_in_round = volume->expansion.round;
		target->published = mount_fact_after(step, target->published, outcome);
		target->reconstructed &= target->published != FACT_YES;
		target->seen_mounted |= outcome->mounted == FACT_YES;
		count_setup(volume, outcome);
		target->republish_due &= outcome->call != CSI_OUTCOME_DONE;
		break;
	case MOUNT_STEP_UNPUBLISH:
	case MOUNT_STEP_UNMOUNT_TARGET:
		target->published = mount_fact_after(step, target->published, outcome);
		target->reconstructed &= target->published != FACT_NO;
		target->failed_unpublishes =
			target->published == FACT_NO ? 0 : target->failed_unpublishes + 1;
		target->refused_unpublishes =
			outcome->call == CSI_OUTCOME_FINAL && outcome->mounted == FACT_NO
				? target->refused_unpublishes + 1
				: 0;
		target->seen_mounted &= target->published != FACT_NO;
		target->unpublish_unimplemented |= outcome->unimplemented;
		note_undone(volume);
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
	/* Mounts vanish when their disk does. */
	if (vanished && !(target && volume->staging_is_mount))
		volume->attachment_unconfirmed = true;
	return late ? DISCREPANCY_LATE : DISCREPANCY_VANISHED;
}

static enum claim_progress claim_progress_of(const struct claim *claim)
{
	if (!claim)
		return PROGRESS_NONE;
	if (claim->state == CLAIM_TAKEN)
		return PROGRESS_TAKEN;
	return claim->state == CLAIM_UNPUBLISHING ? PROGRESS_UNPUBLISHING : PROGRESS_DETACHED;
}

static void note_attachment(struct node_volume *volume, const struct volume *record,
			    const char *node)
{
	const struct attachment *attachment = volume_attachment(record, node);
	volume->attached = attachment && attachment->state == ATTACHMENT_ATTACHED;
	volume->attachment_implicit = attachment && attachment->implicit;
	volume->attachment_stuck =
		attachment && attachment->last_failure.failures >= FAILURES_PERSISTENT;
	volume->leader_was_asked |= attachment && attachment->state == ATTACHMENT_ATTACHING;
	volume->detach_owed = volume_owes_detach(record, node);
	if (attachment && attachment->state != ATTACHMENT_DETACHING) {
		volume->csi_node_id = g_intern_string(attachment->csi_node_id);
		return;
	}

	/* The next attachment is a fresh one, made for the first claim that is taken. */
	const struct claim *taken = volume_claim_on(record, node, CLAIM_TAKEN);
	volume->csi_node_id = taken ? g_intern_string(taken->csi_node_id) : NULL;
	volume->attachment_unconfirmed = false;
	volume->failed_setups = 0;
}

void mount_note_reattaching(struct node_volume *volume)
{
	volume->attachment_unconfirmed = false;
	volume->leader_was_asked = true;
	volume->failed_setups = 0;
}

/* Claims keep their order, so a target's is where it was or a little before, and a new one is last.
 * The search goes backwards from there, and around. */
static const struct claim *find_claim(struct target *target, const struct volume *record,
				      const char *node)
{
	guint count = record ? schema_list_length(record->claims) : 0;
	guint place = MIN(target->claim_place ?: count, count);
	for (guint left = count; left > 0; left--, place = place > 1 ? place - 1 : count) {
		const struct claim *claim = record->claims->pdata[place - 1];
		if (g_str_equal(claim->uid, target->uid) && g_str_equal(claim->node, node)) {
			target->claim_place = place;
			return claim;
		}
	}
	target->claim_place = 0;
	return NULL;
}

void mount_note_record(struct node_volume *volume, const struct volume *record, const char *node)
{
	const struct attachment *attachment = volume_attachment(record, node);
	note_attachment(volume, record, node);
	node_expansion_note_record(volume, record, node);
	volume->overcommitted = record && volume_is_overcommitted(record);

	ARRAY_FOR_EACH(struct target, target, volume->targets) {
		target->claim_progress = claim_progress_of(find_claim(target, record, node));
		/* What is mounted after the node has let go is a late call's, and nobody's claim.
		 */
		target->seen_mounted &= target->claim_progress != PROGRESS_DETACHED;
		target->queueing &= target->claim_progress == PROGRESS_NONE;
		target->awaits_detach = claim_is_live(target) && attachment &&
					attachment->state == ATTACHMENT_DETACHING;
		if (record && record->adopted)
			mount_note_adopted(volume, target);
	}
}

void mount_note_wanted(struct node_volume *volume, struct target *target)
{
	target->want = WANT_MOUNT;
	/* A newcomer must not be given a staging that may be dead. */
	if (volume->restage && volume->staged == FACT_YES)
		volume->staged = FACT_UNCERTAIN;
}

bool mount_note_queueing(struct target *target)
{
	bool is_news = !target->queueing && target->claim_progress == PROGRESS_NONE &&
		       target->published != FACT_NO;
	target->queueing |= is_news;
	return is_news;
}

void mount_note_adopted(struct node_volume *volume, struct target *target)
{
	if (!target->has_workload || !target->reconstructed || !target->seen_mounted)
		return;

	target->published = FACT_YES;
	target->reconstructed = false;
	if (volume->staged != FACT_NO)
		volume->staged = FACT_YES;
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

/* Directories are not synced, so the host's crash can lose them. A claim on a volume that is or may
 * have been attached is durable, and says that calls may have been made. */
void mount_note_restart(struct node_volume *volume, const struct volume *record, const char *node)
{
	const struct attachment *attachment = volume_attachment(record, node);
	bool reattaching = attachment && attachment->state == ATTACHMENT_ATTACHING &&
			   attachment->leader_term.uncertain;
	volume->maybe_open = true;
	volume->attachment_unconfirmed = attachment && attachment->state != ATTACHMENT_DETACHING;
	ARRAY_FOR_EACH(struct target, target, volume->targets) {
		if (!(volume->attached || reattaching) || !claim_is_live(target))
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
	       !volume->suspect && !volume->detach_owed;
}
