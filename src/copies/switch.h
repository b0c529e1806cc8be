/* The requests that give a name to a volume: each ends in one transaction. They wait for the
 * volumes to be free, and a timeout says who has them. */
#pragma once

#include "copies/job.h"

/* The `detail` of their results. */
struct switch_outcome {
	char *key;      /* the volume's, by now */
	char *previous; /* the name under which the one that it replaced goes on, or NULL */
};

/* The workload has found nothing in the volume that it is to fill. */
bool copies_note_empty(struct copies_service service, const char *workload_key, GError **error);

/* Releases the workload, and makes the volume that it has filled an ordinary one, in the place of
 * any that it replaces. With `deregister` that volume is forgotten instead, and its data left. */
struct operation *copies_commit(struct copies_service service, const char *workload_key,
				bool deregister, int64_t deadline_ms, GError **error);

/* Restores the snapshot as a new volume, which then takes the place of this one. */
struct operation *copies_revert(struct copies_service service, const char *key,
				const char *snapshot, int64_t deadline_ms);

/* Without `force` it refuses a volume that stopped containers refer to. */
struct operation *copies_rename(struct copies_service service, const char *key, const char *name,
				bool force, int64_t deadline_ms);
