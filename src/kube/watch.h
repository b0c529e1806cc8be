/* Watches: streams of changes, which a client can take up where it left off. If it has been away
 * for too long it is told that its version has expired, and lists again. */
#pragma once

#include "kube/call.h"

#define WATCHES_MAX 384
/* Of a client that the guard has named. */
#define WATCHES_MAX_OF_CLIENT 128
/* A watch whose client is this many changes behind is ended. */
#define WATCH_MAX_QUEUED_EVENTS 1024

struct watches;

struct watches *watches_new(struct loop *loop);
/* Ends the streams that remain. */
void watches_free(struct watches *watches);

/* Takes the call. */
void watches_add(struct watches *watches, struct kube_call *call);
void watches_end_of_client(struct watches *watches, const char *client);
