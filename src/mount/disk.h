/* The directories and records around a mount. These block on the root's disk, so they are for
 * workers; but none of them looks inside a mount, so none can hang on a volume's server.
 *
 * Nothing is removed but our own files and empty directories. Whatever else is in the way is moved
 * to <root>/set-aside, since it may be data that was written while a mount was missing. */
#pragma once

#include "mount/layout.h"
#include "mount/plan.h"
#include "mount/reclaimer.h"

#define SET_ASIDE_DIRECTORY "set-aside"
#define RECORD_MAX_BYTES 65536

/* Makes what the plugin expects to find, and writes the record, which is a strmap. */
bool disk_prepare(const char *root, const struct place *place, GHashTable *record, GError **error);

/* Clears a target that is not mounted. Some drivers refuse to publish on one that exists, and some
 * empty it when they unpublish. */
bool disk_clear_bare_target(const char *root, const struct place *place, GError **error);

/* Is anything of the volume at this place? */
enum fact disk_look(const char *root, const struct place *place);

/* For a forced release: a block target that is a device node or a link has nothing to unmount. */
void disk_remove_device_name(const char *root, const struct place *place);

/* Is the target merely the bare staging directory, bound? Writes would go to the root's disk. */
bool disk_target_is_bare_staging(const char *root, const struct place *target,
				 const struct place *staging);

/* Opens what disk_tidy is about to remove. Takes a NULL hold. */
void disk_hold(const char *root, const struct place *place, struct hold *hold);

/* Removes all that disk_prepare made and the plugin left. Nothing may be mounted. */
bool disk_tidy(const char *root, const struct place *place, GError **error);

/* Removes `directory` and its parents, as far as they are empty and belong to one workload. */
void disk_prune(const char *root, const char *directory);

/* The record as a strmap, or NULL if it is missing or unreadable. */
GHashTable *disk_read_record(const char *root, const struct place *place);
