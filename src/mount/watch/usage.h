/* How full and how well the volumes on this node are, as their plugins see it. A volume is measured
 * only when somebody asks, as a step of its own, so the call overlaps no other on that volume. */
#pragma once

#include "mount/mounter.h"

#define USAGE_MAX_CALLS 16
/* It bounds how long a measurement can delay a release. */
#define USAGE_CALL_TIMEOUT_MS 5000
/* Operations of this kind, with the key "", are notified as measurements end. */
#define USAGE_KIND "usage"

struct measurement {
	int64_t wall_ms;
	struct csi_stats stats;
	char *error;         /* why the last try failed, or NULL; the rest is then from before */
	bool own_filesystem; /* the volume is mounted from a disk of its own */
};

/* Does nothing unless the volume is mounted here and otherwise at rest. */
void usage_measure(struct mounter *mounter, const struct volume *record);
/* Given NULL, whether any volume is. */
bool usage_is_being_measured(const struct mounter *mounter, const struct volume *record);
/* The latest since the volume was mounted, borrowed until the loop turns; or NULL. */
const struct measurement *usage_of(const struct mounter *mounter, const struct volume *record);

/* Why a mount of it on this node is unhealthy, likewise; or NULL. */
const char *usage_unhealthy_reason(const struct mounter *mounter, const struct volume *record);

/* For a worker, before an unpublish: what the kernel says of a filesystem on a disk of its own,
 * which it knows without asking the disk. NULL if it does not say. */
struct measurement *usage_read_filesystem(const char *path);
/* Before a claim leaves the record: notes who had the volume, and how full it was last seen. */
void usage_note_last_use(struct volume *record, const char *uid,
			 const struct measurement *measured);

void measurement_free(struct measurement *measurement);
