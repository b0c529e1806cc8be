/* For a stream that has much to say at once, and must pace itself. */
#pragma once

#include "http/request.h"

/* What has been sent and the client has not read yet. See HTTP_MAX_STREAM_BACKLOG_BYTES. */
size_t http_stream_backlog_bytes(const struct http_request *request);
