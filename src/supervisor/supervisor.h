/* Runs named groups of processes: starts them, restarts them with back-off, replaces them when
 * their spec changes, keeps their logs, and adopts those that an earlier run of the daemon left.
 * Stopping the supervisor stops none. What they are for is its owner's business: see owner.h. */
#pragma once

#include "loop/daemon_context.h"
#include "supervisor/owner.h"

struct supervisor;

/* Runs exactly once, from a later turn, when the change is stored. May be NULL. */
typedef void supervisor_done_fn(bool changed, const GError *error, void *data);

/* The data of the secret "NAMESPACE/NAME", as a strmap that the caller frees. After an error the
 * start is tried again, at once on supervisor_secrets_changed. */
typedef bool secret_lookup_fn(const char *key, GHashTable **values, void *data, GError **error);

/* Values to blank in every log, beyond those that its process is known to have been given. The
 * caller frees them. */
typedef char **secret_list_fn(void *data);

/* Nothing is started before the loop turns, so set the hooks first. The owner is borrowed. */
struct supervisor *supervisor_new(struct daemon_context *context, struct tables *tables,
				  const struct supervisor_owner *owner, void *data,
				  const char *cdi_directory, GError **error);
void supervisor_stop(struct supervisor *supervisor);
void supervisor_free(struct supervisor *supervisor);

void supervisor_set_secret_lookup(struct supervisor *supervisor, secret_lookup_fn *secrets,
				  secret_lookup_fn *config_maps, void *data);
void supervisor_set_secret_list(struct supervisor *supervisor, secret_list_fn *fn, void *data);
/* Or config maps. Pods that use a changed value are replaced a moment later. */
void supervisor_secrets_changed(struct supervisor *supervisor);
/* Blanks these values in the logs of the group's processes. Call it before they get them. */
void supervisor_learn_secrets(struct supervisor *supervisor, const char *name, char *const *values);

/* Queues every process of the group, and notifies its operations. */
void supervisor_look_again(struct supervisor *supervisor, const char *name);
void supervisor_look_at_all(struct supervisor *supervisor);

/* The name of a group that uses the secret "NAMESPACE/NAME", borrowed, or NULL. */
const char *supervisor_secret_user(const struct supervisor *supervisor, const char *key);
const char *supervisor_config_map_user(const struct supervisor *supervisor, const char *key);

enum apply_flags {
	APPLY_EXCLUSIVE = 1 << 0, /* the group's processes in other roles go */
	APPLY_BUILTIN = 1 << 1, /* one of berth's own programs, which only the daemon may change */
	APPLY_FORCE = 1 << 2,   /* new pods do not wait for the FUSE mounts of the old */
};

/* Stores that `name` is to run as `specs`, of struct process_spec, which it copies. done runs when
 * that is stored; supervisor_progress tells the rest. Pods (pod/records.h) are always exclusive. */
void supervisor_apply(struct supervisor *supervisor, const char *name, const GPtrArray *specs,
		      unsigned int flags, supervisor_done_fn *done, void *data);
/* Replaces each process by a new one with the same spec. */
void supervisor_restart(struct supervisor *supervisor, const char *name, unsigned int flags,
			supervisor_done_fn *done, void *data);
/* Gives the group's present pods at least this long to become healthy. It is not stored, since a
 * pod whose spec changed would be replaced. */
void supervisor_allow_start(struct supervisor *supervisor, const char *name, int64_t timeout_ms);
/* Whether supervisor_apply, or with NULL specs supervisor_restart, would stop a running process
 * that serves mounts and is not on its way out already. */
bool supervisor_would_stop_mounts(const struct supervisor *supervisor, const char *name,
				  const GPtrArray *specs, unsigned int flags);
/* The name of the group's volume that a workload holds at this path, borrowed, or NULL. */
typedef const char *served_volume_fn(const char *name, const char *path, void *data);
void supervisor_set_volume_lookup(struct supervisor *supervisor, served_volume_fn *volume_at,
				  void *data);
/* For this run only: once replaced, the group's present processes are not stopped under a workload
 * whose FUSE mount they may serve. supervisor_remove lifts that too. */
void supervisor_protect_mounts(struct supervisor *supervisor, const char *name, bool protect);
/* Stops for good the process with this instance ID, or all of them if it is NULL. */
void supervisor_remove(struct supervisor *supervisor, const char *name, const char *id,
		       supervisor_done_fn *done, void *data);

/* NULL if the group is not supervised. */
const struct deployment *supervisor_deployment(const struct supervisor *supervisor,
					       const char *name);

/* Borrowed until the loop turns. */
struct process_report {
	int64_t pid; /* 0 if it is not running */
	bool healthy;
	int64_t restarts;
	const char *last_exit;
	const char *serves_as; /* see struct readiness */
};

struct process_report supervisor_report(const struct supervisor *supervisor, const char *id);
/* The end of that process's output, as lines of raw bytes with "***" for secrets. The caller frees
 * them. */
char **supervisor_log(const struct supervisor *supervisor, const char *id, size_t max_lines);

enum supervision_progress {
	SUPERVISION_WORKING,
	SUPERVISION_SETTLED, /* every process that should run is healthy, and no other is left */
	SUPERVISION_FAILED,  /* a new process did not come up */
};

/* Unless settled, *why says what is awaited or what failed; the caller frees it. */
enum supervision_progress supervisor_progress(const struct supervisor *supervisor, const char *name,
					      char **why);
