#include "rpc/message.h"

#include <sys/types.h>

#include "base/error.h"

static void *allocate(void *data, size_t size_bytes)
{
	ssize_t *left_bytes = data;
	*left_bytes -= size_bytes;
	return *left_bytes >= 0 ? g_malloc(MAX(size_bytes, 1)) : NULL;
}

static void deallocate(void *data, void *pointer)
{
	g_free(pointer);
}

void *rpc_message_decode(const ProtobufCMessageDescriptor *type, const uint8_t *data,
			 size_t size_bytes, size_t budget_bytes, GError **error)
{
	ssize_t left_bytes = budget_bytes;
	ProtobufCAllocator allocator = {allocate, deallocate, &left_bytes};
	void *message = protobuf_c_message_unpack(type, &allocator, size_bytes, data);
	if (message)
		return message;
	if (left_bytes < 0)
		return error_set(error, ERROR_TOO_LARGE, "a %s takes over %zu MiB to decode",
				 type->short_name, budget_bytes >> 20);
	return error_set(error, ERROR_INVALID, "a message is garbled: it is no valid %s",
			 type->short_name);
}

void rpc_message_free(void *message)
{
	protobuf_c_message_free_unpacked(message, &(ProtobufCAllocator){.free = deallocate});
}
