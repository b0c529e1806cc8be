#include "mount/runner.h"

#include "base/each.h"
#include "base/error.h"
#include "catalog/claim_plan.h"
#include "csi/client.h"
#include "mount/attach_need.h"
#include "mount/pin.h"
#include "mount/recover/owed.h"
#include "mount/watch/usage.h"

/* Nothing tells us when a pin goes, and a volume may be waited for meanwhile. */
#define PIN_RETRY_MS 1000
/* Nor does a plugin that was never ready send an event when it turns out to be away. */
#define CONNECTING_RETRY_MS 100

#define HINT_FORCE HINT_SEE_PLUGIN "; if the plugin is gone for good, `berth release --force`"
#define HINT_USER "end whatever still uses the mount: `fuser -vm PATH` finds it"

/* One look at one volume. */
struct pass {
	struct mounter *mounter;
	struct work *work;
	struct node_volume *volume;
	const struct volume *record;
	struct mount_view view;
};

static struct mount_view view_of(const struct mounter *mounter, const struct node_volume *volume,
				 const struct volume *record)
{
	struct cluster *cluster = mounter->catalog->cluster;
	const char *plugin = volume->plugin;
	const struct csi_client *client = node_volume_client(mounter, volume, NULL);
	bool ours = !record || record->host ||
		    catalog_term(mounter->catalog, volume_leader_scope(record)) != 0;
	return (struct mount_view){
		.wants_loaded = mounter->is_held != NULL,
		.catalog_current = catalog_is_current(mounter->catalog, NULL),
		.member = mounter->catalog_seen && cluster_is_member(cluster, NULL),
		.plugin_ready = client != NULL,
		.plugin_stages = client &&
				 csi_node_can(csi_client_info(client), CSI_NODE_CAN_STAGE) &&
				 !(record && record->ephemeral),
		.csi_node_id = client ? csi_client_info(client)->node_id : NULL,
		.attach_expected = client && record &&
				   volume_needs_attach(mounter->registry, cluster, record,
						       csi_client_info(client)),
		.plugin_connecting = registry_is_connecting(mounter->registry, plugin),
		/* With a controller here, a leader is at most an election away. */
		.controller_ready =
			registry_serving(mounter->registry, PLUGIN_CSI_CONTROLLER, plugin, NULL) ||
			(!ours && cluster_leader(cluster, plugin)),
	};
}

/* A step in flight that makes no call. It finds its volume again when it ends. */
struct local_step {
	struct mounter *mounter;
	struct work *work;
};

static struct local_step *local_step_new(const struct pass *pass)
{
	return g_memdup2(&(struct local_step){pass->mounter, pass->work},
			 sizeof(struct local_step));
}

static struct node_volume *volume_of(const struct local_step *local)
{
	return g_hash_table_lookup(local->mounter->volumes, work_key(local->work));
}

static bool begin_call(const struct pass *pass, enum mount_step step, struct target *target,
		       enum csi_method method, const char *hint)
{
	struct work_step named = {csi_method_name(method), target ? target->uid : NULL,
				  pass->volume->plugin, .hint = hint};
	if (!work_begin(pass->work, &named))
		return false;
	mount_call(pass->mounter, pass->work, step, pass->volume, target);
	return true;
}

static bool begin_unmount(const struct pass *pass, enum mount_step step, struct target *target)
{
	if (!work_begin(pass->work,
			&(struct work_step){"unmount", target ? target->uid : NULL,
					    .hint = HINT_USER, .longest_retry_ms = PIN_RETRY_MS}))
		return false;
	if (!pass->view.plugin_ready)
		owed_note(pass->mounter, pass->volume, target);
	mount_call(pass->mounter, pass->work, step, pass->volume, target);
	return true;
}

static void on_pin_checked(const GError *error, void *data)
{
	g_autofree struct local_step *local = data;
	mount_note_outcome(
		volume_of(local), NULL, MOUNT_STEP_CHECK_CLOSED,
		&(struct mount_outcome){error ? CSI_OUTCOME_UNCERTAIN : CSI_OUTCOME_DONE});
	work_end(local->work, error);
}

static bool begin_pin_check(const struct pass *pass)
{
	const struct mounter *mounter = pass->mounter;
	if (!work_begin(pass->work,
			&(struct work_step){"close",
					    .hint = "end whatever holds it: `grep -l DEVICE "
						    "/proc/*/mountinfo` finds other mounts",
					    .longest_retry_ms = PIN_RETRY_MS}))
		return false;
	pin_check(mounter->context->loop, mounter->children, mounter->context->root,
		  pass->volume->id, on_pin_checked, local_step_new(pass));
	return true;
}

