/* What users ask of the restic repository that a secret names, as operations. The `detail` of each
 * result is a json_t, as libexec/backup/order.h describes it. Ending one stops its restic. */
#pragma once

#include "schedule/scheduler.h"

/* At once, on one node. */
#define REPOSITORY_MAX_REQUESTS 16

/* Makes the repository, unless there is one that the secret opens. */
struct operation *repository_request_init(struct scheduler *scheduler, const char *secret_key,
					  int64_t deadline_ms);
struct operation *repository_request_list(struct scheduler *scheduler, const char *secret_key,
					  int64_t deadline_ms);

/* Writes a backup, given by its whole ID, into the volume that a workload is filling. Meanwhile the
 * scheduler's `restores` has the helper. */
struct operation *repository_request_restore(struct scheduler *scheduler, const char *secret_key,
					     const char *id, const char *workload_key,
					     int64_t deadline_ms);
