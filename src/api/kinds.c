/* The table of kinds, and the list, get and delete that each of them has. */
#include <string.h>

#include "api/route.h"
#include "base/each.h"
#include "base/json.h"

static const struct api_kind *const kinds[] = {
	&api_volume_kind,
	&api_snapshot_kind,
	&api_schedule_kind,
	&api_secret_kind,
	&api_storage_class_kind,
	&api_snapshot_class_kind,
	&api_workload_kind,
	&api_node_kind,
	&api_plugin_kind,
	&api_device_class_kind,
	&api_device_taint_rule_kind,
	&api_claim_template_kind,
	&api_resource_claim_kind,
	&api_config_map_kind,
	&api_attributes_class_kind,
};

static json_t *view(const struct api_call *call, const char *key,
		    const struct operation_result *result)
{
	json_t *json = call->kind->view(call, key);
	if (call->kind->add_to_view)
		call->kind->add_to_view(call, key, result, json);
	return json;
}

static json_t *render_read(const struct api_call *call, const struct operation_result *result,
			   GError **error)
{
	const struct api_kind *kind = call->kind;
	if ((kind->flags & API_READS_CATALOG) &&
	    !catalog_can_be_read(call->sources->catalog, error))
		return NULL;
	if (call->name)
		return kind->find(call, error) ? view(call, call->key, result) : NULL;
	if (kind->list)
		return kind->list(call);

	json_t *objects = json_array();
	g_autofree const char **keys = kind->keys(call, call->key);
	STRV_FOR_EACH(key, keys)
		json_array_append_new(objects, view(call, key, result));
	return objects;
}

static bool list_or_get(const struct api_call *call, GError **error)
{
	struct operation *operation =
		call->kind->before_read ? call->kind->before_read(call, error) : NULL;
	if (operation)
		return api_await(call, operation, render_read);
	return !*error && api_reply(call, render_read(call, NULL, error));
}

static bool delete_object(const struct api_call *call, GError **error)
{
	return api_await(call, call->kind->remove(call, error), call->kind->render_removal);
}

json_t *api_render_object(const struct api_call *call, const struct operation_result *result,
			  GError **error)
{
	json_t *json = call->kind->view(call, call->key);
	if (result && result->hint)
		json_object_set_new(json, "hint", json_text(result->hint));
	return json;
}

static void add_routes(struct api *api, const struct api_route *routes, const struct api_kind *kind)
{
	for (const struct api_route *route = routes; route->method; route++)
		api_add_route(api, route, kind);
}

static void add_kind(struct api *api, const struct api_kind *kind)
{
	g_autofree char *list = g_strconcat(kind->collection, kind->read_query, NULL);
	g_autofree char *get = g_strconcat(kind->collection, "/{name}", kind->read_query, NULL);
	g_autofree char *removal =
		g_strconcat(kind->collection, "/{name}", kind->remove_query ?: API_WAITS, NULL);
	const struct api_route routes[] = {
		{"GET", list, list_or_get, kind->flags | kind->list_flags},
		{"GET", get, list_or_get, kind->flags},
		{"DELETE", removal, delete_object, kind->flags & API_READS_CATALOG},
		{NULL},
	};
	add_routes(api, routes, kind);
	add_routes(api, kind->routes, kind);
}

/* Without a namespace a call's key is empty, and every key starts with that. */
static void add_list_of_all_namespaces(struct api *api, const struct api_kind *kind)
{
	g_autofree char *list =
		g_strconcat("/v1", strrchr(kind->collection, '/'), kind->read_query, NULL);
	api_add_route(api,
		      &(struct api_route){"GET", list, list_or_get, kind->flags | kind->list_flags},
		      kind);
}

void api_add_kinds(struct api *api)
{
	add_routes(api, api_status_routes, NULL);
	add_routes(api, api_event_routes, NULL);
	add_routes(api, api_backup_routes, NULL);
	add_routes(api, api_device_routes, NULL);
	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
		add_kind(api, kinds[i]);
	add_list_of_all_namespaces(api, &api_volume_kind);
	add_list_of_all_namespaces(api, &api_snapshot_kind);
	add_list_of_all_namespaces(api, &api_schedule_kind);
	add_list_of_all_namespaces(api, &api_workload_kind);
	add_routes(api, api_persistent_volume_routes, &api_volume_kind);
	add_routes(api, api_restic_routes, &api_secret_kind);
	add_routes(api, api_backend_routes, &api_plugin_kind);
}
