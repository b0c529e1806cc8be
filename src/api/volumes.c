#include "api/volumes.h"

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

#define VOLUMES "/v1/namespaces/{namespace}/volumes"

static json_t *claims_json(const struct volume *volume)
{
	json_t *claims = json_array();
	ARRAY_FOR_EACH(struct claim, claim, volume->claims)
		json_array_append_new(claims, json_pack("{s:s,s:s,s:s,s:s,s:s}", "workload",
							claim->workload, "uid", claim->uid, "node",
							claim->node, "mode",
							claim->read_only ? "read" : "write",
							"state", claim_state_names[claim->state]));
	return claims;
}

static json_t *attachments_json(const struct volume *volume)
{
	json_t *attachments = json_array();
	ARRAY_FOR_EACH(struct attachment, attachment, volume->attachments)
		if (!attachment->implicit)
			json_array_append_new(attachments,
					      json_pack("{s:s,s:s*,s:s,s:s*}", "node",
							attachment->node, "csiNodeId",
							attachment->csi_node_id, "state",
							attachment_state_names[attachment->state],
							"lastError", attachment->trouble.error));
	return attachments;
}

/* Mount options may hold credentials, so only their number is shown. */
static void add_settings(json_t *json, const struct volume *volume)
{
	const struct volume_spec *spec = &volume->spec;
	json_t *topology = json_array();
	ARRAY_FOR_EACH(GHashTable, segments, volume->topology)
		json_array_append_new(topology, json_from_strmap(segments));
	json_object_update_new(
		json,
		json_pack("{s:s,s:b,s:s*,s:i,s:o,s:o,s:o,s:o,s:o,s:s,s:s*}", "accessMode",
			  csi_access_mode_names[spec->access_mode], "block", spec->block, "fsType",
			  spec->fs_type, "mountOptionCount", (int)strv_length(spec->mount_options),
			  "parameters", json_from_strmap(spec->parameters), "mutableParameters",
			  json_from_strmap(spec->mutable_parameters), "context",
			  json_from_strmap(volume->context), "secrets",
			  json_from_strmap(spec->secrets), "topology", topology, "reclaimPolicy",
			  spec->reclaim_policy == RECLAIM_RETAIN ||
					  (volume->registered && !spec->reclaim_policy)
				  ? "retain"
				  : "delete",
			  "origin", spec->origin));
}

json_t *api_render_volume(const char *key, const struct operation_result *result, void *data)
{
	const struct volume_desk *desk = data;
	const struct volume *volume = catalog_volume(desk->catalog, key);
	bool unsettled = volume->state != VOLUME_READY && volume->state != VOLUME_FAILED;
	g_autofree char *waiting_for =
		unsettled ? volume_watcher_describe(desk->watcher, key) : NULL;
	json_t *json =
		json_pack("{s:s,s:s,s:s,s:s,s:s,s:I,s:s,s:b,s:s*,s:o,s:o,s:o,s:s*,s:o*}", "name",
			  volume->name, "namespace", volume->namespace, "uid", volume->uid,
			  "plugin", volume->spec.plugin, "handle", volume->handle ?: "",
			  "capacityBytes", (json_int_t)volume->capacity_bytes, "state",
			  volume_state_names[volume->state], "registered", volume->registered,
			  "host", volume->host, "createdAt", api_time(volume->created_ms), "claims",
			  claims_json(volume), "attachments", attachments_json(volume), "lastError",
			  volume->trouble.error, "waitingFor", json_text(waiting_for));
	add_settings(json, volume);
	return json;
}

static void list_volumes(struct http_request *request, void *data)
{
	const struct volume_desk *desk = data;
	g_autoptr(GError) error = NULL;
	g_autofree char *prefix = api_read_prefix(request, &error);
	if (!prefix || !catalog_can_be_read(desk->catalog, &error))
		return api_reply_error(request, error);

	json_t *volumes = json_array();
	g_autofree const char **keys = table_keys(desk->catalog->volumes, prefix);
	STRV_FOR_EACH(key, keys)
		json_array_append_new(volumes, api_render_volume(key, NULL, data));
	http_reply_json(request, 200, volumes);
}

