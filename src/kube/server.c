#include "kube/server.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "http/server.h"
#include "http/tls.h"
#include "kube/status.h"
#include "kube/watch.h"
#include "os/file.h"

#define SCHEME "Bearer "
/* If etcd is slower than this, a request goes ahead on what is known. */
#define CATCH_UP_LIMIT_MS 3000

struct kube_server {
	const struct kube_backend *backend;
	struct http_tls *tls;
	struct http_server *over_tcp;
	struct http_server *over_unix;
	struct watches *watches;
};

/* A call that waits to see what other hosts have written. */
struct held_call {
	struct kube_server *server; /* gone if the client has hung up */
	struct kube_call *call;     /* NULL once it has gone ahead */
	struct timer *limit;
};

static bool is_offered(const struct kube_call *call)
{
	static const struct {
		const char *verb;
		bool has_name;
		unsigned int needs; /* of enum object_verb */
	} verbs[] = {
		{"get", true},
		{"list", false},
		{"watch", false},
		{"create", false, OBJECT_CREATE},
		{"update", true, OBJECT_REPLACE},
		{"patch", true, OBJECT_REPLACE},
		{"delete", true, OBJECT_DELETE},
		{"deletecollection", false, OBJECT_DELETE},
	};
	for (size_t i = 0; i < G_N_ELEMENTS(verbs); i++) {
		unsigned int needs = verbs[i].needs;
		if (!g_str_equal(verbs[i].verb, call->verb) ||
		    verbs[i].has_name != (call->name != NULL))
			continue;
		if (call->subresource)
			return !needs || needs == OBJECT_REPLACE;
		bool lacks_namespace =
			call->endpoint->resource->kind->namespaced && !call->namespace;
		return !needs || ((call->endpoint->verbs & needs) && !lacks_namespace);
	}
	return false;
}

/* NULL unless the whole path makes sense for it. */
static const struct endpoint *find_endpoint(const struct kube_call *call)
{
	const struct endpoint *endpoint =
		resources_find_endpoint(call->backend->resources, call->api_version, call->plural);
	if (!endpoint)
		return NULL;
	if (endpoint->resource->kind->namespaced ? call->name && !call->namespace
						 : call->namespace != NULL)
		return NULL;
	if (call->subresource &&
	    !(g_str_equal(call->subresource, "status") && (endpoint->verbs & OBJECT_SET_STATUS)))
		return NULL;
	return endpoint;
}

static bool read_filter(struct kube_call *call, GError **error)
{
	const struct endpoint *endpoint = call->endpoint;
	g_auto(GStrv) fields = g_strdupv((char **)endpoint->version.fields);
	strv_append(&fields, "metadata.name");
	strv_append(&fields, "metadata.namespace");
	/* A kind that is always empty has the right answer to any selector. */
	call->filter = filter_parse(
		http_query(call->request, "fieldSelector"),
		http_query(call->request, "labelSelector"),
		endpoint->resource->provider->get ? (const char *const *)fields : NULL, error);
	return call->filter != NULL;
}

/* Clients take a 404 to mean that an object is gone, so a path that is served never gets one for
 * another reason. */
static void route(struct kube_server *server, struct kube_call *call)
{
	g_autoptr(GError) error = NULL;
	if (!call->plural)
		return kube_call_discover(call);
	if (!(call->endpoint = find_endpoint(call)))
		return stored_objects_are_loaded(call->backend->stored, &error)
			       ? kube_call_decline(call, 404, NOT_SERVED)
			       : kube_call_fail(call, error);

	resource_ref(call->endpoint->resource);
	if (!is_offered(call))
		return kube_call_decline(
			call, 405,
			call->endpoint->resource->provider->shows_records
				? "this kind shows what berth has; change it with berth"
				: NOT_SERVED);
	if (!call->name && !g_str_equal(call->verb, "create") && !read_filter(call, &error))
		return kube_call_decline(call, 400, error->message);
	if (!kube_call_is_allowed(call, call->verb))
		return kube_call_forbid(call, call->verb);

	if (g_str_equal(call->verb, "get"))
		kube_call_get(call);
	else if (g_str_equal(call->verb, "list"))
		kube_call_list(call);
	else if (g_str_equal(call->verb, "watch"))
		watches_add(server->watches, call);
	else
		kube_call_write(call);
}

static void go_ahead(void *data)
{
	struct held_call *held = data;
	struct kube_call *call = g_steal_pointer(&held->call);
	if (call && http_has_hung_up(call->request))
		kube_call_reply(call, 503, json_object());
	else if (call)
		route(held->server, call);
}

static void on_caught_up(enum txn_outcome outcome, const GError *error, void *data)
{
	g_autofree struct held_call *held = data;
	go_ahead(held);
	timer_free(held->limit);
}

/* Devices are this host's own, and must not wait for etcd. */
static bool may_be_shared(const struct kube_call *call)
{
	return !text_equal(call->group, "resource.k8s.io") &&
	       !g_str_equal(http_path(call->request), "/version");
}

static bool identify(const struct kube_backend *backend, const char *authorization,
		     const char **client)
{
	if (kube_identity_admits(backend->identity, authorization))
		return true;
	if (backend->guard.identify && authorization &&
	    g_ascii_strncasecmp(authorization, SCHEME, strlen(SCHEME)) == 0)
		*client = backend->guard.identify(authorization + strlen(SCHEME),
						  backend->guard.data);
	return *client != NULL;
}

static void handle(struct http_request *request, void *data)
{
	struct kube_server *server = data;
	const struct kube_backend *backend = server->backend;
	const char *client = NULL;
	if (!identify(backend, http_header(request, "Authorization"), &client))
		return http_refuse(request, 401, "give the token that `berth kubeconfig` prints");

	struct kube_call *call = kube_call_new(backend, request, client);
	struct tables *catalog = backend->shared_catalog;
	if (!catalog || !may_be_shared(call) || !tables_are_current(catalog, NULL))
		return route(server, call);

	struct held_call *held = g_new(struct held_call, 1);
	*held = (struct held_call){server, call, timer_new(backend->context->loop, go_ahead, held)};
	timer_start(held->limit, CATCH_UP_LIMIT_MS);
	tables_catch_up(catalog, on_caught_up, held);
}

static json_t *shape_error(int code, const char *message, void *data)
{
	return kube_status(code, NULL, message);
}

struct kube_server *kube_server_new(const struct kube_backend *backend, int tcp_fd, int unix_fd,
				    GError **error)
{
	struct http_tls *tls =
		http_tls_new(backend->identity->certificate, backend->identity->key, error);
	if (!tls) {
		fd_clear(&tcp_fd);
		fd_clear(&unix_fd);
		return NULL;
	}

	struct kube_server *server = g_new(struct kube_server, 1);
	const struct http_server_options options = {
		.max_connections = KUBE_MAX_CONNECTIONS,
		.tls = tls,
		.shape_error = shape_error,
		.fallback = handle,
		.data = server,
	};
	*server = (struct kube_server){backend, tls,
				       http_server_new(backend->context->loop, tcp_fd, &options),
				       http_server_new(backend->context->loop, unix_fd, &options),
				       watches_new(backend->context->loop)};
	return server;
}

void kube_server_free(struct kube_server *server)
{
	if (!server)
		return;

	watches_free(server->watches);
	http_server_free(server->over_tcp);
	http_server_free(server->over_unix);
	http_tls_free(server->tls);
	g_free(server);
}

void kube_server_end_watches(struct kube_server *server, const char *client)
{
	watches_end_of_client(server->watches, client);
}
