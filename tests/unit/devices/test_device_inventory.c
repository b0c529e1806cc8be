#include "support/testing.h"

#include "base/each.h"
#include "base/json.h"
#include "base/strmap.h"
#include "base/text.h"
#include "device/allocate/request_set.h"
#include "device/inventory/validate.h"

#define ONE "'requests': [{'name': 'r', 'exactly': {'deviceClassName': 'd'}}]"
#define MATCH "'constraints': [{'matchAttribute': 'd/group'}]"
#define DISTINCT "'constraints': [{'distinctAttribute': 'd/group'}]"
#define REQUEST(name, rest) "{'name': '" name "', 'exactly': {'deviceClassName': 'd', " rest "}}"
#define ASK(rest) "'requests': [" REQUEST("r", rest) "]"
#define TAKE(amount) "'capacity': {'requests': {'m': " amount "}}"
#define SHARED(name, rest)                                                                         \
	"{'name': '" name "', 'allowMultipleAllocations': true, 'capacity': {'m': {" rest "}}}"
#define HERE(devices) "'nodeName': 'n', 'devices': [" devices "]"
#define SELECT(expression) "'selectors': [{'cel': {'expression': '" expression "'}}]"

/* JSON with single quotes. */
G_GNUC_PRINTF(1, 2) static json_t *parse(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	g_autofree char *text = g_strdelimit(g_strdup_vprintf(format, arguments), "'", '"');
	va_end(arguments);
	g_autoptr(GError) error = NULL;
	json_t *json = json_parse(text, strlen(text), &error);
	assert_no_error(error);
	return json;
}

static void publish(struct inventory *inventory, const char *name, int generation, int count,
		    const char *rest)
{
	json_auto_t *slice =
		parse("{'spec': {'driver': 'd', 'pool': {'name': 'p', 'generation': %d, "
		      "'resourceSliceCount': %d}, %s}}",
		      generation, count, rest);
	inventory_put_slice(inventory, name, slice);
}

static void publish_many(struct inventory *inventory, int count, int group_size)
{
	g_autoptr(GString) text = g_string_new("'nodeName': 'n', 'devices': [");
	for (int i = 0; i < count; i++)
		g_string_append_printf(
			text,
			"%s{'name': 'x%d', 'attributes': {'i': {'int': %d}, 'group': {'int': %d}}}",
			i ? "," : "", i, i, i / group_size);
	publish(inventory, "s", 1, 1, g_string_append_c(text, ']')->str);
}

static bool is_the_driver(const char *name, struct class_meaning *meaning, void *data,
			  GError **error)
{
	meaning->driver = name;
	return true;
}

static char *describe_outcome(struct inventory *inventory, struct request_set *request_set)
{
	const char *away;
	enum verdict verdict = request_set_solve(request_set, NULL);
	if (verdict != VERDICT_FOUND) {
		char *reason = verdict == VERDICT_GAVE_UP ? g_strdup("gave up")
							  : request_set_explain(request_set, &away);
		request_set_hold_back(request_set);
		return reason;
	}
	struct allocation *allocation = request_set_allocation(request_set, 0, "boot");
	GString *names = g_string_new("got");
	ARRAY_FOR_EACH(struct allocated_device, result, allocation->results)
		g_string_append_printf(names, " %s%s%s", result->device,
				       result->consumed ? "=" : "",
				       strmap_get(result->consumed, "m") ?: "");
	inventory_take(inventory, allocation);
	allocation_free(allocation);
	return g_string_free(g_string_append_c(names, '.'), false);
}

/* Asks as the next in the queue would. The outcome is "got NAMES.", a reason or an error. A
 * share is named with what it has of the capacity "m". */
static void expect(struct inventory *inventory, const char *devices, const char *part)
{
	json_auto_t *json = parse("{'devices': {%s}}", devices);
	g_autoptr(GError) error = NULL;
	struct resource_claim_spec *spec = schema_decode(&resource_claim_spec_schema, json, &error);
	struct request_set *request_set = request_set_new(inventory, is_the_driver, NULL);
	g_autofree char *outcome = spec && resource_claim_spec_check(spec, &error) &&
						   request_set_add(request_set, spec, &error)
					   ? describe_outcome(inventory, request_set)
					   : g_strdup(error->message);
	assert_contains(outcome, part);
	request_set_free(request_set);
	schema_free(&resource_claim_spec_schema, spec);
}

