/* How an expansion moves through a volume's record: first the leader's call, then that of each node
 * which has the volume mounted, or else of the next one to mount it. Pure. */
#pragma once

#include "catalog/volume.h"

/* The user asks for this size. The present one withdraws a request that the controller has not met.
 * `controller` is false for a plugin that has none. */
bool expansion_request(struct volume *volume, int64_t size_bytes, bool controller, GError **error);

/* An offline expansion has the volume to itself from the moment that its last claim is gone. */
bool expansion_has_volume(const struct volume *volume);

void expansion_hand_to_nodes(struct volume *volume, int64_t size_bytes);
bool expansion_is_due_on(const struct volume *volume, const char *node);
/* A node that has the volume and has yet to make its call, or NULL. */
const char *expansion_awaited_node(const struct volume *volume);

enum node_verdict {
	NODE_EXPANDED,
	NODE_FAILED,    /* and it will try again */
	NODE_POSTPONED, /* not while it is mounted */
	NODE_REFUSED,
};

/* What came of a node's call for round `round`. */
struct node_expansion {
	int64_t round;
	enum node_verdict verdict;
	int64_t capacity_bytes; /* 0 if the plugin did not say */
	char *error;
};

/* Returns whether anything changed. */
bool expansion_note_node(struct volume *volume, const char *node,
			 const struct node_expansion *outcome);
