/* The records of schedules. No I/O. */
#pragma once

#include "catalog/volume.h"

/* What a user says. */
struct schedule_spec {
	char **volumes; /* in the schedule's namespace, sorted */
	char *selector;
	int64_t every_ms;
	char *at;        /* "HH:MM", or NULL */
	char *time_zone; /* of that; NULL means UTC */
	int64_t keep;
	char *restic; /* the key of a secret; NULL keeps snapshots instead */
	char *before; /* for sh, or NULL; likewise the next */
	char *after;
	bool separately; /* its volumes have nothing to do with each other */
};

struct schedule {
	char *namespace;
	char *name;
	char *uid;
	int64_t created_ms;
	struct schedule_spec spec;

	/* `schedule run` raises the first, and sets the second to it when it stops waiting. */
	int64_t requests;
	int64_t requests_ended;
};

/* How one volume has fared under one schedule. Its key is "namespace/schedule/volume". A node takes
 * the volume for a run by writing this, so no two nodes run it at once. */
struct schedule_state {
	char *schedule_uid;
	char *volume_uid;

	/* Of the latest attempt. */
	char *node;
	char *run; /* a retry keeps that of the attempt that failed */
	bool running;
	int64_t started_ms;
	int64_t ended_ms;
	int64_t request; /* the schedule's `requests` when the last one that ended began */
	int64_t failures;
	char *error;
	char *output; /* of the user's command that failed */

	/* The last good copy. */
	char *copy; /* a snapshot's name, or a backup's ID */
	bool copy_is_backup;
	int64_t copy_ms; /* the instant that it shows */
	char *cut;       /* the same for volumes that were cut at one instant */
};

extern const struct schema schedule_spec_schema;
extern const struct schema schedule_schema;
extern const struct schema schedule_state_schema;

typedef struct schedule schedule_record;
void schedule_free(struct schedule *schedule);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(schedule_record, schedule_free)

typedef struct schedule_state schedule_state_record;
void schedule_state_free(struct schedule_state *state);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(schedule_state_record, schedule_state_free)

char *schedule_state_key(const struct schedule *schedule, const char *volume);
