/* The runner for schedules. Every node has one, and each runs the volumes that schedule/survey.h
 * gives it. All of them report a schedule that has failed or is overdue as a stall. */
#pragma once

#include "schedule/run.h"

/* On one node. Others wait their turn. */
#define SCHEDULER_MAX_RUNS 8
/* Timers do not follow the wall clock, so a change of it is noticed within this time. */
#define SCHEDULER_LONGEST_SLEEP_MS 30000

struct scheduler {
	struct copies_service service;
	struct catalog *catalog;
	struct helpers *helpers;
	GHashTable *restores; /* from a workload's key to its helper: see schedule/repository.h */
	unsigned int repository_requests;

	/* The rest is its own. */
	struct workqueue *queue;
	struct workqueue *stalls;
	GHashTable *entries; /* by the schedule's key */
	unsigned int runs;
	struct timer *review;
	GPtrArray *settlers; /* of helpers, for commands that the last daemon owed */
	GPtrArray *subscriptions;
};

struct scheduler *scheduler_new(struct copies_service service);
void scheduler_stop(struct scheduler *scheduler);
void scheduler_free(struct scheduler *scheduler);

/* This node's run of the schedule, or NULL. */
const struct run *scheduler_run(const struct scheduler *scheduler, const char *key);
