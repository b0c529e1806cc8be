#include "cli/framework/output.h"

#include <inttypes.h>
#include <libsmartcols/libsmartcols.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/advice.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/client/client.h"
#include "os/clock.h"

static char *join_items(const json_t *container, const char *member)
{
	g_auto(GStrv) items = NULL;
	size_t index;
	const char *key;
	json_t *item;
	json_array_foreach(container, index, item) {
		g_autofree char *text = cell_plain(member ? json_object_get(item, member) : item);
		strv_append(&items, text ?: "-");
	}
	json_object_foreach((json_t *)container, key, item) {
		g_autofree char *text = cell_plain(item);
		g_autofree char *pair = g_strconcat(key, "=", text, NULL);
		strv_append(&items, pair);
	}
	return items ? g_strjoinv(",", items) : NULL;
}

char *cell_plain(const json_t *value)
{
	if (!value || json_is_null(value))
		return NULL;
	if (json_is_string(value))
		return g_strdup(json_string_value(value));
	if (json_is_boolean(value))
		return g_strdup(json_is_true(value) ? "yes" : "no");
	return json_is_number(value) ? json_print(value) : join_items(value, NULL);
}

char *cell_members(const json_t *list, const char *member)
{
	return join_items(list, member);
}

char *cell_size(const json_t *value)
{
	return json_integer_value(value) > 0 ? size_format(json_integer_value(value)) : NULL;
}

char *cell_age(const json_t *value)
{
	g_autoptr(GDateTime) time =
		g_date_time_new_from_iso8601(json_string_value(value) ?: "", NULL);
	if (!time)
		return NULL;

	int64_t seconds = llabs(clock_wall_ms() / 1000 - g_date_time_to_unix(time));
	const struct {
		int64_t seconds;
		char suffix;
	} units[] = {{86400, 'd'}, {3600, 'h'}, {60, 'm'}};
	for (size_t i = 0; i < G_N_ELEMENTS(units); i++)
		if (seconds >= 2 * units[i].seconds)
			return g_strdup_printf("%" PRId64 "%c", seconds / units[i].seconds,
					       units[i].suffix);
	return g_strdup_printf("%" PRId64 "s", seconds);
}

G_GNUC_PRINTF(3, 0)
static void print_escaped(FILE *stream, const char *prefix, const char *format, va_list args)
{
	g_autofree char *text = g_strdup_vprintf(format, args);
	g_autofree char *escaped = text_escape(text);
	fprintf(stream, "%s%s\n", prefix, escaped);
}

void output_long_text(FILE *stream, const char *label, const char *margin, const char *text)
{
	g_autofree char *escaped = text_escape(text);
	if (!strstr(escaped, "\\n")) {
		fprintf(stream, "%s%s\n", label, escaped);
		return;
	}
	/* The daemon has escaped a driver's line ends already. \\nas is a server, though. */
	g_auto(GStrv) lines = g_regex_split_simple("(?:\\\\x0d)?(?<!\\\\)\\\\n", escaped, 0, 0);
	fprintf(stream, "%s%s\n", label, lines[0] ?: "");
	for (size_t i = 1; i < g_strv_length(lines); i++)
		if (*lines[i])
			fprintf(stream, "%s| %s\n", margin, lines[i]);
}

void output_line(const char *format, ...)
{
	va_list args;
	va_start(args, format);
	print_escaped(stdout, "", format, args);
	va_end(args);
}

void output_warning(const char *format, ...)
{
	fflush(stdout);
	va_list args;
	va_start(args, format);
	print_escaped(stderr, "berth: ", format, args);
	va_end(args);
}

void output_failure(const char *message)
{
	fflush(stdout);
	if (failure_quotes_driver(message))
		output_long_text(stderr, "berth: ", "       ", message);
	else
		output_warning("%s", message);

	const char *advice = failure_advice(failure_cause_of(message));
	if (advice)
		output_warning("%s", advice);
}

void output_json(const json_t *value)
{
	/* In ASCII, since JSON by itself lets some control characters through. */
	json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_ENCODE_ANY);
	putchar('\n');
}

