/* What drivers learn of a host from its Node and CSINode in the Kubernetes API. It is in the
 * catalog, by the node's name, so it stays while the host is lost. */
#pragma once

#include "catalog/catalog.h"

#define NODE_DESCRIPTION_MAX_BYTES (256 << 10)

struct node_driver {
	char *name;
	char *node_id;
	int64_t max_volumes;
	GHashTable *topology;
};

/* What only the host itself can find out. A lone host does not store them. */
struct node_facts {
	char *address;
	char *system_uuid;
	char *architecture;
	GPtrArray *drivers; /* of struct node_driver */
};

struct node_description {
	/* From the user, or from a driver. */
	GHashTable *labels;
	GHashTable *annotations;
	char **finalizers;
	char *provider_id;
	char **addresses; /* in place of the one that was found */

	struct node_facts facts;
};

extern const struct schema node_driver_schema;
extern const struct schema node_facts_schema;
extern const struct schema node_description_schema;

/* Never NULL, and borrowed. */
const struct node_description *node_description_of(const struct catalog *catalog, const char *node);

/* `patch` is a JSON merge patch of the record, and is borrowed. The node must be known. */
struct operation *node_describe(struct catalog *catalog, const char *node, const json_t *patch,
				int64_t deadline_ms);
