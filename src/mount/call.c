/* One node call, with the work on the disk around it. It is one step of the runner, which goes from
 * the bottom of this file upwards:
 *
 *	mount_call	copies what the workers need, since the loop goes on meanwhile
 *	prepare		on a worker: makes the directories and vol_data.json; or, before an undo,
 *			notes which device is mounted
 *	send_request	on the loop: calls the plugin. A forced release unmounts in a child instead
 *	verify		on a worker: holds the plugin's word against the kernel, and tidies up
 *	finish		on the loop: gives the outcome to the planner, and ends the step
 *
 * Every failure takes the same way out, through conclude and verify, because even a call that was
 * never sent or was refused may leave directories or a mount.
 *
 * - The staging has vanished, the node is no longer a member, or the plugin has gone: nothing is
 *   sent.
 * - The plugin says OK and nothing is mounted, or only the bare staging directory is: the acquire
 *   is refused, since the workload would write to the root's disk.
 * - It says OK or NOT_FOUND to an undo and the mount is still there: the step fails and is
 *   repeated.
 * - No answer comes: the fact stays uncertain until a later call succeeds. */
#include "mount/runner.h"

#include "base/each.h"
#include "base/error.h"
#include "base/strmap.h"
#include "base/text.h"
#include "catalog/secret.h"
#include "csi/client.h"
#include "mount/disk.h"
#include "mount/pin.h"
#include "mount/recover/vol_data.h"
#include "mount/unmount.h"
#include "mount/watch/health.h"
#include "mount/watch/republish.h"
#include "mount/watch/usage.h"

#define POD_INFO "csi.storage.k8s.io/"

struct node_call {
	struct mounter *mounter;
	struct work *work;
	enum mount_step step;

	/* Copies, for the workers. */
	const char *root;
	char *id;
	struct place *place;
	struct place *staging; /* of a publish that follows a stage, else NULL */
	char *path;
	GHashTable *record;
	bool verify;
	enum fact before;
	bool staging_was_mount;
	bool restage;

	struct mount_outcome outcome;
	bool staging_lost;
	struct measurement *measurement; /* the last look before an unpublish, or NULL */
	struct hold *hold;               /* or NULL */
	GError *error;
};

static bool sets_up(const struct node_call *call)
{
	return call->step == MOUNT_STEP_STAGE || call->step == MOUNT_STEP_PUBLISH;
}

static enum csi_method method_of(const struct node_call *call)
{
	if (call->place->uid)
		return sets_up(call) ? CSI_NODE_PUBLISH_VOLUME : CSI_NODE_UNPUBLISH_VOLUME;
	return sets_up(call) ? CSI_NODE_STAGE_VOLUME : CSI_NODE_UNSTAGE_VOLUME;
}

/* A note that cannot be written now is tried again before the undoing, which waits for it. */
static void note_device(struct node_call *call, GError **error)
{
	if (!call->place->block)
		call->outcome.own_device |= pin_note(call->root, call->id, call->path, error);
}

static void prepare(void *data)
{
	struct node_call *call = data;
	/* A driver would publish the bare directory, and say that all is well. */
	if (call->staging && call->staging_was_mount &&
	    disk_look(call->root, call->staging) == FACT_NO) {
		call->staging_lost = true;
		error_set(&call->error, ERROR_FAILED, "the volume's staging mount has vanished");
		return;
	}
	if (call->place->uid && call->verify &&
	    !disk_clear_bare_target(call->root, call->place, &call->error))
		return;
	if (sets_up(call))
		disk_prepare(call->root, call->place, call->record, &call->error);
	else
		note_device(call, &call->error);
	if (call->step == MOUNT_STEP_UNPUBLISH && call->outcome.own_device)
		call->measurement = usage_read_filesystem(call->path);
}

static void verify_published(struct node_call *call)
{
	if (!call->verify) {
		call->outcome.mounted = FACT_YES;
	} else if (call->outcome.mounted != FACT_YES) {
		error_set(&call->error, ERROR_REFUSED,
			  "NodePublishVolume succeeded, but nothing is mounted at %s. If the "
			  "plugin runs "
			  "in a container, it needs %s there with shared (bidirectional) mount "
			  "propagation; if it never mounts, add it with --no-verify-mounts",
			  call->path, call->root);
	} else if (call->staging &&
		   disk_target_is_bare_staging(call->root, call->place, call->staging)) {
		call->outcome.mounted = FACT_UNCERTAIN;
		error_set(
			&call->error, ERROR_REFUSED,
			"NodeStageVolume succeeded but mounted nothing, so the plugin published an "
			"empty directory of this host's own disk. Check its mount propagation");
	}
}

