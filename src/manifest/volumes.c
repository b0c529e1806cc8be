/* PersistentVolume and PersistentVolumeClaim, each taken alone. */
#include <string.h>

#include "base/each.h"
#include "base/json.h"
#include "base/name.h"
#include "base/ownership.h"
#include "base/text.h"
#include "manifest/kinds.h"
#include "manifest/sources.h"
#include "manifest/topology.h"

#define DELETION_SECRET "volume.kubernetes.io/provisioner-deletion-secret-"
#define CLASS_ANNOTATION "volume.beta.kubernetes.io/storage-class"
#define OWN_PREFIX "berth/"
#define LABEL_PREFIX OWN_PREFIX "label."
#define PROTECT_ANNOTATION OWN_PREFIX "protect"

/* Kubernetes' modes, and those that `berth volume export` needs beside them. */
static const char *const access_modes[] = {
	"ReadWriteOnce",
	"ReadWriteOncePod",
	"ReadOnlyMany",
	"ReadWriteMany",
	"single-node-writer",
	"single-node-reader-only",
	"single-node-single-writer",
	"single-node-multi-writer",
	"multi-node-reader-only",
	"multi-node-single-writer",
	"multi-node-multi-writer",
	NULL,
};
static const char *const volume_modes[] = {"Filesystem", "Block", NULL};
static const char *const reclaim_policies[] = {"Retain", "Delete", "Recycle", NULL};
static const char *const source_kinds[] = {"VolumeSnapshot", "PersistentVolumeClaim", NULL};
static const char *const selector_operators[] = {"In", "NotIn", "Exists", "DoesNotExist", NULL};

/* A volume has one mode, and kubelet too sends the first. But Kubernetes keeps no writer off a
 * volume that lists a reader's mode before a writer's. */
static json_t *as_access_mode(const struct value *value, const struct rule *rule, GError **error)
{
	json_auto_t *modes =
		convert_each(value, as_choice, &(struct rule){.choices = access_modes}, error);
	if (modes && json_array_size(modes) == 0)
		return value_error(value, error, "this field cannot be empty");
	size_t i;
	json_t *mode;
	json_array_foreach(modes, i, mode)
		if (!g_str_equal(json_string_value(mode), "ReadOnlyMany"))
			return json_incref(mode);
	return json_incref(json_array_get(modes, 0));
}

static json_t *as_is_block(const struct value *value, const struct rule *rule, GError **error)
{
	json_auto_t *mode = as_choice(value, &(struct rule){.choices = volume_modes}, error);
	return mode ? json_boolean(g_str_equal(value->text, "Block")) : NULL;
}

static const struct rule secret_rules[] = {
	{"name", "name", as_name, .required = true},
	{"namespace", "namespace", as_namespace},
	{0},
};

static const struct rule csi_rules[] = {
	{"driver", "plugin", as_name, .required = true},
	{"volumeHandle", "handle", as_text, .required = true},
	{"fsType", "fsType", as_text},
	{"volumeAttributes", "context", as_text_map},
	{"readOnly", "readOnly", as_bool},
	{"controllerPublishSecretRef", "secrets.controllerPublish", as_object, secret_rules},
	{"controllerExpandSecretRef", "secrets.controllerExpand", as_object, secret_rules},
	{"nodeStageSecretRef", "secrets.nodeStage", as_object, secret_rules},
	{"nodePublishSecretRef", "secrets.nodePublish", as_object, secret_rules},
	{"nodeExpandSecretRef", "secrets.nodeExpand", as_object, secret_rules},
	{0},
};

static const struct rule size_rules[] = {{"storage", "size", as_size}, {0}};
static const struct rule max_size_rules[] = {{"storage", "maxSize", as_size}, {0}};

static const struct rule claim_reference_rules[] = {
	{"name", NULL, as_name, .required = true},
	{"namespace", NULL, as_namespace},
	{"apiVersion kind uid resourceVersion fieldPath"},
	{0},
};

static const struct rule node_selector_rules[] = {
	{"nodeSelectorTerms", "requisiteTopology", as_node_selector_terms},
	{0},
};

static const struct rule affinity_rules[] = {
	{"required", INLINE, as_object, node_selector_rules},
	{0},
};

