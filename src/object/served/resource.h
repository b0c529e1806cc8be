/* A served kind, as its clients see it: the objects that its provider last gave, with their
 * versions, and the latest changes to them. Never change an object that is handed out. */
#pragma once

#include "loop/daemon_context.h"
#include "object/objects.h"
#include "object/served/endpoint.h"

/* How many changes a resource remembers, once it has been listed. */
#define RESOURCE_HISTORY_EVENTS 64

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
