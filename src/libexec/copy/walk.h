/* A directory tree, or a block device or its image, as a source. */
#pragma once

#include "libexec/copy/entry.h"

/* Gives the sink every entry, a directory before what it holds, and then finishes it. A file that
 * changes while it is read is an error, and so is meeting the directory `avoided`, which may be
 * NULL. */
bool walk(int fd, struct sink *sink, const struct stat *avoided, GError **error);

/* About how many bytes that would give. */
int64_t walk_measure(int fd);
