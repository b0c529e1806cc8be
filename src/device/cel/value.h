/* The values of CEL. They never change once made, and belong to the arena that they were made in.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "device/cel/quantity.h"

/* One bit each, so that the checker can speak of a set of types. */
enum cel_type {
	CEL_BOOL = 1 << 0,
	CEL_INT = 1 << 1,
	CEL_DOUBLE = 1 << 2,
	CEL_STRING = 1 << 3,
	CEL_QUANTITY = 1 << 4,
	CEL_SEMVER = 1 << 5,
	CEL_LIST = 1 << 6,
	CEL_MAP = 1 << 7,
	CEL_OPTIONAL = 1 << 8,
	CEL_ERROR = 1 << 9, /* an error is a value too, since && and || may absorb one */

	CEL_NUMBER = CEL_INT | CEL_DOUBLE,
	CEL_ORDERED = CEL_NUMBER | CEL_BOOL | CEL_STRING,
	CEL_ANY = CEL_ERROR - 1,
};

struct cel_value {
	enum cel_type type;
	union {
		bool boolean;
		int64_t integer;
		double real;
		quantity_t quantity;
		const char *text;                /* of a string, a version or an error */
		const struct cel_value *content; /* of an optional; NULL if it has none */
	};
	struct quantity_form form;        /* of a quantity */
	GPtrArray *items;                 /* of a list; the values of a map */
	GPtrArray *keys;                  /* of a map */
	const struct cel_value *fallback; /* what a map gives for a key that it lacks, or NULL */
};

struct cel_arena;

struct cel_arena *cel_arena_new(void);
void cel_arena_free(struct cel_arena *arena);

const struct cel_value *cel_bool(bool boolean);
const struct cel_value *cel_int(struct cel_arena *arena, int64_t integer);
const struct cel_value *cel_double(struct cel_arena *arena, double real);
const struct cel_value *cel_quantity(struct cel_arena *arena, quantity_t quantity,
				     struct quantity_form form);
/* A string, a valid version or an error. The text is copied. */
const struct cel_value *cel_text(struct cel_arena *arena, enum cel_type type, const char *text);
const struct cel_value *cel_optional(struct cel_arena *arena, const struct cel_value *content);

/* An empty list or map, for its maker to fill. */
struct cel_value *cel_collection(struct cel_arena *arena, enum cel_type type);
void cel_list_add(struct cel_value *list, const struct cel_value *item);
void cel_map_add(struct cel_value *map, const struct cel_value *key, const struct cel_value *item);

/* Take what they look at off *budget, and give up (NULL, false) once that is spent. Numbers are
 * equal by value; other values of two types are unequal. The fallback of a map is not consulted. */
bool cel_equal(const struct cel_value *a, const struct cel_value *b, int64_t *budget);
const struct cel_value *cel_map_find(const struct cel_value *map, const struct cel_value *key,
				     int64_t *budget);

/* The position of the first item that is equal to `wanted`, or -1. */
int64_t cel_position(const GPtrArray *items, const struct cel_value *wanted, int64_t *budget);

/* -1, 0 or 1, for two numbers or two values of one scalar type. */
int cel_compare(const struct cel_value *a, const struct cel_value *b);

/* Such as "int", or "dyn" for a set of several. */
const char *cel_type_name(unsigned int types);
