/* Unmounted is not closed. With a bind in another mount namespace, or an open file after a lazy
 * unmount, the mount table is clean while writes go on; and detaching the disk then, or mounting it
 * on another host, corrupts it. Only the block device knows: it cannot be opened exclusively for as
 * long as a filesystem on it lives.
 *
 * So while a volume is mounted we note its device, in a file under <root>/pins that outlives the
 * daemon, and we ask that device before the claim is let go. There is no such check for a
 * filesystem without a block device of its own, or for a raw block volume. */
#pragma once

#include "loop/child.h"

/* For a worker. Notes the device of the filesystem mounted at `path`, if it has one to itself.
 * Returns whether it has, even with an error, which says that the note could not be written. `id`
 * names the volume. */
bool pin_note(const char *root, const char *id, const char *path, GError **error);

/* The error is NULL if the filesystem is closed, and ERROR_BUSY while it is pinned. */
typedef void pin_done_fn(const GError *error, void *data);

/* Forgets the note once the filesystem is closed. done runs exactly once, from a later turn. */
void pin_check(struct loop *loop, struct children *children, const char *root, const char *id,
	       pin_done_fn *done, void *data);
