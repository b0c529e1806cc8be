/* Objects that are kept for their clients' sake alone, such as custom resources and Leases. They
 * are in one table of the catalog, so a cluster shares them. `resource` is a name such as
 * "leases.coordination.k8s.io", and need not be one that is served. */
#pragma once

#include "object/served/resource.h"

/* Sizes are those of the objects' JSON. Writes that are under way may pass the totals a little. */
#define STORED_MAX_OBJECT_BYTES (768 << 10)
#define STORED_MAX_KIND_OBJECTS 30000
#define STORED_MAX_KIND_BYTES (32 << 20)
#define STORED_MAX_BYTES (64 << 20)

/* The kind of an operation that is notified of changes to the object with its key. */
#define STORED_OBJECT "kubernetes-object"

struct stored_objects;

/* Its key is "resource/namespace/name" or "resource/name". */
struct stored_object {
	char *text; /* JSON, which as text takes a fraction of the memory */
	/* So that the collector need not parse every object: */
	char **owner_uids;
	char *owners_node; /* the node that last changed those, and so can see them */
	bool is_deleting;
	bool is_secret; /* one of the resource "secrets" goes to etcd only encrypted */
};

extern const struct table_spec stored_objects_spec;

struct stored_objects *stored_objects_new(struct resources *resources, struct tables *catalog,
					  GError **error);
void stored_objects_free(struct stored_objects *stored);

/* All may be NULL. They are as in struct object_provider, but for `defaults`. */
struct stored_options {
	bool (*admit)(const struct object_update *update, void *data, GError **error);
	const char *finalizer;
	const json_t *defaults; /* a schema whose defaults each object gets as it is read */
	void *data;
	GDestroyNotify free_data;
};

/* As resource_new, for a kind whose objects are kept here. */
struct resource *stored_resource_new(struct stored_objects *stored, const struct object_kind *kind,
				     const struct stored_options *options);

/* The rest is for a provider that keeps all or a part of its objects here. */

/* False until the catalog has been read. */
bool stored_objects_are_loaded(const struct stored_objects *stored, GError **error);
/* A new object with its resourceVersion, or NULL. */
json_t *stored_objects_get(const struct stored_objects *stored, const char *resource,
			   const char *namespace, const char *name);
json_t *stored_objects_list(const struct stored_objects *stored, const char *resource);
unsigned int stored_objects_count(const struct stored_objects *stored, const char *resource);
int64_t stored_objects_deletion_version(const struct stored_objects *stored);
/* Stores update->object, or deletes if that is NULL. It is ERROR_CONFLICT if another write to the
 * object comes first. A served resource of this name is told of every change by itself. */
void stored_objects_write(struct stored_objects *stored, const char *resource,
			  const struct object_update *update, update_done_fn *done, void *data);

/* Of struct stored_object, to read and to subscribe to. */
struct table *stored_objects_table(const struct stored_objects *stored);

typedef struct stored_key {
	char *resource;
	char *namespace; /* or NULL */
	char *name;
} StoredKey;

/* The caller frees it. */
char *stored_key_format(const char *resource, const char *namespace, const char *name);
/* False for the one key of the table that is no object's. Clear it in either case. */
bool stored_key_parse(struct stored_key *parts, const char *key);
void stored_key_clear(struct stored_key *parts);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(StoredKey, stored_key_clear)
