/* berth volume list and prune. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/json.h"
#include "base/labels.h"
#include "base/name.h"
#include "base/strmap.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/client/client.h"
#include "cli/framework/list.h"
#include "cli/lists/volume_cells.h"
#include "os/clock.h"

static bool selects(const struct label_selector *selector, const json_t *volume)
{
	g_autoptr(GHashTable) labels = NULL;
	const char *key;
	json_t *value;
	json_object_foreach(json_object_get(volume, "labels"), key, value)
		strmap_set(&labels, key, json_string_value(value) ?: "");
	return label_selector_matches(selector, labels);
}

static bool has_label(const json_t *volume, const char *value, GError **error)
{
	g_autoptr(LabelSelector) selector = label_selector_parse_term(value, error);
	return selector && selects(selector, volume);
}

static bool lacks_label(const json_t *volume, const char *value, GError **error)
{
	return !has_label(volume, value, error);
}

static bool is_unused(const json_t *volume)
{
	return json_array_size(json_object_get(volume, "claims")) == 0 &&
	       !json_object_get(volume, "holder") && !json_object_get(volume, "reservedBy") &&
	       !json_object_get(volume, "containers");
}

static bool is_dangling(const json_t *volume, const char *value, GError **error)
{
	bool wanted = g_str_equal(value, "true") || g_str_equal(value, "1");
	if (!wanted && !g_str_equal(value, "false") && !g_str_equal(value, "0"))
		return error_set(error, ERROR_INVALID, "expected true or false");
	return is_unused(volume) == wanted;
}

static bool is_in_state(const json_t *volume, const char *value, GError **error)
{
	static const char *const states[] = {"ready",    "creating",    "validating", "filling",
					     "deleting", "failed",      "full",       "abnormal",
					     "stalled",  "unreachable", NULL};
	if (!g_strv_contains(states, value)) {
		g_autofree char *all = g_strjoinv(", ", (char **)states);
		return error_set(error, ERROR_INVALID, "\"%s\" is not one of %s", value, all);
	}
	g_autofree char *shown = cell_volume_state(volume);
	return text_equal(shown, value) || text_equal(volume_row_trouble(volume), value);
}

/* When it was last used or, if it never was, made. */
static const char *idle_since(const json_t *volume)
{
	return json_get_string(json_object_get(volume, "lastUse"), "endedAt")
		       ?: json_get_string(volume, "createdAt");
}

static bool is_idle_for(const json_t *volume, const char *value, GError **error)
{
	int64_t idle_ms;
	return duration_parse(value, &idle_ms, error) && is_unused(volume) &&
	       clock_wall_ms() - time_ms(idle_since(volume)) >= idle_ms;
}

static json_t *fetch_volumes(struct cli *cli, const char *query, GError **error)
{
	static const struct list_filter filters[] = {
		{"label", has_label, .all = true},
		{"label!", lacks_label, .all = true},
		{"plugin"},
		{"class"},
		{"state", is_in_state},
		{"dangling", is_dangling},
		{"until", is_idle_for, .all = true},
		{0},
	};
	const char *text = cli_text(cli, "selector");
	g_autoptr(LabelSelector) selector = text ? label_selector_parse(text, error) : NULL;
	if (text && !selector) {
		cli->exit_status = EXIT_USAGE;
		return error_prefix(error, "--selector");
	}

	json_auto_t *volumes = list_fetch(cli, "volumes", query, filters, error);
	json_t *chosen = volumes ? json_array() : NULL, *volume;
	size_t index;
	json_array_foreach(volumes, index, volume)
		if (!selector || selects(selector, volume))
			json_array_append(chosen, volume);
	return chosen;
}

static bool list_volumes(struct cli *cli, GError **error)
{
	static const struct column figures[] = {
		{"NAME", "name"},
		{"PLUGIN", "plugin"},
		{"SIZE", NULL, cell_volume_size},
		{"USED", NULL, cell_volume_used},
		{"AVAIL", NULL, cell_volume_available},
		{"USE%", NULL, cell_volume_percent},
		{"STATE", NULL, cell_volume_state},
		{"COPIED", "lastCopyAt", cell_age},
	};
	static const struct column settings[] = {
		{"AGE", "createdAt", cell_age},
		{"ACCESS", "accessMode"},
		{"CLASS", "class"},
		{"LABELS", "labels"},
	};
	static const struct column texts[] = {
		{"HOLDERS", NULL, cell_volume_holders},
		{"NOTES", NULL, cell_volume_notes},
	};
	g_autoptr(GArray) columns = g_array_new(true, false, sizeof(struct column));
	g_array_append_vals(columns, figures, G_N_ELEMENTS(figures));
	if (cli_has(cli, "wide"))
		g_array_append_vals(columns, settings, G_N_ELEMENTS(settings));
	g_array_append_vals(columns, texts, G_N_ELEMENTS(texts));

	/* The daemon asks the drivers and the engines only if it is told to. */
	bool only_names = cli_has(cli, "quiet") && !cli_has(cli, "filter");
	json_auto_t *volumes =
		fetch_volumes(cli, only_names ? "" : "?usage=true&containers=true", error);
	/* After an upgrade, berthd is of the release before until it restarts. */
	if (!volumes && strstr((*error)->message, "unknown query key \"containers\"")) {
		g_clear_error(error);
		volumes = fetch_volumes(cli, "?usage=true", error);
	}
	return volumes && list_print(cli, volumes, (const struct column *)columns->data);
}

