#include "device/drivers/device_plugin.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/strmap.h"
#include "base/text.h"
#include "cdi/gpu.h"
#include "cdi/name.h"
#include "device/specs.h"
#include "os/log.h"
#include "proto/deviceplugin.pb-c.h"

#define SERVICE "/" DEVICE_PLUGIN_VERSION ".DevicePlugin/"
#define ID_MAX_BYTES 253

static const char *choose_version(const char *name, const char *const *versions, void *data,
				  GError **error)
{
	if (!driver_is_device_plugin(name))
		return error_set(error, ERROR_INVALID,
				 "the name of a resource has a domain, as in example.com/gpu");
	if (!strv_contains((char *const *)versions, DEVICE_PLUGIN_VERSION))
		return error_set(error, ERROR_UNSUPPORTED,
				 "berth speaks only version " DEVICE_PLUGIN_VERSION
				 " with device plugins");
	return DEVICE_PLUGIN_VERSION;
}

const struct registration_handler device_plugin_registration_handler = {
	.kind = "DevicePlugin",
	.types = PLUGIN_BIT(PLUGIN_DEVICE),
	.choose_version = choose_version,
};

/*
 * Preparing
 */

static void on_spec_changed(const GError *error, void *data)
{
	struct driver_call *call = data;
	call->done(call, error ? STEP_FAILED : STEP_DONE, error);
}

static struct own_spec *spec_for(const struct driver_call *call)
{
	return specs_answer(call->specs, call->driver, call->claim->meta.uid);
}

static void write_answer(struct driver_call *call)
{
	const struct prepared_device *device = call->answer.devices->pdata[0];
	if (device->edits)
		specs_write_edits(call->specs, spec_for(call), device->edits, on_spec_changed,
				  call);
	else
		call->done(call, STEP_DONE, NULL);
}

static struct cdi_edits *read_edits(const Deviceplugin__Answer *answer)
{
	struct cdi_edits *edits = g_new0(struct cdi_edits, 1);
	for (size_t i = 0; i < answer->n_envs; i++) {
		g_autofree char *variable =
			g_strconcat(answer->envs[i]->key, "=", answer->envs[i]->value, NULL);
		strv_append(&edits->env, variable);
	}
	for (size_t i = 0; i < answer->n_mounts; i++) {
		const Deviceplugin__Mount *given = answer->mounts[i];
		const struct cdi_mount mount = {
			.host_path = given->host_path,
			.container_path = given->container_path,
			.options = (char *[]){"rbind", given->read_only ? "ro" : "rw", NULL},
		};
		schema_list_add(&edits->mounts, schema_copy(&cdi_mount_schema, &mount));
	}
	for (size_t i = 0; i < answer->n_devices; i++) {
		const Deviceplugin__DeviceNode *given = answer->devices[i];
		const struct cdi_device_node node = {
			.path = *given->container_path ? given->container_path : given->host_path,
			.host_path = given->host_path,
			.permissions = given->permissions,
		};
		schema_list_add(&edits->device_nodes, schema_copy(&cdi_device_node_schema, &node));
	}
	return edits;
}

/* NVIDIA's plugin can be given another prefix, and then still puts its own name after it. */
static bool annotation_has_cdi_names(const char *key, char *const *items)
{
	if (g_str_has_prefix(key, "cdi.k8s.io/"))
		return true;
	return (strstr(key, ".cdi.k8s.io/") || strstr(key, "nvidia-device-plugin_")) && items[0] &&
	       cdi_name_is_qualified(items[0]);
}

static void add_name_once(char ***names, const char *name)
{
	g_autofree char *valid = g_utf8_make_valid(name, -1);
	if (!strv_contains(*names, valid))
		strv_append(names, valid);
}

/* A plugin names CDI devices in a field, in annotations, or by asking a vendor's container runtime
 * for GPUs. That last is needed only if nothing else in the answer gives a device. */
static char **read_cdi_names(const Deviceplugin__Answer *answer, struct cdi_edits *edits)
{
	char **names = NULL;
	for (size_t i = 0; i < answer->n_cdi_devices; i++)
		add_name_once(&names, answer->cdi_devices[i]->name);
	for (size_t i = 0; i < answer->n_annotations; i++) {
		g_auto(GStrv) items =
			g_strsplit(answer->annotations[i]->value, ",", DRIVER_ANSWER_MAX_ITEMS);
		if (!annotation_has_cdi_names(answer->annotations[i]->key, items))
			continue;
		for (size_t j = 0; items[j] && strv_length(names) <= DRIVER_ANSWER_MAX_ITEMS; j++)
			add_name_once(&names, items[j]);
	}
	return names || answer->n_devices > 0 ? names : gpu_take_runtime_request(edits);
}

