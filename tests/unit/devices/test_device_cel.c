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

#define expect_errors(...) expect_all_errors((const char *const[]){__VA_ARGS__, NULL})
static void expect_all_errors(const char *const *texts)
{
	STRV_FOR_EACH(text, texts) {
		g_autofree char *outcome = outcome_of(text);
		if (!strstr(outcome, ": column "))
			fail_msg("%s\n  gave %s, and not an error", text, outcome);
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

static void strings_are_cut_and_searched_by_character(void **state)
{
	expect_true(
		"'a,b,,c'.split(',') == ['a', 'b', '', 'c'] && 'a,b,c'.split(',', 2) == ['a', "
		"'b,c']",
		"''.split(',') == [''] && ''.split('') == [] && 'hé'.split('') == ['h', 'é'] && 'a "
		"b'.split(' ', 0) == []",
		"'abc'.split('', 2) == ['a', 'bc'] && 'a,'.split(',', -1) == ['a', '']",
		"'éaéa'.indexOf('a') == 1 && 'éaéa'.indexOf('a', 2) == 3 && 'a'.indexOf('b') == -1 "
		"&& 'a'.indexOf('a', 5) == -1",
		"'éaéa'.lastIndexOf('é') == 2 && 'éaéa'.lastIndexOf('éa', 1) == 0 && "
		"'ab'.lastIndexOf('') == 2 && ''.lastIndexOf('a') == -1",
		"'ab'.indexOf('', 9) == 9 && 'ab'.lastIndexOf('ab', 1) == 0 && "
		"'ab'.lastIndexOf('b', 2) == -1",
		"'héllo'.substring(1, 3) == 'él' && 'ab'.substring(2) == '' && 'hé'.charAt(1) == "
		"'é' && 'a'.charAt(1) == ''",
		"'aaa'.replace('a', 'bb', 2) == 'bbbba' && 'aé'.replace('', '-') == '-a-é-' && "
		"'aa'.replace('a', 'b', 0) == 'aa' && ''.replace('', 'x') == 'x' && "
		"'abc'.replace('', '-', 2) == '-a-bc'",
		"' \\t\\v\\u00a0\\u0085a b\\n\\u2028'.trim() == 'a b' && '\\u200ba'.trim() != 'a'",
		"['a', 'b'].join() == 'ab' && ['a', 'b'].join(', ') == 'a, b' && [].join('x') == "
		"''",
		"strings.quote('a\"\\n\\\\é') == '\"a\\\\\"\\\\n\\\\\\\\é\"'");
	expect_errors("'a'.indexOf('a', -1) == 0", "'a'.substring(2) == ''",
		      "'abc'.substring(2, 1) == ''", "'a'.charAt(2) == ''", "'a'.charAt(-1) == ''");
}

static void patterns_have_the_classes_and_the_matches_of_re2(void **state)
{
	expect_true("!('é'.matches(r'^\\w$'))", "!('é'.matches(r'^[\\w]$'))",
		    "'é'.matches(r'^\\W$') && 'é'.matches(r'^[\\W]$') && !'é'.matches(r'^[^\\W]$') "
		    "&& 'é'.matches(r'^\\pL$')",
		    "!('é'.matches('[[:alpha:]]'))",
		    "'é'.matches('[[:^alpha:]]') && 'a1'.matches('^[[:alpha:][:digit:]]+$') && "
		    "']'.matches('[]\\\\d]') && '-'.matches(r'[\\d-]')",
		    "!('٣'.matches(r'\\d') || '\\u00a0'.matches(r'\\s') || '\\v'.matches(r'\\s'))",
		    "'éa'.matches(r'\\ba') && !'ba'.matches(r'\\ba') && 'ba'.matches(r'\\Ba') && "
		    "'\\\\d'.matches(r'\\Q\\d\\E') && '\\r'.matches('.') && !'\\n'.matches(r'\\v')",
		    "'A100 80GB'.find('[0-9]+') == '100' && 'a'.find('b') == '' && "
		    "'ab'.find('a|ab') == 'a' && 'aaa'.find('a+?') == 'a'",
		    "'1 22 333'.findAll(r'\\d+') == ['1', '22', '333'] && '1 2'.findAll(r'\\d', 1) "
		    "== ['1'] && 'a'.findAll('a', 0) == [] && 'a'.findAll('b') == []",
		    "'baaéb'.findAll('a*') == ['', 'aa', '', ''] && 'aa'.findAll('^a') == ['a']");
	expect_errors("'a'.find('(') == ''");
}

static void lists_and_sets_have_their_functions(void **state)
{
	expect_true(
		"[1, 2, 3].sum() == 6 && [0.5, 1.0].sum() == 1.5 && [].sum() == 0 && [2, 1].min() "
		"== 1 && ['a', 'b'].max() == 'b'",
		A ".links.sum() == 3 && " A ".links.max() == 2 && " A ".links.isSorted()",
		"[1, 1, 2].isSorted() && ![2, 1].isSorted() && [].isSorted() && [false, "
		"true].isSorted()",
		"[1, 2, 1].indexOf(1) == 0 && [1, 2, 1].lastIndexOf(1) == 2 && [1].indexOf(2) == "
		"-1 && [1].lastIndexOf(2) == -1",
		"[3, 1, 2].sort() == [1, 2, 3] && ['bb', 'a'].sortBy(s, size(s)) == ['a', 'bb'] && "
		"[1, 2].reverse() == [2, 1] && [1, 2, 1].distinct() == [1, 2]",
		"[1, 2, 3].slice(1, 3) == [2, 3] && [1].slice(1, 1) == [] && lists.range(3) == [0, "
		"1, 2] && lists.range(-1) == []",
		"[[1], [], [2, 3]].flatten() == [1, 2, 3] && [[[1]], [[2]]].flatten(2) == [1, 2] "
		"&& [[1]].flatten(0) == [[1]]",
		"[1, 2].first().value() == 1 && [1, 2].last() == optional.of(2) && "
		"![].first().hasValue() && ![].last().hasValue()",
		"sets.contains([1, 2], [2, 2]) && sets.contains([], []) && !sets.contains([1], [1, "
		"2]) && sets.equivalent([1, 2, 1], [2, 1]) && !sets.equivalent([1, 2], [1])",
		"sets.intersects([1, 2], [2, 3]) && !sets.intersects([1], []) && sets.contains(" A
		".links, [1])");
	expect_errors("[].max() == 0", "[9223372036854775807, 1].sum() > 0",
		      "[1].slice(0, 2) == [1]", "[[1]].flatten(-1) == []",
		      "[dyn(1), dyn('a')].sort() == []");
}

static void loops_take_a_filter_or_two_variables(void **state)
{
	expect_true("[1, 2, 3].map(x, x > 1, x * 2) == [4, 6] && [5, 6].all(i, v, v == i + 5) && "
		    "[5, 6].exists(i, v, i == 1 && v == 6) && [5, 5].existsOne(i, v, i == 0)",
		    "{'a': 1}.all(k, v, k == 'a' && v == 1) && [5, 6].transformList(i, v, i > 0, v "
		    "+ i) == [7] && {'a': 1}.transformMap(k, v, v + 1) == {'a': 2}",
		    "{'a': 1}.transformMapEntry(k, v, {v: k}) == {1: 'a'} && [5].transformMap(i, "
		    "v, v) == {0: 5}",
		    "{'a': 1, 'a': 2}.a == 2");
	expect_errors("[1, 2].transformMapEntry(i, v, {'k': v}).size() == 1",
		      "[1].all(x, x, true)");
}

static void optionals_are_made_mapped_and_left_out(void **state)
{
	expect_true(
		"optional.of(1).or(optional.of(2)).value() == 1 && "
		"optional.none().or(optional.of(2)).value() == 2 && optional.of(1).orValue(1 / 0) "
		"== 1",
		"optional.of(1).optMap(x, x + 1).value() == 2 && !optional.none().optMap(x, 1 / "
		"0).hasValue() && !optional.of(1).optFlatMap(x, optional.none()).hasValue()",
		"!optional.ofNonZeroValue('').hasValue() && "
		"!optional.ofNonZeroValue([]).hasValue() && !optional.ofNonZeroValue(0).hasValue() "
		"&& optional.ofNonZeroValue('a').hasValue()",
		"optional.ofNonZeroValue(quantity('0')).hasValue()",
		"[?optional.none(), ?optional.of(1), 2] == [1, 2] && {?'a': optional.none(), ?'b': "
		"optional.of(1)} == {'b': 1}",
		"optional.unwrap([optional.of(1), optional.none()]) == [1] && "
		"[optional.of(1)].unwrapOpt() == [1]",
		"device.attributes[?'gpu.test'].model.orValue('') == 'A100 80GB' && "
		"[1][?3].orValue(0) == 0 && device.?driver.hasValue()",
		"device.attributes[?'other'].hasValue()", "has(device.attributes.other)",
		"!('other' in device.attributes)", "has(device.attributes[?'gpu.test'].model)");
	expect_errors("optional.none().value() == 1");
}

static void quantities_and_versions_have_the_corners_of_kubernetes(void **state)
{
	expect_true(
		"!(quantity('1000m').isInteger() || quantity('1.0').isInteger() || "
		"quantity('1.5Gi').isInteger() || quantity('1Pi').isInteger())",
		"quantity('1.5k').isInteger() && quantity('80Gi').isInteger() && "
		"quantity('1Ti').isInteger() && quantity('1E').isInteger() && "
		"quantity('99Ti').isInteger()",
		"!(quantity('100Ti').isInteger())",
		"!(quantity('500m').add(quantity('500m')).isInteger())",
		"quantity('1k').add(1).asInteger() == 1001 && quantity('0m').add(1).isInteger() && "
		"quantity('1').sub(quantity('0m')).isInteger()",
		"device.capacity['gpu.test'].memory.asInteger() == 85899345920",
		"isQuantity('Mi') && isQuantity('+') && isQuantity('.') && isQuantity('e3') && "
		"isQuantity('1.') && isQuantity('m') && !isQuantity('Ei') && !isQuantity('')",
		"quantity('9Ei') == quantity('8Ei')", A ".fw != '1.10.2-rc.1'",
		"!('1.10.2-rc.1' == " A ".fw)",
		"semver('v1.2', true) == semver('1.2.0') && semver('01.02.03-a.b', true) == "
		"semver('1.2.3-a.b') && isSemver('v1', true) && !isSemver('v1', false) && "
		"!isSemver('1-a', true) && !isSemver('', true) && isSemver('1.0.00', true)");
	expect_errors("quantity('1000m').asInteger() == 1", A ".fw == '1.10.2-rc.1'");
}

static void values_are_converted_and_formatted(void **state)
{
	expect_true("string(1.5) == '1.5' && string(100000.0) == '100000' && string(0.0001) == "
		    "'0.0001' && string(0.00001) == '1e-05' && string(1e21) == '1e+21' && "
		    "string(0.1) == '0.1' && string(-0.5) == '-0.5'",
		    "string(1e6) == '1e+06'", "!(string(1e6) == '1000000')",
		    "string(123456789.0) == '1.23456789e+08'",
		    "bool('true') && !bool('F') && double('1.5') == 1.5 && dyn(1) == 1.0",
		    "'%s-%d-%x-%X-%o-%b-%b-%%'.format(['a', -12, 255, 'é', 8, 5, true]) == "
		    "'a--12-ff-C3A9-10-101-1-%'",
		    "'%f %.1f %.0f'.format([1234.5, -1234567.25, 2.5]) == '1,234.500000 "
		    "-1,234,567.2 2'",
		    "'%s %s %s'.format([[1, 2], {'b': 'x', 'a': 'y'}, 1.5]) == '[1, 2] "
		    "{\"a\":\"y\", \"b\":\"x\"} 1.5'",
		    "'%s'.format([[1.5]]) == '[1.500000]'", "'%s'.format([1e6]) == '1e+06'",
		    "'%e'.format([1234.5]) == '1.234500\\u00d710\\u2070\\u00b3'",
		    "'%.2e'.format([0.0125]) == '1.250000\\u00d710\\u207b\\u2070\\u00b2'",
		    A ".model.split(' ')[1].find(r'\\d+') == '80'",
		    A ".links.indexOf(2) == 1 && " A ".model.indexOf('8') == 5");
	expect_errors("bool('yes')", "'%d'.format([" A ".model]) == ''",
		      "'%d %d'.format(" A ".links.slice(0, 1)) == ''",
		      "'%s'.format([" A ".fw]) == ''");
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
	expect("'aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!'.find('(a+)+b|!') == '!'",
	       "run: column 45: ");
	STRV_FOR_EACH(text,
		      ((const char *[]){
			      "size(lists.range(9000000000)) > 0",
			      "cel.bind(l, lists.range(9000), size(l.map(x, l).flatten()) > 0)",
			      "cel.bind(l, lists.range(9000), sets.equivalent(l, l))",
			      "cel.bind(l, lists.range(9000), '%s'.format([l.map(x, l)]) == '')",
			      "cel.bind(s, lists.range(9000).map(x, 'ab').join(), s.replace('', s) "
			      "== '')",
			      "cel.bind(s, lists.range(9000).map(x, 'ab').join(), "
			      "s.split('').join(s) == '')",
			      NULL}))
		expect(text, "run: the expression costs more than 1000000");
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
		cmocka_unit_test(strings_are_cut_and_searched_by_character),
		cmocka_unit_test(patterns_have_the_classes_and_the_matches_of_re2),
		cmocka_unit_test(lists_and_sets_have_their_functions),
		cmocka_unit_test(loops_take_a_filter_or_two_variables),
		cmocka_unit_test(optionals_are_made_mapped_and_left_out),
		cmocka_unit_test(quantities_and_versions_have_the_corners_of_kubernetes),
		cmocka_unit_test(values_are_converted_and_formatted),
		cmocka_unit_test(an_error_counts_unless_the_other_side_settles_the_result),
		cmocka_unit_test(mistakes_are_found_with_their_position_before_any_device),
		cmocka_unit_test(length_depth_and_cost_are_limited),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
