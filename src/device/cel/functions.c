#include "device/cel/functions.h"

#include <string.h>

#include "base/text.h"

static const struct function *const tables[] = {
	core_functions,
	string_functions,
	pattern_functions,
	format_functions,
	list_functions,
	amount_functions,
	NULL,
};

#define FUNCTION_FOR_EACH(row)                                                                     \
	for (const struct function *const *table = tables; *table; table++)                        \
		for (const struct function *row = *table; (row)->name; (row)++)

bool function_exists(const char *name)
{
	FUNCTION_FOR_EACH(row)
	{
		if (g_str_equal(row->name, name))
			return true;
	}
	return false;
}

const char *function_suggest(const char *name)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new();
	FUNCTION_FOR_EACH(row)
	{
		g_ptr_array_add(names, (void *)row->name);
	}
	g_ptr_array_add(names, NULL);
	return text_nearest(name, (const char *const *)names->pdata);
}

bool function_accepts(const struct function *row, const unsigned int *types)
{
	for (int i = 0; i < FUNCTION_MAX_ARGUMENTS; i++)
		if (types[i] ? !(row->arguments[i] & types[i]) : row->arguments[i])
			return false;
	return true;
}

GPtrArray *function_overloads(const struct node *call, const unsigned int *types)
{
	GPtrArray *rows = g_ptr_array_new();
	FUNCTION_FOR_EACH(row)
	{
		if (row->is_method == call->is_method && g_str_equal(row->name, call->name) &&
		    function_accepts(row, types))
			g_ptr_array_add(rows, (void *)row);
	}
	return rows;
}

static char *describe_arguments(const unsigned int *types, int first)
{
	GString *text = g_string_new(NULL);
	for (int i = first; i < FUNCTION_MAX_ARGUMENTS && types[i]; i++)
		g_string_append_printf(text, "%s%s", i > first ? ", " : "",
				       cel_type_name(types[i]));
	return g_string_free(text, false);
}

char *function_describe_mismatch(const struct node *call, const unsigned int *types)
{
	const char *first = cel_type_name(types[0]);
	g_autofree char *arguments = describe_arguments(types, call->is_method);
	if (call->is_method)
		return g_strdup_printf("there is no method %s.%s(%s)", first, call->name,
				       arguments);
	if (g_ascii_isalpha(call->name[0]) && !g_str_equal(call->name, "in"))
		return g_strdup_printf("there is no function %s(%s)", call->name, arguments);
	if (!types[1])
		return g_strdup_printf("\"%s\" does not apply to %s", call->name, first);

	const char *hint = "";
	if (types[0] == CEL_QUANTITY || types[1] == CEL_QUANTITY)
		hint = "; try a.compareTo(quantity('4Gi')) >= 0";
	else if (types[0] == CEL_SEMVER || types[1] == CEL_SEMVER)
		hint = "; try a.compareTo(semver('1.2.0')) >= 0";
	return g_strdup_printf("\"%s\" does not apply to %s and %s%s", call->name, first,
			       cel_type_name(types[1]), hint);
}

const struct cel_value *machine_fail(struct machine *machine, const struct node *node,
				     const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	g_autofree char *message = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	g_autofree char *located = program_locate(machine->program, node->offset, message);
	machine->budget -= (int64_t)(node->offset / 16 + strlen(located));
	return cel_text(machine->arena, CEL_ERROR, located);
}

const struct cel_value *call_string(const struct cel_call *call, char *text)
{
	call_pay(call, 1 + (int64_t)strlen(text) / TEXT_BYTES_PER_UNIT);
	const struct cel_value *value = cel_text(ARENA, CEL_STRING, text);
	g_free(text);
	return value;
}

const struct cel_value *call_fail_not_a(const struct cel_call *call, const char *what)
{
	g_autofree char *shown = text_shorten(call->a->text, 64);
	return CALL_FAIL("\"%s\" is not %s", shown, what);
}
