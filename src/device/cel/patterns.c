/* Regular expressions. Kubernetes has RE2, and GLib has PCRE, so there are two things to bridge.
 *
 * In RE2 the classes \d, \s, \w and [:alpha:], and the boundary \b, know only ASCII. GLib always
 * gives them their Unicode meaning, so they are written out before a pattern is compiled.
 *
 * RE2 never backtracks. Nor does g_regex_match_all, which serves to say whether there is a match.
 * But it finds the longest one, where RE2 finds that of the first alternative. So `find` uses the
 * matcher that backtracks, under a limit. */
#include <string.h>

#include "base/text.h"
#include "device/cel/functions.h"

#define COMPILE_COST 1000
/* For each position at which a match might start. */
#define FIND_MAX_STEPS 2048
#define FIND_STEPS_PER_UNIT 32

#define WORD "[0-9A-Z_a-z]"
#define BOUNDARY "(?:(?<=" WORD ")(?!" WORD ")|(?<!" WORD ")(?=" WORD "))"
#define NO_BOUNDARY "(?:(?<=" WORD ")(?=" WORD ")|(?<!" WORD ")(?!" WORD "))"

/* Ranges are pairs of first and last character, in order. 1 stands for 0, which no string has. */
static const struct ascii_class {
	const char *name;
	const char *ranges;
} classes[] = {
	{"d", "09"},           {"s", "\t\n\f\r  "},
	{"w", "09AZ__az"},     {"alnum", "09AZaz"},
	{"alpha", "AZaz"},     {"ascii", "\x01\x7f"},
	{"blank", "\t\t  "},   {"cntrl", "\x01\x1f\x7f\x7f"},
	{"digit", "09"},       {"graph", "!~"},
	{"lower", "az"},       {"print", " ~"},
	{"punct", "!/:@[`{~"}, {"space", "\t\r  "},
	{"upper", "AZ"},       {"word", "09AZ__az"},
	{"xdigit", "09AFaf"},  {0},
};

static const char *ranges_of(const char *name, size_t length)
{
	for (const struct ascii_class *class = classes; class->name; class ++)
		if (strlen(class->name) == length && strncmp(class->name, name, length) == 0)
			return class->ranges;
	return NULL;
}

/* As they are written between brackets. */
static void append_ranges(GString *text, const char *ranges, bool negated)
{
	int next = 0;
	for (; *ranges; next = ranges[1] + 1, ranges += 2)
		g_string_append_printf(text, "\\x%02x-\\x%02x", negated ? next : ranges[0],
				       negated ? ranges[0] - 1 : ranges[1]);
	if (negated)
		g_string_append_printf(text, "\\x%02x-\\x{10ffff}", next);
}

/* Each of these two appends what `at` points to, and returns what follows that. */
static const char *translate_escape(GString *text, const char *at, bool in_brackets)
{
	char letter = g_ascii_tolower(at[1]);
	const char *ranges = ranges_of(&letter, 1);
	const char *end = at + 2;
	if (ranges && in_brackets) {
		append_ranges(text, ranges, at[1] != letter);
	} else if (ranges) {
		append_ranges(g_string_append(text, at[1] != letter ? "[^" : "["), ranges, false);
		g_string_append(text, "]");
	} else if (letter == 'b' && !in_brackets) {
		g_string_append(text, at[1] == 'b' ? BOUNDARY : NO_BOUNDARY);
	} else if (at[1] == 'v') {
		g_string_append(text, "\\x0b");
	} else {
		if (at[1] == 'Q')
			end = strstr(at, "\\E") ?: at + strlen(at);
		g_string_append_len(text, at, end - at);
	}
	return end;
}

static const char *translate_named_class(GString *text, const char *at)
{
	bool negated = at[2] == '^';
	const char *name = at + 2 + negated;
	size_t length = strspn(name, G_CSET_a_2_z);
	const char *ranges = g_str_has_prefix(name + length, ":]") ? ranges_of(name, length) : NULL;
	if (!ranges) {
		g_string_append_len(text, at, 1);
		return at + 1;
	}
	append_ranges(text, ranges, negated);
	return name + length + 2;
}

static char *translate(const char *pattern)
{
	GString *text = g_string_new(NULL);
	const char *first_member = NULL; /* while between brackets; "]" is plain there */
	for (const char *at = pattern; *at;) {
		if (at[0] == '\\' && at[1]) {
			at = translate_escape(text, at, first_member);
		} else if (first_member && at[0] == '[' && at[1] == ':') {
			at = translate_named_class(text, at);
		} else {
			if (*at == '[' && !first_member)
				first_member = at + 1 + (at[1] == '^');
			else if (*at == ']' && at != first_member)
				first_member = NULL;
			g_string_append_len(text, at++, 1);
		}
	}
	return g_string_free(text, false);
}

