/* Takes calls from the socket and runs them on workers, one at a time for each volume or snapshot.
 * A call that must wait does so in order of arrival, and never starts once its caller has given up.
 */
#pragma once

#include "drivers/local/pool.h"
#include "loop/loop.h"

/* Further calls are ABORTED. */
#define DISPATCH_MAX_WAITING 4096
/* Copies and deletions leave the other workers to mounts. */
#define DISPATCH_MAX_LONG_CALLS (LOOP_MAX_WORKERS / 2)

struct dispatcher;

/* Takes the listening descriptor and borrows the rest. */
struct dispatcher *dispatcher_new(struct loop *loop, int listen_fd, struct pool *pool,
				  const char *node);
/* Drops the waiting calls and waits for the running ones. */
void dispatcher_free(struct dispatcher *dispatcher);
