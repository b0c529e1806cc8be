/* On btrfs a directory volume is a subvolume, which the kernel copies as of one instant. Nothing
 * records that: a plain directory, from an earlier release or another disk, works as anywhere.
 * file_tree_remove removes either.
 *
 * After a failure `path` or `to` does not exist, and the caller does without. */
#pragma once

#include "drivers/local/pool/pool.h"

bool subvolume_create(const struct pool *pool, const char *path);
/* Fails unless `from` is a subvolume with no other subvolume and no mount in it. */
bool subvolume_copy(const struct pool *pool, const char *from, const char *to);
