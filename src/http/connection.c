/* The life of one connection under evhttp 2.1, which tells us of little but finished requests.
 *
 * evhttp accepts a client and asks connection_new_stream for its bufferevent. We keep a reference
 * and watch both buffers. The connection is NEW until, before the loop next polls, `adopt` finds
 * evhttp's own object for it and can hear of its closing. It is then READING, under a timeout,
 * until a request is whole; HANDLING, for any length of time, while we read on only to see a
 * hang-up; and REPLYING until the reply is written, when it is READING again. Every end goes
 * through on_closed.
 *
 * What can go wrong:
 * - A request is too slow. It gets 408, and an idle connection is just closed.
 * - There are too many connections. The one that has gone longest without a handler makes room.
 * - All buffers together are over their limit. Those that hold more than a little are dropped,
 *   oldest first. One whose own input is over its limit is doomed, and dropped soon after.
 * - evhttp refuses a request itself. on_output sees its status line, and its HTML page is replaced
 *   by an error in the server's shape.
 * After an error the socket is drained (drain.c), or a client that is still sending would get a
 * reset instead of the reply. A connection cannot be freed from inside its own evhttp callbacks, so
 * those leave the work to the `deferred` event.
 *
 * Two things here are not promised by libevent, which is why meson.build pins its version: that the
 * bufferevent's callback argument is the evhttp_connection, and that a status line is queued in one
 * piece. */
#include "http/connection.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/listener.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/units.h"
#include "http/drain.h"

/* Ordinary requests and replies are smaller, so they get through however much others hold. */
#define LITTLE_BYTES (8 << 10)
/* What a socket takes at once. At libevent's 16 KiB, a long reply waits through many turns. */
#define WRITE_BYTES (256 << 10)

static GQueue *queue_of(struct http_connection *connection)
{
	struct http_server *server = connection->server;
	return connection->phase == CONNECTION_HANDLING ? &server->handled : &server->unhandled;
}

static void recount(struct http_connection *connection)
{
	size_t unread_bytes = evbuffer_get_length(bufferevent_get_output(connection->stream));
	connection->server->buffered_bytes -= connection->buffered_bytes;
	connection->buffered_bytes =
		connection->doomed ? 0 : connection->heard_bytes + unread_bytes;
	connection->server->buffered_bytes += connection->buffered_bytes;
}

static void drop_over_limit(struct http_connection *connection);

/* At once: one turn of the loop can answer hundreds of requests. */
static void enforce_buffer_limit(const GQueue *queue, const struct http_connection *spared)
{
	const struct http_server *server = spared->server;
	GList *next = queue->head;
	while (next && server->buffered_bytes > HTTP_MAX_BUFFERED_BYTES) {
		struct http_connection *connection = next->data;
		next = next->next;
		if (connection != spared && connection->buffered_bytes > LITTLE_BYTES)
			drop_over_limit(connection);
	}
}

/* One reply may be larger than the whole limit, so a connection never makes way for itself. */
static void account(struct http_connection *connection, const struct evbuffer_cb_info *change)
{
	recount(connection);
	if (change->n_added > 0 && !connection->doomed) {
		enforce_buffer_limit(&connection->server->unhandled, connection);
		enforce_buffer_limit(&connection->server->handled, connection);
	}
}

static void enter_phase(struct http_connection *connection, enum connection_phase phase)
{
	g_queue_unlink(queue_of(connection), &connection->link);
	connection->phase = phase;
	g_queue_push_tail_link(queue_of(connection), &connection->link);

	connection->heard_bytes = 0;
	recount(connection);
	if (phase == CONNECTION_READING)
		timer_start(connection->timeout, connection->server->options.timeout_ms);
	else
		timer_stop(connection->timeout);
}

static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *change, void *data)
{
	struct http_connection *connection = data;
	connection->heard_bytes += change->n_added;
	account(connection, change);
	/* evhttp bounds neither a chunk's size line nor what is sent ahead of a reply. */
	if (evbuffer_get_length(input) >
	    connection->server->options.max_body_bytes + 2 * HTTP_MAX_HEADER_BYTES)
		connection_doom(connection);
}

