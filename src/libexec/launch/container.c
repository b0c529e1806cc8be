#include "libexec/launch/container.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_SIGNALLED 128

static int exit_status(int wait_status)
{
	return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status)
				      : EXIT_SIGNALLED + WTERMSIG(wait_status);
}

static pid_t start_engine(char *const *command, const sigset_t *mask)
{
	posix_spawnattr_t attributes;
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, mask);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	pid_t pid;
	errno = posix_spawnp(&pid, command[0], NULL, &attributes, command, environ);
	posix_spawnattr_destroy(&attributes);
	return errno ? -1 : pid;
}

static pid_t read_pid(const char *path)
{
	FILE *file = fopen(path, "re");
	if (!file)
		return -1;
	char text[16] = "";
	pid_t pid = fgets(text, sizeof(text), file) ? (pid_t)strtol(text, NULL, 10) : 0;
	(void)fclose(file);
	errno = ESRCH;
	return pid > 0 ? pid : -1;
}

int container_run(const char *pid_file, char *const *command)
{
	sigset_t awaited, before;
	sigemptyset(&awaited);
	sigaddset(&awaited, SIGCHLD);
	sigaddset(&awaited, SIGTERM);
	sigprocmask(SIG_BLOCK, &awaited, &before);
	/* The monitor becomes our child when it leaves the engine. Until we reap it, its ID cannot
	 * go to another process. */
	if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
		return -1;

	int status;
	pid_t engine = start_engine(command, &before);
	if (engine < 0 || waitpid(engine, &status, 0) < 0)
		return -1;
	if (status != 0)
		return exit_status(status);

	pid_t monitor = read_pid(pid_file);
	while (monitor > 0) {
		pid_t ended = waitpid(-1, &status, WNOHANG);
		if (ended == monitor)
			return exit_status(status);
		if (ended < 0)
			break;
		if (ended == 0 && sigwaitinfo(&awaited, NULL) == SIGTERM)
			kill(monitor, SIGTERM);
	}
	return -1;
}
