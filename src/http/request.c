/* A request copies what it needs from evhttp's, which dies with the connection. The handler and
 * each posted callback hold a reference. */
#include "http/request.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/keyvalq_struct.h>
#include <string.h>

#include "base/error.h"
#include "base/json.h"
#include "base/strmap.h"
#include "base/text.h"
#include "http/backlog.h"
#include "http/connection.h"

struct http_request {
	struct loop *loop;
	/* Both are NULL once the client has hung up or the request has ended. */
	struct http_connection *connection;
	struct evhttp_request *incoming;

	const char *method;
	char *path;
	char **segments; /* decoded */
	GHashTable *params;
	GHashTable *query;
	GHashTable *headers; /* by lower-case name */
	char *body;
	size_t body_bytes;
	bool has_peer;
	struct ucred peer;

	loop_fn *on_hangup;
	void *hangup_data;
};

static void request_clear(void *data)
{
	struct http_request *request = data;
	g_free(request->path);
	g_strfreev(request->segments);
	strmap_free(request->params);
	strmap_free(request->query);
	strmap_free(request->headers);
	g_free(request->body);
}

static const char *method_name(enum evhttp_cmd_type type)
{
	switch (type) {
	case EVHTTP_REQ_GET:
		return "GET";
	case EVHTTP_REQ_HEAD:
		return "HEAD";
	case EVHTTP_REQ_POST:
		return "POST";
	case EVHTTP_REQ_PUT:
		return "PUT";
	case EVHTTP_REQ_PATCH:
		return "PATCH";
	case EVHTTP_REQ_DELETE:
		return "DELETE";
	default:
		return "OPTIONS";
	}
}

static bool decode(char **text, GError **error)
{
	char *decoded = g_uri_unescape_string(*text, NULL);
	if (!decoded)
		return error_set(error, ERROR_INVALID,
				 "the URL has a malformed %%-escape, or %%00");
	g_free(*text);
	*text = decoded;
	return true;
}

/* Splitting comes first, so that an escaped slash stays inside its segment. The path is then
 * written anew with no needless escape, so that whoever reads it sees what the routes were matched
 * with. */
static bool read_path(struct http_request *request, GError **error)
{
	request->segments = g_strsplit(request->path, "/", 0);
	g_autoptr(GString) path = g_string_new(NULL);
	for (char **segment = request->segments; *segment; segment++) {
		if (!decode(segment, error))
			return false;
		if (segment != request->segments)
			g_string_append_c(path, '/');
		g_string_append_uri_escaped(path, *segment,
					    G_URI_RESERVED_CHARS_ALLOWED_IN_PATH_ELEMENT, false);
	}
	text_set(&request->path, path->str);
	return true;
}

static bool read_query(struct http_request *request, const char *query, GError **error)
{
	/* GLib takes neither an empty item nor a key without "=". */
	g_autoptr(GString) pairs = g_string_new(NULL);
	g_auto(GStrv) items = g_strsplit(query ?: "", "&", 0);
	for (char **item = items; *item; item++)
		if (**item)
			g_string_append_printf(pairs, "%s%s&", *item,
					       strchr(*item, '=') ? "" : "=");
	if (pairs->len == 0)
		return true;

	request->query = g_uri_parse_params(pairs->str, -1, "&", G_URI_PARAMS_WWW_FORM, NULL);
	return request->query ||
	       error_set(error, ERROR_INVALID,
			 "the query has a malformed %%-escape or %%00, or is not UTF-8");
}

static void read_content(struct http_request *request)
{
	for (struct evkeyval *header =
		     evhttp_request_get_input_headers(request->incoming)->tqh_first;
	     header; header = header->next.tqe_next) {
		g_autofree char *name = g_ascii_strdown(header->key, -1);
		strmap_set(&request->headers, name, header->value);
	}

	struct evbuffer *body = evhttp_request_get_input_buffer(request->incoming);
	request->body_bytes = evbuffer_get_length(body);
	request->body = g_malloc0(request->body_bytes + 1);
	evbuffer_remove(body, request->body, request->body_bytes);
}

