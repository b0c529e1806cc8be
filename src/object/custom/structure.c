#include "object/custom/structure.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"

#define MAX_SHOWN_BYTES 200

/* From a value up to the object, which has no step. */
struct path {
	const struct path *parent;
	const char *key; /* or NULL, for an item of a list */
	size_t index;
};

static void path_append(GString *text, const struct path *path)
{
	if (!path)
		return;
	path_append(text, path->parent);
	if (path->key)
		g_string_append_printf(text, "%s%s", path->parent ? "." : "", path->key);
	else
		g_string_append_printf(text, "[%zu]", path->index);
}

static char *path_format(const struct path *path)
{
	g_autoptr(GString) text = g_string_new(path ? NULL : "the object");
	path_append(text, path);
	return text_shorten(text->str, MAX_SHOWN_BYTES);
}

static bool has_flag(const json_t *schema, const char *flag)
{
	return json_is_true(json_object_get(schema, flag));
}

/* Or `true`, which allows anything; or NULL. */
static const json_t *member_schema(const json_t *schema, const char *key)
{
	const json_t *others = json_object_get(schema, "additionalProperties");
	return json_object_get(json_object_get(schema, "properties"), key)
		       ?: (json_is_false(others) ? NULL : others);
}

static bool is_header(const json_t *schema, const struct path *path, const char *key)
{
	return (!path || has_flag(schema, "x-kubernetes-embedded-resource")) &&
	       g_strv_contains((const char *[]){"apiVersion", "kind", "metadata", NULL}, key);
}

/*
 * Pruning and defaults
 */

static void prune(const json_t *schema, json_t *value, const struct path *path, char ***dropped)
{
	if (!json_is_object(schema))
		return;
	JSON_FOR_EACH(item, value)
		prune(json_object_get(schema, "items"), item,
		      &(struct path){path, NULL, item_index}, dropped);

	JSON_FOR_EACH_MEMBER(key, member, value) {
		const json_t *inner = member_schema(schema, key);
		const struct path below = {path, key};
		if (is_header(schema, path, key))
			continue;
		if (json_is_object(inner) && json_is_null(member) && !has_flag(inner, "nullable")) {
			json_object_del(value, key);
		} else if (inner) {
			prune(inner, member, &below, dropped);
		} else if (!has_flag(schema, "x-kubernetes-preserve-unknown-fields")) {
			g_autofree char *shown = strv_length(*dropped) < STRUCTURE_MAX_DROPPED
							 ? path_format(&below)
							 : NULL;
			if (shown)
				strv_append(dropped, shown);
			json_object_del(value, key);
		}
	}
}

void structure_prune(const json_t *schema, json_t *object, char ***dropped)
{
	prune(schema, object, NULL, dropped);
}

static bool add_defaults(const json_t *schema, json_t *value, bool is_top, size_t *added_bytes)
{
	if (!json_is_object(schema))
		return true;
	JSON_FOR_EACH(item, value)
		if (!add_defaults(json_object_get(schema, "items"), item, false, added_bytes))
			return false;
	if (!json_is_object(value))
		return true;

	JSON_FOR_EACH_MEMBER(key, inner, json_object_get(schema, "properties")) {
		const json_t *given = json_object_get(inner, "default");
		if (!given || json_object_get(value, key))
			continue;
		if ((*added_bytes += strlen(key) + object_size_bytes(given)) >
		    STRUCTURE_MAX_DEFAULT_BYTES)
			return false;
		json_object_set_new(value, key, json_deep_copy(given));
	}
	JSON_FOR_EACH_MEMBER(key, member, value)
		if (!(is_top && g_str_equal(key, "metadata")) &&
		    !add_defaults(member_schema(schema, key), member, false, added_bytes))
			return false;
	return true;
}

bool structure_add_defaults(const json_t *schema, json_t *object, GError **error)
{
	return add_defaults(schema, object, true, &(size_t){0}) ||
	       error_set(error, ERROR_TOO_LARGE, "the object's defaults come to more than %d MiB",
			 STRUCTURE_MAX_DEFAULT_BYTES >> 20);
}

/*
 * Checking
 */

static bool refuse(const struct path *path, const char *expected, const json_t *detail,
		   GError **error)
{
	if (!error)
		return false;
	g_autofree char *where = path_format(path);
	g_autofree char *text =
		json_is_string(detail) ? g_strdup(json_string_value(detail)) : json_print(detail);
	g_autofree char *shown = text_shorten(text ?: "", MAX_SHOWN_BYTES);
	return error_set(error, ERROR_INVALID, "%s: %s%s", where, expected, shown);
}

