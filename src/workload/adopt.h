/* A root that holds workloads' directories and no store is a kubelet's, or has lost its store. To
 * berthd every mount in it would look like an orphan, so it refuses such a root unless told to
 * adopt it: each directory then becomes a workload that is held until it is released.
 *
 * The order is kept as a file until all those workloads are stored. Otherwise a crash in between
 * would leave a store that knows none of them. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct workloads;

/* Before a store is made. */
bool adopt_check_root(const char *root, bool has_store, bool adopt, GError **error);

/* For workloads.c and its runner. */
bool adopt_if_ordered(struct workloads *workloads, GError **error);
void adopt_note_saved(struct workloads *workloads);
