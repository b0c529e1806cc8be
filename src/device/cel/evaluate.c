/* Walks a checked tree. Every step is paid for from a budget, which also bounds the memory. */
#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/text.h"
#include "device/cel/functions.h"

struct scope {
	const char *name;
	const struct cel_value *value;
	const struct scope *outer;
};

static const struct cel_value out_of_budget = {CEL_ERROR, .text = "over budget"};

static const struct cel_value *evaluate(struct machine *machine, const struct node *node,
					const struct scope *scope);

/* A value of one of those types, or an error. */
static const struct cel_value *evaluate_as(struct machine *machine, const struct node *node,
					   const struct scope *scope, unsigned int types,
					   const char *what)
{
	const struct cel_value *value = evaluate(machine, node, scope);
	if (value->type & (types | CEL_ERROR))
		return value;
	return machine_fail(machine, node, "expected %s, but this is of type %s", what,
			    cel_type_name(value->type));
}

static const struct cel_value *evaluate_bool(struct machine *machine, const struct node *node,
					     const struct scope *scope)
{
	return evaluate_as(machine, node, scope, CEL_BOOL, "true or false");
}

/* Of a key that is repeated, the last value counts. */
static void set_entry(struct machine *machine, struct cel_value *map, const struct cel_value *key,
		      const struct cel_value *item)
{
	int64_t position = cel_position(map->keys, key, &machine->budget);
	if (position < 0)
		cel_map_add(map, key, item);
	else
		map->items->pdata[position] = (void *)item;
}

static const struct cel_value *evaluate_collection(struct machine *machine, const struct node *node,
						   const struct scope *scope)
{
	struct cel_value *made =
		cel_collection(machine->arena, node->kind == NODE_MAP ? CEL_MAP : CEL_LIST);
	for (guint i = 0; i < node->children->len; i++) {
		const struct cel_value *key =
			made->keys ? evaluate(machine, node_child(node, i++), scope) : NULL;
		if (key && key->type == CEL_ERROR)
			return key;
		const struct cel_value *item = evaluate(machine, node_child(node, i), scope);
		if (item->type == CEL_ERROR)
			return item;
		if (node_child(node, i)->kind == NODE_IF_ANY && !(item = item->content))
			continue;
		if (key)
			set_entry(machine, made, key, item);
		else
			cel_list_add(made, item);
	}
	return made;
}

static const struct cel_value *find_item(struct machine *machine, const struct cel_value *base,
					 const struct cel_value *key)
{
	if (base->type == CEL_MAP)
		return cel_map_find(base, key, &machine->budget);
	bool inside = key->type == CEL_INT && key->integer >= 0 && key->integer < base->items->len;
	return inside ? base->items->pdata[key->integer] : NULL;
}

static const struct cel_value *fail_missing(struct machine *machine, const struct node *node,
					    const struct cel_value *key)
{
	if (key->type != CEL_STRING)
		return machine_fail(machine, node, "there is no such item");
	g_autofree char *shown = text_shorten(key->text, 64);
	return machine_fail(machine, node, "there is no \"%s\"; has() can test for it", shown);
}

static const struct cel_value *evaluate_index(struct machine *machine, const struct node *node,
					      const struct scope *scope)
{
	const struct cel_value *base = evaluate(machine, node_child(node, 0), scope);
	const struct cel_value *key = evaluate(machine, node_child(node, 1), scope);
	if (base->type == CEL_ERROR || key->type == CEL_ERROR)
		return base->type == CEL_ERROR ? base : key;

	bool optional = node->kind == NODE_TRY_INDEX || base->type == CEL_OPTIONAL;
	if (base->type == CEL_OPTIONAL)
		base = base->content;
	if (base && !base->items)
		return machine_fail(machine, node, "a value of type %s has no fields or items",
				    cel_type_name(base->type));

	const struct cel_value *item = base ? find_item(machine, base, key) : NULL;
	/* Kubernetes' has(a.b) is true for any domain. It has no has(a[b]), whose node has no name.
	 */
	if (!item && base && (node->kind != NODE_HAS || node->name))
		item = base->fallback;
	if (node->kind == NODE_HAS)
		return cel_bool(item);
	if (optional)
		return cel_optional(machine->arena, item);
	return item ?: fail_missing(machine, node, key);
}