static void get_volume(struct http_request *request, void *data)
{
	const struct volume_desk *desk = data;
	g_autoptr(GError) error = NULL;
	g_autofree char *key = api_read_key(request, "volume", &error);
	if (!key || !catalog_can_be_read(desk->catalog, &error) ||
	    !catalog_find_volume(desk->catalog, key, &error))
		return api_reply_error(request, error);
	http_reply_json(request, 200, api_render_volume(key, NULL, data));
}

/* Kubernetes' spellings of an access mode become CSI's. */
static bool respell_access_mode(json_t *body, GError **error)
{
	const char *name = json_get_string(body, "accessMode");
	enum csi_access_mode mode;
	if (!name)
		return true;
	if (!csi_access_mode_parse(name, &mode, error))
		return false;
	json_object_set_new(body, "accessMode", json_string(csi_access_mode_names[mode]));
	return true;
}

static struct volume_spec *read_spec(struct http_request *request, GError **error)
{
	json_auto_t *body = api_read_json(request, error);
	if (!body || !respell_access_mode(body, error))
		return NULL;

	struct volume_spec *spec = schema_decode(&volume_spec_schema, body, error);
	if (spec && !volume_spec_check(spec, http_param(request, "namespace"), error))
		schema_free(&volume_spec_schema, g_steal_pointer(&spec));
	return spec;
}

static void put_volume(struct http_request *request, void *desk)
{
	g_autoptr(GError) error = NULL;
	g_autofree char *key = api_read_key(request, "volume", &error);
	int64_t deadline_ms;
	struct volume_spec *spec;
	if (!key || !api_read_deadline(request, &deadline_ms, &error) ||
	    !(spec = read_spec(request, &error)))
		return api_reply_error(request, error);

	api_await(request,
		  volume_put(desk, http_param(request, "namespace"), http_param(request, "name"),
			     spec, deadline_ms),
		  key, api_render_volume, desk);
	schema_free(&volume_spec_schema, spec);
}

static void remove_volume(struct http_request *request, const struct volume_desk *desk, bool forget)
{
	g_autoptr(GError) error = NULL;
	g_autofree char *key = api_read_key(request, "volume", &error);
	int64_t deadline_ms;
	bool force = false;
	if (!key || !api_read_deadline(request, &deadline_ms, &error) ||
	    !api_read_flag(request, "force", &force, &error))
		return api_reply_error(request, error);

	enum volume_removal how = force ? VOLUME_DELETE_FORCED : VOLUME_DELETE;
	api_await(request, volume_remove(desk, key, forget ? VOLUME_DEREGISTER : how, deadline_ms),
		  key, NULL, NULL);
}

static void delete_volume(struct http_request *request, void *desk)
{
	remove_volume(request, desk, false);
}

static void deregister_volume(struct http_request *request, void *desk)
{
	remove_volume(request, desk, true);
}

static void add_to_status(json_t *status, void *data)
{
	const struct volume_desk *desk = data;
	json_object_set_new(status, "volumes", json_integer(table_size(desk->catalog->volumes)));
}

void api_add_volume_routes(struct api *api, struct volume_desk *desk)
{
	struct http_server *server = api_server(api);
	http_server_route(server, "GET", VOLUMES, list_volumes, desk);
	http_server_route(server, "GET", VOLUMES "/{name}", get_volume, desk);
	http_server_route(server, "PUT", VOLUMES "/{name}", put_volume, desk);
	http_server_route(server, "DELETE", VOLUMES "/{name}", delete_volume, desk);
	http_server_route(server, "POST", VOLUMES "/{name}/deregister", deregister_volume, desk);
	api_extend_status(api, add_to_status, desk);
}
