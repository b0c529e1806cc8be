/* The gRPC server: methods that take one request and give one reply or a stream of them.
 *
 * A handler gets an exchange and must end it exactly once, at once or later, with rpc_reply,
 * rpc_finish or rpc_fail. The exchange and its request live until then, even if the client has
 * gone or the server has been freed; what is sent on such an exchange is dropped. No callback runs
 * from inside a function of this header. The process must ignore SIGPIPE. */
#pragma once

#include <glib.h>
#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

#include "loop/loop.h"
#include "rpc/code.h"
#include "rpc/limits.h"

/* Past these, new connections wait in the backlog and new calls wait in the client. */
#define RPC_SERVER_MAX_CONNECTIONS 256
#define RPC_SERVER_MAX_STREAMS 256

struct rpc_server;
struct rpc_exchange;

/* `request` is of the method's request_type. */
typedef void rpc_handler_fn(struct rpc_exchange *exchange, const void *request, void *data);

struct rpc_method {
	const char *path; /* "/package.Service/Method" */
	const ProtobufCMessageDescriptor *request_type;
	rpc_handler_fn *handler;
};

/* Takes the listening descriptor. The table is borrowed, and ends with a zeroed entry. Other
 * methods are UNIMPLEMENTED. */
struct rpc_server *rpc_server_new(struct loop *loop, int listen_fd,
				  const struct rpc_method *methods, void *data);
/* Drops every connection, which cancels the open exchanges. */
void rpc_server_free(struct rpc_server *server);

const char *rpc_exchange_path(const struct rpc_exchange *exchange);
/* True once the client has given up, gone or fallen too far behind, or its deadline has passed. */
bool rpc_exchange_is_cancelled(const struct rpc_exchange *exchange);

/* One message of a stream. */
void rpc_send(struct rpc_exchange *exchange, const ProtobufCMessage *message);

/* These end the exchange: with one message and OK, with OK alone, or with another status. */
void rpc_reply(struct rpc_exchange *exchange, const ProtobufCMessage *message);
void rpc_finish(struct rpc_exchange *exchange);
void rpc_fail(struct rpc_exchange *exchange, enum rpc_code code, const char *format, ...)
	G_GNUC_PRINTF(3, 4);
