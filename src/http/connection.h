/* Private to http/: one client's connection, and everything that evhttp 2.1 leaves undone for it.
 *
 * evhttp has no hook for a new connection or for its own errors, no limit on connections or on the
 * time that a request takes to arrive, and no back-pressure. It does let us make each connection's
 * bufferevent, and connection.c gets all of those by watching that. */
#pragma once

#include <event2/bufferevent.h>
#include <event2/http.h>

#include "http/server.h"

enum connection_phase {
	CONNECTION_NEW, /* evhttp is still setting it up */
	CONNECTION_READING,
	CONNECTION_HANDLING,
	CONNECTION_REPLYING,
};

struct http_server {
	struct loop *loop;
	struct http_server_options options;
	struct evhttp *evhttp;
	struct evconnlistener *listener;
	struct timer *pause;
	GPtrArray *routes;
	GHashTable *connections; /* by bufferevent */

	size_t buffered_bytes;
	GQueue handled;   /* connections whose request is with a handler */
	GQueue unhandled; /* the rest, the longest there first */
	GQueue drains;    /* closed connections whose clients may still be sending */

	GQueue postponed; /* connections whose request waits for a later turn, oldest first */
	struct timer *next_turn;
	unsigned int changes_this_turn;
};

struct http_connection {
	struct http_server *server;
	enum connection_phase phase;
	GList link;
	struct bufferevent *stream;
	struct evhttp_connection *evhttp;
	struct http_request *request; /* while handling */
	struct evhttp_request *postponed;
	GList postponed_link;

	struct timer *timeout; /* while reading */
	size_t heard_bytes;    /* of the next request */
	size_t buffered_bytes; /* its part of the server's */
	/* Does, before the loop next polls, what cannot be done from inside evhttp. */
	struct event *deferred;
	int own_error; /* the status of an error page that evhttp has queued */
	bool doomed;
	bool needs_draining;
	/* evhttp's, while the end of a stream is being written. */
	bufferevent_data_cb on_written;
	bufferevent_event_cb on_event;
};

/* What connection.c needs of tls.c. It is a table so that linking one does not link the other. */
struct http_tls {
	struct bufferevent *(*new_stream)(const struct http_tls *tls, struct event_base *base);
	void *context;
};

/* connection.c */
/* evhttp's hook for making a bufferevent. The data is the server. */
struct bufferevent *connection_new_stream(struct event_base *base, void *data);
struct http_connection *connection_find(struct http_server *server,
					struct evhttp_request *incoming);
/* It stays as if the request had yet to arrive, and may be closed as such. */
void connection_postpone(struct http_connection *connection, struct evhttp_request *incoming);
/* The oldest of them, of which there must be one. */
struct evhttp_request *connections_take_postponed(struct http_server *server);
void connection_begin_handling(struct http_connection *connection, struct http_request *request);
void connection_end_handling(struct http_connection *connection, struct evhttp_request *incoming);
/* After that, for a whole reply. */
void connection_send_reply(struct http_connection *connection, struct evhttp_request *incoming,
			   int status);
/* Or for a chunked one. It may free the connection. */
void connection_end_stream(struct http_connection *connection, struct evhttp_request *incoming);
/* Closes it soon. */
void connection_doom(struct http_connection *connection);
/* Closes the connection that has gone longest without a handler, if there is one that has had its
 * chance to send a request. */
void connections_evict_one(struct http_server *server);
void connections_close_all(struct http_server *server);

/* request.c */
/* The request is usable, for a refusal, even if this sets the error. */
struct http_request *request_new(struct http_connection *connection,
				 struct evhttp_request *incoming, GError **error);
/* Fills in the parameters of a pattern that matches. */
void request_bind(struct http_request *request, const char *pattern);
void request_lose_connection(struct http_request *request);

/* server.c */
json_t *server_shape_error(const struct http_server *server, int status, const char *message);
