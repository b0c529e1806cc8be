/* JSON. jansson's tree has no positions, so the brackets are followed here and jansson decodes each
 * scalar. Several values may follow one another, as jq prints them. */
#include "document/cursor.h"

static struct value *read_value(struct cursor *cursor, unsigned int depth, GError **error);

static char *read_key(struct cursor *cursor, GError **error)
{
	if (*cursor->at != '"') {
		cursor_expected(cursor, "a key in double quotes", error);
		return NULL;
	}
	g_autofree char *key = cursor_take_string(cursor, error);
	cursor_skip_spaces(cursor);
	if (!key || !(cursor_take(cursor, ':') || cursor_expected(cursor, "\":\"", error)))
		return NULL;
	return g_steal_pointer(&key);
}

static bool read_child(struct cursor *cursor, struct value *parent, unsigned int depth,
		       GError **error)
{
	unsigned int line = cursor->line;
	g_autofree char *key = NULL;
	if (parent->type == VALUE_MAP && !(key = read_key(cursor, error)))
		return false;

	struct value *child = read_value(cursor, depth + 1, error);
	if (!child)
		return false;
	child->line = line;
	builder_attach(cursor->builder, parent, key, child);
	return true;
}

static bool read_children(struct cursor *cursor, struct value *parent, unsigned int depth,
			  GError **error)
{
	char closer = parent->type == VALUE_MAP ? '}' : ']';
	cursor_skip_spaces(cursor);
	if (cursor_take(cursor, closer))
		return true;
	do {
		cursor_skip_spaces(cursor);
		if (*cursor->at == closer)
			return cursor_error(cursor, error, "no comma may come before \"%c\"",
					    closer);
		if (!read_child(cursor, parent, depth, error))
			return false;
		cursor_skip_spaces(cursor);
	} while (cursor_take(cursor, ','));
	return cursor_take(cursor, closer) ||
	       cursor_expected(cursor, closer == '}' ? "\",\" or \"}\"" : "\",\" or \"]\"", error);
}

static struct value *read_value(struct cursor *cursor, unsigned int depth, GError **error)
{
	cursor_skip_spaces(cursor);
	bool is_map = cursor_take(cursor, '{');
	if (!is_map && !cursor_take(cursor, '['))
		return cursor_take_scalar(cursor, depth, error);

	g_autoptr(Value) value = builder_make(cursor->builder, is_map ? VALUE_MAP : VALUE_LIST,
					      NULL, cursor->line, depth, error);
	if (!value || !read_children(cursor, value, depth, error) ||
	    (is_map && !builder_check_map(value, error)))
		return NULL;
	return g_steal_pointer(&value);
}

bool json_read(struct builder *builder, const char *text, GPtrArray *documents, GError **error)
{
	struct cursor cursor = {.builder = builder, .format = "JSON", .at = text, .line = 1};
	for (cursor_skip_spaces(&cursor); *cursor.at; cursor_skip_spaces(&cursor)) {
		struct value *root = read_value(&cursor, 0, error);
		if (!root)
			return false;
		g_ptr_array_add(documents, root);
	}
	return true;
}
