/* Private to rpc/: gets a connected socket without blocking the loop. */
#pragma once

#include "loop/loop.h"

struct dial;

/* Gets the descriptor, which it then owns, or -1 and the reason. */
typedef void dial_done_fn(int fd, const char *reason, void *data);

/* To a unix socket's path, or else to "host:port". done runs at most once, from a later turn of the
 * loop. The caller sets the time limit, by freeing the dial, which it may also do from done. */
struct dial *dial_start(struct loop *loop, const char *path, const char *address,
			dial_done_fn *done, void *data);
void dial_free(struct dial *dial);

/* The host of an address, without brackets, or NULL if it is malformed. The caller frees it. */
char *dial_host(const char *address);
