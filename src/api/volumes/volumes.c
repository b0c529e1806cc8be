/* The routes of volumes. */
#include "api/volumes/volumes.h"
#include "api/volumes/copies.h"
#include "api/volumes/reports.h"
#include "base/error.h"
#include "base/json.h"
#include "base/name.h"
#include "request/references.h"
#include "request/settings.h"
#include "request/write_off.h"
#include "view/volume.h"
#include "volume/temporary/holders.h"
#include "workload/workloads.h"

struct change_body {
	int64_t size_bytes;
	GHashTable *parameters;
};

#define SCHEMA_TYPE struct change_body
static const struct schema expand_schema = SCHEMA({
	FIELD_SIZE("size", size_bytes, .required = true),
	FIELD_END,
});
static const struct schema modify_schema = SCHEMA({
	FIELD_MAP("mutableParameters", parameters, .required = true),
	FIELD_END,
});
#undef SCHEMA_TYPE

static bool find(const struct api_call *call, GError **error)
{
	return catalog_find_volume(call->sources->catalog, call->key, error);
}

static json_t *view(const struct api_call *call, const char *key)
{
	return view_volume(call->sources->volumes, key);
}

static struct operation *measure_if_asked(const struct api_call *call, GError **error)
{
	const struct api_sources *sources = call->sources;
	bool usage = false, containers = false, is_one = call->name;
	if (!api_read_flag(call->request, "usage", &usage, error) ||
	    !api_read_flag(call->request, "containers", &containers, error))
		return NULL;
	if (containers)
		return request_references(sources->volumes, sources->mounter, call->key, is_one,
					  usage);
	return usage ? request_measure(sources->volumes, sources->mounter, call->key, is_one)
		     : NULL;
}

bool api_take_holder(const struct api_call *call, json_t *body, struct holder_ref *holder,
		     GError **error)
{
	json_auto_t *name = json_incref(json_object_get(body, "holder"));
	json_object_del(body, "holder");
	*holder = (struct holder_ref){0};
	if (!name || json_is_null(name))
		return true;
	if (!json_is_string(name))
		return error_set(error, ERROR_INVALID, "holder: expected the name of a workload");
	if (json_get_string(body, "handle") || json_get_string(body, "workload"))
		return error_set(error, ERROR_INVALID,
				 "holder goes with neither handle nor workload");
	if (json_is_true(json_object_get(body, "protected")))
		return error_set(error, ERROR_INVALID,
				 "a volume that goes with its holder cannot be protected");
	if (!holders_identify(call->sources->volumes->holders, call->namespace,
			      json_string_value(name), holder, error))
		return false;
	g_autofree char *key = name_join(call->namespace, holder->workload);
	holder->workload = workloads_get(call->sources->workloads, key)->name;
	return true;
}

bool api_read_put_flags(const struct api_call *call, bool *dry_run, enum spec_scope *scope,
			GError **error)
{
	bool complete = false;
	*dry_run = false;
	if (!api_read_flag(call->request, "dryRun", dry_run, error) ||
	    !api_read_flag(call->request, "complete", &complete, error))
		return false;
	*scope = complete ? SPEC_COMPLETE : SPEC_PARTIAL;
	return !*dry_run || catalog_is_current(call->sources->catalog, error);
}

static bool put_volume(const struct api_call *call, GError **error)
{
	const struct volume_service *service = call->sources->volumes;
	bool dry_run;
	enum spec_scope scope;
	struct volume_spec *spec;
	struct holder_ref holder;
	json_auto_t *body = NULL;
	if (!api_read_put_flags(call, &dry_run, &scope, error) ||
	    !(body = api_read_json(call->request, error)) ||
	    !api_take_holder(call, body, &holder, error) ||
	    !(spec = volume_spec_read(body, call->namespace, error)))
		return false;

	if (!dry_run && http_peer(call->request))
		service->note_client(http_peer(call->request), service->data);
	const struct volume *volume = catalog_volume(service->catalog, call->key);
	if (!dry_run && holder.uid)
		api_await(call,
			  volume_put_held(service, call->namespace, call->name, spec, &holder, NULL,
					  call->deadline_ms),
			  api_render_object);
	else if (!dry_run)
		api_await(call,
			  scope == SPEC_COMPLETE ? volume_apply(service, call->namespace,
								call->name, spec, call->deadline_ms)
						 : volume_put(service, call->namespace, call->name,
							      spec, NULL, call->deadline_ms),
			  api_render_object);
	else if (!volume)
		api_reply(call, json_object());
	else if (volume_check_put(service, volume, spec, scope, error))
		api_reply(call, view(call, call->key));
	schema_free(&volume_spec_schema, spec);
	return !*error;
}

