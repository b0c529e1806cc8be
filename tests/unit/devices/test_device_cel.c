#include "support/testing.h"

#include "base/each.h"
#include "base/json.h"
#include "device/allocate/selector_view.h"
#include "device/cel/cel.h"
#include "device/cel/semver.h"

#define A "device.attributes['gpu.test']"
#define MEMORY "device.capacity['gpu.test'].memory"

static const char device_text[] =
	"{\"attributes\": {\"index\": {\"int\": 0}, \"model\": {\"string\": \"A100 80GB\"},"
	" \"ecc\": {\"bool\": false}, \"fw\": {\"version\": \"1.10.2-rc.1\"},"
	" \"links\": {\"ints\": [1, 2]}, \"bad\": {\"version\": \"one\"},"
	" \"resource.kubernetes.io/pcieRoot\": {\"string\": \"pci0000:00\"}},"
	" \"capacity\": {\"memory\": {\"value\": \"80Gi\"}}}";

/* "true", "false", or the message after "compile: " or "run: ". */
static char *outcome_of(const char *text)
{
	g_autoptr(GError) error = NULL;
	struct cel_program *program = cel_compile(text, &error);
	if (!program)
		return g_strconcat("compile: ", error->message, NULL);

	json_auto_t *json = json_parse(device_text, strlen(device_text), NULL);
	struct cel_arena *arena = cel_arena_new();
	g_autoptr(GHashTable) attributes = NULL;
	bool matches;
	cel_evaluate(program, selector_view_new(arena, "gpu.test", json, &attributes), &matches,
		     &(int64_t){0}, &error);
	cel_arena_free(arena);
	cel_program_free(program);
	return error ? g_strconcat("run: ", error->message, NULL)
		     : g_strdup(matches ? "true" : "false");
}

static void expect(const char *text, const char *beginning)
{
	g_autofree char *outcome = outcome_of(text);
	if (!g_str_has_prefix(outcome, beginning))
		fail_msg("%.200s\n  gave:     %s\n  expected: %s", text, outcome, beginning);
}

/* Each must hold, and its negation must not. */
#define expect_true(...) expect_all_true((const char *const[]){__VA_ARGS__, NULL})
static void expect_all_true(const char *const *texts)
{
	STRV_FOR_EACH(text, texts) {
		g_autofree char *negation = g_strdup_printf("!(%s\n)", text);
		expect(text, "true");
		expect(negation, "false");
	}
}

static void attributes_are_found_under_their_domain(void **state)
{
	expect_true("device.driver == 'gpu.test'", "device.driver != \"other\"", A ".index == 0",
		    "!" A ".ecc", A "['model'] == 'A100 80GB'", "!device.allowMultipleAllocations",
		    "device.attributes['resource.kubernetes.io'].pcieRoot == 'pci0000:00'",
		    "has(" A ".model) && !has(" A ".colour) && !has(" A ".bad)",
		    "'model' in " A " && !('pcieRoot' in " A ")",
		    "size(device.attributes['other.test']) == 0 && !('other.test' in "
		    "device.attributes)",
		    A ".?colour.orValue('red') == 'red' && " A ".?index.hasValue()",
		    A ".links.includes(2) && !" A ".links.includes(3) && " A ".index.includes(0)");
}

static void operators_have_their_precedence(void **state)
{
	expect_true("1 + 2 * 3 == 7", "10 - 3 - 2 == 5", "-7 / 2 == -3 && -7 % 2 == -1",
		    "true || false && false", "!(false ? true : false ? true : false)",
		    "1 < 2 && 2 <= 2 && 3 > 2 && 2 >= 2 && !(2 < 2) && !(2 > 2) && !(1 >= 2)",
		    "'a' < 'b' && false < true", "1 == 1.0 && 2.5e0 > 2 && 1.0 / 4.0 == .25",
		    "0x1F == 31", "2 in [1, 2,] && !(3 in [1, 2]) && !(1 in [])",
		    "[1, [2]] + [3] == [1, [2], 3]", "{'a': 1, 'b': 2} == {'b': 2, 'a': 1}",
		    "[4, 5][1] == 5 // a comment", "int('12') == 12 && string(12) + 'x' == '12x'");
}

