/* 'text'.format([values]). Kubernetes writes %f and %e for the locale en_US, so the one has commas
 * between thousands and the other a raised exponent. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/each.h"
#include "device/cel/functions.h"

#define DEFAULT_PRECISION 6
#define MAX_PRECISION 100
#define DOUBLE_MAX_DIGITS 17
/* For %f of the largest double, at the greatest precision. */
#define NUMBER_MAX_BYTES 512

static char *print_double(double value, int precision, char conversion)
{
	char number[NUMBER_MAX_BYTES];
	g_autofree char *format = g_strdup_printf("%%.%d%c", precision, conversion);
	return g_strdup(g_ascii_formatd(number, sizeof(number), format, value));
}

char *double_format(double value)
{
	if (!isfinite(value))
		return g_strdup(isnan(value) ? "NaN" : value > 0 ? "+Inf" : "-Inf");
	for (int precision = 0;; precision++) {
		g_autofree char *text = print_double(value, precision, 'e');
		if (precision < DOUBLE_MAX_DIGITS && g_ascii_strtod(text, NULL) != value)
			continue;
		int exponent = (int)strtol(strchr(text, 'e') + 1, NULL, 10);
		if (exponent < -4 || exponent >= DEFAULT_PRECISION)
			return g_steal_pointer(&text);
		return print_double(value, MAX(precision - exponent, 0), 'f');
	}
}

static void append_fixed(GString *text, double value, int precision)
{
	g_autofree char *number = print_double(value == 0 ? 0 : value, precision, 'f');
	size_t whole = strcspn(number, ".");
	for (size_t i = 0; number[i]; i++) {
		if (i > 0 && i < whole && (whole - i) % 3 == 0 && number[i - 1] != '-')
			g_string_append(text, ",");
		g_string_append_len(text, &number[i], 1);
	}
}

/* Kubernetes takes the precision for a width. */
static void append_scientific(GString *text, double value, int width)
{
	static const char *const raised[] = {"\u2070", "\u00b9", "\u00b2", "\u00b3", "\u2074",
					     "\u2075", "\u2076", "\u2077", "\u2078", "\u2079"};
	g_autofree char *number = print_double(value, DEFAULT_PRECISION, 'e');
	const char *exponent = strchr(number, 'e');
	g_autoptr(GString) written = g_string_new_len(number, exponent - number);
	g_string_append(written, exponent[1] == '-' ? "\u00d710\u207b" : "\u00d710");
	for (const char *digit = exponent + 2; *digit; digit++)
		g_string_append(written, raised[*digit - '0']);
	for (glong length = g_utf8_strlen(written->str, -1); length < width; length++)
		g_string_append(text, " ");
	g_string_append(text, written->str);
}

static void append_integer(GString *text, int64_t integer, unsigned int base, bool upper)
{
	const char *digits = upper ? "0123456789ABCDEF" : "0123456789abcdef";
	uint64_t rest = integer < 0 ? -(uint64_t)integer : (uint64_t)integer;
	gssize start = (gssize)g_string_append(text, integer < 0 ? "-" : "")->len;
	do
		g_string_insert_c(text, start, digits[rest % base]);
	while ((rest /= base) > 0);
}

static bool append_text(const struct cel_call *call, GString *text, const struct cel_value *value,
			bool is_item);

