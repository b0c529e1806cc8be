#include "workload/setup/volume_setup.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/layout.h"
#include "base/name.h"
#include "base/text.h"
#include "libexec/expose/bind_mount.h"
#include "libexec/expose/first_use.h"
#include "os/clock.h"
#include "os/file.h"
#include "os/process.h"
#include "workload/holder/mount_holder.h"
#include "workload/setup/fs_group.h"
#include "workload/setup/guards.h"
#include "workload/setup/setup_process.h"

/* The kernel does not say when a mount stops being busy. */
#define VOLUME_SETUP_LONGEST_RETRY_MS 2000
/* Nor when a server is back. */
#define SET_UP_LONGEST_RETRY_MS 10000
/* A dead mount is tried this often, for about a second and a half, before a user is told no. */
#define DEAD_MOUNT_TRIES 4

static void resolve_intent(const struct workloads *workloads, struct mount_intent *intent,
			   const struct volume_spec *spec)
{
	schema_assign(&ownership_schema, &intent->ownership, &spec->ownership);
	if (intent->sub_path) {
		g_free(intent->ownership.sub_path);
		intent->ownership.sub_path =
			g_build_filename(spec->ownership.sub_path ?: "", intent->sub_path, NULL);
	}
	fs_group_resolve(workloads, intent, spec);
}

void volume_setup_resolve(struct workloads *workloads, struct workload_record *record)
{
	ARRAY_FOR_EACH(struct mount_intent, intent, record->volumes) {
		g_autofree char *key = name_join(record->namespace, intent->name);
		const struct volume *volume = catalog_volume(workloads->catalog, key);
		/* An inline volume has no record until its claim is taken. */
		const struct inline_volume *own = intent->inline_volume;
		if (own)
			resolve_intent(workloads, intent,
				       &(struct volume_spec){own->plugin, .fs_type = own->fs_type});
		else if (volume && !intent->block)
			resolve_intent(workloads, intent, &volume->spec);
	}
}

/* `berth run` makes its own binds, read-only ones included. */
char *exposure_fixed_path(const struct workload_record *record, const struct mount_intent *intent)
{
	return record->holder.type == HOLDER_RUN ? NULL : intent->mount_path;
}

static bool gets_own_device(const struct mount_intent *intent)
{
	return intent->block && intent->read_only;
}

/* Whether the workload gets a mount of berth's own. An engine's read-only volume may need a
 * placeholder in it, which takes root. */
static bool has_view(const struct workload_record *record, const struct mount_intent *intent)
{
	return intent->ownership.sub_path ||
	       (record->holder.type == HOLDER_ENGINE && intent->read_only && geteuid() == 0);
}

static bool leaves_traces(const struct workload_record *record, const struct mount_intent *intent)
{
	return gets_own_device(intent) || exposure_fixed_path(record, intent) ||
	       !ownership_is_empty(&intent->ownership) || record->holder.type == HOLDER_ENGINE;
}

static bool needs_exposing(const struct workload_record *record, const struct mount_intent *intent)
{
	return leaves_traces(record, intent) ||
	       (intent->read_only && record->holder.type != HOLDER_RUN);
}

static bool needs_setup_process(const struct workload_record *record)
{
	ARRAY_FOR_EACH(const struct mount_intent, intent, record->volumes)
		if (needs_exposing(record, intent))
			return true;
	return false;
}

bool volume_setup_is_due(const struct workload *workload)
{
	return schema_list_length(workload_record(workload)->volumes) > 0 &&
	       workload->exposed != EXPOSED_FULLY;
}

/* A fixed path is guarded even before the workload is admitted. */
static bool may_have_traces(const struct workload_record *record, const struct mount_intent *intent)
{
	return exposure_fixed_path(record, intent) ||
	       (intent->plugin && leaves_traces(record, intent));
}

bool volume_setup_must_be_withdrawn(const struct workload *workload)
{
	const struct workload_record *record = workload_record(workload);
	if (guards_exist(workload) && !record->returns)
		return true;
	ARRAY_FOR_EACH(const struct mount_intent, intent, record->volumes)
		if (may_have_traces(record, intent))
			return workload->exposed != EXPOSED_NOT;
	return workload->unrecorded && workload->exposed != EXPOSED_NOT;
}