/* A status line that is queued while we are not answering is evhttp's own. */
static void on_output(struct evbuffer *output, const struct evbuffer_cb_info *change, void *data)
{
	struct http_connection *connection = data;
	char line[sizeof("HTTP/1.1 400")] = "";
	struct evbuffer_ptr added;
	account(connection, change);
	if (connection->phase != CONNECTION_READING || connection->needs_draining ||
	    change->n_added < sizeof(line))
		return;

	evbuffer_ptr_set(output, &added, change->orig_size, EVBUFFER_PTR_SET);
	evbuffer_unfreeze(output, true);
	evbuffer_copyout_from(output, &added, line, sizeof(line) - 1);
	int status = strtol(line + strlen("HTTP/1.1"), NULL, 10);
	if (status >= HTTP_BADREQUEST) {
		connection->own_error = status;
		connection->needs_draining = true;
		event_active(connection->deferred, 0, 0);
	}
}

static void empty(struct evbuffer *buffer)
{
	evbuffer_unfreeze(buffer, true);
	evbuffer_drain(buffer, evbuffer_get_length(buffer));
}

static void connection_free(struct http_connection *connection)
{
	struct bufferevent *stream = connection->stream;
	connection->server->buffered_bytes -= connection->buffered_bytes;
	g_hash_table_remove(connection->server->connections, stream);
	g_queue_unlink(queue_of(connection), &connection->link);
	if (connection->postponed)
		g_queue_unlink(&connection->server->postponed, &connection->postponed_link);
	evbuffer_remove_cb(bufferevent_get_input(stream), on_input, connection);
	evbuffer_remove_cb(bufferevent_get_output(stream), on_output, connection);
	/* libevent would keep the memory until the end of this turn. */
	empty(bufferevent_get_input(stream));
	empty(bufferevent_get_output(stream));
	bufferevent_decref(stream);
	event_free(connection->deferred);
	timer_free(connection->timeout);
	g_free(connection);
}

static void on_closed(struct evhttp_connection *evhttp, void *data)
{
	struct http_connection *connection = data;
	struct http_server *server = connection->server;
	if (connection->request)
		request_lose_connection(connection->request);
	if (connection->needs_draining)
		drain_start(server->loop, &server->drains, bufferevent_getfd(connection->stream));
	connection_free(connection);
}

/* evhttp has made itself the bufferevent's user by now, and nothing has been read yet. If it failed
 * to, this frees the connection. */
static bool adopt(struct http_connection *connection)
{
	int64_t timeout_ms = connection->server->options.timeout_ms;
	bufferevent_getcb(connection->stream, NULL, NULL, NULL, (void **)&connection->evhttp);
	if (!connection->evhttp) {
		connection_free(connection);
		return false;
	}
	evhttp_connection_set_closecb(connection->evhttp, on_closed, connection);
	/* A timeout on reading would end idle streams and slow handlers. */
	bufferevent_set_timeouts(connection->stream, NULL,
				 &(struct timeval){timeout_ms / 1000, timeout_ms % 1000 * 1000});
	enter_phase(connection, CONNECTION_READING);
	return true;
}

/* Without waiting: the socket takes what it can of the output. Under TLS that is nothing. */
static void write_now(struct http_connection *connection)
{
	struct evbuffer *output = bufferevent_get_output(connection->stream);
	if (connection->server->options.tls || evbuffer_get_length(output) == 0)
		return;
	evbuffer_unfreeze(output, true);
	evbuffer_write(output, bufferevent_getfd(connection->stream));
	evbuffer_freeze(output, true);
}

static void close_now(struct http_connection *connection)
{
	if (connection->phase == CONNECTION_NEW && !adopt(connection))
		return;

	write_now(connection);
	evhttp_connection_free(connection->evhttp);
}

