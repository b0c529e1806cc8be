#include "base/labels.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/strmap.h"
#include "base/text.h"

#define KEY_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_./"
#define QUOTED_MAX_BYTES 80

struct term {
	char *key;
	char **values; /* NULL asks only whether the label is there */
	bool negated;
};

struct label_selector {
	size_t count;
	struct term terms[LABEL_SELECTOR_MAX_TERMS];
};

static char *quote(const char *text)
{
	g_autofree char *escaped = text_escape(text);
	return text_shorten(escaped, QUOTED_MAX_BYTES);
}

static bool is_key(const char *key)
{
	size_t length = strspn(key, KEY_CHARACTERS);
	return g_ascii_isalnum(*key) && !key[length] && length <= LABEL_KEY_MAX_BYTES;
}

bool labels_check(GHashTable *labels, GError **error)
{
	if (strmap_size(labels) > LABELS_MAX)
		return error_set(error, ERROR_TOO_LARGE, "a volume has at most %d labels",
				 LABELS_MAX);

	g_autofree const char **keys = strmap_keys(labels);
	STRV_FOR_EACH(key, keys) {
		g_autofree char *shown = quote(key);
		if (!is_key(key))
			return error_set(
				error, ERROR_INVALID,
				"\"%s\" cannot name a label: start with a letter or digit, "
				"then use up to %d letters, digits, \"-\", \"_\", \".\" and "
				"\"/\"",
				shown, LABEL_KEY_MAX_BYTES);
		if (strlen(strmap_get(labels, key)) > LABEL_VALUE_MAX_BYTES)
			return error_set(error, ERROR_TOO_LARGE,
					 "the value of label %s is over the limit of %d bytes",
					 shown, LABEL_VALUE_MAX_BYTES);
	}
	return true;
}

bool labels_include(GHashTable *labels, GHashTable *wanted)
{
	g_autofree const char **keys = strmap_keys(wanted);
	STRV_FOR_EACH(key, keys)
		if (g_strcmp0(strmap_get(labels, key), strmap_get(wanted, key)) != 0)
			return false;
	return true;
}

static const char *skip_spaces(const char *text)
{
	return text + strspn(text, " \t");
}

/* "(a, b)", and nothing after it. */
static char **parse_set(const char *text)
{
	text = skip_spaces(text);
	if (*text != '(')
		return NULL;
	size_t length = strcspn(++text, "()");
	if (text[length] != ')' || text[length + 1] || length == 0)
		return NULL;

	g_autofree char *inside = g_strndup(text, length);
	char **values = g_strsplit(inside, ",", 0);
	for (char **value = values; *value; value++)
		g_strstrip(*value);
	return values;
}

/* What follows the key. */
static bool parse_test(struct term *term, const char *text)
{
	term->negated = g_str_has_prefix(text, "!=") || g_str_has_prefix(text, "notin");
	if (g_str_has_prefix(text, "!=") || g_str_has_prefix(text, "=="))
		strv_append(&term->values, skip_spaces(text + 2));
	else if (*text == '=')
		strv_append(&term->values, skip_spaces(text + 1));
	else if (term->negated || g_str_has_prefix(text, "in"))
		term->values = parse_set(text + strlen(term->negated ? "notin" : "in"));
	return term->values;
}

static bool add_term(struct label_selector *selector, const char *start, size_t length,
		     GError **error)
{
	if (selector->count == LABEL_SELECTOR_MAX_TERMS)
		return error_set(error, ERROR_TOO_LARGE, "a selector has at most %d terms",
				 LABEL_SELECTOR_MAX_TERMS);

	g_autofree char *text = g_strstrip(g_strndup(start, length));
	struct term *term = &selector->terms[selector->count++];
	term->negated = *text == '!';
	const char *key = skip_spaces(text + term->negated);
	term->key = g_strndup(key, strspn(key, KEY_CHARACTERS));
	const char *test = skip_spaces(key + strlen(term->key));
	if (is_key(term->key) && (!*test || (!term->negated && parse_test(term, test))))
		return true;

	g_autofree char *shown = quote(text);
	return error_set(error, ERROR_INVALID,
			 "\"%s\" selects no label; write KEY=VALUE, KEY!=VALUE, KEY, !KEY, "
			 "KEY in (A,B) or KEY notin (A,B)",
			 shown);
}

/* Up to the next comma that is not within the parentheses of a set. */
static size_t term_length(const char *text)
{
	size_t length = strcspn(text, ",(=");
	if (text[length] == '(')
		length += strcspn(text + length, ")");
	return length + strcspn(text + length, ",");
}

struct label_selector *label_selector_parse(const char *text, GError **error)
{
	g_autoptr(LabelSelector) selector = g_new0(struct label_selector, 1);
	do {
		size_t length = term_length(text);
		if (!add_term(selector, text, length, error))
			return NULL;
		text += length;
	} while (*text++);
	return g_steal_pointer(&selector);
}

struct label_selector *label_selector_parse_term(const char *text, GError **error)
{
	g_autoptr(LabelSelector) selector = g_new0(struct label_selector, 1);
	return add_term(selector, text, strlen(text), error) ? g_steal_pointer(&selector) : NULL;
}

bool label_selector_matches(const struct label_selector *selector, GHashTable *labels)
{
	for (size_t i = 0; i < selector->count; i++) {
		const struct term *term = &selector->terms[i];
		const char *value = strmap_get(labels, term->key);
		bool found = value && (!term->values || strv_contains(term->values, value));
		if (found == term->negated)
			return false;
	}
	return true;
}

void label_selector_free(struct label_selector *selector)
{
	for (size_t i = 0; selector && i < selector->count; i++) {
		g_free(selector->terms[i].key);
		g_strfreev(selector->terms[i].values);
	}
	g_free(selector);
}