static void verify_undone(struct node_call *call)
{
	if (call->outcome.mounted == FACT_NO)
		g_clear_error(&call->error);
	else if (call->error)
		g_prefix_error(&call->error, "%s is still mounted: ", call->path);
	else
		error_set(&call->error, ERROR_FAILED, "%s succeeded, but %s is still mounted",
			  csi_method_name(method_of(call)), call->path);
}

static void verify(void *data)
{
	struct node_call *call = data;
	struct mount_outcome *outcome = &call->outcome;
	if (call->step == MOUNT_STEP_UNMOUNT_TARGET && outcome->call == CSI_OUTCOME_DONE)
		disk_remove_device_name(call->root, call->place);
	outcome->mounted = disk_look(call->root, call->place);
	if (sets_up(call) && outcome->mounted == FACT_YES)
		note_device(call, NULL);

	if (call->step == MOUNT_STEP_PUBLISH && outcome->call == CSI_OUTCOME_DONE)
		verify_published(call);
	else if (call->step == MOUNT_STEP_PUBLISH && !call->verify && call->before == FACT_YES)
		outcome->mounted = FACT_YES;
	else if (!sets_up(call) && (outcome->call == CSI_OUTCOME_DONE || outcome->not_found))
		verify_undone(call);

	if (mount_fact_after(call->step, call->before, outcome) != FACT_NO)
		return;
	disk_hold(call->root, call->place, call->hold);
	if (!disk_tidy(call->root, call->place, call->error ? NULL : &call->error))
		outcome->mounted = FACT_UNCERTAIN;
}

static void note_refusal(const struct node_call *call, struct node_volume *volume,
			 struct target *target)
{
	const char *refusal = error_is(call->error, ERROR_REFUSED) ? call->error->message : NULL;
	ARRAY_FOR_EACH(struct target, each, volume->targets)
		if (target ? each == target : each->published != FACT_YES)
			text_set(&each->refusal, refusal);
}

static void note_published(const struct node_call *call, struct target *target)
{
	struct mounter *mounter = call->mounter;
	republisher_note_published(mounter->republisher, target->volume->plugin);
	if (target->unhealthy_reason && call->before != FACT_YES) {
		g_clear_pointer(&target->unhealthy_reason, g_free);
		events_note(mounter->context->events, "volume", node_volume_label(target->volume),
			    "restored", "the mount at %s is back", call->path);
	}
}

static void finish(void *data)
{
	struct node_call *call = data;
	struct mounter *mounter = call->mounter;
	struct node_volume *volume = g_hash_table_lookup(mounter->volumes, call->id);
	struct target *target = target_find(mounter, volume, call->place->uid);
	bool was_unclaimed = target && mount_is_unclaimed(target);
	mounter->publishing -= sets_up(call);
	reclaimer_take_back(mounter->reclaimer, call->hold);
	mount_note_outcome(volume, target, call->step, &call->outcome);
	if (was_unclaimed && volume->key)
		catalog_announce(mounter->catalog, volume->key);
	volume->suspect |= call->staging_lost;
	volume->own_filesystem |= call->outcome.own_device;
	if (call->measurement) {
		measurement_free(volume->measurement);
		volume->measurement = call->measurement;
	}

	if (sets_up(call))
		note_refusal(call, volume, target);
	if (!call->error && call->step == MOUNT_STEP_PUBLISH && target)
		note_published(call, target);
	if (!call->error &&
	    (call->step == MOUNT_STEP_UNMOUNT_TARGET || call->step == MOUNT_STEP_UNMOUNT_STAGING))
		mounter_note_skipped(mounter, volume, target, method_of(call));
	mounter_notify(mounter, volume, target);
	work_end(call->work, call->error);

	g_clear_error(&call->error);
	strmap_free(call->record);
	g_free(call->path);
	schema_free(&place_schema, call->staging);
	schema_free(&place_schema, call->place);
	g_free(call->id);
	g_free(call);
}

