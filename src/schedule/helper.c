#include "schedule/helper.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "os/file.h"
#include "os/process.h"
#include "os/spawn.h"
#include "os/syscalls.h"

#define PIECE_BYTES 65536

struct helpers {
	struct daemon_context *context;
	GHashTable *all; /* a set of struct process */
};

struct process {
	struct helper helper; /* first, since the owner's pointer is to it */
	struct helpers *helpers;
	loop_fn *changed; /* NULL once the owner has let go */
	void *data;
	int order_fd;
	struct fd_watch *socket; /* NULL after its end */
	struct fd_watch *exit;   /* likewise */
	GString *line;
};

static void process_free(void *data)
{
	struct process *process = data;
	fd_watch_free(process->socket);
	fd_watch_free(process->exit);
	fd_clear(&process->order_fd);
	g_string_free(process->line, true);
	json_decref(process->helper.result);
	g_clear_error(&process->helper.error);
	g_free(process->helper.waiting_for);
	g_free(process->helper.output);
	g_free(process);
}

static void take_line(struct process *process, const json_t *line)
{
	struct helper *helper = &process->helper;
	text_set(&helper->waiting_for, json_get_string(line, "waitingFor"));
	if (json_object_get(line, "totalBytes")) {
		helper->done_bytes = json_integer_value(json_object_get(line, "doneBytes"));
		helper->total_bytes = json_integer_value(json_object_get(line, "totalBytes"));
	} else if (json_object_get(line, "ready")) {
		helper->ready = true;
		if (process->changed)
			process->changed(process->data);
	} else if (json_get_string(line, "error") && !helper->error) {
		helper->error = error_new(error_kind_parse(json_get_string(line, "kind")), "%s",
					  json_get_string(line, "error"));
		helper->output = g_strdup(json_get_string(line, "output"));
	} else if (!helper->result) {
		helper->result = json_incref(json_object_get(line, "result"));
	}
}

/* False if there was nothing. */
static bool read_piece(struct process *process)
{
	char piece[PIECE_BYTES];
	ssize_t count = recv(fd_watch_fd(process->socket), piece, sizeof(piece), MSG_DONTWAIT);
	if (count < 0 && errno == EAGAIN)
		return false;
	if (count <= 0 || process->line->len > ANSWER_MAX_BYTES) {
		g_clear_pointer(&process->socket, fd_watch_free);
		return false;
	}

	const char *rest = piece, *limit = piece + count;
	for (const char *end; (end = memchr(rest, '\n', limit - rest)); rest = end + 1) {
		g_string_append_len(process->line, rest, end - rest);
		json_auto_t *line = json_parse(process->line->str, process->line->len, NULL);
		g_string_truncate(process->line, 0);
		take_line(process, line);
	}
	g_string_append_len(process->line, rest, limit - rest);
	return true;
}

static void on_readable(void *process)
{
	read_piece(process);
}

static void on_ended(void *data)
{
	struct process *process = data;
	struct helper *helper = &process->helper;
	while (process->socket && read_piece(process))
		continue;
	int status = 0;
	waitpid(helper->pid, &status, WNOHANG);
	g_clear_pointer(&process->exit, fd_watch_free);
	g_clear_pointer(&process->socket, fd_watch_free);

	helper->ended = true;
	if (!helper->result && !helper->error)
		helper->error =
			WIFSIGNALED(status)
				? error_new(ERROR_FAILED, "berth-backup was ended by signal %d",
					    WTERMSIG(status))
				: error_new(ERROR_FAILED, "berth-backup ended without an answer");
	if (process->changed)
		process->changed(process->data);
	else
		g_hash_table_remove(process->helpers->all, process);
}

static bool launch(struct process *process, GError **error)
{
	g_autofree char *program = program_find("berth-backup", error);
	if (!program)
		return false;
	int ends[2];
	process->order_fd = memfd_create("order", MFD_CLOEXEC);
	if (process->order_fd < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_from_errno(error, "start berth-backup");
	g_autofd int ours = ends[0];
	g_autofd int theirs = ends[1];

	const int fds[] = {theirs, theirs, STDERR_FILENO, [ORDER_FD] = process->order_fd};
	struct spawn spawn = {(char *[]){program, NULL}, NULL, "/", fds, G_N_ELEMENTS(fds),
			      .own_session = true};
	if (!spawn_start(&spawn, &process->helper.pid, error))
		return false;
	int pidfd = sys_pidfd_open(process->helper.pid);
	if (pidfd < 0) {
		error_from_errno(error, "watch berth-backup");
		fd_clear(&ours);
		waitpid(process->helper.pid, NULL, 0);
		return false;
	}
	struct loop *loop = process->helpers->context->loop;
	process->socket = fd_watch_new(loop, g_steal_fd(&ours), on_readable, process);
	process->exit = fd_watch_new(loop, pidfd, on_ended, process);
	return true;
}

struct helper *helper_start(struct helpers *helpers, loop_fn *changed, void *data)
{
	struct process *process = g_new(struct process, 1);
	*process =
		(struct process){.helpers = helpers, changed, data, -1, .line = g_string_new(NULL)};
	g_hash_table_add(helpers->all, process);
	process->helper.ended = !launch(process, &process->helper.error);
	return &process->helper;
}

void helper_order(struct helper *helper, struct order order)
{
	struct process *process = (struct process *)helper;
	order.root = process->helpers->context->root;
	json_auto_t *json = schema_encode(&order_schema, &order);
	g_autofree char *text = json_print(json);
	if (!process->socket || !fd_write_all(process->order_fd, text, strlen(text)) ||
	    send(fd_watch_fd(process->socket), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
		helper_conclude(helper);
	fd_clear(&process->order_fd);
}

bool helper_has_answered(struct helper *helper)
{
	struct process *process = (struct process *)helper;
	while (process->socket && read_piece(process))
		continue;
	return helper->result || helper->error;
}

void helper_conclude(struct helper *helper)
{
	const struct process *process = (struct process *)helper;
	if (process->socket)
		shutdown(fd_watch_fd(process->socket), SHUT_WR);
}

void helper_free(struct helper *helper)
{
	struct process *process = (struct process *)helper;
	if (!helper)
		return;
	helper_conclude(helper);
	process->changed = NULL;
	if (helper->ended)
		g_hash_table_remove(process->helpers->all, process);
}

struct helpers *helpers_new(struct daemon_context *context)
{
	struct helpers *helpers = g_new(struct helpers, 1);
	*helpers = (struct helpers){context, g_hash_table_new_full(NULL, NULL, process_free, NULL)};
	return helpers;
}

void helpers_free(struct helpers *helpers)
{
	g_hash_table_unref(helpers->all);
	g_free(helpers);
}
