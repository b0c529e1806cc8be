#include "manifest/object.h"

#include "base/each.h"
#include "base/name.h"
#include "base/text.h"
#include "manifest/kinds.h"

static void need_free(void *data)
{
	struct manifest_need *need = data;
	g_free(need->path);
	g_free(need->label);
	g_free(need);
}

struct manifest_object *manifest_object_new(enum manifest_kind kind, const char *kind_name,
					    const struct value *source, const char *namespace)
{
	struct manifest_object *object = g_new0(struct manifest_object, 1);
	object->kind = kind;
	object->kind_name = kind_name;
	object->source = source;
	object->namespace = g_strdup(namespace);
	object->needs = g_ptr_array_new_with_free_func(need_free);
	object->parts = g_ptr_array_new();
	return object;
}

void manifest_object_free(struct manifest_object *object)
{
	if (!object)
		return;
	g_free(object->name);
	g_free(object->namespace);
	g_free(object->skipped);
	g_strfreev(object->notes);
	g_free(object->path);
	g_free(object->former_path);
	g_free(object->uid);
	g_free(object->state);
	g_clear_error(&object->refusal);
	json_decref(object->bind_body);
	json_decref(object->modify_body);
	json_decref(object->to_match);
	json_decref(object->body);
	g_ptr_array_unref(object->needs);
	g_ptr_array_unref(object->parts);
	g_clear_error(&object->demand);
	g_free(object);
}

static char *label(const char *noun, const char *namespace, const char *name)
{
	if (namespace && !g_str_equal(namespace, DEFAULT_NAMESPACE))
		return g_strdup_printf("%s %s/%s", noun, namespace, name);
	return name ? g_strdup_printf("%s %s", noun, name) : g_strdup(noun);
}

char *manifest_object_label(const struct manifest_object *object)
{
	return label(object->kind_name, manifest_object_namespace(object), object->name);
}

const char *manifest_object_namespace(const struct manifest_object *object)
{
	return kinds[object->kind]->namespaced ? object->namespace : NULL;
}

bool manifest_objects_have(const GPtrArray *objects, enum manifest_kind kind)
{
	ARRAY_FOR_EACH(const struct manifest_object, object, objects)
		if (object->kind == kind)
			return true;
	return false;
}

bool manifest_object_has_data(const struct manifest_object *object)
{
	return object->kind == KIND_PERSISTENT_VOLUME || object->kind == KIND_NOMAD_VOLUME ||
	       object->kind == KIND_VOLUME_CLAIM || object->kind == KIND_SNAPSHOT ||
	       object->kind == KIND_SNAPSHOT_CONTENT;
}

bool manifest_object_has_dry_run(const struct manifest_object *object)
{
	return kinds[object->kind]->has_dry_run;
}

void manifest_object_locate_error(const struct manifest_object *object, GError **error)
{
	if (kinds[object->kind]->sends_spec && g_str_has_prefix((*error)->message, "spec")) {
		value_locate_path_error(object->source, error);
		return;
	}
	g_autofree char *what = manifest_object_label(object);
	g_prefix_error(error, "%s:%u: %s: ", object->source->file, object->source->line, what);
}

void manifest_object_note(struct manifest_object *object, const struct value *source,
			  const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	g_autofree char *text = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	g_autofree char *note = g_strdup_printf("%s:%u: %s", source->file, source->line, text);
	strv_append(&object->notes, note);
}

void manifest_object_need(struct manifest_object *object, const struct value *source,
			  const char *noun, const char *namespace, const char *name)
{
	g_autofree char *plural = g_strconcat(noun, g_str_has_suffix(noun, "s") ? "es" : "s", NULL);
	struct manifest_need *need = g_new0(struct manifest_need, 1);
	need->path = manifest_path(namespace, g_strdelimit(plural, " ", '-'), name);
	need->label = label(noun, namespace, name);
	need->source = source;
	g_ptr_array_add(object->needs, need);
}

void manifest_object_need_secret(struct manifest_object *object, const struct value *source,
				 const char *reference)
{
	g_auto(GStrv) parts = g_strsplit(reference, "/", 2);
	manifest_object_need(object, source, "secret", parts[0], parts[1]);
}

char *manifest_path(const char *namespace, const char *collection, const char *name)
{
	if (namespace)
		return g_strdup_printf("/v1/namespaces/%s/%s/%s", namespace, collection, name);
	return g_strdup_printf("/v1/%s/%s", collection, name);
}
