/* A described struct to JSON and back. */
#include "base/schema.h"

#include <inttypes.h>
#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/strmap.h"
#include "base/text.h"
#include "base/units.h"

static json_t *encode_list(const struct field *field, GPtrArray *list)
{
	json_t *array = json_array();
	ARRAY_FOR_EACH(void, item, list)
		json_array_append_new(array, field->type == FIELD_TYPE_MAPS
						     ? json_from_strmap(item)
						     : schema_encode(field->schema, item));
	return array;
}

static json_t *encode_duration(int64_t duration_ms)
{
	if (duration_ms % 1000 != 0 || duration_ms == 0)
		return json_sprintf("%" PRId64 "ms", duration_ms);

	g_autofree char *text = duration_format(duration_ms);
	return json_string(text);
}

static json_t *encode_field(const struct field *field, const void *member)
{
	switch (field->type) {
	case FIELD_TYPE_STRING:
		return json_text(*(char *const *)member ?: "");
	case FIELD_TYPE_BOOL:
		return json_boolean(*(const bool *)member);
	case FIELD_TYPE_INT:
	case FIELD_TYPE_SIZE:
		return json_integer(*(const int64_t *)member);
	case FIELD_TYPE_DURATION:
		return encode_duration(*(const int64_t *)member);
	case FIELD_TYPE_ENUM:
		return json_string(field->names[*(const unsigned int *)member]);
	case FIELD_TYPE_STRV:
		return json_from_strv(*(char **const *)member);
	case FIELD_TYPE_MAP:
		return json_from_strmap(*(GHashTable *const *)member);
	case FIELD_TYPE_MAPS:
	case FIELD_TYPE_LIST:
		return encode_list(field, *(GPtrArray *const *)member);
	case FIELD_TYPE_STRUCT:
		return schema_encode(field->schema, member);
	case FIELD_TYPE_POINTER:
		return schema_encode(field->schema, *(void *const *)member);
	case FIELD_TYPE_JSON:
		return json_incref(*(json_t *const *)member);
	}
	g_assert_not_reached();
}

static bool field_is_zero(const struct field *field, const void *member)
{
	switch (field->type) {
	case FIELD_TYPE_STRING:
		return text_is_empty(*(char *const *)member);
	case FIELD_TYPE_BOOL:
		return !*(const bool *)member;
	case FIELD_TYPE_INT:
	case FIELD_TYPE_SIZE:
	case FIELD_TYPE_DURATION:
		return *(const int64_t *)member == 0;
	case FIELD_TYPE_ENUM:
		return *(const unsigned int *)member == 0;
	case FIELD_TYPE_STRV:
		return strv_length(*(char **const *)member) == 0;
	case FIELD_TYPE_MAP:
		return strmap_size(*(GHashTable *const *)member) == 0;
	case FIELD_TYPE_MAPS:
	case FIELD_TYPE_LIST:
		return schema_list_length(*(GPtrArray *const *)member) == 0;
	case FIELD_TYPE_STRUCT:
		for (const struct field *inner = field->schema->fields; inner->name; inner++)
			if (!field_is_zero(inner, (const char *)member + inner->offset))
				return false;
		return true;
	case FIELD_TYPE_POINTER:
	case FIELD_TYPE_JSON:
		return !*(void *const *)member;
	}
	g_assert_not_reached();
}

bool schema_field_is_zero(const struct field *field, const void *object)
{
	return field_is_zero(field, (const char *)object + field->offset);
}

json_t *schema_field_encode(const struct field *field, const void *object)
{
	return encode_field(field, (const char *)object + field->offset);
}

json_t *schema_encode(const struct schema *schema, const void *object)
{
	if (!object)
		return NULL;

	json_t *json = json_object();
	for (const struct field *field = schema->fields; field->name; field++) {
		const void *member = (const char *)object + field->offset;
		if (!field->required && field_is_zero(field, member))
			continue;
		json_t *value = encode_field(field, member);
		if (!field->is_rest) {
			json_object_set_new_nocheck(json, field->name, value);
		} else if (json_is_object(value) || json_object_size(json) > 0) {
			json_object_update_missing_new(json, value);
		} else {
			json_decref(json);
			return value;
		}
	}
	return json;
}