static const struct rule volume_spec_rules[] = {
	{"csi", INLINE, as_object, csi_rules},
	{"nfs", "nfs", as_object, nfs_source_rules},
	{"hostPath", "hostPath", as_object, host_path_source_rules},
	{"local", "local", as_object, local_source_rules},
	{"capacity", INLINE, as_object, size_rules},
	{"accessModes", "accessMode", as_access_mode},
	{"volumeMode", "block", as_is_block},
	{"mountOptions", "mountOptions", as_text_list},
	{"nodeAffinity", INLINE, as_object, affinity_rules},
	{"claimRef", NULL, as_object, claim_reference_rules},
	{"storageClassName", NULL, as_name},
	{"persistentVolumeReclaimPolicy", NULL, as_choice, .choices = reclaim_policies},
	{"volumeAttributesClassName", NULL, as_name},
	{"awsElasticBlockStore azureDisk azureFile cephfs cinder fc flexVolume flocker "
	 "gcePersistentDisk glusterfs iscsi photonPersistentDisk portworxVolume "
	 "quobyte rbd scaleIO storageos vsphereVolume",
	 .refusal =
		 "berth takes csi, nfs, hostPath and local sources; use this storage's CSI driver"},
	{0},
};

static const struct rule volume_rules[] = {
	{HEADER_KEYS},
	{"spec", INLINE, as_object, volume_spec_rules, .required = true},
	{0},
};

/* Each {name, namespace} becomes "NAMESPACE/NAME". */
static void join_secrets(struct manifest_object *object)
{
	json_t *secrets = json_object_get(object->body, "secrets"), *secret;
	const char *operation;
	json_object_foreach(secrets, operation, secret) {
		const char *namespace = json_get_string(secret, "namespace");
		g_autofree char *reference =
			name_join(text_is_empty(namespace) ? object->namespace : namespace,
				  json_get_string(secret, "name"));
		g_autofree char *field = g_strconcat("spec.csi.", operation, "SecretRef", NULL);
		manifest_object_need_secret(object, value_get(object->source, field), reference);
		json_object_set_new(secrets, operation, json_string(reference));
	}
}

/* Where Kubernetes' provisioner and `berth volume export` note the secret that deleting needs. */
static bool take_provision_secret(struct manifest_object *object, GError **error)
{
	g_autofree char *key = NULL;
	if (!kind_annotated_secret(object, DELETION_SECRET, &key, error))
		return false;
	if (!key)
		return true;
	json_auto_t *secrets = json_pack("{s:{s:s}}", "secrets", "provision", key);
	json_object_update_recursive(object->body, secrets);
	return true;
}

static json_t *read_ownership(const struct value *note, GError **error)
{
	if (text_is_empty(note->text))
		return json_object();
	json_auto_t *alone = json_pack("{s:s}", note->key + strlen(OWN_PREFIX), note->text);
	struct ownership *ownership = schema_decode(&ownership_schema, alone, error);
	bool is_valid = ownership && ownership_check(ownership, error);
	schema_free(&ownership_schema, ownership);
	if (!is_valid)
		value_locate_error(note, error);
	return is_valid ? json_incref(alone) : NULL;
}

/* The fields of a volume's request that a PersistentVolume's annotation gives. Its own labels are
 * not used for this: they are for claims to select by, and would enrol it in schedules. */
static json_t *read_volume_annotation(const struct value *note, GError **error)
{
	if (g_str_has_prefix(note->key, LABEL_PREFIX))
		return json_pack("{s:{s:s}}", "labels", note->key + strlen(LABEL_PREFIX),
				 note->text ?: "");
	if (!g_str_equal(note->key, PROTECT_ANNOTATION))
		return read_ownership(note, error);
	json_t *protect = as_bool(note, NULL, error);
	return protect ? json_pack("{s:o}", "protected", protect) : NULL;
}

/* Kubernetes has no field for these, so they are annotations such as "berth/subPath". */
static bool take_own_annotations(struct manifest_object *object,
				 json_t *(*read_fields)(const struct value *, GError **),
				 GError **error)
{
	const struct value *annotations = value_get(object->source, "metadata.annotations");
	ARRAY_FOR_EACH(struct value, note, (annotations ? annotations->children : NULL)) {
		if (!g_str_has_prefix(note->key, OWN_PREFIX))
			continue;
		json_auto_t *fields = read_fields(note, error);
		if (!fields)
			return false;
		json_object_update_recursive(object->body, fields);
	}
	return true;
}

void volume_body_trim(json_t *body)
{
	if (json_is_true(json_object_get(body, "block"))) {
		json_object_del(body, "fsType");
		json_object_del(body, "mountOptions");
	}
}

