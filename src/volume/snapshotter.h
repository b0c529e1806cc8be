/* The leader's side of every snapshot: the runner for volume/snapshot_plan.h. */
#pragma once

#include "volume/controller.h"

/* No event says that a snapshot has become usable, so it is asked for at growing intervals. */
#define SNAPSHOT_FIRST_POLL_MS 100
#define SNAPSHOT_LONGEST_POLL_MS 10000

struct snapshotter;

struct snapshotter *snapshotter_new(struct catalog *catalog, struct controllers *controllers);
void snapshotter_stop(struct snapshotter *snapshotter);
void snapshotter_free(struct snapshotter *snapshotter);

/* What is being done about a snapshot, completing "waiting for ..."; NULL if nothing is due. */
char *snapshotter_describe(const struct snapshotter *snapshotter, const char *key);