bool schema_parse_enum(const char *const *names, const char *name, unsigned int *value,
		       GError **error)
{
	for (unsigned int i = 0; names[i]; i++) {
		if (g_str_equal(names[i], name)) {
			*value = i;
			return true;
		}
	}
	g_autofree char *shown = text_shorten(name, 64);
	g_autofree char *choices = g_strjoinv(", ", (char **)names + text_is_empty(names[0]));
	return error_set(error, ERROR_INVALID, "\"%s\" is not one of: %s", shown, choices);
}

/* The decoders extend `path` as they descend, and on failure leave it at the fault. */
static bool decode_object(const struct schema *schema, const json_t *json, void *object,
			  GString *path, GError **error);

static bool expected(const char *what, GError **error)
{
	return error_set(error, ERROR_INVALID, "expected %s", what);
}

static bool decode_map(const json_t *json, GHashTable **map, GString *path, GError **error)
{
	if (!json_is_object(json))
		return expected("an object", error);

	const char *key;
	json_t *value;
	json_object_foreach((json_t *)json, key, value) {
		if (!json_is_string(value)) {
			g_string_append_printf(path, ".%s", key);
			return expected("a string", error);
		}
		strmap_set(map, key, json_string_value(value));
	}
	return true;
}

static bool decode_item(const struct field *field, const json_t *json, void *member, GString *path,
			GError **error)
{
	if (field->type == FIELD_TYPE_MAPS) {
		GHashTable *map = NULL;
		bool decoded = decode_map(json, &map, path, error);
		schema_list_add(member, map);
		return decoded;
	}
	void *item = schema_new(field->schema);
	schema_list_add(member, item);
	return decode_object(field->schema, json, item, path, error);
}

static bool decode_list(const struct field *field, const json_t *json, void *member, GString *path,
			GError **error)
{
	if (!json_is_array(json))
		return expected("a list", error);

	size_t length = path->len;
	for (size_t i = 0; i < json_array_size(json); i++) {
		g_string_append_printf(path, "[%zu]", i);
		if (!decode_item(field, json_array_get(json, i), member, path, error))
			return false;
		g_string_truncate(path, length);
	}
	return true;
}

static bool decode_strv(const json_t *json, char ***strv, GError **error)
{
	if (!json_is_array(json))
		return expected("a list of strings", error);

	*strv = g_new0(char *, json_array_size(json) + 1);
	for (size_t i = 0; i < json_array_size(json); i++) {
		(*strv)[i] = g_strdup(json_string_value(json_array_get(json, i)));
		if (!(*strv)[i])
			return expected("a list of strings", error);
	}
	return true;
}

static bool decode_field(const struct field *field, const json_t *json, void *member, GString *path,
			 GError **error)
{
	const char *text = json_string_value(json);
	switch (field->type) {
	case FIELD_TYPE_STRING:
		*(char **)member = g_strdup(text);
		return text || expected("a string", error);
	case FIELD_TYPE_BOOL:
		*(bool *)member = json_is_true(json);
		return json_is_boolean(json) || expected("true or false", error);
	case FIELD_TYPE_INT:
		*(int64_t *)member = json_integer_value(json);
		return json_is_integer(json) || expected("a whole number", error);
	case FIELD_TYPE_SIZE:
		if (text)
			return size_parse(text, member, error);
		*(int64_t *)member = json_integer_value(json);
		return (json_is_integer(json) && json_integer_value(json) >= 0) ||
		       expected("a size, such as \"10Gi\"", error);
	case FIELD_TYPE_DURATION:
		return text ? duration_parse(text, member, error)
			    : expected("a duration, such as \"30s\"", error);
	case FIELD_TYPE_ENUM:
		return text ? schema_parse_enum(field->names, text, member, error)
			    : expected("a string", error);
	case FIELD_TYPE_STRV:
		return decode_strv(json, member, error);
	case FIELD_TYPE_MAP:
		return decode_map(json, member, path, error);
	case FIELD_TYPE_MAPS:
	case FIELD_TYPE_LIST:
		return decode_list(field, json, member, path, error);
	case FIELD_TYPE_STRUCT:
		return decode_object(field->schema, json, member, path, error);
	case FIELD_TYPE_POINTER:
		*(void **)member = schema_new(field->schema);
		return decode_object(field->schema, json, *(void **)member, path, error);
	case FIELD_TYPE_JSON:
		*(json_t **)member = json_incref((json_t *)json);
		return true;
	}
	g_assert_not_reached();
}

