/* Takes the steps that mount/plan.h names. Each of these is called with its step begun, and ends
 * it once the outcome has been noted. `target` is NULL for a step on the staging. */
#pragma once

#include "mount/state.h"

/* The queue's runner. Its data is the mounter. */
void mount_run(struct work *work, void *data);

/* Stage, publish and their inverses, with or without the plugin: call.c. */
void mount_call(struct mounter *mounter, struct work *work, enum mount_step step,
		struct node_volume *volume, struct target *target);

/* Compares the facts with the kernel: inspect.c. */
void mount_inspect(struct mounter *mounter, struct work *work, struct node_volume *volume);

/* NodeExpandVolume, and the write of its outcome: expansion.c. */
void mount_expand(struct mounter *mounter, struct work *work, const struct target *target);
void mount_report_expansion(struct mounter *mounter, struct work *work, struct node_volume *volume);

/* If somebody has asked for the volume's usage, begins a step of its own for that: usage.c. */
bool mount_try_measure(struct mounter *mounter, struct work *work,
		       const struct node_volume *volume);
