/* berth snapshot. */
#include "base/json.h"
#include "cli/client/body.h"
#include "cli/client/client.h"
#include "cli/framework/list.h"

static bool create_snapshot(struct cli *cli, GError **error)
{
	const char *name = cli->operands[1];
	json_auto_t *body = json_pack("{s:o}", "volume", json_text(cli->operands[0]));
	body_set_text(body, "class", cli, "class");
	body_set_pairs(body, "parameters", cli, "param");
	g_autofree char *path = client_path(cli, "snapshots", name, error);
	struct request request = {"PUT",
				  path,
				  body,
				  .waits = true,
				  .progress_path = path,
				  .aftermath = "the command is safe to repeat",
				  .outlasts_a_restart = true};
	json_auto_t *snapshot = path ? client_call(cli, &request, error) : NULL;
	if (json_get_string(snapshot, "hint"))
		output_warning("%s", json_get_string(snapshot, "hint"));
	return snapshot && output_result(cli, snapshot, "snapshot %s %s", name,
					 request.status == 201 ? "created" : "unchanged");
}

static bool list_snapshots(struct cli *cli, GError **error)
{
	static const struct column columns[] = {
		{"NAME", "name"},
		{"VOLUME", "volume"},
		{"PLUGIN", "plugin"},
		{"SIZE", "sizeBytes", cell_size},
		{"STATE", "state"},
		{"AGE", "createdAt", cell_age},
		{0},
	};
	static const struct list_filter filters[] = {{"volume"}, {"plugin"}, {"state"}, {0}};
	json_auto_t *snapshots = list_fetch(cli, "snapshots", "", filters, error);
	return snapshots && list_print(cli, snapshots, columns);
}

static bool inspect_snapshot(struct cli *cli, GError **error)
{
	return output_fetched_object(cli, client_path(cli, "snapshots", cli->operands[0], error),
				     error);
}

static bool delete_snapshot(struct cli *cli, GError **error)
{
	const char *name = cli->operands[0];
	json_auto_t *reply =
		body_send(cli, "DELETE", client_path(cli, "snapshots", name, error),
			  cli_has(cli, "force") ? "?force=true" : "", NULL, NULL, error);
	return reply && output_result(cli, reply, "snapshot %s deleted", name);
}

static bool deregister_snapshot(struct cli *cli, GError **error)
{
	const char *name = cli->operands[0];
	json_auto_t *reply = body_send(cli, "POST", client_path(cli, "snapshots", name, error),
				       "/deregister", NULL, NULL, error);
	return reply && output_result(cli, reply, "snapshot %s deregistered", name);
}

static const struct flag create_flags[] = {
	{"class", "CLASS", "a snapshot class (default: the plugin's default class, if it has one)"},
	{"param", "KEY=VALUE", "a parameter for the driver", .type = FLAG_PAIR, .repeats = true},
	{0},
};

static const struct flag list_flags[] = {
	ALL_NAMESPACES_FLAG,
	{"filter", "KEY=VALUE", "only those with name=PART, volume=, plugin= or state=", 'f',
	 .type = FLAG_PAIR, .repeats = true},
	{0},
};

static const struct flag delete_flags[] = {
	{"force", NULL, "destroy it even if its class said to retain it"},
	{0},
};

static const struct command commands[] = {
	{
		.name = "snapshot create",
		.operands = "VOLUME NAME",
		.summary = "Take a snapshot of a volume",
		.description =
			"It returns when the snapshot can be restored. If it ends before the "
			"snapshot is cut, the snapshot fails and is not cut later. After "
			"that the work goes on, and the same command waits for it again.",
		.example = "berth snapshot create pgdata monday\n"
			   "berth volume create restored --from-snapshot monday",
		.flags = create_flags,
		.run = create_snapshot,
	},
	{
		.name = "snapshot list",
		.summary = "List the snapshots",
		.example = "berth snapshot list",
		.flags = list_flags,
		.run = list_snapshots,
	},
	{
		.name = "snapshot inspect",
		.operands = "NAME",
		.summary = "Show a snapshot",
		.example = "berth snapshot inspect monday",
		.run = inspect_snapshot,
	},
	{
		.name = "snapshot delete",
		.operands = "NAME...",
		.summary = "Destroy a snapshot",
		.example = "berth snapshot delete monday",
		.flags = delete_flags,
		.run = delete_snapshot,
	},
	{
		.name = "snapshot deregister",
		.operands = "NAME...",
		.summary = "Forget a snapshot, and leave its data alone",
		.example = "berth snapshot deregister monday",
		.run = deregister_snapshot,
	},
	{0},
};

const struct command_group snapshot_commands = {"Snapshots", commands};
