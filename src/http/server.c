#include "http/server.h"

#include <event2/listener.h>
#include <string.h>
#include <sys/resource.h>

#include "base/each.h"
#include "base/strmap.h"
#include "base/text.h"
#include "http/connection.h"

/* After a failure to accept, which is nearly always a lack of descriptors. */
#define ACCEPT_PAUSE_MS 100
#define MAX_QUOTED_PATH_BYTES 200
/* Requests other than GET that are begun in one turn, so that a question is answered promptly in a
 * flood of them. */
#define CHANGES_PER_TURN 4

json_t *server_shape_error(const struct http_server *server, int status, const char *message)
{
	g_autofree char *valid = g_utf8_make_valid(message, -1);
	if (server->options.shape_error)
		return server->options.shape_error(status, valid, server->options.data);
	return json_pack("{s:s}", "error", valid);
}

static void refuse_unrouted(struct http_server *server, struct http_request *request)
{
	g_autofree char *path = text_shorten(http_path(request), MAX_QUOTED_PATH_BYTES);
	g_autoptr(GString) allowed = g_string_new(NULL);
	ARRAY_FOR_EACH(struct http_route, route, server->routes)
		if (http_path_matches(request, route->pattern))
			g_string_append_printf(allowed, "%s%s", allowed->len ? ", " : "",
					       route->method);

	if (allowed->len == 0) {
		http_refuse(request, HTTP_NOTFOUND, "there is nothing at %s", path);
		return;
	}
	http_add_header(request, "Allow", allowed->str);
	http_refuse(request, HTTP_BADMETHOD, "%s takes %s, not %s", path, allowed->str,
		    http_method(request));
}

/* Ends the request if it returns false. */
static bool check_query(const struct http_route *route, struct http_request *request)
{
	g_autofree const char **keys = strmap_keys(http_query_map(request));
	STRV_FOR_EACH(key, keys) {
		if (strv_contains(route->query_keys, key))
			continue;
		g_autofree char *shown = text_shorten(key, MAX_QUOTED_PATH_BYTES);
		g_autofree char *known = g_strjoinv(", ", route->query_keys);
		const char *nearest = text_nearest(shown, (const char *const *)route->query_keys);
		if (nearest)
			http_refuse(request, HTTP_BADREQUEST,
				    "unknown query key \"%s\"; did you mean \"%s\"?", shown,
				    nearest);
		else
			http_refuse(request, HTTP_BADREQUEST,
				    "unknown query key \"%s\"; %s %s takes %s", shown,
				    route->method, route->pattern, *known ? known : "none");
		return false;
	}
	return true;
}

static void route_request(struct http_server *server, struct http_request *request)
{
	ARRAY_FOR_EACH(struct http_route, route, server->routes) {
		if (g_str_equal(route->method, http_method(request)) &&
		    http_path_matches(request, route->pattern)) {
			request_bind(request, route->pattern);
			if (!server->options.checks_query || check_query(route, request))
				route->handler(request, route->data);
			return;
		}
	}
	if (server->options.fallback)
		server->options.fallback(request, server->options.data);
	else
		refuse_unrouted(server, request);
}

static void handle(struct http_server *server, struct evhttp_request *incoming)
{
	g_autoptr(GError) error = NULL;
	struct http_request *request =
		request_new(connection_find(server, incoming), incoming, &error);
	if (server->options.admit && !server->options.admit(request, server->options.data))
		return;

	if (error)
		http_refuse(request, HTTP_BADREQUEST, "%s", error->message);
	else
		route_request(server, request);
}

static void handle_change(struct http_server *server, struct evhttp_request *incoming)
{
	if (server->changes_this_turn++ == 0)
		timer_start(server->next_turn, 0);
	handle(server, incoming);
}

static void on_next_turn(void *data)
{
	struct http_server *server = data;
	server->changes_this_turn = 0;
	while (server->postponed.head && server->changes_this_turn < CHANGES_PER_TURN)
		handle_change(server, connections_take_postponed(server));
}

