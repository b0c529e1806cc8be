#include "rpc/wire.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "rpc/limits.h"

/* A flag for compression, then the length. */
#define PREFIX_BYTES 5
#define TIMEOUT_MAX_DIGITS 8
#define TIMEOUT_MAX_VALUE 99999999

enum rpc_code wire_error_code(const GError *error)
{
	return error_is(error, ERROR_TOO_LARGE) ? RPC_RESOURCE_EXHAUSTED : RPC_INTERNAL;
}

static bool check_size(size_t size_bytes, GError **error)
{
	if (size_bytes > RPC_MAX_MESSAGE_BYTES)
		return error_set(error, ERROR_TOO_LARGE,
				 "a message of %zu bytes is over the limit of %d MiB", size_bytes,
				 RPC_MAX_MESSAGE_BYTES >> 20);
	return true;
}

bool wire_outbox_add(struct wire_outbox *outbox, const ProtobufCMessage *message, GError **error)
{
	size_t size_bytes = protobuf_c_message_get_packed_size(message);
	if (!check_size(size_bytes, error))
		return false;

	if (!outbox->bytes)
		outbox->bytes = g_byte_array_new();
	if (outbox->taken_bytes > 0)
		g_byte_array_remove_range(outbox->bytes, 0, outbox->taken_bytes);
	outbox->taken_bytes = 0;

	size_t start = outbox->bytes->len;
	if (start + size_bytes > RPC_MAX_BACKLOG_BYTES)
		return error_set(error, ERROR_TOO_LARGE, "the peer has left %zu bytes unread",
				 start);

	g_byte_array_set_size(outbox->bytes, start + PREFIX_BYTES + size_bytes);
	uint8_t *frame = outbox->bytes->data + start;
	uint32_t length = GUINT32_TO_BE(size_bytes);
	frame[0] = 0;
	memcpy(frame + 1, &length, sizeof(length));
	protobuf_c_message_pack(message, frame + PREFIX_BYTES);
	return true;
}

size_t wire_outbox_take(struct wire_outbox *outbox, uint8_t *to, size_t max_bytes)
{
	if (wire_outbox_is_empty(outbox))
		return 0;

	size_t size_bytes = MIN(max_bytes, outbox->bytes->len - outbox->taken_bytes);
	memcpy(to, outbox->bytes->data + outbox->taken_bytes, size_bytes);
	outbox->taken_bytes += size_bytes;
	return size_bytes;
}

bool wire_outbox_is_empty(const struct wire_outbox *outbox)
{
	return !outbox->bytes || outbox->taken_bytes == outbox->bytes->len;
}

void wire_outbox_clear(struct wire_outbox *outbox)
{
	g_clear_pointer(&outbox->bytes, g_byte_array_unref);
	outbox->taken_bytes = 0;
}

bool wire_inbox_feed(struct wire_inbox *inbox, const uint8_t *data, size_t size_bytes,
		     const ProtobufCMessageDescriptor *type, GQueue *messages, GError **error)
{
	if (!inbox->bytes)
		inbox->bytes = g_byte_array_new();
	GByteArray *bytes = g_byte_array_append(inbox->bytes, data, size_bytes);

	size_t start = 0;
	while (bytes->len - start >= PREFIX_BYTES) {
		const uint8_t *frame = bytes->data + start;
		uint32_t length;
		memcpy(&length, frame + 1, sizeof(length));
		length = GUINT32_FROM_BE(length);
		if (frame[0] != 0)
			return error_set(error, ERROR_INVALID,
					 "a message is garbled or compressed");
		if (!check_size(length, error))
			return false;
		if (bytes->len - start - PREFIX_BYTES < length)
			break;

		void *message = rpc_message_decode(type, frame + PREFIX_BYTES, length,
						   RPC_MAX_DECODED_BYTES, error);
		if (!message)
			return false;
		g_queue_push_tail(messages, message);
		start += PREFIX_BYTES + length;
	}

	/* A long-lived stream does not keep the room that its largest message took. */
	if (start == bytes->len)
		wire_inbox_clear(inbox);
	else if (start > 0)
		g_byte_array_remove_range(bytes, 0, start);
	return true;
}

bool wire_inbox_is_empty(const struct wire_inbox *inbox)
{
	return !inbox->bytes;
}

