#include "drivers/host/client.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/http.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <string.h>

#include "base/error.h"
#include "base/json.h"
#include "document/document.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(BIO, BIO_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(X509, X509_free)

struct client {
	struct loop *loop;
	char *host;
	int port;
	char *authorization;
	SSL_CTX *tls;
	GQueue calls;
	struct evhttp_connection *idle; /* or NULL */
};

/* Each has a connection to itself. A handshake costs more than all the rest of a prepare, so a GET
 * takes the last call's. That may have gone stale, and the GET is then sent again on a new one. */
struct call {
	struct client *client; /* NULL once it has ended */
	struct evhttp_connection *connection;
	char *uri;
	bool may_repeat;
	struct timer *repeat; /* or NULL */
	client_done_fn *done;
	void *data;
	json_t *reply;
	GError *error;
};

static bool trust(SSL_CTX *tls, const char *base64)
{
	size_t size_bytes;
	g_autofree guchar *pem = g_base64_decode(base64, &size_bytes);
	g_autoptr(BIO) text = BIO_new_mem_buf(pem, size_bytes);
	g_autoptr(X509) authority = PEM_read_bio_X509(text, NULL, NULL, NULL);
	SSL_CTX_set_verify(tls, SSL_VERIFY_PEER, NULL);
	return authority && X509_STORE_add_cert(SSL_CTX_get_cert_store(tls), authority);
}

static bool configure(struct client *client, json_t *config)
{
	const char *server, *authority, *token;
	if (json_unpack(config, "{s:[{s:{s:s, s:s}}!], s:[{s:{s:s}}!]}", "clusters", "cluster",
			"server", &server, "certificate-authority-data", &authority, "users",
			"user", "token", &token) != 0 ||
	    !g_uri_split_network(server, 0, NULL, &client->host, &client->port, NULL))
		return false;

	client->authorization = g_strconcat("Bearer ", token, NULL);
	client->tls = SSL_CTX_new(TLS_client_method());
	return client->tls && trust(client->tls, authority) &&
	       X509_VERIFY_PARAM_set1_ip_asc(SSL_CTX_get0_param(client->tls), client->host);
}

struct client *client_new(struct loop *loop, const char *kubeconfig, GError **error)
{
	g_autoptr(GPtrArray) documents = document_read(kubeconfig, DOCUMENT_ANY, error);
	if (!documents)
		return NULL;

	json_auto_t *config = documents->len == 1 ? value_to_json(documents->pdata[0]) : NULL;
	struct client *client = g_new0(struct client, 1);
	client->loop = loop;
	if (config && configure(client, config))
		return client;

	client_free(client);
	return error_set(error, ERROR_INVALID, "%s is not what `berth kubeconfig` prints",
			 kubeconfig);
}

static void deliver(void *data)
{
	struct call *call = data;
	g_clear_pointer(&call->connection, evhttp_connection_free);
	call->done(call->error ? NULL : call->reply, call->error, call->data);
	json_decref(call->reply);
	g_clear_error(&call->error);
	g_free(call->uri);
	g_free(call);
}

/* The connection cannot be freed from inside its own callback. */
static void end(struct call *call)
{
	struct client *client = g_steal_pointer(&call->client);
	g_queue_remove(&client->calls, call);
	g_clear_pointer(&call->repeat, timer_free);
	loop_post(client->loop, deliver, call);
}

void client_free(struct client *client)
{
	if (!client)
		return;

	for (struct call *call; (call = g_queue_peek_head(&client->calls)); end(call)) {
		g_clear_pointer(&call->connection, evhttp_connection_free);
		call->error = error_new(ERROR_UNAVAILABLE, "the driver is stopping");
	}
	g_clear_pointer(&client->idle, evhttp_connection_free);
	SSL_CTX_free(client->tls);
	g_free(client->authorization);
	g_free(client->host);
	g_free(client);
}

static void repeat(void *data);

