/* What a user says about a volume, and the rules for saying it a second time. No I/O. */
#pragma once

#include "base/ownership.h"
#include "base/volume_settings.h"
#include "catalog/persistent_volume.h"
#include "csi/types.h"

/* All of a spec, as JSON. It keeps the largest transaction within the store's limit. */
#define VOLUME_SPEC_MAX_BYTES (64 * 1024)

enum reclaim_policy {
	RECLAIM_UNSET,
	RECLAIM_DELETE,
	RECLAIM_RETAIN,
};

extern const char *const reclaim_policy_names[];

/* The calls that may each have a secret of their own. The default serves those that have none. */
enum secret_use {
	SECRET_DEFAULT,
	SECRET_PROVISION,
	SECRET_CONTROLLER_PUBLISH,
	SECRET_NODE_STAGE,
	SECRET_NODE_PUBLISH,
	SECRET_CONTROLLER_EXPAND,
	SECRET_NODE_EXPAND,
	SECRET_CONTROLLER_MODIFY,
};

extern const char *const secret_use_names[];

/* Each member has a row in base/volume_setting_rows.h. */
struct volume_spec {
	char *plugin;
	char *class;
	char *handle; /* of a volume that is registered rather than created */
	int64_t size_bytes;
	int64_t max_size_bytes;
	enum csi_access_mode access_mode;
	bool block;
	bool read_only; /* every attach and mount is, whatever the access mode */
	char *fs_type;
	char **mount_options; /* may hold credentials */
	struct ownership ownership;
	GHashTable *parameters;
	GHashTable *mutable_parameters;
	GHashTable *context;
	GHashTable *annotations; /* for the templates of its class; never stored */
	GHashTable *secrets;     /* from the name of a secret_use to "namespace/name" */
	GPtrArray *requisite_topology;
	GPtrArray *preferred_topology;
	char *from_snapshot; /* these two are names in the volume's namespace */
	char *from_volume;
	enum reclaim_policy reclaim_policy;
	GHashTable *labels;
	bool protected; /* see volume_check_unprotected */
	char *workload; /* it is deleted when the workload of this name has used it and is gone */
	bool repeat_calls; /* those of the controller: see struct csi_repeat */
	struct persistent_volume *persistent_volume; /* NULL unless it was applied as one */
};

extern const struct schema volume_spec_schema;

static inline const struct field *volume_spec_field(const struct volume_setting *setting)
{
	return &volume_spec_schema.fields[setting - volume_settings];
}

/* The settings that the API shows as they are. */
json_t *volume_spec_shown(const struct volume_spec *spec);

/* Checks a spec as it came from a user, and gives each secret's name its namespace. */
bool volume_spec_check(struct volume_spec *spec, const char *namespace, GError **error);

/* Decodes and checks the body of a request, which it may change. */
struct volume_spec *volume_spec_read(json_t *body, const char *namespace, GError **error);
/* Against VOLUME_SPEC_MAX_BYTES. */
bool volume_spec_check_size(const struct volume_spec *spec, GError **error);

/* Takes from `from` the settings that the spec leaves open. Maps are merged key by key. */
void volume_spec_inherit(struct volume_spec *spec, const struct volume_spec *from);

/* Says `read_only` as 0.1.0 does: by a reader-only access mode, which some drivers refuse. */
void volume_spec_fold_read_only(struct volume_spec *spec);
bool volume_spec_is_read_only(const struct volume_spec *spec);
/* Whether the handle is NAME:/PATH, by which the built-in driver knows a path of the host. */
bool handle_is_host_path(const char *handle);

/* The key of the secret for a call, or NULL. */
const char *volume_spec_secret(const struct volume_spec *spec, enum secret_use use);

struct volume;

/* The volume's spec with its defaults filled in. It borrows all from the record. */
struct volume_spec volume_spec_in_force(const struct volume *volume);

/* What it means that a spec omits a setting. */
enum spec_scope {
	SPEC_PARTIAL,  /* a command's: the setting stays as it is */
	SPEC_COMPLETE, /* a file's: the volume is not to have it */
};

/* Whether creating the volume again with this spec asks for nothing new. Each field that the spec
 * has must be the volume's, and so must those whose default is a choice, such as the access mode.
 * `differences` are fields that the caller has found to differ. The error lists them all. */
bool volume_matches(const struct volume *volume, const struct volume_spec *again,
		    char *const *differences, GError **error);

/* Registers the volume again. It changes nothing that berth controls. If any field may not change,
 * it changes nothing at all, and the error lists each of them. */
bool volume_merge(struct volume *volume, const struct volume_spec *again, enum spec_scope scope,
		  GError **error);
