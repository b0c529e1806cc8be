/* Copies the contents of a volume or a snapshot as of one instant.
 *
 *	a snapshot		never changes
 *	a filesystem volume	is frozen for the end of its copy (precopy.h)
 *	a btrfs subvolume	is copied by the kernel at once
 *	any other volume	cannot be held, so the copy counts only if nothing changed
 */
#pragma once

#include "drivers/local/pool/pool.h"

#define CAPTURE_MAX_ATTEMPTS 3

/* Makes `to` for the entry that `record` describes. A source that never rests is ERROR_BUSY.
 * The record of a volume's copy gets the instant as its time of creation. */
bool capture(const struct entry *source, const char *to, struct record *record, GError **error);

struct capture_job {
	const struct entry *source; /* a volume */
	const char *to;
	struct record *record;
};

/* The same for several volumes, all as of one instant. */
bool capture_together(const struct capture_job *jobs, size_t count, GError **error);
