#include "workload/exposure.h"

#include <string.h>

#include "base/clock.h"
#include "base/each.h"
#include "base/error.h"
#include "base/file.h"
#include "base/layout.h"
#include "base/name.h"
#include "base/text.h"
#include "csi/client.h"
#include "workload/binds.h"
#include "workload/helper.h"

/* The kernel does not say when a mount stops being busy. */
#define EXPOSURE_LONGEST_RETRY_MS 2000

/* As kubelet decides it. */
static bool berth_applies_group(const struct workloads *workloads, const struct volume_spec *spec)
{
	const struct csi_client *node =
		registry_csi(workloads->registry, PLUGIN_CSI_NODE, spec->plugin, NULL);
	if (node && csi_node_can(csi_client_info(node), CSI_NODE_CAN_MOUNT_GROUP))
		return false;

	enum fs_group_policy policy =
		registry_settings(workloads->registry, spec->plugin)->fs_group_policy;
	return policy == FS_GROUP_FILE ||
	       (policy == FS_GROUP_READ_WRITE_ONCE_WITH_FS_TYPE && !text_is_empty(spec->fs_type) &&
		!csi_access_mode_is_multi_node(spec->access_mode));
}

static void resolve_intent(const struct workloads *workloads, struct mount_intent *intent,
			   const struct volume_spec *spec)
{
	schema_assign(&ownership_schema, &intent->ownership, &spec->ownership);
	if (intent->sub_path) {
		g_free(intent->ownership.sub_path);
		intent->ownership.sub_path =
			g_build_filename(spec->ownership.sub_path ?: "", intent->sub_path, NULL);
	}
	text_set(&intent->mount_group, intent->fs_group ?: spec->ownership.fs_group);
	text_set(&intent->ownership.fs_group,
		 berth_applies_group(workloads, spec) ? intent->mount_group : NULL);
}

void exposure_resolve(struct workloads *workloads, struct workload_record *record)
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
static char *host_path(const struct workload_record *record, const struct mount_intent *intent)
{
	return record->holder.type == HOLDER_RUN ? NULL : intent->mount_path;
}

static bool gets_own_device(const struct mount_intent *intent)
{
	return intent->block && intent->read_only;
}

static bool leaves_traces(const struct workload_record *record, const struct mount_intent *intent)
{
	return gets_own_device(intent) || host_path(record, intent) ||
	       !ownership_is_empty(&intent->ownership);
}

static bool needs_exposing(const struct workload_record *record, const struct mount_intent *intent)
{
	return leaves_traces(record, intent) ||
	       (intent->read_only && record->holder.type != HOLDER_RUN);
}

bool exposure_is_due(const struct workload *workload)
{
	const struct workload_record *record = workload_record(workload);
	ARRAY_FOR_EACH(const struct mount_intent, intent, record->volumes)
		if (needs_exposing(record, intent))
			return workload->exposed != EXPOSED_FULLY;
	return false;
}

bool exposure_must_be_withdrawn(const struct workload *workload)
{
	const struct workload_record *record = workload_record(workload);
	ARRAY_FOR_EACH(const struct mount_intent, intent, record->volumes)
		if (intent->plugin && leaves_traces(record, intent))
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
			return intent->plugin && leaves_traces(record, intent);
	return false;
}

bool exposure_find_unrecorded(struct workloads *workloads, GError **error)
{
	g_autofree char *top = g_build_filename(workloads->host->root, EXPOSED_NAME, NULL);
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
	if (!intent->ownership.sub_path && !gets_own_device(intent))
		return mounter_path(workloads->mounter, &user, intent);

	g_autofree char *directory =
		expose_directory(workloads->host->root, record->uid, intent->name);
	return g_build_filename(directory, intent->block ? EXPOSE_DEVICE_NAME : EXPOSE_VIEW_NAME,
				NULL);
}

static void fill_order(struct expose_order *order, const struct workload *workload)
{
	const struct workloads *workloads = workload->workloads;
	const struct workload_record *record = workload_record(workload);
	struct mount_user user = workload_user(record);
	order->root = g_strdup(workloads->host->root);
	order->withdraw = record->releasing;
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
			.mount_path = host_path(record, intent),
			.binds_once = record->holder.type == HOLDER_BIND,
		};
		schema_list_add(&order->volumes, schema_copy(&exposure_schema, &exposure));
	}
	STRV_FOR_EACH(volume, order->withdraw ? workload->unrecorded : NULL) {
		g_autofree char *directory = expose_directory(order->root, record->uid, volume);
		struct exposure exposure = {(char *)volume, directory};
		schema_list_add(&order->volumes, schema_copy(&exposure_schema, &exposure));
	}
}

static void on_helper_done(const GError *error, void *data)
{
	struct workload *workload = data;
	workload->helper = NULL;
	if (!error)
		workload->exposed = workload->withdrawing ? EXPOSED_NOT : EXPOSED_FULLY;
	g_clear_error(&workload->exposure_refusal);
	if (error_is(error, ERROR_REFUSED) && !workload->withdrawing)
		workload->exposure_refusal = g_error_copy(error);

	/* It is no failure that we killed it. */
	bool unwanted = !workload->withdrawing &&
			(workload->holder == HOLDER_ENDED || workload_record(workload)->releasing);
	work_end(g_steal_pointer(&workload->helper_work), unwanted ? NULL : error);
	binds_note_change(workload);
	workload_notify(workload->workloads, workload->key);
}

void exposure_take_step(struct workload *workload, struct work *work)
{
	static const struct work_step adding = {
		"volume set-up", .hint = "a first fsGroup takes long on a large volume"};
	static const struct work_step undoing = {
		"unbinding", .hint = "close what is open there; `fuser -vm PATH` lists it",
		.longest_retry_ms = EXPOSURE_LONGEST_RETRY_MS};
	workload->withdrawing = workload_record(workload)->releasing;
	if (!work_begin(work, workload->withdrawing ? &undoing : &adding))
		return;

	struct expose_order order = {0};
	fill_order(&order, workload);
	g_autoptr(GError) error = NULL;
	workload->exposed = EXPOSED_PERHAPS;
	workload->helper_work = work;
	workload->helper = helper_start(workload->workloads->host->loop, &order, on_helper_done,
					workload, &error);
	schema_clear(&expose_order_schema, &order);
	if (!workload->helper)
		on_helper_done(error, workload);
}

void exposure_interrupt(struct workload *workload)
{
	if (workload->helper && !workload->withdrawing)
		helper_kill(workload->helper);
}
