/* The operators, functions and methods of CEL, in tables for the checker and the evaluator. */
#pragma once

#include "device/cel/tree.h"

#define FUNCTION_MAX_ARGUMENTS 4
/* Reading or writing this much text costs one unit. */
#define TEXT_BYTES_PER_UNIT 8

/* One evaluation. */
struct machine {
	const struct cel_program *program;
	struct cel_arena *arena;
	int64_t budget;
};

struct cel_call {
	struct machine *machine;
	const struct node *node;
	int variant;
	const struct cel_value *a, *b, *c, *d; /* NULL past the last argument */
};

typedef const struct cel_value *function_fn(const struct cel_call *call);

/* A name may have several rows. */
struct function {
	const char *name;
	bool is_method;
	unsigned int arguments[FUNCTION_MAX_ARGUMENTS]; /* sets of types; 0 if there is no such */
	unsigned int result;
	function_fn *apply;
	int variant; /* tells `apply` which of its names was used */
};

/* Each ends with an empty row. */
extern const struct function core_functions[], string_functions[], pattern_functions[],
	format_functions[], list_functions[], amount_functions[];

bool function_exists(const char *name);
/* A known name like this one, or NULL. */
const char *function_suggest(const char *name);
/* `types` has a set of types for each argument, and then zeros. */
bool function_accepts(const struct function *row, const unsigned int *types);
/* The rows for this call that accept the types. Free only the array. */
GPtrArray *function_overloads(const struct node *call, const unsigned int *types);
/* Says that no row fits. The caller frees it. */
char *function_describe_mismatch(const struct node *call, const unsigned int *types);

/* An error value that says where it arose. */
const struct cel_value *machine_fail(struct machine *machine, const struct node *node,
				     const char *format, ...) G_GNUC_PRINTF(3, 4);

/* The items of a list in the order of their keys, or an error. */
const struct cel_value *list_sort_by(struct machine *machine, const struct node *node,
				     const GPtrArray *items, const GPtrArray *keys);

/*
 * For the functions themselves, whose argument is `call`
 */

#define ARENA (call->machine->arena)
#define BUDGET (&call->machine->budget)
#define CALL_FAIL(...) machine_fail(call->machine, call->node, __VA_ARGS__)

/* False once the budget is spent. The evaluation then fails, whatever the function returns. */
static inline bool call_pay(const struct cel_call *call, int64_t cost)
{
	return (*BUDGET -= cost) >= 0;
}

/* Takes the text, and pays for it. */
const struct cel_value *call_string(const struct cel_call *call, char *text);
/* An error that says that the first argument, a string, is not `what`. */
const struct cel_value *call_fail_not_a(const struct cel_call *call, const char *what);
/* Between double quotes, with escapes. The caller frees it. */
char *string_quote(const char *plain);

#define DOUBLE_FORMAT_COST 50
/* As Go's %g writes it. The caller frees it. */
char *double_format(double value);
