/* Events wait in a queue, where they share their objects, and are written out only as fast as the
 * client reads. So a watch can begin with any number of objects. */
#include "kube/watch.h"

#include "base/text.h"
#include "http/backlog.h"
#include "kube/status.h"
#include "object/json.h"
#include "os/clock.h"

#define PAUSE_AT_BACKLOG_BYTES (64 << 10)
#define PAUSE_MS 2
#define LONGEST_PAUSE_MS 500

struct watches {
	struct loop *loop;
	GQueue open;
};

struct watch {
	struct watches *watches;
	struct kube_call *call;
	enum shape shape;
	bool takes_bookmarks;
	struct subscription *subscription; /* NULL once it is only to send what is queued */
	struct timer *timeout;

	GQueue queue; /* of json_t */
	unsigned int max_queued;
	struct timer *pause;
	int64_t pause_ms;
	unsigned int passed_over; /* events since the client last heard of a version */
};

static void release_json(void *value)
{
	json_decref(value);
}

static void watch_end(void *data)
{
	struct watch *watch = data;
	g_queue_remove(&watch->watches->open, watch);
	g_queue_clear_full(&watch->queue, release_json);
	subscription_free(watch->subscription);
	timer_free(watch->timeout);
	timer_free(watch->pause);
	http_stream_end(watch->call->request);
	kube_call_free(watch->call);
	g_free(watch);
}

static void send_queued(void *data)
{
	struct watch *watch = data;
	struct http_request *request = watch->call->request;
	while (watch->queue.head && http_stream_backlog_bytes(request) < PAUSE_AT_BACKLOG_BYTES) {
		http_stream_json(request, g_queue_pop_head(&watch->queue));
		watch->pause_ms = 0;
	}
	if (watch->queue.head) {
		watch->pause_ms = MIN(watch->pause_ms * 2 ?: PAUSE_MS, LONGEST_PAUSE_MS);
		timer_start(watch->pause, watch->pause_ms);
	} else if (!watch->subscription) {
		watch_end(watch);
	}
}

static void send_soon(struct watch *watch)
{
	if (!timer_is_running(watch->pause))
		timer_start(watch->pause, 0);
}

/* Takes the object. */
static void enqueue(struct watch *watch, const char *type, json_t *object)
{
	g_queue_push_tail(&watch->queue, json_pack("{ssso}", "type", type, "object", object));
	watch->passed_over = 0;
	send_soon(watch);
}

static void enqueue_object(struct watch *watch, const char *type, const json_t *seen)
{
	enqueue(watch, type,
		shape_object(watch->call->endpoint, watch->shape, seen, clock_wall_ms()));
}

static void enqueue_bookmark(struct watch *watch, int64_t version, bool ends_initial)
{
	const struct endpoint *endpoint = watch->call->endpoint;
	json_auto_t *bookmark = json_pack("{sssss{}}", "apiVersion", endpoint->version.api_version,
					  "kind", endpoint->resource->kind->name, "metadata");
	object_set_resource_version(bookmark, version);
	if (ends_initial)
		json_object_set_new(object_metadata(bookmark), "annotations",
				    json_pack("{ss}", "k8s.io/initial-events-end", "true"));
	if (!shape_is_table(watch->shape))
		enqueue_object(watch, "BOOKMARK", bookmark);
}

static void stop_following(struct watch *watch)
{
	g_clear_pointer(&watch->subscription, subscription_free);
	timer_stop(watch->timeout);
	send_soon(watch);
}

static void expire(struct watch *watch)
{
	enqueue(watch, "ERROR", kube_status(410, NULL, "that resource version is not known"));
	stop_following(watch);
}

static void on_timeout(void *data)
{
	struct watch *watch = data;
	if (watch->takes_bookmarks && watch->passed_over > 0)
		enqueue_bookmark(watch, watch->call->endpoint->resource->version, false);
	stop_following(watch);
}

/* In the client's version, if it is one of those that the client wants. */
static json_t *if_wanted(const struct kube_call *call, const json_t *object)
{
	if (!object || (call->namespace && !text_equal(call->namespace, object_namespace(object))))
		return NULL;
	json_auto_t *seen = endpoint_to_client(call->endpoint, object);
	return filter_matches(call->filter, seen) ? json_incref(seen) : NULL;
}

