#include "plugin/settings.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/name.h"
#include "base/text.h"

#define DEFAULT_REPUBLISH_INTERVAL_MS 60000
#define SHORTEST_REPUBLISH_INTERVAL_MS 100
/* With a dash and a UUID, this fills the 128 bytes that CSI gives a name. */
#define LONGEST_NAME_PREFIX 91
/* With fewer digits two volumes would soon have one name. */
#define FEWEST_UUID_DIGITS 8
#define UUID_DIGITS 32

static const char *const fs_group_policy_names[] = {"ReadWriteOnceWithFSType", "File", "None",
						    NULL};
static const char *const halves_names[] = {"both", "controller", "node", NULL};
static const char *const api_policy_names[] = {"auto", "always", "never", NULL};
static const char *const lifecycle_mode_names[] = {"Persistent", "Ephemeral", NULL};

#define SCHEMA_TYPE struct plugin_settings
const struct schema plugin_settings_schema = SCHEMA({
	FIELD_BOOL("attachRequired", attach_required, .required = true),
	FIELD_BOOL("podInfoOnMount", pod_info_on_mount, .required = true),
	FIELD_BOOL("requiresRepublish", requires_republish, .required = true),
	FIELD_ENUM("fsGroupPolicy", fs_group_policy, fs_group_policy_names, .required = true),
	FIELD_STRV("volumeLifecycleModes", volume_lifecycle_modes),
	FIELD_BOOL("verifyMounts", verify_mounts, .required = true),
	FIELD_DURATION("callTimeout", call_timeout_ms),
	FIELD_INT("maxControllerCalls", max_controller_calls, .required = true),
	FIELD_ENUM("halves", halves, halves_names, .required = true),
	FIELD_BOOL("hostLocal", host_local, .required = true),
	FIELD_DURATION("autoFenceAfter", auto_fence_after_ms),
	FIELD_DURATION("republishInterval", republish_interval_ms, .required = true),
	FIELD_ENUM("kubernetesApi", kubernetes_api, api_policy_names, .since = 2),
	FIELD_BOOL("createMetadata", create_metadata, .since = 2),
	FIELD_BOOL("snapshotMetadata", snapshot_metadata, .since = 2),
	FIELD_STRING("defaultFsType", default_fs_type, .since = 2),
	FIELD_STRING("volumeNamePrefix", volume_name_prefix, .since = 2),
	FIELD_INT("volumeNameUuidLength", volume_name_uuid_length, .since = 2),
	FIELD_STRING("snapshotNamePrefix", snapshot_name_prefix, .since = 2),
	FIELD_INT("snapshotNameUuidLength", snapshot_name_uuid_length, .since = 2),
	FIELD_BOOL("strictTopology", strict_topology, .since = 2),
	FIELD_SIZE("defaultSize", default_size_bytes, .since = 2),
	FIELD_BOOL("controllerPublishReadOnly", controller_publish_read_only, .since = 2),
	FIELD_END,
});
#undef SCHEMA_TYPE

const struct plugin_settings *plugin_settings_default(void)
{
	static char *persistent[] = {"Persistent", NULL};
	static const struct plugin_settings defaults = {
		.attach_required = true,
		.volume_lifecycle_modes = persistent,
		.verify_mounts = true,
		.max_controller_calls = DEFAULT_MAX_CONTROLLER_CALLS,
		.republish_interval_ms = DEFAULT_REPUBLISH_INTERVAL_MS,
	};
	return &defaults;
}

static bool check_naming(const char *kind, const char *prefix, int64_t digits, GError **error)
{
	if (!text_is_empty(prefix) &&
	    (strlen(prefix) > LONGEST_NAME_PREFIX || !name_check(kind, prefix, NULL)))
		return error_set(error, ERROR_INVALID,
				 "%sNamePrefix: must be a name of up to %d letters, digits, dots "
				 "and dashes",
				 kind, LONGEST_NAME_PREFIX);
	if (digits != 0 && digits != -1 && (digits < FEWEST_UUID_DIGITS || digits > UUID_DIGITS))
		return error_set(error, ERROR_INVALID,
				 "%sNameUuidLength: must be from %d to %d, or 0 for the whole UUID",
				 kind, FEWEST_UUID_DIGITS, UUID_DIGITS);
	return true;
}

