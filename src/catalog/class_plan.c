#include "catalog/class_plan.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/name.h"
#include "base/strmap.h"
#include "base/text.h"

#define RESERVED "csi.storage.k8s.io/"
#define FS_TYPE_KEY RESERVED "fstype"
#define ANNOTATION_OPENING "pvc.annotations['"

/* What comes between RESERVED and "secret-name" or "secret-namespace". */
static const char *const volume_secret_prefixes[] = {
	[SECRET_DEFAULT] = "",
	[SECRET_PROVISION] = "provisioner-",
	[SECRET_CONTROLLER_PUBLISH] = "controller-publish-",
	[SECRET_NODE_STAGE] = "node-stage-",
	[SECRET_NODE_PUBLISH] = "node-publish-",
	[SECRET_CONTROLLER_EXPAND] = "controller-expand-",
	[SECRET_NODE_EXPAND] = "node-expand-",
	[SECRET_CONTROLLER_MODIFY] = "controller-modify-",
	NULL,
};
/* The second is for listing, which berth does not do. */
static const char *const snapshot_secret_prefixes[] = {"snapshotter-", "snapshotter-list-", NULL};

/* The keys from before the reserved prefix, which Kubernetes still takes. */
static const struct {
	const char *prefix;
	const char *name_key;
	const char *namespace_key;
} old_secret_keys[] = {
	{"provisioner-", "csiProvisionerSecretName", "csiProvisionerSecretNamespace"},
	{"controller-publish-", "csiControllerPublishSecretName",
	 "csiControllerPublishSecretNamespace"},
	{"node-stage-", "csiNodeStageSecretName", "csiNodeStageSecretNamespace"},
	{"node-publish-", "csiNodePublishSecretName", "csiNodePublishSecretNamespace"},
};

static char *secret_key(const char *prefix, const char *part)
{
	return g_strconcat(RESERVED, prefix, "secret-", part, NULL);
}

/* KEY, if the variable is pvc.annotations['KEY']. */
static char *annotation_key(const char *variable)
{
	if (!g_str_has_prefix(variable, ANNOTATION_OPENING))
		return NULL;
	const char *key = variable + strlen(ANNOTATION_OPENING);
	return g_str_has_suffix(key, "']") ? g_strndup(key, strlen(key) - strlen("']")) : NULL;
}

/* One berth volume is both the claim and its PersistentVolume, and likewise for a snapshot. */
static const char *look_up(const char *variable, enum class_kind kind, struct class_user user,
			   GError **error)
{
	static const char *const variables[][3] = {
		[CLASS_STORAGE] = {"pvc.namespace", "pvc.name", "pv.name"},
		[CLASS_SNAPSHOT] = {"volumesnapshot.namespace", "volumesnapshot.name",
				    "volumesnapshotcontent.name"},
	};
	const char *const *known = variables[kind];
	for (size_t i = 0; i < G_N_ELEMENTS(variables[0]); i++)
		if (g_str_equal(variable, known[i]))
			return i == 0 ? user.namespace : user.name;

	g_autofree char *key = kind == CLASS_STORAGE ? annotation_key(variable) : NULL;
	if (!key)
		return error_set(error, ERROR_INVALID,
				 "berth cannot fill ${%s}; it knows ${%s}, ${%s}%s and ${%s}",
				 variable, known[0], known[1],
				 kind == CLASS_STORAGE ? ", ${" ANNOTATION_OPENING "KEY']}" : "",
				 known[2]);
	const char *value = user.is_example ? user.name : strmap_get(user.annotations, key);
	return value
		       ?: error_set(error, ERROR_INVALID,
				    "it needs a PersistentVolumeClaim with the annotation \"%s\"",
				    key);
}

/* In one pass, so that an annotation's value is never read as a template. */
static char *fill_template(const char *text, enum class_kind kind, struct class_user user,
			   GError **error)
{
	g_autoptr(GString) filled = g_string_new(NULL);
	for (const char *start; (start = strstr(text, "${"));) {
		const char *end = strchr(start, '}');
		if (!end)
			return error_set(error, ERROR_INVALID, "\"%s\" lacks its \"}\"", start);
		g_autofree char *variable = g_strndup(start + 2, end - start - 2);
		const char *value = look_up(variable, kind, user, error);
		if (!value)
			return NULL;
		g_string_append_len(filled, text, start - text);
		g_string_append(filled, value);
		text = end + 1;
	}
	return g_strconcat(filled->str, text, NULL);
}