/* An object that comes to match the filter, or ceases to, is added or deleted for this client. */
static void on_event(const char *key, const void *detail, void *data)
{
	struct watch *watch = data;
	const struct object_event *event = detail;
	if (!event || watch->queue.length >= watch->max_queued)
		return expire(watch);

	json_auto_t *before = if_wanted(watch->call, event->before);
	json_auto_t *after = event->deleted ? NULL : if_wanted(watch->call, event->object);
	if (after) {
		enqueue_object(watch, before ? "MODIFIED" : "ADDED", after);
	} else if (before) {
		json_auto_t *last = object_copy_top(before);
		object_set_resource_version(last, event->version);
		enqueue_object(watch, "DELETED", last);
	} else if (++watch->passed_over >= RESOURCE_HISTORY_EVENTS / 2 && watch->takes_bookmarks) {
		enqueue_bookmark(watch, event->version, false);
	}
}

/* With sendInitialEvents the version is only a lower bound, which the present meets. */
static void send_past(struct watch *watch, int64_t after_version)
{
	const struct kube_call *call = watch->call;
	const struct resource *resource = call->endpoint->resource;
	bool marks_end = kube_call_has_flag(call, "sendInitialEvents");
	if (marks_end || (after_version == 0 && !http_query(call->request, "sendInitialEvents"))) {
		json_auto_t *objects = kube_call_select(call, NULL);
		JSON_FOR_EACH(object, objects)
			enqueue_object(watch, "ADDED", object);
		if (marks_end)
			enqueue_bookmark(watch, resource->version, true);
	} else if (after_version != 0 &&
		   !resource_replay(resource, after_version, on_event, watch)) {
		expire(watch);
	}
	watch->max_queued += watch->queue.length;
}

static bool query_number(const struct kube_call *call, const char *name, int64_t *number)
{
	const char *value = http_query(call->request, name);
	return text_is_empty(value) ||
	       g_ascii_string_to_signed(value, 10, 0, INT64_MAX, number, NULL);
}

static bool has_room(const struct watches *watches, const char *client)
{
	unsigned int of_client = 0;
	for (const GList *link = watches->open.head; link && client; link = link->next)
		of_client += text_equal(((const struct watch *)link->data)->call->client, client);
	return watches->open.length < WATCHES_MAX && of_client < WATCHES_MAX_OF_CLIENT;
}

void watches_add(struct watches *watches, struct kube_call *call)
{
	g_autoptr(GError) error = NULL;
	int64_t version = 0, timeout_s = 0;
	if (!query_number(call, "resourceVersion", &version) ||
	    !query_number(call, "timeoutSeconds", &timeout_s))
		return kube_call_refuse(call, 400,
					"resourceVersion and timeoutSeconds must be numbers");
	if (!has_room(watches, call->client))
		return kube_call_decline(
			call, 429,
			"there may be " G_STRINGIFY(WATCHES_MAX) " watches, and " G_STRINGIFY(
				WATCHES_MAX_OF_CLIENT) " of one driver");
	if (!resource_refresh(call->endpoint->resource, &error))
		return kube_call_fail(call, error);

	struct watch *watch = g_new(struct watch, 1);
	*watch = (struct watch){
		.watches = watches,
		.call = call,
		.shape = kube_call_shape(call),
		.takes_bookmarks = kube_call_has_flag(call, "allowWatchBookmarks"),
		.subscription = resource_subscribe(call->endpoint->resource, on_event, watch),
		.timeout = timer_new(watches->loop, on_timeout, watch),
		.max_queued = WATCH_MAX_QUEUED_EVENTS,
		.pause = timer_new(watches->loop, send_queued, watch),
	};
	g_queue_push_tail(&watches->open, watch);
	kube_call_note_served(call);
	http_on_hangup(call->request, watch_end, watch);
	if (timeout_s > 0)
		timer_start(watch->timeout, MIN(timeout_s, INT32_MAX) * 1000);
	http_stream_begin(call->request, "application/json");
	send_past(watch, version);
}

struct watches *watches_new(struct loop *loop)
{
	struct watches *watches = g_new0(struct watches, 1);
	watches->loop = loop;
	return watches;
}

void watches_free(struct watches *watches)
{
	while (watches && watches->open.head)
		watch_end(watches->open.head->data);
	g_free(watches);
}

void watches_end_of_client(struct watches *watches, const char *client)
{
	for (GList *link = watches->open.head, *next; link; link = next) {
		struct watch *watch = link->data;
		next = link->next;
		if (text_equal(watch->call->client, client))
			watch_end(watch);
	}
}
