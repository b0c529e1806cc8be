/* A Pod as the body of an acquire. berth runs no container, so it takes only what the Pod asks of
 * volumes and devices. A mountPath is a place in a container and is never passed on: for an acquire
 * it would mean a place on the host. */
#include <string.h>

#include "base/each.h"
#include "base/json.h"
#include "base/strmap.h"
#include "base/text.h"
#include "manifest/driver/workload.h"
#include "manifest/kinds.h"
#include "manifest/sources.h"
#include "manifest/templates.h"

static const struct rule claim_source_rules[] = {
	{"resourceClaimName", "resourceClaimName", as_name},
	{"resourceClaimTemplateName", "resourceClaimTemplateName", as_name},
	{0},
};

static const struct rule resource_claim_rules[] = {
	{"name", "name", as_name, .required = true},
	{"resourceClaimName", "resourceClaimName", as_name},
	{"resourceClaimTemplateName", "resourceClaimTemplateName", as_name},
	{"source", INLINE, as_object, claim_source_rules},
	{0},
};

/* One with a vendor's domain, such as "example.com/gpu", or the one that each DeviceClass has. */
static bool is_device_resource(const char *name)
{
	return g_str_has_prefix(name, "deviceclass.resource.kubernetes.io/") ||
	       (strchr(name, '/') && !strstr(name, "kubernetes.io/"));
}

/* As a list of {class, count}. */
static json_t *as_devices(const struct value *value, const struct rule *rule, GError **error)
{
	json_auto_t *checked = as_text_map(value, rule, error);
	if (!checked)
		return NULL;

	json_auto_t *devices = json_array();
	ARRAY_FOR_EACH(struct value, limit, value->children) {
		if (!is_device_resource(limit->key))
			continue;
		json_auto_t *count = as_count(limit, rule, error);
		if (!count)
			return NULL;
		if (json_integer_value(count) > 0)
			json_array_append_new(devices, json_pack("{s:s, s:O}", "class", limit->key,
								 "count", count));
	}
	return json_incref(devices);
}

static const struct rule claim_use_rules[] = {
	{"name", "name", as_name, .required = true},
	{"request", "request", as_text},
	{0},
};

static const struct rule resources_rules[] = {
	{"claims", "claims", as_object_list, claim_use_rules},
	{"limits", "devices", as_devices},
	{"requests", "requestedDevices", as_devices},
	{0},
};

/* Kubernetes takes "./data", "data/" and "data//logs" too. */
static json_t *clean_sub_path(const char *text)
{
	if (*text == '/')
		return json_string(text);
	g_auto(GStrv) names = g_strsplit(text, "/", 0);
	g_autoptr(GString) path = g_string_new(NULL);
	STRV_FOR_EACH(name, names)
		if (*name && !g_str_equal(name, "."))
			g_string_append_printf(path, "%s%s", path->len > 0 ? "/" : "", name);
	return json_string(path->str);
}

static json_t *as_sub_path(const struct value *value, const struct rule *rule, GError **error)
{
	return value->text ? clean_sub_path(value->text) : as_text(value, rule, error);
}

static const struct rule mount_rules[] = {
	{"name", "name", as_text, .required = true},
	{"readOnly", "readOnly", as_bool},
	{"subPath", "subPath", as_sub_path},
	{"subPathExpr", "subPathExpr", as_text},
	{"mountPath mountPropagation recursiveReadOnly"},
	{0},
};

static const struct rule container_rules[] = {
	{"name", "name", as_name, .required = true},
	{"resources", INLINE, as_object, resources_rules},
	{"volumeMounts", "mounts", as_object_list, mount_rules},
	{"args command env envFrom image imagePullPolicy lifecycle livenessProbe ports "
	 "readinessProbe resizePolicy restartPolicy restartPolicyRules securityContext "
	 "startupProbe "
	 "stdin stdinOnce terminationMessagePath terminationMessagePolicy tty volumeDevices "
	 "workingDir"},
	{0},
};

static const struct rule claim_volume_rules[] = {
	{"claimName", "name", as_name, .required = true},
	{"readOnly", "readOnly", as_bool},
	{0},
};

static const struct rule inline_secret_rules[] = {
	{"name", "inline.secret", as_name, .required = true},
	{0},
};

