/* Takes the steps that mount/plan.h names. Each of these is called with its step begun, and ends
 * it once the outcome has been noted. `target` is NULL for a step on the staging. */
#pragma once

#include "mount/state.h"

/* The queue's runner. */
void mount_run(struct work *work, void *mounter);

/* Stage, publish and their inverses, with or without the plugin: call.c. */
void mount_call(struct mounter *mounter, struct work *work, enum mount_step step,
		struct node_volume *volume, struct target *target);

/* Compares the facts with the kernel: inspect.c. */
void mount_inspect(struct mounter *mounter, struct work *work, struct node_volume *volume);
