/* What the operations of this folder share. Each is made of other operations, run one at a time,
 * and keeps a holder alive while it lasts (volume/temporary/holders.h). Whatever it has made or
 * reserved belongs to that holder, so there is nothing to undo, however it ends. */
#pragma once

#include "volume/service.h"
#include "workload/workloads.h"

/* Without a deadline, a job gives up after this long in which no driver was at work for it. */
#define JOB_PATIENCE_MS (5 * 60 * 1000)

struct copies_service {
	const struct volume_service *volumes;
	struct workloads *workloads;
};

struct job {
	struct copies_service service;
	struct catalog *catalog;
	char *namespace;
	struct holder_ref holder; /* it has no UID until job_keep */
	struct operation *operation;

	struct operation *part; /* the one that is running, or NULL */
	GError *part_error;
	bool part_changed;

	const char *kind;
	char *key;
	GPtrArray *subscriptions;
	struct timer *patience; /* NULL if there is a deadline */
	bool out_of_patience;
};

/* `job` is the first member of the operation's state. The type's `undo` is job_undo, and its `free`
 * calls job_clear. It looks again whenever any volume, snapshot or workload changes. */
struct operation *job_start(struct job *job, struct copies_service service, const char *kind,
			    const char *key, int64_t deadline_ms,
			    const struct operation_type *type);
bool job_undo(struct operation *operation, void *job);
void job_clear(struct job *job);

/* A NULL UID gives a new one. */
void job_keep(struct job *job, const char *workload, const char *uid);

/* Starts following the part, which has no deadline of its own. Returns false. */
bool job_run_part(struct job *job, struct operation *part);
/* Passes on the error of a part that has failed. */
bool job_check_part(struct job *job, GError **error);

/* As operation_wait, until patience runs out. */
bool job_wait(struct job *job, const char *waiting_for, GError **error);

const struct volume *job_volume(const struct job *job, const char *name);
/* As volume_find_ready, for one that is not temporary. */
const struct volume *job_find_lasting(const struct job *job, const char *name, GError **error);

/* These are true once it is so. Until then they take the next step or wait, as `advance` does. */

/* The holder has a volume of this name, made with this spec, that is ready. */
bool job_make_volume(struct job *job, const char *name, const struct volume_spec *spec,
		     const struct filling *filling, GError **error);
/* The holder has a snapshot of this name that is ready. */
bool job_make_snapshot(struct job *job, const char *name, const char *volume, GError **error);
/* The volume admits no new writer. */
bool job_reserve(struct job *job, const struct volume *volume, GError **error);
/* Nothing has the volume. */
bool job_await_free(struct job *job, const struct volume *volume, GError **error);