static bool begin_write(const struct pass *pass)
{
	return catalog_can_change(pass->mounter->catalog, pass->volume->key, pass->work,
				  TOPIC_CATALOG) &&
	       work_begin(pass->work, &(struct work_step){"store", .topic = TOPIC_CATALOG,
							  .longest_retry_ms = CATALOG_RETRY_MS});
}

/* All the claims that are ready to go share one write. */
static bool detach_claims(const struct pass *pass)
{
	if (!begin_write(pass))
		return false;

	struct leader_term leader_term;
	struct catalog_change *change = catalog_change_new(pass->mounter->catalog);
	const struct leader_term *leader =
		catalog_change_as_leader(change, volume_leader_scope(pass->record), &leader_term);
	g_autoptr(volume_record) record = volume_copy(pass->record);
	ARRAY_FOR_EACH(struct target, target, pass->volume->targets) {
		if (mount_next_step(pass->volume, target, &pass->view) != MOUNT_STEP_DETACH_CLAIM)
			continue;
		usage_note_last_use(record, target->uid, pass->volume->measurement);
		volume_detach_claim(record, target->uid, leader);
	}
	catalog_change_volume(change, pass->volume->key, record);
	catalog_change_commit_step(change, pass->work);
	return true;
}

static void on_reattaching(enum txn_outcome outcome, const GError *error, void *data)
{
	g_autofree struct local_step *local = data;
	if (outcome == TXN_COMMITTED)
		mount_note_reattaching(volume_of(local));
	txn_end_step(outcome, error, local->work);
}

static bool reattach(const struct pass *pass)
{
	if (!begin_write(pass))
		return false;

	struct catalog_change *change = catalog_change_new(pass->mounter->catalog);
	g_autoptr(volume_record) record = volume_copy(pass->record);
	volume_reattach(record, pass->mounter->context->node);
	catalog_change_volume(change, pass->volume->key, record);
	catalog_change_commit(change, on_reattaching, local_step_new(pass));
	return true;
}

static bool change_node_id(const struct pass *pass)
{
	if (!begin_write(pass))
		return false;

	events_warn(pass->mounter->context->events, "volume", pass->volume->key, "reattaching",
		    "plugin %s now knows this node as %s, so the volume is detached from %s",
		    pass->volume->plugin, pass->view.csi_node_id, pass->volume->csi_node_id);
	struct catalog_change *change = catalog_change_new(pass->mounter->catalog);
	g_autoptr(volume_record) record = volume_copy(pass->record);
	volume_change_node_id(record, pass->mounter->context->node, pass->view.csi_node_id);
	catalog_change_volume(change, pass->volume->key, record);
	catalog_change_commit_step(change, pass->work);
	return true;
}

static bool owe_detach_again(const struct pass *pass)
{
	if (!begin_write(pass))
		return false;

	struct catalog_change *change = catalog_change_new(pass->mounter->catalog);
	g_autoptr(volume_record) record = volume_copy(pass->record);
	volume_owe_detach(record, pass->mounter->context->node, pass->volume->owed_node_id);
	catalog_change_volume(change, pass->volume->key, record);
	catalog_change_commit_step(change, pass->work);
	return true;
}

static void on_detach_postponed(enum txn_outcome outcome, const GError *error, void *data)
{
	g_autofree struct local_step *local = data;
	if (outcome == TXN_COMMITTED)
		mounter_note_skipped(local->mounter, volume_of(local), NULL,
				     CSI_CONTROLLER_UNPUBLISH_VOLUME);
	work_end(local->work, outcome == TXN_CONFLICT ? NULL : error);
}

static bool postpone_detach(const struct pass *pass)
{
	const char *node = pass->mounter->context->node;
	if (!begin_write(pass))
		return false;

	struct catalog_change *change = catalog_change_new(pass->mounter->catalog);
	g_autoptr(volume_record) record = volume_copy(pass->record);
	volume_postpone_detach(record, node);
	catalog_change_volume(change, pass->volume->key, record);
	catalog_change_commit(change, on_detach_postponed, local_step_new(pass));
	return true;
}

static bool expand(const struct pass *pass, const struct target *target)
{
	g_assert(target);
	const char *subject = target->published == FACT_YES ? target->uid : NULL;
	if (!work_begin(pass->work,
			&(struct work_step){csi_method_name(CSI_NODE_EXPAND_VOLUME), subject,
					    pass->volume->plugin, .hint = HINT_SEE_PLUGIN}))
		return false;
	mount_expand(pass->mounter, pass->work, target);
	return true;
}

