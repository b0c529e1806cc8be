/* Whatever the file of events holds, those that come back are in order and can be shown. */
#include "alerts/journal.c" /* NOLINT(bugprone-suspicious-include) */

#include "fuzz.h"
#include "view/event.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
	g_autofd int fd = -1;
	g_autofree char *path = fuzz_file(data, size_bytes, &fd);
	struct daemon_context context = {.events = events_new()};
	load(&(struct journal){&context, .path = path, .old_path = path});

	int64_t sequence = 0;
	for (const GList *link = events_history(context.events)->head; link; link = link->next) {
		const struct event_entry *event = link->data;
		json_auto_t *shown = view_event(event);
		g_assert_nonnull(shown);
		g_assert_cmpint(event->sequence, >, sequence);
		sequence = event->sequence;
	}
	events_free(context.events);
	return 0;
}
