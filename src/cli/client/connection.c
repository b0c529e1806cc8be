#include "cli/client/connection.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/error.h"
#include "os/clock.h"
#include "os/file.h"

void connection_init(struct connection *connection, int fd)
{
	*connection = (struct connection){
		.deadline_ms = INT64_MAX,
		.cancel_fd = -1,
		.fd = fd,
		.input = g_string_new(NULL),
		.left_bytes = -1,
	};
}

void connection_clear(struct connection *connection)
{
	fd_clear(&connection->fd);
	g_string_free(connection->input, true);
}

static bool wait_until_ready(struct connection *connection, short events, GError **error)
{
	for (;;) {
		int64_t left_ms = connection->deadline_ms - clock_now_ms();
		int64_t longest_ms = connection->tick ? CONNECTION_TICK_MS : INT_MAX;
		struct pollfd fds[] = {{connection->fd, events}, {connection->cancel_fd, POLLIN}};
		if (poll(fds, G_N_ELEMENTS(fds), CLAMP(left_ms, 0, longest_ms)) < 0 &&
		    errno != EINTR)
			return error_from_errno(error, "wait for berthd");
		if (fds[1].revents)
			return error_set(error, ERROR_FAILED, "interrupted");
		if (fds[0].revents)
			return true;
		if (left_ms <= 0)
			return error_set(error, ERROR_TIMEOUT, "berthd did not answer in time");
		if (connection->tick)
			connection->tick(connection->tick_data);
	}
}

static bool send_all(struct connection *connection, const GString *text, GError **error)
{
	for (size_t done = 0; done < text->len;) {
		ssize_t sent = send(connection->fd, text->str + done, text->len - done,
				    MSG_NOSIGNAL | MSG_DONTWAIT);
		/* A daemon that refuses a request stops reading it. Its reply says why. */
		if (sent < 0 && errno != EAGAIN)
			break;
		if (sent < 0 && !wait_until_ready(connection, POLLOUT, error))
			return false;
		done += MAX(sent, 0);
	}
	return true;
}

static bool report_gone(GError **error)
{
	return error_set(error, ERROR_UNAVAILABLE, "berthd went away");
}

static bool report_garbled(GError **error)
{
	return error_set(error, ERROR_FAILED, "the reply on berthd's socket is not HTTP");
}

/* `closed` may be NULL, which makes the end of the input an error. */
static bool receive(struct connection *connection, bool *closed, GError **error)
{
	if (!wait_until_ready(connection, POLLIN, error))
		return false;

	char buffer[16384];
	ssize_t size = recv(connection->fd, buffer, sizeof(buffer), MSG_DONTWAIT);
	if (size > 0)
		g_string_append_len(connection->input, buffer, size);
	else if (size == 0 && closed)
		*closed = true;
	else if (size == 0 || errno != EAGAIN)
		return report_gone(error);
	return true;
}

static char *read_line(struct connection *connection, GError **error)
{
	GString *input = connection->input;
	const char *end;
	while (!(end = memchr(input->str, '\n', input->len))) {
		if (input->len > CONNECTION_MAX_LINE_BYTES) {
			report_garbled(error);
			return NULL;
		}
		if (!receive(connection, NULL, error))
			return NULL;
	}
	char *line = g_strchomp(g_strndup(input->str, end - input->str));
	g_string_erase(input, 0, end - input->str + 1);
	return line;
}

static bool parse_number(const char *text, unsigned int base, int64_t *number, GError **error)
{
	return g_ascii_string_to_signed(text, base, 0, INT64_MAX, number, NULL) ||
	       report_garbled(error);
}

static bool read_headers(struct connection *connection, GError **error)
{
	for (int count = 0; count < CONNECTION_MAX_HEADERS; count++) {
		g_autofree char *line = read_line(connection, error);
		if (!line || !*line)
			return line;

		char *value = strchr(line, ':');
		if (!value)
			break;
		*value++ = '\0';
		if (g_ascii_strcasecmp(line, "Transfer-Encoding") == 0) {
			connection->chunked = true;
			connection->left_bytes = 0;
		} else if (g_ascii_strcasecmp(line, "Content-Length") == 0 &&
			   !connection->chunked &&
			   !parse_number(g_strstrip(value), 10, &connection->left_bytes, error)) {
			return false;
		}
	}
	return report_garbled(error);
}

bool connection_request(struct connection *connection, const char *method, const char *path,
			const char *body, int *status, GError **error)
{
	g_autoptr(GString) text = g_string_new(NULL);
	g_string_printf(text,
			"%s %s HTTP/1.1\r\nHost: berth\r\nContent-Type: application/json\r\n"
			"Content-Length: %zu\r\n%s\r\n%s",
			method, path, body ? strlen(body) : 0, connection->headers ?: "",
			body ?: "");
	if (!send_all(connection, text, error))
		return false;

	g_autofree char *line = read_line(connection, error);
	if (!line)
		return false;
	g_auto(GStrv) words = g_strsplit(line, " ", 3);
	int64_t number;
	if (!g_str_has_prefix(line, "HTTP/1.") || !words[1] ||
	    !g_ascii_string_to_signed(words[1], 10, 100, 599, &number, NULL))
		return report_garbled(error);
	*status = number;
	return read_headers(connection, error);
}

static bool start_chunk(struct connection *connection, GError **error)
{
	g_autofree char *line = read_line(connection, error);
	/* An empty line closes the chunk before. */
	if (line && !*line) {
		g_free(line);
		line = read_line(connection, error);
	}
	return line && parse_number(line, 16, &connection->left_bytes, error);
}

bool connection_read(struct connection *connection, GString *body, bool *ended, GError **error)
{
	if (connection->chunked && connection->left_bytes == 0 && !start_chunk(connection, error))
		return false;

	*ended = connection->left_bytes == 0;
	bool sized = connection->left_bytes >= 0;
	if (!*ended && connection->input->len == 0 &&
	    !receive(connection, sized ? NULL : ended, error))
		return false;

	size_t size = connection->input->len;
	if (sized) {
		size = MIN(size, (size_t)connection->left_bytes);
		connection->left_bytes -= size;
	}
	g_string_append_len(body, connection->input->str, size);
	g_string_erase(connection->input, 0, size);
	return true;
}