static void replace_output_by_error(struct http_connection *connection, int status,
				    const char *message)
{
	json_auto_t *json = server_shape_error(connection->server, status, message);
	g_autofree char *body = json_print(json);
	struct evbuffer *output = bufferevent_get_output(connection->stream);
	connection->needs_draining = true;
	empty(output);
	evbuffer_add_printf(output,
			    "HTTP/1.1 %d Error\r\nContent-Type: application/json\r\n"
			    "Content-Length: %zu\r\nConnection: close\r\n\r\n%s\n",
			    status, strlen(body) + 1, body);
}

static void drop_over_limit(struct http_connection *connection)
{
	connection->doomed = true;
	if (connection->phase == CONNECTION_READING)
		replace_output_by_error(connection, HTTP_SERVUNAVAIL,
					"too much is buffered for requests that have not ended");
	close_now(connection);
}

static char *describe_own_error(const struct http_connection *connection, int status)
{
	g_autofree char *limit = size_format(connection->server->options.max_body_bytes);
	if (status == HTTP_ENTITYTOOLARGE)
		return g_strdup_printf("the request's body is over the limit of %sB", limit);
	if (status == HTTP_NOTIMPLEMENTED)
		return g_strdup("the request's method is not supported");
	return g_strdup_printf("the request is not valid HTTP/1.1, or its headers are over the "
			       "limit of %dKiB",
			       HTTP_MAX_HEADER_BYTES >> 10);
}

static void on_timeout(void *data)
{
	struct http_connection *connection = data;
	g_autofree char *limit = duration_format(connection->server->options.timeout_ms);
	g_autofree char *message = g_strdup_printf("the request did not arrive within %s", limit);
	if (connection->heard_bytes > 0)
		replace_output_by_error(connection, 408, message);
	close_now(connection);
}

void connections_evict_one(struct http_server *server)
{
	struct http_connection *oldest = g_queue_peek_head(&server->unhandled);
	if (!oldest || oldest->phase == CONNECTION_NEW)
		return;

	g_autofree char *message = g_strdup_printf("too many connections: the limit is %u",
						   server->options.max_connections);
	if (oldest->phase != CONNECTION_REPLYING)
		replace_output_by_error(oldest, HTTP_SERVUNAVAIL, message);
	close_now(oldest);
}

static bool is_overfull(const struct http_server *server)
{
	return g_hash_table_size(server->connections) > server->options.max_connections;
}

static void start_reading(struct http_connection *connection)
{
	struct http_server *server = connection->server;
	adopt(connection);
	if (is_overfull(server))
		connections_evict_one(server);
}

static void do_deferred(evutil_socket_t fd, short what, void *data)
{
	struct http_connection *connection = data;
	if (connection->phase == CONNECTION_NEW) {
		start_reading(connection);
	} else if (connection->doomed) {
		drop_over_limit(connection);
	} else {
		g_autofree char *message = describe_own_error(connection, connection->own_error);
		replace_output_by_error(connection, connection->own_error, message);
	}
}

struct bufferevent *connection_new_stream(struct event_base *base, void *data)
{
	struct http_server *server = data;
	const struct http_tls *tls = server->options.tls;
	struct bufferevent *stream = tls ? tls->new_stream(tls, base)
					 : bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
	struct http_connection *connection = g_new(struct http_connection, 1);
	*connection = (struct http_connection){
		.server = server,
		.link.data = connection,
		.postponed_link.data = connection,
		.stream = stream,
		.timeout = timer_new(server->loop, on_timeout, connection),
		.deferred = event_new(base, -1, 0, do_deferred, connection),
	};
	bufferevent_incref(stream);
	bufferevent_set_max_single_write(stream, WRITE_BYTES);
	evbuffer_add_cb(bufferevent_get_input(stream), on_input, connection);
	evbuffer_add_cb(bufferevent_get_output(stream), on_output, connection);
	g_hash_table_insert(server->connections, stream, connection);
	g_queue_push_tail_link(&server->unhandled, &connection->link);
	event_active(connection->deferred, 0, 0);

