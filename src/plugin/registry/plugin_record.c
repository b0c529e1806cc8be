#include "plugin/registry/plugin_record.h"

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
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

#define SCHEMA_TYPE struct plugin_record
const struct schema plugin_record_schema = SCHEMA({
	FIELD_STRING("name", name, .required = true),
	FIELD_BOOL("known", known),
	FIELD_LIST("instances", instances, &plugin_instance_schema),
	FIELD_POINTER("settings", settings, &plugin_settings_schema),
	FIELD_STRV("givenSettings", given_settings, .since = 2),
	FIELD_JSON("undoSettings", undo_settings, .since = 2),
	FIELD_END,
});
#undef SCHEMA_TYPE

char *instance_default_id(const char *socket)
{
	g_autofree char *hash = text_sha256(socket);
	return g_strndup(hash, DEFAULT_ID_LENGTH);
}

static const GPtrArray *instances_of(const struct plugin_record *record)
{
	return record ? record->instances : NULL;
}

const struct plugin_instance *plugin_record_find(const struct plugin_record *record,
						 enum plugin_type type, const char *id)
{
	ARRAY_FOR_EACH(const struct plugin_instance, instance, instances_of(record)) {
		if (instance->type == type && g_str_equal(instance->id, id))
			return instance;
	}
	return NULL;
}

const struct plugin_instance *plugin_record_find_socket(const struct plugin_record *record,
							unsigned int types, const char *socket)
{
	ARRAY_FOR_EACH(const struct plugin_instance, instance, instances_of(record)) {
		if ((types & PLUGIN_BIT(instance->type)) && g_str_equal(instance->socket, socket))
			return instance;
	}
	return NULL;
}

static bool has_named_controller(const struct plugin_record *record)
{
	ARRAY_FOR_EACH(const struct plugin_instance, instance, instances_of(record)) {
		if (instance->type == PLUGIN_CSI_CONTROLLER &&
		    instance->origin != INSTANCE_DISCOVERED)
			return true;
	}
	return false;
}

/* A node process behind a registrar often answers as a controller too, without the credentials for
 * it. Were it to stand in while the real one is away, work that could have waited would be refused.
 */
const struct plugin_instance *plugin_record_serving(const struct plugin_record *record,
						    enum plugin_type type,
						    instance_health_fn *is_healthy,
						    const void *data)
{
	bool only_named = type == PLUGIN_CSI_CONTROLLER && has_named_controller(record);
	ARRAY_FOR_EACH(const struct plugin_instance, instance, instances_of(record)) {
		if (only_named && instance->origin == INSTANCE_DISCOVERED)
			continue;
		if (instance->type == type && is_healthy(instance, data))
			return instance;
	}
	return NULL;
}

static bool is_local_driver(const struct plugin_record *record, const char *name)
{
	ARRAY_FOR_EACH(const struct plugin_instance, instance, instances_of(record)) {
		if (text_equal(instance->driver, LOCAL_PLUGIN_NAME))
			return true;
	}
	return g_str_equal(name, LOCAL_PLUGIN_NAME);
}

/* Settings may be stored before the driver is known, so they are stored with the common defaults.
 */
struct plugin_settings plugin_record_settings(const struct plugin_record *record, const char *name)
{
	struct plugin_settings settings =
		record && record->settings ? *record->settings : *plugin_settings_default();
	char *const *given = record ? record->given_settings : NULL;
	if (!strv_contains(given, "controllerPublishReadOnly"))
		settings.controller_publish_read_only = true;
	if (!is_local_driver(record, name))
		return settings;

	if (!strv_contains(given, "hostLocal"))
		settings.host_local = true;
	if (!strv_contains(given, "fsGroupPolicy") &&
	    settings.fs_group_policy == plugin_settings_default()->fs_group_policy)
		settings.fs_group_policy = FS_GROUP_FILE;
	return settings;
}

/* The stored one is shared with other copies of the record. */
static json_t *copy_undo(const struct plugin_record *record)
{
	return json_copy(record->undo_settings) ?: json_object();
}

static void set_undo(struct plugin_record *record, json_t *undo)
{
	json_decref(record->undo_settings);
	record->undo_settings = json_object_size(undo) > 0 ? json_incref(undo) : NULL;
}

