#include "web/web.h"

#include <netinet/in.h>
#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/name.h"
#include "base/text.h"
#include "http/server.h"
#include "os/clock.h"
#include "os/file.h"
#include "os/log.h"
#include "request/measure.h"
#include "web/access.h"

#define MAX_CONNECTIONS 64
#define MAX_BODY_BYTES 1024
#define TIMEOUT_MS 10000
#define FILE_MAX_BYTES (1 << 20)

struct web {
	struct page_sources sources;
	struct http_server *server;
	char *token; /* or NULL */
	char **host_names;
	GPtrArray *files;
	int64_t next_measuring_ms;
	struct operation *measuring; /* or NULL */
};

struct page_file {
	const char *type;
	char *text;
};

static const char *const file_types[][2] = {
	{".html", "text/html; charset=utf-8"},
	{".css", "text/css; charset=utf-8"},
	{".js", "text/javascript; charset=utf-8"},
	{".svg", "image/svg+xml"},
};

static const char *const headers[][2] = {
	{"Content-Security-Policy",
	 "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
	 "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
	 "require-trusted-types-for 'script'"},
	{"X-Content-Type-Options", "nosniff"},
	{"Cross-Origin-Resource-Policy", "same-origin"},
	{"Referrer-Policy", "no-referrer"},
	{"Cache-Control", "no-store"},
};

static bool admit(struct http_request *request, void *data)
{
	const struct web *web = data;
	for (size_t i = 0; i < G_N_ELEMENTS(headers); i++)
		http_add_header(request, headers[i][0], headers[i][1]);
	if (!access_knows_host(http_header(request, "Host"), web->host_names)) {
		http_refuse(request, 403,
			    "the status page does not go by that name; use an IP address, or give "
			    "the name to berthd with --web-host");
		return false;
	}
	if (web->token && !access_has_token(http_header(request, "Authorization"), web->token)) {
		http_add_header(request, "WWW-Authenticate", "Basic realm=\"berth\"");
		http_refuse(request, 401, "give the token as the password, with any user name");
		return false;
	}
	return true;
}

static void get_file(struct http_request *request, void *data)
{
	const struct page_file *file = data;
	http_reply(request, 200, file->type, file->text, strlen(file->text));
}

static void on_measured(const struct operation_result *result, const GError *error, void *data)
{
	struct web *web = data;
	web->measuring = NULL;
}

/* Nobody waits for it: the page asks again in a moment. */
static void measure(struct web *web)
{
	if (web->measuring || clock_now_ms() < web->next_measuring_ms)
		return;
	web->next_measuring_ms = clock_now_ms() + WEB_MEASURE_EVERY_MS;
	web->measuring = request_measure(web->sources.reports.volumes, web->sources.reports.mounter,
					 "", false);
	operation_on_done(web->measuring, on_measured, web);
}

static void reply_with_data(struct web *web, struct http_request *request, json_t *data)
{
	measure(web);
	json_object_set_new(data, "measuring", json_boolean(web->measuring));
	http_reply_json(request, 200, data);
}

static void get_overview(struct http_request *request, void *data)
{
	struct web *web = data;
	const char *search = http_query(request, "search") ?: "";
	gint64 page = 1;
	if (strlen(search) > PAGE_MAX_SEARCH_BYTES)
		return http_refuse(request, 400, "a search has at most %d bytes",
				   PAGE_MAX_SEARCH_BYTES);
	if (!g_ascii_string_to_signed(http_query(request, "page") ?: "1", 10, 1, G_MAXINT, &page,
				      NULL))
		return http_refuse(request, 400, "page: expected a number from 1");

	const struct page_query query = {search, http_query(request, "sort"), page};
	reply_with_data(web, request, page_overview(&web->sources, &query));
}

static void get_volume(struct http_request *request, void *data)
{
	struct web *web = data;
	g_autofree char *key =
		name_join(http_param(request, "namespace"), http_param(request, "name"));
	reply_with_data(web, request, page_volume(&web->sources, key));
}

/* As berthd finds its helpers: beside itself, or where they are installed. */
static char *find_page_directory(GError **error)
{
	g_autofree char *self = g_file_read_link("/proc/self/exe", error);
	if (!self)
		return NULL;

	g_autofree char *directory = g_path_get_dirname(self);
	STRV_FOR_EACH(place, ((const char *const[]){"web", "../share/berth/web", NULL})) {
		g_autofree char *path = g_canonicalize_filename(place, directory);
		g_autofree char *index = g_build_filename(path, "index.html", NULL);
		if (access(index, R_OK) == 0)
			return g_steal_pointer(&path);
	}
	return error_set(error, ERROR_NOT_FOUND,
			 "cannot find the page's files in %s/../share/berth/web", directory);
}

