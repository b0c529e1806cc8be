/* The routes of `berth node`, and the policy for fencing a lost node unasked. */
#pragma once

#include "daemon/daemon.h"

/* After the catalog and the plugins. */
bool daemon_start_nodes(struct daemon *daemon, GError **error);

/* A cluster_fence_delay_fn whose data is the daemon. */
int64_t daemon_fence_delay_ms(const char *node, void *daemon);
