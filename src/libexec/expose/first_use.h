/* What a container engine needs of a volume that has nothing in it yet. */
#pragma once

#include "libexec/expose/order.h"

/* For a writable use, whose top is at `path`. It may be repeated, and does nothing more unless the
 * exposure is being renewed. */
bool first_use_prepare(const struct exposure *volume, const char *path, GError **error);

/* Removes the note that this left. True if the exposure's directory held nothing else, and is gone
 * too. It touches no volume, so it cannot hang on a server. */
bool first_use_withdraw(const char *directory);

/* For a read-only use. If the top is empty, mounts it at `view` with a placeholder in it, and
 * returns true. Otherwise the caller is to bind it as it is. */
bool first_use_mount_placeholder(const struct exposure *volume, int top_fd, const char *view);
/* Removes what that left in the exposure's directory, once the view is unmounted. */
bool first_use_remove_placeholder(const char *directory, GError **error);

/* For a container that is about to start from this OCI bundle. Whatever goes wrong, it must start.
 */
void first_use_give_image_owners(const char *root, const char *bundle);