static bool report_expansion(const struct pass *pass)
{
	if (!pass->record)
		pass->volume->expansion.unreported = false;
	if (!pass->record || !begin_write(pass))
		return false;
	mount_report_expansion(pass->mounter, pass->work, pass->volume);
	return true;
}

static bool wait_for(const struct pass *pass, enum mount_step step, const struct target *target)
{
	const struct mounter *mounter = pass->mounter;
	const char *plugin = pass->volume->plugin;
	g_autoptr(GError) error = NULL;
	g_autofree char *reason = NULL;
	if (step == MOUNT_WAIT_MEMBERSHIP) {
		cluster_is_member(mounter->catalog->cluster, &error);
		reason = g_strconcat("the cluster: ", error ? error->message : "it is back", NULL);
	} else if (step == MOUNT_WAIT_PLUGIN) {
		node_volume_client(mounter, pass->volume, &error);
		reason = g_strconcat("its plugin: ", error->message, NULL);
	} else {
		const struct attachment *attachment =
			volume_attachment(pass->record, mounter->context->node);
		g_autofree char *leader =
			catalog_describe_leader(mounter->catalog, volume_leader_scope(pass->record),
						attachment ? &attachment->last_failure : NULL);
		bool detach = step == MOUNT_WAIT_DETACH ||
			      (attachment && attachment->state == ATTACHMENT_DETACHING);
		reason = g_strdup_printf("%s by %s",
					 csi_method_name(detach ? CSI_CONTROLLER_UNPUBLISH_VOLUME
								: CSI_CONTROLLER_PUBLISH_VOLUME),
					 leader);
	}
	bool leaving = !target || target->want == WANT_RELEASE;
	struct work_wait wait = {reason, plugin, .hint = leaving ? HINT_FORCE : HINT_SEE_PLUGIN};
	if (step == MOUNT_WAIT_MEMBERSHIP)
		wait = (struct work_wait){reason, .topic = TOPIC_CATALOG};
	work_wait(pass->work, &wait);
	if (target && target->forced && pass->view.plugin_connecting)
		work_wake_after(pass->work, CONNECTING_RETRY_MS);
	return false;
}

static bool wait_for_owed_detach(const struct pass *pass)
{
	const struct attachment *attachment =
		volume_attachment(pass->record, pass->mounter->context->node);
	g_autofree char *leader =
		catalog_describe_leader(pass->mounter->catalog, volume_leader_scope(pass->record),
					attachment ? &attachment->last_failure : NULL);
	g_autofree char *reason =
		g_strconcat("the ControllerUnpublishVolume that a forced release passed over, by ",
			    leader, NULL);
	work_wait(pass->work, &(struct work_wait){reason, pass->volume->plugin,
						  .hint = HINT_SEE_PLUGIN
						  "; or detach the disk in the backend, then "
						  "`berth volume write-off`"});
	return false;
}

static bool wait_for_rival(const struct pass *pass)
{
	const struct target *unclaimed = mount_first_unclaimed(pass->volume);
	g_autofree char *claims = volume_describe_claims(pass->record);
	g_autofree char *reason =
		unclaimed ? g_strdup_printf("the claim of workload %s, which has it mounted, to be "
					    "recorded again",
					    unclaimed->workload)
			  : g_strdup_printf("a rival to go: it is %s, and is claimed by %s",
					    csi_access_mode_names[pass->record->spec.access_mode],
					    claims);
	work_wait(pass->work,
		  &(struct work_wait){reason, .topic = TOPIC_CATALOG,
				      .hint = "release the workload that should not have it"});
	return false;
}