static struct prepared_device *read_answer(const struct driver_call *call,
					   const Deviceplugin__Answer *answer)
{
	struct prepared_device *device = g_new0(struct prepared_device, 1);
	ARRAY_FOR_EACH(struct allocated_device, result, call->claim->allocation->results) {
		g_autofree char *request =
			g_strndup(result->request, strcspn(result->request, "/"));
		if (g_str_equal(result->driver, call->driver) &&
		    !strv_contains(device->requests, request))
			strv_append(&device->requests, request);
	}

	struct cdi_edits *edits = read_edits(answer);
	g_auto(GStrv) names = read_cdi_names(answer, edits);
	if (!cdi_edits_are_empty(edits)) {
		struct own_spec *spec = spec_for(call);
		g_autofree char *name = own_spec_name(spec);
		strv_append(&device->cdi_names, name);
		device->edits = schema_encode(&cdi_edits_schema, edits);
		own_spec_free(spec);
	}
	cdi_edits_free(edits);

	STRV_FOR_EACH(name, names)
		strv_append(&device->cdi_names, name);
	for (size_t i = 0; i < answer->n_annotations; i++) {
		g_autofree char *key = g_utf8_make_valid(answer->annotations[i]->key, -1);
		strmap_set(&device->annotations, key, answer->annotations[i]->value);
	}
	return device;
}

/* Free the vector of IDs, but not the IDs. */
static Deviceplugin__Ids ids_of(const struct driver_call *call)
{
	const GPtrArray *results = call->claim->allocation->results;
	Deviceplugin__Ids ids = DEVICEPLUGIN__IDS__INIT;
	ids.ids = g_new(char *, schema_list_length(results));
	ARRAY_FOR_EACH(struct allocated_device, result, results)
		if (g_str_equal(result->driver, call->driver))
			ids.ids[ids.n_ids++] = result->device;
	return ids;
}

static void on_pre_started(const struct rpc_result *result, void *data)
{
	if (driver_call_reply(data, result))
		write_answer(data);
}

static void on_allocated(const struct rpc_result *result, void *data)
{
	struct driver_call *call = data;
	const Deviceplugin__AllocateReply *reply = driver_call_reply(call, result);
	if (!reply)
		return;
	if (reply->n_containers != 1) {
		driver_call_fail(call, "the reply does not have exactly one answer");
		return;
	}
	const Deviceplugin__Answer *answer = reply->containers[0];
	if (answer->n_envs + answer->n_mounts + answer->n_devices + answer->n_annotations +
		    answer->n_cdi_devices >
	    DRIVER_ANSWER_MAX_ITEMS) {
		driver_call_fail(call, DRIVER_ANSWER_TOO_LARGE);
		return;
	}
	struct prepared_device *device = read_answer(call, answer);
	schema_list_add(&call->answer.devices, device);
	if (strv_length(device->cdi_names) > DRIVER_ANSWER_MAX_ITEMS) {
		driver_call_fail(call, DRIVER_ANSWER_TOO_LARGE);
		return;
	}
	if (!call->pre_start) {
		write_answer(call);
		return;
	}
	Deviceplugin__Ids ids = ids_of(call);
	driver_call_send(call, SERVICE "PreStartContainer", &ids, &deviceplugin__empty__descriptor,
			 on_pre_started);
	g_free(ids.ids);
}

void device_plugin_prepare(struct driver_call *call)
{
	if (schema_list_length(call->answer.devices) > 0) {
		write_answer(call);
		return;
	}
	Deviceplugin__Ids ids = ids_of(call);
	Deviceplugin__IdLists request = DEVICEPLUGIN__ID_LISTS__INIT;
	request.n_containers = 1;
	request.containers = (Deviceplugin__Ids *[]){&ids};
	driver_call_send(call, SERVICE "Allocate", &request,
			 &deviceplugin__allocate_reply__descriptor, on_allocated);
	g_free(ids.ids);
}