static const struct cel_value *evaluate_call(struct machine *machine, const struct node *node,
					     const struct scope *scope)
{
	const struct cel_value *values[FUNCTION_MAX_ARGUMENTS] = {0};
	unsigned int types[FUNCTION_MAX_ARGUMENTS] = {0};
	for (guint i = 0; i < node->children->len; i++) {
		values[i] = evaluate(machine, node_child(node, i), scope);
		types[i] = values[i]->type;
		if (types[i] == CEL_ERROR)
			return values[i];
		/* These two do not look at their argument if they need not. */
		if (i == 0 && types[i] == CEL_OPTIONAL && values[i]->content) {
			if (g_str_equal(node->name, "or"))
				return values[i];
			if (g_str_equal(node->name, "orValue"))
				return values[i]->content;
		}
		if (types[i] & (CEL_STRING | CEL_SEMVER))
			machine->budget -= (int64_t)strlen(values[i]->text) / TEXT_BYTES_PER_UNIT;
	}
	ARRAY_FOR_EACH(const struct function, row, node->overloads)
		if (function_accepts(row, types))
			return row->apply(&(struct cel_call){machine, node, row->variant, values[0],
							     values[1], values[2], values[3]});
	g_autofree char *message = function_describe_mismatch(node, types);
	return machine_fail(machine, node, "%s", message);
}

/* Folds one operand of ||, &&, exists or all into *result, and says whether that settles it. An
 * error counts only if no other operand does. */
static bool settles(const struct cel_value *operand, bool decisive, const struct cel_value **result)
{
	bool settled = operand == cel_bool(decisive) || operand == &out_of_budget;
	if (settled || (operand->type == CEL_ERROR && (*result)->type != CEL_ERROR))
		*result = operand;
	return settled;
}

static const struct cel_value *evaluate_logic(struct machine *machine, const struct node *node,
					      const struct scope *scope)
{
	bool decisive = node->kind == NODE_OR;
	const struct cel_value *result = cel_bool(!decisive);
	ARRAY_FOR_EACH(const struct node, child, node->children)
		if (settles(evaluate_bool(machine, child, scope), decisive, &result))
			break;
	return result;
}

static const struct cel_value *map_optional(struct machine *machine, const struct node *node,
					    const struct scope *scope)
{
	const struct cel_value *source =
		evaluate_as(machine, node_child(node, 0), scope, CEL_OPTIONAL, "an optional");
	if (source->type == CEL_ERROR || !source->content)
		return source;
	const struct scope inner = {node->name, source->content, scope};
	if (node->kind == NODE_OPT_FLAT_MAP)
		return evaluate_as(machine, node_child(node, 1), &inner, CEL_OPTIONAL,
				   "an optional");
	const struct cel_value *value = evaluate(machine, node_child(node, 1), &inner);
	return value->type == CEL_ERROR ? value : cel_optional(machine->arena, value);
}

struct iteration {
	struct machine *machine;
	const struct node *node;
	const struct cel_value *source;
	const struct scope *outer;
	struct scope first, second;
};

/* One variable is the item of a list or the key of a map. Two are the index or key, and the item.
 */
static const struct scope *enter(struct iteration *loop, guint index)
{
	const struct node *node = loop->node;
	const struct cel_value *item = loop->source->items->pdata[index];
	const struct cel_value *key = array_item_or_null(loop->source->keys, index);
	if (!key)
		key = node->second_name ? cel_int(loop->machine->arena, index) : item;
	loop->first = (struct scope){node->name, key, loop->outer};
	loop->second = (struct scope){node->second_name, item, &loop->first};
	return node->second_name ? &loop->second : &loop->first;
}

static const struct cel_value *quantify(struct iteration *loop)
{
	bool decisive = loop->node->kind == NODE_EXISTS;
	const struct cel_value *result = cel_bool(!decisive);
	for (guint i = 0; i < loop->source->items->len; i++)
		if (settles(evaluate_bool(loop->machine, node_child(loop->node, 1), enter(loop, i)),
			    decisive, &result))
			break;
	return result;
}

/* Adds what the body gives for one item to `made`. Returns an error, or NULL. */
static const struct cel_value *collect_one(struct iteration *loop, const struct scope *scope,
					   struct cel_value *made)
{
	struct machine *machine = loop->machine;
	const struct node *node = loop->node;
	bool filters = node->kind == NODE_FILTER || node->kind == NODE_EXISTS_ONE;
	if (filters || node->children->len > 2) {
		const struct cel_value *wanted = evaluate_bool(machine, node_child(node, 1), scope);
		if (wanted != cel_bool(true))
			return wanted->type == CEL_ERROR ? wanted : NULL;
	}
	bool gives_entries = node->kind == NODE_TRANSFORM_ENTRIES;
	const struct cel_value *value =
		filters ? loop->first.value
			: evaluate_as(machine, node_last_child(node), scope,
				      gives_entries ? CEL_MAP : CEL_ANY, "a map");
	if (value->type == CEL_ERROR)
		return value;

