#include "base/strmap.h"

#include <string.h>

#include "base/text.h"

void strmap_set(GHashTable **map, const char *key, const char *value)
{
	if (!*map)
		*map = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	g_hash_table_insert(*map, g_strdup(key), g_strdup(value));
}

static void copy_pair(void *key, void *value, void *map)
{
	strmap_set(map, key, value);
}

void strmap_set_all(GHashTable **map, GHashTable *from)
{
	if (from)
		g_hash_table_foreach(from, copy_pair, map);
}

const char *strmap_get(GHashTable *map, const char *key)
{
	return map ? g_hash_table_lookup(map, key) : NULL;
}

size_t strmap_size(GHashTable *map)
{
	return map ? g_hash_table_size(map) : 0;
}

static gboolean pair_differs(void *key, void *value, void *other)
{
	return g_strcmp0(value, strmap_get(other, key)) != 0;
}

bool strmap_equal(GHashTable *a, GHashTable *b)
{
	return strmap_size(a) == strmap_size(b) && (!a || !g_hash_table_find(a, pair_differs, b));
}

GHashTable *strmap_copy(GHashTable *map)
{
	GHashTable *copy = NULL;
	strmap_set_all(&copy, map);
	return copy;
}

void strmap_free(GHashTable *map)
{
	if (map)
		g_hash_table_unref(map);
}

const char **strmap_keys(GHashTable *map)
{
	if (!map)
		return g_new0(const char *, 1);

	char **keys = (char **)g_hash_table_get_keys_as_array(map, NULL);
	strv_sort(keys);
	return (const char **)keys;
}
