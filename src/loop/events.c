#include "loop/events.h"

#include "base/text.h"
#include "os/clock.h"
#include "os/log.h"

struct events {
	GQueue history;
	int64_t last_sequence;
	struct broadcast *subscribers;
	GHashTable *askers; /* by asker_key; of two with one key, the later */
};

struct asker {
	struct events *events;
	const char *kind;
	char *object;
	char *key;
	char *who;
	bool has_event;
};

/* All other events just happen, whoever is waiting at the time. */
static const char *const reasons_of_removals[] = {"deleted", "deregistered", "released", NULL};
static const char *const reasons_of_changes[] = {"created",   "registered",  "expanded",
						 "modified",  "ready",       "written-off",
						 "protected", "unprotected", NULL};

static char *asker_key(const char *kind, const char *object, bool removes)
{
	return g_strdup_printf("%d %s %s", removes, kind, object);
}

static struct asker *find_asker(const struct events *events, const char *kind, const char *object,
				bool removes)
{
	g_autofree char *key = asker_key(kind, object, removes);
	return g_hash_table_lookup(events->askers, key);
}

static void event_free(void *data)
{
	struct event_entry *event = data;
	g_free(event->object);
	g_free(event->message);
	g_free(event->by);
	g_free(event);
}

struct events *events_new(void)
{
	struct events *events = g_new0(struct events, 1);
	events->subscribers = broadcast_new();
	events->askers = g_hash_table_new(g_str_hash, g_str_equal);
	return events;
}

void events_free(struct events *events)
{
	if (!events)
		return;

	g_queue_clear_full(&events->history, event_free);
	g_hash_table_unref(events->askers);
	broadcast_free(events->subscribers);
	g_free(events);
}

static const struct event_entry *keep(struct events *events, const struct event_entry *draft)
{
	struct event_entry *event = g_memdup2(draft, sizeof(*draft));
	event->object = text_shorten(draft->object, EVENTS_MAX_MESSAGE_BYTES);
	event->message = text_shorten(draft->message, EVENTS_MAX_MESSAGE_BYTES);
	event->by = draft->by ? text_shorten(draft->by, EVENTS_MAX_MESSAGE_BYTES) : NULL;
	g_queue_push_tail(&events->history, event);
	if (events->history.length > EVENTS_MAX_KEPT)
		event_free(g_queue_pop_head(&events->history));
	events->last_sequence = event->sequence;
	return event;
}

static void announce(struct events *events, struct event_entry draft)
{
	draft.sequence = events->last_sequence + 1;
	draft.wall_ms = clock_wall_ms();
	const struct event_entry *event = keep(events, &draft);
	log_write(event->warning ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO, event->message, event->kind,
		  event->object, "event", event->reason, "by", event->by, NULL);
	broadcast_send(events->subscribers, event->object, event);
}

G_GNUC_PRINTF(4, 0)
static void record(struct events *events, struct event_entry draft, const char *object,
		   const char *format, va_list args)
{
	g_autofree char *message = g_strdup_vprintf(format, args);
	draft.object = (char *)object;
	draft.message = message;

	bool removes = g_strv_contains(reasons_of_removals, draft.reason);
	struct asker *asker = removes || g_strv_contains(reasons_of_changes, draft.reason)
				      ? find_asker(events, draft.kind, object, removes)
				      : NULL;
	if (asker) {
		asker->has_event = true;
		draft.by = asker->who;
	}
	announce(events, draft);
}

void events_note(struct events *events, const char *kind, const char *object, const char *reason,
		 const char *format, ...)
{
	va_list args;
	va_start(args, format);
	record(events, (struct event_entry){.kind = kind, .reason = reason}, object, format, args);
	va_end(args);
}

void events_warn(struct events *events, const char *kind, const char *object, const char *reason,
		 const char *format, ...)
{
	va_list args;
	va_start(args, format);
	record(events, (struct event_entry){.warning = true, .kind = kind, .reason = reason},
	       object, format, args);
	va_end(args);
}

void events_restore(struct events *events, const struct event_entry *event)
{
	if (event->sequence > events->last_sequence && event->sequence < INT64_MAX / 2)
		keep(events, event);
}

struct asker *events_begin_request(struct events *events, const char *kind, const char *object,
				   bool removes, const char *who)
{
	struct asker *asker = g_new(struct asker, 1);
	*asker = (struct asker){events, kind, g_strdup(object), asker_key(kind, object, removes),
				g_strdup(who)};
	g_hash_table_replace(events->askers, asker->key, asker);
	return asker;
}

void events_end_request(struct asker *asker, const char *what)
{
	if (!asker)
		return;

	struct events *events = asker->events;
	if (g_hash_table_lookup(events->askers, asker->key) == asker)
		g_hash_table_remove(events->askers, asker->key);
	if (what && !asker->has_event)
		announce(events, (struct event_entry){.kind = asker->kind,
						      .reason = "requested",
						      .object = asker->object,
						      .message = (char *)what,
						      .by = asker->who});
	g_free(asker->who);
	g_free(asker->key);
	g_free(asker->object);
	g_free(asker);
}

const char *events_who_removes(const struct events *events, const char *kind, const char *object)
{
	const struct asker *asker = find_asker(events, kind, object, true);
	return asker ? asker->who : NULL;
}

const GQueue *events_history(const struct events *events)
{
	return &events->history;
}

struct subscription *events_subscribe(struct events *events, broadcast_fn *fn, void *data)
{
	return broadcast_subscribe(events->subscribers, fn, data);
}
