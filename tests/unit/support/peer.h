/* The far end of a socket, worked by hand on the test's own thread. Whatever waits turns the loop
 * meanwhile, and fails the test if it waits in vain. */
#pragma once

#include "support/run.h"

struct peer {
	struct loop *loop;
	int fd;
	GString *heard; /* what has been read and not yet taken */
	bool closed;    /* by the other end */
};

struct peer *peer_connect(struct loop *loop, const char *path);
struct peer *peer_accept(struct loop *loop, int listen_fd);
void peer_free(struct peer *peer);

/* False if the other end stopped listening first. */
bool peer_send(struct peer *peer, const void *bytes, size_t size_bytes);
bool peer_say(struct peer *peer, const char *text);

/* Reads what is there now, and returns how much is in `heard`. */
size_t peer_poll(struct peer *peer);
/* Returns all that was heard, up to and including the text. The caller frees it. */
char *peer_take_through(struct peer *peer, const char *text);
void peer_await_close(struct peer *peer);

/* How many turns the loop takes to get through a quiet spell: 1 if nothing wakes it. */
unsigned int count_turns(struct loop *loop, int64_t spell_ms);