static const struct rule inline_volume_rules[] = {
	{"driver", "inline.plugin", as_name, .required = true},
	{"volumeAttributes", "inline.attributes", as_text_map},
	{"fsType", "inline.fsType", as_text},
	{"nodePublishSecretRef", INLINE, as_object, inline_secret_rules},
	{"readOnly", "readOnly", as_bool},
	{0},
};

static const struct rule ephemeral_rules[] = {
	{"volumeClaimTemplate", .required = true},
	{0},
};

static const struct rule volume_rules[] = {
	{"name", "name", as_name, .required = true},
	{"persistentVolumeClaim", "entry", as_object, claim_volume_rules},
	{"csi", "entry", as_object, inline_volume_rules},
	{"ephemeral", "made", as_object, ephemeral_rules},
	{"nfs", "made", as_object, nfs_source_rules},
	{"awsElasticBlockStore azureDisk azureFile cephfs cinder configMap downwardAPI emptyDir fc "
	 "flexVolume flocker gcePersistentDisk gitRepo glusterfs hostPath image iscsi "
	 "photonPersistentDisk portworxVolume projected quobyte rbd scaleIO secret storageos "
	 "vsphereVolume"},
	{0},
};

/* The API takes a group as text, since it may also be a name. */
static json_t *as_group(const struct value *value, const struct rule *rule, GError **error)
{
	json_auto_t *number = as_count(value, rule, error);
	return number ? json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(number)) : NULL;
}

static const struct rule security_rules[] = {
	{"fsGroup", "fsGroup", as_group},
	{"appArmorProfile fsGroupChangePolicy runAsGroup runAsNonRoot runAsUser "
	 "seLinuxChangePolicy "
	 "seLinuxOptions seccompProfile supplementalGroups supplementalGroupsPolicy sysctls "
	 "windowsOptions"},
	{0},
};

static const struct rule spec_rules[] = {
	{"containers", "containers", as_object_list, container_rules, .required = true},
	{"initContainers", "initContainers", as_object_list, container_rules},
	{"resourceClaims", "resourceClaims", as_object_list, resource_claim_rules},
	{"volumes", "volumes", as_object_list, volume_rules},
	{"securityContext", INLINE, as_object, security_rules},
	{"activeDeadlineSeconds affinity automountServiceAccountToken dnsConfig dnsPolicy "
	 "enableServiceLinks ephemeralContainers hostAliases hostIPC hostNetwork hostPID hostUsers "
	 "hostname hostnameOverride imagePullSecrets nodeName nodeSelector os overhead "
	 "preemptionPolicy priority priorityClassName readinessGates resources restartPolicy "
	 "runtimeClassName schedulerName schedulingGates schedulingGroup serviceAccount "
	 "serviceAccountName setHostnameAsFQDN shareProcessNamespace subdomain "
	 "terminationGracePeriodSeconds tolerations topologySpreadConstraints workloadRef"},
	{0},
};

static const struct rule pod_rules[] = {
	{HEADER_KEYS},
	{"spec", INLINE, as_object, spec_rules, .required = true},
	{0},
};

static json_t *find_named(const json_t *list, const char *name)
{
	size_t i;
	json_t *item;
	json_array_foreach(list, i, item)
		if (text_equal(json_get_string(item, "name"), name))
			return item;
	return NULL;
}

static const struct value *item_at(const struct manifest_object *object, const char *list,
				   size_t index)
{
	return value_member(value_member(object->source, "spec"), list)->children->pdata[index];
}

static bool check_resource_claims(struct manifest_object *object, const json_t *claims,
				  GError **error)
{
	size_t i;
	json_t *claim;
	json_array_foreach(claims, i, claim)
		if (text_is_empty(json_get_string(claim, "resourceClaimName")) ==
		    text_is_empty(json_get_string(claim, "resourceClaimTemplateName")))
			return value_error(
				item_at(object, "resourceClaims", i), error,
				"give either resourceClaimName or resourceClaimTemplateName");
	return true;
}

