/* The routes of snapshots. */
#include "api/volumes/volumes.h"
#include "view/snapshot.h"
#include "volume/snapshot/register.h"
#include "volume/snapshot/request.h"

#define SNAPSHOTS "/v1/namespaces/{namespace}/snapshots"

static const char **keys(const struct api_call *call, const char *prefix)
{
	return table_keys(call->sources->catalog->snapshots, prefix);
}

static bool find(const struct api_call *call, GError **error)
{
	return snapshot_find(call->sources->catalog, call->key, error);
}

static json_t *view(const struct api_call *call, const char *key)
{
	return view_snapshot(call->sources->volumes, key);
}

static bool register_snapshot(const struct api_call *call, const json_t *body, bool dry_run,
			      GError **error)
{
	const struct volume_service *service = call->sources->volumes;
	struct snapshot_registration *asked =
		schema_decode(&snapshot_registration_schema, body, error);
	bool is_valid = asked && snapshot_registration_check(asked, call->namespace, error);
	const struct snapshot *snapshot = snapshot_find(service->catalog, call->key, NULL);
	if (is_valid && !dry_run)
		api_await(call,
			  snapshot_register(service, call->namespace, call->name, asked,
					    call->deadline_ms),
			  api_render_object);
	else if (is_valid && !snapshot)
		api_reply(call, json_object());
	else if (is_valid && snapshot_registration_matches(service, snapshot, asked, error))
		api_reply(call, view(call, call->key));
	schema_free(&snapshot_registration_schema, asked);
	return !*error;
}

static bool put_snapshot(const struct api_call *call, GError **error)
{
	const struct volume_service *service = call->sources->volumes;
	bool dry_run;
	enum spec_scope scope;
	if (!api_read_put_flags(call, &dry_run, &scope, error))
		return false;
	json_auto_t *body = api_read_json(call->request, error);
	if (!body)
		return false;
	/* The two forms of the request have different fields, and a null one counts as absent. */
	const char *key;
	json_t *member;
	void *next;
	json_object_foreach_safe(body, next, key, member) {
		if (json_is_null(member))
			json_object_del(body, key);
	}
	struct holder_ref holder;
	if (!api_take_holder(call, body, &holder, error))
		return false;
	if (json_object_get(body, "handle"))
		return register_snapshot(call, body, dry_run, error);

	struct snapshot_spec *spec = schema_decode(&snapshot_spec_schema, body, error);
	if (spec && holder.uid)
		spec->holder = schema_copy(&holder_ref_schema, &holder);
	bool is_valid = spec && snapshot_spec_check(spec, error);
	const struct snapshot *snapshot = snapshot_find(service->catalog, call->key, NULL);
	if (is_valid && !dry_run)
		api_await(call,
			  snapshot_put(service, call->namespace, call->name, spec, scope,
				       call->deadline_ms),
			  api_render_object);
	else if (is_valid && !snapshot)
		api_reply(call, json_object());
	else if (is_valid && snapshot_check_put(service->catalog, snapshot, spec, scope, error))
		api_reply(call, view(call, call->key));
	schema_free(&snapshot_spec_schema, spec);
	return !*error;
}

static struct operation *remove_snapshot(const struct api_call *call, GError **error)
{
	enum volume_removal how;
	if (!api_read_removal(call, &how, error))
		return NULL;
	return snapshot_remove(call->sources->volumes, call->key, http_query(call->request, "uid"),
			       how, call->deadline_ms);
}

static bool deregister(const struct api_call *call, GError **error)
{
	const char *uid = http_query(call->request, "uid");
	return api_await(call,
			 snapshot_remove(call->sources->volumes, call->key, uid, VOLUME_DEREGISTER,
					 call->deadline_ms),
			 api_render_hint);
}

static const struct api_route routes[] = {
	{"PUT", SNAPSHOTS "/{name}" API_WAITS "&dryRun&complete", put_snapshot, API_READS_CATALOG},
	{"POST", SNAPSHOTS "/{name}/deregister" API_WAITS "&uid", deregister, API_READS_CATALOG},
	{NULL},
};

const struct api_kind api_snapshot_kind = {
	.noun = "snapshot",
	.collection = SNAPSHOTS,
	.flags = API_READS_CATALOG | API_PUBLISHABLE,
	.keys = keys,
	.find = find,
	.view = view,
	.remove = remove_snapshot,
	.render_removal = api_render_hint,
	.remove_query = API_WAITS "&force&uid",
	.routes = routes,
};
