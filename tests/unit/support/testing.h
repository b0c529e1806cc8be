/* What every unit test includes: cmocka, and a few assertions of our own. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "base/error.h"

#define assert_contains(text, part)                                                                \
	do {                                                                                       \
		const char *whole_ = (text);                                                       \
		if (!whole_ || !strstr(whole_, part))                                              \
			fail_msg("\"%s\" does not contain \"%s\"", whole_ ?: "(null)", part);      \
	} while (0)

#define assert_no_error(error)                                                                     \
	do {                                                                                       \
		if (error)                                                                         \
			fail_msg("unexpected error: %s", (error)->message);                        \
	} while (0)

/* Checks the kind and a part of the message, then clears the error. */
#define assert_error(error, kind, part)                                                            \
	do {                                                                                       \
		assert_contains((error) ? (error)->message : NULL, part);                          \
		assert_true(error_is(error, kind));                                                \
		g_clear_error(&(error));                                                           \
	} while (0)

/* A new empty directory, and its removal with all in it, which also frees the path. */
char *scratch_new(void);
void scratch_free(char *path);
