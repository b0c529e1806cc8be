#include "base/error.h"
#include "base/name.h"
#include "plugin/registry/state.h"

/* The argument of every edit here; each uses a part of it. */
struct order {
	struct registry *registry;
	char *name;
	unsigned int types;
	struct plugin_instance *instance;
	char *id;
	json_t *changes;
	bool keeps_settings;
};

static void order_free(void *data)
{
	struct order *order = data;
	g_free(order->name);
	schema_free(&plugin_instance_schema, order->instance);
	g_free(order->id);
	json_decref(order->changes);
	g_free(order);
}

static void submit(struct registry *registry, const char *name, struct order order,
		   struct edit edit)
{
	order.registry = registry;
	order.name = g_strdup(name);
	edit.argument = g_memdup2(&order, sizeof(order));
	edit.free_argument = order_free;
	editor_submit(registry->editor, name, &edit);
}

static struct plugin_record *ensure_record(void **stored, const char *name)
{
	if (!*stored) {
		struct plugin_record *record = g_new0(struct plugin_record, 1);
		record->name = g_strdup(name);
		*stored = record;
	}
	return *stored;
}

static bool apply_configure(void **record, void *argument, GError **error)
{
	const struct order *order = argument;
	return plugin_name_check(PLUGIN_CSI_TYPES, order->name, error) &&
	       plugin_record_configure(ensure_record(record, order->name), order->changes, error);
}

void registry_configure(struct registry *registry, const char *name, const json_t *changes,
			plugin_done_fn *done, void *data)
{
	submit(registry, name, (struct order){.changes = json_deep_copy(changes)},
	       (struct edit){apply_configure, .done = done, .data = data});
}

static bool apply_trial(void **record, void *argument, GError **error)
{
	const struct order *order = argument;
	return plugin_name_check(PLUGIN_CSI_TYPES, order->name, error) &&
	       plugin_record_try(ensure_record(record, order->name), order->changes, error);
}

void registry_try_settings(struct registry *registry, const char *name, const json_t *changes,
			   plugin_done_fn *done, void *data)
{
	submit(registry, name, (struct order){.changes = json_deep_copy(changes)},
	       (struct edit){apply_trial, .done = done, .data = data});
}

static bool apply_trial_end(void **record, void *argument, GError **error)
{
	const struct order *order = argument;
	return !*record || plugin_record_end_trial(*record, order->keeps_settings, error);
}

void registry_end_trial(struct registry *registry, const char *name, bool keeps_settings)
{
	submit(registry, name, (struct order){.keeps_settings = keeps_settings},
	       (struct edit){apply_trial_end});
}

static bool apply_register(void **stored, void *argument, GError **error)
{
	const struct order *order = argument;
	struct plugin_instance *instance = order->instance;
	if (!plugin_name_check(order->types, order->name, error) ||
	    !name_check("instance", instance->id, error))
		return false;

	struct plugin_record *record = ensure_record(stored, order->name);
	for (instance->type = 0; instance->type < PLUGIN_TYPE_COUNT; instance->type++) {
		if ((order->types & PLUGIN_BIT(instance->type)) &&
		    !plugin_record_add(record, instance, registry_instance_is_healthy,
				       &(struct plugin_ref){order->registry, order->name}, error))
			return false;
	}
	return !order->changes || apply_configure(stored, argument, error);
}

void registry_register(struct registry *registry, const char *name, unsigned int types,
		       const struct plugin_instance *instance, plugin_done_fn *done, void *data)
{
	registry_register_with(registry, name, types, instance, NULL, done, data);
}

void registry_register_with(struct registry *registry, const char *name, unsigned int types,
			    const struct plugin_instance *instance, const json_t *changes,
			    plugin_done_fn *done, void *data)
{
	struct endpoint *endpoint = endpoints_find(registry->endpoints, name, instance->socket);
	if (endpoint)
		endpoint_nudge(endpoint);
	submit(registry, name,
	       (struct order){.types = types,
			      .changes = json_deep_copy(changes),
			      .instance = schema_copy(&plugin_instance_schema, instance)},
	       (struct edit){apply_register, .done = done, .data = data});
}

static bool apply_deregister(void **record, void *argument, GError **error)
{
	const struct order *order = argument;
	if (*record)
		plugin_record_remove(*record, order->types, order->id);
	return true;
}

void registry_deregister(struct registry *registry, const char *name, unsigned int types,
			 const char *id, plugin_done_fn *done, void *data)
{
	submit(registry, name, (struct order){.types = types, .id = g_strdup(id)},
	       (struct edit){apply_deregister, .done = done, .data = data});
}

static bool apply_forget(void **record, void *argument, GError **error)
{
	schema_free(&plugin_record_schema, g_steal_pointer(record));
	return true;
}

void registry_forget(struct registry *registry, const char *name, plugin_done_fn *done, void *data)
{
	submit(registry, name, (struct order){0},
	       (struct edit){apply_forget, .done = done, .data = data});
}
