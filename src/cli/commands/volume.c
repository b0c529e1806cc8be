/* berth volume: making, showing and removing volumes. */
#include "base/json.h"
#include "cli/client/body.h"
#include "cli/client/client.h"
#include "cli/commands/volume_flags.h"
#include "cli/copies/fill.h"
#include "cli/framework/output.h"
#include "cli/schedule/restic.h"

static bool put_volume(struct cli *cli, GError **error)
{
	const char *name = cli->operands[0];
	g_autofree char *path = client_path(cli, "volumes", name, error);
	json_auto_t *body = path ? volume_flags_read(cli, error) : NULL;
	if (!body)
		return false;
	if (cli_has(cli, "from-restic") || cli_has(cli, "backup"))
		return restic_create_volume(cli, name, body, error);
	if (fill_is_asked_for(cli))
		return fill_from_flags(cli, name, body, error);

	bool changed;
	json_auto_t *volume =
		body_send(cli, "PUT", g_steal_pointer(&path), "", body, &changed, error);
	const char *change = cli_has(cli, "handle") ? "registered" : "created";
	return volume &&
	       output_result(cli, volume, "volume %s %s", name, changed ? change : "unchanged");
}

static bool inspect_volume(struct cli *cli, GError **error)
{
	/* The daemon asks the drivers for usage and condition only if it is told to. */
	g_autofree char *path = client_path(cli, "volumes", cli->operands[0], error);
	return path && output_fetched_object(cli, g_strconcat(path, "?usage=true", NULL), error);
}

static bool remove_volume(struct cli *cli, const char *method, const char *suffix,
			  const char *outcome, GError **error)
{
	json_auto_t *reply =
		body_send(cli, method, client_path(cli, "volumes", cli->operands[0], error), suffix,
			  NULL, NULL, error);
	return reply && output_result(cli, reply, "volume %s %s", cli->operands[0], outcome);
}

static bool delete_volume(struct cli *cli, GError **error)
{
	return remove_volume(cli, "DELETE", cli_has(cli, "force") ? "?force=true" : "", "deleted",
			     error);
}

static bool deregister_volume(struct cli *cli, GError **error)
{
	return remove_volume(cli, "POST", "/deregister", "deregistered", error);
}

static bool write_off(struct cli *cli, GError **error)
{
	const char *name = cli->operands[0];
	json_auto_t *reply = body_send(cli, "POST", client_path(cli, "volumes", name, error),
				       "/write-off", NULL, NULL, error);
	if (!reply)
		return false;
	return json_is_true(json_object_get(reply, "changed"))
		       ? output_result(cli, reply, "what volume %s owed is written off", name)
		       : output_result(cli, reply, "volume %s owes nothing", name);
}

static const struct flag create_flags[] = {
	{"plugin", "PLUGIN", "the CSI driver (default: the default class's, else local)"},
	{"from-archive", "FILE", "start with the contents of a tar archive; - is standard input"},
	{"from-dir", "DIR", "start with a copy of a directory"},
	{"from-restic", "SECRET", "restore a backup from the repository that this secret names"},
	{"backup", "ID", "which backup, or the newest of which volume (default: of this one)"},
	{0},
};

static const struct flag register_flags[] = {
	{"plugin", "PLUGIN", "the CSI driver", .required = true},
	{"handle", "HANDLE", "the driver's ID for the volume", .required = true},
	{0},
};

static const struct flag delete_flags[] = {
	{"force", NULL,
	 "even if it was registered, is to be retained, or is in a stopped container"},
	{0},
};

static const struct command commands[] = {
	{
		.name = "volume create",
		.operands = "NAME",
		.summary = "Have a driver make a new volume",
		.description = "Repeating it with the same settings changes nothing. A volume that "
			       "is to be filled from outside berth must not exist yet.",
		.example = "berth volume create scratch\n"
			   "berth volume create pgdata --plugin ebs.csi.aws.com --size 20Gi",
		.flags = create_flags,
		.shared_flags = create_setting_flags,
		.run = put_volume,
	},
	{
		.name = "volume register",
		.operands = "NAME",
		.summary = "Give a name to a volume that already exists",
		.example =
			"berth volume register pgdata --plugin ebs.csi.aws.com --handle vol-0a1b2c",
		.flags = register_flags,
		.shared_flags = register_setting_flags,
		.run = put_volume,
	},
	{
		.name = "volume inspect",
		.operands = "NAME",
		.summary = "Show a volume, with its claims and attachments",
		.example = "berth volume inspect pgdata",
		.run = inspect_volume,
	},
	{
		.name = "volume delete",
		.operands = "NAME...",
		.summary = "Destroy a volume and its data",
		.description =
			"It refuses a volume that is in use, and waits for one whose workloads "
			"have ended but are not yet cleaned up.",
		.example = "berth volume delete scratch",
		.flags = delete_flags,
		.run = delete_volume,
	},
	{
		.name = "volume deregister",
		.operands = "NAME...",
		.summary = "Forget a volume, and leave its data alone",
		.example = "berth volume deregister pgdata",
		.run = deregister_volume,
	},
	{
		.name = "volume write-off",
		.operands = "NAME",
		.summary = "Take a detach that cannot be made as done",
		.example = "berth volume write-off pgdata",
		.run = write_off,
	},
	{0},
};

const struct command_group volume_commands = {"Volumes", commands};
