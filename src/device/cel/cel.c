#include "device/cel/tree.h"

#include <string.h>

#include "base/error.h"

char *program_locate(const struct cel_program *program, size_t offset, const char *message)
{
	const char *line_start = program->text;
	int line = 1;
	for (const char *at = program->text; at < program->text + offset; at++) {
		if (*at == '\n') {
			line++;
			line_start = at + 1;
		}
	}
	long column = g_utf8_pointer_to_offset(line_start, program->text + offset) + 1;
	const char *first_break = strchr(program->text, '\n');
	if (line > 1 || (first_break && first_break[1]))
		return g_strdup_printf("line %d, column %ld: %s", line, column, message);
	return g_strdup_printf("column %ld: %s", column, message);
}

void *program_fail(const struct cel_program *program, size_t offset, GError **error,
		   const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	g_autofree char *message = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	g_autofree char *located = program_locate(program, offset, message);
	return error_set(error, ERROR_INVALID, "%s", located);
}

static void node_free(void *data)
{
	struct node *node = data;
	g_ptr_array_unref(node->children);
	g_clear_pointer(&node->overloads, g_ptr_array_unref);
	g_free(node->name);
	g_free(node->second_name);
	g_free(node);
}

struct cel_program *cel_compile(const char *text, GError **error)
{
	if (strlen(text) > CEL_MAX_BYTES)
		return error_set(error, ERROR_INVALID, "the expression is longer than %d bytes",
				 CEL_MAX_BYTES);
	if (!g_utf8_validate(text, -1, NULL))
		return error_set(error, ERROR_INVALID, "the expression is not valid UTF-8");

	struct cel_program *program = g_new0(struct cel_program, 1);
	program->text = g_strdup(text);
	program->constants = cel_arena_new();
	program->nodes = g_ptr_array_new_with_free_func(node_free);
	if (program_parse(program, error) && program_check(program, error))
		return program;
	cel_program_free(program);
	return NULL;
}

void cel_program_free(struct cel_program *program)
{
	if (!program)
		return;
	g_ptr_array_unref(program->nodes);
	cel_arena_free(program->constants);
	g_free(program->text);
	g_free(program);
}