static GRegex *compile(const char *prefix, const char *pattern, GError **error)
{
	g_autofree char *text = g_strconcat(prefix, pattern, NULL);
	return g_regex_new(text, G_REGEX_DOLLAR_ENDONLY | G_REGEX_NEWLINE_LF, 0, error);
}

/* Its message should quote the pattern as the user wrote it. */
static const struct cel_value *fail_pattern(const struct cel_call *call, const GError *error)
{
	g_autoptr(GError) original = NULL;
	g_autoptr(GRegex) regex = compile("", call->b->text, &original);
	g_autofree char *reason = text_shorten((regex ? error : original)->message, 200);
	return CALL_FAIL("bad regular expression: %s", reason);
}

static const struct cel_value *matches(const struct cel_call *call)
{
	g_autofree char *pattern = translate(call->b->text);
	int64_t length = (int64_t)strlen(call->a->text);
	int64_t pattern_length = (int64_t)strlen(call->b->text);
	if (!call_pay(call, COMPILE_COST + (int64_t)strlen(pattern) / TEXT_BYTES_PER_UNIT +
				    length * (length + pattern_length) / TEXT_BYTES_PER_UNIT))
		return cel_bool(false);

	g_autoptr(GError) error = NULL;
	g_autoptr(GRegex) regex = compile("", pattern, &error);
	if (regex && g_regex_get_max_backref(regex) > 0)
		return CALL_FAIL("a regular expression cannot have back-references");
	bool found = regex && g_regex_match_all_full(regex, call->a->text, -1, 0, 0, NULL, &error);
	return error ? fail_pattern(call, error) : cel_bool(found);
}

/* As in Go, an empty match straight after another does not count. */
static bool add_matches(const struct cel_call *call, const GRegex *regex, int64_t limit,
			struct cel_value *list, GError **error)
{
	const char *text = call->a->text;
	int length = (int)strlen(text);
	int previous_end = -1;
	for (int from = 0; from <= length && list->items->len < limit;) {
		g_autoptr(GMatchInfo) match = NULL;
		int start, end;
		if (!g_regex_match_full(regex, text, length, from, 0, &match, error))
			return !*error;
		if (!g_match_info_fetch_pos(match, 0, &start, &end) || start > end)
			break;
		if (end != previous_end)
			cel_list_add(list, call_string(call, g_strndup(text + start,
								       (gsize)(end - start))));
		previous_end = end;
		from = end > start ? end : (int)(g_utf8_next_char(text + end) - text);
	}
	return true;
}

/* The variant says whether to give a list of all. */
static const struct cel_value *find(const struct cel_call *call)
{
	const struct cel_value *any = matches(call);
	if (any->type == CEL_ERROR)
		return any;

	struct cel_value *list = cel_collection(ARENA, CEL_LIST);
	int64_t limit = !call->variant                     ? 1
			: call->c && call->c->integer >= 0 ? call->c->integer
							   : INT64_MAX;
	int64_t steps = ((int64_t)strlen(call->a->text) + 1) * FIND_MAX_STEPS;
	if (any->boolean && call_pay(call, COMPILE_COST + steps / FIND_STEPS_PER_UNIT)) {
		g_autoptr(GError) error = NULL;
		g_autofree char *pattern = translate(call->b->text);
		/* The empty group keeps the pattern from setting a limit of its own. */
		g_autoptr(GRegex) regex = compile(
			"(*LIMIT_MATCH=" G_STRINGIFY(FIND_MAX_STEPS) ")(?:)", pattern, &error);
		if (!regex || !add_matches(call, regex, limit, list, &error))
			return fail_pattern(call, error);
	}
	if (call->variant)
		return list;
	return list->items->len > 0 ? list->items->pdata[0] : cel_text(ARENA, CEL_STRING, "");
}

/* clang-format off */
const struct function pattern_functions[] = {
	{"matches", true, {CEL_STRING, CEL_STRING}, CEL_BOOL, matches, 0},
	{"matches", false, {CEL_STRING, CEL_STRING}, CEL_BOOL, matches, 0},
	{"find", true, {CEL_STRING, CEL_STRING}, CEL_STRING, find, false},
	{"findAll", true, {CEL_STRING, CEL_STRING}, CEL_LIST, find, true},
	{"findAll", true, {CEL_STRING, CEL_STRING, CEL_INT}, CEL_LIST, find, true},
	{0},
};
/* clang-format on */
