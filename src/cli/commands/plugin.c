/* berth plugin. */
#include <string.h>

#include "base/each.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/client/body.h"
#include "cli/client/client.h"
#include "cli/framework/output.h"
#include "cli/verify/verify.h"

/* A device plugin is named after its resource, which has a slash. */
static char *plugin_path(struct cli *cli, const char *suffix, GError **error)
{
	const char *name = cli->operands[0];
	if (!strchr(name, '/')) {
		g_autofree char *path = client_global_path(cli, "plugins", name, error);
		return path ? g_strconcat(path, suffix, NULL) : NULL;
	}
	g_autofree char *escaped = g_uri_escape_string(name, NULL, false);
	return g_strconcat("/v1/plugins/", escaped, suffix, NULL);
}

static json_t *setting_json(const char *key, const char *value)
{
	gint64 number;
	if (!*value)
		return json_null();
	if (g_str_equal(value, "true") || g_str_equal(value, "false"))
		return json_boolean(value[0] == 't');
	if ((g_str_equal(key, "maxControllerCalls") || g_str_has_suffix(key, "UuidLength")) &&
	    g_ascii_string_to_signed(value, 10, G_MININT64, G_MAXINT64, &number, NULL))
		return json_integer(number);
	if (g_str_equal(key, "volumeLifecycleModes")) {
		g_auto(GStrv) modes = g_strsplit(value, ",", -1);
		return json_from_strv(modes);
	}
	return json_text(value);
}

/* NULL if no flag gives one. */
static json_t *settings_json(const struct cli *cli)
{
	json_auto_t *settings = json_object();
	STRV_FOR_EACH(pair, cli_texts(cli, "set")) {
		g_autofree char *valid = g_utf8_make_valid(pair, -1);
		g_auto(GStrv) parts = g_strsplit(valid, "=", 2);
		json_object_set_new(settings, parts[0], setting_json(parts[0], parts[1]));
	}
	if (cli_has(cli, "no-verify-mounts"))
		json_object_set_new(settings, "verifyMounts", json_false());
	return json_object_size(settings) ? json_incref(settings) : NULL;
}

/* Takes the body. `done` completes "plugin NAME ...". */
static bool send_change(struct cli *cli, const char *method, const char *suffix, json_t *body,
			const char *done, GError **error)
{
	json_auto_t *owned = body;
	json_auto_t *plugin =
		body_send(cli, method, plugin_path(cli, "", error), suffix, owned, NULL, error);
	return plugin && output_result(cli, plugin, "plugin %s %s", cli->operands[0], done);
}

/* A value that JSON cannot carry must not be mended, since it names a file or is an argument. */
static bool check_utf8(struct cli *cli, char *const *values, GError **error)
{
	STRV_FOR_EACH(value, values) {
		if (!g_utf8_validate(value, -1, NULL))
			return usage_error(cli, error, "\"%s\" is not valid UTF-8", value);
	}
	return true;
}

static bool check_all_utf8(struct cli *cli, GError **error)
{
	HASH_FOR_EACH(char *, values, cli->values) {
		if (!check_utf8(cli, values, error))
			return false;
	}
	return check_utf8(cli, cli->user_command, error);
}

static json_t *absolute_json(const char *path)
{
	g_autofree char *directory = g_get_current_dir();
	g_autofree char *absolute =
		path[0] == '/'
			? g_strdup(path)
			: g_build_filename(directory, path + (g_str_has_prefix(path, "./") ? 2 : 0),
					   NULL);
	return json_text(absolute);
}

static bool add_plugin(struct cli *cli, GError **error)
{
	if (!check_all_utf8(cli, error))
		return false;
	const char *socket = cli_text(cli, "socket");
	if (g_str_has_prefix(socket, "unix://"))
		socket += strlen("unix://");
	json_t *body = json_pack("{s:o,s:s*,s:s*,s:o*}", "socket", absolute_json(socket), "id",
				 cli_text(cli, "instance"), "type", cli_text(cli, "type"),
				 "settings", settings_json(cli));
	return send_change(cli, "POST", "/instances", body, "added", error);
}

