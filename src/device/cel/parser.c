/* Recursive descent. After the first error the input seems to end, so every rule winds up without
 * checking, and what it built is thrown away. */
#include <string.h>

#include "base/text.h"
#include "device/cel/functions.h"
#include "device/cel/lexer.h"

struct parser {
	struct cel_program *program;
	struct token token;
	int depth;
	GError *error;
};

static struct node *parse_expression(struct parser *parser);

static void fail(struct parser *parser, size_t offset, const char *message)
{
	if (!parser->error)
		program_fail(parser->program, offset, &parser->error, "%s", message);
	parser->token.kind = TOKEN_END;
}

static char *token_text(const struct parser *parser)
{
	return g_strndup(parser->program->text + parser->token.offset, parser->token.length);
}

static void fail_expecting(struct parser *parser, const char *what)
{
	g_autofree char *text = token_text(parser);
	g_autofree char *shown = text_shorten(text, 40);
	g_autofree char *message =
		parser->token.kind == TOKEN_END
			? g_strdup_printf("expected %s, but the expression ends", what)
			: g_strdup_printf("expected %s, but found \"%s\"", what, shown);
	fail(parser, parser->token.offset, message);
}

static void advance(struct parser *parser)
{
	if (parser->error || !token_advance(parser->program, &parser->token, &parser->error))
		parser->token.kind = TOKEN_END;
}

static bool is_at(const struct parser *parser, const char *text)
{
	const struct token *token = &parser->token;
	return token->kind != TOKEN_END && token->length == strlen(text) &&
	       strncmp(parser->program->text + token->offset, text, token->length) == 0;
}

static bool accept(struct parser *parser, const char *text)
{
	if (!is_at(parser, text))
		return false;
	advance(parser);
	return true;
}

static void expect(struct parser *parser, const char *text)
{
	if (accept(parser, text))
		return;
	g_autofree char *quoted = g_strdup_printf("\"%s\"", text);
	fail_expecting(parser, quoted);
}

static void check_depth(struct parser *parser, int depth, size_t offset)
{
	if (depth > CEL_MAX_DEPTH)
		fail(parser, offset,
		     "the expression is nested more than " G_STRINGIFY(CEL_MAX_DEPTH) " deep");
}

static void add_child(struct parser *parser, struct node *node, struct node *child)
{
	g_ptr_array_add(node->children, child);
	node->depth = MAX(node->depth, child->depth + 1);
	check_depth(parser, node->depth, node->offset);
}

/* At the current token. `first` is its first child, or NULL. */
static struct node *node_new(struct parser *parser, enum node_kind kind, struct node *first)
{
	struct node *node = g_new(struct node, 1);
	*node = (struct node){kind, parser->token.offset, .children = g_ptr_array_new()};
	g_ptr_array_add(parser->program->nodes, node);
	if (first)
		add_child(parser, node, first);
	return node;
}

/* The same, named for the token, which it passes. */
static struct node *take_node(struct parser *parser, enum node_kind kind, struct node *first)
{
	struct node *node = node_new(parser, kind, first);
	node->name = token_text(parser);
	advance(parser);
	return node;
}

static struct node *parse_item(struct parser *parser, bool optional)
{
	struct node *item = parse_expression(parser);
	return optional ? node_new(parser, NODE_IF_ANY, item) : item;
}

static void parse_items(struct parser *parser, struct node *node, const char *closer)
{
	while (!is_at(parser, closer)) {
		bool optional = node->kind != NODE_CALL && accept(parser, "?");
		if (node->kind == NODE_MAP) {
			add_child(parser, node, parse_expression(parser));
			expect(parser, ":");
		}
		add_child(parser, node, parse_item(parser, optional));
		if (!accept(parser, ","))
			break;
	}
	expect(parser, closer);
}