static void only_a_complete_pool_of_the_newest_generation_is_used(void **state)
{
	publish(*state, "old", 1, 1, "'nodeName': 'n', 'devices': [{'name': 'a'}]");
	publish(*state, "new-1", 2, 2, "'nodeName': 'n', 'devices': [{'name': 'b'}]");
	expect(*state, ONE,
	       "1 unusable (b is in a pool that its driver has not finished publishing)");
	publish(*state, "new-2", 2, 2, "'nodeName': 'n', 'devices': [{'name': 'c'}]");
	expect(*state, "'requests': [" REQUEST("r", "'allocationMode': 'All'") "]", "got b c.");

	/* The driver starts its count again. */
	publish(*state, "new-1", 0, 1, "'nodeName': 'n'");
	publish(*state, "new-2", 0, 1, "'nodeName': 'n'");
	expect(*state, ONE, "got a.");
}

static void a_device_that_vanishes_and_returns_is_still_taken(void **state)
{
	publish(*state, "s", 1, 1, "'nodeName': 'n', 'devices': [{'name': 'a'}]");
	expect(*state, ONE, "got a.");
	publish(*state, "s", 1, 1, "'nodeName': 'n', 'devices': []");
	expect(*state, ONE, "1 device of class d: no device matches");
	publish(*state, "s", 1, 1, "'nodeName': 'n', 'devices': [{'name': 'a'}]");
	expect(*state, ONE, "1 device of class d: 1 in use");
}

static void devices_of_other_nodes_or_published_twice_are_not_handed_out(void **state)
{
	publish(*state, "s", 1, 1,
		"'perDeviceNodeSelection': true, 'devices': [{'name': 'far', 'nodeName': 'm'},"
		"{'name': 'twin', 'nodeName': 'n'}, {'name': 'twin', 'nodeName': 'n'},"
		"{'name': 'here', 'nodeSelector': {'nodeSelectorTerms': [{'matchFields': [{'key': "
		"'metadata.name', 'operator': 'In', 'values': ['n']}]}]}}]");
	expect(*state, ONE, "got here.");
	expect(*state, ONE, "1 in use, 1 unusable (twin is published twice");
}

static void a_waiting_request_keeps_what_it_needs_and_no_more(void **state)
{
	publish_many(*state, 4, 2);
	expect(*state, ONE, "got x0.");
	expect(*state, "'requests': [" REQUEST("r", "'count': 5") "]",
	       "only 4 match, 3 free, 1 in use");
	expect(*state,
	       "'requests': [" REQUEST("r",
				       "'count': 2, " SELECT("device.attributes.d.group == 0")) "]",
	       "1 free, 1 in use");
	expect(*state, "'requests': [" REQUEST("r", "'count': 2") "]", "got x2 x3.");
	expect(*state, ONE, "1 kept for an earlier request, 3 in use");
	inventory_forget_holds(*state);
	expect(*state, ONE, "got x1.");
}

static void partitions_cannot_starve_a_request_for_the_whole(void **state)
{
#define PART(name, amount)                                                                         \
	"{'name': '" name "', 'attributes': {'n': {'int': " amount                                 \
	"}}, 'consumesCounters': [{'counterSet': 'gpu', 'counters': {'c': {'value': '" amount      \
	"'}}}]}"
	publish(*state, "s", 1, 1,
		"'nodeName': 'n', 'sharedCounters': [{'name': 'gpu', 'counters': {'c': {'value': "
		"'2'}}}],"
		"'devices': [" PART("left", "1") "," PART("right", "1") "," PART("whole", "2") "]");
	expect(*state, ONE, "got left.");
	expect(*state, "'requests': [" REQUEST("r", SELECT("device.attributes.d.n == 2")) "]",
	       "shared counters");
	expect(*state, ONE, "2 kept for an earlier request");
}

static void large_requests_are_decided_within_the_bound(void **state)
{
	publish_many(*state, 128, 8);
	expect(*state,
	       "'requests': [" REQUEST("a", "'count': 64") "," REQUEST("b", "'count': 65") "]",
	       "fit together");
	expect(*state, "'requests': [" REQUEST("r", "'count': 9") "], " MATCH, "fit together");
	expect(*state, "'requests': [" REQUEST("r", "'count': 17") "], " DISTINCT, "fit together");
	expect(*state,
	       "'requests': [" REQUEST("a", "'count': 9") "," REQUEST("b",
								      "'count': 8") "], " DISTINCT,
	       "gave up");
	expect(*state,
	       "'requests': [" REQUEST("a", "'count': 64") "," REQUEST(
		       "b", "'count': 64, " SELECT("device.attributes.d.i < 64")) "]",
	       "got x");
}

