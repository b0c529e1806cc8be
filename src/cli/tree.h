/* Mounts as descriptors: a copy of a mount and of those below it, not yet attached anywhere.
 * Functions that make one return -1 on failure. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

/* A relative path starts at directory_fd. */
int tree_copy(int directory_fd, const char *path, GError **error);

/* The mount that process `pid` has at `path`, even if it has not propagated to this namespace. */
int tree_copy_from(pid_t pid, const char *path, GError **error);

/* A new, empty tmpfs. */
int tree_new_tmpfs(mode_t mode, GError **error);

bool tree_attach(int tree_fd, int directory_fd, const char *path, GError **error);

/* For a mount that is attached. Other mounts of the same filesystem stay writable. */
bool mount_make_read_only(const char *path, bool recursive, GError **error);
