/* Private to rpc/: what server.c, which keeps connections, tells exchange.c of each stream. */
#pragma once

#include "rpc/link.h"
#include "rpc/server.h"

struct rpc_service {
	struct loop *loop;
	const struct rpc_method *methods;
	void *data;
};

/* The stream holds the exchange, and borrows the link, until exchange_lose_stream. */
struct rpc_exchange *exchange_new(const struct rpc_service *service, struct link *link,
				  int32_t stream_id);
void exchange_hear_header(struct rpc_exchange *exchange, const char *name, const char *value);
void exchange_hear_data(struct rpc_exchange *exchange, const uint8_t *data, size_t size_bytes);
void exchange_hear_frame(struct rpc_exchange *exchange, const nghttp2_frame *frame);
void exchange_lose_stream(struct rpc_exchange *exchange);
