/* berth class: storage classes and, with --snapshot, snapshot classes. */
#include "cli/client/body.h"
#include "cli/client/client.h"
#include "cli/framework/output.h"

static char *class_path(struct cli *cli, GError **error)
{
	return client_global_path(cli,
				  cli_has(cli, "snapshot") ? "snapshot-classes" : "storage-classes",
				  cli->operands[0], error);
}

static bool create_class(struct cli *cli, GError **error)
{
	if (!cli_check_exclusive(cli, "snapshot", "mount-option", error) ||
	    !cli_check_exclusive(cli, "snapshot", "topology", error))
		return false;

	bool snapshot = cli_has(cli, "snapshot"), changed;
	json_auto_t *body = json_object();
	body_set_text(body, "plugin", cli, "plugin");
	body_set_pairs(body, "parameters", cli, "param");
	body_set_switch(body, "default", cli, "default");
	body_set_texts(body, "mountOptions", cli, "mount-option");
	if (cli_has(cli, "retain"))
		json_object_set_new(body, snapshot ? "deletionPolicy" : "reclaimPolicy",
				    json_string("retain"));
	if (!snapshot)
		json_object_set_new(body, "allowExpansion", json_true());
	if (!body_set_topologies(body, "allowedTopologies", cli, "topology", error))
		return false;

	json_auto_t *class = body_send(cli, "PUT", class_path(cli, error), "?complete=false", body,
				       &changed, error);
	return class && output_result(cli, class, "class %s %s", cli->operands[0],
				      changed ? "stored" : "unchanged");
}

static bool list_classes(struct cli *cli, GError **error)
{
	const struct column columns[] = {
		{"NAME", "name"},
		{"PLUGIN", "plugin"},
		{"DEFAULT", "default"},
		{"POLICY", cli_has(cli, "snapshot") ? "deletionPolicy" : "reclaimPolicy"},
		{0},
	};
	return output_fetched_list(cli, class_path(cli, error), columns, error);
}

static bool inspect_class(struct cli *cli, GError **error)
{
	return output_fetched_object(cli, class_path(cli, error), error);
}

static bool delete_class(struct cli *cli, GError **error)
{
	json_auto_t *reply =
		body_send(cli, "DELETE", class_path(cli, error), "", NULL, NULL, error);
	return reply && output_result(cli, reply, "class %s deleted", cli->operands[0]);
}

static const struct flag kind_flags[] = {
	{"snapshot", NULL, "snapshot classes, not storage classes"},
	{0},
};

static const struct flag create_flags[] = {
	{"plugin", "PLUGIN", "the CSI driver", .required = true},
	{"param", "KEY=VALUE", "a parameter, as in a Kubernetes class", .type = FLAG_PAIR,
	 .repeats = true},
	{"default", NULL, "use it where no class or plugin is named"},
	{"retain", NULL, "deleting what was made from it only forgets that"},
	{"mount-option", "OPTION", "such as noatime", .repeats = true},
	{"topology", "KEY=VALUE,...", "a place that its volumes may be in", .repeats = true},
	{0},
};

static const struct command commands[] = {
	{
		.name = "class create",
		.operands = "NAME",
		.summary = "Name a driver and its settings for new volumes",
		.description = "In a class that exists it changes the settings that you give, and "
			       "leaves the "
			       "others. That changes no volume that exists.",
		.example = "berth class create fast --plugin ebs.csi.aws.com --param type=gp3 "
			   "--default",
		.flags = create_flags,
		.shared_flags = kind_flags,
		.run = create_class,
	},
	{
		.name = "class list",
		.summary = "List the classes",
		.example = "berth class list --snapshot",
		.flags = kind_flags,
		.run = list_classes,
	},
	{
		.name = "class inspect",
		.operands = "NAME",
		.summary = "Show a class",
		.example = "berth class inspect fast",
		.flags = kind_flags,
		.run = inspect_class,
	},
	{
		.name = "class delete",
		.operands = "NAME...",
		.summary = "Delete a class, and leave its volumes alone",
		.example = "berth class delete fast",
		.flags = kind_flags,
		.run = delete_class,
	},
	{0},
};

const struct command_group class_commands = {"Classes", commands};
