/* The HTTP server, with the input as all that a client says. */
#include "exchange.h"

static void answer(struct http_request *request, void *data)
{
	g_assert_nonnull(http_param(request, "name"));
	http_reply_json(request, 200, json_object());
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
	return exchange(data, size_bytes,
			(const char *[]){"/v1/{name}", "/v1/things/{name}/x", NULL}, answer);
}
