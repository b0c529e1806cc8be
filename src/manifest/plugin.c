/* Plugin, which is berth's own kind, and CSIDriver, which sets some of a plugin's settings. */
#include <string.h>

#include "base/each.h"
#include "base/json.h"
#include "base/name.h"
#include "manifest/kinds.h"

static const char *const fs_group_policies[] = {"ReadWriteOnceWithFSType", "File", "None", NULL};
static const char *const lifecycle_modes[] = {"Persistent", "Ephemeral", NULL};
static const char *const halves[] = {"both", "controller", "node", NULL};
static const char *const api_policies[] = {"auto", "always", "never", NULL};
static const char *const types[] = {"csi", "csi-controller", "csi-node", "dra", "device", NULL};
static const char *const updates[] = {"rolling", "stop-first", NULL};

static json_t *as_choice_list(const struct value *value, const struct rule *rule, GError **error)
{
	return convert_each(value, as_choice, rule, error);
}

/* clang-format off */
#define KUBERNETES_SETTINGS \
	{"attachRequired", "attachRequired", as_bool}, \
	{"podInfoOnMount", "podInfoOnMount", as_bool}, \
	{"requiresRepublish", "requiresRepublish", as_bool}, \
	{"fsGroupPolicy", "fsGroupPolicy", as_choice, .choices = fs_group_policies}, \
	{"volumeLifecycleModes", "volumeLifecycleModes", as_choice_list, .choices = lifecycle_modes}
/* clang-format on */

static const struct rule driver_spec_rules[] = {
	KUBERNETES_SETTINGS,
	{"tokenRequests storageCapacity seLinuxMount nodeAllocatableUpdatePeriodSeconds "
	 "serviceAccountTokenInSecrets preventPodSchedulingIfMissing"},
	{0},
};

static const struct rule driver_rules[] = {
	{HEADER_KEYS},
	{"spec", INLINE, as_object, driver_spec_rules},
	{0},
};

/* The daemon merges settings, so those that the file leaves out are sent as null, their default. */
static void reset_omitted(json_t *settings, const struct rule *rules)
{
	for (const struct rule *rule = rules; rule->target; rule++)
		if (!json_object_get(settings, rule->target))
			json_object_set_new(settings, rule->target, json_null());
}

static bool finish_driver(struct manifest_object *object, GError **error)
{
	reset_omitted(object->body, driver_spec_rules);
	g_autofree char *plugin_path = object->path;
	object->path = g_strconcat(plugin_path, "/settings", NULL);
	object->removal = REMOVAL_RESET;

	const struct value *tokens = value_get(object->source, "spec.tokenRequests");
	if (tokens && schema_list_length(tokens->children) > 0)
		manifest_object_note(object, tokens,
				     "berth has no service accounts, so the driver gets no tokens");
	return true;
}

const struct kind csi_driver_kind = {
	.name = "CSIDriver",
	.api_versions = "storage.k8s.io/v1 storage.k8s.io/v1beta1",
	.collection = "plugins",
	.has_dry_run = true,
	.rules = driver_rules,
	.finish = finish_driver,
};

static json_t *as_secret_reference(const struct value *value, const struct rule *rule,
				   GError **error)
{
	const char *slash = value->text ? strchr(value->text, '/') : NULL;
	g_autofree char *namespace = slash ? g_strndup(value->text, slash - value->text) : NULL;
	if (!value->text || ((!slash || namespace_check(namespace, error)) &&
			     name_check("secret", slash ? slash + 1 : value->text, error)))
		return as_text(value, rule, error);
	value_locate_error(value, error);
	return NULL;
}

static json_t *as_secret_references(const struct value *value, const struct rule *rule,
				    GError **error)
{
	return convert_each(value, as_secret_reference, rule, error);
}

static json_t *as_command(const struct value *value, const struct rule *rule, GError **error)
{
	if (value->text)
		return value_error(value, error,
				   "expected a list of arguments, since no shell splits them");
	return as_text_list(value, rule, error);
}

/* clang-format off */
#define OWN_SETTINGS \
	{"verifyMounts", "verifyMounts", as_bool}, \
	{"callTimeout", "callTimeout", as_duration}, \
	{"maxControllerCalls", "maxControllerCalls", as_count}, \
	{"halves", "halves", as_choice, .choices = halves}, \
	{"hostLocal", "hostLocal", as_bool}, \
	{"autoFenceAfter", "autoFenceAfter", as_duration}, \
	{"republishInterval", "republishInterval", as_duration}, \
	{"kubernetesApi", "kubernetesApi", as_choice, .choices = api_policies}, \
	{"createMetadata", "createMetadata", as_bool}, \
	{"snapshotMetadata", "snapshotMetadata", as_bool}, \
	{"defaultFsType", "defaultFsType", as_text}, \
	{"volumeNamePrefix", "volumeNamePrefix", as_text}, \
	{"volumeNameUuidLength", "volumeNameUuidLength", as_count}, \
	{"snapshotNamePrefix", "snapshotNamePrefix", as_text}, \
	{"snapshotNameUuidLength", "snapshotNameUuidLength", as_count}, \
	{"strictTopology", "strictTopology", as_bool}, \
	{"defaultSize", "defaultSize", as_size}, \
	{"controllerPublishReadOnly", "controllerPublishReadOnly", as_bool}
