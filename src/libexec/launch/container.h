/* Stands for a container, so that it can be supervised like any command: this process lasts as long
 * as the container, ends with its status, and passes SIGTERM on. An engine in the foreground would
 * do the same, with some 40 MiB for each container. */
#pragma once

/* `command` starts the container and returns, leaving a monitor whose ID is in `pid_file`. Returns
 * the status to exit with, or -1 with errno set. */
int container_run(const char *pid_file, char *const *command);
