/* The routes that ask a plugin's controller about its storage: what volumes it has, and how much
 * room. */
#include "view/backend.h"
#include "api/volumes/volumes.h"
#include "base/each.h"
#include "base/error.h"
#include "request/example.h"
#include "volume/query.h"

/* Many backends refuse more, and a page must fit in one gRPC message. */
#define PAGE_ENTRIES 500

struct question {
	const struct catalog *catalog;
	struct http_request *request;
	char *plugin;
};

static bool ask(const struct api_call *call, struct query_request *query, query_done_fn *done)
{
	struct question question = {call->sources->catalog, call->request,
				    g_strdup(query->volume->spec.plugin)};
	query->deadline_ms = call->deadline_ms;
	query_start(call->sources->volumes->queries, query, done,
		    g_memdup2(&question, sizeof(question)));
	return true;
}

/* Takes the question, and the body if there is no error. */
static void answer(struct question *question, json_t *body, const GError *error)
{
	if (error) {
		g_autoptr(GError) named = g_error_copy(error);
		g_prefix_error(&named, "plugin %s: ", question->plugin);
		api_reply_error(question->request, named);
	} else {
		http_reply_json(question->request, 200, body);
	}
	g_free(question->plugin);
	g_free(question);
}

static void on_page(const struct csi_result *result, const GError *error, void *data)
{
	struct question *question = data;
	/* The token has expired, and the client is to start again. */
	if (error && result && result->code == RPC_ABORTED) {
		g_autoptr(GError) conflict = error_new(ERROR_CONFLICT, "%s", error->message);
		return answer(question, NULL, conflict);
	}
	if (error)
		return answer(question, NULL, error);

	json_t *volumes = json_array();
	ARRAY_FOR_EACH(struct csi_volume, volume, result->reply.volumes)
		json_array_append_new(
			volumes, view_backend_volume(question->catalog, question->plugin, volume));
	answer(question,
	       json_pack("{s:o,s:s*}", "volumes", volumes, "nextToken", result->reply.next_token),
	       NULL);
}

static void on_capacity(const struct csi_result *result, const GError *error, void *data)
{
	struct question *question = data;
	json_t *json = error ? NULL : schema_encode(&csi_capacity_schema, &result->reply.capacity);
	if (json)
		json_object_set_new(json, "plugin", json_string(question->plugin));
	answer(question, json, error);
}

static bool list_volumes(const struct api_call *call, GError **error)
{
	const struct volume example = {.spec.plugin = (char *)call->name};
	const char *token = http_query(call->request, "token");
	return plugin_name_check(PLUGIN_CSI_TYPES, call->name, error) &&
	       ask(call, &(struct query_request){CSI_LIST_VOLUMES, &example, token, PAGE_ENTRIES},
		   on_page);
}

static bool get_capacity(const struct api_call *call, GError **error)
{
	/* It takes the body that would create the volume, whose holder makes no difference here. */
	json_auto_t *body = api_read_json(call->request, error);
	json_object_del(body, "holder");
	struct volume_spec *spec = body ? volume_spec_read(body, call->namespace, error) : NULL;
	g_autoptr(volume_record) example =
		spec ? request_example_volume(call->sources->volumes, call->namespace, spec, error)
		     : NULL;
	schema_free(&volume_spec_schema, spec);
	return example &&
	       ask(call, &(struct query_request){CSI_GET_CAPACITY, example}, on_capacity);
}

const struct api_route api_backend_routes[] = {
	{"GET", "/v1/plugins/{name}/volumes?timeout&token", list_volumes},
	{"POST", "/v1/namespaces/{namespace}/capacity?timeout", get_capacity, API_READS_CATALOG},
	{NULL},
};