bool output_result(const struct cli *cli, const json_t *value, const char *format, ...)
{
	if (cli->json) {
		output_json(value);
		return true;
	}
	va_list args;
	va_start(args, format);
	print_escaped(stdout, "", format, args);
	va_end(args);
	return true;
}

static void add_row(struct libscols_table *table, const json_t *row, const struct column *columns)
{
	struct libscols_line *line = scols_table_new_line(table, NULL);
	for (size_t i = 0; columns[i].title; i++) {
		const json_t *value =
			columns[i].member ? json_object_get(row, columns[i].member) : row;
		g_autofree char *text = (columns[i].format ?: cell_plain)(value);
		g_autofree char *escaped = text_escape(text_is_empty(text) ? "-" : text);
		scols_line_set_data(line, i, escaped);
	}
}

/* Once each, though a plugin has a row for each of its types. */
static bool print_names(const struct cli *cli, const json_t *rows)
{
	g_autoptr(GHashTable) printed =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	size_t index;
	json_t *row;
	json_array_foreach(rows, index, row) {
		const char *name = json_get_string(row, "name") ?: json_get_string(row, "id") ?: "-";
		char *full = cli_has(cli, "all-namespaces")
				     ? g_strjoin("/", json_get_string(row, "namespace"), name, NULL)
				     : g_strdup(name);
		if (g_hash_table_add(printed, full))
			output_line("%s", full);
	}
	return true;
}

bool output_list(const struct cli *cli, const json_t *rows, const struct column *columns)
{
	if (cli_has(cli, "quiet"))
		return print_names(cli, rows);
	if (cli->json) {
		output_json(rows);
		return true;
	}

	/* Widths are counted in the C library's locale, and our text is always UTF-8. */
	setlocale(LC_CTYPE, "C.UTF-8");
	struct libscols_table *table = scols_new_table();
	scols_table_set_column_separator(table, "  ");
	scols_table_enable_noencoding(table, true);
	/* Fitting a terminal would cut names short, and people copy them. */
	scols_table_set_termforce(table, SCOLS_TERMFORCE_NEVER);
	GString *titles = g_string_new(NULL);
	for (const struct column *column = columns; column->title; column++) {
		scols_table_new_column(table, column->title, 0, 0);
		g_string_append_printf(titles, "%s%s", titles->len ? "  " : "", column->title);
	}

	size_t index;
	json_t *row;
	json_array_foreach(rows, index, row)
		add_row(table, row, columns);
	/* For a table without rows the library prints nothing at all. */
	if (json_array_size(rows) == 0)
		puts(titles->str);
	else
		scols_print_table(table);
	g_string_free(titles, true);
	scols_unref_table(table);
	return true;
}

static void print_members(const json_t *object, int indent, bool is_item);

static void print_items(const json_t *array, int indent)
{
	size_t index;
	json_t *item;
	json_array_foreach(array, index, item) {
		g_autofree char *text = cell_plain(item);
		if (json_is_object(item))
			print_members(item, indent + 2, true);
		else
			output_line("%*s- %s", indent, "", text ?: "");
	}
}

static void print_members(const json_t *object, int indent, bool is_item)
{
	const char *key;
	json_t *value;
	json_object_foreach((json_t *)object, key, value) {
		g_autofree char *text = cell_plain(value);
		if (!text)
			continue;
		bool nests = json_is_object(value) || json_is_array(value);
		output_line("%*s%s:%s%s", indent, is_item ? "- " : "", key, nests ? "" : " ",
			    nests ? "" : text);
		is_item = false;
		print_members(value, indent + 2, false);
		print_items(value, indent + 2);
	}
}

bool output_object(const struct cli *cli, const json_t *object)
{
	if (cli->json)
		output_json(object);
	else
		print_members(object, 0, false);
	return true;
}

static json_t *fetch(struct cli *cli, char *path, GError **error)
{
	json_t *value = path ? client_get(cli, path, error) : NULL;
	g_free(path);
	return value;
}

bool output_fetched_list(struct cli *cli, char *path, const struct column *columns, GError **error)
{
	json_auto_t *rows = fetch(cli, path, error);
	return rows && output_list(cli, rows, columns);
}

bool output_fetched_object(struct cli *cli, char *path, GError **error)
{
	json_auto_t *object = fetch(cli, path, error);
	return object && output_object(cli, object);
}
