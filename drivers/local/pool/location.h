/* A note, kept outside the pool, of what a driver last found at its data directory. Without it a
 * disk that is not mounted would look like a new pool: volumes would be missing, and new ones would
 * be made under the mount point, and vanish when the disk comes back.
 *
 * A pool is known by the UUID in its file `id`. */
#pragma once

#include "drivers/local/pool/pool.h"

/* Where the note about a data directory is. The caller frees it. */
char *location_path(const char *note_directory, const char *data_directory);

/* Fails, with the cure, unless the directory has the pool that the note tells of, or nothing is
 * lost by starting another there. It changes nothing. */
bool location_check(const char *note_path, const char *data_directory, GError **error);

/* Brings the note up to date, after a start and after an entry has come or gone. It logs a failure,
 * which must not keep a full disk from being cleared. */
void location_update(struct pool *pool);
