#include "cli/copies/helper.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/copy_protocol.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/copies/bar.h"
#include "cli/framework/output.h"
#include "cli/framework/progress.h"
#include "os/file.h"
#include "os/process.h"
#include "os/spawn.h"

#define LINE_MAX_BYTES 4096

struct helper {
	pid_t pid; /* 0 once it has been reaped */
	FILE *channel;
	struct bar bar;
	char *failure;
};

static struct helper *start(const char *verb, const char *first, const char *second, int input_fd,
			    int output_fd, GError **error)
{
	g_autofree char *program = program_find(COPY_PROGRAM, error);
	int pair[2];
	if (!program)
		return NULL;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return error_from_errno(error, "make a socket");
	g_autofd int ours = pair[0], theirs = pair[1];

	g_auto(GStrv) environment = g_get_environ();
	if (progress_is_visible())
		environment = g_environ_setenv(environment, COPY_PROGRESS_VARIABLE, "1", true);
	/* An ignored SIGCHLD would take the exit status with it. */
	signal(SIGCHLD, SIG_DFL);
	struct spawn spawn = {
		(char *[]){program, (char *)verb, (char *)first, (char *)second, NULL},
		environment,
		.fds = (int[]){input_fd, output_fd, STDERR_FILENO, theirs},
		.fd_count = COPY_CHANNEL_FD + 1,
		.dies_with_thread = true,
		/* Whether these end the work is up to berth, which may run under nohup. */
		.ignored_signals = (int[]){SIGHUP, SIGINT, 0},
	};
	struct helper helper = {0};
	if (!spawn_start(&spawn, &helper.pid, error))
		return NULL;
	helper.channel = fdopen(g_steal_fd(&ours), "r");
	return g_memdup2(&helper, sizeof(helper));
}

void helper_free(struct helper *helper)
{
	if (helper->pid) {
		kill(helper->pid, SIGKILL);
		waitpid(helper->pid, NULL, 0);
	}
	fclose(helper->channel);
	g_free(helper->failure);
	g_free(helper);
}

/* True if it says what the archive holds, and false once it has ended. */
static bool listen_to(struct helper *helper, int64_t *image_bytes)
{
	char line[LINE_MAX_BYTES];
	while (fgets(line, sizeof(line), helper->channel)) {
		char *text = strchr(g_strchomp(line), ' ');
		if (!text)
			continue;
		*text++ = '\0';
		if (g_str_equal(line, COPY_SAYS_PROGRESS)) {
			int64_t done_bytes = g_ascii_strtoll(text, &text, 10);
			int64_t total_bytes = g_ascii_strtoll(text, &text, 10);
			bar_show(&helper->bar, g_strchug(text), done_bytes, total_bytes);
			continue;
		}
		bar_erase(&helper->bar);
		if (g_str_equal(line, COPY_SAYS_WARNING))
			output_warning("%s", text);
		if (g_str_equal(line, COPY_SAYS_ERROR))
			text_set(&helper->failure, text);
		if (g_str_equal(line, COPY_SAYS_HOLDS) && image_bytes) {
			*image_bytes = g_ascii_strtoll(text, NULL, 10);
			return true;
		}
	}
	bar_erase(&helper->bar);
	return false;
}

static bool await_end(struct helper *helper, GError **error)
{
	listen_to(helper, NULL);
	int status;
	if (waitpid(helper->pid, &status, 0) < 0)
		return error_from_errno(error, "wait for " COPY_PROGRAM);
	helper->pid = 0;
	if (WIFSIGNALED(status))
		return error_set(error, ERROR_FAILED, COPY_PROGRAM " was ended by signal %d",
				 WTERMSIG(status));
	return status == 0 ||
	       error_set(error, ERROR_FAILED, "%s", helper->failure ?: COPY_PROGRAM " failed");
}

bool helper_dump(const char *path, GError **error)
{
	g_autoptr(helper_t) helper = start("dump", path, NULL, SPAWN_NULL, STDOUT_FILENO, error);
	return helper && await_end(helper, error);
}

bool helper_copy(const char *from, const char *to, GError **error)
{
	g_autoptr(helper_t) helper = start("copy", from, to, SPAWN_NULL, SPAWN_NULL, error);
	return helper && await_end(helper, error);
}

struct helper *helper_open_archive(int fd, int64_t *image_bytes, GError **error)
{
	g_autoptr(helper_t) helper = start("extract", NULL, NULL, fd, SPAWN_NULL, error);
	if (!helper || listen_to(helper, image_bytes))
		return g_steal_pointer(&helper);
	return await_end(helper, error)
		       ? error_set(error, ERROR_FAILED, COPY_PROGRAM " said nothing")
		       : NULL;
}

bool helper_extract(struct helper *helper, const char *path, GError **error)
{
	/* If it has died, its status says more than this would. */
	send(fileno(helper->channel), path, strlen(path), MSG_NOSIGNAL);
	shutdown(fileno(helper->channel), SHUT_WR);
	return await_end(helper, error);
}
