/* The leader's side of every snapshot, and that of the node whose command waits for one: the runner
 * for volume/snapshot/plan.h. */
#pragma once

#include "catalog/snapshot.h"
#include "volume/controller.h"

/* No event says that a snapshot has become usable, so it is asked for at growing intervals. */
#define SNAPSHOT_FIRST_POLL_MS 100
#define SNAPSHOT_LONGEST_POLL_MS 10000

/* What reports and operations call a group of snapshots. */
#define GROUP_KIND "snapshot-group"

struct snapshotter;

struct snapshotter *snapshotter_new(struct catalog *catalog, struct controllers *controllers);
void snapshotter_stop(struct snapshotter *snapshotter);
void snapshotter_free(struct snapshotter *snapshotter);

/* The one that does the same for the records of volume/snapshot/group.h. It is borrowed. */
struct snapshotter *snapshotter_of_groups(const struct snapshotter *snapshotter);

/* What is being done about a snapshot, completing "waiting for ..."; NULL if nothing is due. */
char *snapshotter_describe(const struct snapshotter *snapshotter, const char *key);

/* Brackets the wait of a command on this node for the snapshot with this key and UID. */
void snapshotter_await(struct snapshotter *snapshotter, const char *uid);
void snapshotter_end_await(struct snapshotter *snapshotter, const char *key, const char *uid);
bool snapshotter_is_awaited(const struct snapshotter *snapshotter, const char *uid);
/* Whether the snapshot is about to be failed, since its command on this node has ended. */
bool snapshotter_is_abandoned(const struct snapshotter *snapshotter,
			      const struct snapshot *snapshot);