/* Each item of the container's list must name one of the Pod's. */
static bool check_uses(const struct value *container, const char *path, const json_t *spec,
		       const char *list, GError **error)
{
	const struct value *uses = value_get(container, path);
	ARRAY_FOR_EACH(struct value, use, (uses ? uses->children : NULL))
		if (!find_named(json_object_get(spec, list), value_get_text(use, "name")))
			return value_error(value_member(use, "name"), error,
					   "nothing in spec.%s has this name", list);
	return true;
}

/* Turns each subPathExpr into a subPath, unless it has a variable that the file gives no value. */
static void expand_sub_paths(const struct manifest_object *pod, const struct value *container,
			     json_t *mounts)
{
	static const char *const maps[] = {"metadata.labels", "metadata.annotations", NULL};
	g_autoptr(GHashTable) fields = NULL;
	strmap_set(&fields, "metadata.name", pod->name);
	strmap_set(&fields, "metadata.namespace", pod->namespace);
	STRV_FOR_EACH(map, maps) {
		ARRAY_FOR_EACH(const struct value, entry, children_at(pod->source, map)) {
			g_autofree char *field = g_strdup_printf("%s['%s']", map, entry->key);
			strmap_set(&fields, field, entry->text ?: "");
		}
	}

	size_t i;
	json_t *mount;
	json_array_foreach(mounts, i, mount) {
		const char *expression = json_get_string(mount, "subPathExpr");
		if (text_is_empty(expression))
			continue;
		g_autofree char *path = container_expand_sub_path(container, expression, fields);
		if (strstr(path, "$("))
			continue;
		json_object_set_new(mount, "subPath", clean_sub_path(path));
		json_object_del(mount, "subPathExpr");
	}
}

/* Adds the containers of one of the spec's lists to `containers`, and their mounts to `mounts`. */
static bool take_containers(struct manifest_object *object, const json_t *spec, const char *list,
			    json_t *containers, json_t *mounts, GError **error)
{
	size_t i;
	json_t *container;
	json_array_foreach(json_object_get(spec, list), i, container) {
		const struct value *source = item_at(object, list, i);
		if (!check_uses(source, "resources.claims", spec, "resourceClaims", error) ||
		    !check_uses(source, "volumeMounts", spec, "volumes", error))
			return false;

		json_t *devices = json_object_get(container, "devices");
		if (json_array_size(devices) == 0)
			devices = json_object_get(container, "requestedDevices");
		/* One that is restarted is a sidecar, and keeps its devices. */
		bool passes_devices_on =
			json_array_size(devices) > 0 && g_str_equal(list, "initContainers") &&
			!text_equal(value_get_text(source, "restartPolicy"), "Always");
		json_array_append_new(containers,
				      json_pack("{s:O, s:O*, s:O*, s:o*}", "name",
						json_object_get(container, "name"), "claims",
						json_object_get(container, "claims"), "devices",
						json_array_size(devices) > 0 ? devices : NULL,
						"init", passes_devices_on ? json_true() : NULL));
		expand_sub_paths(object, source, json_object_get(container, "mounts"));
		json_array_extend(mounts, json_object_get(container, "mounts"));
	}
	return true;
}

/* What the mounts of one volume ask for. */
struct usage {
	bool writes;
	char **sub_paths; /* each once, with "." for the root */
	bool has_expression;
};

static struct usage usage_of(const char *volume, const json_t *mounts)
{
	struct usage usage = {0};
	size_t i;
	json_t *mount;
	json_array_foreach(mounts, i, mount) {
		if (!text_equal(json_get_string(mount, "name"), volume))
			continue;
		const char *sub_path = json_get_string(mount, "subPath");
		usage.writes |= !json_is_true(json_object_get(mount, "readOnly"));
		usage.has_expression |= json_object_get(mount, "subPathExpr") != NULL;
		if (text_is_empty(sub_path))
			sub_path = ".";
		if (!strv_contains(usage.sub_paths, sub_path))
			strv_append(&usage.sub_paths, sub_path);
	}
	return usage;
}

/* A workload has one path for each volume. An expression that is left is a refusal, and no mistake
 * in the file, since a command that skips the Pod has no need of it. */