/* clang-format on */

static const struct rule settings_rules[] = {KUBERNETES_SETTINGS, OWN_SETTINGS, {0}};
static const struct rule own_settings_rules[] = {OWN_SETTINGS, {0}};

static const struct rule file_secret_rules[] = {
	{"secret", "secret", as_secret_reference, .required = true},
	{"target", "target", as_text},
	{0},
};

static const struct rule mount_rules[] = {
	{"source", "source", as_text, .required = true},
	{"target", "target", as_text, .required = true},
	{"readOnly", "readOnly", as_bool},
	{0},
};

/* A spec is one process or lists several, so the rules of a process are the tail of this table. */
static const struct rule plugin_spec_rules[] = {
	{"settings", "settings", as_object, settings_rules},
	{"processes", "processes", as_object_list, &plugin_spec_rules[2]},
	{"type", "type", as_choice, .choices = types},
	{"command", "command", as_command},
	{"image", "image", as_text},
	{"env", "env", as_text_map},
	{"envSecrets", "envSecrets", as_secret_references},
	{"fileSecrets", "fileSecrets", as_object_list, file_secret_rules},
	{"mounts", "mounts", as_object_list, mount_rules},
	{"update", "update", as_choice, .choices = updates},
	{"startTimeout", "startTimeout", as_duration},
	{0},
};

static const struct rule plugin_rules[] = {
	{HEADER_KEYS},
	{"spec", INLINE, as_object, plugin_spec_rules, .required = true},
	{0},
};

/* Gives a bare name the Plugin's namespace. */
static void need_secret(struct manifest_object *object, const struct value *source,
			json_t *reference)
{
	if (!strchr(json_string_value(reference), '/')) {
		g_autofree char *full = name_join(object->namespace, json_string_value(reference));
		json_string_set(reference, full);
	}
	manifest_object_need_secret(object, source, json_string_value(reference));
}

static bool finish_process(struct manifest_object *object, const struct value *source,
			   json_t *process, GError **error)
{
	if (json_array_size(json_object_get(process, "command")) == 0 &&
	    !json_get_string(process, "image"))
		return value_error(source, error, "a process needs a command or an image");

	size_t i;
	json_t *item;
	json_array_foreach(json_object_get(process, "envSecrets"), i, item)
		need_secret(object, value_member(source, "envSecrets"), item);
	json_array_foreach(json_object_get(process, "fileSecrets"), i, item)
		need_secret(object, value_member(source, "fileSecrets"),
			    json_object_get(item, "secret"));
	return true;
}

static bool finish_processes(struct manifest_object *object, GError **error)
{
	const struct value *spec = value_member(object->source, "spec");
	const struct value *listed = value_member(spec, "processes");
	json_auto_t *own = object->body;
	object->body = json_pack("{s:O*, s:O*}", "settings", json_object_get(own, "settings"),
				 "processes", json_object_get(own, "processes"));
	json_object_del(own, "settings");
	json_object_del(own, "processes");
	if (json_object_size(own) > 0) {
		if (listed)
			return value_error(listed, error,
					   "with this list, the fields of a process go inside it");
		json_object_set_new(object->body, "processes", json_pack("[O]", own));
		return finish_process(object, spec, own, error);
	}

	json_t *processes = json_object_get(object->body, "processes");
	ARRAY_FOR_EACH_AT(struct value, source, source_index, (listed ? listed->children : NULL))
		if (!finish_process(object, source, json_array_get(processes, source_index), error))
			return false;
	return json_object_size(object->body) > 0 ||
	       value_error(spec, error,
			   "a Plugin needs a command, an image, processes or settings");
}

static bool finish_plugin(struct manifest_object *object, GError **error)
{
	if (!finish_processes(object, error))
		return false;

	/* The other settings are a CSIDriver's to reset, and that is often in another file. */
	if (!json_object_get(object->body, "settings"))
		json_object_set_new(object->body, "settings", json_object());
	reset_omitted(json_object_get(object->body, "settings"), own_settings_rules);
	/* Without processes it is about a plugin that something else has made. */
	if (!json_object_get(object->body, "processes"))
		object->removal = REMOVAL_RESET;
	return true;
}

const struct kind plugin_kind = {
	.name = "Plugin",
	.api_versions = "berth/v1",
	.collection = "plugins",
	.has_dry_run = true,
	.rules = plugin_rules,
	.finish = finish_plugin,
};
