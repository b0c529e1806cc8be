/* JSON text from outside, and the JSON forms of our own containers. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

#define JSON_MAX_DEPTH 64

/* Refuses duplicate keys and nesting past JSON_MAX_DEPTH. The message gives the position but
 * quotes nothing, since the text may hold secrets. */
json_t *json_parse(const char *text, size_t size_bytes, GError **error);

/* On one line. Free it with g_free. */
char *json_print(const json_t *value);

/* Like json_string, but mends bad UTF-8 instead of failing. NULL gives NULL, which the "s*" and
 * "o*" formats of json_pack leave out. */
json_t *json_text(const char *text);

json_t *json_from_strv(char *const *strv);
json_t *json_from_strmap(GHashTable *map);

/* A member's string, borrowed, or NULL if it is missing or no string. */
const char *json_get_string(const json_t *object, const char *key);
