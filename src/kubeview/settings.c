/* Classes, secrets and config maps. */
#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/strmap.h"
#include "base/text.h"
#include "catalog/class.h"
#include "catalog/config_map.h"
#include "kubeview/kind.h"
#include "object/json.h"
#include "view/view.h"

#define ANY_WRITE (OBJECT_CREATE | OBJECT_REPLACE | OBJECT_DELETE)

static struct table *storage_classes(sources_t sources)
{
	return sources->catalog->storage_classes;
}

static struct table *snapshot_classes(sources_t sources)
{
	return sources->catalog->snapshot_classes;
}

static struct table *attributes_classes(sources_t sources)
{
	return sources->catalog->attributes_classes;
}

static struct table *secrets(sources_t sources)
{
	return sources->catalog->secrets;
}

static struct table *config_maps(sources_t sources)
{
	return sources->catalog->config_maps;
}

/* Appends what all classes have, and returns it borrowed. */
static json_t *add_class(sources_t sources, const char *name, const struct class *class,
			 const char *driver_member, const char *default_annotation, json_t *objects)
{
	json_t *metadata = view_metadata(NULL, name, NULL, 0);
	if (class->is_default && default_annotation)
		json_object_set_new(metadata, "annotations",
				    json_pack("{s:s}", default_annotation, "true"));
	json_t *object = json_pack("{s:o,s:s,s:o}", "metadata", metadata, driver_member,
				   view_driver_name(sources, class->plugin), "parameters",
				   json_from_strmap(class->parameters));
	json_array_append_new(objects, object);
	return object;
}

static const char *policy_of(const struct class *class)
{
	return class->policy == RECLAIM_RETAIN ? "Retain" : "Delete";
}

static void render_storage_class(sources_t sources, const char *name, json_t *objects)
{
	const struct class *class = table_get(storage_classes(sources), name);
	if (!class)
		return;

	json_t *object = add_class(sources, name, class, "provisioner",
				   "storageclass.kubernetes.io/is-default-class", objects);
	json_object_update_new(object,
			       json_pack("{s:s,s:b,s:s,s:o}", "reclaimPolicy", policy_of(class),
					 "allowVolumeExpansion", class->allow_expansion,
					 "volumeBindingMode", "Immediate", "mountOptions",
					 view_mount_options(class->mount_options)));
}

static void render_snapshot_class(sources_t sources, const char *name, json_t *objects)
{
	const struct class *class = table_get(snapshot_classes(sources), name);
	if (class)
		json_object_set_new(add_class(sources, name, class, "driver",
					      "snapshot.storage.kubernetes.io/is-default-class",
					      objects),
				    "deletionPolicy", json_string(policy_of(class)));
}

static void render_attributes_class(sources_t sources, const char *name, json_t *objects)
{
	const struct class *class = table_get(attributes_classes(sources), name);
	if (class)
		add_class(sources, name, class, "driverName", NULL, objects);
}

static json_t *base64_of(const char *text)
{
	g_autofree char *encoded = g_base64_encode((const guchar *)text, strlen(text));
	return json_string(encoded);
}

static void render_secret(sources_t sources, const char *key, json_t *objects)
{
	const struct secret *secret = table_get(secrets(sources), key);
	if (!secret)
		return;

	json_t *data = json_object();
	g_autofree const char **names = strmap_keys(secret->data);
	STRV_FOR_EACH(name, names)
		json_object_set_new(data, name, base64_of(strmap_get(secret->data, name)));
	json_array_append_new(objects,
			      json_pack("{s:o,s:s,s:o}", "metadata", view_metadata_of_key(key),
					"type", "Opaque", "data", data));
}

static void render_config_map(sources_t sources, const char *key, json_t *objects)
{
	const struct config_map *config_map = table_get(config_maps(sources), key);
	if (config_map)
		json_array_append_new(
			objects, json_pack("{s:o,s:o,s:o*}", "metadata", view_metadata_of_key(key),
					   "data", json_from_strmap(config_map->data), "binaryData",
					   config_map->binary_data
						   ? json_from_strmap(config_map->binary_data)
						   : NULL));
}

static bool check_texts(const json_t *object, const char *member, GError **error)
{
	const json_t *map = json_object_get(object, member);
	bool is_valid = !map || json_is_null(map) || json_is_object(map);
	JSON_FOR_EACH_MEMBER(key, value, map)
		is_valid = is_valid && json_is_string(value);
	return is_valid || error_set(error, ERROR_INVALID, "%s: must be a map of strings", member);
}

static bool admit_secret(json_t *object, GError **error)
{
	if (!check_texts(object, "data", error) || !check_texts(object, "stringData", error))
		return false;

	json_auto_t *data = json_object();
	json_object_update(data, json_object_get(object, "data"));
	JSON_FOR_EACH_MEMBER(key, value, json_object_get(object, "stringData"))
		json_object_set_new(data, key, base64_of(json_string_value(value)));
	json_object_del(object, "stringData");
	if (json_object_size(data) > 0)
		json_object_set(object, "data", data);
	if (text_is_empty(json_get_string(object, "type")))
		json_object_set_new(object, "type", json_string("Opaque"));
	return true;
}

static bool admit_config_map(json_t *object, GError **error)
{
	return check_texts(object, "data", error) && check_texts(object, "binaryData", error);
}

const struct view_kind storage_class_view = {
	{"StorageClass", "storage.k8s.io/v1", "storageclasses", .short_name = "sc"},
	storage_classes,
	.render = render_storage_class,
};

const struct view_kind snapshot_class_view = {
	{"VolumeSnapshotClass", "snapshot.storage.k8s.io/v1", "volumesnapshotclasses",
	 .short_name = "vsclass"},
	snapshot_classes,
	.render = render_snapshot_class,
};

const struct view_kind attributes_class_view = {
	{"VolumeAttributesClass", "storage.k8s.io/v1", "volumeattributesclasses",
	 .short_name = "vac"},
	attributes_classes,
	.render = render_attributes_class,
};

/* What a client adds never reaches a pod, a mount or a backup, so it cannot start a process. */
const struct view_kind secret_view = {
	{"Secret", "v1", "secrets", .namespaced = true, .verbs = ANY_WRITE,
	 .fields = (const char *const[]){"type", NULL}},
	secrets,
	.render = render_secret,
	.admit_own = admit_secret,
};

const struct view_kind config_map_view = {
	{"ConfigMap", "v1", "configmaps", .namespaced = true, .verbs = ANY_WRITE,
	 .short_name = "cm"},
	config_maps,
	.render = render_config_map,
	.admit_own = admit_config_map,
};
