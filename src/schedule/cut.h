/* One instant's copy of one volume, or of a group: its snapshots, and with restic their upload. It
 * is a part of a run (schedule/run.h), which calls these functions whenever something has happened.
 */
#pragma once

#include "catalog/schedule.h"
#include "copies/job.h"
#include "schedule/helper.h"

/* For a driver that fails or is away. The run's first command may be holding a database up. */
#define CUT_PATIENCE_MS 30000
/* For one that is at work, or has yet to make the snapshots usable. */
#define CUT_TIMEOUT_MS (24 * 3600 * INT64_C(1000))

/* What the cuts of a run share. */
struct run_context {
	struct copies_service service;
	struct helpers *helpers;
	loop_fn *changed; /* only queues the run */
	void *data;
	/* Not once this node has made a backup: a repository that is missing then is on a disk that
	 * is not mounted. */
	bool may_init;

	struct schedule *schedule; /* as it was when the run began */
	char *run;
	int64_t serial;           /* for the marks of its snapshots */
	struct holder_ref holder; /* of snapshots that are only made to be uploaded */
};

struct cut_volume {
	struct volume *volume; /* as it was when the run began */
	char *snapshot;        /* its name, once that has been asked for */
	char *snapshot_uid;
	char *workload; /* the key of the one that has mounted it, or NULL */
	char *copy;     /* what is to be recorded as its last good copy */
};

struct cut {
	struct run_context *context;
	char *id;
	GPtrArray *volumes; /* of struct cut_volume */
	int64_t taken_ms;
	GError *error;

	/* The rest is its own. */
	bool begun;
	bool held;   /* its driver cannot cut a busy volume, so the volume is kept from writers */
	bool usable; /* its snapshots are ready */
	struct operation *snapshotting;
	int64_t at_work_ms; /* when its driver was last seen to be */
	guint uploaded;
	struct helper *helper; /* holds the workload by which a volume is mounted */
	struct operation *mounting;
	bool ordered;
};

struct cut *cut_new(struct run_context *context);
void cut_add(struct cut *cut, const struct volume *volume);
void cut_free(struct cut *cut);

/* Ends what it is doing. The first error counts. */
void cut_fail(struct cut *cut, const GError *error);

/* Each is true once it is so, or the cut has failed. */

/* Its contents are fixed, and the volumes' users may go on. */
bool cut_fix(struct cut *cut);
/* Its copies are safe. */
bool cut_finish(struct cut *cut);

/* Whether its workloads and its temporary snapshots are gone. */
bool cut_is_tidy(const struct cut *cut);

/* Completes "waiting for ...". */
char *cut_describe(const struct cut *cut);
