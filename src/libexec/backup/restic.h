/* Runs restic. It gets its secret in its environment, and its errors are cleared of that. */
#pragma once

#include "libexec/backup/child.h"
#include "libexec/backup/order.h"

/* For a call that only looks at the repository or makes it. */
#define RESTIC_BRIEF_MS (5 * 60 * 1000)
/* For one that moves data, and has not got any further. */
#define RESTIC_STALL_MS (60 * 60 * 1000)
#define RESTIC_PRUNE_MS (6 * 60 * 60 * 1000)
/* How long to wait for another's lock. A prune that does not get it is left to the next run. */
#define RESTIC_LOCK_WAIT_MS (60 * 60 * 1000)
#define RESTIC_PRUNE_LOCK_WAIT_MS 5000

struct restic_call {
	const char *const *arguments;
	int64_t timeout_ms;
	int64_t lock_wait_ms;
	const char *directory;      /* or NULL */
	int input_fd;               /* 0 for none */
	child_output_fn *on_output; /* or NULL, to drop it */
	void *data;
};

/* ERROR_NOT_FOUND if there may be no repository, and ERROR_BUSY if it stayed locked. */
bool restic_run(const struct order *order, const struct restic_call *call, GError **error);
/* What a brief call prints. */
json_t *restic_ask(const struct order *order, const char *const *arguments, GError **error);
