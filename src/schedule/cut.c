/* What happens depends on the driver, and on where the copy goes:
 *
 *				snapshots are kept		restic
 *	it cuts busy volumes	snapshot			snapshot, mount a copy, upload
 *	it does not		hold the volume, snapshot	hold the volume, upload
 *
 * A volume is held or mounted by a workload whose holder is the helper's process. So whoever is
 * killed, nothing is unmounted under restic, and all is given back afterwards. */
#include "schedule/cut.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/name.h"
#include "base/text.h"
#include "copies/acquire.h"
#include "csi/client.h"
#include "os/clock.h"
#include "schedule/restic.h"
#include "volume/plan.h"
#include "volume/snapshot/group.h"
#include "volume/snapshot/request.h"
#include "volume/snapshot/snapshotter.h"

/* Of a volume's or a schedule's name, in that of a snapshot or a workload. */
#define STEM_MAX_BYTES 50

static void cut_volume_free(void *data)
{
	struct cut_volume *one = data;
	volume_free(one->volume);
	g_free(one->snapshot);
	g_free(one->snapshot_uid);
	g_free(one->workload);
	g_free(one->copy);
	g_free(one);
}

struct cut *cut_new(struct run_context *context)
{
	struct cut *cut = g_new(struct cut, 1);
	*cut = (struct cut){context, g_uuid_string_random(),
			    g_ptr_array_new_with_free_func(cut_volume_free)};
	return cut;
}

void cut_add(struct cut *cut, const struct volume *volume)
{
	struct cut_volume one = {volume_copy(volume)};
	g_ptr_array_add(cut->volumes, g_memdup2(&one, sizeof(one)));
}

static void unmount(struct cut *cut)
{
	g_clear_pointer(&cut->mounting, operation_cancel);
	g_clear_pointer(&cut->helper, helper_free);
	cut->ordered = false;
}

void cut_free(struct cut *cut)
{
	unmount(cut);
	g_clear_pointer(&cut->snapshotting, operation_cancel);
	g_ptr_array_unref(cut->volumes);
	g_clear_error(&cut->error);
	g_free(cut->id);
	g_free(cut);
}

void cut_fail(struct cut *cut, const GError *error)
{
	cut->error = cut->error ?: g_error_copy(error);
	unmount(cut);
	g_clear_pointer(&cut->snapshotting, operation_cancel);
}

static const struct catalog *catalog_of(const struct cut *cut)
{
	return cut->context->service.volumes->catalog;
}

/*
 * Snapshots
 */

static const struct snapshot *find_snapshot(const struct cut *cut, const char *name)
{
	g_autofree char *key = name_join(cut->context->schedule->namespace, name);
	return table_get(catalog_of(cut)->snapshots, key);
}

/* VOLUME-SCHEDULE-YYYYMMDD-HHMMSS, in UTC; with the start of its UID if that might be taken. */
static char *name_snapshot(const struct cut *cut, const struct cut_volume *one)
{
	const char *schedule = cut->context->schedule->name;
	g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(cut->taken_ms / 1000);
	g_autofree char *stamp = g_date_time_format(time, "%Y%m%d-%H%M%S");
	g_autofree char *name = g_strdup_printf("%.*s-%.*s-%s", STEM_MAX_BYTES, one->volume->name,
						STEM_MAX_BYTES, schedule, stamp);
	if (find_snapshot(cut, name) ||
	    MAX(strlen(one->volume->name), strlen(schedule)) >= STEM_MAX_BYTES)
		return g_strdup_printf("%s-%.8s", name, one->snapshot_uid);
	return g_steal_pointer(&name);
}

static void on_snapshotted(const struct operation_result *result, const GError *error, void *data)
{
	struct cut *cut = data;
	cut->snapshotting = NULL;
	cut->usable = !error;
	if (error)
		cut_fail(cut, error);
	cut->context->changed(cut->context->data);
}

static void begin_snapshots(struct cut *cut)
{
	struct run_context *context = cut->context;
	const struct schedule *schedule = context->schedule;
	struct snapshot_mark mark = {schedule->name, schedule->uid, context->run, context->serial};
	g_autoptr(GPtrArray) wanted = g_ptr_array_new_with_free_func(g_free);
	ARRAY_FOR_EACH(struct cut_volume, one, cut->volumes) {
		one->snapshot_uid = g_uuid_string_random();
		one->snapshot = name_snapshot(cut, one);
		struct snapshot snapshot = {schedule->namespace, one->snapshot, one->snapshot_uid,
					    cut->taken_ms, .spec.volume = one->volume->name};
		if (schedule->spec.restic)
			snapshot.spec.holder = &context->holder;
		else
			snapshot.mark = &mark;
		g_ptr_array_add(wanted, g_memdup2(&snapshot, sizeof(snapshot)));
	}
	cut->at_work_ms = clock_now_ms();
	int64_t deadline_ms = cut->at_work_ms + CUT_TIMEOUT_MS;
	cut->snapshotting =
		wanted->len > 1
			? group_put(context->service.volumes, wanted, deadline_ms)
			: snapshot_put_new(context->service.volumes, wanted->pdata[0], deadline_ms);
	operation_on_done(cut->snapshotting, on_snapshotted, cut);
}

