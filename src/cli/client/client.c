#include "cli/client/client.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "base/json.h"
#include "base/name.h"
#include "base/text.h"
#include "cli/client/connection.h"
#include "cli/framework/interrupt.h"
#include "cli/framework/progress.h"
#include "os/clock.h"
#include "os/socket.h"

#define REPLY_MAX_BYTES (256 << 20)
/* The daemon enforces the timeout of a request that waits, and then gives back what it took. */
#define REPLY_GRACE_MS 15000
/* Even --timeout 0 leaves time for an answer that needs no waiting. */
#define REPLY_LEAST_MS 1000
#define RECONNECT_FIRST_MS 10
#define RECONNECT_LONGEST_MS 500

static bool check_name(struct cli *cli, const char *collection, const char *name, GError **error)
{
	size_t plural = g_str_has_suffix(collection, "sses") ? 2 : 1;
	g_autofree char *noun = g_strndup(collection, strlen(collection) - plural);
	if (!name || name_check(g_strdelimit(noun, "-", ' '), name, error))
		return true;
	cli->exit_status = EXIT_USAGE;
	return false;
}

char *client_path(struct cli *cli, const char *collection, const char *name, GError **error)
{
	if (!check_name(cli, collection, name, error))
		return NULL;
	return g_strjoin("/", "/v1/namespaces", cli->namespace, collection, name, NULL);
}

char *client_global_path(struct cli *cli, const char *collection, const char *name, GError **error)
{
	if (!check_name(cli, collection, name, error))
		return NULL;
	return g_strjoin("/", "/v1", collection, name, NULL);
}

int64_t client_timeout_ms(const struct cli *cli)
{
	return cli_has(cli, "timeout") ? cli_number(cli, "timeout") : CLIENT_DEFAULT_TIMEOUT_MS;
}

static bool connect_to_daemon(const struct cli *cli, struct connection *connection, GError **error)
{
	g_autofree char *path = g_build_filename(cli->root, "berth.sock", NULL);
	g_autoptr(GError) failure = NULL;
	int fd = socket_connect(path, SOCK_NONBLOCK, &failure);
	if (fd >= 0) {
		connection_init(connection, fd);
		return true;
	}
	if (error_is(failure, ERROR_DENIED))
		return error_set(error, ERROR_DENIED,
				 "%s; run berth as root, or join the group that berthd admits",
				 failure->message);
	if (error_is(failure, ERROR_NOT_FOUND) || error_is(failure, ERROR_UNAVAILABLE))
		return error_set(
			error, ERROR_UNAVAILABLE,
			"%s; is berthd running, and is --root or BERTH_ROOT its directory?",
			failure->message);
	return error_set(error, failure->code, "%s", failure->message);
}

static bool read_more(struct connection *connection, GString *body, bool *ended, GError **error)
{
	if (body->len > REPLY_MAX_BYTES)
		return error_set(error, ERROR_TOO_LARGE,
				 "berthd's reply is over the limit of %d MiB",
				 REPLY_MAX_BYTES >> 20);
	return connection_read(connection, body, ended, error);
}

static json_t *read_reply(struct connection *connection, int status, GError **error)
{
	g_autoptr(GString) body = g_string_new(NULL);
	for (bool ended = false; !ended;)
		if (!read_more(connection, body, &ended, error))
			return NULL;

	if (status < 300)
		return json_parse(body->str, body->len, error)
			       ?: error_prefix(error, "read berthd's reply");

	json_auto_t *reply = json_parse(body->str, body->len, NULL);
	const json_t *failure = json_object_get(reply, "error");
	const char *message = json_get_string(failure, "message");
	if (!message)
		return error_set(error, ERROR_FAILED, "berthd answered with HTTP status %d",
				 status);
	return error_set(error, error_kind_parse(json_get_string(failure, "kind")), "%s", message);
}

struct watched_object {
	struct cli *cli;
	const char *path;
	const struct request *request;
	bool shown;
};

