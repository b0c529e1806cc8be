#include "view/persistent_volume.h"

#include <string.h>

#include "base/each.h"
#include "base/json.h"
#include "base/secrets/mount_option.h"
#include "base/strmap.h"
#include "base/text.h"

#define PROVISION_SECRET "volume.kubernetes.io/provisioner-deletion-secret-"

json_t *view_persistent_volume(const struct volume *volume)
{
	return json_pack("{s:s,s:s,s:s,s:s,s:I,s:b,s:o}", "namespace", volume->namespace, "name",
			 volume->name, "plugin", volume->spec.plugin, "handle", volume->handle,
			 "capacityBytes", (json_int_t)volume->capacity_bytes, "block",
			 volume->spec.block, "persistentVolume",
			 schema_encode(&persistent_volume_schema, volume->spec.persistent_volume));
}

/* Kubernetes' spelling where it means the very same; berth reads its own too. */
static const char *access_mode_name(enum csi_access_mode mode)
{
	switch (mode) {
	case CSI_ACCESS_SINGLE_NODE_MULTI_WRITER:
		return "ReadWriteOnce";
	case CSI_ACCESS_SINGLE_NODE_SINGLE_WRITER:
		return "ReadWriteOncePod";
	case CSI_ACCESS_MULTI_NODE_READER_ONLY:
		return "ReadOnlyMany";
	case CSI_ACCESS_MULTI_NODE_MULTI_WRITER:
		return "ReadWriteMany";
	default:
		return csi_access_mode_names[mode];
	}
}

/* {namespace, name}, or NULL. */
static json_t *secret_reference(const struct volume *volume, enum secret_use use)
{
	const char *key = volume_spec_secret(&volume->spec, use);
	const char *slash = key ? strchr(key, '/') : NULL;
	return slash ? json_pack("{s:s%,s:s}", "namespace", key, (size_t)(slash - key), "name",
				 slash + 1)
		     : NULL;
}

static json_t *csi_source(const struct volume *volume)
{
	json_t *source = json_pack(
		"{s:s,s:s,s:s*,s:o*}", "driver", volume->spec.plugin, "volumeHandle",
		volume->handle ?: "", "fsType", volume->spec.fs_type, "volumeAttributes",
		strmap_size(volume->context) > 0 ? json_from_strmap(volume->context) : NULL);
	if (volume->spec.read_only)
		json_object_set_new(source, "readOnly", json_true());
	for (enum secret_use use = SECRET_CONTROLLER_PUBLISH; use <= SECRET_NODE_EXPAND; use++) {
		g_autofree char *member = g_strconcat(secret_use_names[use], "SecretRef", NULL);
		json_t *reference = secret_reference(volume, use);
		if (reference)
			json_object_set_new(source, member, reference);
	}
	return source;
}

static json_t *node_affinity(const GPtrArray *topology)
{
	if (schema_list_length(topology) == 0)
		return NULL;

	json_t *terms = json_array();
	ARRAY_FOR_EACH(GHashTable, segments, topology) {
		json_t *expressions = json_array();
		g_autofree const char **keys = strmap_keys(segments);
		STRV_FOR_EACH(key, keys)
			json_array_append_new(expressions,
					      json_pack("{s:s,s:s,s:[s]}", "key", key, "operator",
							"In", "values", strmap_get(segments, key)));
		json_array_append_new(terms, json_pack("{s:o}", "matchExpressions", expressions));
	}
	return json_pack("{s:{s:o}}", "required", "nodeSelectorTerms", terms);
}

/* What a PersistentVolume has no field for. NULL if there is nothing. */
static json_t *annotations_of(const struct volume *volume)
{
	json_auto_t *secret = secret_reference(volume, SECRET_PROVISION);
	json_auto_t *annotations = json_pack(
		"{s:s*,s:s*}", PROVISION_SECRET "namespace", json_get_string(secret, "namespace"),
		PROVISION_SECRET "name", json_get_string(secret, "name"));
	json_auto_t *ownership = schema_encode(&ownership_schema, &volume->spec.ownership);
	const char *member;
	json_t *value;
	json_object_foreach(ownership, member, value) {
		g_autofree char *key = g_strconcat("berth/", member, NULL);
		json_object_set(annotations, key, value);
	}
	g_autofree const char **labels = strmap_keys(volume->spec.labels);
	STRV_FOR_EACH(label, labels) {
		g_autofree char *key = g_strconcat("berth/label.", label, NULL);
		json_object_set_new(annotations, key,
				    json_string(strmap_get(volume->spec.labels, label)));
	}
	if (volume->spec.protected)
		json_object_set_new(annotations, "berth/protect", json_string("true"));
	return json_object_size(annotations) > 0 ? json_incref(annotations) : NULL;
}

/* NULL if there are none. */
static json_t *options_without_credential(char *const *options)
{
	g_auto(GStrv) shown = mount_options_for_display(options);
	g_auto(GStrv) kept = NULL;
	STRV_FOR_EACH(option, shown)
		if (!strstr(option, "***"))
			strv_append(&kept, option);
	return kept ? json_from_strv(kept) : NULL;
}

json_t *view_persistent_volume_manifest(const struct volume *volume)
{
	json_int_t capacity_bytes = volume->capacity_bytes;
	json_t *spec =
		json_pack("{s:o*,s:[s],s:s,s:s,s:{s:s,s:s},s:o,s:o*,s:o*}", "capacity",
			  capacity_bytes ? json_pack("{s:I}", "storage", capacity_bytes) : NULL,
			  "accessModes", access_mode_name(volume->spec.access_mode), "volumeMode",
			  volume->spec.block ? "Block" : "Filesystem",
			  "persistentVolumeReclaimPolicy", "Retain", "claimRef", "namespace",
			  volume->namespace, "name", volume->name, "csi", csi_source(volume),
			  "mountOptions", options_without_credential(volume->spec.mount_options),
			  "nodeAffinity", node_affinity(volume->topology));
	return json_pack("{s:s,s:s,s:{s:s,s:o*},s:o}", "apiVersion", "v1", "kind",
			 "PersistentVolume", "metadata", "name", volume->name, "annotations",
			 annotations_of(volume), "spec", spec);
}
