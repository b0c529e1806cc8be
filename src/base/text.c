#include "base/text.h"

#include <stdlib.h>
#include <string.h>

#include "base/each.h"

/* Longer words are not misspellings of anything that we know. */
#define NEAREST_MAX_BYTES 64

static bool is_safe_to_print(gunichar c)
{
	GUnicodeType type = g_unichar_type(c);
	return type != G_UNICODE_CONTROL && type != G_UNICODE_FORMAT &&
	       type != G_UNICODE_LINE_SEPARATOR && type != G_UNICODE_PARAGRAPH_SEPARATOR;
}

char *text_escape(const char *text)
{
	GString *out = g_string_sized_new(strlen(text));
	while (*text) {
		if (g_ascii_isprint(*text)) {
			g_string_append_c(out, *text++);
			continue;
		}
		gunichar c = g_utf8_get_char_validated(text, -1);
		if (c == (gunichar)-1 || c == (gunichar)-2) {
			g_string_append_printf(out, "\\x%02x", (unsigned char)*text++);
			continue;
		}
		if (c == '\n' || c == '\t')
			g_string_append(out, c == '\n' ? "\\n" : "\\t");
		else if (is_safe_to_print(c))
			g_string_append_unichar(out, c);
		else
			g_string_append_printf(out, c < 0x80 ? "\\x%02x" : "\\u%04x", c);
		text = g_utf8_next_char(text);
	}
	return g_string_free(out, false);
}

char *text_shorten(const char *text, size_t max_bytes)
{
	g_autofree char *valid = g_utf8_make_valid(text, -1);
	if (strlen(valid) <= max_bytes)
		return g_steal_pointer(&valid);

	const char *end;
	g_utf8_validate(valid, max_bytes, &end);
	return g_strdup_printf("%.*s...", (int)(end - valid), valid);
}

/* Edits from a to b, ignoring case. Swapping two neighbours counts as one. */
static size_t edit_distance(const char *a, const char *b)
{
	size_t a_length = strlen(a), b_length = strlen(b);
	if (a_length > NEAREST_MAX_BYTES || b_length > NEAREST_MAX_BYTES)
		return G_MAXSIZE;

	unsigned char d[NEAREST_MAX_BYTES + 1][NEAREST_MAX_BYTES + 1] = {0};
	for (size_t i = 0; i <= NEAREST_MAX_BYTES; i++)
		d[i][0] = d[0][i] = i;
	for (size_t i = 1; i <= a_length; i++) {
		for (size_t j = 1; j <= b_length; j++) {
			bool differ = g_ascii_tolower(a[i - 1]) != g_ascii_tolower(b[j - 1]);
			int best = MIN(MIN(d[i - 1][j], d[i][j - 1]) + 1, d[i - 1][j - 1] + differ);
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = MIN(best, d[i - 2][j - 2] + 1);
			d[i][j] = best;
		}
	}
	return d[a_length][b_length];
}

char *text_shorten_middle(const char *text, size_t max_bytes)
{
	g_autofree char *valid = g_utf8_make_valid(text, -1);
	size_t length = strlen(valid);
	if (length <= max_bytes)
		return g_steal_pointer(&valid);

	g_autofree char *head = text_shorten(valid, max_bytes / 3);
	return g_strconcat(
		head, g_utf8_find_next_char(valid + length - 2 * max_bytes / 3 - 1, NULL), NULL);
}

const char *text_nearest(const char *word, const char *const *candidates)
{
	const char *nearest = NULL;
	size_t bound = strlen(word) / 3 + 2;
	STRV_FOR_EACH(candidate, candidates) {
		size_t distance = edit_distance(word, candidate);
		if (distance < bound && distance < strlen(candidate)) {
			bound = distance;
			nearest = candidate;
		}
	}
	return nearest;
}

char *text_sha256(const char *text)
{
	return g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
}

bool text_equal(const char *a, const char *b)
{
	return strcmp(a ?: "", b ?: "") == 0;
}

void text_set(char **field, const char *value)
{
	char *copy = g_strdup(value);
	g_free(*field);
	*field = copy;
}

void strv_append(char ***strv, const char *item)
{
	size_t length = strv_length(*strv);
	*strv = g_renew(char *, *strv, length + 2);
	(*strv)[length] = g_strdup(item);
	(*strv)[length + 1] = NULL;
}

size_t strv_length(char *const *strv)
{
	return strv ? g_strv_length((char **)strv) : 0;
}

bool strv_contains(char *const *strv, const char *item)
{
	return strv && g_strv_contains((const char *const *)strv, item);
}

static int compare_items(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

void strv_sort(char **strv)
{
	if (strv)
		qsort(strv, strv_length(strv), sizeof(*strv), compare_items);
}
