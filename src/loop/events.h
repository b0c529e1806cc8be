/* The events that `berth events` shows: what happened, for people. Each also goes to the log.
 * The oldest event makes room for the newest. alerts/journal.h keeps them across restarts. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "loop/broadcast.h"

#define EVENTS_MAX_KEPT 1000
#define EVENTS_MAX_MESSAGE_BYTES 1024

struct events;

struct event_entry {
	int64_t sequence;
	int64_t wall_ms;
	bool warning;
	const char *kind;   /* a constant, such as "volume" */
	const char *reason; /* a constant, such as "attached" */
	char *object;
	char *message;
	char *by; /* who asked for it, or NULL */
};

struct events *events_new(void);
void events_free(struct events *events);

void events_note(struct events *events, const char *kind, const char *object, const char *reason,
		 const char *format, ...) G_GNUC_PRINTF(5, 6);
void events_warn(struct events *events, const char *kind, const char *object, const char *reason,
		 const char *format, ...) G_GNUC_PRINTF(5, 6);

/* Adds a copy of an earlier run's event to the history, and tells nobody. */
void events_restore(struct events *events, const struct event_entry *event);

/* Somebody's request about an object. While it lasts, the events that a request of its sort brings
 * about, such as "created" or, if it `removes`, "deleted", say that it was theirs. */
struct asker *events_begin_request(struct events *events, const char *kind, const char *object,
				   bool removes, const char *who);
/* If it has had no such event, and `what` is not NULL, it gets one that says `what`. Takes NULL. */
void events_end_request(struct asker *asker, const char *what);
/* Who is asking for that now, or NULL. */
const char *events_who_removes(const struct events *events, const char *kind, const char *object);

/* Of struct event_entry, oldest first. */
const GQueue *events_history(const struct events *events);
/* The key is the event's object and the detail its struct event_entry. */
struct subscription *events_subscribe(struct events *events, broadcast_fn *fn, void *data);
