#include "kube/filter.h"

#include <stdint.h>
#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/text.h"
#include "object/served/metadata.h"

enum test {
	TEST_PRESENT,
	TEST_ONE_OF,
	TEST_GREATER,
	TEST_LESS,
};

struct term {
	bool is_label;
	bool negated;
	enum test test;
	char *key;
	char **values;
	int64_t bound;
};

struct filter {
	size_t count;
	struct term terms[FILTER_MAX_TERMS];
};

static const char *skip_spaces(const char *text)
{
	return text + strspn(text, " \t");
}

static bool skip(const char **text, const char *word)
{
	bool found = g_str_has_prefix(*text, word);
	if (found)
		*text += strlen(word);
	return found;
}

static bool skip_equality(const char **text, struct term *term)
{
	term->negated = skip(text, "!=");
	return term->negated || skip(text, "==") || skip(text, "=");
}

static bool parse_field_term(struct term *term, const char *text, const char *const *known_fields)
{
	size_t length = strcspn(text, "!=");
	term->key = g_strstrip(g_strndup(text, length));
	text += length;
	if (!skip_equality(&text, term))
		return false;

	g_autoptr(GString) value = g_string_new(NULL);
	for (; *text; text++)
		g_string_append_c(value, *text == '\\' && text[1] ? *++text : *text);
	term->test = TEST_ONE_OF;
	strv_append(&term->values, g_strstrip(value->str));
	return !known_fields || g_strv_contains(known_fields, term->key);
}

static bool parse_label_test(struct term *term, const char *text)
{
	if (*text == '>' || *text == '<') {
		term->test = *text == '>' ? TEST_GREATER : TEST_LESS;
		return g_ascii_string_to_signed(skip_spaces(text + 1), 10, 0, INT64_MAX,
						&term->bound, NULL);
	}
	term->test = TEST_ONE_OF;
	if (skip_equality(&text, term)) {
		strv_append(&term->values, skip_spaces(text));
		return true;
	}
	term->negated = skip(&text, "not");
	if (!skip(&text, "in") || *(text = skip_spaces(text)) != '(' ||
	    !g_str_has_suffix(text, ")"))
		return false;
	g_autofree char *inner = g_strndup(text + 1, strlen(text) - strlen("()"));
	term->values = g_strsplit(*inner ? inner : " ", ",", 0);
	for (char **value = term->values; *value; value++)
		g_strstrip(*value);
	return true;
}

static bool parse_label_term(struct term *term, const char *text)
{
	term->is_label = true;
	term->negated = skip(&text, "!");
	text = skip_spaces(text);
	size_t length = strcspn(text, " \t!=<>(");
	term->key = g_strndup(text, length);
	text = skip_spaces(text + length);
	if (*text && (term->negated || !parse_label_test(term, text)))
		return false;
	STRV_FOR_EACH(value, term->values)
		if (!is_label_value(value))
			return false;
	return is_qualified_name(term->key);
}

/* Up to a comma that is not escaped or, among labels, in a set. */
static size_t term_length(const char *text, bool is_label)
{
	bool in_set = false;
	const char *end = text;
	for (; *end && (*end != ',' || in_set); end++) {
		if (*end == '\\' && end[1])
			end++;
		else if (is_label && (*end == '(' || *end == ')'))
			in_set = *end == '(';
	}
	return end - text;
}

static bool add_terms(struct filter *filter, const char *text, bool is_label,
		      const char *const *known_fields, GError **error)
{
	while (!text_is_empty(text)) {
		size_t length = term_length(text, is_label);
		g_autofree char *part = g_strstrip(g_strndup(text, length));
		text += length + (text[length] == ',');
		if (!*part)
			continue;
		if (filter->count == FILTER_MAX_TERMS)
			return error_set(error, ERROR_INVALID, "a selector has at most %d terms",
					 FILTER_MAX_TERMS);

		struct term *term = &filter->terms[filter->count++];
		if (is_label ? !parse_label_term(term, part)
			     : !parse_field_term(term, part, known_fields)) {
			g_autofree char *shown = text_shorten(part, 100);
			return error_set(error, ERROR_INVALID, "%s: \"%s\" is not supported",
					 is_label ? "labelSelector" : "fieldSelector", shown);
		}
	}
	return true;
}

struct filter *filter_parse(const char *fields, const char *labels, const char *const *known_fields,
			    GError **error)
{
	g_autoptr(Filter) filter = g_new0(struct filter, 1);
	if (!add_terms(filter, fields, false, known_fields, error) ||
	    !add_terms(filter, labels, true, NULL, error))
		return NULL;
	return g_steal_pointer(&filter);
}

void filter_free(struct filter *filter)
{
	for (size_t i = 0; filter && i < filter->count; i++) {
		g_free(filter->terms[i].key);
		g_strfreev(filter->terms[i].values);
	}
	g_free(filter);
}

/* A field that is not set counts as empty; a label that is not set passes no test. */
static bool passes(const struct term *term, const json_t *object)
{
	const json_t *found =
		term->is_label ? json_object_get(object_field(object, "metadata.labels"), term->key)
			       : object_field(object, term->key);
	g_autofree char *printed =
		json_is_integer(found) || json_is_boolean(found) ? json_print(found) : NULL;
	const char *value = printed ?: json_string_value(found) ?: "";
	if (term->is_label && !found)
		return false;
	if (term->test == TEST_PRESENT || term->test == TEST_ONE_OF)
		return term->test == TEST_PRESENT || strv_contains(term->values, value);

	int64_t number;
	return g_ascii_string_to_signed(value, 10, INT64_MIN, INT64_MAX, &number, NULL) &&
	       (term->test == TEST_GREATER ? number > term->bound : number < term->bound);
}

bool filter_matches(const struct filter *filter, const json_t *object)
{
	for (size_t i = 0; i < filter->count; i++)
		if (passes(&filter->terms[i], object) == filter->terms[i].negated)
			return false;
	return object != NULL;
}

const char *filter_only_name(const struct filter *filter)
{
	for (const struct term *term = filter->terms; term < filter->terms + filter->count; term++)
		if (!term->is_label && !term->negated && g_str_equal(term->key, "metadata.name"))
			return term->values[0];
	return NULL;
}
