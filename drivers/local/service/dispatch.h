/* Takes calls from the socket and runs them on workers, one at a time for each volume or snapshot.
 * A call that must wait does so in order of arrival, and never starts once its caller has given up.
 * A listing of snapshots waits for those that were being cut when it came. A call that finds no
 * room while an earlier deletion is running is tried again after that.
 *
 * If a long call fails after its caller has given up, the next such call gets that error instead of
 * running. Otherwise a copy that outlasts the caller's timeout and then fills the disk would be
 * repeated for ever, with its volume frozen each time. */
#pragma once

#include "drivers/local/pool/pool.h"
#include "loop/loop.h"

/* Further calls are ABORTED. */
#define DISPATCH_MAX_WAITING 4096
/* Copies and deletions leave the other workers to mounts. */
#define DISPATCH_MAX_LONG_CALLS (LOOP_MAX_WORKERS / 2)
/* Of errors that wait for a retry. The oldest is forgotten, and its retry runs. */
#define DISPATCH_MAX_UNHEARD 256
/* Well over berthd's longest pause between retries. A later call is a new attempt. */
#define DISPATCH_UNHEARD_LIFE_MS (5 * 60 * 1000)

struct dispatcher;

/* Takes the listening descriptor and borrows the rest. */
struct dispatcher *dispatcher_new(struct loop *loop, int listen_fd, struct pool *pool,
				  const char *node);
/* Drops the waiting calls and waits for the running ones. */
void dispatcher_free(struct dispatcher *dispatcher);
