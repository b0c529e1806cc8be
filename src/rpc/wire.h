/* Private to rpc/: how gRPC spells messages, timeouts and statuses on HTTP/2. No I/O. */
#pragma once

#include <glib.h>
#include <nghttp2/nghttp2.h>
#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

#include "rpc/code.h"
#include "rpc/message.h"

#define WIRE_CONTENT_TYPE "application/grpc"

/* Framed messages on their way out. A zeroed one is empty. */
struct wire_outbox {
	GByteArray *bytes;
	size_t taken_bytes; /* setting it to 0 rewinds to the last wire_outbox_add */
};

/* Bytes that have arrived and do not yet make a message. A zeroed one is empty. */
struct wire_inbox {
	GByteArray *bytes;
};

/* Errors here are ERROR_TOO_LARGE or ERROR_INVALID, which this turns into a status. */
enum rpc_code wire_error_code(const GError *error);

bool wire_outbox_add(struct wire_outbox *outbox, const ProtobufCMessage *message, GError **error);
size_t wire_outbox_take(struct wire_outbox *outbox, uint8_t *to, size_t max_bytes);
bool wire_outbox_is_empty(const struct wire_outbox *outbox);
void wire_outbox_clear(struct wire_outbox *outbox);

/* Appends each message that the data completes to `messages`; free them with rpc_message_free. */
bool wire_inbox_feed(struct wire_inbox *inbox, const uint8_t *data, size_t size_bytes,
		     const ProtobufCMessageDescriptor *type, GQueue *messages, GError **error);
bool wire_inbox_is_empty(const struct wire_inbox *inbox);
void wire_inbox_clear(struct wire_inbox *inbox);

/* Borrows both strings. */
nghttp2_nv wire_header(const char *name, const char *value);
bool wire_is_grpc(const char *content_type);

char *wire_timeout_format(int64_t timeout_ms);
/* Rounds up. */
bool wire_timeout_parse(const char *text, int64_t *timeout_ms);

/* The grpc-message header. Both cut the text at RPC_MAX_STATUS_BYTES. */
char *wire_status_encode(const char *message);
char *wire_status_decode(const char *header);

/* The status of a call that ended without one. */
enum rpc_code wire_code_of_http_status(int status);
enum rpc_code wire_code_of_reset(uint32_t http2_error);
