/* Text that came from outside, and vectors of strings. Callers free what is returned. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* One line of valid UTF-8 that cannot steer a terminal: control characters, invisible format
 * characters and stray bytes become \n, \t, \xNN or \uNNNN. Escaping twice changes nothing. */
char *text_escape(const char *text);

/* Valid UTF-8 of at most max_bytes, plus "..." if anything was cut. */
char *text_shorten(const char *text, size_t max_bytes);

/* Likewise, but it cuts the middle. A tool's output has its cause at the end. */
char *text_shorten_middle(const char *text, size_t max_bytes);

/* The candidate that `word` is most likely a misspelling of, borrowed, or NULL. */
const char *text_nearest(const char *word, const char *const *candidates);

/* SHA-256, in lower-case hex. */
char *text_sha256(const char *text);

/* Equality in which NULL equals "". */
bool text_equal(const char *a, const char *b);

static inline bool text_is_empty(const char *text)
{
	return !text || !*text;
}

/* Replaces *field, which it frees, by a copy of value. */
void text_set(char **field, const char *value);

/* For all of these a NULL vector is an empty one. */
void strv_append(char ***strv, const char *item);
size_t strv_length(char *const *strv);
bool strv_contains(char *const *strv, const char *item);
/* By bytes, whatever the locale. */
void strv_sort(char **strv);
