#include "device/cel/value.h"

#include <string.h>

#include "device/cel/semver.h"

/* Comparing text costs one unit for this many bytes. */
#define BYTES_PER_UNIT 16

struct cel_arena {
	GPtrArray *values;
};

static void value_free(void *data)
{
	struct cel_value *value = data;
	if (value->items)
		g_ptr_array_unref(value->items);
	if (value->keys)
		g_ptr_array_unref(value->keys);
	g_free(value);
}

struct cel_arena *cel_arena_new(void)
{
	struct cel_arena *arena = g_new(struct cel_arena, 1);
	arena->values = g_ptr_array_new_with_free_func(value_free);
	return arena;
}

void cel_arena_free(struct cel_arena *arena)
{
	if (arena)
		g_ptr_array_unref(arena->values);
	g_free(arena);
}

static struct cel_value *keep(struct cel_arena *arena, const struct cel_value *model,
			      size_t extra_bytes)
{
	struct cel_value *value = g_malloc(sizeof(*value) + extra_bytes);
	*value = *model;
	g_ptr_array_add(arena->values, value);
	return value;
}

const struct cel_value *cel_bool(bool boolean)
{
	static const struct cel_value both[] = {
		{CEL_BOOL, .boolean = false},
		{CEL_BOOL, .boolean = true},
	};
	return &both[boolean];
}

const struct cel_value *cel_int(struct cel_arena *arena, int64_t integer)
{
	return keep(arena, &(struct cel_value){CEL_INT, .integer = integer}, 0);
}

const struct cel_value *cel_double(struct cel_arena *arena, double real)
{
	return keep(arena, &(struct cel_value){CEL_DOUBLE, .real = real}, 0);
}

const struct cel_value *cel_quantity(struct cel_arena *arena, quantity_t quantity,
				     struct quantity_form form)
{
	return keep(arena, &(struct cel_value){CEL_QUANTITY, .quantity = quantity, .form = form},
		    0);
}

const struct cel_value *cel_text(struct cel_arena *arena, enum cel_type type, const char *text)
{
	size_t size_bytes = strlen(text) + 1;
	struct cel_value *value = keep(arena, &(struct cel_value){.type = type}, size_bytes);
	value->text = memcpy(value + 1, text, size_bytes);
	return value;
}

const struct cel_value *cel_optional(struct cel_arena *arena, const struct cel_value *content)
{
	return keep(arena, &(struct cel_value){CEL_OPTIONAL, .content = content}, 0);
}

struct cel_value *cel_collection(struct cel_arena *arena, enum cel_type type)
{
	struct cel_value *value = keep(arena, &(struct cel_value){.type = type}, 0);
	value->items = g_ptr_array_new();
	value->keys = type == CEL_MAP ? g_ptr_array_new() : NULL;
	return value;
}

void cel_list_add(struct cel_value *list, const struct cel_value *item)
{
	g_ptr_array_add(list->items, (void *)item);
}

void cel_map_add(struct cel_value *map, const struct cel_value *key, const struct cel_value *item)
{
	g_ptr_array_add(map->keys, (void *)key);
	g_ptr_array_add(map->items, (void *)item);
}

int64_t cel_position(const GPtrArray *items, const struct cel_value *wanted, int64_t *budget)
{
	for (guint i = 0; i < items->len && *budget >= 0; i++)
		if (cel_equal(items->pdata[i], wanted, budget))
			return i;
	return -1;
}

const struct cel_value *cel_map_find(const struct cel_value *map, const struct cel_value *key,
				     int64_t *budget)
{
	int64_t position = cel_position(map->keys, key, budget);
	return position >= 0 ? map->items->pdata[position] : NULL;
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static double as_double(const struct cel_value *number)
{
	return number->type == CEL_INT ? (double)number->integer : number->real;
}

int cel_compare(const struct cel_value *a, const struct cel_value *b)
{
	switch (a->type | b->type) {
	case CEL_BOOL:
		return ORDER(a->boolean, b->boolean);
	case CEL_INT:
		return ORDER(a->integer, b->integer);
	case CEL_STRING:
		return ORDER(strcmp(a->text, b->text), 0);
	case CEL_QUANTITY:
		return ORDER(a->quantity, b->quantity);
	case CEL_SEMVER:
		return semver_compare(a->text, b->text);
	default:
		return ORDER(as_double(a), as_double(b));
	}
}

static bool collections_equal(const struct cel_value *a, const struct cel_value *b, int64_t *budget)
{
	if (a->items->len != b->items->len)
		return false;
	for (guint i = 0; i < a->items->len; i++) {
		const struct cel_value *other =
			a->keys ? cel_map_find(b, a->keys->pdata[i], budget) : b->items->pdata[i];
		if (!other || !cel_equal(a->items->pdata[i], other, budget))
			return false;
	}
	return true;
}

bool cel_equal(const struct cel_value *a, const struct cel_value *b, int64_t *budget)
{
	if (--*budget < 0 || (a->type != b->type && (a->type | b->type) != CEL_NUMBER))
		return false;
	if (a->items)
		return collections_equal(a, b, budget);
	if (a->type == CEL_OPTIONAL)
		return a->content && b->content ? cel_equal(a->content, b->content, budget)
						: a->content == b->content;
	if (a->type & (CEL_STRING | CEL_SEMVER))
		*budget -= (int64_t)strlen(a->text) / BYTES_PER_UNIT;
	return cel_compare(a, b) == 0;
}

const char *cel_type_name(unsigned int types)
{
	static const char *const names[] = {"bool",   "int",  "double", "string",  "quantity",
					    "semver", "list", "map",    "optional"};
	for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
		if (types == 1U << i)
			return names[i];
	return "dyn";
}
