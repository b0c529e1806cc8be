/* Telling what a document is. Other people's kinds are skipped, so a slip in the kind or apiVersion
 * of one of ours must not pass for one of theirs. */
#include "manifest/kinds.h"

#include <string.h>

#include "base/each.h"
#include "base/json.h"
#include "base/name.h"
#include "base/text.h"

#define NAME_MAX_SHOWN_BYTES 128

static const struct kind foreign_kind;
static const struct kind cluster_custom_kind = {.sends_spec = true};
static const struct kind custom_kind = {.namespaced = true, .sends_spec = true};

const struct kind *const kinds[KIND_COUNT] = {
	[KIND_FOREIGN] = &foreign_kind,
	[KIND_DEFINITION] = &cluster_custom_kind,
	[KIND_CLUSTER_CUSTOM] = &cluster_custom_kind,
	[KIND_CUSTOM] = &custom_kind,
	[KIND_SECRET] = &secret_kind,
	[KIND_CONFIG_MAP] = &config_map_kind,
	[KIND_CSI_DRIVER] = &csi_driver_kind,
	[KIND_PLUGIN] = &plugin_kind,
	[KIND_DRIVER] = &driver_kind,
	[KIND_STORAGE_CLASS] = &storage_class_kind,
	[KIND_SNAPSHOT_CLASS] = &snapshot_class_kind,
	[KIND_ATTRIBUTES_CLASS] = &attributes_class_kind,
	[KIND_DEVICE_CLASS] = &device_class_kind,
	[KIND_DEVICE_TAINT_RULE] = &device_taint_rule_kind,
	[KIND_RESOURCE_CLAIM_TEMPLATE] = &resource_claim_template_kind,
	[KIND_RESOURCE_CLAIM] = &resource_claim_kind,
	[KIND_PERSISTENT_VOLUME] = &persistent_volume_kind,
	[KIND_NOMAD_VOLUME] = &nomad_volume_kind,
	[KIND_SNAPSHOT_CONTENT] = &snapshot_content_kind,
	[KIND_VOLUME_CLAIM] = &volume_claim_kind,
	[KIND_SNAPSHOT] = &snapshot_kind,
	[KIND_POD] = &pod_kind,
};

/* Real kinds in the same API groups as ours, whose names are close to ours. */
static const char *const lookalikes[] = {
	"CSINode", "Node", "ResourceSlice", "Service", NULL,
};

/* A template needs no name, so its rules are the tail of this table. */
static const struct rule metadata_rules[] = {
	{"name", "name", as_name, .required = true},
	{"namespace", "namespace", as_namespace},
	{"labels annotations", NULL, as_text_map},
	{"name generateName selfLink uid resourceVersion generation creationTimestamp "
	 "deletionTimestamp "
	 "deletionGracePeriodSeconds ownerReferences finalizers managedFields clusterName"},
	{0},
};

static char *group_of(const char *api_version)
{
	const char *slash = strchr(api_version, '/');
	return g_strndup(api_version, slash ? slash - api_version : 0);
}

static enum manifest_kind find_kind(const char *name)
{
	for (enum manifest_kind kind = 0; kind < KIND_COUNT; kind++)
		if (kinds[kind]->api_versions && g_str_equal(kinds[kind]->name, name))
			return kind;
	return KIND_FOREIGN;
}

static bool check_foreign(const struct value *name, const char *group, GError **error)
{
	g_auto(GStrv) candidates = NULL;
	for (enum manifest_kind kind = 0; kind < KIND_COUNT; kind++) {
		g_autofree char *own =
			kinds[kind]->api_versions ? group_of(kinds[kind]->api_versions) : NULL;
		if (own && g_str_equal(own, group))
			strv_append(&candidates, kinds[kind]->name);
	}
	const char *nearest = text_nearest(name->text, (const char *const *)candidates);
	if (!g_str_is_ascii(name->text))
		return value_error(name, error, "the name of a kind has only ASCII letters");
	if (nearest && !g_strv_contains(lookalikes, name->text))
		return value_error(name, error, "unknown kind; did you mean \"%s\"?", nearest);
	return true;
}

/* Anyone may define a Secret or a Plugin in a group of their own. */
static bool is_another_group(const struct kind *kind, const char *group)
{
	g_autofree char *own = group_of(kind->api_versions);
	return strchr(group, '.') && !g_str_has_suffix(group, ".k8s.io") &&
	       !g_str_has_prefix(group, "berth") &&
	       !text_nearest(group, (const char *[]){own, NULL});
}

static const struct value *header_field(const struct value *document, const char *key,
					GError **error)
{
	const struct value *field = value_member(document, key);
	if (field)
		return field->text ? field : value_error(field, error, "expected text");

	ARRAY_FOR_EACH(struct value, member, document->children)
		if (member->type != VALUE_NULL &&
		    text_nearest(member->key, (const char *[]){key, NULL}))
			return value_error(member, error, "unknown field; did you mean \"%s\"?",
					   key);
	return value_error(document, error, "the field \"%s\" is required", key);
}

