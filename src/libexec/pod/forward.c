#include "libexec/pod/forward.h"

#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "libexec/pod/names.h"

#define BUFFER_BYTES 16384
#define ACCEPT_RETRY_US 100000

/* When either side ends, so does the process that copies the other way. */
static _Noreturn void copy(int from, int to)
{
	char buffer[BUFFER_BYTES];
	for (ssize_t count; (count = read(from, buffer, sizeof(buffer))) > 0;)
		if (send(to, buffer, count, MSG_NOSIGNAL) != count)
			break;
	shutdown(to, SHUT_RDWR);
	shutdown(from, SHUT_RDWR);
	_exit(0);
}

static _Noreturn void relay(int client, const char *socket_path)
{
	struct sockaddr_un address = {AF_UNIX};
	(void)snprintf(address.sun_path, sizeof(address.sun_path), "%s", socket_path);
	int server = socket(AF_UNIX, SOCK_STREAM, 0);
	if (server < 0 || connect(server, (struct sockaddr *)&address, sizeof(address)) < 0)
		_exit(EXIT_FAILURE);

	pid_t other = fork();
	if (other == 0)
		copy(client, server);
	if (other > 0 && fork() == 0)
		copy(server, client);
	_exit(0);
}

static _Noreturn void serve(int listener, const char *socket_path)
{
	/* The copiers become children of this process, and are reaped unasked. The driver is the
	 * container's init, and would leave them as zombies. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	(void)signal(SIGCHLD, SIG_IGN);
	for (;;) {
		int client = accept(listener, NULL, NULL);
		if (client < 0) {
			usleep(ACCEPT_RETRY_US);
			continue;
		}
		if (fork() == 0) {
			close(listener);
			relay(client, socket_path);
		}
		close(client);
	}
}

/* The kernel chooses the port, since the pod's containers share the network. */
bool forward_start(const char *socket_path)
{
	struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	socklen_t size_bytes = sizeof(address);
	int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (listener < 0 || bind(listener, (struct sockaddr *)&address, size_bytes) < 0 ||
	    listen(listener, SOMAXCONN) < 0 ||
	    getsockname(listener, (struct sockaddr *)&address, &size_bytes) < 0)
		return false;

	pid_t child = fork();
	if (child == 0)
		serve(listener, socket_path);
	char port[sizeof("65535")];
	(void)snprintf(port, sizeof(port), "%d", ntohs(address.sin_port));
	return child > 0 && setenv(FORWARD_PORT_VARIABLE, port, true) == 0;
}
