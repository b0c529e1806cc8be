/* Where the objects of a served kind come from. A provider says what they are now, and when one may
 * have changed. Versions, watches, selectors and patches are then done for it.
 *
 *	static const struct object_kind pod_kind = {"Pod", "v1", "pods", .namespaced = true};
 *	static const struct object_provider pod_provider = {.get = get_pod, .list = list_pods};
 *
 *	struct resource *pods = resources_add(resources, &pod_kind, &pod_provider, workloads);
 *	...
 *	resource_changed(pods, namespace, name);
 *
 * No function is called until a client asks for the kind. A namespace is NULL in a kind that has
 * none. */
#pragma once

#include "object/kind.h"

struct resource;
struct resources;

/* A client's write, with its patch applied and its preconditions and metadata checked. It is
 * borrowed until the provider's function returns. */
struct object_update {
	const char *namespace;
	const char *name;
	const json_t *old;  /* as clients see it now; NULL for a creation */
	json_t *object;     /* the whole of what it is to be; NULL for a deletion */
	bool is_status;     /* through the status subresource, so only the status differs */
	const char *client; /* as the guard named it, or NULL */
};

/* The error is borrowed. ERROR_CONFLICT says that `old` was out of date, and has the write planned
 * again. To refuse, use ERROR_INVALID (422), ERROR_DENIED (403), ERROR_BUSY (409), ERROR_TOO_LARGE
 * (413), ERROR_UNAVAILABLE (503) or ERROR_UNSUPPORTED (405, and shown in `berth status`). */
typedef void update_done_fn(const GError *error, void *data);

/* Only `get` and `list` are needed. A provider without them has no objects, ever. */
struct object_provider {
	/* A new reference, or NULL if there is none. It has metadata.name, its namespace, and a uid
	 * that stays the same; apiVersion, kind and resourceVersion are added to a copy. The name
	 * is a client's text, with no slash in it. */
	json_t *(*get)(const char *namespace, const char *name, void *data);
	/* A new array of them all, in any order. */
	json_t *(*list)(void *data);
	/* Runs once, before any other: the place to subscribe to what the objects are made of. */
	void (*start)(struct resource *resource, void *data);
	/* While this fails, clients are told to try later, and no object is taken to be gone. */
	bool (*is_ready)(void *data, GError **error);

	/* May refuse a write or change its object. It also runs for a dry run, and for a write that
	 * changes nothing. */
	bool (*admit)(const struct object_update *update, void *data, GError **error);
	/* Gets the writes that the kind's verbs allow. It calls done exactly once, at once or
	 * later, when `get` shows the outcome. */
	void (*write)(const struct object_update *update, update_done_fn *done, void *done_data,
		      void *data);

	/* For objects that come with a resourceVersion of their own: that of the latest deletion,
	 * or a later one. */
	int64_t (*deletion_version)(void *data);
	/* Whether an object with this UID may exist although `get` and `list` do not show it. */
	bool (*may_omit)(const char *uid, void *data);

	/* The objects never change, and `get` may know more of them than `list`. */
	bool is_constant;
	/* The objects are made of berth's records. One may change its name and keep its UID. */
	bool shows_records;
	/* The objects are those of object/served/stored.h. */
	bool is_stored;
	const char *finalizer;    /* added to an object when its deletion is asked for */
	GDestroyNotify free_data; /* once the kind is no longer served or being written */
};

/* Serves a kind, in place of any of the same group and plural. Every kind can be read and watched;
 * its verbs say how it can be written. All is borrowed, and the result belongs to `resources`. */
struct resource *resources_add(struct resources *resources, const struct object_kind *kind,
			       const struct object_provider *provider, void *data);

/* Says that an object may have come, gone or changed; with a NULL name, that any may have. It only
 * takes a note, and watchers hear nothing unless the object then differs. */
void resource_changed(struct resource *resource, const char *namespace, const char *name);
