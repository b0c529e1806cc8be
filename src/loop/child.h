/* System calls that can hang for ever, such as any that reaches a FUSE or NFS server, or a disk
 * that is gone. A worker thread would be lost with each one and would keep the daemon from
 * stopping, so they run in a forked process that can be killed or, failing that, left behind. */
#pragma once

#include "loop/loop.h"

struct children;

/* Runs in the child, which has no descriptor open. It may call only what is safe in a signal
 * handler: no allocation and no logging. Returns 0 or an errno. */
typedef int child_job_fn(const void *data);
/* `failure` is what the job returned, ETIMEDOUT if it did not in time, or ECANCELED. */
typedef void child_done_fn(int failure, void *data);

struct children *children_new(struct loop *loop);
/* Kills every child, waits for none, and cancels all that is asked from now on. */
void children_stop(struct children *children);
void children_free(struct children *children);

/* done runs exactly once, from a later turn. While a child with the same tag has not gone, no other
 * is started and the result is ETIMEDOUT, so those that cannot be killed do not pile up. */
void child_start(struct children *children, const char *tag, int64_t timeout_ms, child_job_fn *job,
		 child_done_fn *done, void *data);
