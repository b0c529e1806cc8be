#include "workload/setup/setup_process.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/error.h"
#include "base/json.h"
#include "os/file.h"
#include "os/process.h"
#include "os/spawn.h"
#include "os/syscalls.h"

#define MESSAGE_MAX_BYTES 8192

struct setup_process {
	pid_t pid;
	int output_fd;
	struct fd_watch *exit;
	setup_process_done_fn *done;
	void *data;
};

static void finish(struct setup_process *setup_process, const GError *error, const char *warning)
{
	fd_watch_free(setup_process->exit);
	fd_clear(&setup_process->output_fd);
	setup_process->done(error, warning, setup_process->data);
	g_free(setup_process);
}

static void on_exit_seen(void *data)
{
	struct setup_process *setup_process = data;
	int status = -1;
	waitpid(setup_process->pid, &status, 0);

	char message[MESSAGE_MAX_BYTES] = "";
	if (pread(setup_process->output_fd, message, sizeof(message) - 1, 0) <= 0 && status != 0)
		g_snprintf(message, sizeof(message), EXPOSE_PROGRAM " was killed or has crashed");
	bool refused = WIFEXITED(status) && WEXITSTATUS(status) == EXPOSE_STATUS_REFUSED;
	const char *newline = strrchr(g_strchomp(message), '\n');
	g_autoptr(GError) error = NULL;
	if (status != 0)
		error = error_new(refused ? ERROR_REFUSED : ERROR_FAILED, "%s",
				  newline ? newline + 1 : message);
	finish(setup_process, error, !error && *message ? g_strdelimit(message, "\n", ';') : NULL);
}

/* Files in memory, unlike pipes, never make either side wait for the other. */
static int make_input(const struct expose_order *order)
{
	json_auto_t *json = schema_encode(&expose_order_schema, order);
	g_autofree char *text = json_print(json);
	g_autofd int fd = memfd_create("order", MFD_CLOEXEC);
	if (fd < 0 || !fd_write_all(fd, text, strlen(text)) || lseek(fd, 0, SEEK_SET) < 0)
		return -1;
	return g_steal_fd(&fd);
}

struct setup_process *setup_process_start(struct loop *loop, const struct expose_order *order,
					  setup_process_done_fn *done, void *data, GError **error)
{
	g_autofree char *program = program_find(EXPOSE_PROGRAM, error);
	if (!program)
		return NULL;

	pid_t pid;
	g_autofd int output_fd = memfd_create("message", MFD_CLOEXEC);
	g_autofd int input_fd = make_input(order);
	if (output_fd < 0 || input_fd < 0)
		return error_from_errno(error, "start %s", program);
	const int fds[] = {input_fd, output_fd, STDERR_FILENO};
	struct spawn spawn = {(char *[]){program, NULL}, .fds = fds, G_N_ELEMENTS(fds)};
	if (!spawn_start(&spawn, &pid, error))
		return NULL;

	/* Closing this first means that there is a descriptor to be had. */
	fd_clear(&input_fd);
	int pidfd = sys_pidfd_open(pid);
	if (pidfd < 0) {
		error_from_errno(error, "watch %s", program);
		kill(pid, SIGKILL);
		waitpid(pid, NULL, 0);
		return NULL;
	}

	struct setup_process *setup_process = g_new(struct setup_process, 1);
	*setup_process = (struct setup_process){
		pid, g_steal_fd(&output_fd), fd_watch_new(loop, pidfd, on_exit_seen, setup_process),
		done, data};
	return setup_process;
}

void setup_process_kill(struct setup_process *setup_process)
{
	kill(setup_process->pid, SIGKILL);
}

void setup_process_abandon(struct setup_process *setup_process)
{
	setup_process_kill(setup_process);
	g_autoptr(GError) error = error_new(ERROR_UNAVAILABLE, "berthd is stopping");
	finish(setup_process, error, NULL);
}
