#include "api/await.h"

#include "base/name.h"
#include "base/text.h"

struct awaited {
	struct http_request *request;
	struct operation *operation;
	char *key;
	api_render_fn *render;
	void *data;
};

static void awaited_free(struct awaited *awaited)
{
	g_free(awaited->key);
	g_free(awaited);
}

static void on_done(const struct operation_result *result, const GError *error, void *data)
{
	struct awaited *awaited = data;
	bool made = result->changed && g_str_equal(http_method(awaited->request), "PUT");
	if (error)
		api_reply_error(awaited->request, error);
	else
		http_reply_json(awaited->request, made ? 201 : 200,
				awaited->render
					? awaited->render(awaited->key, result, awaited->data)
					: json_object());
	awaited_free(awaited);
}

static void on_hangup(void *data)
{
	struct awaited *awaited = data;
	operation_cancel(awaited->operation);
	http_refuse(awaited->request, 499, "the client hung up");
	awaited_free(awaited);
}

void api_await(struct http_request *request, struct operation *operation, const char *key,
	       api_render_fn *render, void *data)
{
	struct awaited *awaited = g_new(struct awaited, 1);
	*awaited = (struct awaited){request, operation, g_strdup(key), render, data};
	if (text_equal(http_query(request, "wait"), "false"))
		operation_hurry(operation);
	operation_on_done(operation, on_done, awaited);
	http_on_hangup(request, on_hangup, awaited);
}

char *api_read_prefix(struct http_request *request, GError **error)
{
	const char *namespace = api_read_namespace(request, error);
	return namespace ? name_join(namespace, "") : NULL;
}
