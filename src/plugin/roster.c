#include "plugin/roster.h"

#include "base/each.h"
#include "base/error.h"
#include "base/text.h"

#define DEFAULT_ID_LENGTH 8

const char *const instance_origin_names[] = {"added", "discovered", "supervised", "announced",
					     NULL};

#define SCHEMA_TYPE struct plugin_instance
const struct schema plugin_instance_schema = SCHEMA({
	FIELD_ENUM("type", type, plugin_type_names, .required = true),
	FIELD_STRING("id", id, .required = true),
	FIELD_STRING("socket", socket, .required = true),
	FIELD_ENUM("origin", origin, instance_origin_names, .required = true),
	FIELD_STRING("version", version),
	FIELD_STRING("driver", driver),
	FIELD_STRING("source", source),
	FIELD_STRING("fingerprint", fingerprint),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct roster
const struct schema roster_schema = SCHEMA({
	FIELD_STRING("name", name, .required = true),
	FIELD_BOOL("known", known),
	FIELD_LIST("instances", instances, &plugin_instance_schema),
	FIELD_POINTER("settings", settings, &plugin_settings_schema),
	FIELD_END,
});
#undef SCHEMA_TYPE

char *instance_default_id(const char *socket)
{
	g_autofree char *hash = text_sha256(socket);
	return g_strndup(hash, DEFAULT_ID_LENGTH);
}

static const GPtrArray *instances_of(const struct roster *roster)
{
	return roster ? roster->instances : NULL;
}

const struct plugin_instance *roster_find(const struct roster *roster, enum plugin_type type,
					  const char *id)
{
	ARRAY_FOR_EACH(const struct plugin_instance, instance, instances_of(roster)) {
		if (instance->type == type && g_str_equal(instance->id, id))
			return instance;
	}
	return NULL;
}

const struct plugin_instance *roster_find_socket(const struct roster *roster, unsigned int types,
						 const char *socket)
{
	ARRAY_FOR_EACH(const struct plugin_instance, instance, instances_of(roster)) {
		if ((types & PLUGIN_BIT(instance->type)) && g_str_equal(instance->socket, socket))
			return instance;
	}
	return NULL;
}

const struct plugin_instance *roster_serving(const struct roster *roster, enum plugin_type type,
					     instance_health_fn *is_healthy, const void *data)
{
	ARRAY_FOR_EACH(const struct plugin_instance, instance, instances_of(roster)) {
		if (instance->type == type && is_healthy(instance, data))
			return instance;
	}
	return NULL;
}

static bool make_room(struct roster *roster, enum plugin_type type, instance_health_fn *is_healthy,
		      const void *data, GError **error)
{
	unsigned int count = 0;
	struct plugin_instance *oldest_unhealthy = NULL;
	ARRAY_FOR_EACH(struct plugin_instance, instance, roster->instances) {
		if (instance->type != type)
			continue;
		count++;
		if (!is_healthy(instance, data))
			oldest_unhealthy = instance;
	}
	if (count < PLUGIN_MAX_INSTANCES)
		return true;
	if (!oldest_unhealthy)
		return error_set(error, ERROR_TOO_LARGE,
				 "plugin %s has %d healthy %s instances, which is the limit",
				 roster->name, PLUGIN_MAX_INSTANCES, plugin_type_names[type]);
	schema_list_remove(&plugin_instance_schema, roster->instances, oldest_unhealthy);
	return true;
}

bool roster_add(struct roster *roster, const struct plugin_instance *instance,
		instance_health_fn *is_healthy, const void *data, GError **error)
{
	const struct plugin_instance *owner =
		roster_find_socket(roster, PLUGIN_ALL_TYPES, instance->socket);
	if (owner && !g_str_equal(owner->id, instance->id))
		return error_set(error, ERROR_CONFLICT,
				 "socket %s belongs to instance %s of plugin %s; each instance "
				 "needs its own",
				 instance->socket, owner->id, roster->name);

	roster->known = true;
	const struct plugin_instance *same = roster_find(roster, instance->type, instance->id);
	if (same && g_str_equal(same->socket, instance->socket)) {
		schema_assign(&plugin_instance_schema, (struct plugin_instance *)same, instance);
		return true;
	}

	roster_remove(roster, PLUGIN_BIT(instance->type), instance->id);
	if (!make_room(roster, instance->type, is_healthy, data, error))
		return false;
	if (!roster->instances)
		roster->instances = g_ptr_array_new();
	g_ptr_array_insert(roster->instances, 0, schema_copy(&plugin_instance_schema, instance));
	return true;
}

void roster_remove(struct roster *roster, unsigned int types, const char *id)
{
	for (guint i = schema_list_length(roster->instances); i-- > 0;) {
		struct plugin_instance *instance = roster->instances->pdata[i];
		if ((types & PLUGIN_BIT(instance->type)) && (!id || g_str_equal(instance->id, id)))
			schema_list_remove(&plugin_instance_schema, roster->instances, instance);
	}
}