static bool get_socket_option(const struct http_request *request, int name, void *value,
			      socklen_t *size_bytes)
{
	return getsockopt(bufferevent_getfd(request->connection->stream), SOL_SOCKET, name, value,
			  size_bytes) == 0;
}

static void read_peer(struct http_request *request)
{
	int domain;
	request->has_peer =
		get_socket_option(request, SO_DOMAIN, &domain, &(socklen_t){sizeof(domain)}) &&
		domain == AF_UNIX &&
		get_socket_option(request, SO_PEERCRED, &request->peer,
				  &(socklen_t){sizeof(request->peer)});
}

struct http_request *request_new(struct http_connection *connection,
				 struct evhttp_request *incoming, GError **error)
{
	const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(incoming);
	struct http_request *request = g_rc_box_new(struct http_request);
	*request = (struct http_request){
		.loop = connection->server->loop,
		.connection = connection,
		.incoming = incoming,
		.method = method_name(evhttp_request_get_command(incoming)),
		.path = g_strdup(evhttp_uri_get_path(uri) ?: ""),
	};
	connection_begin_handling(connection, request);
	read_content(request);
	read_peer(request);
	if (read_path(request, error))
		read_query(request, evhttp_uri_get_query(uri), error);
	return request;
}

static bool match(struct http_request *request, const char *pattern, bool bind)
{
	for (char **segment = request->segments; *segment; segment++) {
		size_t length = strcspn(pattern, "/");
		bool is_param = pattern[0] == '{';
		if (is_param
			    ? !**segment
			    : strlen(*segment) != length || strncmp(*segment, pattern, length) != 0)
			return false;
		if (is_param && bind) {
			g_autofree char *name = g_strndup(pattern + 1, length - 2);
			strmap_set(&request->params, name, *segment);
		}
		if (!pattern[length])
			return !segment[1];
		pattern += length + 1;
	}
	return false;
}

bool http_path_matches(struct http_request *request, const char *pattern)
{
	return match(request, pattern, false);
}

void request_bind(struct http_request *request, const char *pattern)
{
	match(request, pattern, true);
}

const char *http_method(const struct http_request *request)
{
	return request->method;
}

const char *http_path(const struct http_request *request)
{
	return request->path;
}

const char *http_param(const struct http_request *request, const char *name)
{
	return strmap_get(request->params, name);
}

const char *http_query(const struct http_request *request, const char *name)
{
	return strmap_get(request->query, name);
}

GHashTable *http_query_map(const struct http_request *request)
{
	return request->query;
}

const char *http_header(const struct http_request *request, const char *name)
{
	g_autofree char *lower = g_ascii_strdown(name, -1);
	return strmap_get(request->headers, lower);
}

const char *http_body(const struct http_request *request, size_t *size_bytes)
{
	if (size_bytes)
		*size_bytes = request->body_bytes;
	return request->body;
}

const struct ucred *http_peer(const struct http_request *request)
{
	return request->has_peer ? &request->peer : NULL;
}

bool http_peer_in_group(const struct http_request *request, gid_t group)
{
	if (!request->has_peer || !request->connection)
		return false;

	/* The first call fails, and says how much room the list needs. */
	socklen_t size_bytes = 0;
	get_socket_option(request, SO_PEERGROUPS, NULL, &size_bytes);
	g_autofree gid_t *groups = g_malloc(size_bytes);
	if (groups && get_socket_option(request, SO_PEERGROUPS, groups, &size_bytes))
		for (size_t i = 0; i < size_bytes / sizeof(gid_t); i++)
			if (groups[i] == group)
				return true;
	return request->peer.gid == group;
}

static void report_hangup(void *data)
{
	struct http_request *request = data;
	loop_fn *fn = g_steal_pointer(&request->on_hangup);
	if (fn)
		fn(request->hangup_data);
	g_rc_box_release_full(request, request_clear);
}

