/* A quoted value may have been cut short, split into lines or escaped. So a long one is looked for
 * piece by piece, and any piece of it is blanked. */
#include "base/secrets/redact.h"

#include <string.h>

#include "base/each.h"
#include "base/secrets/secret_forms.h"
#include "base/text.h"

/* Text past this is dropped unread. */
#define MAX_TEXT_BYTES 8192
/* In a row, between the parts of one token. */
#define MAX_JOINERS 3

struct redactor {
	GHashTable *values; /* a set of strings */
	size_t size_bytes;
};

struct redactor *redactor_new(void)
{
	struct redactor *redactor = g_new0(struct redactor, 1);
	redactor->values = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	return redactor;
}

void redactor_free(struct redactor *redactor)
{
	if (redactor)
		g_hash_table_unref(redactor->values);
	g_free(redactor);
}

char **redactor_learn(struct redactor *redactor, char *const *secrets)
{
	GPtrArray *values = g_ptr_array_new();
	STRV_FOR_EACH(secret, secrets) {
		g_auto(GStrv) forms = secret_forms(secret);
		STRV_FOR_EACH(form, forms)
			g_ptr_array_add(values, g_strdup(form));
	}

	if (redactor->size_bytes > REDACTOR_MAX_BYTES) {
		g_hash_table_remove_all(redactor->values);
		redactor->size_bytes = 0;
	}
	ARRAY_FOR_EACH(const char, value, values)
		if (g_hash_table_add(redactor->values, g_strdup(value)))
			redactor->size_bytes += strlen(value);
	g_ptr_array_add(values, NULL);
	return (char **)g_ptr_array_free(values, false);
}

struct search {
	const char *text;
	size_t length;
	bool *hidden;       /* for each byte of the text */
	GHashTable *pieces; /* the set of the text's pieces, as pointers into it */
	GHashTable *found;  /* those of them that some value holds */
};

static guint piece_hash(const void *piece)
{
	guint hash = 0;
	for (size_t i = 0; i < REDACT_PIECE_BYTES; i++)
		hash = hash * 31 + ((const unsigned char *)piece)[i];
	return hash;
}

static gboolean piece_equal(const void *a, const void *b)
{
	return memcmp(a, b, REDACT_PIECE_BYTES) == 0;
}

/* Whether what ends with the byte at `edge` goes on in the direction of `step`, as "1" does in
 * "1.2", "nas-1", "//1" and "1:30". */
static bool is_joined(const char *text, const char *edge, int step)
{
	const char *at = edge;
	for (int joiners = 0; joiners <= MAX_JOINERS && (step > 0 || at > text); joiners++) {
		at += step;
		if (*at == ':')
			return joiners == 0 && g_ascii_isdigit(*edge) && (step > 0 || at > text) &&
			       g_ascii_isdigit(at[step]);
		if (!*at || !strchr(".-_/", *at))
			return g_ascii_isalnum(*at);
	}
	return false;
}

bool redact_is_quoted(const char *text, size_t start, size_t length)
{
	const char *at = text + start;
	if (length >= REDACT_WORD_BYTES)
		return true;
	if ((start > 0 && g_ascii_isalnum(at[-1])) || g_ascii_isalnum(at[length]))
		return false;
	bool is_password_of_url = start > 0 && at[-1] == ':' && at[length] == '@';
	return length >= REDACT_TOKEN_BYTES || is_password_of_url ||
	       !(is_joined(text, at, -1) || is_joined(text, at + length - 1, 1));
}

static void look_for(const struct search *search, const char *value)
{
	size_t length = strlen(value);
	for (size_t i = 0; i + REDACT_PIECE_BYTES <= length; i++)
		if (g_hash_table_contains(search->pieces, value + i))
			g_hash_table_add(search->found, (char *)value + i);
	if (length == 0 || length >= REDACT_PIECE_BYTES)
		return;

	for (const char *at = search->text; (at = strstr(at, value)); at++)
		if (redact_is_quoted(search->text, at - search->text, length))
			memset(search->hidden + (at - search->text), true, length);
}

static void find_values(struct search *search, const struct redactor *redactor, char *const *values)
{
	g_autoptr(GHashTable) pieces = search->pieces = g_hash_table_new(piece_hash, piece_equal);
	g_autoptr(GHashTable) found = search->found = g_hash_table_new(piece_hash, piece_equal);
	for (size_t i = 0; i + REDACT_PIECE_BYTES <= search->length; i++)
		g_hash_table_add(pieces, (char *)search->text + i);

	STRV_FOR_EACH(value, values)
		look_for(search, value);
	HASH_FOR_EACH(const char, value, redactor->values)
		look_for(search, value);

	for (size_t i = 0; i + REDACT_PIECE_BYTES <= search->length; i++)
		if (g_hash_table_contains(found, search->text + i))
			memset(search->hidden + i, true, REDACT_PIECE_BYTES);
}

char *redact_marked(const char *text, const bool *hidden)
{
	GString *blanked = g_string_new(NULL);
	for (size_t i = 0; text[i]; i++) {
		if (!hidden[i])
			g_string_append_c(blanked, text[i]);
		else if (!hidden[i + 1])
			g_string_append(blanked, "***");
	}
	return g_string_free(blanked, false);
}

char *redactor_clean(const struct redactor *redactor, char *const *values, const char *text,
		     size_t max_bytes)
{
	g_autofree char *head = g_strndup(text, strnlen(text, MAX_TEXT_BYTES));
	size_t length = strlen(head);
	g_autofree bool *hidden = g_new0(bool, length + 1);
	find_values(&(struct search){head, length, hidden}, redactor, values);

	g_autofree char *blanked = redact_marked(head, hidden);
	g_autofree char *escaped = text_escape(g_strchomp(blanked));
	/* The end of a text that was cut could be the start of a secret. */
	return text[length] ? text_shorten(escaped, max_bytes)
			    : text_shorten_middle(escaped, max_bytes);
}
