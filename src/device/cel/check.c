/* Finds the mistakes that need no device. For each node it works out the set of types that its
 * value may have, and rejects only what would fail for all of them. */
#include "base/each.h"
#include "base/error.h"
#include "base/text.h"
#include "device/cel/functions.h"

/* No types at all means that checking has failed. */
struct shape {
	unsigned int types;
	const struct shape *item; /* what indexing gives, if that is known */
	bool is_device;
};

struct scope {
	const char *name;
	struct shape shape;
	const struct scope *outer;
};

struct checker {
	struct cel_program *program;
	GError **error;
};

#define SHAPE(set) ((struct shape){.types = (set)})
#define FAIL(node, ...)                                                                            \
	(program_fail(checker->program, (node)->offset, checker->error, __VA_ARGS__), SHAPE(0))

static struct shape check(struct checker *checker, struct node *node, const struct scope *scope);

static struct shape check_as(struct checker *checker, struct node *node, const struct scope *scope,
			     unsigned int types, const char *what)
{
	struct shape shape = check(checker, node, scope);
	if (shape.types && !(shape.types & types))
		return FAIL(node, "expected %s, but this is of type %s", what,
			    cel_type_name(shape.types));
	return shape;
}

static struct shape check_bool(struct checker *checker, struct node *node,
			       const struct scope *scope)
{
	return check_as(checker, node, scope, CEL_BOOL, "true or false");
}

static struct shape fail_unknown(struct checker *checker, const struct node *node, const char *what,
				 const char *name, const char *nearest)
{
	g_autofree char *shown = text_shorten(name, 64);
	if (nearest)
		return FAIL(node, "unknown %s \"%s\"; did you mean \"%s\"?", what, shown, nearest);
	return FAIL(node, "unknown %s \"%s\"", what, shown);
}

static struct shape check_variable(struct checker *checker, const struct node *node,
				   const struct scope *scope)
{
	for (; scope; scope = scope->outer)
		if (g_str_equal(scope->name, node->name))
			return scope->shape;
	return fail_unknown(checker, node, "variable", node->name,
			    text_nearest(node->name, (const char *const[]){"device", NULL}));
}

static struct shape check_device_field(struct checker *checker, const struct node *key)
{
	static const struct shape attribute = {.types = CEL_BOOL | CEL_INT | CEL_STRING |
							CEL_SEMVER | CEL_LIST};
	static const struct shape amount = {.types = CEL_QUANTITY};
	static const struct shape attributes = {CEL_MAP, .item = &attribute};
	static const struct shape amounts = {CEL_MAP, .item = &amount};
	static const char *const names[] = {"driver", "attributes", "capacity",
					    "allowMultipleAllocations", NULL};
	static const struct shape shapes[] = {
		{.types = CEL_STRING},
		{CEL_MAP, .item = &attributes},
		{CEL_MAP, .item = &amounts},
		{.types = CEL_BOOL},
	};
	for (size_t i = 0; names[i]; i++)
		if (g_str_equal(names[i], key->constant->text))
			return shapes[i];
	return fail_unknown(checker, key, "field of device", key->constant->text,
			    text_nearest(key->constant->text, names));
}

static struct shape check_index(struct checker *checker, struct node *node,
				const struct scope *scope)
{
	struct node *key = node_child(node, 1);
	struct shape base = check_as(checker, node_child(node, 0), scope,
				     CEL_MAP | CEL_LIST | CEL_OPTIONAL, "a map or a list");
	if (!base.types || !check(checker, key, scope).types)
		return SHAPE(0);

	struct shape item = base.item ? *base.item : SHAPE(CEL_ANY);
	if (base.is_device && key->constant && key->constant->type == CEL_STRING)
		item = check_device_field(checker, key);
	/* What is selected from an optional is one too. */
	if (base.types == CEL_OPTIONAL && node->kind == NODE_INDEX)
		return SHAPE(CEL_OPTIONAL);
	if (!item.types || node->kind == NODE_INDEX)
		return item;
	return SHAPE(node->kind == NODE_HAS ? CEL_BOOL : CEL_OPTIONAL);
}

/* Tries a call whose string is written out, so that a bad quantity, version or regular expression
 * is found now. */
static bool try_constant(struct checker *checker, const struct node *node,
			 const struct function *row)
{
	bool has_pattern = strv_contains((char *[]){"matches", "find", "findAll", NULL}, row->name);
	if (!has_pattern && node->children->len != 1)
		return true;
	const struct cel_value *text = node_child(node, has_pattern)->constant;
	if (!text || text->type != CEL_STRING)
		return true;

	struct machine machine = {checker->program, checker->program->constants, CEL_MAX_COST};
	const struct cel_value *empty = cel_text(machine.arena, CEL_STRING, "");
	const struct cel_value *result = row->apply(&(struct cel_call){&machine, node, row->variant,
								       has_pattern ? empty : text,
								       has_pattern ? text : NULL});
	return result->type != CEL_ERROR ||
	       error_set(checker->error, ERROR_INVALID, "%s", result->text);
}

static bool can_be_equal(unsigned int a, unsigned int b)
{
	return (a & b) || ((a & CEL_NUMBER) && (b & CEL_NUMBER));
}

