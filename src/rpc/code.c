#include "rpc/code.h"

static const char *const names[RPC_CODE_COUNT] = {
	[RPC_OK] = "OK",
	[RPC_CANCELLED] = "CANCELLED",
	[RPC_UNKNOWN] = "UNKNOWN",
	[RPC_INVALID_ARGUMENT] = "INVALID_ARGUMENT",
	[RPC_DEADLINE_EXCEEDED] = "DEADLINE_EXCEEDED",
	[RPC_NOT_FOUND] = "NOT_FOUND",
	[RPC_ALREADY_EXISTS] = "ALREADY_EXISTS",
	[RPC_PERMISSION_DENIED] = "PERMISSION_DENIED",
	[RPC_RESOURCE_EXHAUSTED] = "RESOURCE_EXHAUSTED",
	[RPC_FAILED_PRECONDITION] = "FAILED_PRECONDITION",
	[RPC_ABORTED] = "ABORTED",
	[RPC_OUT_OF_RANGE] = "OUT_OF_RANGE",
	[RPC_UNIMPLEMENTED] = "UNIMPLEMENTED",
	[RPC_INTERNAL] = "INTERNAL",
	[RPC_UNAVAILABLE] = "UNAVAILABLE",
	[RPC_DATA_LOSS] = "DATA_LOSS",
	[RPC_UNAUTHENTICATED] = "UNAUTHENTICATED",
};

const char *rpc_code_name(enum rpc_code code)
{
	return names[code < RPC_CODE_COUNT ? code : RPC_UNKNOWN];
}

/* INTERNAL, NOT_FOUND and the like are not here: drivers use them for a backend that is only
 * slow to come up. */
bool rpc_code_is_refusal(enum rpc_code code)
{
	return code == RPC_INVALID_ARGUMENT || code == RPC_ALREADY_EXISTS ||
	       code == RPC_PERMISSION_DENIED || code == RPC_OUT_OF_RANGE ||
	       code == RPC_UNIMPLEMENTED || code == RPC_UNAUTHENTICATED;
}
