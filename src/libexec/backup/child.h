/* The programs that berth-backup runs, and its line to berthd. */
#pragma once

#include <jansson.h>

#include "os/spawn.h"

/* Of what a program has printed last. */
#define CHILD_TAIL_BYTES 4096

/* Sends a line, which it takes. If berthd is gone, that shows on the input. */
void answer(json_t *line);
/* Sleeps, and fails if berthd gives up meanwhile. */
bool pause_for(int64_t delay_ms, GError **error);

struct child;

/* Gets each piece of the standard output, and an empty one in every second without any. */
typedef bool child_output_fn(struct child *child, const char *bytes, size_t size_bytes,
			     GError **error);

struct child {
	char *const *arguments;
	char *const *environment;
	const char *directory;
	int input_fd;               /* or SPAWN_NULL */
	child_output_fn *on_output; /* if NULL, that goes to the tail too */
	void *data;
	int64_t deadline_ms; /* on clock_now_ms; on_output may move it */
	int stop_signal;     /* sent to its group before SIGKILL */
	bool outlasts_berthd;

	/* Set by child_run. */
	pid_t pid;
	int status; /* as a shell gives it */
	GString *tail;
	int tail_fd; /* stays open for what it has left running */
};

/* True if it ended by itself, with any status. ERROR_TIMEOUT at the deadline. Call child_clear in
 * either case. */
bool child_run(struct child *child, GError **error);
/* Takes in what its descendants print, until the input ends. */
void child_await_berthd(struct child *child);
void child_clear(struct child *child);
