/* What users ask of schedules, as operations: see store/operation.h. */
#pragma once

#include "schedule/scheduler.h"

#define SCHEDULES_MAX 1000
/* For which `schedule run` waits while no node has taken a volume. */
#define REQUEST_PATIENCE_MS (5 * 60 * 1000)

const struct schedule *schedule_find(const struct catalog *catalog, const char *key,
				     GError **error);

/* Whether schedule_put would store this, or find it stored. The spec has passed
 * schedule_spec_check. Without `replace`, a schedule that has other settings is a conflict. */
bool schedule_check_put(const struct catalog *catalog, const char *namespace, const char *name,
			const struct schedule_spec *spec, bool replace, GError **error);
/* The spec is copied. This node may run its commands from then on. */
struct operation *schedule_put(struct scheduler *scheduler, const char *namespace, const char *name,
			       const struct schedule_spec *spec, bool replace, int64_t deadline_ms);
/* Its copies stay. */
struct operation *schedule_delete(struct scheduler *scheduler, const char *key,
				  int64_t deadline_ms);

/* Has each of its volumes copied as of a later instant than this, on whichever node, and waits. If
 * it ends early, so do the runs that were begun for it alone. */
struct operation *schedule_request_run(struct scheduler *scheduler, const char *key,
				       int64_t deadline_ms);
