/* The methods of strings. Positions count characters, not bytes. */
#include <string.h>

#include "base/each.h"
#include "device/cel/functions.h"

static const struct cel_value *starts_with(const struct cel_call *call)
{
	return cel_bool(g_str_has_prefix(call->a->text, call->b->text));
}

static const struct cel_value *ends_with(const struct cel_call *call)
{
	return cel_bool(g_str_has_suffix(call->a->text, call->b->text));
}

static const struct cel_value *contains(const struct cel_call *call)
{
	return cel_bool(strstr(call->a->text, call->b->text));
}

static const struct cel_value *change_case(const struct cel_call *call)
{
	return call_string(call,
			   (call->variant ? g_ascii_strup : g_ascii_strdown)(call->a->text, -1));
}

static int64_t length_of(const struct cel_value *string)
{
	return g_utf8_strlen(string->text, -1);
}

static const struct cel_value *cut(const struct cel_call *call, int64_t start, int64_t end)
{
	if (start < 0 || start > end || end > length_of(call->a))
		return CALL_FAIL("the position is outside the string, or the range is backwards");
	return call_string(call, g_utf8_substring(call->a->text, start, end));
}

static const struct cel_value *substring(const struct cel_call *call)
{
	return cut(call, call->b->integer, call->c ? call->c->integer : length_of(call->a));
}

static const struct cel_value *char_at(const struct cel_call *call)
{
	int64_t at = call->b->integer;
	return cut(call, at, at < length_of(call->a) ? at + 1 : at);
}

/* The variant says whether to search backwards. */
static const struct cel_value *index_of(const struct cel_call *call)
{
	const char *text = call->a->text;
	const char *wanted = call->b->text;
	int64_t length = length_of(call->a);
	if (!*wanted)
		return call->c ?: cel_int(ARENA, call->variant ? length : 0);
	int64_t from = call->c ? call->c->integer : call->variant ? MAX(length - 1, 0) : 0;
	if (from < 0)
		return CALL_FAIL("the position is negative");
	if (from >= length)
		return cel_int(ARENA, -1);

	const char *start = g_utf8_offset_to_pointer(text, from);
	const char *found = NULL;
	if (!call->variant)
		found = strstr(start, wanted);
	else if (call_pay(call, length * (int64_t)strlen(wanted) / TEXT_BYTES_PER_UNIT))
		found = g_strrstr_len(text, start - text + (gssize)strlen(wanted), wanted);
	return cel_int(ARENA, found ? g_utf8_pointer_to_offset(text, found) : -1);
}

/* A limit that is absent or negative is none. */
static int64_t limit_of(const struct cel_value *limit)
{
	return limit && limit->integer >= 0 ? limit->integer : INT64_MAX;
}

/* An empty string is found before each character, and at the end. */
static const struct cel_value *replace(const struct cel_call *call)
{
	const char *old = call->b->text;
	const char *rest = call->a->text;
	int64_t cost = 1 + (int64_t)strlen(call->c->text) / TEXT_BYTES_PER_UNIT;
	GString *text = g_string_new(NULL);
	for (int64_t done = 0; done < limit_of(call->d) && call_pay(call, cost); done++) {
		const char *found = *old || done == 0 ? strstr(rest, old)
				    : *rest           ? g_utf8_next_char(rest)
						      : NULL;
		if (!found)
			break;
		g_string_append(g_string_append_len(text, rest, found - rest), call->c->text);
		rest = found + strlen(old);
	}
	return call_string(call, g_string_free(g_string_append(text, rest), false));
}

/* An empty separator gives the characters. */
static const struct cel_value *split(const struct cel_call *call)
{
	const char *separator = call->b->text;
	const char *rest = call->a->text;
	struct cel_value *list = cel_collection(ARENA, CEL_LIST);
	for (int64_t left = limit_of(call->c); left > 0 && (*separator || *rest) && *BUDGET >= 0;
	     left--) {
		const char *end = left == 1    ? NULL
				  : *separator ? strstr(rest, separator)
					       : g_utf8_next_char(rest);
		cel_list_add(list, call_string(call, end ? g_strndup(rest, (gsize)(end - rest))
							 : g_strdup(rest)));
		if (!end)
			break;
		rest = end + strlen(separator);
	}
	return list;
}

