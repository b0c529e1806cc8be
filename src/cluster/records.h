/* What the hosts of a cluster store about themselves. All but the enrolment lie beside the catalog,
 * so that the catalog's transactions can guard them. */
#pragma once

#include "store/table.h"

/* The key of the two tables that hold one record. */
#define SOLE_KEY "self"

/* In a host's own node state: what ties its root to one cluster, under one name. */
struct enrolment {
	char *host_id;
	char *cluster_id; /* NULL until the host has joined */
	char *node;       /* likewise */
	int64_t fence_count;
	bool moving; /* its own catalog is on the way to etcd */

	/* As last seen in the catalog, for when etcd goes back in time: see restore.c. */
	GPtrArray *peers; /* of struct peer, this node included */
	int64_t format;
	int64_t restores;
};

/* Tells this catalog from an empty or another one at the same address. */
struct cluster_identity {
	char *id;
	char *key_id;     /* of the key that encrypts the catalog, once a host has brought one */
	int64_t format;   /* in which the catalog may be written; 0 means 1 */
	int64_t restores; /* how often etcd has been found to have gone back in time */
	char **awaited;   /* the nodes that have yet to take their claims again since then */
};

/* By node name. It stays until the node is removed. */
struct node_record {
	char *host_id;
	bool fenced;
	int64_t fence_count;
	char *fence_reason;
	/* The last key of the host's own catalog that has been moved here; NULL once it has joined.
	 */
	char *moved_up_to;
	int64_t reads_format; /* the STORE_FORMAT of its latest daemon */
	/* The plugins for which the user added or ran a controller there. */
	char **named_controllers;
};

struct peer {
	char *name;
	struct node_record record;
};

/* By node name, on the daemon's lease: a node is up while it has one. */
struct session {
	int64_t run; /* the daemon's own term */
	char *place; /* stands for this boot and this root, which one daemon at a time can lock */
	int64_t lease;
	int64_t ttl_ms;
};

/* By plugin, on the leader's lease. */
struct leadership {
	char *node;
	int64_t term;
};

/* By "NODE/PLUGIN": these terms of that node have ended, and each of their calls was answered. */
struct acknowledgement {
	int64_t first_term;
	int64_t last_term;
};

extern const struct table_spec enrolment_spec;
extern const struct table_spec identity_spec;
extern const struct table_spec nodes_spec;
extern const struct table_spec sessions_spec;
extern const struct table_spec leaders_spec;
extern const struct table_spec acknowledgements_spec;
