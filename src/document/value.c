#include "document/value.h"

#include <string.h>

#include "base/each.h"
#include "base/text.h"
#include "document/scalar.h"

#define KEY_MAX_SHOWN_BYTES 128

void value_free(struct value *value)
{
	if (!value)
		return;
	if (value->children)
		g_ptr_array_unref(value->children);
	g_ref_string_release(value->file);
	g_free(value->key);
	g_free(value->text);
	g_free(value);
}

const struct value *value_member(const struct value *map, const char *key)
{
	if (!map || map->type != VALUE_MAP)
		return NULL;
	ARRAY_FOR_EACH(struct value, member, map->children)
		if (g_str_equal(member->key, key))
			return member->type == VALUE_NULL ? NULL : member;
	return NULL;
}

const struct value *value_get(const struct value *value, const char *path)
{
	g_auto(GStrv) keys = g_strsplit(path, ".", -1);
	STRV_FOR_EACH(key, keys)
		value = value_member(value, key);
	return value;
}

const char *value_get_text(const struct value *value, const char *path)
{
	const struct value *found = value_get(value, path);
	return found ? found->text : NULL;
}

static json_t *children_to_json(const struct value *value, json_t *json)
{
	ARRAY_FOR_EACH(struct value, child, value->children) {
		if (child->key)
			json_object_set_new(json, child->key, value_to_json(child));
		else
			json_array_append_new(json, value_to_json(child));
	}
	return json;
}

json_t *value_to_json(const struct value *value)
{
	bool truth = false;
	int64_t whole = 0;
	double real = 0;
	switch (value->type) {
	case VALUE_NULL:
		return json_null();
	case VALUE_BOOL:
		scalar_parse_bool(value->text, &truth);
		return json_boolean(truth);
	case VALUE_INT:
		scalar_parse_int(value->text, &whole);
		return json_integer(whole);
	case VALUE_FLOAT:
		scalar_parse_float(value->text, &real);
		return json_real(real);
	case VALUE_STRING:
		return json_string(value->text);
	case VALUE_LIST:
		return children_to_json(value, json_array());
	case VALUE_MAP:
		return children_to_json(value, json_object());
	}
	g_assert_not_reached();
}

static void append_path(GString *path, const struct value *value)
{
	if (!value->parent)
		return;
	append_path(path, value->parent);
	if (value->key) {
		g_autofree char *key = text_shorten(value->key, KEY_MAX_SHOWN_BYTES);
		g_string_append_printf(path, "%s%s", path->len > 0 ? "." : "", key);
		return;
	}
	guint index = 0;
	g_ptr_array_find(value->parent->children, value, &index);
	g_string_append_printf(path, "[%u]", index);
}

/* `joint` goes between the value's path, if it has one, and the message. */
static void locate(const struct value *value, const char *joint, GError **error)
{
	g_autoptr(GString) path = g_string_new(NULL);
	append_path(path, value);
	g_prefix_error(error, "%s:%u: %s%s", value->file, value->line, path->str,
		       path->len > 0 ? joint : "");
}

void value_locate_error(const struct value *value, GError **error)
{
	locate(value, ": ", error);
}

/* Keys may hold dots, so the longest one that fits is the one meant. */
static const struct value *take_member(const struct value *map, const char **path)
{
	const char *start = *path + (**path == '.');
	const struct value *best = NULL;
	ARRAY_FOR_EACH(struct value, member, map->children) {
		size_t length = strlen(member->key);
		if (strncmp(start, member->key, length) == 0 && start[length] &&
		    strchr(".[:", start[length]) && (!best || start + length > *path)) {
			best = member;
			*path = start + length;
		}
	}
	return best;
}

static const struct value *take_item(const struct value *list, const char **path)
{
	if (**path != '[')
		return NULL;

	char *end;
	guint64 index = g_ascii_strtoull(*path + 1, &end, 10);
	if (*end != ']' || index >= list->children->len)
		return NULL;
	*path = end + 1;
	return list->children->pdata[index];
}

static const struct value *take_child(const struct value *value, const char **path)
{
	if (value->type == VALUE_MAP)
		return take_member(value, path);
	return value->type == VALUE_LIST ? take_item(value, path) : NULL;
}

static bool starts_with_path(const char *message)
{
	const char *space = strchr(message, ' ');
	return space && space > message && space[-1] == ':';
}

void value_locate_path_error(const struct value *value, GError **error)
{
	if (!error || !*error)
		return;

	g_autofree char *message = g_steal_pointer(&(*error)->message);
	const char *rest = message;
	for (const struct value *child; (child = take_child(value, &rest));)
		value = child;

	/* What remains of the path names something that is missing. */
	const char *joint = starts_with_path(rest) ? "." : ": ";
	if (g_str_has_prefix(rest, ": ")) {
		rest += 2;
		joint = ": ";
	} else if (*rest == '.') {
		rest++;
	} else if (*rest == '[') {
		joint = "";
	}
	(*error)->message = g_strdup(rest);
	locate(value, joint, error);
}