static const struct cel_value *join(const struct cel_call *call)
{
	g_autoptr(GString) text = g_string_new(NULL);
	ARRAY_FOR_EACH_AT(const struct cel_value, item, index, call->a->items) {
		if (item->type != CEL_STRING)
			return CALL_FAIL("only strings can be joined, and an item is of type %s",
					 cel_type_name(item->type));
		gsize before = text->len;
		g_string_append(text, index > 0 && call->b ? call->b->text : "");
		g_string_append(text, item->text);
		if (!call_pay(call, 1 + (int64_t)(text->len - before) / TEXT_BYTES_PER_UNIT))
			break;
	}
	return cel_text(ARENA, CEL_STRING, text->str);
}

static bool is_space_at(const char *at)
{
	gunichar c = g_utf8_get_char(at);
	return g_unichar_isspace(c) || c == '\v' || c == 0x85;
}

static const struct cel_value *trim(const struct cel_call *call)
{
	const char *start = call->a->text;
	const char *end = start + strlen(start);
	while (start < end && is_space_at(start))
		start = g_utf8_next_char(start);
	while (start < end && is_space_at(g_utf8_prev_char(end)))
		end = g_utf8_prev_char(end);
	return call_string(call, g_strndup(start, (gsize)(end - start)));
}

char *string_quote(const char *plain)
{
	static const char meant[] = "\a\b\f\n\r\t\v\\\"";
	static const char written[] = "abfnrtv\\\"";
	GString *text = g_string_new("\"");
	for (const char *at = plain; *at; at++) {
		const char *special = strchr(meant, *at);
		if (special)
			g_string_append_c(text, '\\');
		g_string_append_len(text, special ? &written[special - meant] : at, 1);
	}
	return g_string_free(g_string_append(text, "\""), false);
}

static const struct cel_value *quote(const struct cel_call *call)
{
	return call_string(call, string_quote(call->a->text));
}

/* clang-format off */
const struct function string_functions[] = {
	{"startsWith", true, {CEL_STRING, CEL_STRING}, CEL_BOOL, starts_with, 0},
	{"endsWith", true, {CEL_STRING, CEL_STRING}, CEL_BOOL, ends_with, 0},
	{"contains", true, {CEL_STRING, CEL_STRING}, CEL_BOOL, contains, 0},
	{"lowerAscii", true, {CEL_STRING}, CEL_STRING, change_case, false},
	{"upperAscii", true, {CEL_STRING}, CEL_STRING, change_case, true},
	{"substring", true, {CEL_STRING, CEL_INT}, CEL_STRING, substring, 0},
	{"substring", true, {CEL_STRING, CEL_INT, CEL_INT}, CEL_STRING, substring, 0},
	{"charAt", true, {CEL_STRING, CEL_INT}, CEL_STRING, char_at, 0},
	{"indexOf", true, {CEL_STRING, CEL_STRING}, CEL_INT, index_of, false},
	{"indexOf", true, {CEL_STRING, CEL_STRING, CEL_INT}, CEL_INT, index_of, false},
	{"lastIndexOf", true, {CEL_STRING, CEL_STRING}, CEL_INT, index_of, true},
	{"lastIndexOf", true, {CEL_STRING, CEL_STRING, CEL_INT}, CEL_INT, index_of, true},
	{"replace", true, {CEL_STRING, CEL_STRING, CEL_STRING}, CEL_STRING, replace, 0},
	{"replace", true, {CEL_STRING, CEL_STRING, CEL_STRING, CEL_INT}, CEL_STRING, replace, 0},
	{"split", true, {CEL_STRING, CEL_STRING}, CEL_LIST, split, 0},
	{"split", true, {CEL_STRING, CEL_STRING, CEL_INT}, CEL_LIST, split, 0},
	{"join", true, {CEL_LIST}, CEL_STRING, join, 0},
	{"join", true, {CEL_LIST, CEL_STRING}, CEL_STRING, join, 0},
	{"trim", true, {CEL_STRING}, CEL_STRING, trim, 0},
	{"strings.quote", false, {CEL_STRING}, CEL_STRING, quote, 0},
	{0},
};
/* clang-format on */