static json_t *secret_json(const struct cli *cli, const char *name)
{
	return strchr(name, '/') ? json_text(name) : json_sprintf("%s/%s", cli->namespace, name);
}

static void add_secrets(const struct cli *cli, json_t *process)
{
	json_t *as_env = json_array();
	STRV_FOR_EACH(name, cli_texts(cli, "env-secret"))
		json_array_append_new(as_env, secret_json(cli, name));
	json_object_set_new(process, "envSecrets", as_env);

	json_t *as_files = json_array();
	STRV_FOR_EACH(value, cli_texts(cli, "file-secret")) {
		g_auto(GStrv) parts = g_strsplit(value, ":", 2);
		json_array_append_new(as_files, json_pack("{s:o,s:s*}", "secret",
							  secret_json(cli, parts[0] ?: ""),
							  "target", parts[0] ? parts[1] : NULL));
	}
	json_object_set_new(process, "fileSecrets", as_files);
}

static bool add_mounts(struct cli *cli, json_t *process, GError **error)
{
	json_t *mounts = json_array();
	json_object_set_new(process, "mounts", mounts);
	STRV_FOR_EACH(value, cli_texts(cli, "mount")) {
		g_auto(GStrv) parts = g_strsplit(value, ":", -1);
		guint count = g_strv_length(parts);
		g_auto(GStrv) options = count == 3 ? g_strsplit(parts[2], ",", -1) : NULL;
		bool read_only = strv_contains(options, "ro");
		const char *propagation = strv_contains(options, "rshared")  ? "Bidirectional"
					  : strv_contains(options, "rslave") ? "HostToContainer"
									     : NULL;
		size_t known = read_only + (propagation != NULL);
		if (count != (known ? 3 : 2) || strv_length(options) != known || !*parts[0] ||
		    !*parts[1])
			return usage_error(cli, error,
					   "--mount: \"%s\" is not HOST:PATH[:ro], with rshared or "
					   "rslave beside ro or in its place",
					   value);
		json_array_append_new(mounts,
				      json_pack("{s:o,s:s,s:b,s:s*}", "source",
						absolute_json(parts[0]), "target", parts[1],
						"readOnly", read_only, "propagation", propagation));
	}
	return true;
}

/* berthd has another working directory, so a program that is named by a path needs a whole one. */
static json_t *command_json(const struct cli *cli)
{
	json_t *command = json_from_strv(cli->user_command);
	const char *program = json_string_value(json_array_get(command, 0));
	if (program && !cli_has(cli, "image") && strchr(program, '/') &&
	    !g_str_has_prefix(program, "$("))
		json_array_set_new(command, 0, absolute_json(program));
	return command;
}

static bool run_plugin(struct cli *cli, GError **error)
{
	if (!cli_has(cli, "image") && strv_length(cli->user_command) == 0)
		return usage_error(cli, error, "give a command after --, or --image");
	static const char *const image_flags[] = {"mount", "entrypoint", "host-pid", NULL};
	STRV_FOR_EACH(flag, image_flags)
		if (!cli_has(cli, "image") && cli_has(cli, flag))
			return usage_error(cli, error, "--%s needs --image", flag);
	if (!check_all_utf8(cli, error))
		return false;

	g_autoptr(GHashTable) env = cli_pairs(cli, "env");
	json_auto_t *process = json_pack(
		"{s:s*,s:o,s:s*,s:o,s:s*,s:s*}", "type", cli_text(cli, "type"), "command",
		command_json(cli), "image", cli_text(cli, "image"), "env", json_from_strmap(env),
		"update", cli_text(cli, "update"), "startTimeout", cli_text(cli, "start-timeout"));
	if (cli_has(cli, "entrypoint"))
		json_object_set_new(process, "entrypoint", json_text(cli_text(cli, "entrypoint")));
	if (cli_has(cli, "host-pid"))
		json_object_set_new(process, "hostPID", json_true());
	add_secrets(cli, process);
	return add_mounts(cli, process, error) &&
	       send_change(cli, "POST", cli_has(cli, "force") ? "/run?force=true" : "/run",
			   json_pack("{s:[O],s:o*}", "processes", process, "settings",
				     settings_json(cli)),
			   "is running", error);
}

