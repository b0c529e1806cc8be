#include "alerts/hook.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/error.h"
#include "base/json.h"
#include "os/file.h"
#include "os/log.h"
#include "os/spawn.h"
#include "os/syscalls.h"
#include "view/event.h"

struct hook {
	struct daemon_context *context;
	char *program;
	struct subscription *subscription;
	GQueue waiting; /* their JSON */
	bool dropping;

	/* Of the run that is under way. A worker starts it, since its file may be on a slow disk.
	 */
	char *input;
	pid_t pid;
	int pidfd;
	GError *failure;
	struct fd_watch *exit;
	struct timer *limit;
};

static void start_program(void *data)
{
	struct hook *hook = data;
	/* Not a pipe, which a program that does not read would fill. */
	g_autofd int input = memfd_create("event", MFD_CLOEXEC);
	if (input < 0 || !fd_write_all(input, hook->input, strlen(hook->input)) ||
	    lseek(input, 0, SEEK_SET) < 0) {
		error_from_errno(&hook->failure, "prepare its input");
		return;
	}

	const struct spawn spawn = {.arguments = (char *[]){hook->program, NULL},
				    .fds = (int[]){input, SPAWN_NULL, STDERR_FILENO},
				    .fd_count = 3,
				    .own_session = true};
	if (spawn_start(&spawn, &hook->pid, &hook->failure) &&
	    (hook->pidfd = sys_pidfd_open(hook->pid)) < 0) {
		error_from_errno(&hook->failure, "watch it");
		kill(-hook->pid, SIGKILL);
		waitpid(hook->pid, NULL, 0);
	}
}

static void run_next(struct hook *hook);

static void end_run(struct hook *hook)
{
	if (hook->failure)
		log_warning("the program of --on-event failed", "program", hook->program, "error",
			    hook->failure->message);
	g_clear_error(&hook->failure);
	g_clear_pointer(&hook->input, g_free);
	run_next(hook);
}

static void on_ended(void *data)
{
	struct hook *hook = data;
	int status = 0;
	waitpid(hook->pid, &status, 0);
	timer_stop(hook->limit);
	g_clear_pointer(&hook->exit, fd_watch_free);
	if (!hook->failure)
		g_spawn_check_exit_status(status, &hook->failure);
	end_run(hook);
}

static void on_limit(void *data)
{
	struct hook *hook = data;
	error_set(&hook->failure, ERROR_TIMEOUT, "it was killed after %d s",
		  HOOK_TIMEOUT_MS / 1000);
	kill(-hook->pid, SIGKILL);
}

static void on_started(void *data)
{
	struct hook *hook = data;
	if (hook->failure)
		return end_run(hook);
	hook->exit = fd_watch_new(hook->context->loop, hook->pidfd, on_ended, hook);
	timer_start(hook->limit, HOOK_TIMEOUT_MS);
}

static void run_next(struct hook *hook)
{
	if (hook->input)
		return;
	hook->input = g_queue_pop_head(&hook->waiting);
	if (hook->input)
		loop_offload(hook->context->loop, start_program, on_started, hook);
	else
		hook->dropping = false;
}

static void on_event(const char *object, const void *detail, void *data)
{
	const struct event_entry *event = detail;
	struct hook *hook = data;
	if (!event->warning)
		return;

	json_auto_t *json = view_event(event);
	json_object_set_new(json, "node", json_text(hook->context->node));
	g_autofree char *text = json_print(json);
	g_queue_push_tail(&hook->waiting, g_strconcat(text, "\n", NULL));
	if (hook->waiting.length > HOOK_MAX_WAITING) {
		g_free(g_queue_pop_head(&hook->waiting));
		if (!hook->dropping)
			log_warning("the program of --on-event is too slow, and misses warnings",
				    "program", hook->program);
		hook->dropping = true;
	}
	run_next(hook);
}

struct hook *hook_new(struct daemon_context *context, const char *program, GError **error)
{
	char *path = g_find_program_in_path(program);
	if (!path)
		return error_set(error, ERROR_INVALID,
				 "\"%s\" is not a program that berthd can run; give the path of an "
				 "executable file, without arguments",
				 program);

	struct hook *hook = g_new0(struct hook, 1);
	hook->context = context;
	hook->program = path;
	hook->limit = timer_new(context->loop, on_limit, hook);
	hook->subscription = events_subscribe(context->events, on_event, hook);
	return hook;
}

void hook_stop(struct hook *hook)
{
	g_clear_pointer(&hook->subscription, subscription_free);
	g_queue_clear_full(&hook->waiting, g_free);
}

void hook_free(struct hook *hook)
{
	g_clear_pointer(&hook->exit, fd_watch_free);
	timer_free(hook->limit);
	g_clear_error(&hook->failure);
	g_free(hook->input);
	g_free(hook->program);
	g_free(hook);
}
