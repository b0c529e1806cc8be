#include "base/each.h"
#include "base/error.h"
#include "base/strmap.h"
#include "base/text.h"
#include "plugin/registry/state.h"

const struct plugin_record *registry_record(const struct registry *registry, const char *name)
{
	return table_get(registry->records, name);
}

const struct plugin_settings *registry_settings(const struct registry *registry, const char *name)
{
	const struct presence *presence = g_hash_table_lookup(registry->presences, name);
	return presence ? &presence->settings : &registry->defaults;
}

static const char *expectation(const struct registry *registry, const char *name)
{
	const struct presence *presence = g_hash_table_lookup(registry->presences, name);
	return presence ? presence->expected : NULL;
}

const char *registry_serves_as(const struct registry *registry, const char *name)
{
	const struct presence *presence = g_hash_table_lookup(registry->presences, name);
	return presence ? presence->serves_as : NULL;
}

static bool is_known(const struct registry *registry, const char *name)
{
	const struct plugin_record *record = registry_record(registry, name);
	return (record && record->known) || expectation(registry, name);
}

const char **registry_names(const struct registry *registry)
{
	const char **names = strmap_keys(registry->presences);
	size_t count = 0;
	for (size_t i = 0; names[i]; i++) {
		if (is_known(registry, names[i]))
			names[count++] = names[i];
	}
	names[count] = NULL;
	return names;
}

bool registry_knows(const struct registry *registry, const char *name, GError **error)
{
	if (is_known(registry, name))
		return true;
	if (!error)
		return false;

	g_autofree const char **names = registry_names(registry);
	const char *nearest = text_nearest(name, names);
	if (nearest)
		return error_set(error, ERROR_NOT_FOUND,
				 "plugin \"%s\" not found; did you mean \"%s\"?", name, nearest);
	return error_set(error, ERROR_NOT_FOUND, "plugin \"%s\" not found; see `berth plugin list`",
			 name);
}

static bool is_in_use(const struct registry *registry, enum plugin_type type, const char *name)
{
	return plugin_settings_types(registry_settings(registry, name)) & PLUGIN_BIT(type);
}

static bool any_health(const struct plugin_instance *instance, const void *data)
{
	return true;
}

static const struct plugin_instance *newest(const struct registry *registry, enum plugin_type type,
					    const char *name)
{
	return plugin_record_serving(registry_record(registry, name), type, any_health, NULL);
}

bool registry_has(const struct registry *registry, enum plugin_type type, const char *name)
{
	return is_in_use(registry, type, name) && newest(registry, type, name);
}

bool registry_has_driver(const struct registry *registry, const char *name, const char *driver)
{
	const struct plugin_record *record = registry_record(registry, name);
	ARRAY_FOR_EACH(const struct plugin_instance, instance, record ? record->instances : NULL)
		if ((PLUGIN_BIT(instance->type) & PLUGIN_CSI_TYPES) &&
		    text_equal(instance->driver, driver))
			return true;
	return g_str_equal(name, LOCAL_PLUGIN_NAME) && g_str_equal(driver, LOCAL_PLUGIN_NAME);
}

const char *registry_plugin_for(const struct registry *registry, const char *name, GError **error)
{
	if (registry_knows(registry, name, NULL))
		return name;

	const char *found = NULL;
	g_autofree const char **plugins = registry_names(registry);
	STRV_FOR_EACH(plugin, plugins) {
		if (!registry_has_driver(registry, plugin, name))
			continue;
		if (found)
			return error_set(
				error, ERROR_INVALID,
				"the plugins %s and %s both have the driver %s; name one of them",
				found, plugin, name);
		found = plugin;
	}
	return found ?: name;
}

bool registry_is_connecting(const struct registry *registry, const char *name)
{
	const struct plugin_record *record = registry_record(registry, name);
	ARRAY_FOR_EACH(const struct plugin_instance, instance, record ? record->instances : NULL) {
		const struct endpoint *endpoint =
			endpoints_find(registry->endpoints, name, instance->socket);
		if (endpoint && is_in_use(registry, instance->type, name) && !endpoint->epoch &&
		    !endpoint->unhealthy_reason)
			return true;
	}
	return false;
}