/* It is never stored. While it lasts the mounter holds its targets back, as for any release. */
static struct workload *add_lost_workload(struct workloads *workloads, const char *uid)
{
	g_autofree char *unique = g_uuid_string_random();
	g_autofree char *by_uid = name_join(DEFAULT_NAMESPACE, uid);
	bool can_use_uid = name_check("workload", uid, NULL) && !workload_find(workloads, by_uid);
	struct workload_record record = {
		.namespace = DEFAULT_NAMESPACE,
		.name = can_use_uid ? (char *)uid : unique,
		.uid = (char *)uid,
		.created_ms = clock_wall_ms(),
		.releasing = "the store has no record of it",
	};
	g_autofree char *key = name_join(record.namespace, record.name);
	return workload_add(workloads, key, schema_copy(&workload_record_schema, &record));
}

/* `name` is as expose_directory makes it. Both of its parts may have dots. */
static struct workload *owner_of(struct workloads *workloads, const char *name)
{
	for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.')) {
		g_autofree char *uid = g_strndup(name, dot - name);
		struct workload *workload = g_hash_table_lookup(workloads->by_uid, uid);
		if (workload)
			return workload;
	}
	g_autofree char *uid = g_strndup(name, strcspn(name, "."));
	return *uid && name[strlen(uid)] ? add_lost_workload(workloads, uid) : NULL;
}

static bool explains(const struct workload_record *record, const char *volume)
{
	ARRAY_FOR_EACH(const struct mount_intent, intent, record->volumes)
		if (g_str_equal(intent->name, volume))
			return may_have_traces(record, intent);
	return false;
}

bool volume_setup_find_unrecorded(struct workloads *workloads, GError **error)
{
	g_autofree char *top = g_build_filename(workloads->context->root, EXPOSED_NAME, NULL);
	g_auto(GStrv) names = directory_list(top, error);
	STRV_FOR_EACH(name, names) {
		struct workload *workload = owner_of(workloads, name);
		if (!workload)
			continue;
		const char *volume = name + strlen(workload->uid) + 1;
		if (!explains(workload_record(workload), volume))
			strv_append(&workload->unrecorded, volume);
		workload->exposed = EXPOSED_PERHAPS;
	}
	return names != NULL;
}

char *workloads_path(const struct workloads *workloads, const struct workload_record *record,
		     const struct mount_intent *intent)
{
	struct mount_user user = workload_user(record);
	if (!has_view(record, intent) && !gets_own_device(intent))
		return mounter_path(workloads->mounter, &user, intent);

	g_autofree char *directory =
		expose_directory(workloads->context->root, record->uid, intent->name);
	return g_build_filename(directory, intent->block ? EXPOSE_DEVICE_NAME : EXPOSE_VIEW_NAME,
				NULL);
}

/* A shutdown is no release. Nor is the end of a boot for a mount, which the next one may repeat. */
static enum guard_fate guard_fate_of(const struct workload *workload)
{
	const struct workload_record *record = workload_record(workload);
	if (record->returns)
		return GUARD_KEEP;
	if (record->holder.type != HOLDER_BIND || workload->provisional)
		return GUARD_DROP;
	g_autofree char *boot_id = boot_id_read(NULL);
	return workload->workloads->closing || !text_equal(boot_id, record->holder.process.boot_id)
		       ? GUARD_HAND_OVER
		       : GUARD_DROP;
}

