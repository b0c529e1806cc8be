/* What no call reveals about a CSI driver, so that a person has to say it. No I/O. */
#pragma once

#include "base/schema.h"
#include "plugin/types.h"

#define DEFAULT_MAX_CONTROLLER_CALLS 10

enum fs_group_policy {
	FS_GROUP_READ_WRITE_ONCE_WITH_FS_TYPE,
	FS_GROUP_FILE,
	FS_GROUP_NONE,
};

enum plugin_halves {
	PLUGIN_HALVES_BOTH,
	PLUGIN_HALVES_CONTROLLER,
	PLUGIN_HALVES_NODE,
};

/* Which of the plugin's processes get credentials for the Kubernetes API. */
enum api_policy {
	API_IF_NEEDED,
	API_ALWAYS,
	API_NEVER,
};

struct plugin_settings {
	/* As in a Kubernetes CSIDriver. */
	bool attach_required; /* false: never attach, even if the driver has the capability */
	bool pod_info_on_mount;
	bool requires_republish;
	enum fs_group_policy fs_group_policy;
	char **volume_lifecycle_modes;

	bool verify_mounts;
	int64_t call_timeout_ms; /* as stored, 0 means the daemon's; the registry fills that in */
	int64_t max_controller_calls;
	enum plugin_halves halves;
	bool host_local;             /* a volume exists only on the host that made it */
	int64_t auto_fence_after_ms; /* 0 means never */
	int64_t republish_interval_ms;
	enum api_policy kubernetes_api;

	/* As the flags of Kubernetes' sidecars. */
	bool create_metadata;
	bool snapshot_metadata; /* apart, since a driver may refuse it for snapshots only */
	char *default_fs_type;
	char *volume_name_prefix;        /* NULL means "pvc" */
	int64_t volume_name_uuid_length; /* 0 and -1 mean all of it, with its dashes */
	char *snapshot_name_prefix;      /* NULL means "snapshot" */
	int64_t snapshot_name_uuid_length;
	bool strict_topology;
	int64_t default_size_bytes;        /* 0 leaves it to the driver */
	bool controller_publish_read_only; /* true unless given: see plugin_record_settings */
};

extern const struct schema plugin_settings_schema;

/* Constant. berth's own driver has others: see plugin_record_settings. */
const struct plugin_settings *plugin_settings_default(void);

/* A copy of `settings` with the members of the JSON object `changes`; null restores a default. */
struct plugin_settings *plugin_settings_merge(const struct plugin_settings *settings,
					      const json_t *changes, GError **error);

/* What a driver is to call a new volume or snapshot. The caller frees it. */
char *plugin_settings_volume_name(const struct plugin_settings *settings, const char *uid);
char *plugin_settings_snapshot_name(const struct plugin_settings *settings, const char *uid);

/* The types that `halves` leaves in use. */
unsigned int plugin_settings_types(const struct plugin_settings *settings);
/* Whether the changes, which may be NULL, would be taken. */
bool plugin_settings_check(const json_t *changes, GError **error);
