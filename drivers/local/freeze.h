/* Holds a volume's filesystem still while its image is copied. A freeze outlives the process that
 * made it, so it is noted in the pool first, and the next run of the driver undoes it. */
#pragma once

#include "drivers/local/pool.h"

/* Copies the image of a filesystem volume as of one instant. Its writers wait meanwhile. */
bool freeze_and_copy(const struct entry *volume, const char *to, GError **error);

/* Thaws what an earlier run left frozen, and logs what it cannot. */
void freeze_recover(struct pool *pool);
