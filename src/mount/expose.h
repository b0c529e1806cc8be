/* What berth itself adds once a plugin has published a volume: a bind at a path of the user's
 * choosing. Both steps can be repeated, and may be cut short at any point. */
#pragma once

#include "mount/state.h"

/* An error of the kind ERROR_REFUSED tells a waiting user no. Any error is retried. */
typedef void expose_done_fn(const GError *error, void *data);

bool expose_is_needed(const struct mount_intent *intent);

/* The target has an intent. done runs exactly once, from a later turn. */
void expose_start(struct mounter *mounter, const struct target *target, expose_done_fn *done,
		  void *data);
void withdraw_start(struct mounter *mounter, const struct target *target, expose_done_fn *done,
		    void *data);