bool api_read_removal(const struct api_call *call, enum volume_removal *how, GError **error)
{
	bool force = false;
	bool is_valid = api_read_flag(call->request, "force", &force, error);
	*how = force ? VOLUME_DELETE_FORCED : VOLUME_DELETE;
	return is_valid;
}

json_t *api_render_hint(const struct api_call *call, const struct operation_result *result,
			GError **error)
{
	return json_pack("{s:s*}", "hint", result->hint);
}

static struct operation *remove_volume(const struct api_call *call, GError **error)
{
	enum volume_removal how;
	if (!api_read_removal(call, &how, error))
		return NULL;
	return volume_remove(call->sources->volumes, call->key, http_query(call->request, "uid"),
			     how, call->deadline_ms);
}

static bool deregister(const struct api_call *call, GError **error)
{
	const char *uid = http_query(call->request, "uid");
	return api_await(call,
			 volume_remove(call->sources->volumes, call->key, uid, VOLUME_DEREGISTER,
				       call->deadline_ms),
			 api_render_hint);
}

static bool expand(const struct api_call *call, GError **error)
{
	struct change_body *body = api_read_body(call->request, &expand_schema, error);
	struct operation *operation = body ? volume_expand(call->sources->volumes, call->key,
							   body->size_bytes, call->deadline_ms)
					   : NULL;
	schema_free(&expand_schema, body);
	return api_await(call, operation, api_render_object);
}

static bool modify(const struct api_call *call, GError **error)
{
	struct change_body *body = api_read_body(call->request, &modify_schema, error);
	struct operation *operation = body ? volume_modify(call->sources->volumes, call->key,
							   body->parameters, call->deadline_ms)
					   : NULL;
	schema_free(&modify_schema, body);
	return api_await(call, operation, api_render_object);
}

static bool change_settings(const struct api_call *call, GError **error)
{
	json_auto_t *patch = api_read_json(call->request, error);
	return patch && api_await(call,
				  request_settings(call->sources->volumes, call->key, patch,
						   call->deadline_ms, error),
				  api_render_object);
}

static json_t *render_changed(const struct api_call *call, const struct operation_result *result,
			      GError **error)
{
	return json_pack("{s:b}", "changed", result->changed);
}

static bool write_off(const struct api_call *call, GError **error)
{
	const struct api_sources *sources = call->sources;
	return api_await(
		call,
		request_write_off(sources->catalog, sources->mounter, call->key, call->deadline_ms),
		render_changed);
}

static const struct api_route routes[] = {
	{"PUT", API_VOLUMES "/{name}" API_WAITS "&dryRun&complete", put_volume, API_READS_CATALOG},
	{"POST", API_VOLUMES "/{name}/deregister" API_WAITS "&uid", deregister, API_READS_CATALOG},
	{"POST", API_VOLUMES "/{name}/expand" API_WAITS, expand, API_READS_CATALOG},
	{"POST", API_VOLUMES "/{name}/modify" API_WAITS, modify, API_READS_CATALOG},
	{"POST", API_VOLUMES "/{name}/settings" API_WAITS, change_settings, API_READS_CATALOG},
	{"POST", API_VOLUMES "/{name}/rename?timeout", api_rename_volume, API_READS_CATALOG},
	{"POST", API_VOLUMES "/{name}/revert?timeout", api_revert_volume, API_READS_CATALOG},
	{"POST", API_VOLUMES "/{name}/write-off" API_WAITS, write_off, API_READS_CATALOG},
	{NULL},
};

const struct api_kind api_volume_kind = {
	.noun = "volume",
	.collection = API_VOLUMES,
	.flags = API_READS_CATALOG | API_PUBLISHABLE,
	.list = api_list_volumes,
	.find = find,
	.view = view,
	.before_read = measure_if_asked,
	.add_to_view = api_add_volume_report,
	.read_query = "?usage&containers",
	.remove = remove_volume,
	.render_removal = api_render_hint,
	.remove_query = API_WAITS "&force&uid",
	.routes = routes,
};
