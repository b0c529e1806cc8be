#include "document/builder.h"

#include <string.h>

#include "base/each.h"
#include "base/text.h"
#include "document/document.h"

static bool check_limits(const struct builder *builder, unsigned int line, unsigned int depth,
			 GError **error)
{
	if (depth >= DOCUMENT_MAX_DEPTH)
		return builder_error(builder, line, error, ERROR_TOO_LARGE,
				     "nested deeper than the limit of %d levels",
				     DOCUMENT_MAX_DEPTH);
	if (builder->values > DOCUMENT_MAX_VALUES)
		return builder_error(builder, line, error, ERROR_TOO_LARGE,
				     "more than the limit of %d values, counting aliases in full",
				     DOCUMENT_MAX_VALUES);
	if (builder->text_bytes > DOCUMENT_MAX_EXPANDED_BYTES)
		return builder_error(builder, line, error, ERROR_TOO_LARGE,
				     "aliases expand to more than the limit of %d MiB",
				     DOCUMENT_MAX_EXPANDED_BYTES >> 20);
	return true;
}

struct value *builder_make(struct builder *builder, enum value_type type, const char *text,
			   unsigned int line, unsigned int depth, GError **error)
{
	builder->values++;
	builder->text_bytes += text ? strlen(text) : 0;
	if (!check_limits(builder, line, depth, error))
		return NULL;

	struct value *value = g_new0(struct value, 1);
	value->type = type;
	value->line = line;
	value->file = g_ref_string_acquire(builder->file);
	if (type == VALUE_LIST || type == VALUE_MAP)
		value->children = g_ptr_array_new_with_free_func((GDestroyNotify)value_free);
	else if (type != VALUE_NULL)
		value->text = g_strdup(text);
	return value;
}

struct value *builder_copy(struct builder *builder, const struct value *value, unsigned int depth,
			   GError **error)
{
	g_autoptr(Value) copy =
		builder_make(builder, value->type, value->text, value->line, depth, error);
	if (!copy)
		return NULL;

	ARRAY_FOR_EACH(struct value, child, value->children) {
		struct value *child_copy = builder_copy(builder, child, depth + 1, error);
		if (!child_copy)
			return NULL;
		builder_attach(builder, copy, child->key, child_copy);
	}
	return g_steal_pointer(&copy);
}

void builder_attach(struct builder *builder, struct value *parent, const char *key,
		    struct value *child)
{
	builder->text_bytes += key ? strlen(key) : 0;
	text_set(&child->key, key);
	child->parent = parent;
	g_ptr_array_add(parent->children, child);
}

/* A tree, not a hash table: whoever wrote the file chose the keys, and could make them collide. */
GTree *builder_index_map(const struct value *map, GError **error)
{
	g_autoptr(GTree) index = g_tree_new((GCompareFunc)strcmp);
	ARRAY_FOR_EACH(struct value, member, map->children) {
		const struct value *first = g_tree_lookup(index, member->key);
		if (first) {
			g_autofree char *key = text_shorten(member->key, 64);
			return builder_error(member, member->line, error, ERROR_INVALID,
					     "\"%s\" is given twice, first on line %u", key,
					     first->line);
		}
		g_tree_insert(index, member->key, member);
	}
	return g_steal_pointer(&index);
}

bool builder_check_map(const struct value *map, GError **error)
{
	g_autoptr(GTree) index = builder_index_map(map, error);
	return index != NULL;
}
