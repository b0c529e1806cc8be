#include "api/custom.h"

#include "api/route.h"
#include "base/error.h"
#include "base/text.h"
#include "object/custom/definitions.h"
#include "object/served/change.h"
#include "object/served/metadata.h"

#define CLUSTER_PATH "/v1/custom-resources/{resource}"
#define NAMESPACED_PATH "/v1/namespaces/{namespace}/custom-resources/{resource}"
#define FIELD_MANAGER "berth"

struct custom_routes {
	struct api_kind kind; /* first, so that a call leads here */
	struct kube *kube;
};

/* A PUT, or without a body a DELETE. */
struct writing {
	struct kube *kube;
	struct operation *operation;
	char *resource;
	char *namespace;
	char *name;
	json_t *body;
	json_t *written; /* once the change is made */
};

static struct kube *kube_of(const struct api_call *call)
{
	return ((const struct custom_routes *)call->kind)->kube;
}

/* This API has one kind of error for both of Kubernetes'. */
static void restate(GError **error)
{
	if (*error && (*error)->domain == OBJECT_MALFORMED)
		**error = (GError){BERTH_ERROR, ERROR_INVALID, (*error)->message};
}

static struct resource *find_resource(struct kube *kube, const char *name, GError **error)
{
	struct resource *resource = resources_find(kube_resources(kube), name);
	if (!stored_objects_are_loaded(kube_stored_objects(kube), error))
		return NULL;
	if (resource && resource->endpoints->len > 0 &&
	    (resource->definition || g_str_equal(name, DEFINITIONS)))
		return resource;
	g_autofree char *shown = text_shorten(name, OBJECT_NAME_MAX_BYTES);
	return error_set(error, ERROR_NOT_FOUND, "no CustomResourceDefinition serves %s", shown);
}

static bool check_scope(const struct resource *resource, const char *namespace, GError **error)
{
	return resource->kind->namespaced == (namespace != NULL) ||
	       error_set(error, ERROR_INVALID, "a %s has %s namespace", resource->kind->name,
			 namespace ? "no" : "a");
}

static bool list_objects(const struct api_call *call, GError **error)
{
	struct resource *resource =
		find_resource(kube_of(call), http_param(call->request, "resource"), error);
	return resource && api_reply(call, stored_objects_list(kube_stored_objects(kube_of(call)),
							       resource->name));
}

static bool get_object(const struct api_call *call, GError **error)
{
	struct resource *resource =
		find_resource(kube_of(call), http_param(call->request, "resource"), error);
	return resource && check_scope(resource, call->namespace, error) &&
	       api_reply(call, resource_get(resource, call->namespace, call->name, error));
}

static void on_changed(const struct change_result *result, void *data)
{
	struct writing *writing = data;
	g_autoptr(GError) error = result->error ? g_error_copy(result->error) : NULL;
	restate(&error);
	operation_result(writing->operation)->detail = writing->written =
		json_incref((json_t *)result->object);
	operation_step_done(result->changed, error, writing->operation);
}

/* `stored` is the object as it is now, or NULL. */
static bool start_change(struct writing *writing, const json_t *stored, GError **error)
{
	const struct resource *resource = find_resource(writing->kube, writing->resource, error);
	if (!resource || !check_scope(resource, writing->namespace, error))
		return false;
	const struct endpoint *endpoint =
		writing->body ? resource_find_endpoint(resource,
						       json_get_string(writing->body, "apiVersion"))
			      : resource->endpoints->pdata[0];
	if (!endpoint)
		return error_set(error, ERROR_INVALID,
				 "apiVersion: %s are not served in that version", resource->name);
	if (writing->body && object_is_deleting(stored))
		return error_set(error, ERROR_BUSY, "it is being deleted");

	/* A driver may destroy a volume when its object goes. */
	unsigned int count =
		stored_objects_count(kube_stored_objects(writing->kube), writing->name);
	const struct resource *defined =
		resources_find(kube_resources(writing->kube), writing->name);
	if (!writing->body && !resource->definition && defined && defined->definition && count > 0)
		return error_set(error, ERROR_BUSY, "it still has %u object%s", count,
				 count == 1 ? "" : "s");

	const struct change change = {writing->body ? CHANGE_APPLY : CHANGE_DELETE,
				      writing->namespace,
				      writing->name,
				      writing->body,
				      .manager = FIELD_MANAGER,
				      .force = true,
				      .is_strict = true};
	change_start(endpoint, &change, on_changed, writing);
	return operation_step(writing->operation);
}

