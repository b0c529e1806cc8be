#include "rpc/link.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>

#include "rpc/server.h"

/* Frames stay in the session, where a reset can still withdraw them, while this much is unsent. */
#define OUTPUT_FULL_BYTES (256 << 10)
#define STREAM_WINDOW_BYTES (1 << 20)
#define CONNECTION_WINDOW_BYTES (4 << 20)
/* How long a finished session waits for the peer to read its last frames. */
#define FAREWELL_SECONDS 2

struct link {
	const struct link_role *role;
	void *data;
	const struct rpc_tls *tls;
	nghttp2_session *session;
	struct bufferevent *stream;
	struct evbuffer *batch;
	struct event *wake;
};

static void close_link(struct link *link, const char *reason)
{
	link->role->on_closed(reason, link->data);
}

/* Returns 0 or one of nghttp2's errors. */
static int write_frames(struct link *link)
{
	struct evbuffer *output = bufferevent_get_output(link->stream);
	ssize_t size_bytes = 0;
	const uint8_t *frame;
	while (evbuffer_get_length(output) + evbuffer_get_length(link->batch) < OUTPUT_FULL_BYTES &&
	       (size_bytes = nghttp2_session_mem_send(link->session, &frame)) > 0)
		evbuffer_add(link->batch, frame, size_bytes);

	/* Writing now saves a turn of the loop on every call. A full batch goes the long way, so
	 * that on_drained asks for the next. The stream meets any failure again, and reports it. */
	if (!link->tls && size_bytes == 0 && evbuffer_get_length(output) == 0 &&
	    evbuffer_get_length(link->batch) > 0)
		evbuffer_write(link->batch, bufferevent_getfd(link->stream));
	evbuffer_add_buffer(output, link->batch);
	return MIN(size_bytes, 0);
}

static void pump(struct link *link)
{
	int failure = write_frames(link);
	if (failure) {
		close_link(link, nghttp2_strerror(failure));
		return;
	}
	if (nghttp2_session_want_read(link->session) || nghttp2_session_want_write(link->session))
		return;

	if (evbuffer_get_length(bufferevent_get_output(link->stream)) == 0) {
		close_link(link, "the HTTP/2 session ended");
		return;
	}
	bufferevent_disable(link->stream, EV_READ);
	bufferevent_set_timeouts(link->stream, NULL, &(struct timeval){FAREWELL_SECONDS});
}

static void on_wake(evutil_socket_t fd, short what, void *link)
{
	pump(link);
}

static void on_drained(struct bufferevent *stream, void *link)
{
	link_wake(link);
}

static void on_readable(struct bufferevent *stream, void *data)
{
	struct link *link = data;
	struct evbuffer *input = bufferevent_get_input(stream);
	size_t size_bytes = evbuffer_get_length(input);
	ssize_t result =
		nghttp2_session_mem_recv(link->session, evbuffer_pullup(input, -1), size_bytes);
	evbuffer_drain(input, size_bytes);
	if (result < 0)
		close_link(link, nghttp2_strerror(result));
	else
		link_wake(link);
}

static void on_event(struct bufferevent *stream, short what, void *data)
{
	struct link *link = data;
	int socket_error = errno;
	if (what & BEV_EVENT_CONNECTED)
		return;

	g_autofree char *tls_reason = link->tls ? link->tls->explain(stream) : NULL;
	if (tls_reason)
		close_link(link, tls_reason);
	else if (what & BEV_EVENT_TIMEOUT)
		close_link(link, "the peer does not read");
	else if ((what & BEV_EVENT_ERROR) && socket_error != 0)
		close_link(link, g_strerror(socket_error));
	else
		close_link(link, "the peer closed the connection");
}

static nghttp2_session *session_new(const struct link_role *role, void *data)
{
	nghttp2_session_callbacks *callbacks;
	nghttp2_option *option;
	if (nghttp2_session_callbacks_new(&callbacks) != 0 || nghttp2_option_new(&option) != 0)
		g_error("out of memory");
	role->set_callbacks(callbacks);
	/* The library's rules for HTTP refuse what gRPC peers really send: a socket's path as the
	 * authority, a status message that ends in a space. We check the few headers we read. */
	nghttp2_option_set_no_http_messaging(option, true);
	nghttp2_option_set_no_closed_streams(option, true);

	nghttp2_session *session;
	int failure = role->is_server
			      ? nghttp2_session_server_new2(&session, callbacks, data, option)
			      : nghttp2_session_client_new2(&session, callbacks, data, option);
	if (failure)
		g_error("out of memory");
	nghttp2_session_callbacks_del(callbacks);
	nghttp2_option_del(option);

	const nghttp2_settings_entry settings[] = {
		{NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW_BYTES},
		{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, RPC_SERVER_MAX_STREAMS},
		{NGHTTP2_SETTINGS_ENABLE_PUSH, false},
	};
	/* The last is not for a server to send. */
	nghttp2_submit_settings(session, 0, settings, G_N_ELEMENTS(settings) - role->is_server);
	nghttp2_session_set_local_window_size(session, 0, 0, CONNECTION_WINDOW_BYTES);
	return session;
}

struct link *link_new(struct loop *loop, int fd, const struct rpc_tls *tls, const char *host,
		      const struct link_role *role, void *data)
{
	struct event_base *base = loop_base(loop);
	struct link *link = g_new(struct link, 1);
	*link = (struct link){
		.role = role,
		.data = data,
		.tls = tls,
		.session = session_new(role, data),
		.stream = tls ? tls->wrap(tls, base, fd, host)
			      : bufferevent_socket_new(base, fd, BEV_OPT_CLOSE_ON_FREE),
		.batch = evbuffer_new(),
		.wake = event_new(base, -1, 0, on_wake, link),
	};
	bufferevent_setcb(link->stream, on_readable, on_drained, on_event, link);
	bufferevent_set_max_single_write(link->stream, OUTPUT_FULL_BYTES);
	bufferevent_enable(link->stream, EV_READ);
	link_wake(link);
	return link;
}

void link_free(struct link *link)
{
	if (!link)
		return;

	event_free(link->wake);
	evbuffer_free(link->batch);
	bufferevent_free(link->stream);
	nghttp2_session_del(link->session);
	g_free(link);
}

nghttp2_session *link_session(struct link *link)
{
	return link->session;
}

void link_wake(struct link *link)
{
	event_active(link->wake, 0, 0);
}

void link_flush(struct link *link)
{
	write_frames(link);
}
