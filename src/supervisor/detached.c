#include "supervisor/detached.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "os/file.h"
#include "os/process.h"
#include "os/spawn.h"
#include "os/syscalls.h"

/* How long the news of an exit waits for the log. A grandchild may keep that open for good. */
#define LOG_GRACE_MS 1000
#define MAX_RECORD_BYTES 4096

struct detached {
	pid_t pid;
	struct fd_watch *process; /* NULL once it has ended */
	struct fd_watch *logger;  /* NULL once that has, or if the process was adopted */
	struct timer *report;
	char *how;
	detached_ended_fn *ended;
	void *data;
};

static char *reap(int pidfd)
{
	siginfo_t info = {0};
	/* Only a parent learns the status, and an adopted process has another. */
	if (sys_pidfd_wait(pidfd, &info, WEXITED | WNOHANG) < 0 || !info.si_pid)
		return g_strdup(DETACHED_UNKNOWN_END);
	if (info.si_code == CLD_EXITED)
		return g_strdup_printf("exited with status %d", info.si_status);
	return g_strdup_printf("was killed by signal %d (%s)", info.si_status,
			       g_strsignal(info.si_status));
}

static void report(void *data)
{
	struct detached *detached = data;
	g_autofree char *how = g_steal_pointer(&detached->how);
	detached->ended(how, detached->data);
}

static void on_process_ended(void *data)
{
	struct detached *detached = data;
	detached->how = reap(fd_watch_fd(detached->process));
	g_clear_pointer(&detached->process, fd_watch_free);
	timer_start(detached->report, detached->logger ? LOG_GRACE_MS : 0);
}

static void on_logger_ended(void *data)
{
	struct detached *detached = data;
	g_clear_pointer(&detached->logger, fd_watch_free);
	if (detached->how)
		timer_start(detached->report, 0);
}

static struct detached *detached_new(struct loop *loop, const struct process_id *id,
				     detached_ended_fn *ended, void *data, GError **error)
{
	int pidfd = process_open(id, error);
	if (pidfd < 0)
		return NULL;

	struct detached *detached = g_new(struct detached, 1);
	*detached = (struct detached){
		.pid = (pid_t)id->pid,
		.process = fd_watch_new(loop, pidfd, on_process_ended, detached),
		.report = timer_new(loop, report, detached),
		.ended = ended,
		.data = data,
	};
	return detached;
}

/* The launcher does nothing until a byte is sent on *gate. */
static bool spawn_launcher(const struct invocation *invocation, const char *log, pid_t *pid,
			   int *gate, GError **error)
{
	g_autofree char *launcher = program_find("berth-launch", error);
	if (!launcher)
		return false;
	g_auto(GStrv) arguments = g_strdupv((char *[]){launcher, (char *)log, NULL});
	STRV_FOR_EACH(argument, invocation->arguments)
		strv_append(&arguments, argument);

	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_from_errno(error, "make a socket pair");
	*gate = ends[0];
	g_autofd int theirs = ends[1];
	const int fds[] = {theirs, SPAWN_NULL, SPAWN_NULL};
	struct spawn spawn = {arguments, invocation->environment, "/",
			      fds,       G_N_ELEMENTS(fds),       .own_session = true};
	return spawn_start(&spawn, pid, error);
}

/* It need not survive the host, which the process does not either. */
static bool write_record(const char *path, const struct process_id *id, GError **error)
{
	json_auto_t *json = schema_encode(&process_id_schema, id);
	g_autofree char *text = json_print(json);
	return file_write(path, text, 0600, FILE_VOLATILE, error);
}

struct detached *detached_spawn(struct loop *loop, const struct invocation *invocation,
				const char *log, const char *record, detached_ended_fn *ended,
				void *data, GError **error)
{
	pid_t pid = 0;
	g_autofd int gate = -1;
	if (!spawn_launcher(invocation, log, &pid, &gate, error))
		return NULL;

	struct detached *detached = NULL;
	struct process_id id;
	if (process_identify(pid, &id, error) && (!record || write_record(record, &id, error)))
		detached = detached_new(loop, &id, ended, data, error);
	schema_clear(&process_id_schema, &id);
	if (!detached) {
		kill(pid, SIGKILL);
		waitpid(pid, NULL, 0);
		return NULL;
	}

	/* This fails only if the launcher has died, which is then reported like any exit. */
	send(gate, "", 1, MSG_NOSIGNAL);
	detached->logger = fd_watch_new(loop, g_steal_fd(&gate), on_logger_ended, detached);
	return detached;
}

struct detached *detached_adopt(struct loop *loop, const char *record, detached_ended_fn *ended,
				void *data, GError **error)
{
	size_t size_bytes = 0;
	g_autofree char *text = file_read(record, MAX_RECORD_BYTES, &size_bytes, error);
	if (!text)
		return NULL;

	/* The file is replaced atomically, so only a loss of power leaves it torn. */
	json_auto_t *json = json_parse(text, size_bytes, NULL);
	struct process_id *id = json ? schema_decode(&process_id_schema, json, NULL) : NULL;
	if (!id)
		return error_set(error, ERROR_NOT_FOUND, "%s names no process", record);
	struct detached *detached = detached_new(loop, id, ended, data, error);
	schema_free(&process_id_schema, id);
	return detached;
}

void detached_free(struct detached *detached)
{
	if (!detached)
		return;
	fd_watch_free(detached->process);
	fd_watch_free(detached->logger);
	timer_free(detached->report);
	g_free(detached->how);
	g_free(detached);
}

pid_t detached_pid(const struct detached *detached)
{
	return detached->pid;
}

void detached_signal(const struct detached *detached, int signal)
{
	/* A session's leader cannot leave its group, so the number is ours while it lives. */
	if (detached->process && !pidfd_has_ended(fd_watch_fd(detached->process)))
		killpg(detached->pid, signal);
}