static void fill_order(struct expose_order *order, const struct workload *workload)
{
	const struct workloads *workloads = workload->workloads;
	const struct workload_record *record = workload_record(workload);
	struct mount_user user = workload_user(record);
	order->root = g_strdup(workloads->context->root);
	order->withdraw = record->releasing;
	order->guard_fate = guard_fate_of(workload);
	ARRAY_FOR_EACH(const struct mount_intent, intent, record->volumes) {
		if (!needs_exposing(record, intent))
			continue;
		g_autofree char *directory =
			expose_directory(order->root, record->uid, intent->name);
		g_autofree char *source = mounter_path(workloads->mounter, &user, intent);
		struct exposure exposure = {
			.volume = intent->name,
			.directory = directory,
			.source = source,
			.block = intent->block,
			.read_only = intent->read_only,
			.ownership = intent->ownership,
			.has_view = has_view(record, intent),
			.for_engine = record->holder.type == HOLDER_ENGINE,
			.mount_path = exposure_fixed_path(record, intent),
			.binds_once = record->holder.type == HOLDER_BIND,
			.renew = workload->renewing,
			.for_copy = intent->for_copy,
		};
		schema_list_add(&order->volumes, schema_copy(&exposure_schema, &exposure));
	}
	STRV_FOR_EACH(volume, order->withdraw ? workload->unrecorded : NULL) {
		g_autofree char *directory = expose_directory(order->root, record->uid, volume);
		struct exposure exposure = {(char *)volume, directory};
		schema_list_add(&order->volumes, schema_copy(&exposure_schema, &exposure));
	}
}

void volume_setup_warn(const struct workload *workload, const char *warning)
{
	if (warning)
		events_warn(workload->workloads->context->events, "workload", workload->key,
			    "hidden-files", "%s", warning);
}

static bool is_unwanted(const struct workload *workload)
{
	return workload->holder == HOLDER_ENDED || workload_record(workload)->releasing;
}

static void end_step(struct workload *workload, const GError *error)
{
	if (!error) {
		workload->exposed = workload->withdrawing ? EXPOSED_NOT : EXPOSED_FULLY;
		workload->renewing = false;
	}
	g_clear_error(&workload->volume_setup_refusal);
	if (error_is(error, ERROR_REFUSED) && !workload->withdrawing)
		workload->volume_setup_refusal = g_error_copy(error);

	/* It is no failure that we killed it. */
	bool killed = !workload->withdrawing && is_unwanted(workload);
	work_end(g_steal_pointer(&workload->setup_process_work), killed ? NULL : error);
	mount_holders_note_change(workload);
	workload_notify(workload->workloads, workload->key);
}

static void on_setup_process_done(const GError *error, const char *warning, void *data)
{
	struct workload *workload = data;
	workload->setup_process = NULL;
	volume_setup_warn(workload, warning);
	end_step(workload, error);
}

static void on_guards_left(const GError *error, const char *warning, void *workload)
{
	if (!error)
		guards_forget(workload);
	on_setup_process_done(error, warning, workload);
}

static void start_setup_process(struct workload *workload)
{
	g_autoptr(GError) error = NULL;
	/* A worker's job may end after that, and then nothing would end the process. */
	if (workload->workloads->stopped) {
		error = error_new(ERROR_UNAVAILABLE, "berthd is stopping");
		return end_step(workload, error);
	}

	struct expose_order order = {0};
	fill_order(&order, workload);
	bool leaves_guards = order.withdraw && order.guard_fate != GUARD_KEEP;
	workload->exposed = EXPOSED_PERHAPS;
	workload->setup_process = setup_process_start(
		workload->workloads->context->loop, &order,
		leaves_guards ? on_guards_left : on_setup_process_done, workload, &error);
	schema_clear(&expose_order_schema, &order);
	if (!workload->setup_process)
		end_step(workload, error);
}

/* An engine waits for its release, and most of its volumes have left only a note. A worker removes
 * that sooner than a process starts. */
struct note_removal {
	struct workload *workload;
	char *directory;
	bool was_all;
};

static void remove_note(void *data)
{
	struct note_removal *removal = data;
	removal->was_all = first_use_withdraw(removal->directory);
}

static void on_note_removed(void *data)
{
	g_autofree struct note_removal *removal = data;
	g_free(removal->directory);
	if (removal->was_all)
		end_step(removal->workload, NULL);
	else
		start_setup_process(removal->workload);
}

static void withdraw(struct workload *workload)
{
	const struct daemon_context *context = workload->workloads->context;
	const struct workload_record *record = workload_record(workload);
	const struct mount_intent *only =
		schema_list_length(record->volumes) == 1 ? record->volumes->pdata[0] : NULL;
	if (record->holder.type != HOLDER_ENGINE || !only || only->read_only ||
	    has_view(record, only) || only->mount_path || workload->unrecorded)
		return start_setup_process(workload);

	struct note_removal removal = {workload,
				       expose_directory(context->root, record->uid, only->name)};
	loop_offload(context->loop, remove_note, on_note_removed,
		     g_memdup2(&removal, sizeof(removal)));
}