static char *key_of(const json_t *owner, const char *name)
{
	return name_join(json_get_string(owner, "namespace") ?: "", name ?: "");
}

static void add_scheduled(GHashTable *wanted, const json_t *schedule, const json_t *volumes)
{
	size_t index;
	json_t *name, *volume;
	json_array_foreach(json_object_get(schedule, "volumes"), index, name)
		g_hash_table_add(wanted, key_of(schedule, json_string_value(name)));

	const char *text = json_get_string(schedule, "selector");
	g_autoptr(LabelSelector) selector = text ? label_selector_parse(text, NULL) : NULL;
	json_array_foreach(selector ? volumes : NULL, index, volume)
		if (selects(selector, volume) && text_equal(json_get_string(volume, "namespace"),
							    json_get_string(schedule, "namespace")))
			g_hash_table_add(wanted, key_of(volume, json_get_string(volume, "name")));
}

/* The keys of the volumes that others ask for, though their own records do not show it. A workload
 * that waits, or that a shutdown has set aside for the next start, has no claim. A volume has no
 * copy of its own before its schedule's first run, nor after a revert or a move. */
static GHashTable *fetch_wanted(struct cli *cli, const json_t *volumes, GError **error)
{
	json_auto_t *workloads = client_get(cli, "/v1/workloads", error);
	json_auto_t *snapshots = workloads ? client_get(cli, "/v1/snapshots", error) : NULL;
	json_auto_t *schedules = snapshots ? client_get(cli, "/v1/schedules", error) : NULL;
	if (!schedules)
		return NULL;

	GHashTable *wanted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	size_t i, j;
	json_t *workload, *use, *snapshot, *schedule;
	json_array_foreach(workloads, i, workload)
		json_array_foreach(json_object_get(workload, "volumes"), j, use)
			g_hash_table_add(wanted,
					 key_of(workload, json_get_string(use, "volume")
								  ?: json_get_string(use, "name")));
	json_array_foreach(snapshots, i, snapshot)
		g_hash_table_add(wanted, key_of(snapshot, json_get_string(snapshot, "volume")));
	json_array_foreach(schedules, i, schedule)
		add_scheduled(wanted, schedule, volumes);
	return wanted;
}

static bool is_disposable(const json_t *volume)
{
	return is_unused(volume) && text_equal(json_get_string(volume, "state"), "ready") &&
	       !json_is_true(json_object_get(volume, "protected")) &&
	       !json_is_true(json_object_get(volume, "registered")) &&
	       text_equal(json_get_string(volume, "reclaimPolicy"), "delete") &&
	       !json_object_get(volume, "workload") && !json_object_get(volume, "lastCopyAt");
}

static json_t *find_disposable(struct cli *cli, GError **error)
{
	json_auto_t *volumes = fetch_volumes(cli, "?containers=true", error);
	g_autoptr(GHashTable) wanted = volumes ? fetch_wanted(cli, volumes, error) : NULL;
	if (!wanted)
		return NULL;

	json_t *found = json_array(), *volume;
	size_t index;
	json_array_foreach(volumes, index, volume) {
		g_autofree char *key = key_of(volume, json_get_string(volume, "name"));
		if (is_disposable(volume) && !g_hash_table_contains(wanted, key))
			json_array_append(found, volume);
	}
	return found;
}

static bool confirm(size_t count, GError **error)
{
	fflush(stdout);
	fprintf(stderr, "Destroy %zu volume%s and all %s data? [y/N] ", count,
		count == 1 ? "" : "s", count == 1 ? "its" : "their");
	char answer[16] = "";
	bool answered = fgets(answer, sizeof(answer), stdin);
	if (!answered || !isatty(STDIN_FILENO))
		fputc('\n', stderr);
	g_strstrip(answer);
	return g_ascii_strcasecmp(answer, "y") == 0 || g_ascii_strcasecmp(answer, "yes") == 0 ||
	       error_set(error, ERROR_FAILED, "nothing was deleted%s",
			 answered ? "" : "; to prune without being asked, add --yes");
}

