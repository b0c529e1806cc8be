/* The keyed work queue that every runner uses.
 *
 * Adding a key makes the queue call the runner for it, from a later turn of the loop. The runner
 * looks at what is wanted and known, asks its planner, and does one of three things:
 *
 *	work_begin	and later work_end: performs one step. The key then runs again.
 *	work_wait	says what it is waiting for. The key runs again when added or woken.
 *	nothing		the key is settled, and the queue forgets it.
 *
 * A key never runs while its step is in flight. Back-off belongs to the step that failed: a key
 * that is added meanwhile is looked at straight away, and work_begin holds back only that step.
 *
 * What the queue holds is therefore exactly what is not settled, which `berth status` shows. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "loop/loop.h"

#define WORK_FIRST_RETRY_MS 100
#define WORK_LONGEST_RETRY_MS 30000
/* After the second failure in a row that looks like bad credentials: servers lock an account after
 * a few. It doubles up to the longest. */
#define WORK_CREDENTIALS_RETRY_MS (5 * 60 * 1000)
#define WORK_LONGEST_CREDENTIALS_RETRY_MS (60 * 60 * 1000)
/* The start of a hint for a call to a plugin. If the error shows its cause, advice for that cause
 * takes this text's place. */
#define HINT_SEE_PLUGIN "see why in the last error, `berth plugin list` or `berth plugin logs`"
/* A step in flight or a wait that is not routine counts as stalled after this long. */
#define WORK_STALL_MS 5000

struct workqueue;
struct work;

/* Every queue of one daemon, for `berth status` and `berth retry`. */
struct workboard;

typedef void work_fn(struct work *work, void *data);

struct work_step {
	const char *name;    /* such as "NodeStageVolume" */
	const char *subject; /* tells two steps of one name apart, or NULL */
	const char *plugin;  /* who is asked, or NULL */
	const char *topic;   /* waking it cuts the back-off short; NULL means the plugin's name */
	const char *hint;    /* what an operator can do if it keeps failing, or NULL */
	int64_t longest_retry_ms; /* 0 means WORK_LONGEST_RETRY_MS */
};

struct work_wait {
	const char *reason; /* completes "waiting for ..."; with NULL it is not reported */
	const char *plugin; /* or NULL */
	const char *topic;  /* waking it runs the key; NULL means the plugin's name */
	const char *hint;   /* or NULL */
	bool routine;       /* such as queueing for a busy volume: never a stall */
	/* What holds this key back holds back all on its topic: see workqueue_advance_line. The
	 * latest reason is reported for all of them. */
	bool in_line;
};

/* Borrowed until the loop turns. Times are on clock_now_ms. */
struct work_report {
	const char *kind;
	const char *object;
	const char *step;        /* in flight or backing off; else NULL */
	const char *waiting_for; /* or NULL */
	const char *plugin;
	const char *hint;
	const GError *last_error;
	unsigned int failures;
	int64_t since_ms;
	int64_t next_retry_ms; /* 0 if none is due */
	bool stalled;
};

struct workboard *workboard_new(struct loop *loop);
void workboard_free(struct workboard *board);
void workboard_report(struct workboard *board,
		      void (*fn)(const struct work_report *report, void *data), void *data);
/* Forgets every back-off and runs every key again. Returns how many there are. */
unsigned int workboard_retry(struct workboard *board);

/* `kind` is a constant that says what the keys name, such as "volume". */
struct workqueue *workqueue_new(struct workboard *board, const char *kind, work_fn *run,
				void *data);
/* Nothing runs from now on. Steps in flight still end with work_end. */
void workqueue_stop(struct workqueue *queue);
/* No step may be in flight. */
void workqueue_free(struct workqueue *queue);

void workqueue_add(struct workqueue *queue, const char *key);
/* Adds the key and forgets its back-off. */
void workqueue_retry(struct workqueue *queue, const char *key);
/* Retries the keys that wait or back off on a topic, oldest first. */
void workqueue_wake(struct workqueue *queue, const char *topic);
/* Retries only the oldest of them, if there is one. */
bool workqueue_wake_one(struct workqueue *queue, const char *topic);
/* For keys that wait in line. Retries the oldest and, unless that gets back in line, the next, and
 * so on. A change that lets one key through thus costs two runs, however long the line is. */
void workqueue_advance_line(struct workqueue *queue, const char *topic);
bool workqueue_has_waiters(const struct workqueue *queue, const char *topic);
/* Forgets the key now, unless its step is in flight. Not from the key's own runner. */
void workqueue_drop(struct workqueue *queue, const char *key);
unsigned int workqueue_length(const struct workqueue *queue);
/* False if the key is settled. */
bool workqueue_report(const struct workqueue *queue, const char *key, struct work_report *report);

/* The report in a line, completing "waiting for ...". NULL if there is nothing to say. */
char *work_report_describe(const struct work_report *report);

/* These are for the runner. They copy their strings. */
const char *work_key(const struct work *work);
/* What to call the key in reports, if the key itself means little to people. */
void work_set_label(struct work *work, const char *label);
/* False if this step failed a moment ago: the key will run again when it is due. The runner may
 * then try another. If none begins, reports show the one that is due first. */
bool work_begin(struct work *work, const struct work_step *step);
/* Ends the step, at once or from a later turn; `work` lives until then. An error is logged, unless
 * it repeats the last one, and backs the step off. */
void work_end(struct work *work, const GError *error);
/* Like work_end, for an error that repeating cannot cure: the step is reported as failing, and is
 * not due again until the key is retried or its topic is woken. */
void work_park(struct work *work, const GError *error);
/* Does nothing if this run has already left the key backing off. */
void work_wait(struct work *work, const struct work_wait *wait);
/* After work_wait: also run the key once this time has passed, if nothing else does before. */
void work_wake_after(struct work *work, int64_t delay_ms);
