/* The hosts of a cluster, as users see them. */
#pragma once

#include "catalog/catalog.h"

/* NULL if there is no such node. */
json_t *view_node(const struct catalog *catalog, const char *node, GError **error);
json_t *view_nodes(const struct catalog *catalog);
/* The set of the other nodes that are not connected. It borrows their names. */
GHashTable *view_lost_nodes(const struct catalog *catalog);
