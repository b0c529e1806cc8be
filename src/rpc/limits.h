/* The bounds that the gRPC client and server share. */
#pragma once

/* A larger message, in either direction, ends its call with RESOURCE_EXHAUSTED. */
#define RPC_MAX_MESSAGE_BYTES (16 << 20)
/* So does one that needs more memory than this once decoded. */
#define RPC_MAX_DECODED_BYTES (128 << 20)
/* So does a stream whose peer leaves more than this unread. */
#define RPC_MAX_BACKLOG_BYTES (2 * RPC_MAX_MESSAGE_BYTES)
/* A longer status message is cut. */
#define RPC_MAX_STATUS_BYTES 4096
