#include "engine/call.h"

#include "base/error.h"
#include "base/json.h"
#include "base/name.h"
#include "os/process_name.h"

bool engine_is_podman(const struct http_request *request)
{
	return g_str_has_prefix(http_header(request, "Content-Type") ?: "",
				"application/vnd.docker.plugins.v1.1");
}

static void end(struct engine_call *call, int status, json_t *reply)
{
	if (call->mounting)
		shares_end_mount(call->setup->shares, call->share_key,
				 status == 200 && !http_has_hung_up(call->request));
	http_reply_json(call->request, status, reply);
	if (call->pause)
		engine_pause_end(call->pause);
	events_end_request(call->asker, NULL);
	timer_free(call->start_limit);
	peer_free(call->podman);
	json_decref(call->body);
	g_free(call->volume_key);
	g_free(call->share_key);
	g_strfreev(call->revived);
	g_free(call);
}

void engine_call_succeed(struct engine_call *call, json_t *reply)
{
	end(call, 200, reply ?: json_object());
}

/* Podman goes by the status alone, and Docker by the body. */
void engine_call_fail(struct engine_call *call, const GError *error)
{
	end(call, 500, json_pack("{so}", "Err", json_text(error->message)));
}

static void on_hangup(void *data)
{
	struct engine_call *call = data;
	if (call->operation)
		operation_cancel(call->operation);
	end(call, 500, json_object());
}

static bool read_name(struct engine_call *call, GError **error)
{
	size_t size_bytes;
	const char *text = http_body(call->request, &size_bytes);
	if (!(call->body = json_parse(text, size_bytes, error)))
		return false;
	if (!(call->volume = json_get_string(call->body, "Name")))
		return error_set(error, ERROR_INVALID, "the request has no Name");
	if (!name_check("volume", call->volume, error))
		return false;
	call->volume_key = name_join(DEFAULT_NAMESPACE, call->volume);
	return true;
}

static void note_asker(struct engine_call *call)
{
	bool removes = g_str_has_suffix(http_path(call->request), ".Remove");
	if (!removes && !g_str_has_suffix(http_path(call->request), ".Create"))
		return;
	g_autofree char *who = process_name_with_user(http_peer(call->request));
	call->asker = events_begin_request(call->setup->service->catalog->context->events, "volume",
					   call->volume_key, removes, who);
}

struct engine_call *engine_call_new(const struct engine_setup *setup, struct http_request *request,
				    bool named)
{
	struct engine_call *call = g_new(struct engine_call, 1);
	*call = (struct engine_call){setup, request};
	if (engine_is_podman(request))
		call->podman = peer_read(http_peer(request)->pid);
	else
		known_engines_note_docker(setup->known, http_peer(request)->pid);

	g_autoptr(GError) error = NULL;
	if (named && !read_name(call, &error)) {
		engine_call_fail(call, error);
		return NULL;
	}
	note_asker(call);
	http_on_hangup(request, on_hangup, call);
	return call;
}

static void on_operation_done(const struct operation_result *result, const GError *error,
			      void *data)
{
	struct engine_call *call = data;
	call->operation = NULL;
	g_autoptr(GError) failure = error ? g_error_copy(error) : NULL;
	if (failure && call->explain)
		call->explain(call, &failure);
	if (failure && call->fallback)
		call->fallback(call);
	else if (failure)
		engine_call_fail(call, failure);
	else if (call->next)
		call->next(call);
	else
		engine_call_succeed(call, NULL);
}

void engine_call_await(struct engine_call *call, struct operation *operation, call_fn *next)
{
	call->operation = operation;
	call->next = next;
	operation_on_done(operation, on_operation_done, call);
}

void engine_call_await_catalog(struct engine_call *call, int64_t deadline_ms, call_fn *next)
{
	engine_call_await(call, catalog_await(call->setup->service->catalog, deadline_ms), next);
}

void engine_call_answer_survey(struct engine_call *call, bool should_exist)
{
	if ((catalog_volume(call->setup->service->catalog, call->volume_key) != NULL) ==
	    should_exist)
		return engine_call_succeed(call, NULL);
	g_autoptr(GError) error =
		error_new(ERROR_CONFLICT, "volume %s has just come or gone", call->volume);
	engine_call_fail(call, error);
}