/* Settings may come before their plugin, so only the user can tell whether the name is mistyped. */
static void warn_of_absence(struct cli *cli, const char *name)
{
	json_auto_t *plugins = client_get(cli, "/v1/plugins", NULL);
	g_auto(GStrv) names = g_new0(char *, 1);
	for (size_t i = 0; i < json_array_size(plugins); i++)
		strv_append(&names, json_get_string(json_array_get(plugins, i), "name") ?: "");

	const char *nearest = text_nearest(name, (const char *const *)names);
	if (nearest)
		output_warning("no plugin \"%s\" is registered yet; did you mean \"%s\"?", name,
			       nearest);
	else
		output_warning("no plugin \"%s\" is registered yet; see \"berth plugin list\"",
			       name);
}

static bool configure_plugin(struct cli *cli, GError **error)
{
	const char *name = cli->operands[0];
	json_auto_t *settings = settings_json(cli);
	if (!settings)
		return usage_error(cli, error, "give a setting with --set");
	json_auto_t *plugin = body_send(cli, "PUT", plugin_path(cli, "", error), "/settings",
					settings, NULL, error);
	if (!plugin)
		return false;
	if (json_array_size(json_object_get(plugin, "types")) > 0 ||
	    json_array_size(json_object_get(plugin, "processes")) > 0)
		return output_result(cli, plugin, "plugin %s configured", name);

	warn_of_absence(cli, name);
	return output_result(
		cli, plugin,
		"settings kept for a future plugin %s; \"berth plugin remove %s\" drops them", name,
		name);
}

static bool restart_plugin(struct cli *cli, GError **error)
{
	g_autofree char *query = client_plugin_query(cli);
	g_autofree char *suffix = g_strconcat("/restart", query, NULL);
	return send_change(cli, "POST", suffix, NULL, "restarted", error);
}

static bool remove_plugin(struct cli *cli, GError **error)
{
	const char *id = cli_text(cli, "instance");
	g_autofree char *escaped = g_uri_escape_string(id ?: "", NULL, false);
	g_autofree char *query = g_strconcat("?force=", cli_has(cli, "force") ? "true" : "false",
					     id ? "&instance=" : "", escaped, NULL);
	g_autofree char *done = id ? g_strconcat("instance ", id, " removed", NULL) : NULL;
	return send_change(cli, "DELETE", query, NULL, done ?: "removed", error);
}

static char *cell_ids(const json_t *instances)
{
	return cell_members(instances, "id");
}

/* The socket that serves, or else what ails the newest instance. */
static char *cell_status(const json_t *instances)
{
	for (size_t i = 0; i < json_array_size(instances); i++) {
		const json_t *instance = json_array_get(instances, i);
		if (json_is_true(json_object_get(instance, "serving")))
			return g_strdup(json_get_string(instance, "socket"));
	}
	return g_strdup(json_get_string(json_array_get(instances, 0), "reason") ?: "starting");
}

static bool list_plugins(struct cli *cli, GError **error)
{
	static const struct column columns[] = {{"NAME", "name"},
						{"TYPE", "type"},
						{"HEALTHY", "healthy"},
						{"INSTANCES", "instances", cell_ids},
						{"SOCKET OR PROBLEM", "instances", cell_status},
						{0}};
	return output_fetched_list(cli, g_strdup("/v1/plugins"), columns, error);
}

