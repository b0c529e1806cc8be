/* Private to http/: closing a socket while the client is still sending would fail its write, or
 * reset the connection, before it has read why. A drain reads on for a moment and discards. */
#pragma once

#include "loop/loop.h"

/* Takes a copy of the descriptor. `drains` holds the drain until it ends. */
void drain_start(struct loop *loop, GQueue *drains, int fd);
void drains_clear(GQueue *drains);