/* Where a claim or a volume names its class, or NULL. */
static const struct value *class_of(const struct value *source)
{
	return value_member(value_get(source, "metadata.annotations"), CLASS_ANNOTATION)
		       ?: value_get(source, "spec.storageClassName");
}

/* What a claim is matched against. berth stores it, so the claim may come in a later command. */
static json_t *describe_offer(const struct manifest_object *object)
{
	const struct value *class = class_of(object->source);
	const struct value *labels = value_get(object->source, "metadata.labels");
	const struct value *modes = value_get(object->source, "spec.accessModes");
	return json_pack("{s:s, s:s*, s:o*, s:o*, s:b}", "name", object->name, "class",
			 class ? class->text : NULL, "labels",
			 labels ? as_text_map(labels, NULL, NULL) : NULL, "accessModes",
			 modes ? as_text_list(modes, NULL, NULL) : NULL, "bound",
			 value_get(object->source, "spec.claimRef") != NULL);
}

static void note_unchecked_affinity(struct manifest_object *object, const struct value *terms)
{
	ARRAY_FOR_EACH(struct value, term, (terms ? terms->children : NULL)) {
		ARRAY_FOR_EACH(struct value, list, term->children) {
			ARRAY_FOR_EACH(struct value, test, list->children)
				if (!text_equal(value_get_text(test, "operator"), "In"))
					manifest_object_note(object, test,
							     "berth checks only the operator In, "
							     "so this keeps volume %s off no host",
							     object->name);
		}
	}
}

static bool finish_volume(struct manifest_object *object, GError **error)
{
	const char *claim = value_get_text(object->source, "spec.claimRef.name");
	const char *namespace = value_get_text(object->source, "spec.claimRef.namespace");
	if (!text_is_empty(namespace))
		text_set(&object->namespace, namespace);
	g_free(object->path);
	object->path = manifest_path(object->namespace, "volumes", claim ?: object->name);
	object->removal = REMOVAL_DEREGISTER;
	json_object_set_new(object->body, "persistentVolume", describe_offer(object));
	if (!source_to_csi(object, error))
		return false;
	note_unchecked_affinity(
		object, value_get(object->source, "spec.nodeAffinity.required.nodeSelectorTerms"));
	json_t *body = object->body;
	object->to_match =
		json_pack("{s:s, s:s, s:O*, s:O*, s:O*, s:O*, s:O}", "namespace", object->namespace,
			  "name", claim ?: object->name, "size", json_object_get(body, "size"),
			  "plugin", json_object_get(body, "plugin"), "handle",
			  json_object_get(body, "handle"), "block", json_object_get(body, "block"),
			  "persistentVolume", json_object_get(body, "persistentVolume"));
	join_secrets(object);
	volume_body_trim(object->body);
	return take_provision_secret(object, error) &&
	       take_own_annotations(object, read_volume_annotation, error);
}

const struct kind persistent_volume_kind = {
	.name = "PersistentVolume",
	.api_versions = "v1",
	.collection = "volumes",
	.rules = volume_rules,
	.finish = finish_volume,
};

struct manifest_object *volume_for_share(const struct value *nfs, const char *namespace,
					 const char *name, GError **error)
{
	json_t *source = rules_convert(nfs_source_rules, nfs, error);
	if (!source)
		return NULL;
	/* That is for the Pod's mount to say. */
	json_object_del(source, "readOnly");

	struct manifest_object *object = manifest_object_new(
		KIND_PERSISTENT_VOLUME, persistent_volume_kind.name, nfs, namespace);
	object->name = g_strdup(name);
	object->body = json_pack("{s:o, s:s}", "nfs", source, "accessMode", "ReadWriteMany");
	finish_volume(object, NULL);
	/* No claim is to take it. */
	json_object_set_new(json_object_get(object->body, "persistentVolume"), "bound",
			    json_true());
	return object;
}

static const struct rule resources_rules[] = {
	{"requests", INLINE, as_object, size_rules},
	{"limits", INLINE, as_object, max_size_rules},
	{0},
};

static const struct rule source_rules[] = {
	{"kind", NULL, as_choice, .choices = source_kinds, .required = true},
	{"name", NULL, as_name, .required = true},
	{"apiGroup", NULL, as_text},
	{"namespace", NULL, as_namespace},
	{0},
};

