/* The labels that people put on volumes, as a strmap, and the selectors that choose by them. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define LABELS_MAX 64
#define LABEL_KEY_MAX_BYTES 253
#define LABEL_VALUE_MAX_BYTES 256
#define LABEL_SELECTOR_MAX_TERMS 32

/* A key is a letter or digit, then letters, digits, "-", "_", "." and "/". A value is any text. */
bool labels_check(GHashTable *labels, GError **error);
/* Whether `labels` has every pair of `wanted`. */
bool labels_include(GHashTable *labels, GHashTable *wanted);

typedef struct label_selector LabelSelector;

/* Terms with commas between them, all of which must hold: `k=v`, `k==v`, `k!=v`, `k`, `!k`,
 * `k in (a,b)` and `k notin (a,b)`. An empty selector is an error, since it would choose all. */
struct label_selector *label_selector_parse(const char *text, GError **error);
/* One term, as in Docker's `--filter label=k=v`. Its value may have commas and parentheses. */
struct label_selector *label_selector_parse_term(const char *text, GError **error);
bool label_selector_matches(const struct label_selector *selector, GHashTable *labels);
void label_selector_free(struct label_selector *selector);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LabelSelector, label_selector_free)