static void show_progress(void *data)
{
	struct watched_object *watched = data;
	if (!progress_is_visible())
		return;

	struct request request = {"GET", watched->path, .timeout_ms = REPLY_LEAST_MS};
	json_auto_t *object = client_call(watched->cli, &request, NULL);
	const struct request *awaited = watched->request;
	if (awaited->show_progress && awaited->show_progress(object, awaited->progress_data))
		return;
	const char *reason = json_get_string(object, "waitingFor");
	if (reason)
		progress_show(reason);
	watched->shown |= reason != NULL;
}

static char *make_target(const struct cli *cli, const struct request *request, int64_t timeout_ms)
{
	if (!request->waits)
		return g_strdup(request->path);

	char separator = strchr(request->path, '?') ? '&' : '?';
	if (cli_has(cli, "no-wait"))
		return g_strdup_printf("%s%cwait=false", request->path, separator);
	if (timeout_ms == CLIENT_NO_TIMEOUT)
		return g_strdup_printf("%s%ctimeout=none", request->path, separator);
	return g_strdup_printf("%s%ctimeout=%" PRId64 "ms", request->path, separator, timeout_ms);
}

char *client_plugin_query(const struct cli *cli)
{
	GString *query = g_string_new(cli_has(cli, "force") ? "?force=true" : "");
	if (cli_has(cli, "timeout"))
		g_string_append_printf(query, "%cstartTimeout=%" PRId64 "ms",
				       query->len ? '&' : '?', cli_number(cli, "timeout"));
	return g_string_free(query, false);
}

static json_t *exchange(struct cli *cli, struct request *request, int cancel_fd, GError **error)
{
	struct connection connection;
	if (!connect_to_daemon(cli, &connection, error))
		return NULL;

	int64_t timeout_ms = request->timeout_ms ?: client_timeout_ms(cli);
	if (timeout_ms != CLIENT_NO_TIMEOUT)
		connection.deadline_ms =
			clock_now_ms() + (request->waits ? timeout_ms + REPLY_GRACE_MS
							 : MAX(timeout_ms, REPLY_LEAST_MS));
	connection.cancel_fd = cancel_fd;
	struct watched_object watched = {cli, request->progress_path, request};
	if (watched.path && progress_is_visible()) {
		connection.tick = show_progress;
		connection.tick_data = &watched;
	}

	g_autofree char *target = make_target(cli, request, timeout_ms);
	g_autofree char *body = request->body ? json_print(request->body) : NULL;
	request->sent = true;
	connection.headers = request->brief ? "Prefer: return=minimal\r\n" : NULL;
	json_t *reply = NULL;
	if (connection_request(&connection, request->method, target, body, &request->status, error))
		reply = read_reply(&connection, request->status, error);
	connection_clear(&connection);
	if (watched.shown)
		progress_erase();
	return reply;
}

/* A daemon that is stopped removes its socket first; one that crashes leaves it. */
static bool was_stopped(const struct cli *cli, const struct request *request)
{
	g_autofree char *path = g_build_filename(cli->root, "berth.sock", NULL);
	return request->sent && request->status == 0 && !g_file_test(path, G_FILE_TEST_EXISTS);
}

json_t *client_call(struct cli *cli, struct request *request, GError **error)
{
	int64_t start_ms = clock_now_ms();
	request->status = 0;
	request->sent = false;
	struct interrupt interrupt = {.fd = -1};
	if (request->interruptible)
		interrupt_begin(&interrupt);

	g_autoptr(GError) failure = NULL;
	json_auto_t *reply = exchange(cli, request, interrupt.fd, &failure);
	if (request->interruptible && (cli->signal = interrupt_end(&interrupt)))
		return error_set(error, ERROR_FAILED, "interrupted");
	if (reply)
		return g_steal_pointer(&reply);
	int64_t left_ms = client_timeout_ms(cli) - (clock_now_ms() - start_ms);
	if (request->outlasts_a_restart && left_ms > 0 && was_stopped(cli, request)) {
		request->outlasts_a_restart = false;
		request->timeout_ms = client_timeout_ms(cli) == CLIENT_NO_TIMEOUT ? 0 : left_ms;
		return client_call_patiently(cli, request, error);
	}
	if (request->sent && request->status < 300 && request->aftermath)
		return error_set(error, failure->code, "%s; %s", failure->message,
				 request->aftermath);
	g_propagate_error(error, g_steal_pointer(&failure));
	return NULL;
}

