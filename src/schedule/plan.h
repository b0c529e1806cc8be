/* When a schedule's volumes are due, and which go into the next run. Pure.
 *
 * Each volume is judged by its own state, so it does not matter which node ran it last. */
#pragma once

#include "catalog/schedule_record.h"

#define SCHEDULE_LEAST_EVERY_MS 1000
#define SCHEDULE_MOST_EVERY_MS (366 * 24 * 3600 * INT64_C(1000))
#define SCHEDULE_MAX_KEEP 10000
#define SCHEDULE_MAX_NAMED_VOLUMES 1000
#define SCHEDULE_MAX_COMMAND_BYTES 8192

/* One transaction takes them all, and one group can hold them. */
#define RUN_MAX_VOLUMES 60
/* After a failure. It doubles up to the longest, and is never more than the interval. */
#define RUN_FIRST_RETRY_MS 60000
#define RUN_LONGEST_RETRY_MS (60 * 60000)
/* A run is overdue after half an interval, within these bounds. */
#define RUN_LEAST_GRACE_MS 10000
#define RUN_MOST_GRACE_MS (60 * 60000)

/* Checks a spec as it came from a user, sorts its volumes and gives its secret the namespace. */
bool schedule_spec_check(struct schedule_spec *spec, const char *namespace, GError **error);

/* The first of its times that is later than this one. All times here are wall times. */
int64_t schedule_next_ms(const struct schedule *schedule, int64_t after_ms);

/* A volume of a schedule. All is borrowed. */
struct scheduled {
	const struct volume *volume;
	const struct schedule_state *state; /* NULL until its first run */
	const char *node;                   /* that is to run it; NULL if none that is up can */
	bool running;                       /* on a node that is up */

	/* Only if `node` is this one. */
	bool plugin_away;
	bool groups; /* its plugin can cut volumes together */
};

/* From the weakest reason. */
enum due {
	DUE_NO,
	DUE_REQUEST,
	DUE_RETRY,
	DUE_TIME,
};

/* Why the volume should be run now, if it should. *next_ms is when that may change. */
enum due scheduled_due(const struct schedule *schedule, const struct scheduled *one, int64_t now_ms,
		       int64_t *next_ms);
/* When the time that it is waiting for counts as missed. */
int64_t scheduled_overdue_ms(const struct schedule *schedule, const struct scheduled *one);

/* Whether the two are cut in one call. */
bool scheduled_together(const struct schedule *schedule, const struct scheduled *a,
			const struct scheduled *b);

struct run_plan {
	enum due due;       /* the strongest reason of any volume; with DUE_NO there is no run */
	GPtrArray *volumes; /* of struct scheduled, borrowed */
	const char *run;    /* the run that this one retries, or NULL */
	int64_t next_ms;    /* when to look again */
};

/* `all` is an array of struct scheduled, sorted by name. With `retry_now`, no failure is waited
 * out. The caller unrefs the plan's array. */
struct run_plan schedule_plan_run(const struct schedule *schedule, const GArray *all,
				  const char *node, int64_t now_ms, bool retry_now);
