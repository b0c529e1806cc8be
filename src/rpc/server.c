#include "rpc/server.h"

#include <event2/listener.h>

#include "rpc/exchange.h"

/* After a failure to accept, which is nearly always a lack of descriptors. */
#define ACCEPT_PAUSE_MS 100
/* A client that provokes this many frames without reading them is dropped. */
#define MAX_QUEUED_FRAMES (8 * RPC_SERVER_MAX_STREAMS)

struct rpc_server {
	struct rpc_service service;
	struct evconnlistener *listener;
	struct timer *pause;
	GQueue connections;
};

struct connection {
	struct rpc_server *server;
	struct link *link;
	GHashTable *exchanges; /* by stream ID */
};

static struct rpc_exchange *find_exchange(struct connection *connection, int32_t stream_id)
{
	return g_hash_table_lookup(connection->exchanges, GINT_TO_POINTER(stream_id));
}

static void accept_if_room(void *data)
{
	struct rpc_server *server = data;
	if (server->connections.length < RPC_SERVER_MAX_CONNECTIONS)
		evconnlistener_enable(server->listener);
	else
		evconnlistener_disable(server->listener);
}

static void connection_free(struct connection *connection)
{
	g_queue_remove(&connection->server->connections, connection);
	link_free(connection->link);
	g_hash_table_unref(connection->exchanges);
	g_free(connection);
}

static void on_closed(const char *reason, void *data)
{
	struct rpc_server *server = ((struct connection *)data)->server;
	connection_free(data);
	accept_if_room(server);
}

static int on_frame_begun(nghttp2_session *session, const nghttp2_frame_hd *header, void *data)
{
	bool flooded = nghttp2_session_get_outbound_queue_size(session) > MAX_QUEUED_FRAMES;
	return flooded ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

static bool opens_stream(const nghttp2_frame *frame)
{
	return frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST;
}

static int on_headers_begun(nghttp2_session *session, const nghttp2_frame *frame, void *data)
{
	struct connection *connection = data;
	int32_t stream_id = frame->hd.stream_id;
	if (opens_stream(frame))
		g_hash_table_insert(
			connection->exchanges, GINT_TO_POINTER(stream_id),
			exchange_new(&connection->server->service, connection->link, stream_id));
	return 0;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
		     size_t name_bytes, const uint8_t *value, size_t value_bytes, uint8_t flags,
		     void *connection)
{
	struct rpc_exchange *exchange = find_exchange(connection, frame->hd.stream_id);
	if (exchange && opens_stream(frame))
		exchange_hear_header(exchange, (const char *)name, (const char *)value);
	return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream_id, const uint8_t *data,
		   size_t size_bytes, void *connection)
{
	struct rpc_exchange *exchange = find_exchange(connection, stream_id);
	if (exchange)
		exchange_hear_data(exchange, data, size_bytes);
	return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *connection)
{
	struct rpc_exchange *exchange = find_exchange(connection, frame->hd.stream_id);
	if (exchange)
		exchange_hear_frame(exchange, frame);
	return 0;
}

/* A client that is still sending when its call is over is told that it can stop. */
static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *data)
{
	int32_t stream_id = frame->hd.stream_id;
	if (frame->hd.type == NGHTTP2_HEADERS && (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) &&
	    nghttp2_session_get_stream_remote_close(session, stream_id) == 0)
		nghttp2_submit_rst_stream(session, 0, stream_id, NGHTTP2_NO_ERROR);
	return 0;
}

static int on_stream_closed(nghttp2_session *session, int32_t stream_id, uint32_t http2_error,
			    void *data)
{
	struct connection *connection = data;
	g_hash_table_remove(connection->exchanges, GINT_TO_POINTER(stream_id));
	return 0;
}

static void set_callbacks(nghttp2_session_callbacks *callbacks)
{
	nghttp2_session_callbacks_set_on_begin_frame_callback(callbacks, on_frame_begun);
	nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_headers_begun);
	nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
	nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
	nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
	nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
	nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
}

static void on_accepted(struct evconnlistener *listener, evutil_socket_t fd,
			struct sockaddr *address, int address_bytes, void *data)
{
	static const struct link_role role = {true, set_callbacks, on_closed};
	struct rpc_server *server = data;
	struct connection *connection = g_new(struct connection, 1);
	*connection = (struct connection){
		.server = server,
		.link = link_new(server->service.loop, fd, NULL, NULL, &role, connection),
		.exchanges = g_hash_table_new_full(NULL, NULL, NULL,
						   (GDestroyNotify)exchange_lose_stream),
	};
	g_queue_push_tail(&server->connections, connection);
	accept_if_room(server);
}

static void on_accept_failed(struct evconnlistener *listener, void *data)
{
	struct rpc_server *server = data;
	evconnlistener_disable(listener);
	timer_start(server->pause, ACCEPT_PAUSE_MS);
}

struct rpc_server *rpc_server_new(struct loop *loop, int listen_fd,
				  const struct rpc_method *methods, void *data)
{
	struct rpc_server *server = g_new(struct rpc_server, 1);
	*server = (struct rpc_server){
		.service = {loop, methods, data},
		.listener = evconnlistener_new(loop_base(loop), on_accepted, server,
					       LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0,
					       listen_fd),
		.pause = timer_new(loop, accept_if_room, server),
	};
	evconnlistener_set_error_cb(server->listener, on_accept_failed);
	return server;
}

void rpc_server_free(struct rpc_server *server)
{
	if (!server)
		return;

	for (struct connection *connection;
	     (connection = g_queue_peek_head(&server->connections));) {
		link_flush(connection->link);
		connection_free(connection);
	}
	evconnlistener_free(server->listener);
	timer_free(server->pause);
	g_free(server);
}
