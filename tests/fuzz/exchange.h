/* For the targets whose input is all that a client says to an HTTP server. */
#pragma once

#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/each.h"
#include "fuzz.h"
#include "http/server.h"
#include "os/file.h"

/* It must fit into the socket's buffer. */
#define INPUT_MAX_BYTES 65536

struct client {
	int fd;
	bool ended;
};

static inline void read_reply(void *data)
{
	struct client *client = data;
	char buffer[4096];
	client->ended = read(client->fd, buffer, sizeof(buffer)) <= 0;
}

/* The kernel picks an abstract name for the listener, so nothing is left on the disk. */
static inline int listen_and_connect(int *client_fd)
{
	struct sockaddr_un address = {AF_UNIX};
	socklen_t length = sizeof(address);
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
	g_assert_no_errno(bind(fd, (struct sockaddr *)&address, sizeof(sa_family_t)));
	g_assert_no_errno(getsockname(fd, (struct sockaddr *)&address, &length));
	g_assert_no_errno(listen(fd, 1));
	*client_fd = socket(AF_UNIX, SOCK_STREAM, 0);
	g_assert_no_errno(connect(*client_fd, (struct sockaddr *)&address, length));
	return fd;
}

/* The server must answer or hang up. With no patterns the handler gets every request. */
static inline int exchange(const uint8_t *data, size_t size_bytes, const char *const *patterns,
			   http_handler_fn *handler)
{
	signal(SIGPIPE, SIG_IGN);
	struct client client = {0};
	struct loop *loop = loop_new();
	struct http_server *server = http_server_new(
		loop, listen_and_connect(&client.fd),
		&(struct http_server_options){.fallback = patterns ? NULL : handler});
	STRV_FOR_EACH(pattern, patterns) {
		http_server_route(server, "GET", pattern, handler, NULL);
		http_server_route(server, "PUT", pattern, handler, NULL);
	}

	g_assert_true(fd_write_all(client.fd, data, MIN(size_bytes, INPUT_MAX_BYTES)));
	shutdown(client.fd, SHUT_WR);
	struct fd_watch *watch = fd_watch_new(loop, client.fd, read_reply, &client);
	while (!client.ended)
		loop_turn(loop);

	fd_watch_free(watch);
	http_server_free(server);
	loop_free(loop);
	return 0;
}
