/* The methods of lists, and the functions that treat lists as sets. */
#include <string.h>

#include "base/each.h"
#include "device/cel/functions.h"

enum {
	SETS_CONTAINS,
	SETS_EQUIVALENT,
	SETS_INTERSECTS,
};

static const struct cel_value *item_at(const GPtrArray *items, int64_t index)
{
	return items->pdata[index];
}

/* An attribute may be one value or a list of them, and this serves for both. */
static const struct cel_value *includes(const struct cel_call *call)
{
	return cel_bool(call->a->type == CEL_LIST
				? cel_position(call->a->items, call->b, BUDGET) >= 0
				: cel_equal(call->a, call->b, BUDGET));
}

static const struct cel_value *index_of(const struct cel_call *call)
{
	return cel_int(ARENA, cel_position(call->a->items, call->b, BUDGET));
}

static const struct cel_value *last_index_of(const struct cel_call *call)
{
	int64_t index = (int64_t)call->a->items->len - 1;
	while (index >= 0 && !cel_equal(item_at(call->a->items, index), call->b, BUDGET))
		index--;
	return cel_int(ARENA, index);
}

/* The variant says whether it is the last that is wanted. */
static const struct cel_value *end_of(const struct cel_call *call)
{
	const GPtrArray *items = call->a->items;
	return cel_optional(ARENA, array_item_or_null(items, call->variant ? items->len - 1 : 0));
}

/* Pays for comparing each item `times` times. NULL if they have an order, and otherwise an error.
 */
static const struct cel_value *check_ordered(struct machine *machine, const struct node *node,
					     const GPtrArray *items, bool mixes_numbers,
					     int64_t times)
{
	unsigned int types = 0;
	ARRAY_FOR_EACH(const struct cel_value, item, items) {
		int64_t bytes = item->type == CEL_STRING ? (int64_t)strlen(item->text) : 0;
		machine->budget -= times * (1 + bytes / TEXT_BYTES_PER_UNIT);
		if (machine->budget < 0)
			return machine_fail(machine, node, "over budget");
		types |= item->type;
	}
	bool is_one_type = (types & (types - 1)) == 0 || (mixes_numbers && types == CEL_NUMBER);
	if (is_one_type && !(types & ~CEL_ORDERED))
		return NULL;
	return machine_fail(machine, node,
			    "the items must be numbers, strings or bools, all of one type");
}

static const struct cel_value *is_sorted(const struct cel_call *call)
{
	const GPtrArray *items = call->a->items;
	const struct cel_value *failure = check_ordered(call->machine, call->node, items, true, 1);
	for (guint i = 1; !failure && i < items->len; i++)
		if (cel_compare(item_at(items, i - 1), item_at(items, i)) > 0)
			return cel_bool(false);
	return failure ?: cel_bool(true);
}

/* The variant is 1 for the greatest, and -1 for the least. */
static const struct cel_value *extreme_of(const struct cel_call *call)
{
	const struct cel_value *failure =
		check_ordered(call->machine, call->node, call->a->items, true, 1);
	const struct cel_value *best = NULL;
	ARRAY_FOR_EACH(const struct cel_value, item, failure ? NULL : call->a->items)
		if (!best || cel_compare(item, best) == call->variant)
			best = item;
	return failure ?: best ?: CALL_FAIL("the list is empty");
}

static const struct cel_value *sum_of(const struct cel_call *call)
{
	const struct cel_value *first = array_item_or_null(call->a->items, 0);
	enum cel_type type = first && first->type == CEL_DOUBLE ? CEL_DOUBLE : CEL_INT;
	int64_t integer = 0;
	double real = 0;
	call_pay(call, call->a->items->len);
	ARRAY_FOR_EACH(const struct cel_value, item, call->a->items) {
		if (item->type != type)
			return CALL_FAIL("the items must be all integers or all doubles");
		if (type == CEL_DOUBLE)
			real += item->real;
		else if (__builtin_add_overflow(integer, item->integer, &integer))
			return CALL_FAIL("the integer overflows");
	}
	return type == CEL_DOUBLE ? cel_double(ARENA, real) : cel_int(ARENA, integer);
}

static int compare_keys(const void *a, const void *b, void *keys)
{
	return cel_compare(item_at(keys, *(const guint *)a), item_at(keys, *(const guint *)b));
}

const struct cel_value *list_sort_by(struct machine *machine, const struct node *node,
				     const GPtrArray *items, const GPtrArray *keys)
{
	const struct cel_value *failure =
		check_ordered(machine, node, keys, false, g_bit_storage(keys->len));
	if (failure)
		return failure;

	g_autoptr(GArray) order = g_array_sized_new(false, false, sizeof(guint), keys->len);
	for (guint i = 0; i < keys->len; i++)
		g_array_append_val(order, i);
	g_array_sort_with_data(order, compare_keys, (void *)keys);
	struct cel_value *list = cel_collection(machine->arena, CEL_LIST);
	for (guint i = 0; i < order->len; i++)
		cel_list_add(list, item_at(items, g_array_index(order, guint, i)));
	return list;
}

static const struct cel_value *sort(const struct cel_call *call)
{
	return list_sort_by(call->machine, call->node, call->a->items, call->a->items);
}

