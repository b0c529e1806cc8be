/* An acquire that also gets consistent copies to read, or a new volume to fill. */
#pragma once

#include "copies/job.h"

/* Of a volume, or else of a snapshot. */
struct copy_want {
	char *volume;
	char *snapshot;
	char *mount_path; /* or NULL */
};

/* A new volume with this name, or else one that is to take the place of another. */
struct fill_want {
	char *name;
	char *replaces;
	json_t *spec; /* as in the request that creates a volume; or NULL */
};

struct copy_wants {
	GPtrArray *copies; /* of struct copy_want */
	struct fill_want *fill;
};

extern const struct schema copy_wants_schema;

/* As workload_acquire_checked. After its own volumes the workload has one for each copy, read-only;
 * then the volume that `fill` replaces, read-only; and last the one to fill. The wants are checked
 * and copied. */
struct operation *copies_acquire(struct copies_service service,
				 const struct acquire_request *request,
				 const struct copy_wants *wants, GError **error);

/* Whether a snapshot of the volume shows one instant even while it is being written to. The error
 * says what would work instead. */
bool copies_check_consistent(struct copies_service service, const struct volume *volume,
			     GError **error);