void device_plugin_unprepare(struct driver_call *call)
{
	specs_remove(call->specs, spec_for(call), on_spec_changed, call);
}

/*
 * Asking
 */

struct rpc_call *device_plugin_get_options(struct rpc_channel *channel, rpc_done_fn *done,
					   void *data)
{
	Deviceplugin__Empty empty = DEVICEPLUGIN__EMPTY__INIT;
	const struct rpc_request request = {SERVICE "GetDevicePluginOptions", &empty.base,
					    &deviceplugin__options__descriptor,
					    .timeout_ms = DEVICE_PLUGIN_QUERY_TIMEOUT_MS};
	return rpc_call_start(channel, &request, done, data);
}

struct device_plugin_options device_plugin_read_options(const void *reply)
{
	const Deviceplugin__Options *options = reply;
	return (struct device_plugin_options){options->pre_start_required, options->has_preference};
}

struct rpc_call *device_plugin_watch(struct rpc_channel *channel, rpc_message_fn *on_message,
				     rpc_done_fn *done, void *data)
{
	Deviceplugin__Empty empty = DEVICEPLUGIN__EMPTY__INIT;
	const struct rpc_request request = {SERVICE "ListAndWatch", &empty.base,
					    .reply_type = &deviceplugin__device_list__descriptor};
	return rpc_stream_start(channel, &request, on_message, done, data);
}

static bool is_usable_id(const char *id)
{
	g_autofree char *escaped = text_escape(id);
	return *id && strlen(id) <= ID_MAX_BYTES && g_str_equal(id, escaped);
}

static json_t *device_json(const Deviceplugin__Device *device)
{
	json_t *json = json_pack("{ss}", "name", device->id);
	if (device->topology && device->topology->n_nodes == 1)
		json_object_set_new(json, "attributes",
				    json_pack("{s{sI}}", "resource.kubernetes.io/numaNode", "int",
					      (json_int_t)device->topology->nodes[0]->id));
	return json;
}

json_t *device_plugin_read_list(const void *message, const char *driver, const char *node,
				GHashTable **health)
{
	const Deviceplugin__DeviceList *list = message;
	json_t *devices = json_array();
	*health = health_list_new();
	for (size_t i = 0; i < list->n_devices; i++) {
		const Deviceplugin__Device *device = list->devices[i];
		if (!is_usable_id(device->id))
			continue;
		bool healthy = g_str_equal(device->health, "Healthy");
		health_list_add(*health, node, device->id,
				&(struct health_report){healthy ? HEALTH_GOOD : HEALTH_BAD,
							INT64_MAX, NULL});
		json_array_append_new(devices, device_json(device));
	}
	if (json_array_size(devices) < list->n_devices)
		log_warning("ignoring devices whose IDs are empty, too long or not printable",
			    "plugin", driver);
	return json_pack("{s{sssss{sssi}so}}", "spec", "driver", driver, "nodeName", node, "pool",
			 "name", node, "resourceSliceCount", 1, "devices", devices);
}

void device_plugin_ask(struct rpc_channel *channel, const struct question *question,
		       rpc_done_fn *done, void *data)
{
	Deviceplugin__Question container = DEVICEPLUGIN__QUESTION__INIT;
	container.available = question->available;
	container.n_available = strv_length(question->available);
	container.count = (int32_t)question->count;
	Deviceplugin__PreferenceRequest message = DEVICEPLUGIN__PREFERENCE_REQUEST__INIT;
	message.n_containers = 1;
	message.containers = (Deviceplugin__Question *[]){&container};
	const struct rpc_request request = {SERVICE "GetPreferredAllocation", &message.base,
					    &deviceplugin__id_lists__descriptor,
					    .timeout_ms = DEVICE_PLUGIN_QUERY_TIMEOUT_MS};
	rpc_call_start(channel, &request, done, data);
}

void device_plugin_read_preference(const void *reply, const char *driver, GHashTable **preferred)
{
	const Deviceplugin__IdLists *lists = reply;
	const Deviceplugin__Ids *ids = lists->n_containers > 0 ? lists->containers[0] : NULL;
	for (size_t i = 0; ids && i < MIN(ids->n_ids, REQUEST_MAX_DEVICES); i++) {
		g_autofree char *key = request_set_preference_key(driver, ids->ids[i]);
		strmap_set(preferred, key, "preferred");
	}
}
