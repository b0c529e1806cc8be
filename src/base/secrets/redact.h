/* Drivers quote their requests in their errors. This takes secrets, and the credentials in mount
 * options, out of such text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A long value is looked for in pieces of this size. Shorter ones would match ordinary words. */
#define REDACT_PIECE_BYTES 10
/* A value shorter than this is blanked only as a whole word: "ro" is also in "error". */
#define REDACT_WORD_BYTES 6
/* One shorter than this, such as "1", is also left inside an address, a version, a time or a path.
 * Blanking it there would ruin the text, and give the value away to whoever can guess the rest. */
#define REDACT_TOKEN_BYTES 4

/* Whether to blank a secret's value, which was found in the text at that place. */
bool redact_is_quoted(const char *text, size_t start, size_t length);

/* The text with "***" for each run of bytes that are `hidden`, which also has a false for the NUL.
 */
char *redact_marked(const char *text, const bool *hidden);

/* Past this much, a redactor forgets what earlier requests held and starts again. */
#define REDACTOR_MAX_BYTES (1024 * 1024)

/* Remembers what was sent to one plugin, which may quote it in the answer to a later call. */
struct redactor;

struct redactor *redactor_new(void);
void redactor_free(struct redactor *redactor);

/* Remembers each form of the secrets, and returns those too. Free with g_strfreev. */
char **redactor_learn(struct redactor *redactor, char *const *secrets);

/* The text with "***" for the values given and the ones remembered, escaped and cut to
 * max_bytes. */
char *redactor_clean(const struct redactor *redactor, char *const *values, const char *text,
		     size_t max_bytes);
