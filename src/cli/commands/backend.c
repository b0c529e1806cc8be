/* berth volume discover and capacity: what a driver says about its storage. */
#include "cli/commands/backend.h"

#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/client/body.h"
#include "cli/client/client.h"
#include "cli/framework/output.h"

/* A driver may expire its tokens, or go round in circles. */
#define MAX_RESTARTS 3
#define MAX_PAGES 10000

struct listing {
	json_t *volumes; /* by handle, since pages may overlap */
	json_t *tokens;  /* those that have been used, as keys */
};

static json_t *fetch_page(struct cli *cli, const char *plugin_path, const char *token,
			  GError **error)
{
	g_autofree char *escaped = g_uri_escape_string(token, NULL, false);
	g_autofree char *path = g_strconcat(plugin_path, "/volumes?token=", escaped, NULL);
	return client_call(cli, &(struct request){"GET", path, .waits = true}, error);
}

static bool fetch_pages(struct cli *cli, const char *plugin_path, const struct listing *listing,
			GError **error)
{
	json_object_clear(listing->tokens);
	g_autofree char *token = g_strdup("");
	while (token) {
		if (json_object_get(listing->tokens, token) ||
		    json_object_size(listing->tokens) == MAX_PAGES)
			return error_set(error, ERROR_FAILED, "the plugin's listing does not end");
		json_object_set_new(listing->tokens, token, json_true());
		json_auto_t *page = fetch_page(cli, plugin_path, token, error);
		if (!page)
			return false;

		size_t index;
		json_t *volume;
		json_array_foreach(json_object_get(page, "volumes"), index, volume)
			json_object_set(listing->volumes, json_get_string(volume, "handle"),
					volume);
		text_set(&token, json_get_string(page, "nextToken"));
	}
	return true;
}

json_t *backend_list_volumes(struct cli *cli, const char *plugin, GError **error)
{
	g_autofree char *plugin_path = client_global_path(cli, "plugins", plugin, error);
	if (!plugin_path)
		return NULL;

	json_auto_t *volumes = json_object(), *tokens = json_object();
	g_autoptr(GError) failure = NULL;
	for (int restarts = 0;
	     !fetch_pages(cli, plugin_path, &(struct listing){volumes, tokens}, &failure);
	     restarts++) {
		if (!error_is(failure, ERROR_CONFLICT) || restarts == MAX_RESTARTS) {
			g_propagate_error(error, g_steal_pointer(&failure));
			return NULL;
		}
		g_clear_error(&failure);
	}

	json_t *list = json_array(), *volume;
	const char *handle;
	json_object_foreach(volumes, handle, volume)
		json_array_append(list, volume);
	return list;
}

static bool discover_volumes(struct cli *cli, GError **error)
{
	static const struct column columns[] = {
		{"HANDLE", "handle"},   {"SIZE", "capacityBytes", cell_size},
		{"KNOWN AS", "volume"}, {"CONDITION", "condition", cell_condition},
		{"CONTEXT", "context"}, {0},
	};
	json_auto_t *volumes = backend_list_volumes(cli, cli_text(cli, "plugin"), error);
	return volumes && output_list(cli, volumes, columns);
}

static bool show_capacity(struct cli *cli, GError **error)
{
	json_auto_t *body = json_object();
	body_set_text(body, "plugin", cli, "plugin");
	body_set_text(body, "class", cli, "class");
	body_set_pairs(body, "parameters", cli, "param");
	body_set_switch(body, "block", cli, "block");
	if (!cli_check_exclusive(cli, "plugin", "class", error) ||
	    !body_set_topologies(body, "requisiteTopology", cli, "topology", error))
		return false;

	g_autofree char *path = client_path(cli, "capacity", NULL, error);
	json_auto_t *room =
		path ? client_call(cli, &(struct request){"POST", path, body, .waits = true}, error)
		     : NULL;
	if (!room)
		return false;
	g_autofree char *available =
		size_format(json_integer_value(json_object_get(room, "availableBytes")));
	g_autofree char *largest = cell_size(json_object_get(room, "largestVolumeBytes"));
	return output_result(cli, room, "plugin %s has %s available%s%s",
			     json_get_string(room, "plugin"), available,
			     largest ? "; the largest volume can have " : "", largest ?: "");
}

static const struct flag discover_flags[] = {
	{"plugin", "PLUGIN", "the CSI driver", .required = true},
	{0},
};

static const struct flag capacity_flags[] = {
	{"plugin", "PLUGIN", "the CSI driver (default: the default class's, else local)"},
	{"class", "CLASS", "a storage class, which names the driver and its parameters"},
	{"param", "KEY=VALUE", "a parameter for the driver", .type = FLAG_PAIR, .repeats = true},
	{"block", NULL, "for a raw block device"},
	{"topology", "KEY=VALUE,...", "the place to ask about (default: where this node is)"},
	{0},
};

static const struct command commands[] = {
	{
		.name = "volume discover",
		.summary = "List the volumes that a driver's storage has",
		.description = "They include those that berth does not know, whose handles \"berth "
			       "volume register\" takes.",
		.example = "berth volume discover --plugin ebs.csi.aws.com",
		.flags = discover_flags,
		.run = discover_volumes,
	},
	{
		.name = "volume capacity",
		.summary = "Ask a driver how much room it has for new volumes",
		.example = "berth volume capacity --class fast",
		.flags = capacity_flags,
		.run = show_capacity,
	},
	{0},
};

const struct command_group backend_commands = {"Volumes", commands};
