/* Probes the mounts that have a server behind them, since the mount table shows a dead or hung one
 * as if it were well. A node without such mounts runs no timer.
 *
 * It only reports. Mending such a mount means unmounting it, under a workload that is alive. */
#pragma once

#include "mount/state.h"

#define HEALTH_SHORTEST_ROUND_MS 5000
/* Each probe is a process, so with many mounts a round takes longer instead of costing more. */
#define HEALTH_ROUND_MS_PER_MOUNT 250
#define HEALTH_PROBE_TIMEOUT_MS 5000
#define HEALTH_MAX_PROBES 64

struct health *health_new(struct mounter *mounter);
/* The mounter's children must have been stopped. */
void health_free(struct health *health);

/* From now on probes these targets, of struct place, and no others. */
void health_watch(struct health *health, const GPtrArray *places);
void health_probe_now(struct health *health);

/* One probe, for a child, since it can hang. Returns 0 or an errno. */
int health_ask_server(const char *path);
/* What the outcome of a probe says against the mount, or NULL. */
const char *health_ailment(int failure);
