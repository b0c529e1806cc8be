#include "libexec/backup/child.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "base/error.h"
#include "base/json.h"
#include "os/clock.h"
#include "os/file.h"
#include "os/syscalls.h"

#define PIECE_BYTES 65536
#define TICK_MS 1000
/* For restic to remove its lock. */
#define STOP_GRACE_MS 10000

void answer(json_t *line)
{
	g_autofree char *text = json_print(line);
	if (fd_write_all(STDOUT_FILENO, text, strlen(text)))
		fd_write_all(STDOUT_FILENO, "\n", 1);
	json_decref(line);
}

static bool given_up(GError **error)
{
	return error_set(error, ERROR_FAILED, "it was interrupted");
}

bool pause_for(int64_t delay_ms, GError **error)
{
	return poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, (int)delay_ms) <= 0 ||
	       given_up(error);
}

/* Returns how much it has read. */
static ssize_t read_tail(struct child *child)
{
	char piece[PIECE_BYTES];
	ssize_t count = read(child->tail_fd, piece, sizeof(piece));
	if (count == 0)
		fd_clear(&child->tail_fd);
	if (count > 0)
		g_string_append_len(child->tail, piece, count);
	if (child->tail->len <= CHILD_TAIL_BYTES)
		return count;

	/* Whole lines go, since the end of a secret might not be recognised. */
	const char *from = child->tail->str + child->tail->len - CHILD_TAIL_BYTES;
	const char *end = memchr(from, '\n', CHILD_TAIL_BYTES);
	g_string_erase(child->tail, 0, end ? end + 1 - child->tail->str : -1);
	return count;
}

static bool follow(struct child *child, int pidfd, int output_fd, GError **error)
{
	for (bool ended = false; !ended || output_fd >= 0;) {
		struct pollfd fds[] = {{child->outlasts_berthd ? -1 : STDIN_FILENO, POLLIN},
				       {ended ? -1 : pidfd, POLLIN},
				       {child->tail_fd, POLLIN},
				       {output_fd, POLLIN}};
		/* A descendant may keep the output open. */
		if (poll(fds, G_N_ELEMENTS(fds), ended ? 0 : TICK_MS) == 0 && ended)
			break;
		if (fds[0].revents)
			return given_up(error);
		ended = ended || fds[1].revents;
		if (fds[2].revents)
			read_tail(child);

		char piece[PIECE_BYTES];
		ssize_t count = fds[3].revents ? read(output_fd, piece, sizeof(piece)) : 0;
		if (fds[3].revents && count <= 0)
			output_fd = -1;
		if (child->on_output && !child->on_output(child, piece, MAX(count, 0), error))
			return false;
		if (!ended && clock_now_ms() > child->deadline_ms)
			return error_set(error, ERROR_TIMEOUT, "it took too long");
	}
	read_tail(child);
	return true;
}

bool child_run(struct child *child, GError **error)
{
	child->tail = g_string_new(NULL);
	child->tail_fd = -1;
	int tail[2], output[2];
	if (pipe2(tail, O_CLOEXEC) < 0 || pipe2(output, O_CLOEXEC) < 0)
		return error_from_errno(error, "make a pipe");
	child->tail_fd = tail[0];
	fcntl(tail[0], F_SETFL, O_NONBLOCK);
	g_autofd int output_fd = output[0];

	const int fds[] = {child->input_fd, child->on_output ? output[1] : tail[1], tail[1]};
	struct spawn spawn = {child->arguments,  child->environment,  child->directory,        fds,
			      G_N_ELEMENTS(fds), .own_session = true, .dies_with_thread = true};
	bool started = spawn_start(&spawn, &child->pid, error);
	close(tail[1]);
	close(output[1]);
	if (!started)
		return false;

	g_autofd int pidfd = sys_pidfd_open(child->pid);
	bool ended = (pidfd >= 0 || error_from_errno(error, "watch %s", child->arguments[0])) &&
		     follow(child, pidfd, output_fd, error);
	if (!ended) {
		kill(-child->pid, child->stop_signal);
		poll(&(struct pollfd){pidfd, POLLIN}, 1, STOP_GRACE_MS);
		kill(-child->pid, SIGKILL);
	}
	int status = 0;
	TEMP_FAILURE_RETRY(waitpid(child->pid, &status, 0));
	child->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
	return ended;
}

void child_await_berthd(struct child *child)
{
	for (;;) {
		struct pollfd fds[] = {{STDIN_FILENO, POLLIN},
				       {child->tail ? child->tail_fd : -1, POLLIN}};
		poll(fds, G_N_ELEMENTS(fds), -1);
		if (fds[0].revents)
			return;
		if (child->tail && fds[1].revents)
			read_tail(child);
	}
}

void child_clear(struct child *child)
{
	if (!child->tail)
		return;
	fd_clear(&child->tail_fd);
	g_string_free(g_steal_pointer(&child->tail), true);
}