static void a_selector_error_counts_only_on_a_device_that_is_reached(void **state)
{
#define FAILS_ON_X1 SELECT("2 / (1 - device.attributes.d.i) != 0")
#define ALTERNATIVE(name, rest) "{'name': '" name "', 'deviceClassName': 'd', " rest "}"
	publish_many(*state, 4, 1);
	expect(*state, ASK("'allocationMode': 'All', " FAILS_ON_X1), "on device d/p/x1: column 3:");
	expect(*state,
	       "'requests': [{'name': 'r', 'firstAvailable': [" ALTERNATIVE(
		       "a", FAILS_ON_X1) "," ALTERNATIVE("b",
							 SELECT("device.attributes.d.none")) "]}]",
	       "got x0.");
	expect(*state, ASK(FAILS_ON_X1), "on device d/p/x1: column 3: division by zero");
	expect(*state, ONE, "got x1.");
	expect(*state, ASK(FAILS_ON_X1), "got x2.");
}

static void an_alternative_that_asks_for_too_many_is_passed_over(void **state)
{
	publish_many(*state, 140, 1);
	expect(*state, ASK("'allocationMode': 'All'"), "one request can have 128");
	expect(*state,
	       "'requests': [{'name': 'r', 'firstAvailable': [" ALTERNATIVE("a",
									    "'count': 130") "]}]",
	       "some count must be from 1 to 128");
	expect(*state,
	       "'requests': [{'name': 'r', 'firstAvailable': [" ALTERNATIVE("a", "'count': 130") "," ALTERNATIVE(
		       "b", "'allocationMode': 'All'") "," ALTERNATIVE("c", "'count': 1") "]}]",
	       "got x0.");
}

static void an_invalid_pool_gives_nothing(void **state)
{
#define SET "{'name': 'gpu', 'counters': {'c': {'value': '2'}}}"
	publish(*state, "s", 1, 1, HERE("{'name': 'a'}") ", 'sharedCounters': [" SET "," SET "]");
	expect(*state, ONE, "a is in a pool that defines a counter set twice");
	publish(*state, "s", 2, 1,
		"'perDeviceNodeSelection': true, 'devices': [{'name': 'a', 'nodeName': 'n'},"
		"{'name': 'far', 'nodeName': 'm', 'consumesCounters': [{'counterSet': 'none'}]}]");
	expect(*state, ONE,
	       "a is in a pool whose devices draw on a counter that it does not define");
}

static void all_waits_for_a_pool_that_shows_no_device_yet(void **state)
{
	publish_many(*state, 2, 1);
	json_auto_t *begun = parse("{'spec': {'driver': 'd', 'nodeName': 'n', 'pool': {'name': "
				   "'q', 'resourceSliceCount': 2}}}");
	inventory_put_slice(*state, "begun", begun);
	expect(*state, ASK("'allocationMode': 'All'"), "pool d/q is incomplete");
	inventory_remove_slice(*state, "begun", begun);
	expect(*state, ASK("'allocationMode': 'All'"), "got x0 x1.");
}

static void shares_are_handed_out_until_the_capacity_is_spent(void **state)
{
	publish(*state, "s", 1, 1, HERE(SHARED("a", "'value': '4Gi'")));
	expect(*state, ASK(TAKE("'5Gi'")), "1 without the capacity that is asked for");
	expect(*state, ASK("'capacity': {'requests': {'other': 1}}"), "1 without the capacity");
	expect(*state, ASK("'count': 2, " TAKE("1")), "only 1 matches");
	expect(*state,
	       "'requests': [" REQUEST("r", TAKE("'1Gi'")) "," REQUEST(
		       "s", "'capacity': {'requests': {'d/m': '1.5Gi'}}") "]",
	       "got a=1Gi a=1536Mi.");
	/* What is in use outlasts the slice. */
	publish(*state, "s", 2, 1, HERE(SHARED("a", "'value': '4Gi'")));
	expect(*state, ASK(TAKE("'1536Mi'")), "got a=1536Mi.");
	expect(*state, ASK(TAKE("1")), "1 with too little capacity left");
}