static bool is_whole(double number)
{
	return number > -0x1p63 && number < 0x1p63 && number == (double)(int64_t)number;
}

static bool has_type(const json_t *value, const char *type)
{
	switch (json_typeof(value)) {
	case JSON_OBJECT:
		return g_str_equal(type, "object");
	case JSON_ARRAY:
		return g_str_equal(type, "array");
	case JSON_STRING:
		return g_str_equal(type, "string");
	case JSON_INTEGER:
	case JSON_REAL:
		return g_str_equal(type, "number") ||
		       (g_str_equal(type, "integer") &&
			(json_is_integer(value) || is_whole(json_real_value(value))));
	default:
		return g_str_equal(type, "boolean") && json_is_boolean(value);
	}
}

static bool check_type(const json_t *schema, const json_t *value, const struct path *path,
		       GError **error)
{
	const json_t *type = json_object_get(schema, "type");
	if (has_flag(schema, "x-kubernetes-int-or-string") && !json_is_string(value) &&
	    !has_type(value, "integer"))
		return refuse(path, "must be an integer or a string", NULL, error);
	if (json_string_length(type) > 0 && !has_type(value, json_string_value(type)))
		return refuse(path, "must be of type ", type, error);

	const json_t *choices = json_object_get(schema, "enum");
	JSON_FOR_EACH(choice, choices)
		if (json_equal(choice, value))
			return true;
	return json_array_size(choices) == 0 || refuse(path, "must be one of ", choices, error);
}

struct bounds {
	const char *least, *too_small, *most, *too_large;
};

static bool check_bounds(const json_t *schema, double size, const struct bounds *bounds,
			 const struct path *path, GError **error)
{
	const json_t *least = json_object_get(schema, bounds->least);
	const json_t *most = json_object_get(schema, bounds->most);
	if (json_is_number(least) && size < json_number_value(least))
		return refuse(path, bounds->too_small, least, error);
	if (json_is_number(most) && size > json_number_value(most))
		return refuse(path, bounds->too_large, most, error);
	return true;
}

static bool check_number(const json_t *schema, double number, const struct path *path,
			 GError **error)
{
	static const struct bounds bounds = {"minimum", "must be at least ", "maximum",
					     "must be at most "};
	const json_t *least = json_object_get(schema, "minimum");
	const json_t *most = json_object_get(schema, "maximum");
	const json_t *step = json_object_get(schema, "multipleOf");
	if (least && has_flag(schema, "exclusiveMinimum") && number == json_number_value(least))
		return refuse(path, "must be more than ", least, error);
	if (most && has_flag(schema, "exclusiveMaximum") && number == json_number_value(most))
		return refuse(path, "must be less than ", most, error);
	if (json_number_value(step) >= 1 && is_whole(json_number_value(step)) &&
	    !is_whole(number / json_number_value(step)))
		return refuse(path, "must be a multiple of ", step, error);
	return check_bounds(schema, number, &bounds, path, error);
}

/* A pattern that does not compile matches anything. */
static bool matches(const char *pattern, const char *text)
{
	g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_DOLLAR_ENDONLY, 0, NULL);
	return !regex || g_regex_match(regex, text, 0, NULL);
}

/* These are the formats that a Go client fails on, and with that on every list of the kind. */
static bool has_format(const char *text, const char *format)
{
	if (text_equal(format, "byte")) {
		const char *padding =
			text + strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "+/");
		return strlen(text) % 4 == 0 && g_str_has_suffix("==", padding);
	}
	if (!text_equal(format, "date-time"))
		return true;
	g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(text, NULL);
	return time &&
	       matches("^\\d{4}-\\d\\d-\\d\\dT\\d\\d:\\d\\d:\\d\\d(\\.\\d+)?(Z|[-+]\\d\\d:\\d\\d)$",
		       text);
}

static bool check_text(const json_t *schema, const char *text, const struct path *path,
		       GError **error)
{
	static const struct bounds bounds = {"minLength", "its length must be at least ",
					     "maxLength", "its length must be at most "};
	const json_t *pattern = json_object_get(schema, "pattern");
	if (json_is_string(pattern) && !matches(json_string_value(pattern), text))
		return refuse(path, "must match ", pattern, error);
	if (!has_format(text, json_get_string(schema, "format")))
		return refuse(path, "must be in the format ", json_object_get(schema, "format"),
			      error);
	return check_bounds(schema, (double)g_utf8_strlen(text, -1), &bounds, path, error);
}

