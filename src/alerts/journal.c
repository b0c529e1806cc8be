#include "alerts/journal.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/each.h"
#include "base/json.h"
#include "base/schema.h"
#include "os/file.h"
#include "os/log.h"

/* JSON may take six bytes for one, and a file may have two batches. */
#define FILE_MAX_BYTES (EVENTS_MAX_KEPT * EVENTS_MAX_MESSAGE_BYTES * 32)

struct journal {
	struct daemon_context *context;
	struct subscription *subscription;
	char *path;
	char *old_path;
	GQueue pending; /* lines */
	bool failing;

	/* The worker's, while `batch` is set. */
	GString *batch;
	unsigned int batch_lines;
	unsigned int file_lines;
	bool may_be_cut; /* the file may end within a line */
	int failure;
};

#define SCHEMA_TYPE struct stored_event
struct stored_event {
	int64_t sequence;
	int64_t wall_ms;
	bool warning;
	char *kind, *reason, *object, *message, *by;
};

static const struct schema stored_event_schema = SCHEMA({
	FIELD_INT("sequence", sequence, .required = true),
	FIELD_INT("timeMs", wall_ms, .required = true),
	FIELD_BOOL("warning", warning),
	FIELD_STRING("kind", kind, .required = true),
	FIELD_STRING("object", object),
	FIELD_STRING("reason", reason, .required = true),
	FIELD_STRING("message", message),
	FIELD_STRING("by", by),
	FIELD_END,
});
#undef SCHEMA_TYPE

/* A line that a crash has cut short is passed over. */
static void restore_line(struct events *events, const char *line)
{
	json_auto_t *json = json_parse(line, strlen(line), NULL);
	struct stored_event *stored = json ? schema_decode(&stored_event_schema, json, NULL) : NULL;
	if (stored)
		events_restore(events,
			       &(struct event_entry){stored->sequence, stored->wall_ms,
						     stored->warning, g_intern_string(stored->kind),
						     g_intern_string(stored->reason),
						     stored->object ?: "", stored->message ?: "",
						     stored->by});
	schema_free(&stored_event_schema, stored);
}

/* Of a file's last `wanted` lines, which point into *text. */
static GPtrArray *read_tail(const char *path, unsigned int wanted, char **text)
{
	GPtrArray *lines = g_ptr_array_new();
	*text = wanted ? file_read(path, FILE_MAX_BYTES, NULL, NULL) : NULL;
	for (char *rest = *text, *line; (line = strsep(&rest, "\n"));)
		if (*line)
			g_ptr_array_add(lines, line);
	if (lines->len > wanted)
		g_ptr_array_remove_range(lines, 0, lines->len - wanted);
	return lines;
}

static void load(struct journal *journal)
{
	g_autofree char *text = NULL, *old_text = NULL;
	g_autoptr(GPtrArray) lines = read_tail(journal->path, EVENTS_MAX_KEPT, &text);
	g_autoptr(GPtrArray) old_lines =
		read_tail(journal->old_path, EVENTS_MAX_KEPT - lines->len, &old_text);
	ARRAY_FOR_EACH(const char, line, old_lines)
		restore_line(journal->context->events, line);
	ARRAY_FOR_EACH(const char, line, lines)
		restore_line(journal->context->events, line);
	journal->file_lines = lines->len;
	journal->may_be_cut = text;
}

static void write_batch(void *data)
{
	struct journal *journal = data;
	if (journal->file_lines >= EVENTS_MAX_KEPT &&
	    (rename(journal->path, journal->old_path) == 0 || errno == ENOENT))
		journal->file_lines = 0;
	if (journal->may_be_cut)
		g_string_prepend_c(journal->batch, '\n');

	g_autofd int fd =
		open(journal->path, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	bool written = fd >= 0 && fd_write_all(fd, journal->batch->str, journal->batch->len);
	journal->failure = written ? 0 : errno;
	journal->may_be_cut = !written;
	journal->file_lines += written ? journal->batch_lines : 0;
}

static void start_batch(struct journal *journal);

static void on_written(void *data)
{
	struct journal *journal = data;
	if (journal->failure && !journal->failing)
		log_warning("events are not being saved", "file", journal->path, "error",
			    g_strerror(journal->failure));
	journal->failing = journal->failure;
	g_string_free(g_steal_pointer(&journal->batch), true);
	start_batch(journal);
}

static void start_batch(struct journal *journal)
{
	if (journal->batch || !journal->pending.head)
		return;

	journal->batch = g_string_new(NULL);
	journal->batch_lines = journal->pending.length;
	for (char *line; (line = g_queue_pop_head(&journal->pending)); g_free(line))
		g_string_append_printf(journal->batch, "%s\n", line);
	loop_offload(journal->context->loop, write_batch, on_written, journal);
}

static void on_event(const char *object, const void *detail, void *data)
{
	const struct event_entry *event = detail;
	struct journal *journal = data;
	const struct stored_event stored = {
		event->sequence,       event->wall_ms, event->warning, (char *)event->kind,
		(char *)event->reason, event->object,  event->message, event->by};
	json_auto_t *json = schema_encode(&stored_event_schema, &stored);
	g_queue_push_tail(&journal->pending, json_print(json));
	if (journal->pending.length > EVENTS_MAX_KEPT)
		g_free(g_queue_pop_head(&journal->pending));
	start_batch(journal);
}

struct journal *journal_new(struct daemon_context *context)
{
	struct journal *journal = g_new0(struct journal, 1);
	journal->context = context;
	journal->path = g_build_filename(context->root, JOURNAL_FILE, NULL);
	journal->old_path = g_strconcat(journal->path, ".1", NULL);
	load(journal);
	journal->subscription = events_subscribe(context->events, on_event, journal);
	return journal;
}

void journal_free(struct journal *journal)
{
	subscription_free(journal->subscription);
	/* What the daemon's other parts said as they were freed. */
	loop_settle(journal->context->loop);
	g_free(journal->old_path);
	g_free(journal->path);
	g_free(journal);
}
