/* The root directory: one daemon at a time, and a shared mount of its own, so that mounts made by a
 * driver in a container reach the host, and those made on the host reach containers. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

/* Makes the directory if it is missing. Returns its path without links. */
char *root_resolve(const char *path, GError **error);

/* A descriptor that holds the root's lock until it is closed, or -1. */
int root_lock(const char *root, GError **error);

/* Without the right to mount it only warns: drivers in berthd's own namespace still work. */
bool root_make_shared(const char *root, GError **error);