static void on_reply(struct evhttp_request *request, void *data)
{
	struct call *call = data;
	int status = request ? evhttp_request_get_response_code(request) : 0;
	if (status == 0 && call->may_repeat) {
		call->may_repeat = false;
		call->repeat = timer_new(call->client->loop, repeat, call);
		timer_start(call->repeat, 0);
		return;
	}
	if (status == 0) {
		call->error = error_new(ERROR_UNAVAILABLE,
					"no trusted answer from berthd's Kubernetes API at %s:%d",
					call->client->host, call->client->port);
		end(call);
		return;
	}

	struct evbuffer *body = evhttp_request_get_input_buffer(request);
	call->reply = json_parse((const char *)evbuffer_pullup(body, -1), evbuffer_get_length(body),
				 &call->error);
	if (call->reply && status / 100 != 2)
		call->error = error_new(ERROR_FAILED, "the Kubernetes API answered %d: %s", status,
					json_get_string(call->reply, "message") ?: "");
	if (!call->client->idle)
		call->client->idle = g_steal_pointer(&call->connection);
	end(call);
}

static struct evhttp_connection *open_connection(struct client *client)
{
	struct event_base *base = loop_base(client->loop);
	struct bufferevent *stream = bufferevent_openssl_socket_new(
		base, -1, SSL_new(client->tls), BUFFEREVENT_SSL_CONNECTING,
		BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS);
	if (!stream)
		g_error("out of memory");

	struct evhttp_connection *connection = evhttp_connection_base_bufferevent_new(
		base, NULL, stream, client->host, client->port);
	evhttp_connection_set_timeout(connection, CLIENT_TIMEOUT_SECONDS);
	evhttp_connection_set_max_body_size(connection, CLIENT_MAX_REPLY_BYTES);
	return connection;
}

static struct evhttp_request *request_new(struct call *call, const json_t *body)
{
	struct evhttp_request *request = evhttp_request_new(on_reply, call);
	struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
	evhttp_add_header(headers, "Host", call->client->host);
	evhttp_add_header(headers, "User-Agent", "berth-dra-host/" BERTH_VERSION);
	evhttp_add_header(headers, "Authorization", call->client->authorization);
	if (body) {
		g_autofree char *text = json_print(body);
		evhttp_add_header(headers, "Content-Type", "application/json");
		evbuffer_add(evhttp_request_get_output_buffer(request), text, strlen(text));
	}
	return request;
}

static void send_request(struct call *call, enum evhttp_cmd_type type, const json_t *body)
{
	if (evhttp_make_request(call->connection, request_new(call, body), type, call->uri) != 0 &&
	    call->client && !(call->repeat && timer_is_running(call->repeat)))
		on_reply(NULL, call);
}

static void repeat(void *data)
{
	struct call *call = data;
	evhttp_connection_free(call->connection);
	call->connection = open_connection(call->client);
	send_request(call, EVHTTP_REQ_GET, NULL);
}

void client_request(struct client *client, const char *method, const char *path, const json_t *body,
		    client_done_fn *done, void *data)
{
	enum evhttp_cmd_type type = g_str_equal(method, "GET")    ? EVHTTP_REQ_GET
				    : g_str_equal(method, "POST") ? EVHTTP_REQ_POST
				    : g_str_equal(method, "PUT")  ? EVHTTP_REQ_PUT
								  : EVHTTP_REQ_DELETE;
	bool reuses = type == EVHTTP_REQ_GET && client->idle;
	struct call *call = g_new(struct call, 1);
	*call = (struct call){
		.client = client,
		.connection = reuses ? g_steal_pointer(&client->idle) : open_connection(client),
		.uri = g_strconcat("/apis/" RESOURCE_API, path, NULL),
		.may_repeat = reuses,
		.done = done,
		.data = data,
	};
	g_queue_push_tail(&client->calls, call);
	send_request(call, type, body);
}
