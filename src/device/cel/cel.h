/* The part of the Common Expression Language that device selectors use: one variable, `device`,
 * and a bool as the result. Messages start with the position, as in "column 14: ...". */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "device/cel/value.h"

#define CEL_MAX_BYTES 10240
#define CEL_MAX_DEPTH 64
/* Of one evaluation. A unit is about one operation, or one item of a list. */
#define CEL_MAX_COST 1000000

struct cel_program;

/* Reports all that can be known without a device: syntax, names, types and malformed constants. */
struct cel_program *cel_compile(const char *text, GError **error);
void cel_program_free(struct cel_program *program);

/* `device` is a map with driver, attributes, capacity and allowMultipleAllocations. What the
 * evaluation cost is added to *cost. */
bool cel_evaluate(const struct cel_program *program, const struct cel_value *device, bool *matches,
		  int64_t *cost, GError **error);
