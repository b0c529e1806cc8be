#include "manifest/driver/pod_rules.h"

#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "manifest/driver/workload.h"

#define MODE_MAX 0777

static const char *const pull_policies[] = {"IfNotPresent", "Always", "Never", NULL};
static const char *const propagations[] = {"None", "HostToContainer", "Bidirectional", NULL};

/* The API has IDs as text, so that root differs from none. */
static json_t *as_id(const struct value *value, const struct rule *rule, GError **error)
{
	json_auto_t *id = as_count(value, rule, error);
	return id ? json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(id)) : NULL;
}

static json_t *as_id_list(const struct value *value, const struct rule *rule, GError **error)
{
	return convert_each(value, as_id, rule, error);
}

static json_t *as_mode(const struct value *value, const struct rule *rule, GError **error)
{
	json_auto_t *mode = as_count(value, rule, error);
	if (mode && json_integer_value(mode) > MODE_MAX)
		return value_error(value, error, "expected a mode up to 0777, which is 511");
	return mode ? json_sprintf("%04o", (unsigned int)json_integer_value(mode)) : NULL;
}

static json_t *as_seconds(const struct value *value, const struct rule *rule, GError **error)
{
	json_auto_t *count = as_count(value, rule, error);
	return count ? json_sprintf("%" JSON_INTEGER_FORMAT "s", json_integer_value(count)) : NULL;
}

static json_t *as_opposite(const struct value *value, const struct rule *rule, GError **error)
{
	json_auto_t *truth = as_bool(value, rule, error);
	return truth ? json_boolean(json_is_false(truth)) : NULL;
}

/* A template may leave an item empty, which Kubernetes takes as "". */
static json_t *as_word(const struct value *value, const struct rule *rule, GError **error)
{
	return value->type == VALUE_NULL ? json_string("") : as_text(value, rule, error);
}

static json_t *as_words(const struct value *value, const struct rule *rule, GError **error)
{
	return convert_each(value, as_word, rule, error);
}

/* Kubernetes' runtimes take an image without a registry from Docker Hub. Podman may not. */
static json_t *as_image(const struct value *value, const struct rule *rule, GError **error)
{
	const char *image = value->text;
	if (!image)
		return as_text(value, rule, error);
	if (!g_regex_match_simple("^[[:alnum:][]([][:alnum:]._:/@-]*[[:alnum:]_.-])?$", image, 0,
				  0))
		return value_error(
			value, error,
			"\"%s\" is not the name of an image; was a value left to fill in?", image);
	if (!strchr(image, '/'))
		return json_sprintf("docker.io/library/%s", image);
	bool has_registry =
		image[strcspn(image, ".:/")] != '/' || g_str_has_prefix(image, "localhost/");
	return json_sprintf("%s%s", has_registry ? "" : "docker.io/", image);
}

/* A chart whose value is unset leaves it empty. */
static json_t *as_pull_policy(const struct value *value, const struct rule *rule, GError **error)
{
	return text_equal(value->text, "") ? json_string(pull_policies[0])
					   : as_choice(value, rule, error);
}

static json_t *as_host_path(const struct value *value, const struct rule *rule, GError **error)
{
	g_autofree char *path = volume_host_path(value->parent->parent);
	return path ? json_string(path) : value_error(value, error, "expected an absolute path");
}

static json_t *as_mount_path(const struct value *value, const struct rule *rule, GError **error)
{
	g_autofree char *path = value->text ? g_canonicalize_filename(value->text, "/") : NULL;
	return path ? json_string(path) : as_text(value, rule, error);
}

static json_t *as_pull_secrets(const struct value *value, const struct rule *rule, GError **error)
{
	json_t *names = json_array();
	ARRAY_FOR_EACH(const struct value, item, value->children) {
		const char *name = item->text ?: value_get_text(item, "name");
		if (!text_is_empty(name))
			json_array_append_new(names, json_string(name));
	}
	return names;
}

static json_t *as_host_aliases(const struct value *value, const struct rule *rule, GError **error)
{
	json_auto_t *aliases = json_array();
	ARRAY_FOR_EACH(const struct value, item, value->children) {
		const char *address = value_get_text(item, "ip");
		if (!address)
			return value_error(item, error, "the field \"ip\" is required");
		VALUE_FOR_EACH(name, item, "hostnames")
			json_array_append_new(aliases,
					      json_sprintf("%s:%s", name->text ?: "", address));
	}
	return json_incref(aliases);
}

static const struct rule field_rules[] = {
	{"fieldPath", "field", as_text, .required = true},
	{"apiVersion"},
	{0},
};