static const struct rule requirement_rules[] = {
	{"key", NULL, as_text, .required = true},
	{"operator", NULL, as_choice, .choices = selector_operators, .required = true},
	{"values", NULL, as_text_list},
	{0},
};

static const struct rule selector_rules[] = {
	{"matchLabels", NULL, as_text_map},
	{"matchExpressions", NULL, as_object_list, requirement_rules},
	{0},
};

static const struct rule claim_spec_rules[] = {
	{"accessModes", "accessMode", as_access_mode},
	{"resources", INLINE, as_object, resources_rules},
	{"volumeMode", "block", as_is_block},
	{"storageClassName volumeName", NULL, as_name},
	{"selector", NULL, as_object, selector_rules},
	{"dataSource dataSourceRef", NULL, as_object, source_rules},
	{"volumeAttributesClassName", NULL, as_name},
	{0},
};

static const struct rule claim_rules[] = {
	{HEADER_KEYS},
	{"spec", INLINE, as_object, claim_spec_rules, .required = true},
	{0},
};

static bool take_data_source(struct manifest_object *object, GError **error)
{
	const struct value *source = value_get(object->source, "spec.dataSourceRef")
					     ?: value_get(object->source, "spec.dataSource");
	if (!source)
		return true;

	const struct value *namespace = value_member(source, "namespace");
	if (namespace && *namespace->text && !g_str_equal(namespace->text, object->namespace))
		return value_error(namespace, error,
				   "not supported: a source must be in the claim's namespace");

	const char *name = value_get_text(source, "name");
	bool is_snapshot = g_str_equal(value_get_text(source, "kind"), "VolumeSnapshot");
	json_object_set_new(object->body, is_snapshot ? "fromSnapshot" : "fromVolume",
			    json_string(name));
	manifest_object_need(object, source, is_snapshot ? "snapshot" : "volume", object->namespace,
			     name);
	return true;
}

/* What it asks of a PersistentVolume. */
static json_t *describe_claim(const struct manifest_object *object)
{
	const struct value *class = class_of(object->source);
	const struct value *modes = value_get(object->source, "spec.accessModes");
	const struct value *selector = value_get(object->source, "spec.selector");
	const struct value *labels = value_get(selector, "matchLabels");
	const struct value *expressions = value_get(selector, "matchExpressions");
	json_t *requirements = expressions ? json_array() : NULL;
	ARRAY_FOR_EACH(struct value, expression, (expressions ? expressions->children : NULL)) {
		const struct value *values = value_get(expression, "values");
		json_array_append_new(requirements,
				      json_pack("{s:s, s:s, s:o*}", "key",
						value_get_text(expression, "key"), "operator",
						value_get_text(expression, "operator"), "values",
						values ? as_text_list(values, NULL, NULL) : NULL));
	}
	return json_pack("{s:s*, s:s*, s:b, s:O*, s:O*, s:o*, s:o*, s:o*}", "class",
			 class ? class->text : NULL, "volumeName",
			 value_get_text(object->source, "spec.volumeName"), "existingOnly",
			 selector || (class && text_is_empty(class->text)), "size",
			 json_object_get(object->body, "size"), "block",
			 json_object_get(object->body, "block"), "accessModes",
			 modes ? as_text_list(modes, NULL, NULL) : NULL, "matchLabels",
			 labels ? as_text_map(labels, NULL, NULL) : NULL, "matchExpressions",
			 requirements);
}

static bool finish_claim(struct manifest_object *object, GError **error)
{
	object->to_match = json_pack("{s:s, s:s, s:o}", "namespace", object->namespace, "name",
				     object->name, "claim", describe_claim(object));
	const struct value *class = class_of(object->source);
	if (class && *class->text) {
		json_t *name = as_name(class, NULL, error);
		if (!name)
			return false;
		json_object_set_new(object->body, "class", name);
		manifest_object_need(object, class, "storage class", NULL, class->text);
	}
	json_auto_t *annotations = kind_annotations(object);
	if (json_object_size(annotations) > 0)
		json_object_set(object->body, "annotations", annotations);
	return take_data_source(object, error) &&
	       take_own_annotations(object, read_ownership, error);
}

const struct kind volume_claim_kind = {
	.name = "PersistentVolumeClaim",
	.api_versions = "v1",
	.collection = "volumes",
	.namespaced = true,
	.rules = claim_rules,
	.finish = finish_claim,
};
