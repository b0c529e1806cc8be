#include "plugin/registry/registry.h"

#include "base/each.h"
#include "base/text.h"
#include "plugin/registry/state.h"
#include "store/operation.h"

static const struct table_spec plugin_records_spec = {"plugins", &plugin_record_schema,
						      .version = 1};

static void presence_free(void *data)
{
	struct presence *presence = data;
	schema_clear(&plugin_settings_schema, &presence->settings);
	g_free(presence->expected);
	g_free(presence->serves_as);
	g_strfreev(presence->withheld);
	g_free(presence);
}

/* Makes the presence if there is none, and brings its settings up to date. */
static struct presence *update_presence(struct registry *registry, const char *name)
{
	struct presence *presence = g_hash_table_lookup(registry->presences, name);
	if (!presence) {
		presence = g_new0(struct presence, 1);
		g_hash_table_insert(registry->presences, g_strdup(name), presence);
	}
	struct plugin_settings settings =
		plugin_record_settings(registry_record(registry, name), name);
	schema_assign(&plugin_settings_schema, &presence->settings, &settings);
	if (!presence->settings.call_timeout_ms)
		presence->settings.call_timeout_ms = registry->defaults.call_timeout_ms;
	return presence;
}

static void drop_unused_presence(struct registry *registry, const char *name)
{
	const struct presence *presence = g_hash_table_lookup(registry->presences, name);
	if (presence && !presence->expected && !registry_record(registry, name))
		g_hash_table_remove(registry->presences, name);
}

static void announce(const struct registry *registry, const char *name, enum plugin_change change,
		     enum plugin_type type, const char *id)
{
	broadcast_send(registry->events[type], name, &(struct plugin_event){change, type, id});
}

static void announce_reconfigured(const struct registry *registry, const char *name)
{
	for (enum plugin_type type = 0; type < PLUGIN_TYPE_COUNT; type++)
		announce(registry, name, PLUGIN_RECONFIGURED, type, NULL);
}

/* Returns whether an instance serves. */
static bool announce_serving(struct registry *registry, const char *name, struct presence *presence,
			     enum plugin_type type)
{
	const struct plugin_instance *serving = registry_serving(registry, type, name, NULL);
	uint64_t epoch =
		serving ? endpoints_find(registry->endpoints, name, serving->socket)->epoch : 0;
	bool answers = registry_csi(registry, type, name, NULL);
	if (epoch != presence->epochs[type] || answers != presence->answers[type]) {
		presence->epochs[type] = epoch;
		presence->answers[type] = answers;
		announce(registry, name, serving ? PLUGIN_HEALTHY : PLUGIN_UNHEALTHY, type,
			 serving ? serving->id : NULL);
	}
	return serving;
}

static void on_health_changed(const char *name, void *data)
{
	struct registry *registry = data;
	struct presence *presence = g_hash_table_lookup(registry->presences, name);
	unsigned int served = 0;
	for (enum plugin_type type = 0; presence && type < PLUGIN_TYPE_COUNT; type++)
		served |= announce_serving(registry, name, presence, type) ? PLUGIN_BIT(type) : 0;

	const struct plugin_record *record = registry_record(registry, name);
	ARRAY_FOR_EACH(const struct plugin_instance, instance, record ? record->instances : NULL) {
		struct endpoint *endpoint =
			endpoints_find(registry->endpoints, name, instance->socket);
		if (endpoint)
			endpoint_set_spare(endpoint, !(endpoint->health.types & ~served));
	}

	operations_notify(registry->context, "plugin", name);
	broadcast_send(registry->instance_events, name, NULL);
}

/* Tells the endpoints what is wanted now of each socket that `listed` mentions. */
static void sync_endpoints(struct registry *registry, const char *name,
			   const struct plugin_record *listed)
{
	const struct plugin_record *record = registry_record(registry, name);
	const struct plugin_settings *settings = registry_settings(registry, name);
	ARRAY_FOR_EACH(const struct plugin_instance, instance, listed ? listed->instances : NULL) {
		unsigned int types = 0;
		for (enum plugin_type type = 0; type < PLUGIN_TYPE_COUNT; type++) {
			if (plugin_record_find_socket(record, PLUGIN_BIT(type), instance->socket))
				types |= PLUGIN_BIT(type);
		}
		endpoints_want(registry->endpoints, name, instance->socket,
			       registry_withholds(registry, name, instance)
				       ? 0
				       : types & plugin_settings_types(settings),
			       settings->call_timeout_ms, instance->origin == INSTANCE_SUPERVISED);
	}
}