/* A name may have several rows, of which the first has the usage. */
static const struct macro {
	const char *name;
	enum node_kind kind;
	guint variables;
	guint expressions;
	const char *usage;
} macros[] = {
	{"bind", NODE_BIND, 1, 2, "write cel.bind(name, value, expression)"},
	{"optMap", NODE_OPT_MAP, 1, 1, "write optional.optMap(name, expression)"},
	{"optFlatMap", NODE_OPT_FLAT_MAP, 1, 1, "write optional.optFlatMap(name, expression)"},
	{"all", NODE_ALL, 1, 1, "write list.all(name, condition)"},
	{"all", NODE_ALL, 2, 1},
	{"exists", NODE_EXISTS, 1, 1, "write list.exists(name, condition)"},
	{"exists", NODE_EXISTS, 2, 1},
	{"exists_one", NODE_EXISTS_ONE, 1, 1, "write list.exists_one(name, condition)"},
	{"exists_one", NODE_EXISTS_ONE, 2, 1},
	{"existsOne", NODE_EXISTS_ONE, 1, 1, "write list.existsOne(index, name, condition)"},
	{"existsOne", NODE_EXISTS_ONE, 2, 1},
	{"filter", NODE_FILTER, 1, 1, "write list.filter(name, condition)"},
	{"map", NODE_TRANSFORM, 1, 1, "write list.map(name, expression)"},
	{"map", NODE_TRANSFORM, 1, 2},
	{"sortBy", NODE_SORT_BY, 1, 1, "write list.sortBy(name, expression)"},
	{"transformList", NODE_TRANSFORM, 2, 1,
	 "write list.transformList(index, name, expression)"},
	{"transformList", NODE_TRANSFORM, 2, 2},
	{"transformMap", NODE_TRANSFORM_MAP, 2, 1, "write map.transformMap(key, name, expression)"},
	{"transformMap", NODE_TRANSFORM_MAP, 2, 2},
	{"transformMapEntry", NODE_TRANSFORM_ENTRIES, 2, 1,
	 "write map.transformMapEntry(key, name, entries)"},
	{"transformMapEntry", NODE_TRANSFORM_ENTRIES, 2, 2},
	{0},
};

static bool is_variable(const struct node *node, const char *name)
{
	return node->kind == NODE_VARIABLE && (!name || g_str_equal(node->name, name));
}

static bool has_form_of(const struct node *call, const struct macro *macro)
{
	if (call->children->len != 1 + macro->variables + macro->expressions ||
	    !is_variable(node_child(call, 1), NULL))
		return false;
	if (macro->variables == 2)
		return is_variable(node_child(call, 2), NULL) &&
		       !is_variable(node_child(call, 2), node_child(call, 1)->name);
	return macro->kind != NODE_BIND || is_variable(node_child(call, 0), "cel");
}

/* Turns RECEIVER.macro(VARIABLE, ...) into a node that binds the variable. */
static void expand_macro(struct parser *parser, struct node *call)
{
	const char *usage = NULL;
	for (const struct macro *macro = macros; macro->name; macro++) {
		if (!g_str_equal(call->name, macro->name))
			continue;
		usage = usage ?: macro->usage;
		if (!has_form_of(call, macro))
			continue;
		call->kind = macro->kind;
		text_set(&call->name, node_child(call, 1)->name);
		call->second_name =
			macro->variables == 2 ? g_strdup(node_child(call, 2)->name) : NULL;
		g_ptr_array_remove_range(call->children, 1, macro->variables);
		if (macro->kind == NODE_BIND)
			g_ptr_array_remove_index(call->children, 0);
		return;
	}
	if (usage)
		fail(parser, call->offset, usage);
}

/* Turns what looks like a method of a variable, such as sets.contains(a, b), into a function. */
static void join_namespace(struct node *call)
{
	const struct node *receiver = node_child(call, 0);
	g_autofree char *name = is_variable(receiver, NULL)
					? g_strconcat(receiver->name, ".", call->name, NULL)
					: NULL;
	if (!name || !function_exists(name))
		return;
	text_set(&call->name, name);
	call->is_method = false;
	g_ptr_array_remove_index(call->children, 0);
}

static struct node *as_presence_test(struct parser *parser, struct node *call)
{
	if (call->children->len != 1 || node_child(call, 0)->kind != NODE_INDEX) {
		fail(parser, call->offset, "has() takes a field, as in has(a.b)");
		return call;
	}
	node_child(call, 0)->kind = NODE_HAS;
	return node_child(call, 0);
}

static struct node *parse_word(struct parser *parser)
{
	struct node *node = take_node(parser, NODE_VARIABLE, NULL);
	if (g_str_equal(node->name, "true") || g_str_equal(node->name, "false")) {
		node->kind = NODE_CONSTANT;
		node->constant = cel_bool(node->name[0] == 't');
	} else if (accept(parser, "(")) {
		node->kind = NODE_CALL;
		parse_items(parser, node, ")");
		if (g_str_equal(node->name, "has"))
			return as_presence_test(parser, node);
	}
	return node;
}

