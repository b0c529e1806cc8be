#include "mount/watch/usage.h"

#include <sys/statvfs.h>

#include "base/each.h"
#include "base/text.h"
#include "csi/client.h"
#include "mount/runner.h"
#include "os/clock.h"

#define TOPIC_TURN ":usage"

struct usage_call {
	struct mounter *mounter;
	struct work *work;
};

void measurement_free(struct measurement *measurement)
{
	if (!measurement)
		return;

	schema_clear(&csi_stats_schema, &measurement->stats);
	g_free(measurement->error);
	g_free(measurement);
}

static struct node_volume *find(const struct mounter *mounter, const struct volume *record)
{
	if (!record->handle || !volume_attachment(record, mounter->context->node))
		return NULL;

	g_autofree char *hash = text_sha256(record->handle);
	g_autofree char *id = node_volume_id(record->spec.plugin, hash);
	return g_hash_table_lookup(mounter->volumes, id);
}

void usage_measure(struct mounter *mounter, const struct volume *record)
{
	const struct node_volume *volume = find(mounter, record);
	struct work_report report;
	if (!volume || !mount_first_in_use(volume) ||
	    (workqueue_report(mounter->queue, volume->id, &report) && report.stalled))
		return;

	g_hash_table_add(mounter->to_measure, g_strdup(volume->id));
	workqueue_add(mounter->queue, volume->id);
}

bool usage_is_being_measured(const struct mounter *mounter, const struct volume *record)
{
	if (!record)
		return g_hash_table_size(mounter->to_measure) > 0;
	const struct node_volume *volume = find(mounter, record);
	return volume && g_hash_table_contains(mounter->to_measure, volume->id);
}

const struct measurement *usage_of(const struct mounter *mounter, const struct volume *record)
{
	const struct node_volume *volume = find(mounter, record);
	return volume ? volume->measurement : NULL;
}

const char *usage_unhealthy_reason(const struct mounter *mounter, const struct volume *record)
{
	const struct node_volume *volume = find(mounter, record);
	ARRAY_FOR_EACH(const struct target, target, volume ? volume->targets : NULL)
		if (target->unhealthy_reason && target->want != WANT_RELEASE)
			return target->unhealthy_reason;
	return NULL;
}

struct measurement *usage_read_filesystem(const char *path)
{
	struct statvfs about;
	if (statvfs(path, &about) < 0)
		return NULL;

	int64_t unit = (int64_t)about.f_frsize;
	struct measurement *measured = g_new0(struct measurement, 1);
	measured->wall_ms = clock_wall_ms();
	measured->own_filesystem = true;
	measured->stats.bytes = (struct csi_usage){(int64_t)about.f_blocks * unit,
						   (int64_t)(about.f_blocks - about.f_bfree) * unit,
						   (int64_t)about.f_bavail * unit};
	return measured;
}

void usage_note_last_use(struct volume *record, const char *uid, const struct measurement *measured)
{
	const struct claim *claim = volume_claim(record, uid);
	struct last_use *last = record->last_use ?: g_new0(struct last_use, 1);
	record->last_use = last;
	last->ended_ms = clock_wall_ms();
	text_set(&last->holder, claim->holder ?: claim->workload);
	if (!measured || measured->stats.bytes.total <= 0 || measured->wall_ms < last->measured_ms)
		return;

	last->measured_ms = measured->wall_ms;
	last->total_bytes = measured->stats.bytes.total;
	last->used_bytes = measured->stats.bytes.used;
	last->available_bytes = measured->stats.bytes.available;
	last->total_inodes = measured->stats.inodes.total;
	last->used_inodes = measured->stats.inodes.used;
	last->available_inodes = measured->stats.inodes.available;
	last->own_filesystem = measured->own_filesystem;
}

static void pass_on(struct mounter *mounter, const char *id)
{
	g_hash_table_remove(mounter->to_measure, id);
	operations_notify(mounter->context, USAGE_KIND, "");
	workqueue_wake_one(mounter->queue, TOPIC_TURN);
}

static void on_result(const struct csi_result *result, void *data)
{
	g_autofree struct usage_call *call = data;
	struct mounter *mounter = call->mounter;
	struct node_volume *volume = g_hash_table_lookup(mounter->volumes, work_key(call->work));
	struct measurement *measured = volume->measurement ?: g_new0(struct measurement, 1);
	volume->measurement = measured;
	text_set(&measured->error, result->error ? result->error->message : NULL);
	/* A volume that was full or abnormal is no better because its driver has begun to fail. */
	if (!result->error || measured->stats.bytes.total <= 0)
		measured->wall_ms = clock_wall_ms();
	if (!result->error) {
		measured->own_filesystem = volume->own_filesystem;
		schema_assign(&csi_stats_schema, &measured->stats, &result->reply.stats);
	}

	mounter->measuring--;
	pass_on(mounter, volume->id);
	/* Whoever asked is shown the failure. It is nothing to retry. */
	work_end(call->work, NULL);
}

static void send_request(struct mounter *mounter, struct work *work, struct csi_client *client,
			 const struct target *target)
{
	struct place staging = place_of(target->volume, NULL),
		     place = place_of(target->volume, target);
	g_autofree char *staging_path = layout_path(mounter->context->root, &staging);
	g_autofree char *target_path = layout_path(mounter->context->root, &place);
	struct csi_request request = {
		.method = CSI_NODE_GET_VOLUME_STATS,
		.volume_id = target->volume->handle,
		.staging_path = staging_path,
		.target_path = target_path,
		.timeout_ms = MIN(USAGE_CALL_TIMEOUT_MS, csi_client_timeout_ms(client)),
	};
	mounter->measuring++;
	csi_call_start(client, &request, on_result,
		       g_memdup2(&(struct usage_call){mounter, work}, sizeof(struct usage_call)));
}

bool mount_try_measure(struct mounter *mounter, struct work *work, const struct node_volume *volume)
{
	if (!g_hash_table_contains(mounter->to_measure, volume->id))
		return false;

	const struct target *target = mount_first_in_use(volume);
	struct csi_client *client =
		registry_csi(mounter->registry, PLUGIN_CSI_NODE, volume->plugin, NULL);
	/* On a mount whose server is gone, the plugin would hang and keep the mount busy. */
	if (!target || target->unhealthy_reason || !client ||
	    !csi_info_supports(csi_client_info(client), CSI_NODE_GET_VOLUME_STATS)) {
		pass_on(mounter, volume->id);
		return false;
	}
	if (mounter->measuring >= USAGE_MAX_CALLS) {
		work_wait(work, &(struct work_wait){"its turn to be measured", .topic = TOPIC_TURN,
						    .routine = true});
		return false;
	}
	if (!work_begin(work, &(struct work_step){csi_method_name(CSI_NODE_GET_VOLUME_STATS),
						  .plugin = volume->plugin}))
		return false;
	send_request(mounter, work, client, target);
	return true;
}