static void take_sub_path(struct manifest_object *pod, const struct value *source, const char *name,
			  const struct usage *usage, json_t *entry)
{
	if (usage->has_expression && !pod->refusal)
		(void)value_error(source, &pod->refusal,
				  "the file gives no value to a variable in the subPathExpr of %s; "
				  "set it in env, or use subPath",
				  name);

	g_autofree char *list = usage->sub_paths ? g_strjoinv(", ", usage->sub_paths) : NULL;
	if (strv_length(usage->sub_paths) > 1)
		manifest_object_note(pod, source,
				     "the path of volume %s is its root, since its mounts have no "
				     "one subPath; add each mount's own to it: %s",
				     name, list);
	else if (list && !g_str_equal(list, "."))
		json_object_set_new(entry, "subPath", json_string(list));
}

static bool take_volume(struct manifest_object *object, const struct value *source,
			const json_t *volume, const json_t *mounts, json_t *entries, GError **error)
{
	const char *name = json_get_string(volume, "name");
	json_t *made = json_object_get(volume, "made");
	json_t *entry = json_object_get(volume, "entry") ?: made;
	if (made) {
		json_object_del(made, "context");
		json_object_set_new(made, "name", json_sprintf("%s-%s", object->name, name));
	}
	if (!entry) {
		manifest_object_note(
			object, source,
			"volume %s is left out: it is neither a claim nor a csi volume", name);
		return true;
	}
	if (!json_object_get(entry, "name"))
		json_object_set_new(entry, "name", json_string(name));
	if (find_named(entries, json_get_string(entry, "name")))
		return value_error(source, error, "an earlier volume of this Pod is \"%s\" too",
				   json_get_string(entry, "name"));

	struct usage usage = usage_of(name, mounts);
	if (usage.sub_paths && !usage.writes)
		json_object_set_new(entry, "readOnly", json_true());
	take_sub_path(object, source, name, &usage, entry);
	g_strfreev(usage.sub_paths);
	json_array_append(entries, entry);
	return true;
}

/* Each claim template of a StatefulSet is a volume of its Pods, and replaces one of that name.
 * Gives the source of each volume. */
static GPtrArray *add_claim_templates(const struct manifest_object *object, json_t *spec)
{
	if (!json_object_get(spec, "volumes"))
		json_object_set_new(spec, "volumes", json_array());
	json_t *volumes = json_object_get(spec, "volumes");
	GPtrArray *sources = g_ptr_array_new();
	for (size_t i = 0; i < json_array_size(volumes); i++)
		g_ptr_array_add(sources, (void *)item_at(object, "volumes", i));

	ARRAY_FOR_EACH(struct value, template, template_claims_beside(object->source)) {
		const char *name = value_get_text(template, "metadata.name");
		if (!name)
			continue;
		if (!find_named(volumes, name)) {
			json_array_append_new(volumes, json_pack("{s:s}", "name", name));
			g_ptr_array_add(sources, template);
		}
		json_t *volume = find_named(volumes, name);
		json_object_del(volume, "made");
		json_object_set_new(
			volume, "entry",
			json_pack("{s:o}", "name", json_sprintf("%s-%s", name, object->name)));
	}
	return sources;
}

static bool finish_pod(struct manifest_object *object, GError **error)
{
	json_auto_t *spec = object->body;
	json_auto_t *mounts = json_array();
	json_t *claims = json_object_get(spec, "resourceClaims");
	json_t *entries = json_array(), *containers = json_array(), *item;
	object->body = json_pack("{s:o, s:{s:O*, s:o}}", "volumes", entries, "pod",
				 "resourceClaims", claims, "containers", containers);
	g_autoptr(GPtrArray) sources = add_claim_templates(object, spec);
	if (!check_resource_claims(object, claims, error) ||
	    !take_containers(object, spec, "initContainers", containers, mounts, error) ||
	    !take_containers(object, spec, "containers", containers, mounts, error))
		return false;

	size_t i;
	json_array_foreach(json_object_get(spec, "volumes"), i, item)
		if (!take_volume(object, sources->pdata[i], item, mounts, entries, error))
			return false;
	json_array_foreach(entries, i, item)
		json_object_set(item, "fsGroup", json_object_get(spec, "fsGroup"));
	return true;
}

const struct kind pod_kind = {
	.name = "Pod",
	.api_versions = "v1",
	.collection = "workloads",
	.namespaced = true,
	.rules = pod_rules,
	.finish = finish_pod,
};
