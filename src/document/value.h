/* One value of a document, with the place where it was written. A value owns its children. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

#include "base/error.h"
#include "base/schema.h"

enum value_type {
	VALUE_NULL,
	VALUE_BOOL,
	VALUE_INT,
	VALUE_FLOAT,
	VALUE_STRING,
	VALUE_LIST,
	VALUE_MAP,
};

struct value {
	enum value_type type;
	unsigned int line; /* from 1; in a map, the line of the key */
	char *file;        /* a GRefString */
	struct value *parent;
	char *key; /* in the parent, if that is a map */
	/* A scalar as it was written, so that an unquoted 0755 or 1.10 can still serve as text.
	 * NULL for a null, a list or a map. */
	char *text;
	GPtrArray *children; /* of a list or a map, in order */
};

void value_free(struct value *value);

/* What a path such as "spec.csi.driver" leads to, or NULL if that is missing or null. `value` may
 * be NULL. value_member takes one key, which may hold dots. */
const struct value *value_get(const struct value *value, const char *path);
const struct value *value_member(const struct value *map, const char *key);
/* The text of the scalar at a path, or NULL. */
const char *value_get_text(const struct value *value, const char *path);

/* Scalars keep the types that they were written with. */
json_t *value_to_json(const struct value *value);

/* Like schema_decode, but a number or a boolean also serves where the schema wants a string, and
 * errors give the file and line. */
void *value_decode(const struct value *value, const struct schema *schema, GError **error);

/* Turns the message of *error into "FILE:LINE: path.to[0].value: message". */
void value_locate_error(const struct value *value, GError **error);
/* The same for a message that already starts with a path below `value`, as in "spec.size: ...". */
void value_locate_path_error(const struct value *value, GError **error);

/* Sets an ERROR_INVALID that is located at the value, and is worth NULL or false. */
#define value_error(value, error, ...)                                                             \
	(error_store(error, ERROR_INVALID, __VA_ARGS__), value_locate_error(value, error),         \
	 error_nothing())