static struct node *parse_primary(struct parser *parser)
{
	if (parser->token.kind == TOKEN_WORD)
		return parse_word(parser);
	if (accept(parser, "(")) {
		struct node *inner = parse_expression(parser);
		expect(parser, ")");
		return inner;
	}
	if (is_at(parser, "[") || is_at(parser, "{")) {
		bool is_list = is_at(parser, "[");
		struct node *node = take_node(parser, is_list ? NODE_LIST : NODE_MAP, NULL);
		parse_items(parser, node, is_list ? "]" : "}");
		return node;
	}
	if (parser->token.kind != TOKEN_CONSTANT)
		fail_expecting(parser, "a value");
	struct node *node = node_new(parser, NODE_CONSTANT, NULL);
	node->constant = parser->token.constant;
	advance(parser);
	return node;
}

/* What follows a dot. */
static struct node *parse_member(struct parser *parser, struct node *receiver)
{
	bool optional = accept(parser, "?");
	if (parser->token.kind != TOKEN_WORD)
		fail_expecting(parser, "the name of a field or a method");
	struct node *key = node_new(parser, NODE_CONSTANT, NULL);
	struct node *node = take_node(parser, optional ? NODE_TRY_INDEX : NODE_INDEX, receiver);
	if (optional || !accept(parser, "(")) {
		key->constant = cel_text(parser->program->constants, CEL_STRING, node->name);
		add_child(parser, node, key);
		return node;
	}
	node->kind = NODE_CALL;
	node->is_method = true;
	parse_items(parser, node, ")");
	join_namespace(node);
	expand_macro(parser, node);
	return node;
}

static struct node *parse_postfix(struct parser *parser)
{
	struct node *node = parse_primary(parser);
	for (;;) {
		if (accept(parser, ".")) {
			node = parse_member(parser, node);
		} else if (accept(parser, "[")) {
			node = node_new(parser, accept(parser, "?") ? NODE_TRY_INDEX : NODE_INDEX,
					node);
			add_child(parser, node, parse_expression(parser));
			expect(parser, "]");
		} else {
			return node;
		}
	}
}

static struct node *parse_unary(struct parser *parser)
{
	if (!is_at(parser, "!") && !is_at(parser, "-"))
		return parse_postfix(parser);

	struct node *node = take_node(parser, NODE_CALL, NULL);
	check_depth(parser, ++parser->depth, node->offset);
	add_child(parser, node, parse_unary(parser));
	parser->depth--;
	return node;
}

/* From the loosest to the tightest. */
static const struct {
	enum node_kind kind;
	const char *operators[8];
} levels[] = {
	{NODE_OR, {"||"}},
	{NODE_AND, {"&&"}},
	{NODE_CALL, {"==", "!=", "<", "<=", ">", ">=", "in"}},
	{NODE_CALL, {"+", "-"}},
	{NODE_CALL, {"*", "/", "%"}},
};

static bool is_at_level(const struct parser *parser, size_t level)
{
	for (const char *const *symbol = levels[level].operators; *symbol; symbol++)
		if (is_at(parser, *symbol))
			return true;
	return false;
}

static struct node *parse_binary(struct parser *parser, size_t level)
{
	if (level == G_N_ELEMENTS(levels))
		return parse_unary(parser);

	struct node *node = parse_binary(parser, level + 1);
	for (bool first = true; is_at_level(parser, level); first = false) {
		/* A long run of || or && is one wide node, not a deep one. */
		if (first || levels[level].kind == NODE_CALL)
			node = take_node(parser, levels[level].kind, node);
		else
			advance(parser);
		add_child(parser, node, parse_binary(parser, level + 1));
	}
	return node;
}

static struct node *parse_expression(struct parser *parser)
{
	check_depth(parser, ++parser->depth, parser->token.offset);
	struct node *node = parse_binary(parser, 0);
	if (is_at(parser, "?")) {
		node = take_node(parser, NODE_CHOICE, node);
		add_child(parser, node, parse_binary(parser, 0));
		expect(parser, ":");
		add_child(parser, node, parse_expression(parser));
	}
	parser->depth--;
	return node;
}

bool program_parse(struct cel_program *program, GError **error)
{
	struct parser parser = {.program = program};
	advance(&parser);
	program->root = parse_expression(&parser);
	if (parser.token.kind != TOKEN_END)
		fail_expecting(&parser, "an operator");
	if (!parser.error)
		return true;
	g_propagate_error(error, parser.error);
	return false;
}
