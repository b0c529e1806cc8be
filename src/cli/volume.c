/* berth volume: making, showing and removing volumes. */
#include <string.h>

#include "base/each.h"
#include "base/json.h"
#include "base/strmap.h"
#include "base/text.h"
#include "cli/client.h"
#include "cli/identity.h"
#include "cli/output.h"

static void set_text(json_t *body, const char *member, const struct cli *cli, const char *flag)
{
	if (cli_has(cli, flag))
		json_object_set_new(body, member, json_text(cli_text(cli, flag)));
}

static void set_number(json_t *body, const char *member, const struct cli *cli, const char *flag)
{
	if (cli_has(cli, flag))
		json_object_set_new(body, member, json_integer(cli_number(cli, flag)));
}

static void set_pairs(json_t *body, const char *member, const struct cli *cli, const char *flag)
{
	g_autoptr(GHashTable) pairs = cli_pairs(cli, flag);
	if (pairs)
		json_object_set_new(body, member, json_from_strmap(pairs));
}

static bool set_id(json_t *body, const char *member, const struct cli *cli, const char *flag,
		   GError **error)
{
	if (!cli_has(cli, flag))
		return true;
	g_autofree char *id =
		identity_number(cli_text(cli, flag), strcmp(flag, "owner") != 0, error);
	return id && json_object_set_new(body, member, json_string(id)) == 0;
}

static void set_secrets(json_t *body, const struct cli *cli)
{
	g_autoptr(GHashTable) secrets = NULL;
	STRV_FOR_EACH(value, cli_texts(cli, "secret")) {
		g_auto(GStrv) parts = g_strsplit(value, "=", 2);
		strmap_set(&secrets, parts[1] ? parts[0] : "default", parts[1] ?: parts[0]);
	}
	if (secrets)
		json_object_set_new(body, "secrets", json_from_strmap(secrets));
}

/* Each value is one place: "KEY=VALUE,KEY=VALUE". */
static bool set_topologies(json_t *body, const char *member, struct cli *cli, const char *flag,
			   GError **error)
{
	json_auto_t *places = json_array();
	STRV_FOR_EACH(value, cli_texts(cli, flag)) {
		g_autoptr(GHashTable) segments = NULL;
		g_auto(GStrv) pairs = g_strsplit(value, ",", 0);
		STRV_FOR_EACH(pair, pairs) {
			g_auto(GStrv) parts = g_strsplit(pair, "=", 2);
			if (text_is_empty(parts[0]) || !parts[1])
				return usage_error(cli, error, "--%s: \"%s\" is not KEY=VALUE",
						   flag, pair);
			strmap_set(&segments, parts[0], parts[1]);
		}
		json_array_append_new(places, json_from_strmap(segments));
	}
	if (json_array_size(places) > 0)
		json_object_set(body, member, places);
	return true;
}

static json_t *describe_volume(struct cli *cli, GError **error)
{
	if (!cli_check_exclusive(cli, "plugin", "class", error) ||
	    !cli_check_exclusive(cli, "from-snapshot", "from-volume", error) ||
	    !cli_check_exclusive(cli, "block", "fs-type", error))
		return NULL;

	json_auto_t *body = json_object();
	set_text(body, "plugin", cli, "plugin");
	set_text(body, "class", cli, "class");
	set_text(body, "handle", cli, "handle");
	set_number(body, "size", cli, "size");
	set_number(body, "maxSize", cli, "max-size");
	set_text(body, "accessMode", cli, "access");
	set_text(body, "fsType", cli, "fs-type");
	set_pairs(body, "parameters", cli, "param");
	set_pairs(body, "mutableParameters", cli, "mutable-param");
	set_pairs(body, "context", cli, "context");
	set_text(body, "fromSnapshot", cli, "from-snapshot");
	set_text(body, "fromVolume", cli, "from-volume");
	set_text(body, "mode", cli, "mode");
	set_text(body, "subPath", cli, "sub-path");
	set_secrets(body, cli);
	if (cli_has(cli, "block"))
		json_object_set_new(body, "block", json_true());
	if (cli_has(cli, "mount-option"))
		json_object_set_new(body, "mountOptions",
				    json_from_strv(cli_texts(cli, "mount-option")));
	if (!set_id(body, "owner", cli, "owner", error) ||
	    !set_id(body, "group", cli, "group", error) ||
	    !set_id(body, "fsGroup", cli, "fs-group", error) ||
	    !set_topologies(body, "requisiteTopology", cli, "topology", error) ||
	    !set_topologies(body, "preferredTopology", cli, "prefer-topology", error))
		return NULL;
	return g_steal_pointer(&body);
}

static bool put_volume(struct cli *cli, GError **error)
{
	const char *name = cli->operands[0];
	g_autofree char *path = client_path(cli, "volumes", name, error);
	json_auto_t *body = path ? describe_volume(cli, error) : NULL;
	if (!body)
		return false;

	struct request request = {
		"PUT",
		path,
		body,
		.waits = true,
		.progress_path = path,
		.aftermath = "the volume may exist all the same, and the command is safe to repeat",
	};
	json_auto_t *volume = client_call(cli, &request, error);
	const char *change = cli_has(cli, "handle") ? "registered" : "created";
	return volume && output_result(cli, volume, "volume %s %s", name,
				       request.status == 201 ? change : "unchanged");
}

