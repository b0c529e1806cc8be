/* berth-pod runs inside a plugin's container, so it is linked statically.
 *
 * berth-pod --hold does nothing until it is told to stop. It keeps a pod's network in being.
 *
 * berth-pod -- COMMAND... becomes COMMAND, and gives it arguments that no other user can read.
 * Anyone can read the strings that a program was started with, but only its own user can read its
 * environment. So such an argument comes as a variable, with the variable's name in its place. A
 * child stops this process just after the exec, points the new program's argv at the values, and
 * lets it go. The kernel goes on showing the names.
 *
 * In a pod with a network of its own, it first leaves a child behind that forwards a port to the
 * Kubernetes API stand-in (forward.h). */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libexec/pod/forward.h"
#include "libexec/pod/names.h"

#define NAME "berth-pod"
#define EXIT_USAGE 2
#define EXIT_NOT_LAUNCHED 125
#define EXIT_NOT_RUNNABLE 126
#define EXIT_NOT_FOUND 127
#define NAME_BYTES 64
/* Of /proc/PID/stat, counted from 1. */
#define STAT_START_STACK 28

/* The address of argc, which argv and then the environment follow; 0 if it is not known. */
static off_t find_stack(pid_t pid)
{
	char path[NAME_BYTES], text[2048] = {0};
	(void)snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	int fd = open(path, O_RDONLY);
	const char *field = read(fd, text, sizeof(text) - 1) > 0 ? strrchr(text, ')') : NULL;
	for (int i = 2; field && i < STAT_START_STACK; i++)
		field = strchr(field + 1, ' ');
	return field ? (off_t)strtoull(field, NULL, 10) : 0;
}

/* Follows the pointer at `slot`, and reads the start of its string. 0 at the end of a vector. */
static unsigned long read_string(int memory, off_t slot, char text[NAME_BYTES])
{
	unsigned long address = 0;
	memset(text, 0, NAME_BYTES);
	if (pread(memory, &address, sizeof(address), slot) != sizeof(address) || !address)
		return 0;
	return pread(memory, text, NAME_BYTES - 1, (off_t)address) > 0 ? address : 0;
}

static bool reveal_arguments(pid_t pid)
{
	const off_t word = sizeof(unsigned long);
	char name[NAME_BYTES], entry[NAME_BYTES];
	(void)snprintf(name, sizeof(name), "/proc/%d/mem", pid);
	int memory = open(name, O_RDONLY);
	off_t stack = find_stack(pid);
	long count = 0;
	if (!stack || pread(memory, &count, word, stack) != word)
		return false;

	for (off_t slot = stack + word; read_string(memory, slot, name); slot += word) {
		if (strncmp(name, HIDDEN_ARGUMENT_PREFIX, strlen(HIDDEN_ARGUMENT_PREFIX)) != 0)
			continue;
		size_t length = strlen(name);
		unsigned long address;
		for (off_t variable = stack + (count + 2) * word;
		     (address = read_string(memory, variable, entry)); variable += word) {
			if (strncmp(entry, name, length) == 0 && entry[length] == '=' &&
			    ptrace(PTRACE_POKEDATA, pid, (long)slot, address + length + 1) < 0)
				return false;
		}
	}
	return true;
}

/* Should this fail once it has attached, the kernel kills the other, before it runs on the names.
 */
static int trace(pid_t pid, int channel)
{
	char go;
	if (read(channel, &go, 1) != 1 ||
	    ptrace(PTRACE_SEIZE, pid, 0L, (long)(PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL)) < 0 ||
	    write(channel, "", 1) != 1)
		return EXIT_FAILURE;

	int status;
	while (waitpid(pid, &status, __WALL) == pid && WIFSTOPPED(status)) {
		if (status >> 16 == PTRACE_EVENT_EXEC) {
			if (reveal_arguments(pid))
				return ptrace(PTRACE_DETACH, pid, 0L, 0L) < 0;
			perror(NAME ": cannot pass on the secrets in the arguments");
			break;
		}
		ptrace(PTRACE_CONT, pid, 0L, status >> 16 ? 0L : (long)WSTOPSIG(status));
	}
	return EXIT_FAILURE;
}

static bool start_tracer(void)
{
	int ends[2];
	pid_t self = getpid();
	pid_t tracer = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 ? -1 : fork();
	if (tracer == 0)
		_exit(trace(self, ends[1]));

	char attached;
	/* Yama lets a child trace its parent only if that says so. */
	prctl(PR_SET_PTRACER, tracer);
	return tracer > 0 && close(ends[1]) == 0 && write(ends[0], "", 1) == 1 &&
	       read(ends[0], &attached, 1) == 1;
}

static int run(char **command)
{
	const char *socket_path = getenv(FORWARD_SOCKET_VARIABLE);
	if (socket_path && !forward_start(socket_path)) {
		perror(NAME ": cannot forward a port to the Kubernetes API");
		return EXIT_NOT_LAUNCHED;
	}
	if (getenv(HIDDEN_ARGUMENT_PREFIX "0") && !start_tracer()) {
		(void)fputs(NAME ": a secret in an argument is hidden with ptrace, which this host "
				 "forbids; give the driver the secret in a variable or a file\n",
			    stderr);
		return EXIT_NOT_LAUNCHED;
	}
	execvp(command[0], command);
	int cause = errno;
	(void)fprintf(stderr, "cannot run %s: %s\n", command[0], strerror(cause));
	return cause == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_RUNNABLE;
}

static void stop(int signal)
{
	_exit(0);
}

int main(int argc, char **argv)
{
	if (argc > 2 && strcmp(argv[1], "--") == 0)
		return run(argv + 2);
	if (argc == 2 && strcmp(argv[1], "--hold") == 0) {
		/* Process 1 gets only the signals that it handles. */
		(void)signal(SIGTERM, stop);
		for (;;)
			pause();
	}
	(void)fputs(NAME " is a part of berthd, and is not meant to be run by hand\n", stderr);
	return EXIT_USAGE;
}
