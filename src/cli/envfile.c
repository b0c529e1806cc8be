#include "cli/envfile.h"

#include <string.h>

#include "base/error.h"
#include "base/strmap.h"

#define KEY_PUNCTUATION "-_."

static char *decode(const char *bytes, size_t size_bytes)
{
	size_t length = size_bytes;
	g_autofree char *converted = NULL;
	if (g_str_has_prefix(bytes, "\xff\xfe") || g_str_has_prefix(bytes, "\xfe\xff"))
		bytes = converted =
			g_convert(bytes, size_bytes, "UTF-8", "UTF-16", NULL, &length, NULL);
	if (!bytes || !g_utf8_validate_len(bytes, length, NULL))
		return NULL;

	GString *text = g_string_new(bytes + (g_str_has_prefix(bytes, "\xef\xbb\xbf") ? 3 : 0));
	g_string_replace(text, "\r\n", "\n", 0);
	return g_strdelimit(g_string_free(text, false), "\r", '\n');
}

static bool is_key(const char *key)
{
	for (const char *c = key; *c; c++)
		if (!g_ascii_isalnum(*c) && !strchr(KEY_PUNCTUATION, *c))
			return false;
	return *key;
}

static bool read_line(GHashTable **pairs, char *line, GError **error)
{
	g_strchug(line);
	if (!*line || *line == '#')
		return true;

	char *value = strchr(line, '=');
	if (!value)
		return error_set(error, ERROR_INVALID, "expected KEY=VALUE");
	*value++ = '\0';
	const char *key =
		g_strstrip(line + (g_str_has_prefix(line, "export ") ? strlen("export ") : 0));
	if (!is_key(key))
		return error_set(error, ERROR_INVALID,
				 "a key is made of letters, digits and \"" KEY_PUNCTUATION "\"");
	if (strmap_get(*pairs, key))
		return error_set(error, ERROR_INVALID, "an earlier line has the same key");
	strmap_set(pairs, key, value);
	return true;
}

GHashTable *envfile_parse(const char *file, const char *bytes, size_t size_bytes, GError **error)
{
	g_autofree char *text = decode(bytes, size_bytes);
	if (!text)
		return error_set(error, ERROR_INVALID, "%s is not UTF-8 or UTF-16 text", file);

	g_autoptr(GHashTable) pairs = NULL;
	g_auto(GStrv) lines = g_strsplit(text, "\n", 0);
	for (size_t i = 0; lines[i]; i++)
		if (!read_line(&pairs, lines[i], error))
			return error_prefix(error, "%s:%zu", file, i + 1);
	if (!pairs)
		return error_set(error, ERROR_INVALID, "%s holds no KEY=VALUE line", file);
	return g_steal_pointer(&pairs);
}