static void conclude(struct node_call *call, enum csi_outcome outcome, const GError *error)
{
	call->outcome.call = outcome;
	if (error)
		call->error = g_error_copy(error);
	if (!sets_up(call))
		call->hold = reclaimer_lend(call->mounter->reclaimer);
	loop_offload(call->mounter->context->loop, verify, finish, call);
}

static int probe_staging(const void *data)
{
	const struct node_call *call = data;
	return health_ask_server(call->path);
}

static void on_staging_probed(int failure, void *call)
{
	const char *unhealthy_reason = health_unhealthy_reason(failure);
	g_autoptr(GError) error =
		unhealthy_reason
			? error_new(ERROR_UNAVAILABLE,
				    "NodeStageVolume succeeded, but %s. It is staged afresh once "
				    "the workloads that still have it are released",
				    unhealthy_reason)
			: NULL;
	conclude(call, error ? CSI_OUTCOME_UNCERTAIN : CSI_OUTCOME_DONE, error);
}

static void on_result(const struct csi_result *result, void *data)
{
	struct node_call *call = data;
	call->outcome.not_found =
		result->code == RPC_NOT_FOUND && result->outcome == CSI_OUTCOME_FINAL;
	call->outcome.unimplemented =
		result->code == RPC_UNIMPLEMENTED && result->outcome == CSI_OUTCOME_FINAL;
	if (call->restage && result->outcome == CSI_OUTCOME_DONE)
		child_start(call->mounter->children, call->path, HEALTH_PROBE_TIMEOUT_MS,
			    probe_staging, on_staging_probed, call);
	else
		conclude(call, result->outcome, result->error);
}

static void on_unmounted(const GError *error, void *call)
{
	conclude(call, error ? CSI_OUTCOME_UNCERTAIN : CSI_OUTCOME_DONE, error);
}

static GHashTable *context_with_pod_info(const struct volume *record, const struct target *target)
{
	GHashTable *context = strmap_copy(record->context);
	strmap_set(&context, POD_INFO "pod.name", target->workload);
	strmap_set(&context, POD_INFO "pod.namespace", record->namespace);
	strmap_set(&context, POD_INFO "pod.uid", target->uid);
	strmap_set(&context, POD_INFO "serviceAccount.name", "default");
	strmap_set(&context, POD_INFO "ephemeral", record->ephemeral ? "true" : "false");
	return context;
}

/* The staging is shared, so it gets the group of the first workload that has one. */
static const char *mount_group_of(const struct node_volume *volume, const struct target *target)
{
	ARRAY_FOR_EACH(struct target, each, volume->targets)
		if ((target ? each == target : each->want == WANT_MOUNT) &&
		    each->intent->mount_group)
			return each->intent->mount_group;
	return NULL;
}

static void send_call(struct node_call *call, struct csi_client *client,
		      struct csi_request *request)
{
	const struct node_volume *volume = g_hash_table_lookup(call->mounter->volumes, call->id);
	const struct target *target = target_find(call->mounter, volume, call->place->uid);
	if (!target && volume->targets->len == 1)
		target = volume->targets->pdata[0];
	if (target && target->intent && target->intent->repeat_calls)
		request->repeat = (struct csi_repeat){call->mounter->context->events,
						      node_volume_label(volume)};
	csi_call_start(client, request, on_result, call);
}

static bool send_setup(struct node_call *call, struct csi_client *client, GError **error)
{
	struct mounter *mounter = call->mounter;
	const struct node_volume *volume = g_hash_table_lookup(mounter->volumes, call->id);
	const struct target *target = target_find(mounter, volume, call->place->uid);
	const struct volume *record = node_volume_record(mounter, volume);
	/* The loop has turned since the planner was asked. */
	if (!cluster_is_member(mounter->catalog->cluster, error))
		return false;
	if (!volume->attached)
		return error_set(error, ERROR_UNAVAILABLE, "the volume is no longer attached");

	struct csi_request request = volume_request(record, method_of(call));
	const char *secret =
		volume_spec_secret(&record->spec, target ? SECRET_NODE_PUBLISH : SECRET_NODE_STAGE);
	if (!secret_values(mounter->catalog, secret, &request.secrets, error))
		return false;
	request.access.mount_group = mount_group_of(volume, target);
	request.publish_context =
		volume_attachment(record, mounter->context->node)->publish_context;

	g_autofree char *staging_path =
		call->staging ? layout_path(call->root, call->staging) : NULL;
	g_autoptr(GHashTable) context = NULL;
	request.staging_path = target ? staging_path : call->path;
	if (target) {
		request.target_path = call->path;
		request.read_only |= target->intent->read_only;
		if (registry_settings(mounter->registry, volume->plugin)->pod_info_on_mount)
			context = context_with_pod_info(record, target);
		request.volume_context = context ?: request.volume_context;
	}
	send_call(call, client, &request);
	return true;
}

