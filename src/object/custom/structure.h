/* Holds a whole object to the OpenAPI schema of its definition. A NULL schema allows anything. The
 * schema is a client's too, so any part of it that makes no sense is passed over. No I/O. */
#pragma once

#include "object/json.h"

#define STRUCTURE_MAX_DROPPED 10
/* Of the defaults that one object takes. */
#define STRUCTURE_MAX_DEFAULT_BYTES (1 << 20)

/* Removes the members that the schema lacks, and nulls where it allows none. The paths of the first
 * few of the former are added to *dropped. */
void structure_prune(const json_t *schema, json_t *object, char ***dropped);
bool structure_add_defaults(const json_t *schema, json_t *object, GError **error);
/* Passes over what is as it was in `old`, which may be NULL, so that a stricter schema does not
 * lock an object. Rules in CEL are not evaluated. A message starts with the path of the field. */
bool structure_check(const json_t *schema, const json_t *object, const json_t *old, GError **error);

/* For berth's own schemas: JSON with ' for ", to be readable in C. */
json_t *structure_parse(const char *text);
