/* The supervisor's planner: what to do next about one process of a group. No I/O and no clock.
 */
#pragma once

#include "supervisor/deployment.h"

/* From SIGTERM to SIGKILL. */
#define STOP_GRACE_MS 10000
#define FIRST_RESTART_MS 100
/* The longest pause before starting again a process that had come up, and one that had not. */
#define LONGEST_RESTART_MS 1000
#define LONGEST_FAILED_RESTART_MS 30000
/* The same for a container that its group is healthy without, for which no work waits. */
#define LONGEST_OPTIONAL_RESTART_MS 300000
/* A process that was up for this long is restarted at once. */
#define STABLE_RUN_MS 10000
#define LONGEST_PROBE_PAUSE_MS 250
#define MOUNT_CHECK_INTERVAL_MS 1000
/* Between looks at the output of a pull. */
#define PULL_PROGRESS_MS 500

enum process_state {
	PROCESS_UNKNOWN, /* an earlier run of the daemon may have left one */
	PROCESS_ABSENT,
	PROCESS_RUNNING,
};

/* What this run of the daemon has seen of a process. */
struct process_facts {
	enum process_state state;
	bool has_leftovers;   /* it has run, and has not been cleaned up after */
	bool came_up;         /* it has been healthy since it started */
	bool failed;          /* the last start ended before it came up */
	bool examined;        /* the owner's probe has passed */
	unsigned int crashes; /* in a row */

	int64_t started_ms;
	int64_t asked_anew_ms;          /* when a request gave it its time to start again, or 0 */
	int64_t least_start_timeout_ms; /* see supervisor_allow_start */
	int64_t probed_ms;
	int64_t restart_ms;    /* when it may be started */
	int64_t leaving_ms;    /* since when it has been on its way out, or 0 */
	int64_t terminated_ms; /* when it was sent SIGTERM, or 0 */
	bool killed;

	bool may_serve_mounts; /* see supervisor_protect_mounts */
	int64_t mounts_checked_ms;

	/* For a process of a pod. */
	bool has_image;
	bool has_helper; /* a pull or its preStop hook is running */
	bool helper_cancelled;
	bool has_run;   /* since it was last cleaned up after */
	bool completed; /* it is an init container, and has ended well */
	bool is_up;     /* its container runs, and something listens on its socket if it has one */
	bool spares_mounts; /* it is held, and no FUSE mount has been found */
	int64_t created_ms; /* when its container was first seen, or 0 */
	int64_t hooked_ms;  /* when its preStop hook was started, or 0 */
};

/* What the store, the owner and the other processes add to that. */
struct process_view {
	const struct process_record *record;
	bool leaving;
	bool preceded;          /* a process that must end first has not */
	bool needs_registering; /* see struct readiness */
	bool registered;
	bool healthy;
	bool partner_lags;    /* a partner is not healthy */
	bool awaits_pod;      /* what starts before it in its pod is not ready */
	bool has_dependents;  /* it holds a network that others are still on */
	bool may_release;     /* it is the first that is held, and all of those have their images */
	bool replaces_mounts; /* it replaces a running process that may serve FUSE mounts */
	bool has_calls;
	int64_t drain_limit_ms;
	int64_t now_ms;
};

enum supervision_step {
	SUPERVISE_NONE,
	SUPERVISE_ADOPT,
	SUPERVISE_PULL,
	SUPERVISE_RELEASE,
	SUPERVISE_START,
	SUPERVISE_PROBE,
	SUPERVISE_REGISTER,
	SUPERVISE_PROMOTE,
	SUPERVISE_ABANDON,
	SUPERVISE_DEREGISTER,
	SUPERVISE_CHECK_MOUNTS,
	SUPERVISE_PRE_STOP,
	SUPERVISE_CANCEL_HELPER,
	SUPERVISE_TERMINATE,
	SUPERVISE_KILL,
	SUPERVISE_CLEAN,
	SUPERVISE_DROP,

	SUPERVISE_AWAIT_PREDECESSOR,
	SUPERVISE_AWAIT_PULL,
	SUPERVISE_AWAIT_POD,
	SUPERVISE_AWAIT_OLD_MOUNTS,
	SUPERVISE_AWAIT_RESTART,
	SUPERVISE_AWAIT_HEALTH,
	SUPERVISE_AWAIT_DRAIN,
	SUPERVISE_AWAIT_MOUNTS,
	SUPERVISE_AWAIT_EXIT,
};

struct supervision_plan {
	enum supervision_step step;
	int64_t until_ms; /* of a wait: when to look again even if nothing happens, or 0 */
};

struct supervision_plan supervision_next(const struct process_facts *facts,
					 const struct process_view *view);
int64_t supervision_start_timeout_ms(const struct process_facts *facts,
				     const struct process_spec *spec);
/* Whether a process that is running has taken too long to come up. */
bool supervision_is_overdue(const struct process_facts *facts, const struct process_spec *spec,
			    int64_t now_ms);

/* Call this before each plan. */
void supervision_note_view(struct process_facts *facts, const struct process_view *view);
void supervision_note_start(struct process_facts *facts, int64_t now_ms);
void supervision_note_exit(struct process_facts *facts, const struct process_spec *spec,
			   int64_t now_ms);
