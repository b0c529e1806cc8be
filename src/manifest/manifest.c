#include "manifest/manifest.h"

#include "base/each.h"
#include "base/text.h"
#include "document/document.h"
#include "manifest/kinds.h"
#include "manifest/order.h"

struct manifest *manifest_new(const char *namespace, bool forced)
{
	struct manifest *manifest = g_new0(struct manifest, 1);
	manifest->objects = g_ptr_array_new_with_free_func((GDestroyNotify)manifest_object_free);
	manifest->parts = g_ptr_array_new_with_free_func((GDestroyNotify)manifest_object_free);
	manifest->errors = g_ptr_array_new_with_free_func((GDestroyNotify)g_error_free);
	manifest->files = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
	manifest->namespace = g_strdup(namespace);
	manifest->namespace_is_forced = forced;
	return manifest;
}

void manifest_free(struct manifest *manifest)
{
	if (!manifest)
		return;
	g_ptr_array_unref(manifest->objects);
	g_ptr_array_unref(manifest->parts);
	g_ptr_array_unref(manifest->errors);
	g_ptr_array_unref(manifest->files);
	g_free(manifest->namespace);
	g_free(manifest);
}

bool manifest_check_namespace(const struct manifest *manifest, const struct manifest_object *object,
			      GError **error)
{
	if (!manifest->namespace_is_forced || g_str_equal(object->namespace, manifest->namespace))
		return true;
	error_store(error, ERROR_INVALID,
		    "it is in the namespace \"%s\", but the command names \"%s\"",
		    object->namespace, manifest->namespace);
	manifest_object_locate_error(object, error);
	return false;
}

static bool add_object(struct manifest *manifest, const struct value *document, GError **error)
{
	struct manifest_object *object = kind_convert(document, manifest->namespace, error);
	if (!object)
		return false;

	manifest->topologies +=
		json_array_size(json_object_get(object->body, "allowedTopologies")) +
		json_array_size(json_object_get(object->body, "requisiteTopology"));
	struct manifest_object *secret =
		object->kind == KIND_NOMAD_VOLUME ? nomad_volume_secret(object) : NULL;
	if (secret)
		g_ptr_array_add(manifest->objects, secret);
	if (object->kind == KIND_NOMAD_VOLUME && object->removal == REMOVAL_DELETE)
		object->to_match =
			json_pack("{s:s, s:s, s:O*}", "namespace", object->namespace, "name",
				  object->name, "size", json_object_get(object->body, "size"));
	g_ptr_array_add(manifest->objects, object);
	return object->skipped || manifest_check_namespace(manifest, object, error);
}

/* A bare list, or a List such as kubectl prints. NULL for anything else. */
static const struct value *items_of(const struct value *document)
{
	const char *kind = value_get_text(document, "kind");
	const struct value *items =
		kind && g_str_has_suffix(kind, "List") ? value_member(document, "items") : document;
	return items && items->type == VALUE_LIST ? items : NULL;
}

static bool check_list(const struct value *document, GError **error)
{
	static const struct rule list_rules[] = {{HEADER_KEYS}, {"items", NULL, as_is}, {0}};
	json_auto_t *fields = rules_convert(list_rules, document, error);
	const struct value *items = value_member(document, "items");
	return fields && (!items || value_error(items, error, "expected a list"));
}

static bool is_full(const struct manifest *manifest)
{
	return manifest->objects->len + manifest->errors->len > MANIFEST_MAX_OBJECTS ||
	       manifest->topologies > MANIFEST_MAX_TOPOLOGIES;
}

/* Some releases of Helm print this ahead of a chart that they have pulled from a registry. */
static bool is_pull_report(const struct value *document)
{
	return value_member(document, "Pulled") && value_member(document, "Digest") &&
	       document->children->len == 2;
}

static void add_document(struct manifest *manifest, const struct value *document)
{
	const struct value *items = items_of(document);
	if (items) {
		ARRAY_FOR_EACH(struct value, item, items->children)
			add_document(manifest, item);
		return;
	}
	if (is_full(manifest) || is_pull_report(document))
		return;

	GError *error = NULL;
	bool is_list = text_equal(value_get_text(document, "kind"), "List");
	if (!(is_list ? check_list(document, &error) : add_object(manifest, document, &error)))
		g_ptr_array_add(manifest->errors, error);
	if (manifest->topologies > MANIFEST_MAX_TOPOLOGIES)
		g_ptr_array_insert(
			manifest->errors, 0,
			error_new(ERROR_TOO_LARGE,
				  "%s:%u: the selectors up to here multiply out to more than the "
				  "limit of %d topologies; apply the objects in several commands",
				  document->file, document->line, MANIFEST_MAX_TOPOLOGIES));
	else if (is_full(manifest))
		g_ptr_array_insert(manifest->errors, 0,
				   error_new(ERROR_TOO_LARGE,
					     "%s:%u: more than the limit of %d objects",
					     document->file, document->line, MANIFEST_MAX_OBJECTS));
}

void manifest_add(struct manifest *manifest, const char *file, const char *bytes, size_t size_bytes)
{
	GError *error = NULL;
	GPtrArray *documents = document_parse(file, bytes, size_bytes, DOCUMENT_ANY, &error);
	if (!documents) {
		g_ptr_array_add(manifest->errors, error);
		return;
	}
	g_ptr_array_add(manifest->files, documents);
	ARRAY_FOR_EACH(struct value, document, documents)
		add_document(manifest, document);
}

void manifest_drop_repeats(struct manifest *manifest)
{
	GError *error = NULL;
	if (manifest->errors->len == 0 && !order_drop_repeats(manifest->objects, &error))
		g_ptr_array_add(manifest->errors, error);
}

void manifest_sort(struct manifest *manifest)
{
	GError *error = NULL;
	snapshots_pair(manifest->objects);
	if (manifest->errors->len == 0 && !order_sort(manifest->objects, &error))
		g_ptr_array_add(manifest->errors, error);
}
