/* What is served: a resource, and each of its versions. object/served/resource.h has what is done
 * with them. No I/O. */
#pragma once

#include "object/served/provider.h"

/* One version in which a resource is served. It lives as long as the resource. */
struct endpoint {
	struct resource *resource;
	struct object_version version;
	unsigned int verbs;
	bool requires_version;  /* an update must say which resourceVersion it replaces */
	bool creates_on_update; /* an update of an object that is not there makes it */
	const json_t *schema;   /* see object/custom/structure.h; or NULL */
	const json_t *columns;  /* a definition's additionalPrinterColumns, or NULL */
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

const struct endpoint *resource_find_endpoint(const struct resource *resource,
					      const char *api_version);

/* An object of the resource in this endpoint's version, and back. Each gives a new reference. */
json_t *endpoint_to_client(const struct endpoint *endpoint, const json_t *object);
json_t *endpoint_from_client(const struct endpoint *endpoint, const json_t *object);
