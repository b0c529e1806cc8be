/* What users ask of plugins, as operations: see store/operation.h. Each stores something, and then
 * waits for it to show unless it is hurried. What is stored stays, however the wait ends. One that
 * cannot start gives NULL and the error. */
#pragma once

#include "plugin/supervised.h"
#include "store/operation.h"

/* What still needs a plugin, as in "volume default/db is claimed", or NULL. The caller frees it. */
typedef char *plugin_user_fn(const char *name, void *data);

/* All borrowed, for as long as any operation lasts. */
struct plugin_service {
	struct daemon_context *context;
	struct registry *registry;
	struct supervisor *supervisor;
	plugin_user_fn *find_user;
	served_volume_fn *volume_at;
	void *data; /* for those two */
};

struct plugin_addition {
	char *socket;
	char *id; /* or NULL */
	enum plugin_role role;
	json_t *settings; /* or NULL */
};

struct plugin_declaration {
	GPtrArray *processes; /* NULL leaves them as they are */
	json_t *settings;     /* likewise */
	GPtrArray *pods;      /* of struct pod_spec, in place of processes */
};

extern const struct schema plugin_addition_schema, plugin_declaration_schema;

struct plugin_change_options {
	bool exclusive; /* see APPLY_EXCLUSIVE */
	bool force;     /* even if a FUSE mount may die of it */
	bool dry_run;
	int64_t start_timeout_ms; /* see supervisor_allow_start; or 0 */
	int64_t deadline_ms;
};

/* Registers a CSI driver that someone else runs. Takes the addition. */
struct operation *plugin_add(const struct plugin_service *service, const char *name,
			     struct plugin_addition *addition, int64_t deadline_ms, GError **error);
/* Runs, replaces or configures it. Takes the declaration. */
struct operation *plugin_declare(const struct plugin_service *service, const char *name,
				 struct plugin_declaration *declaration,
				 const struct plugin_change_options *options, GError **error);
struct operation *plugin_restart(const struct plugin_service *service, const char *name,
				 const struct plugin_change_options *options);
/* One instance, or with a NULL id the whole plugin. Unless forced, it refuses while it is needed.
 */
struct operation *plugin_remove(const struct plugin_service *service, const char *name,
				const char *id, bool force, int64_t deadline_ms);