static void strings_have_their_methods(void **state)
{
	expect_true(A ".model.startsWith('A100') && !" A ".model.startsWith('80')",
		    A ".model.endsWith('GB') && !" A ".model.endsWith('A')",
		    A ".model.contains('0 8') && !" A ".model.contains('H')",
		    A ".model.lowerAscii().matches('^.*a100.*$') && !'b'.matches('a')",
		    "'a1'.matches(r'^a\\d$') && !'a\\n'.matches('^a$') && 'A'.matches('(?i)a')",
		    "size('h\\u00e9') == 2 && 'ab'.size() == 2",
		    "'\\x41\\101\\'' == \"\"\"AA'\"\"\"");
}

static void quantities_compare_by_value(void **state)
{
	expect_true(MEMORY ".compareTo(quantity('4Gi')) == 1", MEMORY " == quantity('81920Mi')",
		    MEMORY ".isGreaterThan(quantity('80G')) && " MEMORY
			   ".isLessThan(quantity('1T'))",
		    "quantity('1.5k').add(quantity('500m')).sub(1) == quantity('1499.5')",
		    "quantity('1e3') == quantity('1k') && quantity('1E') == quantity('1e18')",
		    "quantity('0.1n') == quantity('1n') && quantity('1u') == quantity('1000n')",
		    "quantity('-1').sign() == -1 && quantity('0').sign() == 0",
		    "!quantity('1500m').isInteger() && !quantity('8Ei').isInteger()",
		    "quantity('2Ki').asInteger() == 2048 && quantity('250m').asApproximateFloat() "
		    "== 0.25",
		    "isQuantity('.5Gi') && ['', 'Ei', '1 Gi', '1K', '1GB', '1e', '1e99'].all(s, "
		    "!isQuantity(s))");
}

static void versions_compare_by_precedence(void **state)
{
	const char *ascending[] = {"1.0.0-2",   "1.0.0-11", "1.0.0-a",       "1.0.0-a.1",
				   "1.0.0-a.b", "1.0.0-ab", "1.0.0-rc.1+zz", "1.0.0",
				   "1.0.2",     "1.9.0",    "1.10.0+a-b",    "2.0.0"};
	for (size_t i = 0; i < G_N_ELEMENTS(ascending); i++) {
		assert_true(semver_is_valid(ascending[i]));
		for (size_t j = 0; j < G_N_ELEMENTS(ascending); j++)
			assert_int_equal(semver_compare(ascending[i], ascending[j]),
					 (i > j) - (i < j));
	}
	expect_true(A ".fw.isGreaterThan(semver('1.9.0')) && " A ".fw.isLessThan(semver('1.10.2'))",
		    "cel.bind(v, " A ".fw, [v.major(), v.minor(), v.patch()] == [1, 10, 2])",
		    "semver('1.0.0+a').compareTo(semver('1.0.0+b')) == 0",
		    "['1.2', 'v1.2.3', '01.2.3', '1.2.3-', '1.2.3-01', '1.2.3.4'].all(s, "
		    "!isSemver(s))");
}

static void macros_bind_their_variable(void **state)
{
	expect_true(
		"cel.bind(x, 1, cel.bind(x, x + 1, x == 2) && x == 1)",
		"[1, 2].exists(x, x > 1) && ![1, 2].all(x, x > 1) && ![2, 2].exists_one(x, x > 1)",
		"[1, 2, 3].filter(x, x != 2).map(x, x * 2) == [2, 6]",
		"device.attributes['gpu.test'].exists(name, name == 'fw')");
}

static void an_error_counts_unless_the_other_side_settles_the_result(void **state)
{
	expect(A ".colour == 'red' || true", "true");
	expect(A ".colour == 'red' && false", "false");
	expect("true ? true : " A ".colour", "true");
	expect(A ".colour == 'red' || false", "run: column 31: there is no \"colour\"");
	expect(A ".index", "run: column 31: expected true or false, but this is of type int");
	expect(A ".model > 3", "run: column 37: \">\" does not apply to string and int");
	expect("1 / " A ".index == 0", "run: column 3: division by zero");
	expect("9223372036854775807 + 1 > 0", "run: column 21: the integer overflows");
	expect("[1][1] == 1", "run: column 5: there is no such item");
}

