#include "engine/ask/request.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "os/clock.h"
#include "os/file.h"
#include "os/socket.h"
#include "os/spawn.h"
#include "os/syscalls.h"

#define KILL_WAIT_MS 1000
#define COMPLAINT_MAX_BYTES 400

static bool wait_readable(const struct engine_link *link, int fd, int64_t deadline_ms,
			  GError **error)
{
	struct pollfd fds[] = {{fd, POLLIN}, {link->cancel_fd, POLLIN}};
	while (poll(fds, G_N_ELEMENTS(fds), MAX(deadline_ms - clock_now_ms(), 0)) < 0)
		if (errno != EINTR)
			return error_from_errno(error, "wait for the engine");
	if (fds[1].revents)
		return error_set(error, ERROR_FAILED, "berthd is stopping");
	return fds[0].revents ||
	       error_set(error, ERROR_TIMEOUT, "the engine did not answer in time");
}

/* A socket that systemd made for dockerd counts as systemd's. */
static int connect_to_docker(const struct engine_address *address, GError **error)
{
	if (!process_is_named(address->pid, "dockerd")) {
		error_set(error, ERROR_UNAVAILABLE, "dockerd has ended");
		return -1;
	}
	g_autofd int fd = socket_connect(address->api_socket, SOCK_NONBLOCK, error);
	struct ucred listener = {0};
	if (fd < 0)
		return -1;
	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &listener, &(socklen_t){sizeof(listener)});
	if (listener.pid == address->pid || listener.pid == 1)
		return g_steal_fd(&fd);
	error_set(error, ERROR_CONFLICT, "%s is no longer dockerd's", address->api_socket);
	return -1;
}

static json_t *parse_reply(const GString *reply, GError **error)
{
	const char *body = strstr(reply->str, "\r\n\r\n");
	if (!body || !g_str_has_prefix(reply->str, "HTTP/1."))
		return error_set(error, ERROR_FAILED, "dockerd's reply is not HTTP");

	body += strlen("\r\n\r\n");
	int64_t status = g_ascii_strtoll(reply->str + strlen("HTTP/1.0"), NULL, 10);
	if (status < 400)
		return *body ? json_parse(body, strlen(body), error) : json_null();
	json_auto_t *complaint = json_parse(body, strlen(body), NULL);
	return error_set(error, status == 404 ? ERROR_NOT_FOUND : ERROR_FAILED, "dockerd says: %s",
			 json_get_string(complaint, "message") ?: "no");
}

json_t *docker_request(const struct engine_link *link, const char *method, const char *path,
		       GError **error)
{
	g_autofd int fd = connect_to_docker(link->address, error);
	if (fd < 0)
		return NULL;

	/* With HTTP/1.0 the reply has no chunks, and ends with the connection. */
	g_autofree char *request =
		g_strdup_printf("%s %s HTTP/1.0\r\nContent-Length: 0\r\n\r\n", method, path);
	if (!fd_write_all(fd, request, strlen(request)))
		return error_from_errno(error, "write to dockerd");

	g_autoptr(GString) reply = g_string_new(NULL);
	int64_t deadline_ms = clock_now_ms() + link->timeout_ms;
	while (reply->len < ENGINE_REPLY_MAX_BYTES) {
		char buffer[16384];
		if (!wait_readable(link, fd, deadline_ms, error))
			return NULL;
		ssize_t size = read(fd, buffer, sizeof(buffer));
		if (size == 0)
			return parse_reply(reply, error);
		if (size < 0 && errno != EAGAIN)
			return error_from_errno(error, "read from dockerd");
		g_string_append_len(reply, buffer, MAX(size, 0));
	}
	return error_set(error, ERROR_TOO_LARGE, "dockerd's reply is too long");
}

static char *read_back(int fd)
{
	lseek(fd, 0, SEEK_SET);
	return fd_read_all(fd, "Podman's output", ENGINE_REPLY_MAX_BYTES, NULL, NULL)
		       ?: g_strdup("");
}

static bool wait_for_exit(const struct engine_link *link, pid_t pid, int *status, GError **error)
{
	g_autofd int pidfd = sys_pidfd_open(pid);
	bool ended = pidfd < 0
			     ? error_from_errno(error, "watch Podman") != NULL
			     : wait_readable(link, pidfd, clock_now_ms() + link->timeout_ms, error);
	if (!ended) {
		kill(pid, SIGKILL);
		poll(&(struct pollfd){pidfd, POLLIN}, 1, KILL_WAIT_MS);
	}
	waitpid(pid, status, WNOHANG);
	return ended;
}

/* A container would inherit the daemon's shelter from the kernel's out-of-memory killer. */
static void reset_oom_score(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/oom_score_adj", pid);
	g_autofd int fd = open(path, O_WRONLY | O_CLOEXEC);
	if (fd >= 0)
		fd_write_all(fd, "0", 1);
}

bool podman_request(const struct engine_link *link, const char *const *words, char **output,
		    GError **error)
{
	g_auto(GStrv) arguments = g_strdupv(link->address->command);
	STRV_FOR_EACH(word, words)
		strv_append(&arguments, word);
	g_auto(GStrv) environment = g_strdupv(link->address->environment);
	/* What starts a container is Podman proper, and so is what cleans up after that. */
	if (!g_str_equal(words[0], "start"))
		strv_append(&environment, SURVEY_VARIABLE "=1");

	g_autofd int printed = memfd_create("podman", MFD_CLOEXEC);
	g_autofd int complaints = memfd_create("podman", MFD_CLOEXEC);
	if (printed < 0 || complaints < 0)
		return error_from_errno(error, "make a file for Podman's output");
	const int fds[] = {SPAWN_NULL, printed, complaints};
	struct spawn spawn = {arguments, environment,       "/",
			      fds,       G_N_ELEMENTS(fds), .dies_with_thread = true};
	pid_t pid;
	int status = -1;
	if (!spawn_start(&spawn, &pid, error))
		return false;
	reset_oom_score(pid);
	if (!wait_for_exit(link, pid, &status, error))
		return false;

	if (output)
		*output = read_back(printed);
	g_autofree char *complaint = read_back(complaints);
	const char *last_line = strrchr(g_strchomp(complaint), '\n');
	g_autofree char *cause =
		text_shorten(last_line ? last_line + 1 : complaint, COMPLAINT_MAX_BYTES);
	return status == 0 || error_set(error, ERROR_FAILED, "podman %s: %s", words[0], cause);
}
