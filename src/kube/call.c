#include "kube/call.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "kube/status.h"
#include "object/json.h"
#include "os/log.h"

#define MAX_SHOWN_BYTES 300
#define MAX_PROGRAM_BYTES 64

/* NULL if one is empty, or is no name that could be stored. */
static char **split_path(const char *path)
{
	g_auto(GStrv) segments = g_strsplit(path + (*path == '/'), "/", 0);
	for (char **segment = segments; *segment; segment++) {
		g_autofree char *decoded = g_uri_unescape_string(*segment, "/");
		if (!decoded || !g_utf8_validate(decoded, -1, NULL) || (!*decoded && segment[1]))
			return NULL;
		g_free(*segment);
		*segment = *decoded ? g_steal_pointer(&decoded) : NULL;
		if (!*segment)
			break;
	}
	return g_steal_pointer(&segments);
}

/* /api/v1/REST or /apis/GROUP/VERSION/REST, where REST is
 * [namespaces/NAMESPACE/]PLURAL[/NAME[/SUBRESOURCE]]. */
static void read_path(struct kube_call *call, char **rest)
{
	bool is_core = text_equal(*rest, "api");
	if (is_core)
		call->group = g_strdup("");
	else if (text_equal(*rest, "apis") && rest[1])
		call->group = g_strdup(*++rest);
	if (!call->group || !*++rest)
		return;
	call->api_version = g_strconcat(call->group, is_core ? "" : "/", *rest++, NULL);

	if (strv_length(rest) >= 3 && g_str_equal(*rest, "namespaces")) {
		call->namespace = g_strdup(rest[1]);
		rest += 2;
	}
	size_t count = strv_length(rest);
	call->plural = g_strdup(rest[0]);
	call->name = count > 1 ? g_strdup(rest[1]) : NULL;
	call->subresource = count > 2 ? g_strjoinv("/", rest + 2) : NULL;
}

static const char *verb_of(const struct kube_call *call)
{
	static const char *const verbs[][3] = {
		{"GET", "get", "list"},
		{"POST", "create", "create"},
		{"PUT", "update", "update"},
		{"PATCH", "patch", "patch"},
		{"DELETE", "delete", "deletecollection"},
	};
	const char *method = http_method(call->request);
	if (g_str_equal(method, "GET") && !call->name && kube_call_has_flag(call, "watch"))
		return "watch";
	for (size_t i = 0; i < G_N_ELEMENTS(verbs); i++)
		if (g_str_equal(verbs[i][0], method))
			return verbs[i][call->name ? 1 : 2];
	return method;
}

struct kube_call *kube_call_new(const struct kube_backend *backend, struct http_request *request,
				const char *client)
{
	struct kube_call *call = g_new(struct kube_call, 1);
	*call = (struct kube_call){backend, request, g_strdup(client)};
	g_auto(GStrv) segments = split_path(http_path(request));
	if (segments)
		read_path(call, segments);
	call->verb = verb_of(call);
	return call;
}

void kube_call_free(struct kube_call *call)
{
	if (call->endpoint)
		resource_unref(call->endpoint->resource);
	filter_free(call->filter);
	g_free(call->client);
	g_free(call->group);
	g_free(call->api_version);
	g_free(call->plural);
	g_free(call->namespace);
	g_free(call->name);
	g_free(call->subresource);
	g_free(call);
}

bool kube_call_has_flag(const struct kube_call *call, const char *name)
{
	const char *value = http_query(call->request, name);
	return value && !g_str_equal(value, "0") && g_ascii_strcasecmp(value, "false") != 0;
}

bool kube_call_is_allowed(const struct kube_call *call, const char *verb)
{
	const struct kube_guard *guard = &call->backend->guard;
	const char *selected = call->filter && !g_str_equal(verb, "deletecollection")
				       ? filter_only_name(call->filter)
				       : NULL;
	const struct kube_access access = {verb,
					   call->group,
					   call->plural,
					   call->subresource,
					   call->namespace,
					   call->name ?: selected};
	return !guard->allows || guard->allows(call->client, &access, guard->data);
}

/* Without the object's name, so that one cause makes one entry. */
static char *describe(const struct kube_call *call, const char *verb)
{
	g_autofree char *text =
		call->plural
			? g_strconcat(verb, " ", call->plural, call->subresource ? "/" : "",
				      call->subresource ?: "", " (", call->api_version, ")", NULL)
			: g_strconcat(http_method(call->request), " ", http_path(call->request),
				      NULL);
	return text_shorten(text, MAX_SHOWN_BYTES);
}

static char *program_of(const struct kube_call *call)
{
	const char *agent = http_header(call->request, "User-Agent") ?: "";
	g_autofree char *word = g_strndup(agent, strcspn(agent, "/ "));
	return text_shorten(word, MAX_PROGRAM_BYTES);
}

void kube_call_note_served(const struct kube_call *call)
{
	g_autofree char *program = program_of(call);
	g_autofree char *request = describe(call, call->verb);
	refusals_forget(call->backend->refusals, &(struct refusal){call->client, program, request});
}

void kube_call_reply(struct kube_call *call, int code, json_t *body)
{
	if (code < 400)
		kube_call_note_served(call);
	http_reply_json(call->request, code, body);
	kube_call_free(call);
}

static void log_refusal(const struct kube_call *call, const char *message)
{
	g_autofree char *path = text_shorten(http_path(call->request), MAX_SHOWN_BYTES);
	g_autofree char *agent =
		text_shorten(http_header(call->request, "User-Agent") ?: "", MAX_SHOWN_BYTES);
	log_warning("Kubernetes API request refused", "method", http_method(call->request), "path",
		    path, "client", call->client ?: agent, "error", message);
}

void kube_call_refuse(struct kube_call *call, int code, const char *message)
{
	log_refusal(call, message);
	kube_call_reply(call, code, kube_status(code, NULL, message));
}

void kube_call_decline(struct kube_call *call, int code, const char *message)
{
	g_autofree char *program = program_of(call);
	g_autofree char *request = describe(call, call->verb);
	g_autofree char *reason = text_shorten(message, MAX_SHOWN_BYTES);
	if (refusals_note(call->backend->refusals,
			  &(struct refusal){call->client, program, request}, reason))
		log_refusal(call, reason);
	kube_call_reply(call, code, kube_status(code, NULL, message));
}

void kube_call_forbid(struct kube_call *call, const char *verb)
{
	g_autofree char *request = describe(call, verb);
	g_autofree char *rule = call->client
					? g_strdup_printf("the RBAC rules of %s do", call->client)
					: g_strdup("the token of `berth kubeconfig` does");
	g_autofree char *message =
		g_strdup_printf("%s not allow it to %s%s%.63s", rule, request,
				call->namespace ? " in namespace " : "", call->namespace ?: "");
	kube_call_decline(call, 403, message);
}

/* Clients meet missing objects and lost races in the normal course of things. */
void kube_call_fail(struct kube_call *call, const GError *error)
{
	int code = kube_status_code(error);
	if (code == 403 || code == 405 || code == 413)
		return kube_call_decline(call, code, error->message);
	if (code != 404 && code != 409 && code != 503)
		return kube_call_refuse(call, code, error->message);

	json_t *status = kube_status(code, NULL, error->message);
	json_object_set_new(status, "details",
			    json_pack("{ss*ss*ss*}", "name", call->name, "group", call->group,
				      "kind", call->plural));
	if (code == 404)
		kube_call_note_served(call);
	kube_call_reply(call, code, status);
}