/* An undo sends neither secrets nor mount flags, but its error may quote those that an earlier run
 * of the daemon sent. Told of them, the client blanks them. */
static void name_secrets(const struct mounter *mounter, const struct node_volume *volume,
			 struct csi_request *request)
{
	const struct volume *record = node_volume_record(mounter, volume);
	if (!record)
		return;

	enum secret_use use = request->method == CSI_NODE_UNSTAGE_VOLUME ? SECRET_NODE_STAGE
									 : SECRET_NODE_PUBLISH;
	request->access.mount_flags = record->spec.mount_options;
	secret_values(mounter->catalog, volume_spec_secret(&record->spec, use), &request->secrets,
		      NULL);
}

static bool send_request(struct node_call *call, GError **error)
{
	const struct node_volume *volume = g_hash_table_lookup(call->mounter->volumes, call->id);
	struct csi_client *client = node_volume_client(call->mounter, volume, error);
	if (!client)
		return false;
	if (sets_up(call))
		return send_setup(call, client, error);

	struct csi_request request = {method_of(call), volume->handle, .staging_path = call->path,
				      .target_path = call->path};
	name_secrets(call->mounter, volume, &request);
	/* After a restart the staging is uncertain even of a plugin that has none. */
	if (csi_info_supports(csi_client_info(client), request.method))
		send_call(call, client, &request);
	else
		conclude(call, CSI_OUTCOME_DONE, NULL);
	return true;
}

static void on_prepared(void *data)
{
	struct node_call *call = data;
	g_autoptr(GError) error = g_steal_pointer(&call->error);
	bool without_plugin =
		call->step == MOUNT_STEP_UNMOUNT_TARGET || call->step == MOUNT_STEP_UNMOUNT_STAGING;
	if (!error && without_plugin)
		unmount_start(call->mounter->children, call->path, on_unmounted, call);
	else if (error || !send_request(call, &error))
		conclude(call, CSI_OUTCOME_NOT_SENT, error);
}

void mount_call(struct mounter *mounter, struct work *work, enum mount_step step,
		struct node_volume *volume, struct target *target)
{
	if (step == MOUNT_STEP_STAGE)
		node_volume_settle_staging(mounter, volume);
	struct place place = place_of(volume, target), staging = place_of(volume, NULL);
	struct node_call *call = g_new(struct node_call, 1);
	*call = (struct node_call){
		.mounter = mounter,
		.work = work,
		.step = step,
		.root = mounter->context->root,
		.id = g_strdup(volume->id),
		.place = schema_copy(&place_schema, &place),
		.path = layout_path(mounter->context->root, &place),
		.verify = registry_settings(mounter->registry, volume->plugin)->verify_mounts,
		.before = target ? target->published : volume->staged,
		.staging_was_mount = volume->staging_is_mount,
		.restage = step == MOUNT_STEP_STAGE && volume->restage,
	};
	if (step == MOUNT_STEP_PUBLISH && volume->staged == FACT_YES)
		call->staging = schema_copy(&place_schema, &staging);
	const struct csi_client *client =
		registry_csi(mounter->registry, PLUGIN_CSI_NODE, volume->plugin, NULL);
	if (sets_up(call))
		call->record = record_new(node_volume_record(mounter, volume), target, &place,
					  client ? csi_client_info(client)->name : NULL,
					  mounter->context->node);
	mounter->publishing += sets_up(call);
	loop_offload(mounter->context->loop, prepare, on_prepared, call);
}