static bool advance(struct operation *operation, void *state, GError **error)
{
	struct writing *writing = state;
	json_auto_t *stored =
		stored_objects_get(kube_stored_objects(writing->kube), writing->resource,
				   writing->namespace, writing->name);
	if (!writing->written)
		return start_change(writing, stored, error);
	if (writing->body || !text_equal(object_uid(stored), object_uid(writing->written)))
		return true;

	g_autofree char *finalizers = json_print(object_field(stored, "metadata.finalizers"));
	g_autofree char *reason =
		g_strconcat("its driver to remove the finalizers ", finalizers, NULL);
	return operation_follow(operation, reason);
}

static void writing_free(void *data)
{
	struct writing *writing = data;
	g_free(writing->resource);
	g_free(writing->namespace);
	g_free(writing->name);
	json_decref(writing->body);
	json_decref(writing->written);
	g_free(writing);
}

/* Takes the body. */
static struct operation *start_writing(const struct api_call *call, json_t *body)
{
	static const struct operation_type type = {advance, .free = writing_free};
	struct writing *writing = g_new(struct writing, 1);
	*writing = (struct writing){
		.kube = kube_of(call),
		.resource = g_strdup(http_param(call->request, "resource")),
		.namespace = g_strdup(call->namespace),
		.name = g_strdup(call->name),
		.body = body,
	};
	g_autofree char *key = stored_key_format(writing->resource, call->namespace, call->name);
	struct table *table = stored_objects_table(kube_stored_objects(writing->kube));
	return writing->operation =
		       operation_start(call->sources->context, table_owner(table), STORED_OBJECT,
				       key, call->deadline_ms, &type, writing);
}

static json_t *render_written(const struct api_call *call, const struct operation_result *result,
			      GError **error)
{
	return json_incref((json_t *)result->detail);
}

static bool put_object(const struct api_call *call, GError **error)
{
	json_t *body = api_read_json(call->request, error);
	return body && api_await(call, start_writing(call, body), render_written);
}

static bool delete_object(const struct api_call *call, GError **error)
{
	return api_await(call, start_writing(call, NULL), NULL);
}

struct trial {
	json_t *definition;
	json_t *object;
};

#define SCHEMA_TYPE struct trial
static const struct schema trial_schema = SCHEMA({
	FIELD_JSON("definition", definition, .required = true),
	FIELD_JSON("object", object),
	FIELD_END,
});
#undef SCHEMA_TYPE

static bool check_objects(const struct api_call *call, GError **error)
{
	struct trial *trial = api_read_body(call->request, &trial_schema, error);
	bool is_sound = trial && definitions_try(kube_stored_objects(kube_of(call)),
						 trial->definition, trial->object, error);
	schema_free(&trial_schema, trial);
	restate(error);
	return is_sound && api_reply(call, json_object());
}

static bool check_name(const char *name, GError **error)
{
	return is_dns_subdomain(name) || error_set(error, ERROR_INVALID,
						   "the name of a custom resource has up to %d "
						   "lower-case letters, digits, \"-\" and \".\"",
						   OBJECT_NAME_MAX_BYTES);
}

struct custom_routes *custom_routes_add(struct api *api, struct kube *kube)
{
	static const struct api_route routes[] = {
		{"POST", "/v1/custom-resources/check", check_objects},
		{"GET", CLUSTER_PATH, list_objects, API_READS_CATALOG},
		{"GET", CLUSTER_PATH "/{name}", get_object, API_READS_CATALOG},
		{"PUT", CLUSTER_PATH "/{name}" API_WAITS, put_object, API_READS_CATALOG},
		{"DELETE", CLUSTER_PATH "/{name}" API_WAITS, delete_object, API_READS_CATALOG},
		{"GET", NAMESPACED_PATH "/{name}", get_object, API_READS_CATALOG},
		{"PUT", NAMESPACED_PATH "/{name}" API_WAITS, put_object, API_READS_CATALOG},
		{"DELETE", NAMESPACED_PATH "/{name}" API_WAITS, delete_object, API_READS_CATALOG},
	};
	struct custom_routes *custom = g_new(struct custom_routes, 1);
	*custom =
		(struct custom_routes){{.noun = "custom resource", .check_name = check_name}, kube};
	for (size_t i = 0; i < G_N_ELEMENTS(routes); i++)
		api_add_route(api, &routes[i], &custom->kind);
	return custom;
}
