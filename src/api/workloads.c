/* The routes of workloads. A workload is this host's own, and neither its release nor the renewal
 * of its TTL may wait for etcd. */
#include "api/route.h"
#include "api/volumes/copies.h"
#include "base/error.h"
#include "base/json.h"
#include "engine/shares.h"
#include "view/workload.h"
#include "workload/acquire_checked.h"

#define WORKLOADS "/v1/namespaces/{namespace}/workloads"

static const char **keys(const struct api_call *call, const char *prefix)
{
	const char **all = workloads_keys(call->sources->workloads), **kept = all;
	for (const char **key = all; *key; key++)
		if (g_str_has_prefix(*key, prefix))
			*kept++ = *key;
	*kept = NULL;
	return all;
}

static bool find(const struct api_call *call, GError **error)
{
	return workloads_get(call->sources->workloads, call->key) ||
	       error_set(error, ERROR_NOT_FOUND, "there is no workload \"%s\" in namespace %s",
			 call->name, call->namespace);
}

static json_t *view(const struct api_call *call, const char *key)
{
	g_auto(GStrv) containers = shares_containers(call->sources->shares, key);
	return view_workload(call->sources->workloads, call->sources->mounter,
			     call->sources->devices, key, containers);
}

/* Whatever has this holder is released when no container has its volume. */
static bool check_holder(const struct workload_spec *spec, GError **error)
{
	return spec->holder.type != HOLDER_ENGINE ||
	       error_set(error, ERROR_INVALID,
			 "only a container engine's mount makes a holder of type engine");
}

static bool put_workload(const struct api_call *call, GError **error)
{
	struct acquire_request acquire = {call->namespace, call->name,
					  .peer = http_peer(call->request)->pid, .wait = true,
					  .deadline_ms = call->deadline_ms};
	struct workload_spec *spec = NULL;
	struct operation *operation = NULL;
	json_auto_t *body = api_read_json(call->request, error);
	json_auto_t *copies = api_take_copy_wants(body);
	if (body && api_read_flag(call->request, "wait", &acquire.wait, error) &&
	    (acquire.spec = spec = schema_decode(&workload_spec_schema, body, error)) &&
	    check_holder(spec, error) && workload_spec_check(spec, error))
		operation = copies ? api_acquire_copies(call, &acquire, copies, error)
				   : workload_acquire_checked(call->sources->workloads, &acquire,
							      error);
	schema_free(&workload_spec_schema, spec);
	return api_await(call, operation, api_render_object);
}

static struct operation *release(const struct api_call *call, GError **error)
{
	struct release_request request = {call->key, .wait = true, .deadline_ms = call->deadline_ms,
					  .check = shares_check_release,
					  .check_data = call->sources->shares};
	if (!api_read_flag(call->request, "wait", &request.wait, error) ||
	    !api_read_flag(call->request, "force", &request.force, error))
		return NULL;
	return workload_release(call->sources->workloads, &request);
}

static json_t *render_release(const struct api_call *call, const struct operation_result *result,
			      GError **error)
{
	return json_pack("{s:b,s:s*,s:o*}", "released", result->changed, "hint", result->hint,
			 "skipped", result->skipped ? json_from_strv(result->skipped) : NULL);
}

static bool shut_down(const struct api_call *call, GError **error)
{
	return api_await(call, workloads_shut_down(call->sources->workloads, call->deadline_ms),
			 NULL);
}

static const struct api_route routes[] = {
	{"PUT", WORKLOADS "/{name}" API_WAITS, put_workload, API_READS_CATALOG_IF_NEW},
	{"POST", WORKLOADS "/{name}/found-empty", api_note_empty, API_READS_CATALOG},
	{"POST", WORKLOADS "/{name}/commit?timeout&deregister", api_commit_workload,
	 API_READS_CATALOG},
	{"POST", "/v1/shutdown?timeout", shut_down},
	{NULL},
};

const struct api_kind api_workload_kind = {
	.noun = "workload",
	.collection = WORKLOADS,
	.flags = API_PUBLISHABLE,
	.keys = keys,
	.find = find,
	.view = view,
	.remove = release,
	.render_removal = render_release,
	.remove_query = API_WAITS "&force",
	.routes = routes,
};
