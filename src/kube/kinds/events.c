#include "kube/kinds/events.h"

#include "base/error.h"
#include "object/custom/structure.h"

struct event_log {
	struct resource *resource;
	json_t *events; /* by key, in the order of writing */
	json_t *columns;
};

/* A field's name in v1, and in events.k8s.io/v1. */
static const char *const renamed[][2] = {
	{"involvedObject", "regarding"},
	{"message", "note"},
	{"reportingComponent", "reportingController"},
	{"source", "deprecatedSource"},
	{"firstTimestamp", "deprecatedFirstTimestamp"},
	{"lastTimestamp", "deprecatedLastTimestamp"},
	{"count", "deprecatedCount"},
};

static const char columns_text[] =
	"[{'name': 'Age', 'type': 'date', 'jsonPath': '.metadata.creationTimestamp'},"
	" {'name': 'Type', 'type': 'string', 'jsonPath': '.type'},"
	" {'name': 'Reason', 'type': 'string', 'jsonPath': '.reason'},"
	" {'name': 'Object', 'type': 'string', 'jsonPath': '.involvedObject.name'},"
	" {'name': 'Message', 'type': 'string', 'jsonPath': '.message'}]";

static void rename_fields(json_t *event, int from)
{
	for (size_t i = 0; i < G_N_ELEMENTS(renamed); i++)
		if (json_object_set(event, renamed[i][!from],
				    json_object_get(event, renamed[i][from])) == 0)
			json_object_del(event, renamed[i][from]);
}

static void to_events_group(json_t *event)
{
	rename_fields(event, 0);
}

static void from_events_group(json_t *event)
{
	rename_fields(event, 1);
}

static const char *const core_fields[] = {
	"involvedObject.kind",
	"involvedObject.namespace",
	"involvedObject.name",
	"involvedObject.uid",
	"involvedObject.apiVersion",
	"involvedObject.fieldPath",
	"reason",
	"reportingComponent",
	"type",
	NULL,
};
static const char *const group_fields[] = {
	"regarding.kind",
	"regarding.namespace",
	"regarding.name",
	"regarding.uid",
	"regarding.apiVersion",
	"regarding.fieldPath",
	"reason",
	"reportingController",
	"type",
	NULL,
};
static const struct object_version versions[] = {
	{"events.k8s.io/v1", to_events_group, from_events_group, group_fields},
	{NULL},
};
static const struct object_kind event_kind = {
	"Event",
	"v1",
	"events",
	true,
	.verbs = OBJECT_CREATE | OBJECT_REPLACE | OBJECT_DELETE,
	.fields = core_fields,
	.short_name = "ev",
	.versions = versions,
};

static void start(struct resource *resource, void *data)
{
	struct event_log *log = data;
	struct endpoint *core = resource->endpoints->pdata[0];
	core->columns = log->columns = structure_parse(columns_text);
}

static json_t *get_event(const char *namespace, const char *name, void *data)
{
	const struct event_log *log = data;
	g_autofree char *key = object_key(namespace, name);
	return json_incref(json_object_get(log->events, key));
}

static json_t *list_events(void *data)
{
	const struct event_log *log = data;
	json_t *list = json_array();
	JSON_FOR_EACH_MEMBER(key, event, log->events)
		json_array_append(list, event);
	return list;
}

static bool admit(const struct object_update *update, void *data, GError **error)
{
	return !update->object || object_size_bytes(update->object) <= KUBE_EVENT_MAX_BYTES ||
	       error_set(error, ERROR_TOO_LARGE, "an Event is at most %d KiB",
			 KUBE_EVENT_MAX_BYTES >> 10);
}

static void forget(struct event_log *log, const char *namespace, const char *name)
{
	g_autofree char *key = object_key(namespace, name);
	resource_changed(log->resource, namespace, name);
	json_object_del(log->events, key);
}

static void write_event(const struct object_update *update, update_done_fn *done, void *done_data,
			void *data)
{
	struct event_log *log = data;
	g_autofree char *key = object_key(update->namespace, update->name);
	forget(log, update->namespace, update->name);
	json_object_set(log->events, key, update->object);
	if (json_object_size(log->events) > KUBE_EVENTS_MAX) {
		const json_t *oldest = json_object_iter_value(json_object_iter(log->events));
		forget(log, object_namespace(oldest), object_name(oldest));
	}
	done(NULL, done_data);
}

static void event_log_free(void *data)
{
	struct event_log *log = data;
	json_decref(log->events);
	json_decref(log->columns);
	g_free(log);
}

void kube_events_serve(struct resources *resources)
{
	static const struct object_provider provider = {
		get_event,      list_events,          start,
		.admit = admit, .write = write_event, .free_data = event_log_free,
	};
	struct event_log *log = g_new0(struct event_log, 1);
	log->events = json_object();
	log->resource = resources_add(resources, &event_kind, &provider, log);
}
