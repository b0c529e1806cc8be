/* Storage and snapshot classes: named settings for what is made later. Changing or deleting a class
 * changes nothing that exists. Classes have no namespace, so their keys are bare names. */
#pragma once

#include "catalog/operation.h"

enum class_kind {
	CLASS_STORAGE,
	CLASS_SNAPSHOT,
};

struct class
{
	char *plugin;
	GHashTable *parameters; /* with Kubernetes' csi.storage.k8s.io/ keys still in */
	enum reclaim_policy policy;
	bool is_default;
	int64_t default_since_ms; /* of several defaults, the newest counts */

	/* Only of a storage class. */
	char **mount_options; /* may hold credentials */
	bool allow_expansion;
	GPtrArray *allowed_topologies;
};

/* By kind: what a user may say. */
extern const struct schema *const class_request_schemas[];
/* By kind: "storage class". */
extern const char *const class_nouns[];
/* As it is stored. */
extern const struct schema class_schema;

struct table *class_table(const struct catalog *catalog, enum class_kind kind);
const struct class *class_find(const struct catalog *catalog, enum class_kind kind,
			       const char *name, GError **error);
/* The name of the default class, borrowed, or NULL. With a plugin, only its classes count. */
const char *class_default(const struct catalog *catalog, enum class_kind kind, const char *plugin);

/* Creates or replaces it; with NULL, deletes it. The class has passed class_check, and is copied.
 */
struct operation *class_put(struct catalog *catalog, enum class_kind kind, const char *name,
			    const struct class *class, int64_t deadline_ms);
