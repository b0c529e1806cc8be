#include "cli/apply/custom.h"

#include <string.h>

#include "base/each.h"
#include "base/json.h"
#include "base/name.h"
#include "base/text.h"
#include "cli/apply/files.h"
#include "cli/client/client.h"
#include "manifest/kinds.h"

#define DEFINITION_API "apiextensions.k8s.io/v1"
#define COLLECTION "custom-resources/"
#define DEFINITIONS "customresourcedefinitions.apiextensions.k8s.io"

struct search {
	struct cli *cli;
	struct manifest *manifest;
	bool deleting;
	json_t *definitions; /* by "GROUP/KIND" */
	bool has_asked;      /* those of the daemon are among them */
	GHashTable *taken;   /* from a path to its object */
};

static const char *text_in(const json_t *definition, const char *map, const char *key)
{
	return json_get_string(json_object_get(definition, map), key) ?: "";
}

static void note_definition(struct search *search, json_t *definition)
{
	g_autofree char *key =
		g_strconcat(text_in(definition, "spec", "group"), "/",
			    text_in(json_object_get(definition, "spec"), "names", "kind"), NULL);
	if (!json_object_get(search->definitions, key))
		json_object_set(search->definitions, key, definition);
}

/* Of the metadata that kubectl prints, the rest belongs to the cluster that it came from. */
static json_t *body_of(const struct manifest_object *object)
{
	json_t *body = value_to_json(object->source);
	const json_t *given = json_object_get(body, "metadata");
	json_object_set_new(body, "metadata",
			    json_pack("{sO*ss*sO*so*sO*}", "name", json_object_get(given, "name"),
				      "namespace", manifest_object_namespace(object), "labels",
				      json_object_get(given, "labels"), "annotations",
				      kind_annotations(object), "finalizers",
				      object->kind == KIND_DEFINITION
					      ? NULL
					      : json_object_get(given, "finalizers")));
	return body;
}

static bool check(const struct search *search, const struct manifest_object *object,
		  const json_t *definition, GError **error)
{
	json_auto_t *body = json_pack("{sOsO*}", "definition", definition ?: object->body, "object",
				      definition ? object->body : NULL);
	struct request request = {"POST", "/v1/" COLLECTION "check", body};
	json_auto_t *reply = client_call(search->cli, &request, error);
	if (!reply && request.status)
		manifest_object_locate_error(object, error);
	return reply != NULL;
}

/* `definition` is NULL if the object is one itself. */
static bool take(struct search *search, struct manifest_object *object, const json_t *definition,
		 GError **error)
{
	const char *name = value_get_text(object->source, "metadata.name");
	if (text_is_empty(name))
		return value_error(object->source, error,
				   "the field \"metadata.name\" is required");
	object->kind = !definition ? KIND_DEFINITION
		       : g_str_equal(text_in(definition, "spec", "scope"), "Namespaced")
			       ? KIND_CUSTOM
			       : KIND_CLUSTER_CUSTOM;
	text_set(&object->name, name);
	object->body = body_of(object);
	if ((object->kind == KIND_CUSTOM &&
	     !manifest_check_namespace(search->manifest, object, error)) ||
	    (!search->deleting && !check(search, object, definition, error)))
		return false;

	const char *resource = definition ? text_in(definition, "metadata", "name") : DEFINITIONS;
	g_autofree char *escaped_resource = g_uri_escape_string(resource, NULL, false);
	g_autofree char *collection = g_strconcat(COLLECTION, escaped_resource, NULL);
	g_autofree char *escaped_name = g_uri_escape_string(name, NULL, false);
	g_autofree char *namespace = g_uri_escape_string(object->namespace, NULL, false);
	object->path = manifest_path(object->kind == KIND_CUSTOM ? namespace : NULL, collection,
				     escaped_name);

	/* One that differs is left for the sorting to refuse. */
	const struct manifest_object *first = g_hash_table_lookup(search->taken, object->path);
	text_set(&object->skipped,
		 first && json_equal(first->body, object->body) ? "the files have it twice" : NULL);
	g_hash_table_insert(search->taken, object->path, object);
	return true;
}

