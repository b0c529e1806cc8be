/* Mount and Unmount. */
#include "engine/call.h"

#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/json.h"
#include "base/name.h"
#include "base/text.h"
#include "engine/plan.h"

#define MOUNT_ID_MAX_BYTES 128
#define STORE_TIMEOUT_MS 5000
/* Within Podman's default of five seconds. The release goes on afterwards. */
#define UNMOUNT_PATIENCE_MS 2000

static const char *id_of(const struct call *call)
{
	return json_get_string(call->body, "ID");
}

/* The name of the call's workload. */
static char *identify(struct call *call, GError **error)
{
	const char *id = id_of(call);
	if (text_is_empty(id) || strlen(id) > MOUNT_ID_MAX_BYTES)
		return error_set(error, ERROR_INVALID, "volume %s: ID must have from 1 to %d bytes",
				 call->volume, MOUNT_ID_MAX_BYTES);

	char *name = share_workload_name(call->volume, mount_id_is_podmans(id),
					 http_peer(call->request)->uid);
	call->share_key = name_join(DEFAULT_NAMESPACE, name);
	return name;
}

static bool is_stored(void *data)
{
	const struct call *call = data;
	return shares_is_stored(call->setup->shares, call->share_key);
}

static void on_mount_stored(bool met, void *data)
{
	struct call *call = data;
	struct workloads *workloads = call->setup->workloads;
	const struct workload_record *record = workloads_get(workloads, call->share_key);
	if (!met || !record || record->releasing) {
		g_autoptr(GError) error =
			error_new(ERROR_FAILED, "volume %s: %s", call->volume,
				  met ? "it has been released" : "the store is not answering");
		return engine_call_fail(call, error);
	}
	g_autofree char *path = workloads_path(workloads, record, record->volumes->pdata[0]);
	engine_call_succeed(call, json_pack("{so}", "Mountpoint", json_text(path)));
}

static void count_mount(struct call *call)
{
	struct shares *shares = call->setup->shares;
	g_autoptr(GError) error = NULL;
	if (!shares_count_mount(shares, call->share_key, id_of(call), &error))
		return engine_call_fail(call, error);
	call->waiter = shares_wait(shares, call->share_key, clock_now_ms() + STORE_TIMEOUT_MS,
				   is_stored, on_mount_stored, call);
}

static struct operation *acquire(struct call *call, const char *name, GError **error)
{
	const struct volume *volume =
		catalog_find_volume(call->setup->desk->catalog, call->volume_key, error);
	if (!volume)
		return NULL;
	if (volume->spec.block)
		return error_set(error, ERROR_UNSUPPORTED,
				 "%s is a block volume, which a container engine cannot mount",
				 call->volume);

	/* The call does not say whether the container will write. */
	struct mount_intent intent = {(char *)call->volume,
				      csi_access_mode_is_read_only(volume->spec.access_mode)};
	g_autoptr(GPtrArray) intents = g_ptr_array_new();
	g_ptr_array_add(intents, &intent);
	struct acquire_request request = {
		.namespace = DEFAULT_NAMESPACE,
		.name = name,
		.spec = &(struct workload_spec){{HOLDER_ENGINE}, intents},
		.wait = true,
		.deadline_ms = clock_now_ms() + CALL_SLOW_TIMEOUT_MS,
	};
	return workload_acquire(call->setup->workloads, &request, error);
}

void engine_mount(struct http_request *request, void *setup)
{
	struct call *call = engine_call_new(setup, request, true);
	if (!call)
		return;

	g_autoptr(GError) error = NULL;
	g_autofree char *name = identify(call, &error);
	struct operation *operation = name ? acquire(call, name, &error) : NULL;
	if (!operation)
		return engine_call_fail(call, error);

	call->mounting = true;
	shares_begin_mount(call->setup->shares, call->share_key);
	engine_call_await(call, operation, count_mount);
}

static bool is_settled(void *data)
{
	const struct call *call = data;
	return shares_is_settled(call->setup->shares, call->share_key);
}

static void on_unmount_settled(bool met, void *call)
{
	engine_call_succeed(call, NULL);
}

/* It never fails for a volume or an ID that is unknown: Podman would keep its count for good. */
void engine_unmount(struct http_request *request, void *setup)
{
	struct call *call = engine_call_new(setup, request, true);
	if (!call)
		return;

	g_autoptr(GError) error = NULL;
	g_autofree char *name = identify(call, &error);
	if (!name)
		return engine_call_fail(call, error);

	struct shares *shares = call->setup->shares;
	shares_count_unmount(shares, call->share_key, id_of(call));
	call->waiter = shares_wait(shares, call->share_key, clock_now_ms() + UNMOUNT_PATIENCE_MS,
				   is_settled, on_unmount_settled, call);
}