static void on_targets_checked(const GError *error, void *data)
{
	struct workload *workload = data;
	struct work_report report = {0};
	workqueue_report(workload->workloads->queue, workload->key, &report);
	g_autoptr(GError) refusal = NULL;
	if (error_is(error, ERROR_FAILED) && report.failures >= DEAD_MOUNT_TRIES)
		refusal = error_new(ERROR_REFUSED,
				    "%s. It is mounted afresh once every workload that has it is "
				    "released",
				    error->message);
	else if (!error && is_unwanted(workload))
		refusal = error_new(ERROR_FAILED, "it is being released");

	if (error || refusal || !needs_setup_process(workload_record(workload)))
		end_step(workload, refusal ?: error);
	else
		start_setup_process(workload);
}

void volume_setup_take_step(struct workload *workload, struct work *work)
{
	static const struct work_step adding = {
		"volume set-up",
		.hint = "a first fsGroup takes long on a large volume; a dead or hung mount needs "
			"its server back, or its workloads restarted",
		.longest_retry_ms = SET_UP_LONGEST_RETRY_MS};
	static const struct work_step undoing = {
		"unbinding", .hint = "close what is open there; `fuser -vm PATH` lists it",
		.longest_retry_ms = VOLUME_SETUP_LONGEST_RETRY_MS};
	struct workloads *workloads = workload->workloads;
	const struct workload_record *record = workload_record(workload);
	workload->withdrawing = record->releasing;
	if (workload->withdrawing && !guards_interrupt(workload))
		return work_wait(work, &(struct work_wait){EXPOSE_PROGRAM " to end"});
	if (!work_begin(work, workload->withdrawing ? &undoing : &adding))
		return;

	g_autoptr(GError) error = NULL;
	workload->setup_process_work = work;
	if (workload->withdrawing)
		withdraw(workload);
	else if (!fs_group_check_resolved(workloads, record, &error))
		end_step(workload, error);
	else
		health_check(workloads->mounter, record->uid, NULL, record->uid, on_targets_checked,
			     workload);
}

void volume_setup_interrupt(struct workload *workload)
{
	if (workload->setup_process && !workload->withdrawing)
		setup_process_kill(workload->setup_process);
}

void volume_setup_check_mounts(const struct workload *workload, health_done_fn *done, void *data)
{
	const struct workloads *workloads = workload->workloads;
	const struct workload_record *record = workload_record(workload);
	g_auto(GStrv) mount_holders = NULL;
	ARRAY_FOR_EACH(const struct mount_intent, intent, record->volumes) {
		g_autofree char *directory =
			expose_directory(workloads->context->root, record->uid, intent->name);
		g_autofree char *view = g_build_filename(directory, EXPOSE_VIEW_NAME, NULL);
		g_autofree char *fixed = exposure_fixed_path(record, intent) && !intent->block
						 ? bind_mount_path(directory)
						 : NULL;
		if (has_view(record, intent))
			strv_append(&mount_holders, view);
		if (fixed)
			strv_append(&mount_holders, fixed);
	}
	/* Checks for several acquires can be under way at once. The first to fail ends that, since
	 * the workload is then no longer ready. */
	g_autofree char *tag = g_uuid_string_random();
	health_check(workloads->mounter, record->uid, mount_holders, tag, done, data);
}

void volume_setup_repeat(struct workload *workload)
{
	if (workload->exposed == EXPOSED_FULLY)
		workload->exposed = EXPOSED_PERHAPS;
	workload->ready = false;
	g_clear_error(&workload->volume_setup_refusal);
	workqueue_retry(workload->workloads->queue, workload->key);
}

void workloads_renew_setup(struct workloads *workloads, const char *key)
{
	struct workload *workload = workload_find(workloads, key);
	if (!workload || !workload->ready ||
	    workload_record(workload)->holder.type != HOLDER_ENGINE)
		return;
	workload->renewing = true;
	volume_setup_repeat(workload);
}
