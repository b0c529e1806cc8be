/* Gives a workload that is not root access to a volume. What is in the volume was written by
 * workloads, so no link in it is ever followed, and no mount in it is entered. */
#pragma once

#include "base/ownership.h"

#define ACCESS_MAX_DEPTH 1000

/* Opens the directory that serves as the volume's top, or gives -1. A sub-directory that is missing
 * is made if `create` is set, with its parent's mode, and is ERROR_NOT_FOUND otherwise. */
int access_open_top(const char *source, const char *sub_path, bool create, GError **error);

/* Applies the fsGroup, and then the owner, the group and the mode. `error` must not be NULL. */
bool access_grant(int top_fd, const struct ownership *ownership, GError **error);
/* In place of that, for a read-only use: fails if the fsGroup cannot read the top. */
bool access_check(int top_fd, const struct ownership *ownership, GError **error);
/* For a sub-path that names a file. The owner and mode are for a directory, so it gets only the
 * fsGroup. */
bool access_grant_file(int fd, const struct ownership *ownership, GError **error);
