/* Private to rpc/: one HTTP/2 session on one socket, for the client and the server alike. It moves
 * bytes between the two and knows nothing of calls.
 *
 * nghttp2's callbacks must not free the link. They may submit frames, and then call link_wake. */
#pragma once

#include <nghttp2/nghttp2.h>
#include <stdbool.h>

#include "loop/loop.h"

struct bufferevent;
struct link;
struct rpc_tls;

/* What the owner hears of. `data` is also the user data of nghttp2's callbacks. */
struct link_role {
	bool is_server;
	void (*set_callbacks)(nghttp2_session_callbacks *callbacks);
	/* The link is of no more use, and the owner frees it here. */
	void (*on_closed)(const char *reason, void *data);
};

/* Takes the connected, non-blocking descriptor. `tls` may be NULL; `host` is for checking the
 * peer's certificate. */
struct link *link_new(struct loop *loop, int fd, const struct rpc_tls *tls, const char *host,
		      const struct link_role *role, void *data);
/* Calls none of nghttp2's callbacks. */
void link_free(struct link *link);

nghttp2_session *link_session(struct link *link);
/* Has what was submitted written before the loop sleeps. */
void link_wake(struct link *link);
/* Writes what the socket takes without waiting: a courtesy before link_free. */
void link_flush(struct link *link);

/* What link.c needs of tls.c. It is a table so that linking one does not link the other. */
struct rpc_tls {
	struct bufferevent *(*wrap)(const struct rpc_tls *tls, struct event_base *base, int fd,
				    const char *host);
	/* Why the stream failed, or NULL if TLS is not to blame. */
	char *(*explain)(struct bufferevent *stream);
	void *context;
};
