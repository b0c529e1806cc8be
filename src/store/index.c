#include "store/index.h"

#include "base/each.h"
#include "store/table_private.h"

struct table_index {
	const struct table *table;
	table_index_fn *value_of;
	GHashTable *keys; /* from a value to an array of the table's own keys */
};

void table_index_note(struct table_index *index, const char *key, const void *before,
		      const void *after)
{
	const char *old = before ? index->value_of(before) : NULL;
	const char *new = after ? index->value_of(after) : NULL;
	if (g_strcmp0(old, new) == 0)
		return;

	if (old) {
		GPtrArray *keys = g_hash_table_lookup(index->keys, old);
		g_ptr_array_remove_fast(keys, (char *)key);
		if (keys->len == 0)
			g_hash_table_remove(index->keys, old);
	}
	if (new) {
		if (!g_hash_table_contains(index->keys, new))
			g_hash_table_insert(index->keys, g_strdup(new), g_ptr_array_sized_new(1));
		g_ptr_array_add(g_hash_table_lookup(index->keys, new), (char *)key);
	}
}

static void add_record(const char *key, const void *record, void *index)
{
	table_index_note(index, key, NULL, record);
}

struct table_index *table_index_new(struct table *table, table_index_fn *value_of)
{
	struct table_index *index = g_new(struct table_index, 1);
	*index = (struct table_index){table, value_of,
				      g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
							    (GDestroyNotify)g_ptr_array_unref)};
	table_each(table, add_record, index);
	g_ptr_array_add(table->indexes, index);
	return index;
}

void table_index_free(void *data)
{
	struct table_index *index = data;
	g_hash_table_unref(index->keys);
	g_free(index);
}

void table_index_each(const struct table_index *index, const char *value, table_each_fn *fn,
		      void *data)
{
	const GPtrArray *keys = value ? g_hash_table_lookup(index->keys, value) : NULL;
	ARRAY_FOR_EACH(const char, key, keys)
		fn(key, table_get(index->table, key), data);
}