	/* The listener would go on through its whole backlog before anyone made room. */
	if (is_overfull(server)) {
		evconnlistener_disable(server->listener);
		timer_start(server->pause, 0);
	}
	return stream;
}

struct http_connection *connection_find(struct http_server *server, struct evhttp_request *incoming)
{
	return g_hash_table_lookup(
		server->connections,
		evhttp_connection_get_bufferevent(evhttp_request_get_connection(incoming)));
}

void connection_postpone(struct http_connection *connection, struct evhttp_request *incoming)
{
	bufferevent_disable(connection->stream, EV_READ);
	connection->postponed = incoming;
	g_queue_push_tail_link(&connection->server->postponed, &connection->postponed_link);
}

struct evhttp_request *connections_take_postponed(struct http_server *server)
{
	struct http_connection *connection = g_queue_pop_head_link(&server->postponed)->data;
	return g_steal_pointer(&connection->postponed);
}

void connection_begin_handling(struct http_connection *connection, struct http_request *request)
{
	connection->request = request;
	enter_phase(connection, CONNECTION_HANDLING);

	/* Only by reading do we see a hang-up, but evhttp's reader ends the process if bytes arrive
	 * while a reply is owed. evhttp puts it back for the next request. */
	bufferevent_data_cb on_written;
	bufferevent_event_cb on_event;
	bufferevent_getcb(connection->stream, NULL, &on_written, &on_event, NULL);
	bufferevent_setcb(connection->stream, NULL, on_written, on_event, connection->evhttp);
	bufferevent_enable(connection->stream, EV_READ);
}

static void on_reply_written(struct evhttp_request *incoming, void *connection)
{
	enter_phase(connection, CONNECTION_READING);
}

void connection_end_handling(struct http_connection *connection, struct evhttp_request *incoming)
{
	connection->request = NULL;
	enter_phase(connection, CONNECTION_REPLYING);
	evhttp_request_set_on_complete_cb(incoming, on_reply_written, connection);
	/* A client that has closed only its sending half still gets the reply. */
	bufferevent_disable(connection->stream, EV_READ);
}

/* libevent would write in the next turn, which can be long in coming on a busy daemon. It still
 * ends the request then, and writes what the socket did not take. */
void connection_send_reply(struct http_connection *connection, struct evhttp_request *incoming,
			   int status)
{
	evhttp_send_reply(incoming, status, NULL, NULL);
	write_now(connection);
}

static void forward_if_written(struct bufferevent *stream, void *data)
{
	const struct http_connection *connection = data;
	if (evbuffer_get_length(bufferevent_get_output(stream)) == 0)
		connection->on_written(stream, connection->evhttp);
}

static void forward_event(struct bufferevent *stream, short what, void *data)
{
	const struct http_connection *connection = data;
	connection->on_event(stream, what, connection->evhttp);
}

/* Under TLS, word that the output is empty comes late. If the last lines were added meanwhile,
 * evhttp would take them for written, and never send them. */
void connection_end_stream(struct http_connection *connection, struct evhttp_request *incoming)
{
	const struct http_server *server = connection->server;
	struct bufferevent *stream = connection->stream;
	evhttp_send_reply_end(incoming);
	if (!server->options.tls || !g_hash_table_contains(server->connections, stream) ||
	    connection->phase != CONNECTION_REPLYING)
		return;
	bufferevent_getcb(stream, NULL, &connection->on_written, &connection->on_event, NULL);
	bufferevent_setcb(stream, NULL, forward_if_written, forward_event, connection);
}

void connection_doom(struct http_connection *connection)
{
	connection->doomed = true;
	recount(connection);
	event_active(connection->deferred, 0, 0);
}

void connections_close_all(struct http_server *server)
{
	while (server->handled.head)
		close_now(server->handled.head->data);
	while (server->unhandled.head)
		close_now(server->unhandled.head->data);
	drains_clear(&server->drains);
}
