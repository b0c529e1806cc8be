/* The path and headers of a request to the Kubernetes API. RBAC rules and stored keys rely on parts
 * that are text, and have no slash in them. */
#include <string.h>

#include "exchange.h"
#include "kube/call.h"

static void answer(struct http_request *request, void *data)
{
	struct kube_call *call = kube_call_new(NULL, request, NULL);
	const char *const parts[] = {call->group, call->plural, call->namespace, call->name};
	for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
		g_assert_true(!parts[i] ||
			      (g_utf8_validate(parts[i], -1, NULL) && !strchr(parts[i], '/')));
	g_assert_true(!call->plural || (*call->plural && call->api_version));
	g_assert_true(!call->name || (*call->name && call->plural));
	g_assert_true(!call->namespace || (*call->namespace && call->plural));
	g_assert_true(!call->subresource || call->name);
	g_assert_cmpint(shape_choose(&(struct endpoint){0}, http_header(request, "Accept")), !=,
			SHAPE_TABLE);
	http_reply_json(request, 200, json_object());
	kube_call_free(call);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
	return exchange(data, size_bytes, NULL, answer);
}
