/* A place in JSON or HCL text, and the tokens that the two have in common. */
#pragma once

#include "document/builder.h"

struct cursor {
	struct builder *builder;
	const char *format; /* "JSON" or "HCL", for messages */
	const char *at;
	unsigned int line;
};

#define cursor_error(cursor, error, text, ...)                                                     \
	builder_error((cursor)->builder, (cursor)->line, error, ERROR_INVALID,                     \
		      "malformed %s: " text, (cursor)->format, ##__VA_ARGS__)

void cursor_move(struct cursor *cursor, const char *to);
void cursor_skip_spaces(struct cursor *cursor);
/* Moves past the character if it is next. */
bool cursor_take(struct cursor *cursor, char expected);
/* Sets the error "expected WHAT", and is false. */
bool cursor_expected(const struct cursor *cursor, const char *what, GError **error);

/* A run of letters, digits and "_-+.", or NULL if none is next. The caller frees it. */
char *cursor_take_word(struct cursor *cursor);
/* The string in double quotes that is next, with JSON's escapes. The caller frees it. */
char *cursor_take_string(struct cursor *cursor, GError **error);

/* The string, number, boolean or null that is next. */
struct value *cursor_take_scalar(struct cursor *cursor, unsigned int depth, GError **error);
