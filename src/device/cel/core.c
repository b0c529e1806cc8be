/* The operators, conversions and optionals. */
#include <math.h>

#include "base/each.h"
#include "base/text.h"
#include "device/cel/functions.h"

enum {
	LESS = 1,
	SAME = 2,
	MORE = 4,
};

static const struct cel_value *logical_not(const struct cel_call *call)
{
	return cel_bool(!call->a->boolean);
}

/* In Kubernetes a quantity or a version on the left of == takes only its own type. */
static const struct cel_value *equals(const struct cel_call *call)
{
	unsigned int types[FUNCTION_MAX_ARGUMENTS] = {call->a->type, call->b->type};
	if (call->variant && (types[0] & (CEL_QUANTITY | CEL_SEMVER)) && types[0] != types[1]) {
		g_autofree char *message = function_describe_mismatch(call->node, types);
		return CALL_FAIL("%s", message);
	}
	return cel_bool(cel_equal(call->a, call->b, BUDGET) == call->variant);
}

static const struct cel_value *is_ordered(const struct cel_call *call)
{
	return cel_bool(call->variant & (1 << (cel_compare(call->a, call->b) + 1)));
}

static const struct cel_value *compare_to(const struct cel_call *call)
{
	return cel_int(ARENA, cel_compare(call->a, call->b));
}

static const struct cel_value *is_in(const struct cel_call *call)
{
	return cel_bool(cel_position(call->b->keys ?: call->b->items, call->a, BUDGET) >= 0);
}

static const struct cel_value *integer_arithmetic(const struct cel_call *call)
{
	quantity_t a = call->b ? call->a->integer : 0;
	quantity_t b = call->b ? call->b->integer : call->a->integer;
	int symbol = call->variant;
	if ((symbol == '/' || symbol == '%') && b == 0)
		return CALL_FAIL("division by zero");

	quantity_t result = symbol == '+'   ? a + b
			    : symbol == '-' ? a - b
			    : symbol == '*' ? a * b
			    : symbol == '/' ? a / b
					    : a % b;
	return result == (int64_t)result ? cel_int(ARENA, (int64_t)result)
					 : CALL_FAIL("the integer overflows");
}

static const struct cel_value *double_arithmetic(const struct cel_call *call)
{
	double a = call->b ? call->a->real : 0;
	double b = call->b ? call->b->real : call->a->real;
	int symbol = call->variant;
	double result = symbol == '+'   ? a + b
			: symbol == '-' ? a - b
			: symbol == '*' ? a * b
					: a / b;
	return isnan(result) ? CALL_FAIL("the result is not a number") : cel_double(ARENA, result);
}

static const struct cel_value *join_strings(const struct cel_call *call)
{
	return call_string(call, g_strconcat(call->a->text, call->b->text, NULL));
}

static const struct cel_value *join_lists(const struct cel_call *call)
{
	struct cel_value *list = cel_collection(ARENA, CEL_LIST);
	g_ptr_array_extend(list->items, call->a->items, NULL, NULL);
	g_ptr_array_extend(list->items, call->b->items, NULL, NULL);
	call->machine->budget -= list->items->len;
	return list;
}

static const struct cel_value *size_of(const struct cel_call *call)
{
	return cel_int(ARENA,
		       call->a->items ? call->a->items->len : g_utf8_strlen(call->a->text, -1));
}

static const struct cel_value *to_int(const struct cel_call *call)
{
	gint64 integer;
	if (call->a->type == CEL_INT)
		return call->a;
	if (call->a->type == CEL_DOUBLE)
		return fabs(call->a->real) < 0x1p63 ? cel_int(ARENA, (int64_t)call->a->real)
						    : CALL_FAIL("the integer overflows");
	return g_ascii_string_to_signed(call->a->text, 10, INT64_MIN, INT64_MAX, &integer, NULL)
		       ? cel_int(ARENA, integer)
		       : call_fail_not_a(call, "an integer");
}

static const struct cel_value *to_double(const struct cel_call *call)
{
	if (call->a->type != CEL_STRING)
		return call->a->type == CEL_INT ? cel_double(ARENA, (double)call->a->integer)
						: call->a;
	const char *text = call->a->text;
	char *end;
	double value = g_ascii_strtod(text, &end);
	bool valid = *text && !*end && !g_ascii_isspace(*text) && isfinite(value);
	return valid ? cel_double(ARENA, value) : call_fail_not_a(call, "a number");
}

static const struct cel_value *to_string(const struct cel_call *call)
{
	if (call->a->type == CEL_INT)
		return call_string(call, g_strdup_printf("%" G_GINT64_FORMAT, call->a->integer));
	if (call->a->type == CEL_DOUBLE)
		return call_pay(call, DOUBLE_FORMAT_COST)
			       ? call_string(call, double_format(call->a->real))
			       : call->a;
	if (call->a->type == CEL_BOOL)
		return cel_text(ARENA, CEL_STRING, call->a->boolean ? "true" : "false");
	return call->a;
}

static const struct cel_value *to_bool(const struct cel_call *call)
{
	if (call->a->type == CEL_BOOL)
		return call->a;
	if (strv_contains((char *[]){"1", "t", "T", "true", "True", "TRUE", NULL}, call->a->text))
		return cel_bool(true);
	if (strv_contains((char *[]){"0", "f", "F", "false", "False", "FALSE", NULL},
			  call->a->text))
		return cel_bool(false);
	return call_fail_not_a(call, "true or false");
}

static const struct cel_value *first_argument(const struct cel_call *call)
{
	return call->a;
}

