#include "cli/framework/list.h"

#include <string.h>

#include "base/each.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/client/client.h"

static bool has_in_name(const json_t *row, const char *value, GError **error)
{
	return strstr(json_get_string(row, "name") ?: "", value);
}

static const struct list_filter name_filter = {"name", has_in_name};

/* What follows "KEY=" in an argument of --filter, or NULL if that has another key. */
static const char *value_for(const struct list_filter *filter, const char *argument)
{
	size_t length = strlen(filter->key);
	return strncmp(argument, filter->key, length) == 0 && argument[length] == '='
		       ? argument + length + 1
		       : NULL;
}

static bool check_argument(struct cli *cli, const struct list_filter *filters, const char *argument,
			   GError **error)
{
	if (value_for(&name_filter, argument))
		return true;

	g_autoptr(GString) keys = g_string_new(name_filter.key);
	for (const struct list_filter *filter = filters; filter->key; filter++) {
		const char *value = value_for(filter, argument);
		g_autoptr(GError) mistake = NULL;
		if (value && filter->holds)
			filter->holds(NULL, value, &mistake);
		if (mistake)
			return usage_error(cli, error, "--filter %s: %s", filter->key,
					   mistake->message);
		if (value)
			return true;
		g_string_append_printf(keys, ", %s", filter->key);
	}
	return usage_error(cli, error, "--filter: \"%.*s\" is not one of %s",
			   (int)strcspn(argument, "="), argument, keys->str);
}

static bool passes(const struct cli *cli, const struct list_filter *filter, const json_t *row)
{
	size_t given = 0, held = 0;
	STRV_FOR_EACH(argument, cli_texts(cli, "filter")) {
		const char *value = value_for(filter, argument);
		given += value != NULL;
		held += value &&
			(filter->holds ? filter->holds(row, value, NULL)
				       : text_equal(json_get_string(row, filter->key), value));
	}
	return held == given || (held > 0 && !filter->all);
}

json_t *list_fetch(struct cli *cli, const char *collection, const char *query,
		   const struct list_filter *filters, GError **error)
{
	STRV_FOR_EACH(argument, cli_texts(cli, "filter"))
		if (!check_argument(cli, filters, argument, error))
			return NULL;

	g_autofree char *base = cli_has(cli, "all-namespaces")
					? client_global_path(cli, collection, NULL, error)
					: client_path(cli, collection, NULL, error);
	g_autofree char *path = base ? g_strconcat(base, query, NULL) : NULL;
	json_auto_t *rows = path ? client_get(cli, path, error) : NULL;
	if (!rows)
		return NULL;

	json_t *chosen = json_array(), *row;
	size_t index;
	json_array_foreach(rows, index, row) {
		bool wanted = passes(cli, &name_filter, row);
		for (const struct list_filter *filter = filters; filter->key; filter++)
			wanted = wanted && passes(cli, filter, row);
		if (wanted)
			json_array_append(chosen, row);
	}
	return chosen;
}

bool list_print(const struct cli *cli, const json_t *rows, const struct column *columns)
{
	g_autoptr(GArray) all = g_array_new(true, false, sizeof(struct column));
	if (cli_has(cli, "all-namespaces"))
		g_array_append_vals(all, &(struct column){"NAMESPACE", "namespace"}, 1);
	for (const struct column *column = columns; column->title; column++)
		g_array_append_vals(all, column, 1);
	return output_list(cli, rows, (const struct column *)all->data);
}
