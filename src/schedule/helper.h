/* berthd's end of berth-backup: see libexec/backup/order.h. */
#pragma once

#include "libexec/backup/order.h"
#include "loop/daemon_context.h"

/* Keeps each helper until its process has been reaped. */
struct helpers;

/* The owner only reads this. */
struct helper {
	pid_t pid;
	bool ready; /* the command before the cut has run */
	int64_t done_bytes;
	int64_t total_bytes; /* 0 until it moves data */
	char *waiting_for;   /* or NULL */

	bool ended; /* then it has a result or an error */
	json_t *result;
	GError *error;
	char *output; /* of a command that failed, or NULL */
};

struct helpers *helpers_new(struct daemon_context *context);
/* Those that still run find that berthd is gone. Each must have been given to helper_free. */
void helpers_free(struct helpers *helpers);

/* Starts one, which waits for its order. `changed` is told when it is ready and when it has ended,
 * from a later turn. One that cannot be started has ended on return. */
struct helper *helper_start(struct helpers *helpers, loop_fn *changed, void *data);
/* The order's root is filled in. */
void helper_order(struct helper *helper, struct order order);
/* Whether it has given its last answer, even if the loop has not read that yet. */
bool helper_has_answered(struct helper *helper);
/* Has it give up, or go on to the command after the cut. It still answers. */
void helper_conclude(struct helper *helper);
/* Likewise, but nobody hears of its end. Takes NULL. */
void helper_free(struct helper *helper);