bool plugin_record_configure(struct plugin_record *record, const json_t *changes, GError **error)
{
	struct plugin_settings *merged = plugin_settings_merge(record->settings, changes, error);
	if (!merged)
		return false;
	if (schema_equal(&plugin_settings_schema, merged, plugin_settings_default()))
		schema_free(&plugin_settings_schema, g_steal_pointer(&merged));
	schema_free(&plugin_settings_schema, record->settings);
	record->settings = merged;

	/* Only a value that equals the common default needs the mark. */
	static const char *const names[] = {"hostLocal", "fsGroupPolicy",
					    "controllerPublishReadOnly", NULL};
	json_auto_t *defaults = schema_encode(&plugin_settings_schema, plugin_settings_default());
	g_auto(GStrv) before = g_steal_pointer(&record->given_settings);
	STRV_FOR_EACH(name, names) {
		const json_t *value = json_object_get(changes, name);
		if (value ? json_equal(value, json_object_get(defaults, name) ?: json_false())
			  : strv_contains(before, name))
			strv_append(&record->given_settings, name);
	}

	json_auto_t *undo = copy_undo(record);
	const char *key;
	json_t *value;
	json_object_foreach((json_t *)changes, key, value)
		json_object_del(undo, key);
	set_undo(record, undo);
	return true;
}

bool plugin_record_try(struct plugin_record *record, const json_t *changes, GError **error)
{
	const struct schema *schema = &plugin_settings_schema;
	json_auto_t *defaults = schema_encode(schema, plugin_settings_default());
	json_auto_t *stored = schema_encode(schema, record->settings ?: plugin_settings_default());
	json_auto_t *undo = copy_undo(record);
	const char *key;
	json_t *value;
	json_object_foreach((json_t *)changes, key, value) {
		json_t *before = json_object_get(stored, key);
		if (strv_contains(record->given_settings, key))
			before = before ?: json_false();
		else if (!before || json_equal(before, json_object_get(defaults, key)))
			before = json_null();
		if (!json_object_get(undo, key))
			json_object_set(undo, key, before);
	}
	if (!plugin_record_configure(record, changes, error))
		return false;
	set_undo(record, undo);
	return true;
}

bool plugin_record_end_trial(struct plugin_record *record, bool keeps_settings, GError **error)
{
	json_auto_t *undo = g_steal_pointer(&record->undo_settings);
	return !undo || keeps_settings || plugin_record_configure(record, undo, error);
}

static bool make_room(struct plugin_record *record, enum plugin_type type,
		      instance_health_fn *is_healthy, const void *data, GError **error)
{
	unsigned int count = 0;
	struct plugin_instance *oldest_unhealthy = NULL;
	ARRAY_FOR_EACH(struct plugin_instance, instance, record->instances) {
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
				 record->name, PLUGIN_MAX_INSTANCES, plugin_type_names[type]);
	schema_list_remove(&plugin_instance_schema, record->instances, oldest_unhealthy);
	return true;
}

bool plugin_record_add(struct plugin_record *record, const struct plugin_instance *instance,
		       instance_health_fn *is_healthy, const void *data, GError **error)
{
	const struct plugin_instance *owner =
		plugin_record_find_socket(record, PLUGIN_ALL_TYPES, instance->socket);
	if (owner && !g_str_equal(owner->id, instance->id))
		return error_set(error, ERROR_CONFLICT,
				 "socket %s belongs to instance %s of plugin %s; each instance "
				 "needs its own",
				 instance->socket, owner->id, record->name);

	record->known = true;
	const struct plugin_instance *same =
		plugin_record_find(record, instance->type, instance->id);
	if (same && g_str_equal(same->socket, instance->socket)) {
		schema_assign(&plugin_instance_schema, (struct plugin_instance *)same, instance);
		return true;
	}

	plugin_record_remove(record, PLUGIN_BIT(instance->type), instance->id);
	if (!make_room(record, instance->type, is_healthy, data, error))
		return false;
	if (!record->instances)
		record->instances = g_ptr_array_new();
	g_ptr_array_insert(record->instances, 0, schema_copy(&plugin_instance_schema, instance));
	return true;
}

void plugin_record_remove(struct plugin_record *record, unsigned int types, const char *id)
{
	for (guint i = schema_list_length(record->instances); i-- > 0;) {
		struct plugin_instance *instance = record->instances->pdata[i];
		if ((types & PLUGIN_BIT(instance->type)) && (!id || g_str_equal(instance->id, id)))
			schema_list_remove(&plugin_instance_schema, record->instances, instance);
	}
}
