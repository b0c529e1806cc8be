/* What the runner does for a process of a pod, beyond what it does for any. */
#pragma once

#include "supervisor/state.h"

/* Adds what the rest of its group means for it. */
void container_fill_view(const struct process *process, const struct deployment *deployment,
			 struct process_view *view);
/* Of an init container: whether it has done its work for this start of the pod. */
bool container_is_done(const struct process *process);
/* Before each plan: finds out whether it is up. See struct process_facts. */
void container_look(struct process *process, const struct process_spec *spec);
/* It is not running, or no longer. */
void container_note_absence(struct process *process);

/* `around` has what the owner adds. The caller clears the invocation, also after an error. */
bool container_prepare(struct process *process, const struct launch_env *around,
		       struct invocation *invocation, GError **error);
/* Gives a running container the present values in its files, as far as that works. */
void container_update_files(struct process *process);
/* Removes what the pod shares, if this is the last of its processes. */
void container_leave_pod(const struct process *process);

/* The steps SUPERVISE_PULL and SUPERVISE_PRE_STOP, in helpers.c. Each starts the process's helper.
 */
void container_pull(struct process *process, const struct process_spec *spec);
void container_pre_stop(struct process *process, const struct process_spec *spec);
/* The image that a container with PULL_ALWAYS keeps to, or NULL. The caller frees it. */
char *container_image_id(const struct process *process);
/* Completes "waiting for ...". The caller frees it. */
char *container_describe_pull(const struct process *process, const struct process_spec *spec);
/* Kills the helper, if there is one. */
void container_cancel_helper(struct process *process);
