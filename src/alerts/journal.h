/* Keeps the events in <root>/events.log, one JSON object a line, so that they outlast the daemon.
 * A full file becomes events.log.1, in place of the one before. Nothing is flushed and nothing
 * waits for it: a power cut or a full disk loses the latest events, which the log still has. */
#pragma once

#include "loop/daemon_context.h"

#define JOURNAL_FILE "events.log"

struct journal;

/* Before the first event: puts those of earlier runs back into the history. */
struct journal *journal_new(struct daemon_context *context);
/* Waits until all is written. */
void journal_free(struct journal *journal);
