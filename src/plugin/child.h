/* A process in a session of its own, whose life does not depend on the daemon's. It is started
 * through berth-launch, which also keeps its log. */
#pragma once

#include <sys/types.h>

#include "loop/loop.h"
#include "plugin/invocation.h"

struct child;

/* `how` completes "it ...", as in "exited with status 1". The callback may free the child. */
typedef void child_ended_fn(const char *how, void *data);

/* Unless `record` is NULL, the process's identity is in that file before it runs the command. */
struct child *child_spawn(struct loop *loop, const struct invocation *invocation, const char *log,
			  const char *record, child_ended_fn *ended, void *data, GError **error);
/* ERROR_NOT_FOUND says that there certainly is no such process. */
struct child *child_adopt(struct loop *loop, const char *record, child_ended_fn *ended, void *data,
			  GError **error);
/* Leaves the process running. */
void child_free(struct child *child);

pid_t child_pid(const struct child *child);
/* To its whole process group. */
void child_signal(const struct child *child, int signal);

/* Whether the process that listens on a socket has this "NAME=VALUE" in its environment. */
bool listener_has_variable(const char *socket, const char *assignment);
