/* One call at the server. The stream, the handler and each posted callback hold a reference, since
 * any of them may be the last to end. */
#include "rpc/exchange.h"

#include "base/text.h"
#include "rpc/wire.h"

#define MAX_QUOTED_PATH_BYTES 200

struct rpc_exchange {
	struct rpc_service service;
	struct link *link; /* NULL once the stream is gone */
	int32_t stream_id;

	char *path;
	const struct rpc_method *method;
	bool is_post;
	bool is_grpc;
	bool has_bad_timeout;
	struct timer *deadline;
	struct wire_inbox inbox;
	GQueue requests;

	bool answering; /* the response's headers are submitted */
	bool has_status;
	enum rpc_code code;
	char *encoded_message;
	struct wire_outbox outbox;

	bool with_handler;
	bool cancelled;
};

static void exchange_clear(void *data)
{
	struct rpc_exchange *exchange = data;
	g_queue_clear_full(&exchange->requests, rpc_message_free);
	wire_inbox_clear(&exchange->inbox);
	wire_outbox_clear(&exchange->outbox);
	g_free(exchange->encoded_message);
	g_free(exchange->path);
}

static void release(struct rpc_exchange *exchange)
{
	g_rc_box_release_full(exchange, exchange_clear);
}

static void reset(struct rpc_exchange *exchange, uint32_t http2_error)
{
	nghttp2_submit_rst_stream(link_session(exchange->link), 0, exchange->stream_id,
				  http2_error);
	link_wake(exchange->link);
	exchange->cancelled = true;
}

static void on_deadline(void *exchange)
{
	reset(exchange, NGHTTP2_CANCEL);
}

/* Submits the status: as trailers, or together with the headers if no message went before. */
static void submit_status(struct rpc_exchange *exchange, const char *http_status)
{
	char code[16];
	g_snprintf(code, sizeof(code), "%d", exchange->code);
	const nghttp2_nv headers[] = {
		wire_header(":status", http_status),
		wire_header("content-type", WIRE_CONTENT_TYPE),
		wire_header("grpc-status", code),
		wire_header("grpc-message", exchange->encoded_message),
	};
	size_t count = G_N_ELEMENTS(headers) - !*exchange->encoded_message;
	nghttp2_session *session = link_session(exchange->link);
	if (exchange->answering)
		nghttp2_submit_trailer(session, exchange->stream_id, headers + 2, count - 2);
	else
		nghttp2_submit_response(session, exchange->stream_id, headers, count, NULL);
}

static ssize_t read_reply(nghttp2_session *session, int32_t stream_id, uint8_t *buffer,
			  size_t max_bytes, uint32_t *flags, nghttp2_data_source *source,
			  void *data)
{
	struct rpc_exchange *exchange = source->ptr;
	size_t size_bytes = wire_outbox_take(&exchange->outbox, buffer, max_bytes);
	if (exchange->has_status && wire_outbox_is_empty(&exchange->outbox)) {
		*flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
		submit_status(exchange, "200");
	} else if (size_bytes == 0) {
		return NGHTTP2_ERR_DEFERRED;
	}
	return size_bytes;
}

static void set_status(struct rpc_exchange *exchange, const char *http_status, enum rpc_code code,
		       const char *message)
{
	if (exchange->cancelled || exchange->has_status)
		return;

	exchange->has_status = true;
	exchange->code = code;
	exchange->encoded_message = wire_status_encode(message);
	if (exchange->answering)
		nghttp2_session_resume_data(link_session(exchange->link), exchange->stream_id);
	else
		submit_status(exchange, http_status);
	link_wake(exchange->link);
}

static void refuse(struct rpc_exchange *exchange, enum rpc_code code, const char *message)
{
	set_status(exchange, "200", code, message);
}

struct rpc_exchange *exchange_new(const struct rpc_service *service, struct link *link,
				  int32_t stream_id)
{
	struct rpc_exchange *exchange = g_rc_box_new(struct rpc_exchange);
	*exchange = (struct rpc_exchange){*service, link, stream_id};
	exchange->deadline = timer_new(service->loop, on_deadline, exchange);
	return exchange;
}

void exchange_hear_header(struct rpc_exchange *exchange, const char *name, const char *value)
{
	int64_t timeout_ms;
	if (g_str_equal(name, ":path"))
		text_set(&exchange->path, value);
	else if (g_str_equal(name, ":method"))
		exchange->is_post = g_str_equal(value, "POST");
	else if (g_str_equal(name, "content-type"))
		exchange->is_grpc = wire_is_grpc(value);
	else if (g_str_equal(name, "grpc-timeout") && wire_timeout_parse(value, &timeout_ms))
		timer_start(exchange->deadline, timeout_ms);
	else if (g_str_equal(name, "grpc-timeout"))
		exchange->has_bad_timeout = true;
}

