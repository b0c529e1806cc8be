/* The input is a JSON list of a schema, an object and a body. The body is tried as each kind of
 * write to that object, and none may change its arguments or leave what cannot be stored. */
#include "fuzz.h"
#include "object/custom/definition.h"
#include "object/served/change_plan.h"

static void try_change(const struct endpoint *endpoint, const struct change *change, json_t **old)
{
	g_autoptr(GError) error = NULL;
	json_auto_t *before = json_pack("[OO*]", change->body, *old);
	json_auto_t *copy = json_deep_copy(before);
	struct change_plan plan = {0};
	bool is_planned = change_plan(endpoint, change, *old,
				      &(struct change_stamp){"a", "uid", "now"}, &plan, &error);
	g_assert_true(is_planned == !error && json_equal(before, copy));
	if (is_planned) {
		g_assert_cmpstr(object_name(plan.object), ==, "a");
		g_assert_cmpuint(object_depth(plan.object), <=, OBJECT_MAX_DEPTH);
		json_decref(*old);
		*old = json_incref(plan.object);
	}
	change_plan_clear(&plan);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
	json_auto_t *input = json_parse((const char *)data, size_bytes, NULL);
	json_t *object = json_array_get(input, 1), *body = json_array_get(input, 2);
	if (!body)
		return 0;

	static const struct object_kind kind = {"Widget", "example.test/v1", "widgets"};
	static const struct object_provider provider = {.is_stored = true};
	struct resource resource = {
		.kind = &kind, .provider = &provider, .name = "widgets", .definition = input};
	const struct endpoint endpoint = {&resource,
					  {kind.api_version},
					  OBJECT_SET_STATUS,
					  .schema = json_array_get(input, 0)};
	const struct change changes[] = {
		{CHANGE_APPLY, NULL, "a", object, .manager = "one"},
		{CHANGE_APPLY, NULL, "a", body, .manager = "two", .force = true},
		{CHANGE_APPLY, NULL, "a", body, .manager = "one"},
		{CHANGE_PATCH, NULL, "a", body, patch_json},
		{CHANGE_PATCH, NULL, "a", body, patch_strategic},
		{CHANGE_PATCH, NULL, "a", body, patch_merge, .is_status = true},
		{CHANGE_DELETE, NULL, "a", body},
		{CHANGE_REPLACE, NULL, "a", body},
	};
	json_auto_t *old = NULL;
	for (size_t i = 0; i < G_N_ELEMENTS(changes) && (i == 0 || old); i++)
		try_change(&endpoint, &changes[i], &old);
	if (definition_check(object, NULL, NULL))
		definition_complete(object, NULL);
	return 0;
}
