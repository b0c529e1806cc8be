/* A kind of Kubernetes-shaped object is one of these rows. Given to objects_add, it is stored and
 * versioned in node state. The Kubernetes API stand-in serves it, with the writes that it lists.
 *
 *	{"ConfigMap", "v1", "configmaps", .namespaced = true, .table = "config-maps", .since = 2,
 *	 .verbs = OBJECT_CREATE | OBJECT_DELETE}
 *
 * An object is kept with every field as it was sent, unless its kind is typed. */
#pragma once

#include "base/schema.h"

enum object_verb {
	OBJECT_CREATE = 1 << 0,
	OBJECT_REPLACE = 1 << 1, /* and patch */
	OBJECT_APPLY = 1 << 2,   /* creates or replaces, whatever the version */
	OBJECT_SET_STATUS = 1 << 3,
	OBJECT_DELETE = 1 << 4,
};

/* For a kind that berth itself acts on. Its record is a struct that starts with a struct
 * object_meta and has a struct as its field "spec". A write sets only that, the labels and the
 * annotations; the rest belongs to the runner of the kind. Any function but `check` may be NULL. */
struct object_type {
	const struct schema *schema;
	/* A message starts with the path of the field at fault. */
	bool (*check)(const void *record, GError **error);
	/* While this fails, the spec cannot change and the object cannot be deleted. */
	bool (*check_unused)(const void *record, GError **error);
	json_t *(*status)(const void *record, const char *node);
	/* Takes from a client's status, which may be NULL, what a client may set. */
	bool (*set_status)(void *record, const json_t *status, GError **error);
};

/* A further version in which a kind is served. Each function changes a deep copy of a whole object
 * in place, but for its apiVersion, and is NULL if the two versions look the same. `from_client`
 * gets unchecked JSON. */
struct object_version {
	const char *api_version; /* NULL ends a list of these */
	void (*to_client)(json_t *object);
	void (*from_client)(json_t *object);
	const char *const *fields; /* or NULL, for those of the kind */
};

struct object_kind {
	const char *name;        /* "ResourceSlice" */
	const char *api_version; /* "resource.k8s.io/v1" */
	const char *plural;      /* "resourceslices", as in its paths */
	bool namespaced;

	const char *table;        /* part of every stored key, so it never changes */
	unsigned int since;       /* the format of the store that added the kind */
	unsigned int max_objects; /* 0 means no limit */

	unsigned int verbs; /* of enum object_verb: how clients of the Kubernetes API may write */
	/* What a fieldSelector may name besides the name and the namespace; or NULL. */
	const char *const *fields;
	const char *short_name;                /* for kubectl; or NULL */
	const struct object_version *versions; /* or NULL */

	/* At most one of these. `check` gets the object that this one replaces, or NULL. */
	const struct object_type *type;
	bool (*check)(const json_t *object, const json_t *old, GError **error);
};