static bool check(const struct plugin_settings *settings, GError **error)
{
	if (settings->max_controller_calls < 1)
		return error_set(error, ERROR_INVALID, "maxControllerCalls: must be at least 1");
	if (settings->republish_interval_ms < SHORTEST_REPUBLISH_INTERVAL_MS)
		return error_set(error, ERROR_INVALID, "republishInterval: must be at least %dms",
				 SHORTEST_REPUBLISH_INTERVAL_MS);
	STRV_FOR_EACH(mode, settings->volume_lifecycle_modes) {
		unsigned int index;
		if (!schema_parse_enum(lifecycle_mode_names, mode, &index, error))
			return error_prefix(error, "volumeLifecycleModes");
	}
	return check_naming("volume", settings->volume_name_prefix,
			    settings->volume_name_uuid_length, error) &&
	       check_naming("snapshot", settings->snapshot_name_prefix,
			    settings->snapshot_name_uuid_length, error);
}

struct plugin_settings *plugin_settings_merge(const struct plugin_settings *settings,
					      const json_t *changes, GError **error)
{
	if (!json_is_object(changes))
		return error_set(error, ERROR_INVALID, "the settings must be an object");

	const struct schema *schema = &plugin_settings_schema;
	json_auto_t *defaults = schema_encode(schema, plugin_settings_default());
	json_auto_t *json = schema_encode(schema, settings ?: plugin_settings_default());
	const char *key;
	json_t *value;
	json_object_foreach((json_t *)changes, key, value) {
		json_t *fallback = json_is_null(value) ? json_object_get(defaults, key) : NULL;
		json_object_set(json, key, fallback ?: value);
	}

	struct plugin_settings *merged = schema_decode(schema, json, error);
	if (merged && !check(merged, error)) {
		schema_free(schema, merged);
		return NULL;
	}
	return merged;
}

/* As in Kubernetes, a UUID that is cut loses its dashes. */
static char *make_name(const char *prefix, const char *uid, int64_t digits)
{
	g_autoptr(GString) tail = g_string_new(uid);
	if (digits > 0) {
		g_string_replace(tail, "-", "", 0);
		g_string_truncate(tail, digits);
	}
	return g_strconcat(prefix, "-", tail->str, NULL);
}

char *plugin_settings_volume_name(const struct plugin_settings *settings, const char *uid)
{
	const char *prefix = settings->volume_name_prefix;
	return make_name(text_is_empty(prefix) ? "pvc" : prefix, uid,
			 settings->volume_name_uuid_length);
}

char *plugin_settings_snapshot_name(const struct plugin_settings *settings, const char *uid)
{
	const char *prefix = settings->snapshot_name_prefix;
	return make_name(text_is_empty(prefix) ? "snapshot" : prefix, uid,
			 settings->snapshot_name_uuid_length);
}

unsigned int plugin_settings_types(const struct plugin_settings *settings)
{
	switch (settings->halves) {
	case PLUGIN_HALVES_CONTROLLER:
		return PLUGIN_ALL_TYPES & ~PLUGIN_BIT(PLUGIN_CSI_NODE);
	case PLUGIN_HALVES_NODE:
		return PLUGIN_ALL_TYPES & ~PLUGIN_BIT(PLUGIN_CSI_CONTROLLER);
	default:
		return PLUGIN_ALL_TYPES;
	}
}

bool plugin_settings_check(const json_t *changes, GError **error)
{
	if (!changes)
		return true;
	struct plugin_settings *merged = plugin_settings_merge(NULL, changes, error);
	bool valid = merged;
	schema_free(&plugin_settings_schema, merged);
	return valid;
}
