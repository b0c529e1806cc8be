/* gRPC's status codes, in its numbering. No I/O, so planners can use it. */
#pragma once

#include <stdbool.h>

enum rpc_code {
	RPC_OK,
	RPC_CANCELLED,
	RPC_UNKNOWN,
	RPC_INVALID_ARGUMENT,
	RPC_DEADLINE_EXCEEDED,
	RPC_NOT_FOUND,
	RPC_ALREADY_EXISTS,
	RPC_PERMISSION_DENIED,
	RPC_RESOURCE_EXHAUSTED,
	RPC_FAILED_PRECONDITION,
	RPC_ABORTED,
	RPC_OUT_OF_RANGE,
	RPC_UNIMPLEMENTED,
	RPC_INTERNAL,
	RPC_UNAVAILABLE,
	RPC_DATA_LOSS,
	RPC_UNAUTHENTICATED,
};

#define RPC_CODE_COUNT (RPC_UNAUTHENTICATED + 1)

/* Such as "NOT_FOUND". */
const char *rpc_code_name(enum rpc_code code);
/* Would the plugin say the same again, so that a waiting user should be told no? */
bool rpc_code_is_refusal(enum rpc_code code);