	if (node->kind == NODE_TRANSFORM_MAP)
		cel_map_add(made, loop->first.value, value);
	else if (!gives_entries)
		cel_list_add(made, value);
	ARRAY_FOR_EACH_AT(const struct cel_value, key, index, gives_entries ? value->keys : NULL) {
		if (cel_map_find(made, key, &machine->budget))
			return machine_fail(machine, node, "a key is repeated");
		cel_map_add(made, key, value->items->pdata[index]);
	}
	return NULL;
}

static const struct cel_value *evaluate_loop(struct machine *machine, const struct node *node,
					     const struct scope *scope)
{
	const struct cel_value *source = evaluate_as(machine, node_child(node, 0), scope,
						     CEL_LIST | CEL_MAP, "a list or a map");
	if (source->type == CEL_ERROR)
		return source;
	struct iteration loop = {machine, node, source, scope};
	if (node->kind == NODE_ALL || node->kind == NODE_EXISTS)
		return quantify(&loop);

	bool gives_map = node->kind == NODE_TRANSFORM_MAP || node->kind == NODE_TRANSFORM_ENTRIES;
	struct cel_value *made = cel_collection(machine->arena, gives_map ? CEL_MAP : CEL_LIST);
	for (guint i = 0; i < source->items->len; i++) {
		const struct cel_value *failure = collect_one(&loop, enter(&loop, i), made);
		if (failure)
			return failure;
	}
	if (node->kind == NODE_SORT_BY)
		return list_sort_by(machine, node, source->keys ?: source->items, made->items);
	return node->kind == NODE_EXISTS_ONE ? cel_bool(made->items->len == 1) : made;
}

static const struct cel_value *evaluate_choice(struct machine *machine, const struct node *node,
					       const struct scope *scope)
{
	const struct cel_value *condition = evaluate_bool(machine, node_child(node, 0), scope);
	if (condition->type == CEL_ERROR)
		return condition;
	return evaluate(machine, node_child(node, condition->boolean ? 1 : 2), scope);
}

static const struct cel_value *evaluate(struct machine *machine, const struct node *node,
					const struct scope *scope)
{
	if (--machine->budget < 0)
		return &out_of_budget;

	switch (node->kind) {
	case NODE_CONSTANT:
		return node->constant;
	case NODE_VARIABLE:
		while (scope->outer && !g_str_equal(scope->name, node->name))
			scope = scope->outer;
		return scope->value;
	case NODE_LIST:
	case NODE_MAP:
		return evaluate_collection(machine, node, scope);
	case NODE_INDEX:
	case NODE_TRY_INDEX:
	case NODE_HAS:
		return evaluate_index(machine, node, scope);
	case NODE_CALL:
		return evaluate_call(machine, node, scope);
	case NODE_AND:
	case NODE_OR:
		return evaluate_logic(machine, node, scope);
	case NODE_CHOICE:
		return evaluate_choice(machine, node, scope);
	case NODE_IF_ANY:
		return evaluate_as(machine, node_child(node, 0), scope, CEL_OPTIONAL,
				   "an optional");
	case NODE_BIND:
		return evaluate(machine, node_child(node, 1),
				&(struct scope){node->name,
						evaluate(machine, node_child(node, 0), scope),
						scope});
	case NODE_OPT_MAP:
	case NODE_OPT_FLAT_MAP:
		return map_optional(machine, node, scope);
	default:
		return evaluate_loop(machine, node, scope);
	}
}

bool cel_evaluate(const struct cel_program *program, const struct cel_value *device, bool *matches,
		  int64_t *cost, GError **error)
{
	struct machine machine = {program, cel_arena_new(), CEL_MAX_COST};
	const struct cel_value *result =
		evaluate_bool(&machine, program->root, &(struct scope){"device", device, NULL});
	*cost += CEL_MAX_COST - machine.budget;
	*matches = result == cel_bool(true);

	bool evaluated = machine.budget >= 0 && result->type != CEL_ERROR;
	if (machine.budget < 0)
		error_store(error, ERROR_TOO_LARGE, "the expression costs more than %d steps",
			    CEL_MAX_COST);
	else if (!evaluated)
		error_store(error, ERROR_INVALID, "%s", result->text);
	cel_arena_free(machine.arena);
	return evaluated;
}
