/* Maps from string to string: a GHashTable that owns both. NULL is the empty map, so the many
 * records that have nothing in one pay nothing for it. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Copies key and value, and makes the table if *map is NULL. */
void strmap_set(GHashTable **map, const char *key, const char *value);
void strmap_set_all(GHashTable **map, GHashTable *from);
const char *strmap_get(GHashTable *map, const char *key);
size_t strmap_size(GHashTable *map);
bool strmap_equal(GHashTable *a, GHashTable *b);
GHashTable *strmap_copy(GHashTable *map);
void strmap_free(GHashTable *map);

/* The keys of any table with string keys, sorted and NULL-terminated. They are borrowed: free
 * only the vector, with g_free. */
const char **strmap_keys(GHashTable *map);