static void choose_method(struct rpc_exchange *exchange)
{
	const struct rpc_method *method = exchange->service.methods;
	while (method->path && !text_equal(method->path, exchange->path))
		method++;

	if (!exchange->is_post) {
		set_status(exchange, "405", RPC_INTERNAL, "a gRPC request is a POST");
	} else if (!exchange->is_grpc) {
		set_status(exchange, "415", RPC_INTERNAL, "the content type is not gRPC's");
	} else if (exchange->has_bad_timeout) {
		refuse(exchange, RPC_INTERNAL, "grpc-timeout is malformed");
	} else if (!method->path) {
		g_autofree char *path = text_shorten(exchange->path ?: "", MAX_QUOTED_PATH_BYTES);
		g_autofree char *message = g_strconcat("unknown method ", path, NULL);
		refuse(exchange, RPC_UNIMPLEMENTED, message);
	} else {
		exchange->method = method;
	}
}

void exchange_hear_data(struct rpc_exchange *exchange, const uint8_t *data, size_t size_bytes)
{
	g_autoptr(GError) error = NULL;
	if (exchange->has_status || exchange->cancelled)
		return;

	if (!wire_inbox_feed(&exchange->inbox, data, size_bytes, exchange->method->request_type,
			     &exchange->requests, &error))
		refuse(exchange, wire_error_code(error), error->message);
	else if (exchange->requests.length > 1)
		refuse(exchange, RPC_INTERNAL, "the request has more than one message");
}

static void run_handler(void *data)
{
	struct rpc_exchange *exchange = data;
	if (exchange->cancelled) {
		release(exchange);
		return;
	}
	exchange->with_handler = true;
	exchange->method->handler(exchange, g_queue_peek_head(&exchange->requests),
				  exchange->service.data);
}

void exchange_hear_frame(struct rpc_exchange *exchange, const nghttp2_frame *frame)
{
	if (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA)
		return;
	if (frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST)
		choose_method(exchange);
	if (!(frame->hd.flags & NGHTTP2_FLAG_END_STREAM) || exchange->has_status)
		return;

	if (exchange->requests.length == 0 || !wire_inbox_is_empty(&exchange->inbox))
		refuse(exchange, RPC_INTERNAL, "the request ended without a whole message");
	else
		loop_post(exchange->service.loop, run_handler, g_rc_box_acquire(exchange));
}

void exchange_lose_stream(struct rpc_exchange *exchange)
{
	exchange->link = NULL;
	g_clear_pointer(&exchange->deadline, timer_free);
	exchange->cancelled = true;
	release(exchange);
}

const char *rpc_exchange_path(const struct rpc_exchange *exchange)
{
	return exchange->method->path;
}

bool rpc_exchange_is_cancelled(const struct rpc_exchange *exchange)
{
	return exchange->cancelled;
}

static void begin_answer(struct rpc_exchange *exchange)
{
	const nghttp2_nv headers[] = {
		wire_header(":status", "200"),
		wire_header("content-type", WIRE_CONTENT_TYPE),
	};
	exchange->answering = true;
	nghttp2_submit_response(link_session(exchange->link), exchange->stream_id, headers,
				G_N_ELEMENTS(headers),
				&(nghttp2_data_provider){{.ptr = exchange}, read_reply});
}

void rpc_send(struct rpc_exchange *exchange, const ProtobufCMessage *message)
{
	g_autoptr(GError) error = NULL;
	if (exchange->cancelled)
		return;

	if (!wire_outbox_add(&exchange->outbox, message, &error)) {
		refuse(exchange, wire_error_code(error), error->message);
		exchange->cancelled = true;
		return;
	}
	if (exchange->answering)
		nghttp2_session_resume_data(link_session(exchange->link), exchange->stream_id);
	else
		begin_answer(exchange);
	link_wake(exchange->link);
}

static void end(struct rpc_exchange *exchange, enum rpc_code code, const char *message)
{
	g_assert(exchange->with_handler);
	exchange->with_handler = false;
	set_status(exchange, "200", code, message);
	release(exchange);
}

void rpc_reply(struct rpc_exchange *exchange, const ProtobufCMessage *message)
{
	rpc_send(exchange, message);
	rpc_finish(exchange);
}

void rpc_finish(struct rpc_exchange *exchange)
{
	end(exchange, RPC_OK, "");
}

void rpc_fail(struct rpc_exchange *exchange, enum rpc_code code, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	g_autofree char *message = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	end(exchange, code, message);
}
