/* One HTTP/1.1 exchange with the daemon, over its unix socket. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define CONNECTION_MAX_LINE_BYTES 8192
#define CONNECTION_MAX_HEADERS 100
#define CONNECTION_TICK_MS 250

struct connection {
	/* The caller may set these. */
	int64_t deadline_ms;      /* on clock_now_ms; passing it is ERROR_TIMEOUT */
	int cancel_fd;            /* once readable, it fails every wait; or -1 */
	void (*tick)(void *data); /* called now and then during a wait; or NULL */
	void *tick_data;
	const char *headers; /* further lines for the request, or NULL */

	int fd;
	GString *input;
	bool chunked;
	int64_t left_bytes; /* of the body or the chunk; negative if only the close ends the body */
};

/* Takes the socket. In all that follows, a peer that goes away is ERROR_UNAVAILABLE. */
void connection_init(struct connection *connection, int fd);
void connection_clear(struct connection *connection);

/* Sends a request, whose body may be NULL, and reads the head of the reply. */
bool connection_request(struct connection *connection, const char *method, const char *path,
			const char *body, int *status, GError **error);

/* Appends the next part of the body, or sets *ended. */
bool connection_read(struct connection *connection, GString *body, bool *ended, GError **error);
