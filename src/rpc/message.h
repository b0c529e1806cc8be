/* Decoding a protobuf message that came from outside. */
#pragma once

#include <glib.h>
#include <protobuf-c/protobuf-c.h>

/* Two bytes can ask for a whole struct, so the size of a message does not bound the memory that it
 * takes; budget_bytes does. Fails with ERROR_TOO_LARGE or ERROR_INVALID. The type must not contain
 * itself, since protobuf-c does not bound its recursion. */
void *rpc_message_decode(const ProtobufCMessageDescriptor *type, const uint8_t *data,
			 size_t size_bytes, size_t budget_bytes, GError **error);
void rpc_message_free(void *message);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(ProtobufCMessage, rpc_message_free)
