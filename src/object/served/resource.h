/* A served kind, as its clients see it: the objects that its provider last gave, with their
 * versions, and the latest changes to them. Never change an object that is handed out. */
#pragma once

#include "loop/daemon_context.h"
#include "object/objects.h"
#include "object/served/provider.h"

/* How many changes a resource remembers, once it has been listed. */
#define RESOURCE_HISTORY_EVENTS 64

/* One version in which a resource is served. It lives as long as the resource. */
struct endpoint {
	struct resource *resource;
	struct object_version version;
	unsigned int verbs;
	bool requires_version; /* an update must say which resourceVersion it replaces */
	const json_t *schema;  /* see object/custom/structure.h; or NULL */
	const json_t *columns; /* a definition's additionalPrinterColumns, or NULL */
};

struct resource {
	struct resources *resources; /* NULL once it is no longer served */
	const struct object_kind *kind;
	const struct object_provider *provider;
	void *data;
	char *name;               /* "leases.coordination.k8s.io", or "pods" */
	GPtrArray *endpoints;     /* of struct endpoint, the preferred one first */
	const json_t *definition; /* the CustomResourceDefinition that made it, or NULL */
	bool is_closing;          /* that is being deleted */

	/* The rest is for resource.c. */
	bool has_started;
	bool is_whole;     /* `known` has every object, not just those that were asked for */
	GHashTable *known; /* from key to object */
	GHashTable *stale; /* a set of keys */
	bool all_are_stale;
	int64_t version;
	GQueue history;         /* of struct object_event, oldest first */
	int64_t history_starts; /* it has every change after this version */
	struct broadcast *events;
};

struct resources *resources_new(struct daemon_context *context);
/* The loop must have settled. */
void resources_free(struct resources *resources);
struct daemon_context *resources_context(const struct resources *resources);

/* For a caller that makes the endpoints itself: the resource has none, and is not yet served. */
struct resource *resource_new(const struct object_kind *kind,
			      const struct object_provider *provider, void *data);
struct endpoint *resource_add_endpoint(struct resource *resource,
				       const struct object_version *version);
/* Takes the resource. */
void resources_serve(struct resources *resources, struct resource *resource);
void resources_remove(struct resources *resources, const char *name);
/* To keep one across a turn of the loop. */
struct resource *resource_ref(struct resource *resource);
void resource_unref(struct resource *resource);

/* These give NULL for what is not served. */
struct resource *resources_find(const struct resources *resources, const char *name);
struct endpoint *resources_find_endpoint(const struct resources *resources, const char *api_version,
					 const char *plural);
struct resource *resources_find_kind(const struct resources *resources, const char *group,
				     const char *kind);
/* A new array of every endpoint: those of built-in kinds first, in the order of serving. */
GPtrArray *resources_endpoints(const struct resources *resources);
/* Tells of each change to an object that has been read, in any resource, as resource_subscribe. */
struct subscription *resources_subscribe(struct resources *resources, broadcast_fn *fn, void *data);

/* A new reference, or ERROR_NOT_FOUND, or the provider's reason for not being ready. */
json_t *resource_get(struct resource *resource, const char *namespace, const char *name,
		     GError **error);
/* Makes the resource whole and up to date, as the three functions after it need. */
bool resource_refresh(struct resource *resource, GError **error);
/* A new array, in order of namespace and name. A NULL namespace lists them all. */
json_t *resource_list(const struct resource *resource, const char *namespace);
/* The detail is a struct object_event. It is NULL when the changes cannot be followed any further:
 * the kind is gone or defined anew, or its store has gone back in time. */
struct subscription *resource_subscribe(struct resource *resource, broadcast_fn *fn, void *data);
/* Tells `fn` of each change after a version that a list or an event had. False if those are not
 * known, as when that was before the daemon started. */
bool resource_replay(const struct resource *resource, int64_t after_version, broadcast_fn *fn,
		     void *data);

/* An object of the resource in this endpoint's version, and back. Each gives a new reference. */
json_t *endpoint_to_client(const struct endpoint *endpoint, const json_t *object);
json_t *endpoint_from_client(const struct endpoint *endpoint, const json_t *object);
