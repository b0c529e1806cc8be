/* What holds between the objects of one manifest. Both functions pass over skipped objects. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Drops the later copies of an object, as the files of one vendor often repeat each other. Copies
 * that differ are an error. */
bool order_drop_repeats(GPtrArray *objects, GError **error);

/* Sorts by kind, then by need, and otherwise keeps the order of the files. It drops the needs that
 * these objects meet. Two objects for one path, or needs that form a circle, are an error. */
bool order_sort(GPtrArray *objects, GError **error);