/* False if the step has to wait. */
static bool try_step(const struct pass *pass, struct target *target)
{
	enum mount_step step = mount_next_step(pass->volume, target, &pass->view);
	switch (step) {
	case MOUNT_STEP_NONE:
	case MOUNT_STEP_FORGET:
		return false;
	case MOUNT_STEP_INSPECT:
		if (!work_begin(pass->work, &(struct work_step){"inspect"}))
			return false;
		mount_inspect(pass->mounter, pass->work, pass->volume);
		return true;
	case MOUNT_STEP_REATTACH:
		return reattach(pass);
	case MOUNT_STEP_CHANGE_NODE_ID:
		return change_node_id(pass);
	case MOUNT_STEP_STAGE:
		return begin_call(pass, step, NULL, CSI_NODE_STAGE_VOLUME, HINT_SEE_PLUGIN);
	case MOUNT_STEP_PUBLISH:
		return begin_call(pass, step, target, CSI_NODE_PUBLISH_VOLUME, HINT_SEE_PLUGIN);
	case MOUNT_STEP_EXPAND:
		return expand(pass, target);
	case MOUNT_STEP_REPORT_EXPANSION:
		return report_expansion(pass);
	case MOUNT_STEP_UNPUBLISH:
		return begin_call(pass, step, target, CSI_NODE_UNPUBLISH_VOLUME, HINT_FORCE);
	case MOUNT_STEP_UNSTAGE:
		return begin_call(pass, step, NULL, CSI_NODE_UNSTAGE_VOLUME, HINT_FORCE);
	case MOUNT_STEP_UNMOUNT_TARGET:
		return begin_unmount(pass, step, target);
	case MOUNT_STEP_UNMOUNT_STAGING:
		return begin_unmount(pass, step, NULL);
	case MOUNT_STEP_CHECK_CLOSED:
		return begin_pin_check(pass);
	case MOUNT_STEP_DETACH_CLAIM:
		return detach_claims(pass);
	case MOUNT_STEP_POSTPONE_DETACH:
		return postpone_detach(pass);
	case MOUNT_WAIT_OWED_DETACH:
		return wait_for_owed_detach(pass);
	case MOUNT_WAIT_RIVAL:
		return wait_for_rival(pass);
	case MOUNT_WAIT_MEMBERSHIP:
	case MOUNT_WAIT_PLUGIN:
	case MOUNT_WAIT_ATTACH:
	case MOUNT_WAIT_DETACH:
		return wait_for(pass, step, target);
	}
	g_assert_not_reached();
}

static void forget_finished(const struct pass *pass)
{
	GPtrArray *targets = pass->volume->targets;
	for (guint i = targets->len; i-- > 0;) {
		struct target *target = targets->pdata[i];
		if (mount_next_step(pass->volume, target, &pass->view) != MOUNT_STEP_FORGET)
			continue;
		bool held_up_detach = target->making_up && pass->volume->key;
		owed_settle(pass->mounter, target);
		target_remove(pass->mounter, target);
		if (held_up_detach)
			catalog_announce(pass->mounter->catalog, pass->volume->key);
	}
}

/* Owed calls end with the plugin, and with the volume. */
static void see_to_owed_calls(const struct pass *pass)
{
	struct mounter *mounter = pass->mounter;
	struct node_volume *volume = pass->volume;
	if (pass->view.plugin_ready)
		owed_replay(mounter, volume);
	else if (!registry_has(mounter->registry, PLUGIN_CSI_NODE, volume->plugin) ||
		 (!pass->record && volume->had_record && pass->view.member))
		owed_write_off(mounter, volume);
	else
		work_wait(pass->work,
			  &(struct work_wait){
				  "its plugin, to make the calls that a forced release passed over",
				  volume->plugin,
				  .hint = HINT_SEE_PLUGIN
				  "; if the plugin is gone for good, `berth volume "
				  "write-off`"});
}

/* Keeps an unhealthy mount in `berth status`, unless a step takes its place there. */
static void show_unhealthy(const struct pass *pass)
{
	ARRAY_FOR_EACH(struct target, target, pass->volume->targets) {
		if (!target->unhealthy_reason || target->want == WANT_RELEASE)
			continue;
		g_autofree char *reason =
			g_strdup_printf("workload %s, which is unhealthy: %s",
					target->workload ?: target->uid, target->unhealthy_reason);
		work_wait(pass->work,
			  &(struct work_wait){
				  reason, pass->volume->plugin,
				  .hint = "bring its server back, or restart the workload"});
		return;
	}
}

void mount_run(struct work *work, void *data)
{
	struct pass pass = {.mounter = data, .work = work};
	pass.volume = g_hash_table_lookup(pass.mounter->volumes, work_key(work));
	if (!pass.volume)
		return;
	pass.record = node_volume_record(pass.mounter, pass.volume);
	pass.view = view_of(pass.mounter, pass.volume, pass.record);
	work_set_label(work, node_volume_label(pass.volume));

	forget_finished(&pass);
	if (pass.volume->owed_uids)
		see_to_owed_calls(&pass);
	if (owed_detach_is_lost(pass.mounter, pass.volume, pass.record) && owe_detach_again(&pass))
		return;
	show_unhealthy(&pass);
	if (pass.volume->overcommitted && pass.volume->targets->len > 0)
		wait_for_rival(&pass);
	/* A step that keeps failing for one workload holds up no other. */
	ARRAY_FOR_EACH(struct target, target, pass.volume->targets)
		if (try_step(&pass, target))
			return;
	if (!try_step(&pass, NULL) && !mount_try_measure(pass.mounter, work, pass.volume) &&
	    mount_is_gone(pass.volume) && !pass.volume->owed_uids && !pass.volume->owed_node_id)
		g_hash_table_remove(pass.mounter->volumes, work_key(work));
}