void http_on_hangup(struct http_request *request, loop_fn *fn, void *data)
{
	request->on_hangup = fn;
	request->hangup_data = data;
	if (!request->connection)
		loop_post(request->loop, report_hangup, g_rc_box_acquire(request));
}

void request_lose_connection(struct http_request *request)
{
	/* When the client hangs up evhttp disowns the request. When we close, it frees it. */
	if (!evhttp_request_get_connection(request->incoming))
		evhttp_request_free(request->incoming);
	request->incoming = NULL;
	request->connection = NULL;
	loop_post(request->loop, report_hangup, g_rc_box_acquire(request));
}

bool http_has_hung_up(const struct http_request *request)
{
	return !request->connection;
}

void http_add_header(struct http_request *request, const char *name, const char *value)
{
	if (request->incoming)
		evhttp_add_header(evhttp_request_get_output_headers(request->incoming), name,
				  value);
}

/* Returns evhttp's request for the caller to finish, or NULL if nobody listens. */
static struct evhttp_request *end(struct http_request *request)
{
	struct evhttp_request *incoming = g_steal_pointer(&request->incoming);
	if (incoming)
		connection_end_handling(g_steal_pointer(&request->connection), incoming);
	request->on_hangup = NULL;
	g_rc_box_release_full(request, request_clear);
	return incoming;
}

void http_reply(struct http_request *request, int status, const char *content_type,
		const void *body, size_t size_bytes)
{
	http_add_header(request, "Content-Type", content_type);
	if (request->incoming && size_bytes > 0 && !g_str_equal(request->method, "HEAD"))
		evbuffer_add(evhttp_request_get_output_buffer(request->incoming), body, size_bytes);

	struct http_connection *connection = request->connection;
	struct evhttp_request *incoming = end(request);
	if (incoming)
		connection_send_reply(connection, incoming, status);
}

/* Takes the reference. */
static char *print_line(json_t *value)
{
	g_autofree char *text = json_print(value);
	json_decref(value);
	return g_strconcat(text, "\n", NULL);
}

void http_reply_json(struct http_request *request, int status, json_t *body)
{
	g_autofree char *line = print_line(body);
	http_reply(request, status, "application/json", line, strlen(line));
}

void http_refuse(struct http_request *request, int status, const char *format, ...)
{
	if (!request->connection) {
		end(request);
		return;
	}

	va_list arguments;
	va_start(arguments, format);
	g_autofree char *message = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	http_reply_json(request, status,
			server_shape_error(request->connection->server, status, message));
}

void http_stream_begin(struct http_request *request, const char *content_type)
{
	http_add_header(request, "Content-Type", content_type);
	if (request->incoming)
		evhttp_send_reply_start(request->incoming, HTTP_OK, NULL);
}

void http_stream_json(struct http_request *request, json_t *value)
{
	struct http_connection *connection = request->connection;
	g_autofree char *line = print_line(value);
	if (!connection || connection->doomed)
		return;

	if (evbuffer_get_length(bufferevent_get_output(connection->stream)) >
	    HTTP_MAX_STREAM_BACKLOG_BYTES) {
		connection_doom(connection);
		return;
	}
	struct evbuffer *chunk = evhttp_request_get_output_buffer(request->incoming);
	evbuffer_add(chunk, line, strlen(line));
	evhttp_send_reply_chunk(request->incoming, chunk);
}

size_t http_stream_backlog_bytes(const struct http_request *request)
{
	const struct http_connection *connection = request->connection;
	return connection ? evbuffer_get_length(bufferevent_get_output(connection->stream)) : 0;
}

static void end_unheard(void *request)
{
	end(request);
}

void http_stream_end(struct http_request *request)
{
	/* A stream that has lost a line must not look complete. */
	if (request->connection && request->connection->doomed) {
		http_on_hangup(request, end_unheard, request);
		return;
	}
	struct http_connection *connection = request->connection;
	struct evhttp_request *incoming = end(request);
	if (incoming)
		connection_end_stream(connection, incoming);
}
