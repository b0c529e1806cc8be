#include "kube/watch.h"

#include <inttypes.h>

#include "base/json.h"
#include "kube/status.h"

struct watches {
	struct loop *loop;
	struct slices *slices;
	struct subscription *subscription;
	/* Each slice as of the last change, by name: a filter must also see what a slice was. */
	json_t *latest;
	GQueue history;         /* of struct change, oldest first */
	int64_t history_starts; /* it has every change after this version */
	GQueue open;
};

struct change {
	int64_t version;
	json_t *before; /* NULL if the slice is new */
	json_t *after;
	bool deleted;
};

struct watch {
	struct watches *watches;
	struct http_request *request;
	struct filter *filter;
	struct timer *timeout;
};

static void change_free(void *data)
{
	struct change *change = data;
	json_decref(change->before);
	json_decref(change->after);
	g_free(change);
}

static void send_event(struct watch *watch, const char *type, json_t *object)
{
	http_stream_json(watch->request, json_pack("{s:s, s:O}", "type", type, "object", object));
}

static void send_change(struct watch *watch, const struct change *change)
{
	bool matched = filter_matches(watch->filter, change->before);
	bool matches = !change->deleted && filter_matches(watch->filter, change->after);
	if (matches)
		send_event(watch, matched ? "MODIFIED" : "ADDED", change->after);
	else if (matched)
		send_event(watch, "DELETED", change->after);
}

static void on_change(const char *name, const void *detail, void *data)
{
	struct watches *watches = data;
	const struct slice_event *event = detail;
	struct change *change = g_new(struct change, 1);
	*change = (struct change){
		.version = event->version,
		.before = json_incref(json_object_get(watches->latest, name)),
		.after = json_incref((json_t *)event->object),
		.deleted = event->change == SLICE_DELETED,
	};
	if (change->deleted)
		json_object_del(watches->latest, name);
	else
		json_object_set(watches->latest, name, change->after);

	for (GList *each = watches->open.head; each; each = each->next)
		send_change(each->data, change);

	g_queue_push_tail(&watches->history, change);
	if (watches->history.length > WATCH_HISTORY_EVENTS) {
		struct change *oldest = g_queue_pop_head(&watches->history);
		watches->history_starts = oldest->version;
		change_free(oldest);
	}
}

struct watches *watches_new(struct loop *loop, struct slices *slices)
{
	struct watches *watches = g_new(struct watches, 1);
	*watches = (struct watches){
		.loop = loop,
		.slices = slices,
		.subscription = slices_subscribe(slices, on_change, watches),
		.latest = json_object(),
		.history_starts = slices_version(slices),
	};
	json_auto_t *all = slices_list(slices);
	size_t i;
	json_t *slice;
	json_array_foreach(all, i, slice)
		json_object_set(watches->latest,
				json_get_string(json_object_get(slice, "metadata"), "name"), slice);
	return watches;
}

static void watch_end(void *data)
{
	struct watch *watch = data;
	g_queue_remove(&watch->watches->open, watch);
	http_stream_end(watch->request);
	filter_free(watch->filter);
	timer_free(watch->timeout);
	g_free(watch);
}

void watches_free(struct watches *watches)
{
	if (!watches)
		return;

	while (watches->open.head)
		watch_end(watches->open.head->data);
	subscription_free(watches->subscription);
	g_queue_clear_full(&watches->history, change_free);
	json_decref(watches->latest);
	g_free(watches);
}

static void send_all(struct watch *watch, bool mark_end)
{
	const char *name;
	json_t *slice;
	json_object_foreach(watch->watches->latest, name, slice)
		send_change(watch, &(struct change){.after = slice});
	if (!mark_end)
		return;

	json_auto_t *bookmark =
		json_pack("{s:s, s:s, s:{s:o, s:{s:s}}}", "apiVersion", KUBE_RESOURCE_API, "kind",
			  "ResourceSlice", "metadata", "resourceVersion",
			  json_sprintf("%" PRId64, slices_version(watch->watches->slices)),
			  "annotations", "k8s.io/initial-events-end", "true");
	send_event(watch, "BOOKMARK", bookmark);
}

/* A version from the future comes from before the store was restored from a backup. */
static bool send_history(struct watch *watch, int64_t after_version)
{
	struct watches *watches = watch->watches;
	if (after_version < watches->history_starts ||
	    after_version > slices_version(watches->slices)) {
		json_auto_t *status = kube_status(410, NULL, "that resource version is not known");
		send_event(watch, "ERROR", status);
		return false;
	}
	for (GList *each = watches->history.head; each; each = each->next)
		if (((struct change *)each->data)->version > after_version)
			send_change(watch, each->data);
	return true;
}

void watches_add(struct watches *watches, struct http_request *request, struct filter *filter,
		 const struct watch_options *options)
{
	struct watch *watch = g_new(struct watch, 1);
	*watch = (struct watch){watches, request, filter,
				timer_new(watches->loop, watch_end, watch)};
	g_queue_push_tail(&watches->open, watch);
	http_on_hangup(request, watch_end, watch);
	if (options->timeout_ms > 0)
		timer_start(watch->timeout, options->timeout_ms);

	http_stream_begin(request, "application/json");
	if (options->after_version == 0)
		send_all(watch, options->mark_initial_end);
	else if (!send_history(watch, options->after_version))
		watch_end(watch);
}
