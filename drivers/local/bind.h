/* Making and removing mounts. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "drivers/local/options.h"

/* Mounts a directory or a device node on `target`, which exists, with the options' attributes. The
 * new mount is no peer of the one that the source is on. */
bool bind_make(const char *source, const char *target, const struct options *options,
	       GError **error);

/* Puts a detached mount on `target`. */
bool bind_attach(int mount_fd, const char *target, GError **error);

/* Unmounts all that is on `target`, never lazily. A missing path is a success. */
bool bind_remove(const char *target, GError **error);

/* ERROR_BUSY, naming the place, if `path` or a part of it is mounted somewhere in this namespace or
 * has a mount inside it. This reads the whole mount table. */
bool bind_check_unused(const char *path, GError **error);
