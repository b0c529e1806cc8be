/* berth node: the hosts of a cluster. */
#include <string.h>

#include "base/each.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/client/body.h"
#include "cli/client/client.h"
#include "cli/framework/output.h"

static bool list_nodes(struct cli *cli, GError **error)
{
	static const struct column columns[] = {
		{"NAME", "name"}, {"STATE", "state"}, {"CLAIMS", "claims"}, {"LEADS", "leads"}, {0},
	};
	return output_fetched_list(cli, client_global_path(cli, "nodes", NULL, error), columns,
				   error);
}

static bool inspect_node(struct cli *cli, GError **error)
{
	return output_fetched_object(cli, client_global_path(cli, "nodes", cli->operands[0], error),
				     error);
}

static bool change_node(struct cli *cli, const char *method, const char *action, const char *done,
			GError **error)
{
	const char *name = cli->operands[0];
	json_auto_t *reply = body_send(cli, method, client_global_path(cli, "nodes", name, error),
				       action, NULL, NULL, error);
	return reply && output_result(cli, reply, "node %s %s", name, done);
}

static bool fence_node(struct cli *cli, GError **error)
{
	return change_node(cli, "POST", "/fence", "fenced", error);
}

static bool unfence_node(struct cli *cli, GError **error)
{
	return change_node(cli, "POST", "/unfence", "unfenced", error);
}

static bool remove_node(struct cli *cli, GError **error)
{
	return change_node(cli, "DELETE", "", "removed", error);
}

static json_t *read_labels(struct cli *cli, GError **error)
{
	json_auto_t *labels = json_object();
	STRV_FOR_EACH(word, cli->operands + 1) {
		const char *equals = strchr(word, '=');
		if (!g_utf8_validate(word, -1, NULL) || (!equals && !g_str_has_suffix(word, "-")))
			return usage_error(cli, error,
					   "\"%s\" is not KEY=VALUE, or KEY- to remove one", word);
		g_autofree char *key =
			g_strndup(word, equals ? (size_t)(equals - word) : strlen(word) - 1);
		json_object_set_new(labels, key, equals ? json_string(equals + 1) : json_null());
	}
	return g_steal_pointer(&labels);
}

static bool label_node(struct cli *cli, GError **error)
{
	if (!cli->operands[1] && !cli_has(cli, "provider-id") && !cli_has(cli, "address"))
		return usage_error(cli, error, "give KEY=VALUE, --provider-id or --address");
	json_t *labels = read_labels(cli, error);
	if (!labels)
		return false;

	json_auto_t *body = json_pack("{s:o}", "labels", labels);
	body_set_text(body, "providerID", cli, "provider-id");
	body_set_texts(body, "addresses", cli, "address");
	if (cli_has(cli, "provider-id") && !*cli_text(cli, "provider-id"))
		json_object_set_new(body, "providerID", json_null());
	if (cli_has(cli, "address") && !*cli_text(cli, "address"))
		json_object_set_new(body, "addresses", json_null());
	const char *name = cli->operands[0];
	json_auto_t *node = body_send(cli, "POST", client_global_path(cli, "nodes", name, error),
				      "/label", body, NULL, error);
	return node && output_result(cli, node, "node %s labelled", name);
}

static const struct flag label_flags[] = {
	{"provider-id", "ID", "what the cloud or the hypervisor calls the host; \"\" removes it"},
	{"address", "IP", "in place of the one that berth finds; \"\" restores that",
	 .repeats = true},
	{0},
};

static const struct flag fence_flags[] = {
	{"no-wait", NULL, "return once the node is fenced, before its claims are freed"},
	{0},
};

static const struct command commands[] = {
	{
		.name = "node list",
		.summary = "List the hosts that share this catalog",
		.description =
			"A node is up while its daemon holds a lease in etcd, and lost otherwise. "
			"A lost node keeps its claims until it is fenced.",
		.example = "berth node list",
		.run = list_nodes,
	},
	{
		.name = "node inspect",
		.operands = "NAME",
		.summary = "Show a node, and why it was fenced",
		.example = "berth node inspect db2",
		.run = inspect_node,
	},
	{
		.name = "node label",
		.operands = "NAME [KEY=VALUE...]",
		.summary = "Tell drivers where a host is",
		.description = "Some drivers read a host's zone, its ID or its address from its "
			       "Node in the "
			       "Kubernetes API. KEY- removes a label.",
		.example = "berth node label db2 topology.kubernetes.io/zone=pve-1 --provider-id "
			   "proxmox://lab/104",
		.flags = label_flags,
		.run = label_node,
	},
	{
		.name = "node fence",
		.operands = "NAME",
		.summary = "Declare that a host writes no more, and free its volumes",
		.description =
			"Its volumes are detached and go to other hosts. berth cannot check your "
			"word: power the host off or cut it from the storage first, or two hosts "
			"may write to one volume. If it comes back it releases all its workloads' "
			"volumes, and takes none until it is unfenced.",
		.example = "berth node fence db2",
		.flags = fence_flags,
		.run = fence_node,
	},
	{
		.name = "node unfence",
		.operands = "NAME",
		.summary = "Let a fenced host take claims again",
		.example = "berth node unfence db2",
		.run = unfence_node,
	},
	{
		.name = "node remove",
		.operands = "NAME",
		.summary = "Forget a host that is gone, and free its name",
		.description = "Its daemon must be stopped, and if it has claims it must be fenced "
			       "first. If the host ever comes back, it does so fenced.",
		.example = "berth node remove db2",
		.run = remove_node,
	},
	{0},
};

const struct command_group node_commands = {"Cluster", commands};
