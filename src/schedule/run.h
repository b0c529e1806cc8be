/* One run of a schedule on this node, for up to RUN_MAX_VOLUMES of its volumes. */
#pragma once

#include "schedule/cut.h"
#include "schedule/plan.h"

/* For the deletion of old snapshots, and of temporary ones. Both then go on by themselves. */
#define RUN_DELETION_WAIT_MS 30000
#define RUN_TIDY_WAIT_MS 10000

struct run;

/* Of `context`, the first five members are taken. Nothing happens until run_advance. */
struct run *run_new(const struct run_context *context, const struct schedule *schedule,
		    const struct run_plan *plan);
/* Whatever it is doing ends. The command after the cut is still run. */
void run_free(struct run *run);

/* Adds to the transaction that this node takes its volumes. */
void run_write_start(const struct run *run, struct txn *txn);
/* Takes the next steps. True once only run_write_end is left. */
bool run_advance(struct run *run);
/* Adds its outcome, for the volumes that it still has. */
void run_write_end(const struct run *run, struct txn *txn);
/* Tells of that outcome in events. */
void run_announce(const struct run *run);

/* Whether it has lost its purpose, given the schedule as it is now, which may be NULL. */
bool run_is_unwanted(const struct run *run, const struct schedule *schedule);
/* Has it end early. Its volumes are left as due as they were. */
void run_cancel(struct run *run);

/* Completes "waiting for ...". */
char *run_describe(const struct run *run);
/* The helper that is moving data, or NULL. */
const struct helper *run_transfer(const struct run *run);