static struct shape check_call(struct checker *checker, struct node *node,
			       const struct scope *scope)
{
	if (!function_exists(node->name))
		return fail_unknown(checker, node, "function", node->name,
				    function_suggest(node->name));
	if (node->children->len > FUNCTION_MAX_ARGUMENTS)
		return FAIL(node, "too many arguments for %s", node->name);

	unsigned int types[FUNCTION_MAX_ARGUMENTS] = {0};
	for (guint i = 0; i < node->children->len; i++)
		if (!(types[i] = check(checker, node_child(node, i), scope).types))
			return SHAPE(0);

	bool is_equality = g_str_equal(node->name, "==") || g_str_equal(node->name, "!=");
	node->overloads = function_overloads(node, types);
	const struct function *row = array_item_or_null(node->overloads, 0);
	if (!row || (is_equality && !can_be_equal(types[0], types[1]))) {
		g_autofree char *message = function_describe_mismatch(node, types);
		return FAIL(node, "%s", message);
	}
	if (!try_constant(checker, node, row))
		return SHAPE(0);

	struct shape result = {0};
	ARRAY_FOR_EACH(const struct function, overload, node->overloads)
		result.types |= overload->result;
	return result;
}

static struct shape check_choice(struct checker *checker, struct node *node,
				 const struct scope *scope)
{
	if (!check_bool(checker, node_child(node, 0), scope).types)
		return SHAPE(0);
	unsigned int first = check(checker, node_child(node, 1), scope).types;
	unsigned int second = first ? check(checker, node_child(node, 2), scope).types : 0;
	return SHAPE(second ? first | second : 0);
}

static struct shape check_bind(struct checker *checker, struct node *node,
			       const struct scope *scope)
{
	struct scope inner = {node->name, check(checker, node_child(node, 0), scope), scope};
	return inner.shape.types ? check(checker, node_child(node, 1), &inner) : SHAPE(0);
}

/* The types in a macro. */
static const struct macro_types {
	unsigned int source, body, result;
} macro_types[] = {
	[NODE_OPT_MAP] = {CEL_OPTIONAL, CEL_ANY, CEL_OPTIONAL},
	[NODE_OPT_FLAT_MAP] = {CEL_OPTIONAL, CEL_OPTIONAL, CEL_OPTIONAL},
	[NODE_ALL] = {CEL_LIST | CEL_MAP, CEL_BOOL, CEL_BOOL},
	[NODE_EXISTS] = {CEL_LIST | CEL_MAP, CEL_BOOL, CEL_BOOL},
	[NODE_EXISTS_ONE] = {CEL_LIST | CEL_MAP, CEL_BOOL, CEL_BOOL},
	[NODE_FILTER] = {CEL_LIST | CEL_MAP, CEL_BOOL, CEL_LIST},
	[NODE_TRANSFORM] = {CEL_LIST | CEL_MAP, CEL_ANY, CEL_LIST},
	[NODE_TRANSFORM_MAP] = {CEL_LIST | CEL_MAP, CEL_ANY, CEL_MAP},
	[NODE_TRANSFORM_ENTRIES] = {CEL_LIST | CEL_MAP, CEL_MAP, CEL_MAP},
	[NODE_SORT_BY] = {CEL_LIST, CEL_ORDERED, CEL_LIST},
};

static const char *describe_types(unsigned int types)
{
	switch (types) {
	case CEL_BOOL:
		return "true or false";
	case CEL_OPTIONAL:
		return "an optional";
	case CEL_LIST:
		return "a list";
	case CEL_MAP:
		return "a map";
	case CEL_ORDERED:
		return "a number, a string or a bool";
	default:
		return "a list or a map";
	}
}

static struct shape check_macro(struct checker *checker, struct node *node,
				const struct scope *scope)
{
	const struct macro_types *types = &macro_types[node->kind];
	const struct scope first = {node->name, SHAPE(CEL_ANY), scope};
	const struct scope second = {node->second_name, SHAPE(CEL_ANY), &first};
	const struct scope *inner = node->second_name ? &second : &first;
	bool sound = check_as(checker, node_child(node, 0), scope, types->source,
			      describe_types(types->source))
			     .types &&
		     (node->children->len == 2 ||
		      check_bool(checker, node_child(node, 1), inner).types) &&
		     check_as(checker, node_last_child(node), inner, types->body,
			      describe_types(types->body))
			     .types;
	return SHAPE(sound ? types->result : 0);
}

static struct shape check_children(struct checker *checker, struct node *node,
				   const struct scope *scope, enum cel_type result)
{
	ARRAY_FOR_EACH(struct node, child, node->children)
		if (!(result == CEL_BOOL ? check_bool : check)(checker, child, scope).types)
			return SHAPE(0);
	return SHAPE(result);
}

static struct shape check(struct checker *checker, struct node *node, const struct scope *scope)
{
	switch (node->kind) {
	case NODE_CONSTANT:
		return SHAPE(node->constant->type);
	case NODE_VARIABLE:
		return check_variable(checker, node, scope);
	case NODE_LIST:
		return check_children(checker, node, scope, CEL_LIST);
	case NODE_MAP:
		return check_children(checker, node, scope, CEL_MAP);
	case NODE_AND:
	case NODE_OR:
		return check_children(checker, node, scope, CEL_BOOL);
	case NODE_INDEX:
	case NODE_TRY_INDEX:
	case NODE_HAS:
		return check_index(checker, node, scope);
	case NODE_CALL:
		return check_call(checker, node, scope);
	case NODE_CHOICE:
		return check_choice(checker, node, scope);
	case NODE_IF_ANY:
		return check_as(checker, node_child(node, 0), scope, CEL_OPTIONAL, "an optional");
	case NODE_BIND:
		return check_bind(checker, node, scope);
	default:
		return check_macro(checker, node, scope);
	}
}

bool program_check(struct cel_program *program, GError **error)
{
	struct checker checker = {program, error};
	const struct scope scope = {"device", {CEL_MAP, .is_device = true}, NULL};
	return check_bool(&checker, program->root, &scope).types != 0;
}
