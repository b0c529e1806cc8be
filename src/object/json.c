#include "object/json.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "base/name.h"
#include "base/text.h"

json_t *object_metadata(const json_t *object)
{
	return json_object_get(object, "metadata");
}

const char *object_name(const json_t *object)
{
	return json_get_string(object_metadata(object), "name");
}

const char *object_namespace(const json_t *object)
{
	return json_get_string(object_metadata(object), "namespace");
}

const char *object_uid(const json_t *object)
{
	return json_get_string(object_metadata(object), "uid");
}

json_t *object_field(const json_t *object, const char *path)
{
	for (;;) {
		size_t length = strcspn(path, ".");
		g_autofree char *key = g_strndup(path, length);
		json_t *member = json_object_get(object, key);
		if (!member || !path[length])
			return member;
		object = member;
		path += length + 1;
	}
}

int64_t object_resource_version(const json_t *object)
{
	const char *text = json_get_string(object_metadata(object), "resourceVersion");
	return text ? g_ascii_strtoll(text, NULL, 10) : 0;
}

void object_set_resource_version(json_t *object, int64_t version)
{
	json_object_set_new(object_metadata(object), "resourceVersion",
			    json_sprintf("%" PRId64, version));
}

bool object_is_deleting(const json_t *object)
{
	return json_get_string(object_metadata(object), "deletionTimestamp") != NULL;
}

bool object_has_finalizer(const json_t *object, const char *finalizer)
{
	const json_t *finalizers = object_field(object, "metadata.finalizers");
	JSON_FOR_EACH(item, finalizers)
		if (text_equal(json_string_value(item), finalizer))
			return true;
	return false;
}

json_t *object_copy_top(const json_t *object)
{
	json_t *copy = json_copy((json_t *)object);
	json_object_set_new(copy, "metadata", json_copy(object_metadata(object)) ?: json_object());
	return copy;
}

void object_copy_member(json_t *to, const json_t *from, const char *key)
{
	json_t *value = json_object_get(from, key);
	if (value)
		json_object_set(to, key, value);
	else
		json_object_del(to, key);
}

bool object_values_equal(const json_t *a, const json_t *b)
{
	return a == b || json_equal(a, b);
}

unsigned int object_depth(const json_t *value)
{
	unsigned int deepest = 0;
	JSON_FOR_EACH(item, value) {
		unsigned int depth = object_depth(item);
		deepest = MAX(deepest, depth);
	}
	JSON_FOR_EACH_MEMBER(key, member, value) {
		unsigned int depth = object_depth(member);
		deepest = MAX(deepest, depth);
	}
	return deepest + (json_is_array(value) || json_is_object(value));
}

size_t object_size_bytes(const json_t *value)
{
	return json_dumpb(value, NULL, 0, JSON_COMPACT | JSON_ENCODE_ANY);
}

char *object_key(const char *namespace, const char *name)
{
	return namespace ? name_join(namespace, name) : g_strdup(name);
}

char *object_group(const char *api_version)
{
	const char *slash = strchr(api_version, '/');
	return g_strndup(api_version, slash ? slash - api_version : 0);
}

char *object_format_time(int64_t wall_ms)
{
	g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(wall_ms / 1000);
	return g_date_time_format(time, "%Y-%m-%dT%H:%M:%SZ");
}

char *object_item_identity(const json_t *item, const json_t *keys)
{
	json_auto_t *identity = json_array_size(keys) ? json_object() : json_incref((json_t *)item);
	JSON_FOR_EACH(key, keys)
		object_copy_member(identity, item, json_string_value(key) ?: "");
	return json_dumps(identity, JSON_COMPACT | JSON_ENCODE_ANY | JSON_SORT_KEYS);
}

bool object_check_preconditions(const json_t *given, const char *uid, int64_t version,
				GError **error)
{
	const char *given_uid = json_get_string(given, "uid");
	const char *given_version = json_get_string(given, "resourceVersion");
	g_autofree char *version_text = g_strdup_printf("%" PRId64, version);
	if (!text_is_empty(given_uid) && !text_equal(given_uid, uid))
		return error_set(error, ERROR_CONFLICT, "the object has been replaced by another");
	if (!text_is_empty(given_version) && !g_str_equal(given_version, version_text))
		return error_set(error, ERROR_CONFLICT,
				 "the object has been modified; read it again and retry");
	return true;
}
