/* The place where `berth run` binds a volume. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Makes sure that the path is a directory, or for a block volume a file. Where the caller may not
 * write, it is made in this mount namespace only. That may change the current directory. */
bool target_make(const char *path, bool is_file, GError **error);