static const struct field *find_field(const struct schema *schema, const char *name, GError **error)
{
	for (const struct field *field = schema->fields; field->name; field++)
		if (g_str_equal(field->name, name))
			return field;

	g_auto(GStrv) names = NULL;
	for (const struct field *field = schema->fields; field->name; field++)
		strv_append(&names, field->name);
	const char *nearest = text_nearest(name, (const char *const *)names);
	if (nearest)
		return error_set(error, ERROR_INVALID, "unknown field; did you mean \"%s\"?",
				 nearest);
	return error_set(error, ERROR_INVALID, "unknown field");
}

static void path_descend(GString *path, const char *key)
{
	if (path->len > 0)
		g_string_append_c(path, '.');
	g_string_append(path, key);
}

/* For a schema that ends in `rest`. A member that is wrong, or that says zero, goes there too. */
static void decode_with_rest(const struct schema *schema, const struct field *rest,
			     const json_t *json, void *object)
{
	g_autofree void *empty = g_malloc0(schema->size_bytes);
	g_autoptr(GString) path = g_string_new(NULL);
	json_t *left = json_copy((json_t *)json);
	for (const struct field *field = schema->fields; field != rest; field++) {
		const json_t *value = json_object_get(json, field->name);
		void *member = (char *)object + field->offset;
		if (value && decode_field(field, value, member, path, NULL) &&
		    !field_is_zero(field, member))
			json_object_del(left, field->name);
		else
			schema_field_assign(field, object, empty);
	}
	if (json_is_object(left) && json_object_size(left) == 0)
		json_decref(left);
	else
		G_STRUCT_MEMBER(json_t *, object, rest->offset) = left;
}

static bool decode_object(const struct schema *schema, const json_t *json, void *object,
			  GString *path, GError **error)
{
	for (const struct field *field = schema->fields; field->name; field++) {
		if (field->is_rest) {
			decode_with_rest(schema, field, json, object);
			return true;
		}
	}
	if (!json_is_object(json))
		return expected("an object", error);

	size_t length = path->len;
	const char *key;
	json_t *value;
	json_object_foreach((json_t *)json, key, value) {
		path_descend(path, key);
		const struct field *field = find_field(schema, key, error);
		if (!field ||
		    (!json_is_null(value) &&
		     !decode_field(field, value, (char *)object + field->offset, path, error)))
			return false;
		g_string_truncate(path, length);
	}
	for (const struct field *field = schema->fields; field->name; field++) {
		if (field->required &&
		    json_is_null(json_object_get(json, field->name) ?: json_null())) {
			path_descend(path, field->name);
			return error_set(error, ERROR_INVALID, "this field is required");
		}
	}
	return true;
}

void *schema_decode(const struct schema *schema, const json_t *json, GError **error)
{
	void *object = schema_new(schema);
	g_autoptr(GString) path = g_string_new(NULL);
	if (decode_object(schema, json, object, path, error))
		return object;

	schema_free(schema, object);
	g_autofree char *shown = text_shorten(path->str, 256);
	return *shown ? error_prefix(error, "%s", shown) : NULL;
}
