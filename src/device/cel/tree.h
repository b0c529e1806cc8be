/* What the parts of the CEL implementation share. The lexer and parser make a tree, the checker
 * rejects what cannot be right, and the evaluator walks what remains. */
#pragma once

#include "device/cel/cel.h"

enum node_kind {
	NODE_CONSTANT,
	NODE_VARIABLE,
	NODE_LIST,
	NODE_MAP,       /* key, value, key, value, ... */
	NODE_INDEX,     /* a[b]; a.b is a['b'] */
	NODE_TRY_INDEX, /* a[?b] and a.?b, which give an optional */
	NODE_HAS,       /* has(a.b), with the children of a.b */
	NODE_CALL,      /* of a function or an operator; a method's receiver comes first */
	NODE_AND,       /* with any number of children */
	NODE_OR,
	NODE_CHOICE, /* a ? b : c */
	NODE_IF_ANY, /* ?a in a list or a map: an optional, which is left out if it has no value */
	/* In these the variables come from the first child, and the others see them. The last child
	 * is the body; one before it is a condition, without which an item is passed over. */
	NODE_BIND,
	NODE_OPT_MAP,
	NODE_OPT_FLAT_MAP,
	NODE_ALL,
	NODE_EXISTS,
	NODE_EXISTS_ONE,
	NODE_FILTER,
	NODE_TRANSFORM,
	NODE_TRANSFORM_MAP,
	NODE_TRANSFORM_ENTRIES,
	NODE_SORT_BY,
};

struct node {
	enum node_kind kind;
	size_t offset; /* in the text */
	int depth;
	char *name;
	char *second_name; /* of a loop with two variables: an index or a key, and then the item */
	bool is_method;
	const struct cel_value *constant;
	GPtrArray *overloads; /* of struct function: those that the checker could not rule out */
	GPtrArray *children;
};

struct cel_program {
	char *text;
	struct cel_arena *constants;
	GPtrArray *nodes; /* owns them */
	struct node *root;
};

static inline struct node *node_child(const struct node *node, guint index)
{
	return node->children->pdata[index];
}

static inline struct node *node_last_child(const struct node *node)
{
	return node_child(node, node->children->len - 1);
}

/* "column 3: ...", or "line 2, column 3: ..." in a text of several lines. */
char *program_locate(const struct cel_program *program, size_t offset, const char *message);
/* Sets an ERROR_INVALID that starts with the position, and returns NULL. */
void *program_fail(const struct cel_program *program, size_t offset, GError **error,
		   const char *format, ...) G_GNUC_PRINTF(4, 5);

bool program_parse(struct cel_program *program, GError **error);
bool program_check(struct cel_program *program, GError **error);
