/* berth volume dump, revert, rename and move, and berth snapshot dump. */
#include <unistd.h>

#include "base/json.h"
#include "cli/client/body.h"
#include "cli/client/client.h"
#include "cli/commands/volume_flags.h"
#include "cli/copies/fill.h"
#include "cli/copies/helper.h"
#include "cli/copies/hold.h"
#include "cli/framework/output.h"
#include "cli/framework/progress.h"

static bool dump(struct cli *cli, const char *kind, const char *collection, GError **error)
{
	const char *name = cli->operands[0];
	g_autofree char *path = client_path(cli, collection, name, error);
	if (!path)
		return false;
	if (isatty(STDOUT_FILENO))
		return usage_error(cli, error,
				   "an archive is not written to a terminal; add >%s.tar", name);

	struct hold hold = {0};
	bool dumped = hold_acquire(&hold, cli, "dump", json_pack("{s[{ss}]}", "copies", kind, name),
				   error) &&
		      helper_dump(hold_volume(&hold, 0)->path, error) &&
		      hold_check(&hold, cli, error);
	hold_clear(&hold, cli);
	return dumped;
}

static bool dump_volume(struct cli *cli, GError **error)
{
	return dump(cli, "volume", "volumes", error);
}

static bool dump_snapshot(struct cli *cli, GError **error)
{
	return dump(cli, "snapshot", "snapshots", error);
}

/* Returns the volume's path. A script's log should say why the command is about to wait. */
static char *announce_users(struct cli *cli, GError **error)
{
	g_autofree char *path = client_path(cli, "volumes", cli->operands[0], error);
	json_auto_t *volume = path ? client_get(cli, path, error) : NULL;
	if (!volume)
		return NULL;

	json_auto_t *claims = json_array();
	size_t index;
	json_t *claim;
	json_array_foreach(json_object_get(volume, "claims"), index, claim)
		if (g_strcmp0(json_get_string(claim, "state"), "taken") == 0)
			json_array_append(claims, claim);
	g_autofree char *users = cell_members(claims, "workload");
	if (json_array_size(claims) > 0)
		output_warning("waiting for volume %s, which is in use by %s", cli->operands[0],
			       users);
	return g_steal_pointer(&path);
}

static bool report_switch(struct cli *cli, const json_t *reply, const char *outcome)
{
	const char *previous = json_get_string(reply, "previous");
	if (!previous)
		return output_result(cli, reply,
				     "volume %s %s; `berth volume list` shows the old one",
				     cli->operands[0], outcome);
	return output_result(cli, reply, "volume %s %s; the old one is kept as %s",
			     cli->operands[0], outcome, previous);
}

/* `work` completes "waiting for ...". */
static json_t *post(struct cli *cli, const char *action, const char *work, const json_t *body,
		    GError **error)
{
	g_autofree char *object = announce_users(cli, error);
	if (!object)
		return NULL;
	g_autofree char *path = g_strconcat(object, "/", action, NULL);
	struct request request = {
		"POST",
		path,
		body,
		.waits = true,
		.timeout_ms = hold_timeout_ms(cli),
		.aftermath = "it was done whole or not at all, and `berth volume list` shows which",
	};
	bool is_shown = progress_is_visible();
	if (is_shown)
		progress_show(work);
	json_t *reply = client_call(cli, &request, error);
	if (is_shown)
		progress_erase();
	return reply;
}

static bool revert(struct cli *cli, GError **error)
{
	g_autofree char *snapshot = client_path(cli, "snapshots", cli->operands[1], error);
	json_auto_t *body = snapshot ? json_pack("{ss}", "snapshot", cli->operands[1]) : NULL;
	json_auto_t *reply =
		body ? post(cli, "revert", "the snapshot to be restored", body, error) : NULL;
	g_autofree char *outcome = g_strconcat("reverted to ", cli->operands[1], NULL);
	return reply && report_switch(cli, reply, outcome);
}

static bool rename_volume(struct cli *cli, GError **error)
{
	g_autofree char *target = client_path(cli, "volumes", cli->operands[1], error);
	if (!target)
		return false;
	json_auto_t *body = json_pack("{ss}", "name", cli->operands[1]);
	body_set_switch(body, "force", cli, "force");
	json_auto_t *reply = post(cli, "rename", "the volume to be free", body, error);
	return reply && output_result(cli, reply, "volume %s renamed to %s", cli->operands[0],
				      cli->operands[1]);
}

static bool move(struct cli *cli, GError **error)
{
	if (!cli_has(cli, "class") && !cli_has(cli, "plugin"))
		return usage_error(cli, error, "say where to, with --class or --plugin");
	if (cli_has(cli, "from-snapshot") || cli_has(cli, "from-volume"))
		return usage_error(cli, error, "a moved volume starts with its own contents");
	json_auto_t *spec = volume_flags_read(cli, error);
	g_autofree char *path = spec ? announce_users(cli, error) : NULL;
	json_auto_t *reply = path ? fill_replacement(cli, cli->operands[0], spec, error) : NULL;
	return reply && report_switch(cli, reply, "moved");
}

static const struct flag rename_flags[] = {
	{"force", NULL, "even if stopped containers refer to the old name"},
	{0},
};

static const struct flag move_flags[] = {
	{"plugin", "PLUGIN", "the CSI driver to move it to"},
	{0},
};

static const struct command commands[] = {
	{
		.name = "volume dump",
		.operands = "NAME",
		.summary = "Write a volume's data to standard output, as a tar archive",
		.description =
			"The archive shows one instant. A volume that is in use is read from a "
			"temporary copy; an idle one is read directly, and admits no writer "
			"meanwhile. `berth volume create --from-archive` restores it.",
		.example = "berth volume dump pgdata >pgdata.tar",
		.run = dump_volume,
	},
	{
		.name = "volume revert",
		.operands = "NAME SNAPSHOT",
		.summary = "Take a volume back to a snapshot",
		.description =
			"It waits until nothing uses the volume, which keeps its name and "
			"settings. The present data stays under another name until you delete it.",
		.example = "berth volume revert pgdata monday",
		.run = revert,
	},
	{
		.name = "volume rename",
		.operands = "OLD NEW",
		.summary = "Give a volume another name",
		.description = "It waits until nothing uses the volume.",
		.example = "berth volume rename restored pgdata",
		.flags = rename_flags,
		.run = rename_volume,
	},
	{
		.name = "volume move",
		.operands = "NAME",
		.summary = "Move a volume to other storage",
		.description =
			"It waits until nothing uses the volume, copies it, compares the copy, and "
			"then gives that the name. Size, access mode, ownership and labels stay "
			"unless "
			"flags change them. The original stays under another name until you delete "
			"it.",
		.example = "berth volume move pgdata --class nas\n"
			   "berth volume move pgdata --plugin local --size 20Gi",
		.flags = move_flags,
		.shared_flags = create_setting_flags,
		.run = move,
	},
	{
		.name = "snapshot dump",
		.operands = "NAME",
		.summary = "Write a snapshot's data to standard output, as a tar archive",
		.example = "berth snapshot dump monday >monday.tar",
		.run = dump_snapshot,
	},
	{0},
};

const struct command_group copy_commands = {"Volumes", commands};