static const struct cel_value *slice(const struct cel_call *call)
{
	int64_t start = call->b->integer;
	int64_t end = call->c->integer;
	if (start < 0 || start > end || end > call->a->items->len)
		return CALL_FAIL("the position is outside the list, or the range is backwards");
	struct cel_value *list = cel_collection(ARENA, CEL_LIST);
	for (int64_t i = start; i < end && call_pay(call, 1); i++)
		cel_list_add(list, item_at(call->a->items, i));
	return list;
}

static const struct cel_value *reverse(const struct cel_call *call)
{
	struct cel_value *list = cel_collection(ARENA, CEL_LIST);
	for (guint i = call->a->items->len; i > 0 && call_pay(call, 1); i--)
		cel_list_add(list, item_at(call->a->items, i - 1));
	return list;
}

static const struct cel_value *distinct(const struct cel_call *call)
{
	struct cel_value *list = cel_collection(ARENA, CEL_LIST);
	ARRAY_FOR_EACH(const struct cel_value, item, call->a->items)
		if (cel_position(list->items, item, BUDGET) < 0)
			cel_list_add(list, item);
	return list;
}

static void add_flattened(const struct cel_call *call, struct cel_value *list,
			  const GPtrArray *items, int64_t depth)
{
	ARRAY_FOR_EACH(const struct cel_value, item, items) {
		if (!call_pay(call, 1))
			return;
		if (item->type == CEL_LIST && depth > 0)
			add_flattened(call, list, item->items, depth - 1);
		else
			cel_list_add(list, item);
	}
}

static const struct cel_value *flatten(const struct cel_call *call)
{
	int64_t depth = call->b ? call->b->integer : 1;
	if (depth < 0)
		return CALL_FAIL("the depth is negative");
	struct cel_value *list = cel_collection(ARENA, CEL_LIST);
	add_flattened(call, list, call->a->items, depth);
	return list;
}

static const struct cel_value *range(const struct cel_call *call)
{
	struct cel_value *list = cel_collection(ARENA, CEL_LIST);
	if (call_pay(call, CLAMP(call->a->integer, 0, CEL_MAX_COST)))
		for (int64_t i = 0; i < call->a->integer; i++)
			cel_list_add(list, cel_int(ARENA, i));
	return list;
}

/* Is there an item of `some` that is in `others`, or with `inside` false one that is not? */
static bool has_any(const struct cel_call *call, const struct cel_value *some,
		    const struct cel_value *others, bool inside)
{
	ARRAY_FOR_EACH(const struct cel_value, item, some->items)
		if (!call_pay(call, 1) ||
		    (cel_position(others->items, item, BUDGET) >= 0) == inside)
			return true;
	return false;
}

static const struct cel_value *compare_sets(const struct cel_call *call)
{
	if (call->variant == SETS_INTERSECTS)
		return cel_bool(has_any(call, call->a, call->b, true));
	return cel_bool(
		!has_any(call, call->b, call->a, false) &&
		(call->variant == SETS_CONTAINS || !has_any(call, call->a, call->b, false)));
}

/* clang-format off */
const struct function list_functions[] = {
	{"includes", true, {CEL_ANY, CEL_ANY}, CEL_BOOL, includes, 0},
	{"indexOf", true, {CEL_LIST, CEL_ANY}, CEL_INT, index_of, 0},
	{"lastIndexOf", true, {CEL_LIST, CEL_ANY}, CEL_INT, last_index_of, 0},
	{"first", true, {CEL_LIST}, CEL_OPTIONAL, end_of, false},
	{"last", true, {CEL_LIST}, CEL_OPTIONAL, end_of, true},
	{"isSorted", true, {CEL_LIST}, CEL_BOOL, is_sorted, 0},
	{"min", true, {CEL_LIST}, CEL_ORDERED, extreme_of, -1},
	{"max", true, {CEL_LIST}, CEL_ORDERED, extreme_of, 1},
	{"sum", true, {CEL_LIST}, CEL_NUMBER, sum_of, 0},
	{"sort", true, {CEL_LIST}, CEL_LIST, sort, 0},
	{"slice", true, {CEL_LIST, CEL_INT, CEL_INT}, CEL_LIST, slice, 0},
	{"reverse", true, {CEL_LIST}, CEL_LIST, reverse, 0},
	{"distinct", true, {CEL_LIST}, CEL_LIST, distinct, 0},
	{"flatten", true, {CEL_LIST}, CEL_LIST, flatten, 0},
	{"flatten", true, {CEL_LIST, CEL_INT}, CEL_LIST, flatten, 0},
	{"lists.range", false, {CEL_INT}, CEL_LIST, range, 0},
	{"sets.contains", false, {CEL_LIST, CEL_LIST}, CEL_BOOL, compare_sets, SETS_CONTAINS},
	{"sets.equivalent", false, {CEL_LIST, CEL_LIST}, CEL_BOOL, compare_sets, SETS_EQUIVALENT},
	{"sets.intersects", false, {CEL_LIST, CEL_LIST}, CEL_BOOL, compare_sets, SETS_INTERSECTS},
	{0},
};
/* clang-format on */
