#include "view/event.h"

#include "view/view.h"

json_t *view_event(const struct event_entry *event)
{
	return json_pack("{s:I,s:o,s:s,s:s,s:s,s:s,s:s,s:s*}", "sequence",
			 (json_int_t)event->sequence, "time", view_time(event->wall_ms), "level",
			 event->warning ? "warning" : "info", "kind", event->kind, "object",
			 event->object, "reason", event->reason, "message", event->message, "by",
			 event->by);
}