/* pod.c works it out, since it needs the container's resources. */
static const struct rule resource_rules[] = {
	{"resource", "resource.name", as_text, .required = true},
	{"containerName", "resource.container", as_text},
	{"divisor", "resource.divisor", as_text},
	{0},
};

/* clang-format off */
#define OPTIONAL {"optional", "optional", as_bool}
#define KEY_RULES(target) \
	{{"name", target, as_name, .required = true}, {"key", "key", as_text, .required = true}, \
	 OPTIONAL, {0}}
#define WHOLE_RULES(target) {{"name", target, as_name, .required = true}, OPTIONAL, {0}}
/* clang-format on */

static const struct rule secret_key_rules[] = KEY_RULES("secret");
static const struct rule config_key_rules[] = KEY_RULES("configMap");
static const struct rule whole_secret_rules[] = WHOLE_RULES("secret");
static const struct rule whole_config_rules[] = WHOLE_RULES("configMap");

static const struct rule value_from_rules[] = {
	{"fieldRef", INLINE, as_object, field_rules},
	{"resourceFieldRef", INLINE, as_object, resource_rules},
	{"secretKeyRef", INLINE, as_object, secret_key_rules},
	{"configMapKeyRef", INLINE, as_object, config_key_rules},
	{"fileKeyRef", .refusal = "berth reads no variables from a pod's files"},
	{0},
};

static const struct rule variable_rules[] = {
	{"name", "name", as_text, .required = true},
	{"value", "value", as_text},
	{"valueFrom", INLINE, as_object, value_from_rules},
	{0},
};

static const struct rule env_from_rules[] = {
	{"prefix", "prefix", as_text},
	{"secretRef", INLINE, as_object, whole_secret_rules},
	{"configMapRef", INLINE, as_object, whole_config_rules},
	{0},
};

static const struct rule mount_rules[] = {
	{"name", "volume", as_text, .required = true},
	{"mountPath", "path", as_mount_path, .required = true},
	{"subPath subPathExpr", "subPath", as_text},
	{"readOnly", "readOnly", as_bool},
	{"mountPropagation", "propagation", as_choice, .choices = propagations},
	{"recursiveReadOnly"},
	{OTHER_KEYS},
	{0},
};

static const struct rule capability_rules[] = {
	{"add", "addCapabilities", as_text_list},
	{"drop", "dropCapabilities", as_text_list},
	{0},
};

static const struct rule container_security_rules[] = {
	{"privileged", "privileged", as_bool},
	{"runAsUser", "user", as_id},
	{"runAsGroup", "group", as_id},
	{"capabilities", INLINE, as_object, capability_rules},
	{"readOnlyRootFilesystem", "readOnlyRoot", as_bool},
	{"allowPrivilegeEscalation", "noNewPrivileges", as_opposite},
	{"runAsNonRoot seccompProfile seLinuxOptions appArmorProfile procMount windowsOptions"},
	{OTHER_KEYS},
	{0},
};

static const struct rule exec_rules[] = {{"command", "preStop", as_words}, {0}};
static const struct rule pre_stop_rules[] = {
	{"exec", INLINE, as_object, exec_rules},
	{"httpGet tcpSocket sleep"},
	{0},
};
static const struct rule lifecycle_rules[] = {
	{"preStop", INLINE, as_object, pre_stop_rules},
	{"postStart stopSignal"},
	{0},
};

const struct rule driver_container_rules[] = {
	{"name", "name", as_name, .required = true},
	{"image", "image", as_image, .required = true},
	{"imagePullPolicy", "imagePullPolicy", as_pull_policy, .choices = pull_policies},
	{"command", "command", as_words},
	{"args", "args", as_words},
	{"workingDir", "workingDir", as_text},
	{"env", "env", as_object_list, variable_rules},
	{"envFrom", "envFrom", as_object_list, env_from_rules},
	{"volumeMounts", "mounts", as_object_list, mount_rules},
	{"securityContext", INLINE, as_object, container_security_rules},
	{"lifecycle", INLINE, as_object, lifecycle_rules},
	{"volumeDevices", .refusal = "a driver's pod cannot use a claim"},
	{"ports resources resizePolicy restartPolicy restartPolicyRules "
	 "livenessProbe readinessProbe startupProbe terminationMessagePath "
	 "terminationMessagePolicy stdin stdinOnce tty"},
	{OTHER_KEYS},
	{0},
};

static const struct rule pod_security_rules[] = {
	{"runAsUser", "user", as_id},
	{"runAsGroup", "group", as_id},
	{"fsGroup", "fsGroup", as_id},
	{"supplementalGroups", "supplementalGroups", as_id_list},
	{"runAsNonRoot seccompProfile seLinuxOptions seLinuxChangePolicy appArmorProfile sysctls "
	 "fsGroupChangePolicy supplementalGroupsPolicy windowsOptions"},
	{OTHER_KEYS},
	{0},
};