static char *cell_users(const json_t *claims)
{
	return cell_members(claims, "workload");
}

static bool list_volumes(struct cli *cli, GError **error)
{
	static const struct column columns[] = {
		{"NAME", "name"},
		{"PLUGIN", "plugin"},
		{"SIZE", "capacityBytes", cell_size},
		{"ACCESS", "accessMode"},
		{"STATE", "state"},
		{"AGE", "createdAt", cell_age},
		{"WORKLOADS", "claims", cell_users},
		{0},
	};
	return output_fetched_list(cli, client_path(cli, "volumes", NULL, error), columns, error);
}

static bool inspect_volume(struct cli *cli, GError **error)
{
	return output_fetched_object(cli, client_path(cli, "volumes", cli->operands[0], error),
				     error);
}

static bool remove_volume(struct cli *cli, const char *method, const char *suffix,
			  const char *outcome, GError **error)
{
	g_autofree char *path = client_path(cli, "volumes", cli->operands[0], error);
	if (!path)
		return false;

	g_autofree char *target = g_strconcat(path, suffix, NULL);
	struct request request = {
		method,
		target,
		.waits = true,
		.progress_path = path,
		.aftermath = "the volume may be removed all the same: see \"berth volume list\"",
	};
	json_auto_t *reply = client_call(cli, &request, error);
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

static const struct flag create_flags[] = {
	{"plugin", "PLUGIN", "the CSI driver (default: the default class's, else local)"},
	{"class", "CLASS", "a storage class, which names the driver and its parameters"},
	{"max-size", "SIZE", "the most that the driver may round up to", .type = FLAG_SIZE},
	{"from-snapshot", "SNAPSHOT", "start with the contents of a snapshot"},
	{"from-volume", "VOLUME", "start with a copy of another volume"},
	{"mutable-param", "KEY=VALUE", "a parameter that can be changed later", .type = FLAG_PAIR,
	 .repeats = true},
	{"prefer-topology", "KEY=VALUE,...", "a place to try first", .repeats = true},
	{0},
};

static const struct flag register_flags[] = {
	{"plugin", "PLUGIN", "the CSI driver", .required = true},
	{"handle", "HANDLE", "the driver's ID for the volume", .required = true},
	{"context", "KEY=VALUE", "an attribute that the driver needs to mount it",
	 .type = FLAG_PAIR, .repeats = true},
	{0},
};

static const struct flag volume_flags[] = {
	{"size", "SIZE", "such as 512Mi or 10G", .type = FLAG_SIZE},
	{"access", "MODE",
	 "who may use it at once: single-node-writer (the default), single-node-reader-only, "
	 "single-node-multi-writer, multi-node-reader-only, multi-node-single-writer, "
	 "multi-node-multi-writer, or a Kubernetes mode such as ReadWriteMany"},
	{"block", NULL, "a raw block device, without a filesystem"},
	{"fs-type", "TYPE", "the filesystem, such as ext4"},
	{"param", "KEY=VALUE", "a parameter for the driver", .type = FLAG_PAIR, .repeats = true},
	{"mount-option", "OPTION", "such as noatime", .repeats = true},
	{"secret", "[OPERATION=]SECRET",
	 "credentials for the driver, for every operation or for one of provision, "
	 "controllerPublish, nodeStage, nodePublish, controllerExpand, nodeExpand, "
	 "controllerModify",
	 .repeats = true},
	{"sub-path", "DIR", "a directory of the volume that workloads get in place of its top"},
	{"owner", "USER", "the owner of the top directory"},
	{"group", "GROUP", "the group of the top directory"},
	{"mode", "MODE", "the mode of the top directory, in octal"},
	{"fs-group", "GROUP", "give this group access to every file"},
	{"topology", "KEY=VALUE,...", "a place that the volume may be in", .repeats = true},
	{0},
};

static const struct flag delete_flags[] = {
	{"force", NULL, "destroy a volume that was registered, not created by berth"},
	{0},
};

static const struct command commands[] = {
	{
		.name = "volume create",
		.operands = "NAME",
		.summary = "Have a driver make a new volume",
		.description = "Repeating it with the same settings changes nothing.",
		.example = "berth volume create scratch\n"
			   "berth volume create pgdata --plugin ebs.csi.aws.com --size 20Gi",
		.flags = create_flags,
		.shared_flags = volume_flags,
		.run = put_volume,
	},
	{
		.name = "volume register",
		.operands = "NAME",
		.summary = "Give a name to a volume that already exists",
		.example =
			"berth volume register pgdata --plugin ebs.csi.aws.com --handle vol-0a1b2c",
		.flags = register_flags,
		.shared_flags = volume_flags,
		.run = put_volume,
	},
	{
		.name = "volume list",
		.summary = "List the volumes, and who uses them",
		.example = "berth volume list -o json",
		.run = list_volumes,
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
		.operands = "NAME",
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
		.operands = "NAME",
		.summary = "Forget a volume, and leave its data alone",
		.example = "berth volume deregister pgdata",
		.run = deregister_volume,
	},
	{0},
};

const struct command_group volume_commands = {"Volumes", commands};
