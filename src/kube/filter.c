#include "kube/filter.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

struct term {
	bool is_label;
	bool negated;
	char *key;
	char *value; /* NULL asks only whether the label is there */
};

struct filter {
	size_t count;
	struct term terms[FILTER_MAX_TERMS];
};

static void parse_term(struct term *term, const char *text)
{
	const char *equals = strchr(text, '=');
	if (equals) {
		term->negated = equals > text && equals[-1] == '!';
		term->key = g_strndup(text, equals - text - term->negated);
		term->value = g_strstrip(g_strdup(equals + 1 + (equals[1] == '=')));
	} else {
		term->negated = *text == '!';
		term->key = g_strdup(text + term->negated);
	}
	g_strstrip(term->key);
}

static bool is_usable(const struct term *term, const char *const *known_fields)
{
	if (!term->is_label)
		return term->value && g_strv_contains(known_fields, term->key);
	return *term->key && !strpbrk(term->key, " ()!<>");
}

/* known_fields is NULL for labels. */
static bool add_terms(struct filter *filter, const char *text, const char *const *known_fields,
		      GError **error)
{
	g_auto(GStrv) parts = g_strsplit(text ?: "", ",", 0);
	for (char **part = parts; *part; part++) {
		if (!*g_strstrip(*part))
			continue;
		if (filter->count == FILTER_MAX_TERMS)
			return error_set(error, ERROR_INVALID, "a selector has at most %d terms",
					 FILTER_MAX_TERMS);

		struct term *term = &filter->terms[filter->count++];
		term->is_label = !known_fields;
		parse_term(term, *part);
		if (!is_usable(term, known_fields)) {
			g_autofree char *shown = text_shorten(*part, 100);
			return error_set(error, ERROR_INVALID, "%s: \"%s\" is not supported",
					 term->is_label ? "labelSelector" : "fieldSelector", shown);
		}
	}
	return true;
}

struct filter *filter_parse(const char *fields, const char *labels, const char *const *known_fields,
			    GError **error)
{
	g_autoptr(Filter) filter = g_new0(struct filter, 1);
	if (!add_terms(filter, fields, known_fields, error) ||
	    !add_terms(filter, labels, NULL, error))
		return NULL;
	return g_steal_pointer(&filter);
}

void filter_free(struct filter *filter)
{
	for (size_t i = 0; filter && i < filter->count; i++) {
		g_free(filter->terms[i].key);
		g_free(filter->terms[i].value);
	}
	g_free(filter);
}

/* A field that is not set counts as empty; a label that is not set gives NULL. */
static const char *value_in(const json_t *object, const struct term *term)
{
	if (term->is_label)
		return json_get_string(
			json_object_get(json_object_get(object, "metadata"), "labels"), term->key);

	g_auto(GStrv) path = g_strsplit(term->key, ".", 0);
	STRV_FOR_EACH(step, path)
		object = json_object_get(object, step);
	return json_string_value(object) ?: "";
}

bool filter_matches(const struct filter *filter, const json_t *object)
{
	for (size_t i = 0; i < filter->count; i++) {
		const struct term *term = &filter->terms[i];
		const char *value = value_in(object, term);
		if ((value && (!term->value || g_str_equal(value, term->value))) == term->negated)
			return false;
	}
	return object != NULL;
}
