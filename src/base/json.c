#include "base/json.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/strmap.h"

static bool is_too_deep(const char *text, size_t size_bytes)
{
	int depth = 0;
	bool in_string = false;
	for (size_t i = 0; i < size_bytes && depth <= JSON_MAX_DEPTH; i++) {
		if (in_string && text[i] == '\\')
			i++;
		else if (text[i] == '"')
			in_string = !in_string;
		else if (!in_string)
			depth += (text[i] == '[' || text[i] == '{') -
				 (text[i] == ']' || text[i] == '}');
	}
	return depth > JSON_MAX_DEPTH;
}

json_t *json_parse(const char *text, size_t size_bytes, GError **error)
{
	if (is_too_deep(text, size_bytes))
		return error_set(error, ERROR_TOO_LARGE,
				 "JSON is nested deeper than the limit of %d levels",
				 JSON_MAX_DEPTH);

	json_error_t failure;
	json_t *value = json_loadb(text ?: "", size_bytes, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY,
				   &failure);
	if (value)
		return value;

	const char *quotation = strstr(failure.text, " near ");
	int length = quotation ? quotation - failure.text : (int)strlen(failure.text);
	return error_set(error, ERROR_INVALID, "malformed JSON at line %d, column %d: %.*s",
			 failure.line, failure.column, length, failure.text);
}

char *json_print(const json_t *value)
{
	return json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
}

json_t *json_text(const char *text)
{
	json_t *value = json_string(text);
	if (value || !text)
		return value;

	g_autofree char *valid = g_utf8_make_valid(text, -1);
	return json_string(valid);
}

json_t *json_from_strv(char *const *strv)
{
	json_t *array = json_array();
	STRV_FOR_EACH(item, strv)
		json_array_append_new(array, json_text(item));
	return array;
}

json_t *json_from_strmap(GHashTable *map)
{
	json_t *object = json_object();
	g_autofree const char **keys = strmap_keys(map);
	STRV_FOR_EACH(key, keys)
		json_object_set_new(object, key, json_text(strmap_get(map, key)));
	return object;
}

const char *json_get_string(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}