/* Leaves *key NULL if the class names no such secret. */
static bool read_secret(const struct class *class, enum class_kind kind, const char *prefix,
			struct class_user user, char **key, GError **error)
{
	g_autofree char *name_key = secret_key(prefix, "name");
	g_autofree char *namespace_key = secret_key(prefix, "namespace");
	const char *name = strmap_get(class->parameters, name_key);
	const char *namespace = strmap_get(class->parameters, namespace_key);
	for (size_t i = 0; i < G_N_ELEMENTS(old_secret_keys) && !name && !namespace; i++) {
		if (!g_str_equal(old_secret_keys[i].prefix, prefix))
			continue;
		name = strmap_get(class->parameters, old_secret_keys[i].name_key);
		namespace = name ? strmap_get(class->parameters, old_secret_keys[i].namespace_key)
				 : NULL;
	}
	if (text_is_empty(name))
		return text_is_empty(namespace) ||
		       error_set(error, ERROR_INVALID, "%s is given without %s", namespace_key,
				 name_key);

	g_autofree char *template =
		name_join(text_is_empty(namespace) ? user.namespace : namespace, name);
	g_autofree char *reference = fill_template(template, kind, user, error);
	*key = reference ? name_qualify("secret", reference, user.namespace, error) : NULL;
	return *key || error_prefix(error, "%s", name_key);
}

static GHashTable *parameters_for_driver(const struct class *class)
{
	GHashTable *parameters = NULL;
	g_autofree const char **keys = strmap_keys(class->parameters);
	STRV_FOR_EACH(key, keys)
		if (!g_str_has_prefix(key, RESERVED))
			strmap_set(&parameters, key, strmap_get(class->parameters, key));
	return parameters;
}

/* The older key has no prefix and any case. The driver gets that one as a parameter too. */
static const char *fs_type_of(const struct class *class)
{
	const char *type = strmap_get(class->parameters, FS_TYPE_KEY);
	g_autofree const char **keys = strmap_keys(class->parameters);
	STRV_FOR_EACH(key, keys)
		if (!type && g_ascii_strcasecmp(key, "fstype") == 0)
			type = strmap_get(class->parameters, key);
	return type;
}

bool class_to_volume_spec(const struct class *class, struct class_user volume,
			  struct volume_spec *spec, GError **error)
{
	spec->plugin = g_strdup(class->plugin);
	spec->parameters = parameters_for_driver(class);
	spec->fs_type = g_strdup(fs_type_of(class));
	spec->mount_options = g_strdupv(class->mount_options);
	spec->reclaim_policy = class->policy;
	ARRAY_FOR_EACH(GHashTable, segments, class->allowed_topologies)
		schema_list_add(&spec->requisite_topology, strmap_copy(segments));

	for (enum secret_use use = 0; volume_secret_prefixes[use]; use++) {
		g_autofree char *key = NULL;
		if (!read_secret(class, CLASS_STORAGE, volume_secret_prefixes[use], volume, &key,
				 error))
			return false;
		if (key)
			strmap_set(&spec->secrets, secret_use_names[use], key);
	}
	return true;
}

bool parameters_take_reserved(struct volume_spec *spec, struct class_user volume, GError **error)
{
	const char *type = strmap_get(spec->parameters, FS_TYPE_KEY);
	if (type && spec->fs_type && !g_str_equal(type, spec->fs_type))
		return error_set(error, ERROR_INVALID,
				 "the filesystem is given as %s, and as %s in " FS_TYPE_KEY,
				 spec->fs_type, type);

	struct volume_spec named = {0};
	bool ok = class_to_volume_spec(&(struct class){.parameters = spec->parameters}, volume,
				       &named, error);
	if (ok)
		volume_spec_inherit(spec, &named);
	schema_clear(&volume_spec_schema, &named);
	return ok;
}

GHashTable *parameters_without_reserved(GHashTable *parameters)
{
	GHashTable *kept = NULL;
	g_autofree const char **keys = strmap_keys(parameters);
	STRV_FOR_EACH(key, keys)
		if (!g_str_equal(key, FS_TYPE_KEY) &&
		    !g_pattern_match_simple(RESERVED "*secret-name*", key))
			strmap_set(&kept, key, strmap_get(parameters, key));
	return kept;
}