static bool check(const json_t *schema, const json_t *value, const json_t *old,
		  const struct path *path, GError **error);

static bool check_list(const json_t *schema, const json_t *list, const struct path *path,
		       GError **error)
{
	static const struct bounds bounds = {"minItems", "its length must be at least ", "maxItems",
					     "its length must be at most "};
	const char *type = json_get_string(schema, "x-kubernetes-list-type");
	const json_t *keys = json_object_get(schema, "x-kubernetes-list-map-keys");
	g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	JSON_FOR_EACH(item, list) {
		const struct path below = {path, NULL, item_index};
		if (!check(json_object_get(schema, "items"), item, NULL, &below, error))
			return false;
		if ((text_equal(type, "set") || text_equal(type, "map")) &&
		    !g_hash_table_add(seen, object_item_identity(item, keys)))
			return refuse(&below, "is a duplicate", NULL, error);
	}
	return check_bounds(schema, (double)json_array_size(list), &bounds, path, error);
}

static bool check_map(const json_t *schema, const json_t *map, const json_t *old,
		      const struct path *path, GError **error)
{
	static const struct bounds bounds = {"minProperties", "its size must be at least ",
					     "maxProperties", "its size must be at most "};
	JSON_FOR_EACH(name, json_object_get(schema, "required")) {
		const char *key = json_string_value(name);
		/* A write to the status is not held to the rest, nor the other way round. */
		bool was_missing = !path && old && key && !json_object_get(old, key);
		if (key && !json_object_get(map, key) && !was_missing)
			return refuse(&(struct path){path, key}, "is required", NULL, error);
	}
	JSON_FOR_EACH_MEMBER(key, member, map)
		if (!check(member_schema(schema, key), member, json_object_get(old, key),
			   &(struct path){path, key}, error))
			return false;
	return check_bounds(schema, (double)json_object_size(map), &bounds, path, error);
}

static size_t count_matching(const json_t *schemas, const json_t *value, const struct path *path)
{
	size_t count = 0;
	JSON_FOR_EACH(schema, schemas)
		count += check(schema, value, NULL, path, NULL);
	return count;
}

static bool check_combinations(const json_t *schema, const json_t *value, const struct path *path,
			       GError **error)
{
	const json_t *any = json_object_get(schema, "anyOf");
	const json_t *one = json_object_get(schema, "oneOf");
	const json_t *forbidden = json_object_get(schema, "not");
	JSON_FOR_EACH(each, json_object_get(schema, "allOf"))
		if (!check(each, value, NULL, path, error))
			return false;
	if (json_array_size(any) > 0 && count_matching(any, value, path) == 0)
		return refuse(path, "must match at least one of ", any, error);
	if (json_array_size(one) > 0 && count_matching(one, value, path) != 1)
		return refuse(path, "must match exactly one of ", one, error);
	if (json_is_object(forbidden) && check(forbidden, value, NULL, path, NULL))
		return refuse(path, "must not match ", forbidden, error);
	return true;
}

static bool check(const json_t *schema, const json_t *value, const json_t *old,
		  const struct path *path, GError **error)
{
	if (!json_is_object(schema) || json_equal(value, old) ||
	    (json_is_null(value) && has_flag(schema, "nullable")))
		return true;
	return check_type(schema, value, path, error) &&
	       (!json_is_number(value) ||
		check_number(schema, json_number_value(value), path, error)) &&
	       (!json_is_string(value) ||
		check_text(schema, json_string_value(value), path, error)) &&
	       (!json_is_array(value) || check_list(schema, value, path, error)) &&
	       (!json_is_object(value) || check_map(schema, value, old, path, error)) &&
	       check_combinations(schema, value, path, error);
}

bool structure_check(const json_t *schema, const json_t *object, const json_t *old, GError **error)
{
	return check(schema, object, old, NULL, error);
}

json_t *structure_parse(const char *text)
{
	g_autofree char *json = g_strdelimit(g_strdup(text), "'", '"');
	json_t *schema = json_loads(json, 0, NULL);
	g_assert(schema);
	return schema;
}
