/* The nodes of a cluster, as an operator sees and changes them. A lone host lists itself, and
 * refuses changes. */
#pragma once

#include "cluster/cluster.h"
#include "cluster/rules.h"

/* Borrowed until the loop turns, but for `leads`. */
struct node_status {
	const char *name;
	enum node_state state;
	bool connected; /* a fenced node may be, too */
	const char *fence_reason;
	int64_t reads_format; /* the latest that its daemon can read */
	char **leads;         /* plugins, sorted; the caller frees it */
};

/* Sorted and borrowed: free only the vector, with g_free. */
const char **cluster_node_names(const struct cluster *cluster);
bool cluster_node_status(const struct cluster *cluster, const char *node,
			 struct node_status *status, GError **error);

/* Adds to the array what tells of each node that joins, is lost, is fenced or is removed. */
void cluster_subscribe_nodes(struct cluster *cluster, broadcast_fn *fn, void *data,
			     GPtrArray *subscriptions);

/* Each adds its change to a transaction on the catalog. What is already so is a success. */
bool cluster_fence(struct cluster *cluster, const char *node, const char *reason, struct txn *txn,
		   GError **error);
bool cluster_unfence(struct cluster *cluster, const char *node, struct txn *txn, GError **error);
/* Refuses a node that is connected. The caller checks that it has no claims. */
bool cluster_remove(struct cluster *cluster, const char *node, struct txn *txn, GError **error);
