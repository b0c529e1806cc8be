/* How to run one process of a supervised plugin. No I/O. */
#pragma once

#include "base/schema.h"
#include "plugin/types.h"

#define DEFAULT_START_TIMEOUT_MS 120000

enum update_strategy {
	UPDATE_ROLLING,
	UPDATE_STOP_FIRST, /* for a driver that cannot run twice */
};

struct image_mount {
	char *source;
	char *target;
	bool read_only;
};

struct secret_files {
	char *secret; /* "NAME" or "NAMESPACE/NAME" */
	char *target; /* where an image also sees the directory, or NULL */
};

struct process_spec {
	enum plugin_role role;
	char **command; /* with an image, the arguments of its entrypoint */
	char *image;
	GHashTable *env;
	char **env_secrets;
	GPtrArray *file_secrets; /* of struct secret_files */
	GPtrArray *mounts;       /* of struct image_mount */
	enum update_strategy update;
	int64_t start_timeout_ms; /* 0 means DEFAULT_START_TIMEOUT_MS */
};

extern const struct schema image_mount_schema;
extern const struct schema process_spec_schema;

bool process_spec_check(const struct process_spec *spec, GError **error);
/* `key` is "NAMESPACE/NAME". */
bool process_spec_uses_secret(const struct process_spec *spec, const char *key);
/* A reference to a secret as such a key. The caller frees it. */
char *secret_reference_key(const char *reference);