json_t *client_get(struct cli *cli, const char *path, GError **error)
{
	return client_call(cli, &(struct request){"GET", path}, error);
}

bool client_look_up(struct cli *cli, const char *path, json_t **found, GError **error)
{
	g_autoptr(GError) failure = NULL;
	*found = client_get(cli, path, &failure);
	if (*found || error_is(failure, ERROR_NOT_FOUND))
		return true;
	g_propagate_error(error, g_steal_pointer(&failure));
	return false;
}

/* Leaves an unfinished line in `pending`. */
static bool hand_over_lines(struct cli *cli, GString *pending, client_line_fn *fn, GError **error)
{
	char *line = pending->str;
	for (char *end; (end = memchr(line, '\n', pending->str + pending->len - line));) {
		*end = '\0';
		if (!fn(cli, line, error))
			return false;
		line = end + 1;
	}
	g_string_erase(pending, 0, line - pending->str);
	return fflush(stdout) == 0 || error_from_errno(error, "write to standard output");
}

static bool stream_reply(struct cli *cli, struct connection *connection, const char *path,
			 client_line_fn *fn, GError **error)
{
	int status;
	connection->deadline_ms = clock_now_ms() + MAX(client_timeout_ms(cli), REPLY_LEAST_MS);
	if (!connection_request(connection, "GET", path, NULL, &status, error))
		return false;
	if (status >= 300)
		return read_reply(connection, status, error);

	connection->deadline_ms = INT64_MAX;
	g_autoptr(GString) pending = g_string_new(NULL);
	for (bool ended = false; !ended;)
		if (!read_more(connection, pending, &ended, error) ||
		    !hand_over_lines(cli, pending, fn, error))
			return false;
	return pending->len == 0 || fn(cli, pending->str, error);
}

bool client_stream(struct cli *cli, const char *path, client_line_fn *fn, GError **error)
{
	struct connection connection;
	if (!connect_to_daemon(cli, &connection, error))
		return false;
	bool done = stream_reply(cli, &connection, path, fn, error);
	connection_clear(&connection);
	return done;
}

json_t *client_call_patiently(struct cli *cli, struct request *request, GError **error)
{
	int64_t timeout_ms = request->timeout_ms ?: client_timeout_ms(cli);
	int64_t start_ms = clock_now_ms();
	for (int64_t pause_ms = RECONNECT_FIRST_MS;;
	     pause_ms = MIN(2 * pause_ms, RECONNECT_LONGEST_MS)) {
		g_autoptr(GError) failure = NULL;
		json_t *reply = client_call(cli, request, &failure);
		if (reply)
			return reply;

		int64_t left_ms = timeout_ms - (clock_now_ms() - start_ms);
		if (!error_is(failure, ERROR_UNAVAILABLE) || left_ms <= pause_ms) {
			g_propagate_error(error, g_steal_pointer(&failure));
			return NULL;
		}
		if (progress_is_visible())
			progress_show(request->status ? failure->message : "berthd");
		g_usleep(pause_ms * 1000);
		if (progress_is_visible())
			progress_erase();
		if (timeout_ms != CLIENT_NO_TIMEOUT)
			request->timeout_ms = left_ms - pause_ms;
	}
}

bool client_check_daemon(const struct cli *cli, GError **error)
{
	struct connection connection;
	if (!connect_to_daemon(cli, &connection, error))
		return false;
	connection_clear(&connection);
	return true;
}