bool registry_withholds(const struct registry *registry, const char *name,
			const struct plugin_instance *instance)
{
	const struct presence *presence = g_hash_table_lookup(registry->presences, name);
	return presence && strv_contains(presence->withheld, instance->id);
}

/* Why an instance can take no call at all, whatever its Probe says; or NULL. */
static const char *why_unreachable(const struct registry *registry, const char *name,
				   const struct plugin_instance *instance)
{
	if (!is_in_use(registry, instance->type, name))
		return "the setting \"halves\" leaves this half out";
	if (registry_withholds(registry, name, instance))
		return "its process is being stopped or replaced";
	const struct endpoint *endpoint =
		endpoints_find(registry->endpoints, name, instance->socket);
	if (!endpoint || (!endpoint->epoch && !endpoint->answers_unhealthy))
		return endpoint && endpoint->unhealthy_reason ? endpoint->unhealthy_reason
							      : "connecting";
	if (!(PLUGIN_BIT(instance->type) & PLUGIN_CSI_TYPES))
		return NULL;

	const struct csi_info *info = csi_client_info(endpoint->client);
	if (instance->driver && !text_equal(instance->driver, info->name))
		return "another driver answers on its socket";
	if (!(csi_types_served(info) & PLUGIN_BIT(instance->type)))
		return "the driver does not serve this half";
	return NULL;
}

const char *registry_unhealthy_reason(const struct registry *registry, const char *name,
				      const struct plugin_instance *instance)
{
	return why_unreachable(registry, name, instance)
		       ?: endpoints_find(registry->endpoints, name, instance->socket)
				  ->unhealthy_reason;
}

static bool is_reachable(const struct plugin_instance *instance, const void *data)
{
	const struct plugin_ref *plugin = data;
	return !why_unreachable(plugin->registry, plugin->name, instance);
}

bool registry_instance_is_healthy(const struct plugin_instance *instance, const void *data)
{
	const struct plugin_ref *plugin = data;
	return !registry_unhealthy_reason(plugin->registry, plugin->name, instance);
}

const struct plugin_instance *registry_serving(const struct registry *registry,
					       enum plugin_type type, const char *name,
					       GError **error)
{
	const struct plugin_instance *instance = plugin_record_serving(
		registry_record(registry, name), type, registry_instance_is_healthy,
		&(struct plugin_ref){registry, name});
	if (instance || !registry_knows(registry, name, error))
		return instance;

	instance = newest(registry, type, name);
	if (instance)
		return error_set(error, ERROR_UNAVAILABLE, "plugin %s is not healthy: %s", name,
				 registry_unhealthy_reason(registry, name, instance));
	if (expectation(registry, name))
		return error_set(error, ERROR_UNAVAILABLE, "plugin %s has no %s instance: it %s",
				 name, plugin_type_names[type], expectation(registry, name));
	return error_set(error, ERROR_UNAVAILABLE, "plugin %s has no %s instance on this node",
			 name, plugin_type_names[type]);
}

struct csi_client *registry_csi(const struct registry *registry, enum plugin_type type,
				const char *name, GError **error)
{
	const struct plugin_instance *instance =
		registry_serving(registry, type, name, NULL)
			?: plugin_record_serving(registry_record(registry, name), type, is_reachable,
						 &(struct plugin_ref){registry, name})
			?: registry_serving(registry, type, name, error);
	return instance ? endpoints_find(registry->endpoints, name, instance->socket)->client
			: NULL;
}

struct rpc_channel *registry_channel(const struct registry *registry, enum plugin_type type,
				     const char *name, GError **error)
{
	const struct plugin_instance *instance = registry_serving(registry, type, name, error);
	return instance ? endpoints_find(registry->endpoints, name, instance->socket)->channel
			: NULL;
}

const struct csi_info *registry_csi_info(const struct registry *registry, const char *name,
					 const struct plugin_instance *instance)
{
	const struct endpoint *endpoint =
		endpoints_find(registry->endpoints, name, instance->socket);
	if (!endpoint || !endpoint->client)
		return NULL;
	const struct csi_info *info = csi_client_info(endpoint->client);
	return info->name ? info : NULL;
}

bool registry_has_calls(const struct registry *registry, const char *name, const char *socket)
{
	const struct endpoint *endpoint = endpoints_find(registry->endpoints, name, socket);
	return endpoint && endpoint_has_calls(endpoint);
}
