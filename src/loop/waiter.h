/* How a request waits for the reconcilers: on a key, for a condition, until a deadline. Whoever
 * changes an object notifies its key, and only the waiters on that key look again. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "loop/loop.h"

#define WAIT_FOREVER INT64_MAX

struct waiters;
struct waiter;

typedef bool waiter_condition_fn(void *data);
typedef void waiter_done_fn(bool met, void *data);

struct waiters *waiters_new(struct loop *loop);
/* Every waiter must be done or cancelled. */
void waiters_free(struct waiters *waiters);
void waiters_notify(struct waiters *waiters, const char *key);
/* For a change that any condition may depend on, such as the catalog coming back. */
void waiters_notify_all(struct waiters *waiters);

/* The condition is tried from a later turn of the loop: first at once, then after each
 * notification. done runs once, straight after the condition held or the deadline (on clock_now_ms)
 * passed, and the waiter is gone by then. A cancelled waiter calls nothing. */
struct waiter *waiter_start(struct waiters *waiters, const char *key, int64_t deadline_ms,
			    waiter_condition_fn *condition, waiter_done_fn *done, void *data);
void waiter_cancel(struct waiter *waiter);