/* True once the snapshots are cut. */
static bool follow_snapshots(struct cut *cut, GError **error)
{
	const struct cut_volume *first = cut->volumes->pdata[0];
	const struct snapshot *snapshot = find_snapshot(cut, first->snapshot);
	if (cut->usable)
		return true;

	const char *text = snapshot ? snapshot->last_failure.error : NULL;
	bool is_cut = snapshot && snapshot->handle && !snapshot->requester &&
		      snapshot->state != SNAPSHOT_FAILED;
	enum copy_outlook outlook =
		snapshot ? copy_outlook_of(&snapshot->last_failure) : COPY_FAILING;
	if (outlook == COPY_AT_WORK && catalog_is_current(catalog_of(cut), NULL) &&
	    volume_has_controller(cut->context->service.volumes, first->volume))
		cut->at_work_ms = clock_now_ms();
	if (outlook == COPY_HOPELESS ||
	    clock_now_ms() - cut->at_work_ms > (is_cut ? JOB_PATIENCE_MS : CUT_PATIENCE_MS))
		return error_set(error, ERROR_FAILED, "plugin %s: %s", first->volume->spec.plugin,
				 text ?: "it, or the catalog, has been away for too long");
	return is_cut;
}

/*
 * Mounting and uploading
 */

static void on_mounted(const struct operation_result *result, const GError *error, void *data)
{
	struct cut *cut = data;
	cut->mounting = NULL;
	if (error)
		cut_fail(cut, error);
	cut->context->changed(cut->context->data);
}

/* Once it is released, files may change or vanish without restic noticing. */
static bool check_still_held(struct cut *cut, const struct cut_volume *one, GError **error)
{
	const struct workload_record *record =
		workloads_get(cut->context->service.workloads, one->workload);
	return (record && !record->releasing) ||
	       (cut->ordered && helper_has_answered(cut->helper)) ||
	       error_set(error, ERROR_FAILED,
			 "workload %s lost the volume before the copy was made", one->workload);
}

/* True once the volume, or a copy of its snapshot, is mounted for the helper. */
static bool mount_for_helper(struct cut *cut, struct cut_volume *one, GError **error)
{
	const struct run_context *context = cut->context;
	bool is_new = !cut->helper;
	if (is_new)
		cut->helper = helper_start(context->helpers, context->changed, context->data);
	if (cut->helper->ended && cut->helper->error)
		return error_set(error, ERROR_FAILED, "%s", cut->helper->error->message);
	if (!is_new)
		return !cut->mounting && check_still_held(cut, one, error);

	g_autofree char *name = g_strdup_printf("schedule-%.*s-%08x", STEM_MAX_BYTES,
						context->schedule->name, g_random_int());
	one->workload = name_join(context->schedule->namespace, name);
	struct workload_spec spec = {.holder = {HOLDER_PROCESS, cut->helper->pid}};
	struct acquire_request request = {
		context->schedule->namespace,   name, &spec, cut->helper->pid, .wait = true,
		clock_now_ms() + CUT_TIMEOUT_MS};
	struct copy_want want = {cut->held ? one->volume->name : NULL,
				 cut->held ? NULL : one->snapshot};
	g_autoptr(GPtrArray) copies = g_ptr_array_new();
	g_ptr_array_add(copies, &want);
	cut->mounting =
		copies_acquire(context->service, &request, &(struct copy_wants){copies}, error);
	if (cut->mounting)
		operation_on_done(cut->mounting, on_mounted, cut);
	return false;
}

static bool order_upload(struct cut *cut, const struct cut_volume *one, GError **error)
{
	const struct run_context *context = cut->context;
	const struct schedule *schedule = context->schedule;
	const struct catalog *catalog = catalog_of(cut);
	GHashTable *environment = restic_environment(catalog, schedule->spec.restic, error);
	if (!environment)
		return false;

	const struct workload_record *record =
		workloads_get(context->service.workloads, one->workload);
	g_autofree char *path =
		workloads_path(context->service.workloads, record, record->volumes->pdata[0]);
	g_autofree char *time = clock_format(cut->taken_ms);
	g_autofree char *volume_key = name_join(schedule->namespace, one->volume->name);
	g_autofree char *schedule_key = name_join(schedule->namespace, schedule->name);
	json_auto_t *settings = restic_settings_of(one->volume);
	helper_order(cut->helper, (struct order){TASK_BACK_UP, .environment = environment,
						 .backup = {.time = time,
							    .node = catalog->context->node,
							    .volume = volume_key,
							    .volume_uid = one->volume->uid,
							    .schedule = schedule_key,
							    .schedule_uid = schedule->uid,
							    .run = context->run,
							    .cut = cut->id,
							    .cut_size = cut->volumes->len,
							    .settings = settings},
						 .path = path, .block = one->volume->spec.block,
						 .may_init = context->may_init});
	cut->ordered = true;
	return true;
}

