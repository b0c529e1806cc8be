/* Lets a container reach a unix socket of berthd through a port of its own loopback. The bytes are
 * TLS from end to end. */
#pragma once

#include <stdbool.h>

/* Listens, sets FORWARD_PORT_VARIABLE, and leaves the rest to a child that ends with this process.
 * Each connection is made anew, so berthd may come and go. Sets errno on failure. */
bool forward_start(const char *socket_path);
