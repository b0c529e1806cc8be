#include "base/secrets/secret_forms.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

/* The encodings of a shorter value would match ordinary words and numbers. */
#define MIN_ENCODED_BYTES 6
/* A longer value is a file, which nobody prints as a list of numbers. */
#define MAX_SPELT_BYTES 256

enum beyond_ascii {
	AS_IT_IS,
	AS_UTF16, /* \u00e9 */
	AS_HEX,   /* \xc3\xa9 */
	AS_OCTAL, /* \303\251 */
};

struct quoting {
	const char *backslashed;
	const char *as_utf16;
	enum beyond_ascii beyond_ascii;
};

static const struct quoting quotings[] = {
	{"\\\"", "", AS_IT_IS},    /* Go's %q, and most JSON */
	{"\\\"", "<>&", AS_IT_IS}, /* Go's JSON */
	{"\\\"", "", AS_UTF16},    /* Python's JSON */
	{"\\'", "", AS_IT_IS},     /* Python's repr */
	{"\\'", "", AS_HEX},       /* the same, of bytes */
	{"\\\"", "", AS_OCTAL},    /* protobuf's text format in Go */
	{"\\\"'", "", AS_OCTAL},   /* and in other languages */
};

static char *quote(const char *value, const struct quoting *quoting)
{
	GString *text = g_string_new(NULL);
	bool is_utf8 = g_utf8_validate(value, -1, NULL);
	for (const char *at = value; *at; at++) {
		unsigned char byte = *at;
		enum beyond_ascii style = byte >= 0x80 ? quoting->beyond_ascii : AS_IT_IS;
		if (strchr("\n\r\t", byte)) {
			g_string_append(text, byte == '\n' ? "\\n" : byte == '\r' ? "\\r" : "\\t");
		} else if (strchr(quoting->backslashed, byte)) {
			g_string_append_printf(text, "\\%c", byte);
		} else if (is_utf8 && (style == AS_UTF16 || strchr(quoting->as_utf16, byte))) {
			gunichar character = g_utf8_get_char(at);
			g_autofree gunichar2 *units =
				g_ucs4_to_utf16(&character, 1, NULL, NULL, NULL);
			for (const gunichar2 *unit = units; *unit; unit++)
				g_string_append_printf(text, "\\u%04x", *unit);
			at = g_utf8_next_char(at) - 1;
		} else if (style == AS_HEX || style == AS_OCTAL) {
			g_string_append_printf(text, style == AS_HEX ? "\\x%02x" : "\\%03o", byte);
		} else {
			g_string_append_c(text, *at);
		}
	}
	return g_string_free(text, false);
}

/* Takes the form, and returns the copy that is kept. */
static const char *add(GPtrArray *forms, char *form)
{
	guint index;
	if (!g_ptr_array_find_with_equal_func(forms, form, g_str_equal, &index)) {
		g_ptr_array_add(forms, form);
		return form;
	}
	g_free(form);
	return forms->pdata[index];
}

/* Inside something longer, such as the "user:password" of HTTP, the value may start at any of the
 * three bytes of a group. Only whole groups are the same whatever surrounds them. */
static void add_encodings(GPtrArray *forms, const char *value)
{
	size_t length = strlen(value);
	const guchar *bytes = (const guchar *)value;
	add(forms, g_base64_encode(bytes, length));
	if (length > MAX_SPELT_BYTES)
		return;
	for (size_t skip = 0; skip < 3; skip++) {
		size_t whole_bytes = (length - skip) / 3 * 3;
		if (whole_bytes >= MIN_ENCODED_BYTES)
			add(forms, g_base64_encode(bytes + skip, whole_bytes));
	}

	GString *hex = g_string_new(NULL);
	GString *decimal = g_string_new(NULL);
	for (size_t i = 0; i < length; i++) {
		g_string_append_printf(hex, "%02x", bytes[i]);
		g_string_append_printf(decimal, "%s%d", i ? " " : "", bytes[i]);
	}
	add(forms, g_string_free(hex, false));
	add(forms, g_string_free(decimal, false));
}

char **secret_forms(const char *value)
{
	if (g_str_equal(value, "true") || g_str_equal(value, "false"))
		return g_new0(char *, 1);

	GPtrArray *forms = g_ptr_array_new();
	const char *trimmed = add(forms, g_strstrip(g_strdup(value)));
	bool is_plain = !trimmed[strspn(trimmed, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_.+/=")];
	for (size_t i = 0; !is_plain && i < G_N_ELEMENTS(quotings); i++) {
		const char *quoted = add(forms, quote(trimmed, &quotings[i]));
		add(forms, quote(quoted, &quotings[0]));
	}

	g_autoptr(GString) in_url = g_string_new(NULL);
	g_string_append_uri_escaped(in_url, trimmed, NULL, false);
	add(forms, g_strdup(in_url->str));
	g_string_replace(in_url, "%20", "+", 0);
	add(forms, g_strdup(in_url->str));

	if (strlen(trimmed) >= MIN_ENCODED_BYTES)
		add_encodings(forms, trimmed);
	g_ptr_array_add(forms, NULL);
	return (char **)g_ptr_array_free(forms, false);
}
