/* The paths that say what is served: the version, the groups and their resources, and as much of
 * OpenAPI as tells kubectl that the server checks fields itself. */
#include <string.h>

#include "base/each.h"
#include "base/text.h"
#include "kube/call.h"
#include "object/json.h"

/* The release whose fields proto/kubernetes.proto has. Drivers choose features by it. */
#define KUBERNETES_MINOR "36"
#define OPENAPI "/openapi/v3"

static const char *version_of(const char *api_version)
{
	const char *slash = strchr(api_version, '/');
	return slash ? slash + 1 : api_version;
}

static char *path_of(const char *api_version)
{
	return g_strconcat(strchr(api_version, '/') ? "apis/" : "api/", api_version, NULL);
}

/* Kubernetes prefers v2 to v1, that to any beta, and those to any alpha. */
static uint64_t version_rank(const char *version)
{
	char *rest;
	uint64_t major = *version == 'v' ? g_ascii_strtoull(version + 1, &rest, 10) : 0;
	if (major == 0)
		return 0;
	uint64_t stage = !*rest ? 3 : g_str_has_prefix(rest, "beta") ? 2 : 1;
	uint64_t minor = g_ascii_strtoull(rest + strspn(rest, G_CSET_a_2_z), NULL, 10);
	return stage << 32 | (major & 0xffff) << 16 | (minor & 0xffff);
}

static void add_version(json_t *group, const char *api_version)
{
	json_t *versions = json_object_get(group, "versions");
	size_t place = 0;
	JSON_FOR_EACH(version, versions) {
		if (text_equal(json_get_string(version, "groupVersion"), api_version))
			return;
		place += version_rank(json_get_string(version, "version")) >=
			 version_rank(version_of(api_version));
	}
	json_array_insert_new(versions, place,
			      json_pack("{ssss}", "groupVersion", api_version, "version",
					version_of(api_version)));
	json_object_set(group, "preferredVersion", json_array_get(versions, 0));
}

/* By name, without the core group. */
static json_t *list_groups(const GPtrArray *endpoints)
{
	json_t *groups = json_object();
	ARRAY_FOR_EACH(const struct endpoint, endpoint, endpoints) {
		g_autofree char *name = object_group(endpoint->version.api_version);
		if (!json_object_get(groups, name))
			json_object_set_new(groups, name,
					    json_pack("{sss[]}", "name", name, "versions"));
		add_version(json_object_get(groups, name), endpoint->version.api_version);
	}
	json_object_del(groups, "");
	return groups;
}

static json_t *describe_groups(const GPtrArray *endpoints, const char *only)
{
	json_auto_t *groups = list_groups(endpoints);
	if (only) {
		json_t *group = json_incref(json_object_get(groups, only));
		json_object_update_new(group,
				       json_pack("{ssss}", "kind", "APIGroup", "apiVersion", "v1"));
		return group;
	}
	json_t *list = json_array();
	JSON_FOR_EACH_MEMBER(name, group, groups)
		json_array_append(list, group);
	return json_pack("{ssssso}", "kind", "APIGroupList", "apiVersion", "v1", "groups", list);
}

static void add_resource(json_t *list, const struct endpoint *endpoint)
{
	const struct object_kind *kind = endpoint->resource->kind;
	const json_t *names = object_field(endpoint->resource->definition, "spec.names");
	json_t *verbs = json_pack("[sss]", "get", "list", "watch");
	if (endpoint->verbs & OBJECT_CREATE)
		json_array_append_new(verbs, json_string("create"));
	for (int i = 0; i < 2 && (endpoint->verbs & OBJECT_REPLACE); i++)
		json_array_append_new(verbs, json_string(i ? "patch" : "update"));
	for (int i = 0; i < 2 && (endpoint->verbs & OBJECT_DELETE); i++)
		json_array_append_new(verbs, json_string(i ? "deletecollection" : "delete"));

	g_autofree char *singular = g_ascii_strdown(kind->name, -1);
	json_t *short_names = kind->short_name ? json_pack("[s]", kind->short_name)
					       : json_incref(json_object_get(names, "shortNames"));
	json_array_append_new(
		list, json_pack("{sssssbsssoso*sO*}", "name", kind->plural, "singularName",
				json_get_string(names, "singular") ?: singular, "namespaced",
				kind->namespaced, "kind", kind->name, "verbs", verbs, "shortNames",
				short_names, "categories", json_object_get(names, "categories")));
	if (endpoint->verbs & OBJECT_SET_STATUS)
		json_array_append_new(list, json_pack("{ss+sssbsss[sss]}", "name", kind->plural,
						      "/status", "singularName", "", "namespaced",
						      kind->namespaced, "kind", kind->name, "verbs",
						      "get", "patch", "update"));
}

