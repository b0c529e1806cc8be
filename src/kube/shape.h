/* The forms in which a client can ask for objects: whole, as their metadata alone, or as the table
 * that kubectl prints. No I/O. */
#pragma once

#include "object/served/resource.h"

enum shape {
	SHAPE_WHOLE,
	SHAPE_METADATA,
	SHAPE_TABLE,
	SHAPE_TABLE_OF_WHOLE, /* whose rows hold the objects, and not only their metadata */
};

/* The first that is possible of those in an Accept header, which may be NULL. */
enum shape shape_choose(const struct endpoint *endpoint, const char *accept);

bool shape_is_table(enum shape shape);

/* These take objects in the endpoint's version, and return a new value. */
json_t *shape_object(const struct endpoint *endpoint, enum shape shape, const json_t *object,
		     int64_t now_ms);
json_t *shape_list(const struct endpoint *endpoint, enum shape shape, const json_t *objects,
		   int64_t version, int64_t now_ms);

/* The first value that a printer column's path leads to, borrowed; or NULL. It knows ".key", "[0]",
 * "[*]" and "[?(@.key==\"text\")]". */
const json_t *shape_follow_path(const json_t *value, const char *path);
