#include "cli/schedule/restic.h"

#include <string.h>

#include "base/each.h"
#include "base/json.h"
#include "base/name.h"
#include "cli/copies/bar.h"
#include "cli/copies/fill.h"
#include "cli/copies/hold.h"
#include "cli/framework/output.h"
#include "cli/schedule/restore_plan.h"

#define SHORT_ID_LENGTH 8

char *restic_path(struct cli *cli, const char *secret, const char *what, GError **error)
{
	g_autofree char *key = name_qualify("secret", secret, cli->namespace, error);
	if (!key) {
		cli->exit_status = EXIT_USAGE;
		return NULL;
	}
	g_auto(GStrv) parts = g_strsplit(key, "/", 2);
	return g_strjoin("/", "/v1/namespaces", parts[0], "secrets", parts[1], "restic", what,
			 NULL);
}

struct watched {
	struct bar bar;
	const char *verb;
};

static bool show_bar(const json_t *object, void *data)
{
	struct watched *watched = data;
	const json_t *progress = json_object_get(object, "progress");
	if (progress)
		bar_show(&watched->bar, watched->verb,
			 json_integer_value(json_object_get(progress, "doneBytes")),
			 json_integer_value(json_object_get(progress, "totalBytes")));
	return progress;
}

json_t *call_with_bar(struct cli *cli, struct request request, const char *verb, GError **error)
{
	struct watched watched = {.verb = verb};
	request.waits = true;
	request.timeout_ms = hold_timeout_ms(cli);
	request.show_progress = show_bar;
	request.progress_data = &watched;
	json_t *reply = client_call(cli, &request, error);
	bar_erase(&watched.bar);
	return reply;
}

static json_t *get_backups(struct cli *cli, const char *secret, GError **error)
{
	g_autofree char *path = restic_path(cli, secret, "backups", error);
	return path ? client_call(cli, &(struct request){"GET", path, .waits = true}, error) : NULL;
}

static char *cell_id(const json_t *id)
{
	return g_strndup(json_string_value(id), SHORT_ID_LENGTH);
}

static char *cell_volume_size(const json_t *settings)
{
	return cell_size(json_object_get(settings, "size"));
}

static char *cell_plugin(const json_t *settings)
{
	return cell_plain(json_object_get(settings, "plugin"));
}

static bool list_backups(struct cli *cli, GError **error)
{
	static const struct column columns[] = {
		{"ID", "id", cell_id},
		{"VOLUME", "volume"},
		{"TAKEN", "takenAt"},
		{"AGE", "takenAt", cell_age},
		{"SIZE", "settings", cell_volume_size},
		{"PLUGIN", "settings", cell_plugin},
		{"SCHEDULE", "schedule"},
		{"NODE", "node"},
		{0},
	};
	json_auto_t *backups = get_backups(cli, cli->operands[0], error);
	return backups && output_list(cli, backups, columns);
}

static bool restore(struct cli *cli, const char *path, bool block, void *backup, GError **error)
{
	g_autofree char *volume_path = client_path(cli, "volumes", cli->operands[0], error);
	json_auto_t *volume = client_get(cli, volume_path, error);
	if (!volume)
		return false;
	g_autofree char *workload =
		name_join(cli->namespace,
			  json_get_string(json_object_get(volume, "holder"), "workload") ?: "");
	g_autofree char *restore_path =
		restic_path(cli, cli_text(cli, "from-restic"), "restore", error);
	g_autofree char *progress_path = g_strconcat(restore_path, "?workload=", workload, NULL);
	json_auto_t *body = json_pack("{s:O,s:s}", "backup", json_object_get(backup, "id"),
				      "workload", workload);
	json_auto_t *reply = call_with_bar(
		cli, (struct request){"POST", restore_path, body, .progress_path = progress_path},
		"restoring", error);
	return reply;
}

/* A new host may have neither. Without the class, the backup's parameters do. */
static json_t *settle_settings(struct cli *cli, const json_t *backup, const json_t *given,
			       GError **error)
{
	const char *class = json_get_string(json_object_get(backup, "settings"), "class");
	json_auto_t *found = NULL;
	if (class && name_check("class", class, NULL)) {
		g_autofree char *path = client_global_path(cli, "storage-classes", class, error);
		if (!client_look_up(cli, path, &found, error))
			return NULL;
	}
	return restore_settings(backup, given, found != NULL, error);
}

bool restic_create_volume(struct cli *cli, const char *name, const json_t *given, GError **error)
{
	static const char *const others[] = {"from-archive", "from-dir", "from-snapshot",
					     "from-volume", NULL};
	if (!cli_has(cli, "from-restic"))
		return usage_error(cli, error, "--backup needs --from-restic");
	STRV_FOR_EACH(other, others)
		if (!cli_check_exclusive(cli, "from-restic", other, error))
			return false;

	const json_t *passed_over = NULL;
	json_auto_t *backups = get_backups(cli, cli_text(cli, "from-restic"), error);
	const json_t *backup =
		backups ? restore_choose(backups, cli->namespace, name, cli_text(cli, "backup"),
					 &passed_over, error)
			: NULL;
	json_auto_t *settings = backup ? settle_settings(cli, backup, given, error) : NULL;
	if (!settings)
		return false;

	if (passed_over)
		output_warning("backup %.8s is newer, but lacks the volumes that were cut with it; "
			       "--backup chooses it",
			       json_get_string(passed_over, "id"));
	output_warning("restoring backup %.8s, of volume %s on node %s as of %s",
		       json_get_string(backup, "id"), json_get_string(backup, "volume"),
		       json_get_string(backup, "node") ?: "-", json_get_string(backup, "takenAt"));
	if (fill_new_volume(cli, name, settings, restore, (void *)backup, error))
		return true;
	const char *plugin = json_get_string(settings, "plugin");
	if (plugin && !json_object_get(given, "plugin") && error_is(*error, ERROR_NOT_FOUND))
		g_prefix_error(error,
			       "the backup is of plugin %s, and --plugin or --class restores it to "
			       "another: ",
			       plugin);
	return false;
}

static const struct command commands[] = {
	{
		.name = "restic list",
		.operands = "SECRET",
		.summary = "List the backups in a restic repository",
		.description =
			"The secret holds restic's variables, such as RESTIC_REPOSITORY and "
			"RESTIC_PASSWORD. Nothing else is needed, so it works on a new host.",
		.example = "berth restic list offsite\n"
			   "berth volume create pgdata --from-restic offsite",
		.run = list_backups,
	},
	{0},
};

const struct command_group restic_commands = {"Schedules", commands};
