/* Faithful copies of a file or a tree: owners, modes, times, extended attributes, hard links,
 * special files and holes. Data is shared with the original where the filesystem can do that.
 * `to` must not exist. A copy gives up with ERROR_UNAVAILABLE once *abandon is set. */
#pragma once

#include <glib.h>
#include <stdatomic.h>
#include <stdbool.h>

#define COPY_MAX_ATTEMPTS 3

/* For a source that nothing writes to. */
bool copy_still(const char *from, const char *to, const atomic_bool *abandon, GError **error);

/* For one that may be in use. The copy shows one instant: it counts only if nothing changed while
 * it was being made. A source that never rests is ERROR_BUSY. */
bool copy_live(const char *from, const char *to, const atomic_bool *abandon, GError **error);

/* Makes a copy durable. */
bool copy_sync(const char *path, GError **error);
