/* Unmounting without a plugin. It is never lazy: a mount that is in use stays, and that is the
 * error. It runs in a child, since it can hang on a server or a disk that is gone. */
#pragma once

#include "loop/child.h"

typedef void unmount_done_fn(const GError *error, void *data);

/* Removes every mount that is stacked on `path`, and then those on the entries of the bare
 * directory; none is a success. done runs exactly once, from a later turn. */
void unmount_start(struct children *children, const char *path, unmount_done_fn *done, void *data);