static bool upload_all(struct cut *cut, GError **error)
{
	for (; cut->uploaded < cut->volumes->len; cut->uploaded++) {
		struct cut_volume *one = cut->volumes->pdata[cut->uploaded];
		if (!mount_for_helper(cut, one, error) ||
		    (!cut->ordered && !order_upload(cut, one, error)) || !cut->helper->ended)
			return false;
		one->copy = g_strdup(json_get_string(cut->helper->result, "id"));
		unmount(cut);
	}
	return true;
}

/*
 * The two stages
 */

static bool check_can_snapshot(const struct cut *cut, const struct volume *volume, GError **error)
{
	const struct volume_service *service = cut->context->service.volumes;
	const struct csi_client *controller =
		registry_csi(service->registry, PLUGIN_CSI_CONTROLLER, volume->spec.plugin, NULL);
	if (volume_check_controller(service, volume, NULL) &&
	    !handle_is_host_path(volume->handle) &&
	    (!controller || csi_info_supports(csi_client_info(controller), CSI_CREATE_SNAPSHOT)))
		return true;
	return error_set(error, ERROR_UNSUPPORTED,
			 "plugin %s cannot take a snapshot of it; a schedule with --restic can "
			 "copy it while it is idle",
			 volume->spec.plugin);
}

static bool fix(struct cut *cut, GError **error)
{
	struct cut_volume *first = cut->volumes->pdata[0];
	bool uploads = cut->context->schedule->spec.restic;
	if (!cut->begun) {
		cut->begun = true;
		cut->taken_ms = clock_wall_ms();
		cut->held = !copies_check_consistent(cut->context->service, first->volume, NULL);
		if (!uploads && !check_can_snapshot(cut, first->volume, error))
			return false;
	}
	if (cut->held && uploads)
		return upload_all(cut, error);
	if (cut->held && !cut->usable && !mount_for_helper(cut, first, error))
		return false;
	if (!first->snapshot)
		begin_snapshots(cut);
	if (!follow_snapshots(cut, error) || (cut->held && !cut->usable))
		return false;
	if (cut->held)
		unmount(cut);
	return true;
}

static bool finish(struct cut *cut, GError **error)
{
	bool uploads = cut->context->schedule->spec.restic;
	if (!(cut->held && uploads) && !(follow_snapshots(cut, error) && cut->usable))
		return false;
	if (uploads)
		return upload_all(cut, error);
	ARRAY_FOR_EACH(struct cut_volume, one, cut->volumes)
		text_set(&one->copy, one->snapshot);
	return true;
}

static bool take_step(struct cut *cut, bool (*step)(struct cut *cut, GError **error))
{
	g_autoptr(GError) error = NULL;
	bool done = !cut->error && step(cut, &error);
	if (error)
		cut_fail(cut, error);
	return done || cut->error;
}

bool cut_fix(struct cut *cut)
{
	return take_step(cut, fix);
}

bool cut_finish(struct cut *cut)
{
	return take_step(cut, finish);
}

bool cut_is_tidy(const struct cut *cut)
{
	ARRAY_FOR_EACH(const struct cut_volume, one, cut->volumes) {
		const struct snapshot *snapshot =
			one->snapshot ? find_snapshot(cut, one->snapshot) : NULL;
		if ((snapshot && snapshot->spec.holder) ||
		    (one->workload &&
		     workloads_get(cut->context->service.workloads, one->workload)))
			return false;
	}
	return true;
}

char *cut_describe(const struct cut *cut)
{
	const struct cut_volume *one =
		cut->volumes->pdata[MIN(cut->uploaded, cut->volumes->len - 1)];
	const char *name = one->volume->name;
	if (cut->ordered)
		return cut->helper->waiting_for ? g_strdup(cut->helper->waiting_for)
						: g_strdup_printf("the upload of volume %s", name);
	if (cut->mounting)
		return g_strdup_printf("%s %s to be mounted",
				       cut->held ? "volume" : "a copy of volume", name);

	g_autofree char *key = name_join(one->volume->namespace, one->snapshot ?: "");
	g_autofree char *step =
		snapshotter_describe(cut->context->service.volumes->snapshotter, key);
	return g_strdup_printf("the snapshot of volume %s%s%s", name, step ? ": " : "", step ?: "");
}
