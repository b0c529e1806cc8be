/* Learns from the kernel which parts of some block devices are written to, or discarded. A write
 * counts once it has completed. Devices are named by their place in the list that was given. */
#pragma once

#include <sys/types.h>

#include "drivers/local/copy/extents.h"

/* The extents are multiples of this, which is a multiple of any filesystem's block. */
#define WRITE_WATCH_MIN_PIECE_BYTES (64 << 10)

struct write_watch;

/* Fails where the kernel has no tracing, or refuses it to this process. */
struct write_watch *write_watch_new(const dev_t *numbers, size_t count, GError **error);
void write_watch_free(struct write_watch *watch);

/* What has changed since the last call, or since the start; perhaps more, and past the end. */
GArray *write_watch_take(struct write_watch *watch, size_t index);
/* Whether the extents taken so far cover every write until now. The kernel may drop reports, so
 * they prove nothing without this. */
bool write_watch_has_told_all(struct write_watch *watch, size_t index);