static bool inspect_plugin(struct cli *cli, GError **error)
{
	g_autofree char *path = plugin_path(cli, "", error);
	json_auto_t *plugin = path ? client_get(cli, path, error) : NULL;
	if (!plugin)
		return false;

	/* Each process repeats the manifest of its pod, which would bury how it is doing. */
	size_t index;
	json_t *process;
	json_array_foreach(cli->json ? NULL : json_object_get(plugin, "processes"), index,
			   process) {
		json_object_del(json_object_get(process, "spec"), "pod");
		json_object_del(json_object_get(process, "spec"), "container");
	}
	return output_object(cli, plugin);
}

static void print_logs(const json_t *processes)
{
	for (size_t i = 0; i < json_array_size(processes); i++) {
		const json_t *process = json_array_get(processes, i);
		const json_t *lines = json_object_get(process, "lines");
		const char *container = json_get_string(process, "container");
		if (container)
			output_line("==> %s/%s, instance %s <==", json_get_string(process, "pod"),
				    container, json_get_string(process, "id"));
		else if (json_get_string(process, "pod") && json_array_size(lines) == 0)
			continue;
		else if (json_array_size(processes) > 1)
			output_line("==> %s instance %s <==", json_get_string(process, "type"),
				    json_get_string(process, "id"));
		for (size_t j = 0; j < json_array_size(lines); j++)
			output_line("%s", json_string_value(json_array_get(lines, j)));
	}
}

static bool show_logs(struct cli *cli, GError **error)
{
	const char *lines = cli_text(cli, "lines");
	g_autofree char *suffix = g_strconcat("/logs", lines ? "?lines=" : NULL, lines, NULL);
	g_autofree char *path = plugin_path(cli, suffix, error);
	json_auto_t *logs = path ? client_get(cli, path, error) : NULL;
	if (logs && cli->json)
		output_json(logs);
	else if (logs)
		print_logs(json_object_get(logs, "processes"));
	return logs;
}

static const char *const csi_roles[] = {"csi", "csi-controller", "csi-node", NULL};
static const char *const roles[] = {"csi", "csi-controller", "csi-node", "dra", "device", NULL};
static const char *const updates[] = {"rolling", "stop-first", NULL};

static const struct flag setting_flags[] = {
	{"set", "SETTING=VALUE", "such as attachRequired=false; no value restores the default",
	 .type = FLAG_PAIR, .repeats = true},
	{"no-verify-mounts", NULL, "believe the driver's \"mounted\" without asking the kernel"},
	{0},
};

static const struct flag add_flags[] = {
	{"socket", "PATH", "where the driver listens", .required = true},
	{"instance", "ID", "a name for this instance (default: made from the path)"},
	{"type", "TYPE", "the halves to use (default: all that it serves)", .choices = csi_roles},
	{0},
};

static const struct flag run_flags[] = {
	{"type", "TYPE", "what the process serves (default csi)", .choices = roles},
	{"env", "KEY=VALUE", "an environment variable", .type = FLAG_PAIR, .repeats = true},
	{"env-secret", "NAME", "a secret whose keys become variables", .repeats = true},
	{"file-secret", "NAME[:PATH]",
	 "a secret whose keys become files in $(BERTH_SECRETS_DIR)/NAME, and in an image at PATH",
	 .repeats = true},
	{"image", "IMAGE", "run this image with Podman; the command goes to its entrypoint"},
	{"mount", "HOST:PATH[:OPTIONS]",
	 "a path of the host, for the image; the options are ro, and rshared or rslave",
	 .repeats = true},
	{"entrypoint", "PROGRAM", "run this in place of the image's entrypoint"},
	{"host-pid", NULL, "let the image see the host's processes"},
	{"update", "STRATEGY", "stop-first is for a driver that cannot run twice",
	 .choices = updates},
	{"start-timeout", "DURATION", "how long it may take to be healthy (default 2m, image 10m)",
	 .type = FLAG_DURATION},
	{"force", NULL, "stop the old process even if FUSE mounts that are in use may die with it"},
	{0},
};