static void mistakes_are_found_with_their_position_before_any_device(void **state)
{
	const char *cases[][2] = {
		{"", "column 1: expected a value, but the expression ends"},
		{"device.driver = 'a'", "column 15: unexpected \"=\"; did you mean \"==\"?"},
		{"device.driver == 'a", "column 18: the string is not closed"},
		{"(true\n", "column 6: expected \")\", but the expression ends"},
		{"true &&\n  'é' x", "line 2, column 7: expected an operator, but found \"x\""},
		{"devise.driver == 'a'",
		 "column 1: unknown variable \"devise\"; did you mean \"device\"?"},
		{"device.atributes == 1",
		 "column 8: unknown field of device \"atributes\"; did you mean"},
		{"'a'.startWith('a')",
		 "column 5: unknown function \"startWith\"; did you mean \"startsWith\""},
		{"device.driver", "column 8: expected true or false, but this is of type string"},
		{"device.driver == 1", "column 15: \"==\" does not apply to string and int"},
		{"device.driver.major() > 1", "column 15: there is no method string.major()"},
		{MEMORY " > '4Gi'", "column 36: \">\" does not apply to quantity and string; try"},
		{MEMORY " > 4Gi", "column 38: this is not a number"},
		{MEMORY " == quantity('4GB')", "column 39: \"4GB\" is not a quantity"},
		{"semver('1.2').major() == 1", "column 1: \"1.2\" is not a version"},
		{"device.driver.matches('(')", "column 15: bad regular expression"},
		{"device.driver.matches(r'(a)\\1')",
		 "column 15: a regular expression cannot have back-"},
		{"'\\d' == ''", "column 2: unknown escape"},
		{"has(device)", "column 1: has() takes a field"},
		{"cel.bind(x, true)", "column 5: write cel.bind(name, value, expression)"},
		{"cel.bind(x, true, x) && x", "column 25: unknown variable \"x\""},
		{"size()", "column 1: there is no function size()"},
		{"99999999999999999999 > 0", "column 1: the number is out of range"},
	};
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *expected = g_strconcat("compile: ", cases[i][1], NULL);
		expect(cases[i][0], expected);
	}
}

static char *repeated(const char *before, int count, const char *middle, const char *after)
{
	GString *text = g_string_new(middle);
	for (int i = 0; i < count; i++)
		g_string_append(g_string_prepend(text, before), after);
	return g_string_free(text, false);
}

static void length_depth_and_cost_are_limited(void **state)
{
	const struct {
		const char *before;
		int count;
		const char *middle, *after, *outcome;
	} cases[] = {
		{"false||", 1400, "true", "", "true"},
		{"false||", 1500, "true", "", "longer than 10240 bytes"},
		{"(", 60, "true", ")", "true"},
		{"(", 5000, "true", ")", "nested more than 64 deep"},
		{"!", 9000, "true", "", "nested more than 64 deep"},
		{"1+", 4000, "1>0", "", "nested more than 64 deep"},
		{"[0,1,2,3,4,5,6,7,8,9].all(x,", 12, "true", ")||true&&false",
		 "costs more than 1000000"},
		{"cel.bind(device,[device,device],", 50, "device==device", ")",
		 "costs more than 1000000"},
	};
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *text =
			repeated(cases[i].before, cases[i].count, cases[i].middle, cases[i].after);
		g_autofree char *outcome = outcome_of(text);
		assert_contains(outcome, cases[i].outcome);
	}
	g_autofree char *doubling = repeated("cel.bind(s,s+s,", 50, "s==''", ")");
	g_autofree char *bomb = g_strdup_printf("cel.bind(s,'x',%s)", doubling);
	expect(bomb, "run: the expression costs more than 1000000");
	expect("'aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!'.matches('^(a+)+$')",
	       "false");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(attributes_are_found_under_their_domain),
		cmocka_unit_test(operators_have_their_precedence),
		cmocka_unit_test(strings_have_their_methods),
		cmocka_unit_test(quantities_compare_by_value),
		cmocka_unit_test(versions_compare_by_precedence),
		cmocka_unit_test(macros_bind_their_variable),
		cmocka_unit_test(an_error_counts_unless_the_other_side_settles_the_result),
		cmocka_unit_test(mistakes_are_found_with_their_position_before_any_device),
		cmocka_unit_test(length_depth_and_cost_are_limited),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
