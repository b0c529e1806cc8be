/* The functions of quantities and versions. Those that compare are in core.c. */
#include <string.h>

#include "device/cel/functions.h"
#include "device/cel/semver.h"

/* For this and to_semver the variant asks only whether it could be done. */
static const struct cel_value *to_quantity(const struct cel_call *call)
{
	quantity_t quantity;
	struct quantity_form form;
	bool valid = quantity_parse_form(call->a->text, &quantity, &form);
	if (call->variant)
		return cel_bool(valid);
	return valid ? cel_quantity(ARENA, quantity, form)
		     : call_fail_not_a(call, "a quantity, such as '4Gi'");
}

static struct quantity_form form_of_sum(const struct cel_value *a, const struct cel_value *b)
{
	int power = b->quantity == 0   ? a->form.power
		    : a->quantity == 0 ? b->form.power
				       : MIN(a->form.power, b->form.power);
	return (struct quantity_form){a->form.is_long || b->form.is_long, power};
}

static const struct cel_value *add_to_quantity(const struct cel_call *call)
{
	const struct cel_value *other = call->b;
	if (other->type == CEL_INT)
		other = cel_quantity(ARENA, (quantity_t)other->integer * QUANTITY_ONE,
				     (struct quantity_form){0});
	quantity_t sum = call->a->quantity + call->variant * other->quantity;
	return ABS(sum) <= QUANTITY_LIMIT ? cel_quantity(ARENA, sum, form_of_sum(call->a, other))
					  : CALL_FAIL("the quantity overflows");
}

static const struct cel_value *sign_of(const struct cel_call *call)
{
	return cel_int(ARENA, (call->a->quantity > 0) - (call->a->quantity < 0));
}

static const struct cel_value *is_integer(const struct cel_call *call)
{
	quantity_t whole = call->a->quantity / QUANTITY_ONE;
	return cel_bool(!call->a->form.is_long && call->a->form.power >= 0 &&
			whole == (int64_t)whole);
}

static const struct cel_value *as_integer(const struct cel_call *call)
{
	return is_integer(call)->boolean
		       ? cel_int(ARENA, (int64_t)(call->a->quantity / QUANTITY_ONE))
		       : CALL_FAIL("the quantity is not written as an integer; try "
				   "asApproximateFloat()");
}

static const struct cel_value *as_float(const struct cel_call *call)
{
	return cel_double(ARENA, (double)call->a->quantity / QUANTITY_ONE);
}

static const struct cel_value *version_number(const struct cel_call *call)
{
	return cel_int(ARENA, semver_number(call->a->text, (enum semver_part)call->variant));
}

/* Drops a leading "v" and leading zeros, and adds a minor or patch number that is missing. */
static char *normalize_version(const char *text)
{
	g_auto(GStrv) parts = g_strsplit(text + (*text == 'v'), ".", SEMVER_PARTS);
	guint count = g_strv_length(parts);
	GString *version = g_string_new(NULL);
	for (guint i = 0; i < count; i++) {
		bool is_long = strlen(parts[i]) > 1;
		const char *part = parts[i] + (is_long ? strspn(parts[i], "0") : 0);
		g_string_append_printf(version, "%s%s%s", i > 0 ? "." : "",
				       is_long && !g_ascii_isdigit(*part) ? "0" : "", part);
	}
	for (; count < SEMVER_PARTS && !strpbrk(text, "+-"); count++)
		g_string_append(version, ".0");
	return g_string_free(version, false);
}

static const struct cel_value *to_semver(const struct cel_call *call)
{
	g_autofree char *text = call->b && call->b->boolean ? normalize_version(call->a->text)
							    : g_strdup(call->a->text);
	bool valid = semver_is_valid(text);
	if (call->variant)
		return cel_bool(valid);
	return valid ? cel_text(ARENA, CEL_SEMVER, text)
		     : call_fail_not_a(call, "a version, such as '1.2.0'");
}

/* clang-format off */
const struct function amount_functions[] = {
	{"quantity", false, {CEL_STRING}, CEL_QUANTITY, to_quantity, false},
	{"isQuantity", false, {CEL_STRING}, CEL_BOOL, to_quantity, true},
	{"add", true, {CEL_QUANTITY, CEL_QUANTITY | CEL_INT}, CEL_QUANTITY, add_to_quantity, 1},
	{"sub", true, {CEL_QUANTITY, CEL_QUANTITY | CEL_INT}, CEL_QUANTITY, add_to_quantity, -1},
	{"sign", true, {CEL_QUANTITY}, CEL_INT, sign_of, 0},
	{"sign", false, {CEL_QUANTITY}, CEL_INT, sign_of, 0},
	{"isInteger", true, {CEL_QUANTITY}, CEL_BOOL, is_integer, 0},
	{"asInteger", true, {CEL_QUANTITY}, CEL_INT, as_integer, 0},
	{"asApproximateFloat", true, {CEL_QUANTITY}, CEL_DOUBLE, as_float, 0},
	{"semver", false, {CEL_STRING}, CEL_SEMVER, to_semver, false},
	{"isSemver", false, {CEL_STRING}, CEL_BOOL, to_semver, true},
	{"semver", false, {CEL_STRING, CEL_BOOL}, CEL_SEMVER, to_semver, false},
	{"isSemver", false, {CEL_STRING, CEL_BOOL}, CEL_BOOL, to_semver, true},
	{"major", true, {CEL_SEMVER}, CEL_INT, version_number, SEMVER_MAJOR},
	{"minor", true, {CEL_SEMVER}, CEL_INT, version_number, SEMVER_MINOR},
	{"patch", true, {CEL_SEMVER}, CEL_INT, version_number, SEMVER_PATCH},
	{0},
};
/* clang-format on */
