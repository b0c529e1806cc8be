/* berthd --on-event: runs a program for each warning, with the event as JSON on its standard input.
 * One runs at a time, so they come in order. Its failures are only logged: as events they would
 * feed it. */
#pragma once

#include "loop/daemon_context.h"

#define HOOK_TIMEOUT_MS 30000
/* Beyond this many, the oldest warning that waits is dropped. */
#define HOOK_MAX_WAITING 256

struct hook;

/* The program is a path, or a name to look for in PATH. */
struct hook *hook_new(struct daemon_context *context, const char *program, GError **error);
/* Starts no more. One that runs is left to finish. */
void hook_stop(struct hook *hook);
void hook_free(struct hook *hook);