const struct rule driver_pod_rules[] = {
	{"hostNetwork", "hostNetwork", as_bool},
	{"hostPID", "hostPID", as_bool},
	{"hostIPC", "hostIPC", as_bool},
	{"hostAliases", "hostAliases", as_host_aliases},
	{"serviceAccountName serviceAccount", "serviceAccountName", as_text},
	{"imagePullSecrets", "imagePullSecrets", as_pull_secrets},
	{"terminationGracePeriodSeconds", "terminationGracePeriod", as_seconds},
	{"securityContext", INLINE, as_object, pod_security_rules},
	{"containers initContainers volumes affinity nodeSelector nodeName tolerations priority "
	 "priorityClassName preemptionPolicy schedulerName schedulingGates "
	 "topologySpreadConstraints restartPolicy dnsPolicy dnsConfig hostname hostnameOverride "
	 "subdomain setHostnameAsFQDN hostUsers os overhead resources resourceClaims "
	 "readinessGates runtimeClassName shareProcessNamespace enableServiceLinks "
	 "automountServiceAccountToken activeDeadlineSeconds"},
	{OTHER_KEYS},
	{0},
};

static const struct rule item_rules[] = {
	{"key", "key", as_text},
	{"path", "path", as_text, .required = true},
	{"mode", "mode", as_mode},
	{"fieldRef", INLINE, as_object, field_rules},
	{"resourceFieldRef", .refusal = "berth gives resources only as variables"},
	{0},
};

/* The default mode is the volume's, and not this source's. */
/* clang-format off */
#define FILES_RULES {"items", "items", as_object_list, item_rules}, {"defaultMode"}, OPTIONAL, {0}
/* clang-format on */

static const struct rule secret_files_rules[] = {{"secretName name", "secret", as_name},
						 FILES_RULES};
static const struct rule config_files_rules[] = {{"name", "configMap", as_name}, FILES_RULES};
static const struct rule downward_files_rules[] = {FILES_RULES};

static const struct rule source_rules[] = {
	{"secret", INLINE, as_object, secret_files_rules},
	{"configMap", INLINE, as_object, config_files_rules},
	{"downwardAPI", INLINE, as_object, downward_files_rules},
	{"name serviceAccountToken clusterTrustBundle podCertificate"},
	{0},
};

static const struct rule host_path_rules[] = {
	{"path", "hostPath", as_host_path, .required = true},
	{"type", "type", as_text},
	{0},
};

static bool add_source(json_t *files, const struct value *value, GError **error)
{
	json_auto_t *source = rules_convert(source_rules, value, error);
	/* Kubernetes makes this one by itself, for calls to its API. */
	if (text_equal(json_get_string(source, "configMap"), "kube-root-ca.crt"))
		return true;
	if (json_object_size(source) > 0)
		json_array_append(files, source);
	return source != NULL;
}

static json_t *convert_files(const struct value *source, GError **error)
{
	json_auto_t *files = json_array();
	if (!g_str_equal(source->key, "projected") && !add_source(files, source->parent, error))
		return NULL;
	VALUE_FOR_EACH(part, source, "sources")
		if (!add_source(files, part, error))
			return NULL;
	if (json_array_size(files) == 0)
		return json_pack("{s:b}", "emptyDir", true);

	const struct value *written = value_member(source, "defaultMode");
	json_t *mode = written ? as_mode(written, NULL, error) : NULL;
	if (written && !mode)
		return NULL;
	return json_pack("{s:O, s:o*}", "files", files, "defaultMode", mode);
}

json_t *driver_volume_convert(const struct value *volume, GError **error)
{
	static const char *const with_files[] = {"secret", "configMap", "downwardAPI", "projected",
						 NULL};
	ARRAY_FOR_EACH(const struct value, source, volume->children) {
		if (source->type == VALUE_NULL || g_str_equal(source->key, "name") ||
		    g_str_equal(source->key, "emptyDir"))
			continue;
		if (g_str_equal(source->key, "hostPath"))
			return rules_convert(host_path_rules, source, error);
		if (g_strv_contains(with_files, source->key))
			return convert_files(source, error);
		return value_error(source, error,
				   "not supported: a driver's pod can mount a hostPath, an "
				   "emptyDir, a Secret, a ConfigMap or its own fields");
	}
	/* Which is also what a volume without a source is. */
	return json_pack("{s:b}", "emptyDir", true);
}