bool class_to_snapshot(const struct class *class, struct class_user snapshot,
		       GHashTable **parameters, char **secret, GError **error)
{
	*parameters = parameters_for_driver(class);
	return read_secret(class, CLASS_SNAPSHOT, snapshot_secret_prefixes[0], snapshot, secret,
			   error);
}

static bool check_reserved_keys(enum class_kind kind, const struct class *class, GError **error)
{
	g_autoptr(GPtrArray) known = g_ptr_array_new_with_free_func(g_free);
	STRV_FOR_EACH(prefix,
		      (kind == CLASS_STORAGE ? volume_secret_prefixes : snapshot_secret_prefixes)) {
		g_ptr_array_add(known, secret_key(prefix, "name"));
		g_ptr_array_add(known, secret_key(prefix, "namespace"));
	}
	if (kind == CLASS_STORAGE)
		g_ptr_array_add(known, g_strdup(FS_TYPE_KEY));

	g_autofree const char **keys = strmap_keys(class->parameters);
	STRV_FOR_EACH(key, keys)
		if (g_str_has_prefix(key, RESERVED) &&
		    !g_ptr_array_find_with_equal_func(known, key, g_str_equal, NULL))
			return error_set(error, ERROR_INVALID,
					 "parameter \"%s\" is unknown, and its prefix is reserved",
					 key);
	return true;
}

/* A template that can never be filled is found now, by filling it for an example. */
static bool check_templates(enum class_kind kind, const struct class *class, GError **error)
{
	const struct class_user example = {DEFAULT_NAMESPACE, "x", .is_example = true};
	g_autofree char *secret = NULL;
	if (kind == CLASS_SNAPSHOT)
		return read_secret(class, kind, snapshot_secret_prefixes[0], example, &secret,
				   error);

	struct volume_spec spec = {0};
	bool ok = class_to_volume_spec(class, example, &spec, error);
	schema_clear(&volume_spec_schema, &spec);
	return ok;
}

bool class_check(enum class_kind kind, const struct class *class, GError **error)
{
	json_auto_t *json = schema_encode(&class_schema, class);
	if (json_dumpb(json, NULL, 0, JSON_COMPACT) > VOLUME_SPEC_MAX_BYTES)
		return error_set(error, ERROR_TOO_LARGE,
				 "the class takes more than the limit of %d bytes",
				 VOLUME_SPEC_MAX_BYTES);
	return name_check("plugin", class->plugin, error) &&
	       (kind == CLASS_ATTRIBUTES ||
		(check_reserved_keys(kind, class, error) && check_templates(kind, class, error)));
}

static bool has_template(GHashTable *parameters)
{
	HASH_FOR_EACH(char, value, parameters)
		if (strstr(value, "${") || strstr(value, "{{"))
			return true;
	return false;
}

void parameters_name_volume(GHashTable **parameters, const struct volume *volume, bool wanted)
{
	if (!wanted && !has_template(*parameters))
		return;

	g_autofree char *csi_name = volume_csi_name(volume);
	strmap_set(parameters, RESERVED "pvc/namespace", volume->namespace);
	strmap_set(parameters, RESERVED "pvc/name", volume->name);
	strmap_set(parameters, RESERVED "pv/name", csi_name);
}

void parameters_name_snapshot(GHashTable **parameters, const struct snapshot *snapshot, bool wanted)
{
	if (!wanted && !has_template(*parameters))
		return;

	g_autofree char *content = g_strconcat("snapcontent-", snapshot->uid, NULL);
	strmap_set(parameters, RESERVED "volumesnapshot/namespace", snapshot->namespace);
	strmap_set(parameters, RESERVED "volumesnapshot/name", snapshot->name);
	strmap_set(parameters, RESERVED "volumesnapshotcontent/name", content);
}

bool volume_is_named_in_parameters(const struct volume *volume)
{
	return strmap_get(volume->spec.parameters, RESERVED "pv/name");
}

void parameters_name_as_before(GHashTable **parameters, const struct volume *volume)
{
	static const char *const keys[] = {RESERVED "pvc/namespace", RESERVED "pvc/name",
					   RESERVED "pv/name", NULL};
	STRV_FOR_EACH(key, keys) {
		const char *value = strmap_get(volume->spec.parameters, key);
		if (value)
			strmap_set(parameters, key, value);
	}
}