void wire_inbox_clear(struct wire_inbox *inbox)
{
	g_clear_pointer(&inbox->bytes, g_byte_array_unref);
}

nghttp2_nv wire_header(const char *name, const char *value)
{
	return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value)};
}

bool wire_is_grpc(const char *content_type)
{
	return g_str_has_prefix(content_type, WIRE_CONTENT_TYPE) &&
	       strchr("+;", content_type[strlen(WIRE_CONTENT_TYPE)]);
}

static const struct {
	char letter;
	int64_t ms, per; /* one unit lasts ms / per milliseconds */
} timeout_units[] = {
	{'m', 1, 1},       {'S', 1000, 1}, {'M', 60000, 1},
	{'H', 3600000, 1}, {'u', 1, 1000}, {'n', 1, 1000000},
};

char *wire_timeout_format(int64_t timeout_ms)
{
	for (size_t i = 0; timeout_units[i].per == 1; i++) {
		int64_t value = (MAX(timeout_ms, 1) - 1) / timeout_units[i].ms + 1;
		if (value <= TIMEOUT_MAX_VALUE)
			return g_strdup_printf("%d%c", (int)value, timeout_units[i].letter);
	}
	return g_strdup_printf("%dH", TIMEOUT_MAX_VALUE);
}

bool wire_timeout_parse(const char *text, int64_t *timeout_ms)
{
	size_t digits = strspn(text, "0123456789");
	if (digits == 0 || digits > TIMEOUT_MAX_DIGITS || strlen(text) != digits + 1)
		return false;

	for (size_t i = 0; i < G_N_ELEMENTS(timeout_units); i++) {
		if (timeout_units[i].letter != text[digits])
			continue;
		int64_t scaled = g_ascii_strtoll(text, NULL, 10) * timeout_units[i].ms;
		*timeout_ms = (scaled + timeout_units[i].per - 1) / timeout_units[i].per;
		return true;
	}
	return false;
}

char *wire_status_encode(const char *message)
{
	GString *header = g_string_new(NULL);
	for (const guchar *c = (const guchar *)message; *c; c++) {
		/* HTTP/2 forbids a space at either end of a value. */
		bool at_edge = header->len == 0 || !c[1];
		if (header->len >= RPC_MAX_STATUS_BYTES && (*c & 0xc0) != 0x80) {
			g_string_append(header, "...");
			break;
		}
		if (*c < ' ' || *c > '~' || *c == '%' || (*c == ' ' && at_edge))
			g_string_append_printf(header, "%%%02X", *c);
		else
			g_string_append_c(header, *c);
	}
	return g_string_free(header, false);
}

char *wire_status_decode(const char *header)
{
	g_autoptr(GString) text = g_string_new(NULL);
	for (const char *c = header; *c; c++) {
		bool is_escape = *c == '%' && g_ascii_isxdigit(c[1]) && g_ascii_isxdigit(c[2]);
		int byte = is_escape ? g_ascii_xdigit_value(c[1]) * 16 + g_ascii_xdigit_value(c[2])
				     : 0;
		g_string_append_c(text, byte ?: *c);
		c += byte ? 2 : 0;
	}
	return text_shorten(text->str, RPC_MAX_STATUS_BYTES);
}

enum rpc_code wire_code_of_http_status(int status)
{
	switch (status) {
	case 400:
		return RPC_INTERNAL;
	case 401:
		return RPC_UNAUTHENTICATED;
	case 403:
		return RPC_PERMISSION_DENIED;
	case 404:
		return RPC_UNIMPLEMENTED;
	case 429:
	case 502:
	case 503:
	case 504:
		return RPC_UNAVAILABLE;
	default:
		return RPC_UNKNOWN;
	}
}

enum rpc_code wire_code_of_reset(uint32_t http2_error)
{
	switch (http2_error) {
	case NGHTTP2_REFUSED_STREAM:
		return RPC_UNAVAILABLE;
	case NGHTTP2_CANCEL:
		return RPC_CANCELLED;
	case NGHTTP2_ENHANCE_YOUR_CALM:
		return RPC_RESOURCE_EXHAUSTED;
	case NGHTTP2_INADEQUATE_SECURITY:
		return RPC_PERMISSION_DENIED;
	default:
		return RPC_INTERNAL;
	}
}