static int compare_entries(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

static bool append_collection(const struct cel_call *call, GString *text,
			      const struct cel_value *value)
{
	g_autoptr(GPtrArray) entries = g_ptr_array_new_with_free_func(g_free);
	ARRAY_FOR_EACH_AT(const struct cel_value, item, index, value->items) {
		g_autoptr(GString) entry = g_string_new(NULL);
		if (value->keys && !append_text(call, entry, value->keys->pdata[index], true))
			return false;
		if (!append_text(call, g_string_append(entry, value->keys ? ":" : ""), item, true))
			return false;
		g_ptr_array_add(entries, g_strdup(entry->str));
	}
	if (value->keys)
		g_ptr_array_sort(entries, compare_entries);
	g_ptr_array_add(entries, NULL);
	g_autofree char *joined = g_strjoinv(", ", (char **)entries->pdata);
	g_string_append_printf(text, value->keys ? "{%s}" : "[%s]", joined);
	return true;
}

/* For %s. In a list or a map, a string is quoted and a double has six decimals. */
static bool append_text(const struct cel_call *call, GString *text, const struct cel_value *value,
			bool is_item)
{
	gsize before = text->len;
	g_autofree char *made = NULL;
	if (value->type == CEL_BOOL)
		g_string_append(text, value->boolean ? "true" : "false");
	else if (value->type == CEL_INT)
		append_integer(text, value->integer, 10, false);
	else if (value->type == CEL_DOUBLE)
		made = is_item ? print_double(value->real, DEFAULT_PRECISION, 'f')
			       : double_format(value->real);
	else if (value->type == CEL_STRING)
		made = (is_item ? string_quote : g_strdup)(value->text);
	else if (!value->items || !append_collection(call, text, value))
		return false;
	g_string_append(text, made ?: "");
	return call_pay(call, (value->type == CEL_DOUBLE ? DOUBLE_FORMAT_COST : 1) +
				      (int64_t)(text->len - before) / TEXT_BYTES_PER_UNIT);
}

/* False if the verb is not for such a value. */
static bool append_value(const struct cel_call *call, GString *text, char verb, int precision,
			 const struct cel_value *value)
{
	bool is_hex = verb == 'x' || verb == 'X';
	unsigned int base = is_hex ? 16 : verb == 'd' ? 10 : verb == 'o' ? 8 : verb == 'b' ? 2 : 0;
	bool is_real = value->type == CEL_DOUBLE && isfinite(value->real);
	if (verb == 's')
		return append_text(call, text, value, false);
	if (base && value->type == CEL_INT)
		append_integer(text, value->integer, base, verb == 'X');
	else if (verb == 'b' && value->type == CEL_BOOL)
		g_string_append(text, value->boolean ? "1" : "0");
	else if (is_hex && value->type == CEL_STRING)
		for (const char *at = value->text; *at; at++)
			g_string_append_printf(text, verb == 'x' ? "%02x" : "%02X", (guchar)*at);
	else if (is_real && (verb == 'f' || verb == 'e'))
		(verb == 'f' ? append_fixed : append_scientific)(text, value->real, precision);
	else
		return false;
	return true;
}

static const struct cel_value *format(const struct cel_call *call)
{
	g_autoptr(GString) text = g_string_new(NULL);
	guint used = 0;
	for (const char *at = call->a->text; *at && *BUDGET >= 0; at++) {
		if (*at != '%' || *++at == '%') {
			g_string_append_len(text, at, 1);
			continue;
		}
		long precision = DEFAULT_PRECISION;
		if (*at == '.' && g_ascii_isdigit(at[1]))
			precision = strtol(at + 1, (char **)&at, 10);
		if (precision > MAX_PRECISION || !*at || !strchr("sdfebxXo", *at))
			return CALL_FAIL(
				"the format has something other than %%s, %%d, %%f, %%.2f, "
				"%%e, %%b, %%o, %%x, %%X and %%%%");
		const struct cel_value *value = array_item_or_null(call->b->items, used++);
		if (!value)
			return CALL_FAIL("the format needs more values");
		gsize before = text->len;
		if (!append_value(call, text, *at, (int)precision, value))
			return CALL_FAIL("%%%c cannot write this %s", *at,
					 cel_type_name(value->type));
		call_pay(call, 1 + (int64_t)(text->len - before));
	}
	return cel_text(ARENA, CEL_STRING, text->str);
}

const struct function format_functions[] = {
	{"format", true, {CEL_STRING, CEL_LIST}, CEL_STRING, format, 0},
	{0},
};