static void on_request(struct evhttp_request *incoming, void *data)
{
	struct http_server *server = data;
	if (evhttp_request_get_command(incoming) == EVHTTP_REQ_GET)
		handle(server, incoming);
	else if (server->changes_this_turn < CHANGES_PER_TURN)
		handle_change(server, incoming);
	else
		connection_postpone(connection_find(server, incoming), incoming);
}

static void resume_accepting(void *data)
{
	struct http_server *server = data;
	evconnlistener_enable(server->listener);
}

/* evhttp takes the listener's user data for itself and has no way back to us, so this one callback
 * finds its server here. Each thread runs its own loop. */
static _Thread_local GSList *servers;

static void on_accept_failed(struct evconnlistener *listener, void *evhttp)
{
	GSList *each = servers;
	while (((struct http_server *)each->data)->listener != listener)
		each = each->next;

	struct http_server *server = each->data;
	evconnlistener_disable(listener);
	timer_start(server->pause, ACCEPT_PAUSE_MS);
	connections_evict_one(server);
}

/* Clients get at most half of the process's descriptors: the store and the plugins need some. */
static unsigned int affordable_connections(unsigned int wanted)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
		return wanted;
	return MIN(wanted, limit.rlim_cur / 2);
}

static void route_free(void *data)
{
	struct http_route *route = data;
	g_strfreev(route->query_keys);
	g_free(route);
}

struct http_server *http_server_new(struct loop *loop, int listen_fd,
				    const struct http_server_options *options)
{
	struct http_server *server = g_new(struct http_server, 1);
	*server = (struct http_server){
		.loop = loop,
		.options = *options,
		.evhttp = evhttp_new(loop_base(loop)),
		.listener = evconnlistener_new(loop_base(loop), NULL, NULL,
					       LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0,
					       listen_fd),
		.pause = timer_new(loop, resume_accepting, server),
		.next_turn = timer_new(loop, on_next_turn, server),
		.routes = g_ptr_array_new_with_free_func(route_free),
		.connections = g_hash_table_new(NULL, NULL),
	};
	server->options.max_body_bytes = options->max_body_bytes ?: HTTP_MAX_BODY_BYTES;
	server->options.timeout_ms = options->timeout_ms ?: HTTP_TIMEOUT_MS;
	server->options.max_connections =
		affordable_connections(options->max_connections ?: HTTP_MAX_CONNECTIONS);

	struct evhttp *evhttp = server->evhttp;
	evhttp_set_max_headers_size(evhttp, HTTP_MAX_HEADER_BYTES);
	evhttp_set_max_body_size(evhttp, server->options.max_body_bytes);
	evhttp_set_allowed_methods(evhttp, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD | EVHTTP_REQ_POST |
						   EVHTTP_REQ_PUT | EVHTTP_REQ_PATCH |
						   EVHTTP_REQ_DELETE | EVHTTP_REQ_OPTIONS);
	evhttp_set_bevcb(evhttp, connection_new_stream, server);
	evhttp_set_gencb(evhttp, on_request, server);
	evhttp_bind_listener(evhttp, server->listener);
	evconnlistener_set_error_cb(server->listener, on_accept_failed);
	servers = g_slist_prepend(servers, server);
	return server;
}

void http_server_free(struct http_server *server)
{
	if (!server)
		return;

	servers = g_slist_remove(servers, server);
	connections_close_all(server);
	evhttp_free(server->evhttp);
	timer_free(server->next_turn);
	timer_free(server->pause);
	g_hash_table_unref(server->connections);
	g_ptr_array_unref(server->routes);
	g_free(server);
}

void http_server_route(struct http_server *server, const char *method, const char *pattern,
		       http_handler_fn *handler, void *data)
{
	const char *query = strchr(pattern, '?');
	g_autofree char *path = g_strndup(pattern, strcspn(pattern, "?"));
	struct http_route route = {g_intern_string(method), g_intern_string(path), handler, data,
				   g_strsplit(query ? query + 1 : "", "&", 0)};
	g_ptr_array_add(server->routes, g_memdup2(&route, sizeof(route)));
}

const GPtrArray *http_server_routes(const struct http_server *server)
{
	return server->routes;
}