static bool is_zero(const struct cel_value *value)
{
	switch (value->type) {
	case CEL_BOOL:
		return !value->boolean;
	case CEL_INT:
		return value->integer == 0;
	case CEL_DOUBLE:
		return value->real == 0;
	case CEL_STRING:
		return !*value->text;
	default:
		return value->items && value->items->len == 0;
	}
}

/* The variant says whether a zero value counts as none. */
static const struct cel_value *to_optional(const struct cel_call *call)
{
	return cel_optional(ARENA, call->variant && is_zero(call->a) ? NULL : call->a);
}

static const struct cel_value *has_value(const struct cel_call *call)
{
	return cel_bool(call->a->content);
}

static const struct cel_value *content_of(const struct cel_call *call)
{
	return call->a->content ?: call->b ?: CALL_FAIL("the optional has no value");
}

static const struct cel_value *first_with_value(const struct cel_call *call)
{
	return call->a->content ? call->a : call->b;
}

static const struct cel_value *contents_of(const struct cel_call *call)
{
	struct cel_value *list = cel_collection(ARENA, CEL_LIST);
	call_pay(call, call->a->items->len);
	ARRAY_FOR_EACH(const struct cel_value, item, call->a->items) {
		if (item->type != CEL_OPTIONAL)
			return CALL_FAIL("an item is of type %s, not optional",
					 cel_type_name(item->type));
		if (item->content)
			cel_list_add(list, item->content);
	}
	return list;
}

/* clang-format off */
#define ORDERING(name, variant) \
	{name, false, {CEL_NUMBER, CEL_NUMBER}, CEL_BOOL, is_ordered, variant}, \
	{name, false, {CEL_STRING, CEL_STRING}, CEL_BOOL, is_ordered, variant}, \
	{name, false, {CEL_BOOL, CEL_BOOL}, CEL_BOOL, is_ordered, variant}
#define ARITHMETIC(name, variant) \
	{name, false, {CEL_INT, CEL_INT}, CEL_INT, integer_arithmetic, variant}, \
	{name, false, {CEL_DOUBLE, CEL_DOUBLE}, CEL_DOUBLE, double_arithmetic, variant}
#define COMPARISON(name, result, apply, variant) \
	{name, true, {CEL_QUANTITY, CEL_QUANTITY}, result, apply, variant}, \
	{name, true, {CEL_SEMVER, CEL_SEMVER}, result, apply, variant}

const struct function core_functions[] = {
	{"!", false, {CEL_BOOL}, CEL_BOOL, logical_not, 0},
	{"==", false, {CEL_ANY, CEL_ANY}, CEL_BOOL, equals, true},
	{"!=", false, {CEL_ANY, CEL_ANY}, CEL_BOOL, equals, false},
	ORDERING("<", LESS),
	ORDERING("<=", LESS | SAME),
	ORDERING(">", MORE),
	ORDERING(">=", MORE | SAME),
	{"in", false, {CEL_ANY, CEL_LIST | CEL_MAP}, CEL_BOOL, is_in, 0},
	ARITHMETIC("+", '+'),
	{"+", false, {CEL_STRING, CEL_STRING}, CEL_STRING, join_strings, 0},
	{"+", false, {CEL_LIST, CEL_LIST}, CEL_LIST, join_lists, 0},
	ARITHMETIC("-", '-'),
	{"-", false, {CEL_INT}, CEL_INT, integer_arithmetic, '-'},
	{"-", false, {CEL_DOUBLE}, CEL_DOUBLE, double_arithmetic, '-'},
	ARITHMETIC("*", '*'),
	ARITHMETIC("/", '/'),
	{"%", false, {CEL_INT, CEL_INT}, CEL_INT, integer_arithmetic, '%'},

	COMPARISON("compareTo", CEL_INT, compare_to, 0),
	COMPARISON("isLessThan", CEL_BOOL, is_ordered, LESS),
	COMPARISON("isGreaterThan", CEL_BOOL, is_ordered, MORE),
	{"size", false, {CEL_STRING | CEL_LIST | CEL_MAP}, CEL_INT, size_of, 0},
	{"size", true, {CEL_STRING | CEL_LIST | CEL_MAP}, CEL_INT, size_of, 0},

	{"int", false, {CEL_NUMBER | CEL_STRING}, CEL_INT, to_int, 0},
	{"double", false, {CEL_NUMBER | CEL_STRING}, CEL_DOUBLE, to_double, 0},
	{"string", false, {CEL_ORDERED}, CEL_STRING, to_string, 0},
	{"bool", false, {CEL_BOOL | CEL_STRING}, CEL_BOOL, to_bool, 0},
	{"dyn", false, {CEL_ANY}, CEL_ANY, first_argument, 0},

	{"optional.none", false, {0}, CEL_OPTIONAL, to_optional, false},
	{"optional.of", false, {CEL_ANY}, CEL_OPTIONAL, to_optional, false},
	{"optional.ofNonZeroValue", false, {CEL_ANY}, CEL_OPTIONAL, to_optional, true},
	{"optional.unwrap", false, {CEL_LIST}, CEL_LIST, contents_of, 0},
	{"unwrapOpt", true, {CEL_LIST}, CEL_LIST, contents_of, 0},
	{"hasValue", true, {CEL_OPTIONAL}, CEL_BOOL, has_value, 0},
	{"value", true, {CEL_OPTIONAL}, CEL_ANY, content_of, 0},
	{"orValue", true, {CEL_OPTIONAL, CEL_ANY}, CEL_ANY, content_of, 0},
	{"or", true, {CEL_OPTIONAL, CEL_OPTIONAL}, CEL_OPTIONAL, first_with_value, 0},
	{0},
};
/* clang-format on */
