/* The routes of nodes. */
#include "cluster/nodes.h"
#include "api/route.h"
#include "base/error.h"
#include "catalog/node_description.h"
#include "os/clock.h"
#include "view/node.h"
#include "volume/nodes.h"

/* How long a read waits for the catalog: enough for a daemon that has only just started. */
#define READ_TIMEOUT_MS 3000

static struct operation *await_catalog(const struct api_call *call, GError **error)
{
	return catalog_await(call->sources->catalog, clock_now_ms() + READ_TIMEOUT_MS);
}

static json_t *list(const struct api_call *call)
{
	return view_nodes(call->sources->catalog);
}

static bool find(const struct api_call *call, GError **error)
{
	struct node_status status;
	if (!cluster_node_status(call->sources->catalog->cluster, call->name, &status, error))
		return false;
	g_strfreev(status.leads);
	return true;
}

static json_t *view(const struct api_call *call, const char *key)
{
	return view_node(call->sources->catalog, key, NULL);
}

static json_t *render(const struct api_call *call, const struct operation_result *result,
		      GError **error)
{
	return view_node(call->sources->catalog, call->name, error);
}

static struct operation *remove_node(const struct api_call *call, GError **error)
{
	return node_remove(call->sources->catalog, call->name, call->deadline_ms);
}

static bool fence(const struct api_call *call, GError **error)
{
	return api_await(call, node_fence(call->sources->catalog, call->name, call->deadline_ms),
			 render);
}

static bool unfence(const struct api_call *call, GError **error)
{
	return api_await(call, node_unfence(call->sources->catalog, call->name, call->deadline_ms),
			 render);
}

static bool label(const struct api_call *call, GError **error)
{
	static const char *const settable[] = {"labels", "providerID", "addresses", NULL};
	json_auto_t *patch = api_read_json(call->request, error);
	if (!patch)
		return false;

	const char *key;
	json_t *value;
	json_object_foreach(patch, key, value)
		if (!g_strv_contains(settable, key))
			return error_set(
				error, ERROR_INVALID,
				"unknown field \"%s\"; a node has labels, providerID and addresses",
				key);
	if (!json_is_object(patch))
		return error_set(error, ERROR_INVALID, "the body must be an object");
	return api_await(
		call, node_describe(call->sources->catalog, call->name, patch, call->deadline_ms),
		render);
}

static const struct api_route routes[] = {
	{"POST", "/v1/nodes/{name}/label?timeout", label, API_READS_CATALOG},
	{"POST", "/v1/nodes/{name}/fence" API_WAITS, fence, API_READS_CATALOG},
	{"POST", "/v1/nodes/{name}/unfence?timeout", unfence, API_READS_CATALOG},
	{NULL},
};

const struct api_kind api_node_kind = {
	.noun = "node",
	.collection = "/v1/nodes",
	.flags = API_READS_CATALOG | API_PUBLISHABLE,
	.list = list,
	.find = find,
	.view = view,
	.before_read = await_catalog,
	.remove = remove_node,
	.remove_query = "?timeout",
	.routes = routes,
};
