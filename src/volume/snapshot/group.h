/* Snapshots of several volumes as of one instant.
 *
 * A group is a struct snapshot with `members`, in a table of its own, and volume/snapshot/plan.h
 * plans its calls like any other's. Users see only its members. Those are ordinary snapshots, but
 * get no calls: each follows its group, in the group's own transactions. A driver deletes them only
 * together, so deleting one just drops its record, until it is the last. */
#pragma once

#include "catalog/snapshot.h"
#include "volume/service.h"

/* One transaction writes the group, its members and their volumes. */
#define GROUP_MAX_SNAPSHOTS 60

/* Whether volumes of this plugin can be cut together, as far as this node can tell. */
bool group_is_offered(const struct registry *registry, const char *plugin);

/* As snapshot_put_new, for an array of struct snapshot whose volumes have one plugin, host and
 * secret. After a failure the members stay, as failed. */
struct operation *group_put(const struct volume_service *service, const GPtrArray *wanted,
			    int64_t deadline_ms);

/* Adds to the transaction the group's record, and what follows for its members. */
void group_write(const struct catalog *catalog, struct txn *txn, const struct snapshot *group);
/* Likewise its removal. */
void group_drop(const struct catalog *catalog, struct txn *txn, const struct snapshot *group);

/* The group of a member, or NULL. */
const struct snapshot *group_of(const struct catalog *catalog, const struct snapshot *member);
/* Adds to the transaction the deletion of a member. With `forget` its data stays, and so that of
 * the whole group. Returns whether the group has other members. */
bool group_remove_member(const struct catalog *catalog, struct txn *txn,
			 const struct snapshot *member, bool forget);
