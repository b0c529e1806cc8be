/* berth-launch LOG COMMAND...: how berthd starts a driver.
 *
 * Standard input is a socket to berthd. Nothing happens until a byte comes, which berthd sends once
 * it has written down this process's identity; so no driver ever runs that a later berthd could not
 * find. Then this process becomes COMMAND.
 *
 * The driver's output goes through a pipe to a logger, `berth-launch --log LOG`, which does not
 * depend on berthd and lasts as long as any writer does, such as a FUSE server that the driver
 * left. The logger keeps the socket open, so its end tells berthd that the log is complete.
 *
 * For an image, COMMAND is `berth-launch --container PID_FILE ENGINE...`: see container.h. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libexec/launch/container.h"
#include "libexec/launch/logger.h"

#define NAME "berth-launch"
#define EXIT_USAGE 2
#define EXIT_NOT_LAUNCHED 125
#define EXIT_NOT_RUNNABLE 126
#define EXIT_NOT_FOUND 127

static _Noreturn void become_logger(char *log, int input)
{
	setsid();
	dup2(STDIN_FILENO, STDOUT_FILENO);
	dup2(input, STDIN_FILENO);
	/* Were the logger to go first, the driver would die of SIGPIPE. */
	(void)signal(SIGTERM, SIG_IGN);
	(void)signal(SIGXFSZ, SIG_IGN);
	/* A new image sheds the driver's arguments and its environment, which may hold secrets. */
	execve("/proc/self/exe", (char *[]){NAME, "--log", log, NULL}, (char *[]){NULL});
	logger_run(log);
	_exit(0);
}

/* The logger is a grandchild, since a driver may wait for all of its children. */
static bool start_logger(char *log, int input)
{
	pid_t child = fork();
	if (child == 0) {
		pid_t grandchild = fork();
		if (grandchild == 0)
			become_logger(log, input);
		_exit(grandchild < 0);
	}
	int status = 0;
	return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static bool redirect_output(char *log)
{
	int ends[2];
	int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
	return null >= 0 && pipe2(ends, O_CLOEXEC) == 0 && start_logger(log, ends[0]) &&
	       dup2(null, STDIN_FILENO) >= 0 && dup2(ends[1], STDOUT_FILENO) >= 0 &&
	       dup2(ends[1], STDERR_FILENO) >= 0;
}

int main(int argc, char **argv)
{
	if (argc < 3) {
		(void)fputs(NAME " is a part of berthd, and is not meant to be run by hand\n",
			    stderr);
		return EXIT_USAGE;
	}
	if (strcmp(argv[1], "--log") == 0) {
		prctl(PR_SET_NAME, NAME);
		logger_run(argv[2]);
		return 0;
	}
	if (strcmp(argv[1], "--container") == 0 && argc > 3) {
		int status = container_run(argv[2], argv + 3);
		if (status < 0)
			(void)fprintf(stderr, "cannot run a container with %s: %s\n", argv[3],
				      strerror(errno));
		return status < 0 ? EXIT_NOT_LAUNCHED : status;
	}

	char go;
	if (read(STDIN_FILENO, &go, 1) != 1 || !redirect_output(argv[1]))
		return EXIT_NOT_LAUNCHED;
	execvp(argv[2], argv + 2);
	int cause = errno;
	(void)fprintf(stderr, "cannot run %s: %s\n", argv[2], strerror(cause));
	return cause == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_RUNNABLE;
}