static const struct flag restart_flags[] = {
	{"force", NULL, "stop the old process even if FUSE mounts that are in use may die with it"},
	{0},
};

static const struct flag remove_flags[] = {
	{"instance", "ID", "remove only this instance"},
	{"force", NULL, "even if claims need it; they cannot be released until it is back"},
	{0},
};

static const struct flag logs_flags[] = {
	{"lines", "COUNT", "how many of the last lines to show (default 1000)",
	 .type = FLAG_NUMBER},
	{0},
};

static const struct command commands[] = {
	{
		.name = "plugin run",
		.operands = "NAME [-- COMMAND...]",
		.summary = "Have berthd run a driver, or upgrade it",
		.description =
			"In the arguments, $(CSI_ENDPOINT), $(NODE_NAME) and $(BERTH_ROOT) are "
			"replaced; quote them from your shell. With a changed command or "
			"image, the new process takes over once it is healthy.",
		.example = "berth plugin run nfs -- nfsplugin '--endpoint=$(CSI_ENDPOINT)' "
			   "'--nodeid=$(NODE_NAME)'",
		.flags = run_flags,
		.shared_flags = setting_flags,
		.run = run_plugin,
	},
	{
		.name = "plugin add",
		.operands = "NAME",
		.summary = "Use a CSI driver that is already running",
		.description = "Of several instances, the newest healthy one serves.",
		.example = "berth plugin add nfs --socket /run/nfs/csi.sock",
		.flags = add_flags,
		.shared_flags = setting_flags,
		.run = add_plugin,
	},
	{
		.name = "plugin list",
		.summary = "List the plugins and their health",
		.example = "berth plugin list",
		.run = list_plugins,
	},
	{
		.name = "plugin inspect",
		.operands = "NAME",
		.summary = "Show a plugin's instances, processes and settings",
		.description = "With -o json, each container also has its own and its pod's full "
			       "description.",
		.example = "berth plugin inspect local",
		.run = inspect_plugin,
	},
	{
		.name = "plugin logs",
		.operands = "NAME",
		.summary = "Show the output of a driver that berthd runs",
		.example = "berth plugin logs local --lines 20",
		.flags = logs_flags,
		.run = show_logs,
	},
	{
		.name = "plugin verify",
		.operands = "NAME",
		.summary = "Try a CSI driver and its backend before you trust them with data",
		.description =
			"On scratch volumes it tries create, write, read-only, repeated calls, "
			"snapshot and restore, clone, expand and delete, as far as the driver "
			"offers them, and checks the bytes. The volumes go however it ends. "
			"--timeout is for each step. The exit status is 1 if a check fails.",
		.example = "berth plugin verify nfs.csi.k8s.io --class nas",
		.flags = verify_flags,
		.run = verify_plugin,
	},
	{
		.name = "plugin configure",
		.operands = "NAME",
		.summary = "Change a CSI driver's settings",
		.description = "`berth plugin inspect` shows the settings.",
		.example = "berth plugin configure nfs --set attachRequired=false",
		.flags = setting_flags,
		.run = configure_plugin,
	},
	{
		.name = "plugin restart",
		.operands = "NAME",
		.summary = "Replace a driver's processes, to pick up a new binary or secret",
		.example = "berth plugin restart local",
		.flags = restart_flags,
		.run = restart_plugin,
	},
	{
		.name = "plugin remove",
		.operands = "NAME",
		.summary = "Forget a plugin, and stop it if berthd runs it",
		.description = "Its volumes and their data stay.",
		.example = "berth plugin remove nfs",
		.flags = remove_flags,
		.run = remove_plugin,
	},
	{0},
};

const struct command_group plugin_commands = {"Plugins", commands};