static bool identify(const struct value *document, enum manifest_kind *kind, GError **error)
{
	const struct value *name = header_field(document, "kind", error);
	const struct value *version = name ? header_field(document, "apiVersion", error) : NULL;
	if (!version)
		return false;

	g_autofree char *group = group_of(version->text);
	*kind = find_kind(name->text);
	if (*kind == KIND_FOREIGN)
		return check_foreign(name, group, error);

	g_auto(GStrv) versions = g_strsplit(kinds[*kind]->api_versions, " ", -1);
	if (strv_contains(versions, version->text))
		return true;
	if (!is_another_group(kinds[*kind], group))
		return value_error(version, error, "a %s has the apiVersion \"%s\"", name->text,
				   versions[0]);
	*kind = KIND_FOREIGN;
	return true;
}

static bool is_nomad_volume(const struct value *document)
{
	return !value_member(document, "kind") && !value_member(document, "apiVersion") &&
	       (value_member(document, "plugin_id") || value_member(document, "id") ||
		value_member(document, "capability"));
}

static bool read_metadata(struct manifest_object *object, GError **error)
{
	const struct value *metadata = value_member(object->source, "metadata");
	if (!metadata)
		return value_error(object->source, error, "the field \"metadata\" is required");
	json_auto_t *fields = rules_convert(metadata_rules, metadata, error);
	if (!fields)
		return false;

	text_set(&object->name, json_get_string(fields, "name"));
	if (!text_is_empty(json_get_string(fields, "namespace")))
		text_set(&object->namespace, json_get_string(fields, "namespace"));
	return true;
}

static bool is_role_or_binding(const struct value *document)
{
	return g_str_has_prefix(value_get_text(document, "apiVersion") ?: "",
				"rbac.authorization.k8s.io/");
}

static bool fill(struct manifest_object *object, GError **error)
{
	const struct kind *kind = kinds[object->kind];
	const char *reason = kind->skip ? kind->skip(object->source) : NULL;
	if (object->kind == KIND_FOREIGN || reason) {
		const char *name = value_get_text(object->source, "metadata.name");
		object->name = text_shorten(name ?: "(unnamed)", NAME_MAX_SHOWN_BYTES);
		if (!reason && is_role_or_binding(object->source))
			reason = "berth reads it only for the rights of a driver's pods";
		object->skipped = g_strdup(reason ?: "not a kind that berth uses");
		const char *namespace = value_get_text(object->source, "metadata.namespace");
		if (!text_is_empty(namespace))
			text_set(&object->namespace, namespace);
		return true;
	}

	object->body = rules_convert(kind->rules, object->source, error);
	if (!object->body || (kind->api_versions && !read_metadata(object, error)))
		return false;
	if (object->name)
		object->path = manifest_path(kind->namespaced ? object->namespace : NULL,
					     kind->collection, object->name);
	return !kind->finish || kind->finish(object, error);
}

struct manifest_object *kind_convert(const struct value *document, const char *namespace,
				     GError **error)
{
	if (document->type != VALUE_MAP)
		return value_error(document, error,
				   "expected an object with an apiVersion and a kind");

	enum manifest_kind kind = KIND_NOMAD_VOLUME;
	if (!is_nomad_volume(document) && !identify(document, &kind, error))
		return NULL;

	struct manifest_object *object = manifest_object_new(
		kind, kinds[kind]->name ?: value_get_text(document, "kind"), document, namespace);
	if (fill(object, error))
		return object;
	manifest_object_free(object);
	return NULL;
}

struct manifest_object *kind_convert_part(enum manifest_kind kind, const struct value *part,
					  const char *namespace, const char *name, GError **error)
{
	struct manifest_object *object =
		manifest_object_new(kind, kinds[kind]->name, part, namespace);
	object->name = g_strdup(name);
	object->path = manifest_path(namespace, kinds[kind]->collection, name);
	const struct value *metadata = value_member(part, "metadata");
	json_auto_t *checked = metadata ? rules_convert(&metadata_rules[1], metadata, error) : NULL;
	if (checked || !metadata)
		object->body = rules_convert(kinds[kind]->rules, part, error);
	if (object->body && kinds[kind]->finish(object, error))
		return object;
	manifest_object_free(object);
	return NULL;
}

json_t *kind_annotations(const struct manifest_object *object)
{
	const struct value *map = value_get(object->source, "metadata.annotations");
	json_t *annotations = map ? as_text_map(map, NULL, NULL) : NULL;
	json_object_del(annotations, "kubectl.kubernetes.io/last-applied-configuration");
	return annotations;
}

bool kind_annotated_secret(struct manifest_object *object, const char *prefix, char **key,
			   GError **error)
{
	g_autofree char *name_key = g_strconcat(prefix, "name", NULL);
	g_autofree char *namespace_key = g_strconcat(prefix, "namespace", NULL);
	const struct value *annotations = value_get(object->source, "metadata.annotations");
	const struct value *name = value_member(annotations, name_key);
	const struct value *namespace = value_member(annotations, namespace_key);
	if (!name || !*name->text)
		return true;

	g_autofree char *reference = name_join(
		namespace && *namespace->text ? namespace->text : object->namespace, name->text);
	if (!(*key = name_qualify("secret", reference, object->namespace, error))) {
		value_locate_error(name, error);
		return false;
	}
	manifest_object_need_secret(object, name, *key);
	return true;
}