/* Only the very volume that was listed, and not if it has been used or changed since. */
static bool delete_listed(struct cli *cli, const json_t *listed, GError **error)
{
	g_autofree char *path = g_strdup_printf("/v1/namespaces/%s/volumes/%s",
						json_get_string(listed, "namespace"),
						json_get_string(listed, "name"));
	json_auto_t *now = client_get(cli, path, error);
	if (!now)
		return false;
	if (!is_disposable(now) || !text_equal(idle_since(now), idle_since(listed)) ||
	    !json_equal(json_object_get(now, "labels") ?: json_null(),
			json_object_get(listed, "labels") ?: json_null()))
		return error_set(error, ERROR_BUSY, "it has been used or changed meanwhile");

	g_autofree char *target = g_strconcat(path, "?uid=", json_get_string(listed, "uid"), NULL);
	json_auto_t *reply =
		client_call(cli, &(struct request){"DELETE", target, .waits = true}, error);
	return reply;
}

static bool delete_all(struct cli *cli, const json_t *volumes, GError **error)
{
	json_auto_t *deleted = json_array();
	size_t index, failures = 0;
	json_t *volume;
	json_array_foreach(volumes, index, volume) {
		const char *name = json_get_string(volume, "name");
		g_autoptr(GError) why = NULL;
		if (delete_listed(cli, volume, &why)) {
			json_array_append(deleted, volume);
			if (!cli->json)
				output_line("volume %s deleted", name);
			continue;
		}
		output_warning("volume %s was not deleted: %s", name, why->message);
		/* One that has come into use meanwhile is rightly kept. */
		failures += !error_is(why, ERROR_BUSY) && !error_is(why, ERROR_NOT_FOUND);
	}
	if (cli->json)
		output_json(deleted);
	return failures == 0 ||
	       error_set(error, ERROR_FAILED, "%zu of %zu deletions failed", failures, index);
}

static bool prune_volumes(struct cli *cli, GError **error)
{
	static const struct column columns[] = {
		{"NAME", "name"},
		{"PLUGIN", "plugin"},
		{"SIZE", NULL, cell_volume_size},
		{"USED", NULL, cell_volume_used},
		{"AGE", "createdAt", cell_age},
		{"LAST USED", NULL, cell_volume_last_use},
		{0},
	};
	bool agreed = cli_has(cli, "yes") || cli_has(cli, "force"), dry = cli_has(cli, "dry-run");
	if (cli->json && !agreed && !dry)
		return usage_error(cli, error, "with -o json, give --yes or --dry-run");
	json_auto_t *volumes = find_disposable(cli, error);
	if (!volumes)
		return false;
	if (json_array_size(volumes) == 0)
		return output_result(cli, volumes, "there is nothing to prune");

	if (dry || !cli->json)
		list_print(cli, volumes, columns);
	return dry || ((agreed || confirm(json_array_size(volumes), error)) &&
		       delete_all(cli, volumes, error));
}

/* As with Docker, -f is --filter for a list, and --force for a prune. */
#define FILTER_FLAG(letter)                                                                        \
	{                                                                                          \
		"filter", "KEY=VALUE",                                                             \
			"only those with label=KEY[=VALUE], without label!=KEY[=VALUE], with "     \
			"name=PART, plugin=, "                                                     \
			"class= or state=, in no use (dangling=true), or in none for a time "      \
			"(until=30d)",                                                             \
			letter, .type = FLAG_PAIR, .repeats = true                                 \
	}

static const struct flag choice_flags[] = {
	ALL_NAMESPACES_FLAG,
	{"selector", "SELECTOR", "only those whose labels match, as in app=shop,tier!=cache", 'l'},
	{0},
};

static const struct flag list_flags[] = {
	FILTER_FLAG('f'),
	{"wide", NULL, "also show the age, access mode, class and labels; or say -o wide"},
	{0},
};

static const struct flag prune_flags[] = {
	FILTER_FLAG(0),
	{"dry-run", NULL, "only list them"},
	{"yes", NULL, "do not ask", 'y'},
	{"force", NULL, "the same as --yes", 'f'},
	{0},
};

static const struct command commands[] = {
	{
		.name = "volume list",
		.summary = "List the volumes: how full, how healthy, and who uses them",
		.example = "berth volume list\n"
			   "berth volume ls -q --filter label=app=shop",
		.flags = list_flags,
		.shared_flags = choice_flags,
		.run = list_volumes,
	},
	{
		.name = "volume prune",
		.summary = "Destroy the volumes that nothing uses, after asking",
		.description =
			"It leaves those that are protected, registered or to be retained, "
			"that have a snapshot or a backup, or that a schedule, a workload or "
			"a stopped container names.",
		.example = "berth volume prune --filter until=30d",
		.flags = prune_flags,
		.shared_flags = choice_flags,
		.run = prune_volumes,
	},
	{0},
};

const struct command_group volume_list_commands = {"Volumes", commands};