static void a_policy_rounds_a_request_up_or_rules_the_device_out(void **state)
{
	publish(*state, "s", 1, 1,
		HERE(SHARED("a", "'value': '100', 'requestPolicy': {'default': '3', 'validRange': "
				 "{'min': '1', 'max': '5', 'step': '500m'}}")));
	expect(*state, ONE, "got a=3.");
	expect(*state, ASK(TAKE("0.1")), "got a=1.");
	expect(*state, ASK(TAKE("'2001m'")), "got a=2500m.");
	expect(*state, ASK(TAKE("'5001m'")), "1 without the capacity");
	publish(*state, "s", 2, 1,
		HERE(SHARED("a", "'value': '100', 'requestPolicy': {'default': '2', 'validValues': "
				 "['2', '8', '32']}")));
	expect(*state, ASK(TAKE("3")), "got a=8.");
	expect(*state, ASK(TAKE("33")), "1 without the capacity");
}

static void a_device_that_cannot_be_shared_is_taken_whole(void **state)
{
	publish(*state, "s", 1, 1,
		HERE("{'name': 'a', 'capacity': {'m': {'value': '1'}}}, {'name': 'b', 'capacity': "
		     "{'m': {'value': '8'}}}"));
	expect(*state, ASK(TAKE("2")), "got b.");
	publish(*state, "s", 2, 1,
		HERE(SHARED("b", "'value': '8'") "," SHARED("c", "'value': '8'")));
	expect(*state, ASK(TAKE("2")), "got c=2.");
	publish(*state, "s", 3, 1, HERE("{'name': 'b'}, {'name': 'c'}"));
	expect(*state, ONE, "2 in use");
}

static void a_waiting_request_keeps_its_share_and_no_more(void **state)
{
	publish(*state, "s", 1, 1, HERE(SHARED("a", "'value': '10'") ", {'name': 'whole'}"));
	expect(*state,
	       "'requests': [" REQUEST("r", TAKE("2")) "," REQUEST(
		       "s", SELECT("!device.allowMultipleAllocations")) "]",
	       "got a=2 whole.");
	expect(*state,
	       "'requests': [" REQUEST("r", TAKE("5")) "," REQUEST(
		       "s", SELECT("!device.allowMultipleAllocations")) "]",
	       "1 in use");
	expect(*state, ASK(TAKE("3")), "got a=3.");
	expect(*state, ASK(TAKE("1")), "1 kept for an earlier request");
	inventory_forget_holds(*state);
	expect(*state, ASK(TAKE("5")), "got a=5.");
}

static void a_shared_partition_draws_on_its_counters_once(void **state)
{
#define HALF(name)                                                                                 \
	"{'name': '" name                                                                          \
	"', 'allowMultipleAllocations': true, 'capacity': {'m': {'value': '3'}}, "                 \
	"'consumesCounters': [{'counterSet': 'gpu', 'counters': {'c': {'value': '2'}}}]}"
	publish(*state, "s", 1, 1, HERE(HALF("a") "," HALF("b")) ", 'sharedCounters': [" SET "]");
	expect(*state, "'requests': [" REQUEST("r", TAKE("1")) "," REQUEST("s", TAKE("1")) "]",
	       "got a=1 a=1.");
	expect(*state, ASK(TAKE("1")), "got a=1.");
	expect(*state, ASK(TAKE("1")), "fit together");
}

static void lists_match_on_a_value_common_to_all_and_differ_in_pairs(void **state)
{
#define GROUPS(name, values) "{'name': '" name "', 'attributes': {'group': {" values "}}}"
	publish(*state, "s", 1, 1,
		HERE(GROUPS("a", "'ints': [1, 2]") "," GROUPS("b", "'ints': [2, 3, 3]") "," GROUPS(
			"c",
			"'ints': [3, 1]") "," GROUPS("d",
						     "'int': 3") "," GROUPS("e",
									    "'strings': ['1']")));
	expect(*state, ASK("'count': 3, 'adminAccess': true") ", " MATCH, "got b c d.");
	expect(*state, ASK("'count': 3, 'adminAccess': true") ", " DISTINCT, "got a d e.");
	expect(*state, ASK("'count': 4") ", " MATCH, "fit together");
	expect(*state, ONE ", 'constraints': [{'matchAttribute': 'd/none'}]",
	       "the attribute d/none");
}

static void admin_access_neither_waits_for_a_device_nor_takes_it(void **state)
{
	publish_many(*state, 2, 1);
	expect(*state, ONE, "got x0.");
	expect(*state, ASK("'allocationMode': 'All', 'adminAccess': true"), "got x0 x1.");
	expect(*state,
	       "'requests': [" REQUEST("r", "'adminAccess': true") "," REQUEST(
		       "s", "'adminAccess': true") "]",
	       "got x0 x1.");
	expect(*state, ONE, "got x1.");
}