static json_t *describe_resources(const GPtrArray *endpoints, const char *api_version)
{
	json_auto_t *list = json_array();
	ARRAY_FOR_EACH(const struct endpoint, endpoint, endpoints)
		if (g_str_equal(endpoint->version.api_version, api_version))
			add_resource(list, endpoint);
	if (json_array_size(list) == 0)
		return NULL;
	return json_pack("{sssssssO}", "kind", "APIResourceList", "apiVersion", "v1",
			 "groupVersion", api_version, "resources", list);
}

static json_t *list_openapi(const GPtrArray *endpoints)
{
	json_t *paths = json_object();
	ARRAY_FOR_EACH(const struct endpoint, endpoint, endpoints) {
		g_autofree char *path = path_of(endpoint->version.api_version);
		json_object_set_new(paths, path,
				    json_pack("{ss+}", "serverRelativeURL", OPENAPI "/", path));
	}
	return json_pack("{so}", "paths", paths);
}

static void add_openapi(json_t *document, const struct endpoint *endpoint, const char *prefix)
{
	const struct object_kind *kind = endpoint->resource->kind;
	const char *api_version = endpoint->version.api_version;
	g_autofree char *group = object_group(api_version);
	json_auto_t *names = json_pack("{ssssss}", "group", group, "version",
				       version_of(api_version), "kind", kind->name);
	g_autofree char *path =
		g_strconcat("/", prefix, kind->namespaced ? "/namespaces/{namespace}/" : "/",
			    kind->plural, "/{name}", NULL);
	json_object_set_new(json_object_get(document, "paths"), path,
			    json_pack("{s{sOs[{sssss{ss}}]}}", "patch",
				      "x-kubernetes-group-version-kind", names, "parameters",
				      "name", "fieldValidation", "in", "query", "schema", "type",
				      "string"));
	if (!endpoint->resource->definition)
		return;
	json_t *schema = json_copy((json_t *)endpoint->schema);
	json_object_set_new(schema, "x-kubernetes-group-version-kind", json_pack("[O]", names));
	json_object_set_new(object_field(document, "components.schemas"), kind->name, schema);
}

static json_t *describe_openapi(const GPtrArray *endpoints, const char *wanted)
{
	json_auto_t *document =
		json_pack("{sss{ssss}s{}s{s{}}}", "openapi", "3.0.0", "info", "title", "berth",
			  "version", BERTH_VERSION, "paths", "components", "schemas");
	ARRAY_FOR_EACH(const struct endpoint, endpoint, endpoints) {
		g_autofree char *path = path_of(endpoint->version.api_version);
		if (g_str_equal(path, wanted))
			add_openapi(document, endpoint, path);
	}
	return json_object_size(json_object_get(document, "paths")) > 0 ? json_incref(document)
									: NULL;
}

static json_t *describe(const struct kube_call *call, const char *path)
{
	g_autoptr(GPtrArray) endpoints = resources_endpoints(call->backend->resources);
	if (call->api_version)
		return describe_resources(endpoints, call->api_version);
	if (call->group && !*call->group)
		return json_pack("{sss[s]s[]}", "kind", "APIVersions", "versions", "v1",
				 "serverAddressByClientCIDRs");
	if (call->group || g_str_equal(path, "/apis") || g_str_equal(path, "/apis/"))
		return describe_groups(endpoints, call->group);
	if (g_str_equal(path, OPENAPI))
		return list_openapi(endpoints);
	if (g_str_has_prefix(path, OPENAPI "/"))
		return describe_openapi(endpoints, path + strlen(OPENAPI "/"));
	return NULL;
}

static void reply_text(struct kube_call *call, const char *type, const char *text)
{
	http_reply(call->request, 200, type, text, strlen(text));
	kube_call_free(call);
}

void kube_call_discover(struct kube_call *call)
{
	const char *path = http_path(call->request);
	if (!g_str_equal(http_method(call->request), "GET"))
		return kube_call_decline(call, 404, NOT_SERVED);
	if (g_str_equal(path, "/version") || g_str_equal(path, "/version/"))
		return kube_call_reply(call, 200,
				       json_pack("{ssssss}", "major", "1", "minor",
						 KUBERNETES_MINOR, "gitVersion",
						 "v1." KUBERNETES_MINOR ".0+berth-" BERTH_VERSION));
	if (g_strv_contains((const char *[]){"/healthz", "/livez", "/readyz", NULL}, path))
		return reply_text(call, "text/plain", "ok");
	/* In protobuf, a document that describes nothing. kubectl asks for it to check a List. */
	if (g_str_equal(path, "/openapi/v2"))
		return reply_text(call, "application/octet-stream", "");

	g_autoptr(GError) error = NULL;
	if (!stored_objects_are_loaded(call->backend->stored, &error))
		return kube_call_fail(call, error);
	json_t *document = describe(call, path);
	if (document)
		kube_call_reply(call, 200, document);
	else
		kube_call_decline(call, 404, NOT_SERVED);
}
