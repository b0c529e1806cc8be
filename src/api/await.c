/* Ties a request to the operation that it waits for. */
#include <string.h>

#include "api/route.h"
#include "base/error.h"
#include "base/text.h"
#include "os/process_name.h"

struct awaited {
	struct api_call call; /* its key is our own */
	struct operation *operation;
	api_render_fn *render;
	struct asker *asker; /* NULL if it only reads */
	char *action;
};

/* "delete", "create or change", or the last word of a path such as .../expand. */
static char *action_of(const struct api_route *route)
{
	if (!g_str_equal(route->method, "POST"))
		return g_strdup(g_str_equal(route->method, "PUT") ? "create or change" : "delete");
	const char *word = strrchr(route->pattern, '/') + 1;
	return g_strndup(word, strcspn(word, "?"));
}

static void note_asker(struct awaited *awaited)
{
	const struct api_call *call = &awaited->call;
	if (g_str_equal(call->route->method, "GET"))
		return;

	const struct daemon_context *context = call->sources->context;
	bool has_object = call->kind && call->name;
	g_autofree char *who = process_name_with_user(http_peer(call->request));
	awaited->action = action_of(call->route);
	awaited->asker =
		events_begin_request(context->events, has_object ? call->kind->noun : "node",
				     has_object ? call->key : context->node,
				     g_str_equal(awaited->action, "delete") ||
					     g_str_equal(awaited->action, "deregister"),
				     who);
}

static void awaited_free(struct awaited *awaited, bool changed)
{
	events_end_request(awaited->asker, changed ? awaited->action : NULL);
	g_free(awaited->action);
	g_free((char *)awaited->call.key);
	g_free(awaited);
}

static void on_done(const struct operation_result *result, const GError *error, void *data)
{
	struct awaited *awaited = data;
	const struct api_call *call = &awaited->call;
	g_autoptr(GError) render_error = NULL;
	json_t *body = NULL;
	if (!error)
		body = awaited->render ? awaited->render(call, result, &render_error)
				       : json_object();

	bool creates =
		g_str_equal(call->route->method, "PUT") || (call->route->flags & API_CREATES);
	if (body)
		http_reply_json(call->request, creates && result->changed ? 201 : 200, body);
	else
		api_reply_error(call->request, error ?: render_error);
	/* What has timed out may go on. */
	awaited_free(awaited, result->changed && (!error || error_is(error, ERROR_TIMEOUT)));
}

static void on_hangup(void *data)
{
	struct awaited *awaited = data;
	bool changed = operation_result(awaited->operation)->changed;
	operation_cancel(awaited->operation);
	http_refuse(awaited->call.request, 499, "the client hung up");
	awaited_free(awaited, changed);
}

bool api_await(const struct api_call *call, struct operation *operation, api_render_fn *render)
{
	if (!operation)
		return false;

	struct awaited *awaited = g_new(struct awaited, 1);
	*awaited = (struct awaited){*call, operation, render};
	awaited->call.key = g_strdup(call->key);
	note_asker(awaited);
	if (text_equal(http_query(call->request, "wait"), "false"))
		operation_hurry(operation);
	operation_on_done(operation, on_done, awaited);
	http_on_hangup(call->request, on_hangup, awaited);
	return true;
}

bool api_reply(const struct api_call *call, json_t *body)
{
	if (body)
		http_reply_json(call->request, 200, body);
	return body != NULL;
}