static const char *type_of(const char *name)
{
	for (size_t i = 0; i < G_N_ELEMENTS(file_types); i++)
		if (g_str_has_suffix(name, file_types[i][0]))
			return file_types[i][1];
	return NULL;
}

/* They are read once, so no request names a path, and an upgrade mixes no two releases. */
static bool add_files(struct web *web, GError **error)
{
	g_autofree char *directory = find_page_directory(error);
	g_auto(GStrv) names = directory ? directory_list(directory, error) : NULL;
	STRV_FOR_EACH(name, names) {
		g_autofree char *path = g_build_filename(directory, name, NULL);
		struct page_file file = {type_of(name)};
		if (!file.type)
			continue;
		if (!(file.text = file_read(path, FILE_MAX_BYTES, NULL, error)))
			return false;

		struct page_file *kept = g_memdup2(&file, sizeof(file));
		g_autofree char *pattern =
			g_strconcat("/", g_str_equal(name, "index.html") ? NULL : name, NULL);
		g_ptr_array_add(web->files, kept);
		http_server_route(web->server, "GET", pattern, get_file, kept);
	}
	return names;
}

static void page_file_free(void *data)
{
	struct page_file *file = data;
	g_free(file->text);
	g_free(file);
}

static bool is_loopback(int fd)
{
	union {
		struct sockaddr any;
		struct sockaddr_in four;
		struct sockaddr_in6 six;
	} bound = {.six = {0}};
	if (getsockname(fd, &bound.any, &(socklen_t){sizeof(bound)}) < 0)
		return false;
	return bound.any.sa_family == AF_INET
		       ? ntohl(bound.four.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET
		       : IN6_IS_ADDR_LOOPBACK(&bound.six.sin6_addr);
}

static char *read_token(const char *path, GError **error)
{
	g_autofree char *text = file_read(path, (size_t)2 * TOKEN_MAX_BYTES, NULL, error);
	char *token = text ? access_parse_token(text, error) : NULL;
	return token ?: error_prefix(error, "--web-token-file");
}

static bool start_server(struct web *web, const char *address, GError **error)
{
	int port;
	g_autofd int fd = http_listen_tcp(address, &port, error);
	if (fd < 0)
		return error_prefix(error, "--web-listen");
	if (!web->token && !is_loopback(fd))
		return error_set(error, ERROR_INVALID,
				 "--web-listen: other hosts can reach %s, so the page needs a "
				 "token: add --web-token-file FILE, or listen on 127.0.0.1",
				 address);

	const struct http_server_options options = {
		.max_body_bytes = MAX_BODY_BYTES,
		.max_connections = MAX_CONNECTIONS,
		.timeout_ms = TIMEOUT_MS,
		.admit = admit,
		.data = web,
	};
	web->server = http_server_new(web->sources.reports.volumes->catalog->context->loop,
				      g_steal_fd(&fd), &options);
	http_server_route(web->server, "GET", "/data/overview?search&sort&page", get_overview, web);
	http_server_route(web->server, "GET", "/data/volumes/{namespace}/{name}", get_volume, web);
	g_autofree char *url = g_strdup_printf(
		"http://%.*s:%d/", (int)(strrchr(address, ':') - address), address, port);
	log_info("serving the status page", "url", url);
	return true;
}

struct web *web_new(const struct page_sources *sources, const struct web_options *options,
		    GError **error)
{
	struct web *web = g_new(struct web, 1);
	*web = (struct web){*sources, .host_names = g_strdupv((char **)options->host_names),
			    .files = g_ptr_array_new_with_free_func(page_file_free)};
	strv_append(&web->host_names, g_get_host_name());
	if ((!options->token_file || (web->token = read_token(options->token_file, error))) &&
	    start_server(web, options->address, error) && add_files(web, error))
		return web;
	web_stop(web);
	web_free(web);
	return NULL;
}

void web_stop(struct web *web)
{
	g_clear_pointer(&web->server, http_server_free);
	if (web->measuring)
		operation_cancel(g_steal_pointer(&web->measuring));
}

void web_free(struct web *web)
{
	g_ptr_array_unref(web->files);
	g_strfreev(web->host_names);
	g_free(web->token);
	g_free(web);
}