static bool take_definition(struct search *search, struct manifest_object *object, GError **error)
{
	const char *group = value_get_text(object->source, "spec.group") ?: "";
	if (!text_equal(value_get_text(object->source, "apiVersion"), DEFINITION_API) ||
	    !g_str_equal(object->kind_name, "CustomResourceDefinition"))
		return true;
	if (g_str_has_suffix(group, "snapshot.storage.k8s.io")) {
		text_set(&object->skipped, "berth takes snapshots itself");
		return true;
	}
	if (!take(search, object, NULL, error))
		return false;
	note_definition(search, object->body);
	return true;
}

static bool take_object(struct search *search, struct manifest_object *object, GError **error)
{
	const char *api_version = value_get_text(object->source, "apiVersion");
	g_autofree char *group = g_strndup(api_version, strcspn(api_version, "/"));
	g_autofree char *key = g_strconcat(group, "/", object->kind_name, NULL);
	if (!strchr(group, '.'))
		return true;
	if (!json_object_get(search->definitions, key) && !search->has_asked) {
		json_auto_t *stored = client_get(search->cli, "/v1/" COLLECTION DEFINITIONS, error);
		if (!stored)
			return false;
		for (size_t i = 0; i < json_array_size(stored); i++)
			note_definition(search, json_array_get(stored, i));
		search->has_asked = true;
	}
	const json_t *definition = json_object_get(search->definitions, key);
	return !definition || take(search, object, definition, error);
}

static bool take_all(struct search *search,
		     bool (*try)(struct search *, struct manifest_object *, GError **),
		     GError **error)
{
	ARRAY_FOR_EACH(struct manifest_object, object, search->manifest->objects) {
		GError *mistake = NULL;
		if (object->kind != KIND_FOREIGN || try(search, object, &mistake))
			continue;
		if (!apply_files_keep_mistake(search->manifest, mistake, error))
			return false;
	}
	return true;
}

bool custom_objects_find(struct cli *cli, struct manifest *manifest, bool deleting, GError **error)
{
	json_auto_t *definitions = json_object();
	g_autoptr(GHashTable) taken = g_hash_table_new(g_str_hash, g_str_equal);
	struct search search = {cli, manifest, deleting, definitions, .taken = taken};
	return take_all(&search, take_definition, error) && take_all(&search, take_object, error);
}

/* How many of a definition's objects, as the daemon lists them, are not among `paths`. */
static size_t count_others(const json_t *objects, const char *collection, GHashTable *paths)
{
	size_t count = 0;
	for (size_t i = 0; i < json_array_size(objects); i++) {
		const json_t *metadata = json_object_get(json_array_get(objects, i), "metadata");
		g_autofree char *path =
			manifest_path(json_get_string(metadata, "namespace"), collection,
				      json_get_string(metadata, "name"));
		count += !g_hash_table_contains(paths, path);
	}
	return count;
}

bool custom_objects_spare_definitions(struct cli *cli, struct manifest *manifest, GError **error)
{
	g_autoptr(GHashTable) paths = g_hash_table_new(g_str_hash, g_str_equal);
	ARRAY_FOR_EACH(const struct manifest_object, object, manifest->objects)
		if (!object->skipped && object->path)
			g_hash_table_add(paths, object->path);

	ARRAY_FOR_EACH(struct manifest_object, object, manifest->objects) {
		if (object->kind != KIND_DEFINITION || object->skipped || !object->path)
			continue;
		g_autofree char *collection =
			g_strconcat(COLLECTION, strrchr(object->path, '/') + 1, NULL);
		g_autofree char *path = g_strconcat("/v1/", collection, NULL);
		json_auto_t *objects = NULL;
		if (!client_look_up(cli, path, &objects, error))
			return false;
		size_t count = count_others(objects, collection, paths);
		if (count > 0)
			object->skipped =
				g_strdup_printf("it has %zu object%s that the files do not", count,
						count == 1 ? "" : "s");
	}
	return true;
}
