/* What the supervisor asks of whoever it runs processes for. The supervisor knows how to keep a
 * process running, and its owner knows what the process is for: when it is ready, what it needs
 * around it, and who must hear of it.
 *
 * Every hook may be NULL. With none, a process is ready as soon as it runs. */
#pragma once

#include "store/table.h"
#include "supervisor/deployment.h"

/* Valid from `attach` until `detach`. */
struct process;

struct readiness {
	bool healthy;
	/* The owner has to ask the process what it is (`probe`), and then register it (`enter`). */
	bool needs_registering;
	bool registered;
	bool has_calls; /* its stop waits for these, for drain_limit_ms at most */
	int64_t drain_limit_ms;
	const char *awaited;   /* completes "waiting for ...", while it is not healthy */
	const char *serves_as; /* the name that its users know it by, or NULL */
};

/* What a process needs around it, beyond its spec. The supervisor frees it. */
struct launch_extras {
	GHashTable *env;   /* a strmap; these also expand as $(NAME) in arguments */
	GPtrArray *mounts; /* of struct image_mount, through schema_list_add; used with an image */
};

struct process_end {
	bool fails_trial;   /* it is new and was never ready, or is optional and keeps ending */
	const char *output; /* the start and the end of what it printed */
};

struct supervisor_owner {
	/* What a group is called in messages, events and commands, as in `berth NOUN logs NAME`.
	 * It is also the kind of the operations that are notified of a group. */
	const char *noun;
	struct table_spec table; /* of deployment_schema */
	const char *socket_name; /* a file of the instance directory that each start removes */
	const char *root_alias;  /* where an image also sees the root, or NULL */
	struct process_rules rules;

	/* These get the `data` of supervisor_new. */

	/* Before the candidates, of struct process_record, are stored. It may change their specs.
	 */
	bool (*check)(const char *name, GPtrArray *candidates, bool builtin, void *data,
		      GError **error);
	/* After each change of a group, and for each stored one at the start. NULL if it is gone.
	 */
	void (*changed)(const char *name, const struct deployment *deployment, void *data);
	/* Before that outcome is stored, so it may come again after a crash. */
	void (*trial_ends)(const char *name, bool is_promoted, void *data);
	/* Returns the `state` that the hooks below get. */
	void *(*attach)(struct process *process, void *data);

	void (*detach)(void *state);
	/* Call supervisor_look_again when the answer may have changed. */
	struct readiness (*readiness)(const void *state, const struct process_spec *spec);
	/* At each look at a process that runs and is not healthy. */
	void (*unready)(void *state, const struct process_spec *spec);
	/* Before each start. After an error the start is tried again. */
	bool (*equip)(void *state, const struct process_spec *spec, struct launch_extras *extras,
		      GError **error);
	void (*ended)(void *state);
	/* It has ended unasked. True if `equip` will now give it more, so that it starts again as
	 * if for the first time. */
	bool (*equip_more)(void *state, const struct process_spec *spec,
			   const struct process_end *end);

	/* Steps, for a process that needs registering. The first ends with process_end_probe, and
	 * the others with process_end_step. */
	void (*probe)(void *state, const struct process_spec *spec);
	void (*enter)(void *state);
	void (*leave)(void *state);
};

const char *process_group(const struct process *process);
const char *process_instance_id(const struct process *process);
const char *process_socket(const struct process *process);
const char *process_credentials_directory(const struct process *process);
bool process_is_running(const struct process *process);
/* The text with "***" for the secrets that the process has been given. The caller frees it. */
char *process_blank_secrets(const struct process *process, const char *text);

/* `silence` says why the process is not ready to be registered, or is NULL if it is. */
void process_end_probe(struct process *process, const char *silence);
void process_end_step(struct process *process, const GError *error);