/* Announces each instance of `record` that `other` lacks. */
static void announce_difference(const struct registry *registry, const struct plugin_record *record,
				const struct plugin_record *other, enum plugin_change change)
{
	ARRAY_FOR_EACH(const struct plugin_instance, instance, record ? record->instances : NULL) {
		const struct plugin_instance *same =
			plugin_record_find(other, instance->type, instance->id);
		if (same && g_str_equal(same->socket, instance->socket))
			continue;
		events_note(registry->context->events, "plugin", record->name,
			    change == PLUGIN_REGISTERED ? "registered" : "deregistered",
			    "%s instance %s at %s", plugin_type_names[instance->type], instance->id,
			    instance->socket);
		announce(registry, record->name, change, instance->type, instance->id);
	}
}

static void on_record_changed(const char *name, const void *detail, void *data)
{
	struct registry *registry = data;
	const struct table_change *change = detail;
	const struct plugin_record *before = change->before;
	const struct plugin_record *after = change->after;

	struct plugin_settings was = plugin_record_settings(before, name);
	struct plugin_settings is = plugin_record_settings(after, name);
	update_presence(registry, name);
	sync_endpoints(registry, name, before);
	sync_endpoints(registry, name, after);
	announce_difference(registry, before, after, PLUGIN_DEREGISTERED);
	announce_difference(registry, after, before, PLUGIN_REGISTERED);
	on_health_changed(name, registry);
	if (!after || !schema_equal(&plugin_settings_schema, &was, &is))
		announce_reconfigured(registry, name);
	drop_unused_presence(registry, name);
}

static void load_record(const char *name, const void *record, void *data)
{
	update_presence(data, name);
	sync_endpoints(data, name, record);
}

void registry_expect(struct registry *registry, const char *name, const char *why)
{
	bool was_known = registry_knows(registry, name, NULL);
	text_set(&update_presence(registry, name)->expected, why);
	drop_unused_presence(registry, name);
	if (was_known != registry_knows(registry, name, NULL))
		announce_reconfigured(registry, name);
}

void registry_withhold(struct registry *registry, const char *name, char *const *ids)
{
	struct presence *presence = g_hash_table_lookup(registry->presences, name);
	if (!presence || (!presence->withheld && !ids))
		return;
	g_strfreev(presence->withheld);
	presence->withheld = g_strdupv((char **)ids);
	sync_endpoints(registry, name, registry_record(registry, name));
	on_health_changed(name, registry);
}

void registry_note_serves_as(struct registry *registry, const char *name, const char *actual)
{
	struct presence *presence = g_hash_table_lookup(registry->presences, name);
	if (presence)
		text_set(&presence->serves_as, g_str_equal(name, actual) ? NULL : actual);
}

struct registry *registry_new(struct daemon_context *context, struct tables *tables,
			      int64_t call_timeout_ms, GError **error)
{
	g_autofree struct registry *registry = g_new0(struct registry, 1);
	registry->context = context;
	registry->records = table_new(tables, &plugin_records_spec, error);
	if (!registry->records)
		return NULL;
	registry->endpoints = endpoints_new(context, on_health_changed, registry, error);
	if (!registry->endpoints)
		return NULL;

	registry->defaults = *plugin_settings_default();
	registry->defaults.call_timeout_ms = call_timeout_ms;
	registry->presences = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, presence_free);
	registry->editor = editor_new(context->loop, registry->records, &plugin_record_schema);
	registry->instance_events = broadcast_new();
	for (enum plugin_type type = 0; type < PLUGIN_TYPE_COUNT; type++)
		registry->events[type] = broadcast_new();
	registry->subscription = table_subscribe(registry->records, on_record_changed, registry);
	table_each(registry->records, load_record, registry);
	return g_steal_pointer(&registry);
}

void registry_stop(struct registry *registry)
{
	endpoints_stop(registry->endpoints);
}

void registry_free(struct registry *registry)
{
	if (!registry)
		return;
	subscription_free(registry->subscription);
	editor_free(registry->editor);
	endpoints_free(registry->endpoints);
	g_hash_table_unref(registry->presences);
	broadcast_free(registry->instance_events);
	for (enum plugin_type type = 0; type < PLUGIN_TYPE_COUNT; type++)
		broadcast_free(registry->events[type]);
	g_free(registry);
}

struct subscription *registry_subscribe(struct registry *registry, enum plugin_type type,
					broadcast_fn *fn, void *data)
{
	return broadcast_subscribe(registry->events[type], fn, data);
}

struct subscription *registry_subscribe_instances(struct registry *registry, broadcast_fn *fn,
						  void *data)
{
	return broadcast_subscribe(registry->instance_events, fn, data);
}

struct subscription *registry_subscribe_secrets(struct registry *registry, broadcast_fn *fn,
						void *data)
{
	return endpoints_subscribe_secrets(registry->endpoints, fn, data);
}

void registry_observe(struct registry *registry, plugin_observer_fn *fn, void *data)
{
	endpoints_observe(registry->endpoints, fn, data);
}

void registry_set_filter(struct registry *registry, plugin_filter_fn *fn, void *data)
{
	endpoints_set_filter(registry->endpoints, fn, data);
}
