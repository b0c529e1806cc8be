/* A published device as selectors and constraints see it. No I/O. */
#pragma once

#include <jansson.h>

#include "device/cel/value.h"

#define ATTRIBUTE_MAX_VALUES 256

/* The value of `device` in CEL. The attributes are also put in a new table, in the form of struct
 * candidate. One that is malformed or too long is left out of both. */
const struct cel_value *selector_view_new(struct cel_arena *arena, const char *driver,
					  const json_t *device, GHashTable **attributes);

/* Reads a quantity from a string or a number. */
bool amount_read(const json_t *json, quantity_t *quantity);
