/* Holds a volume's filesystem still while its image, or the last of it, is copied.
 *
 * A freeze outlives the process that made it. So berth-thaw is started first, in a session of its
 * own, and thaws the filesystem if the driver dies. Should that be killed too, the driver's next
 * run finds a note in the pool. */
#pragma once

#include "drivers/local/filesystem.h"
#include "drivers/local/pool/pool.h"

struct freeze {
	const struct entry *volume;
	struct opened_filesystem opened; /* none if it is mounted nowhere */
	GPid guard;                      /* berth-thaw */
	int guard_fd;
};

/* Leaves *opened as it is if the volume's filesystem is mounted nowhere. */
bool freeze_open_filesystem(const struct entry *volume, struct opened_filesystem *opened,
			    GError **error);

/* The volume's writers wait from now on. After a success, freeze_end must follow. */
bool freeze_begin(const struct entry *volume, struct freeze *freeze, GError **error);
/* Fails if the filesystem did not stay frozen until now. */
bool freeze_end(struct freeze *freeze, GError **error);

/* Thaws what an earlier run left frozen, and logs what it cannot. */
void freeze_recover(struct pool *pool);