static void what_is_wrong_is_refused_by_name(void **state)
{
	const char *cases[][2] = {
		{"'requests': [{'name': 'r', 'firstAvailable': [" ALTERNATIVE(
			 "a", "'adminAccess': true") "]}]",
		 "firstAvailable[0].adminAccess: only a request with exactly"},
		{ASK("'capacity': {'m': 1}"),
		 "requests[0].exactly.capacity: expected only requests"},
		{ASK(TAKE("'4 gigs'")), "capacity.requests.m: expected a quantity"},
		{ASK(TAKE("-1")), "capacity.requests.m: expected a quantity that is not negative"},
		{"'requests': [" REQUEST("r", "'derivedAttributes': []") "]",
		 "exactly.derivedAttributes: unknown field"},
		{"'requests': [" REQUEST("r", "'allocationMode': 'Some'") "]",
		 "not one of: ExactCount, All"},
		{"'requests': [" REQUEST("r", "'allocationMode': 'All', 'count': 2") "]",
		 "count: allocationMode All takes none"},
		{"'requests': [" REQUEST("r", "'count': 129") "]",
		 "count: it must be from 1 to 128"},
		{"'requests': [" REQUEST("r", SELECT("true &&")) "]",
		 "spec.devices.requests[0].exactly.selectors[0].cel.expression: column 8:"},
		{"'requests': [" REQUEST("r", "'count': 1") "," REQUEST("r", "'count': 1") "]",
		 "requests[1].name: \"r\" is used twice"},
		{"'requests': [{'name': 'r'}]",
		 "requests[0]: give either exactly or firstAvailable"},
		{ONE ", 'constraints': [{'matchAttribute': 'group'}]",
		 "matchAttribute: the name needs its domain"},
		{ONE ", 'constraints': [{'matchAttribute': 'd/g', 'requests': ['r/x']}]",
		 "there is no request \"r/x\""},
		{ONE ", 'config': [{'opaque': {'driver': 'd', 'parameters': 1}}]",
		 "config[0].opaque.parameters: expected an object"},
	};
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
		expect(*state, cases[i][0], cases[i][1]);
}

static void what_selectors_match_is_worked_out_once_for_a_pool(void **state)
{
	publish_many(*state, 3, 1);
	g_autoptr(GPtrArray) pools = inventory_pools(*state, "d");
	struct pool *pool = pools->pdata[0];
	char *expressions[] = {"device.attributes.d.i > 0", NULL};
	assert_int_equal(pool_select(pool, expressions, NULL)->devices->len, 2);
	/* Evaluating again would now fail. */
	((struct device *)pool->devices->pdata[0])->view = cel_bool(false);
	assert_int_equal(pool_select(pool, expressions, NULL)->devices->len, 2);
}

static int setup(void **state)
{
	*state = inventory_new("n");
	inventory_set_driver_up(*state, "d", true);
	return 0;
}

static int teardown(void **state)
{
	inventory_free(*state);
	return 0;
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(only_a_complete_pool_of_the_newest_generation_is_used),
		TEST(a_device_that_vanishes_and_returns_is_still_taken),
		TEST(devices_of_other_nodes_or_published_twice_are_not_handed_out),
		TEST(a_waiting_request_keeps_what_it_needs_and_no_more),
		TEST(partitions_cannot_starve_a_request_for_the_whole),
		TEST(large_requests_are_decided_within_the_bound),
		TEST(a_selector_error_counts_only_on_a_device_that_is_reached),
		TEST(an_alternative_that_asks_for_too_many_is_passed_over),
		TEST(an_invalid_pool_gives_nothing),
		TEST(all_waits_for_a_pool_that_shows_no_device_yet),
		TEST(shares_are_handed_out_until_the_capacity_is_spent),
		TEST(a_policy_rounds_a_request_up_or_rules_the_device_out),
		TEST(a_device_that_cannot_be_shared_is_taken_whole),
		TEST(a_waiting_request_keeps_its_share_and_no_more),
		TEST(a_shared_partition_draws_on_its_counters_once),
		TEST(lists_match_on_a_value_common_to_all_and_differ_in_pairs),
		TEST(admin_access_neither_waits_for_a_device_nor_takes_it),
		TEST(what_is_wrong_is_refused_by_name),
		TEST(what_selectors_match_is_worked_out_once_for_a_pool),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
