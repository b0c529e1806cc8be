/* berth secret and berth configmap. A secret's values come from files or standard input, since
 * anyone can read arguments. */
#include <string.h>

#include "base/each.h"
#include "base/json.h"
#include "base/strmap.h"
#include "cli/client/client.h"
#include "cli/commands/envfile.h"
#include "cli/framework/output.h"
#include "os/file.h"

static const char *describe_source(const char *path)
{
	return strcmp(path, "-") == 0 ? "standard input" : path;
}

static char *read_source(const char *path, size_t *size_bytes, GError **error)
{
	if (strcmp(path, "-") != 0)
		return file_read(path, ENVFILE_MAX_BYTES, size_bytes, error);
	return fd_read_all(STDIN_FILENO, describe_source(path), ENVFILE_MAX_BYTES, size_bytes,
			   error);
}

static bool add_env_file(GHashTable **data, const char *path, GError **error)
{
	size_t size_bytes;
	g_autofree char *bytes = read_source(path, &size_bytes, error);
	g_autoptr(GHashTable) pairs =
		bytes ? envfile_parse(describe_source(path), bytes, size_bytes, error) : NULL;
	strmap_set_all(data, pairs);
	return pairs;
}

/* What is not text goes into `binary`, in base64, unless that is NULL. */
static bool add_whole_file(GHashTable **data, GHashTable **binary, const char *pair, GError **error)
{
	g_auto(GStrv) parts = g_strsplit(pair, "=", 2);
	size_t size_bytes;
	g_autofree char *text = read_source(parts[1], &size_bytes, error);
	if (!text)
		return false;
	if (g_utf8_validate_len(text, size_bytes, NULL)) {
		strmap_set(data, parts[0], text);
		return true;
	}
	if (!binary)
		return error_set(error, ERROR_INVALID, "%s is not UTF-8 text, which CSI requires",
				 describe_source(parts[1]));
	g_autofree char *base64 = g_base64_encode((guchar *)text, size_bytes);
	strmap_set(binary, parts[0], base64);
	return true;
}

static json_t *gather_data(struct cli *cli, bool takes_binary, GError **error)
{
	g_autoptr(GHashTable) binary = NULL;
	g_autoptr(GHashTable) data = NULL;
	STRV_FOR_EACH(path, cli_texts(cli, "from-env-file"))
		if (!add_env_file(&data, path, error))
			return NULL;
	STRV_FOR_EACH(pair, cli_texts(cli, "from-file"))
		if (!add_whole_file(&data, takes_binary ? &binary : NULL, pair, error))
			return NULL;
	if (!data && !binary)
		return usage_error(cli, error, "give --from-env-file or --from-file");
	return json_pack("{so, so*}", "data", json_from_strmap(data), "binaryData",
			 binary ? json_from_strmap(binary) : NULL);
}

static bool create_secret(struct cli *cli, GError **error)
{
	g_autofree char *path = client_path(cli, "secrets", cli->operands[0], error);
	json_auto_t *body = path ? gather_data(cli, false, error) : NULL;
	if (!body)
		return false;

	struct request request = {"PUT", path, body,
				  .aftermath = "the secret may have been stored"};
	json_auto_t *secret = client_call(cli, &request, error);
	return secret && output_result(cli, secret, "secret %s %s", cli->operands[0],
				       request.status == 201 ? "stored" : "unchanged");
}

static bool list_secrets(struct cli *cli, GError **error)
{
	static const struct column columns[] = {{"NAME", "name"}, {"KEYS", "keys"}, {0}};
	return output_fetched_list(cli, client_path(cli, "secrets", NULL, error), columns, error);
}

static bool delete_secret(struct cli *cli, GError **error)
{
	g_autofree char *path = client_path(cli, "secrets", cli->operands[0], error);
	if (!path)
		return false;

	struct request request = {"DELETE", path, .aftermath = "the secret may have been deleted"};
	json_auto_t *reply = client_call(cli, &request, error);
	return reply && output_result(cli, reply, "secret %s deleted", cli->operands[0]);
}

static bool create_config_map(struct cli *cli, GError **error)
{
	g_autofree char *path = client_path(cli, "configmaps", cli->operands[0], error);
	json_auto_t *body = path ? gather_data(cli, true, error) : NULL;
	if (!body)
		return false;

	struct request request = {"PUT", path, body,
				  .aftermath = "the config map may have been stored"};
	json_auto_t *reply = client_call(cli, &request, error);
	return reply && output_result(cli, reply, "config map %s %s", cli->operands[0],
				      request.status == 201 ? "stored" : "unchanged");
}

static char *cell_keys(const json_t *data)
{
	GString *keys = g_string_new(NULL);
	const char *key;
	json_t *value;
	json_object_foreach((json_t *)data, key, value)
		g_string_append_printf(keys, "%s%s", keys->len ? "," : "", key);
	return g_string_free(keys, false);
}

static bool list_config_maps(struct cli *cli, GError **error)
{
	static const struct column columns[] = {{"NAME", "name"},
						{"KEYS", "data", cell_keys},
						{"BINARY", "binaryData", cell_keys},
						{0}};
	return output_fetched_list(cli, client_path(cli, "configmaps", NULL, error), columns,
				   error);
}

static bool inspect_config_map(struct cli *cli, GError **error)
{
	return output_fetched_object(cli, client_path(cli, "configmaps", cli->operands[0], error),
				     error);
}

static bool delete_config_map(struct cli *cli, GError **error)
{
	g_autofree char *path = client_path(cli, "configmaps", cli->operands[0], error);
	if (!path)
		return false;

	struct request request = {"DELETE", path,
				  .aftermath = "the config map may have been deleted"};
	json_auto_t *reply = client_call(cli, &request, error);
	return reply && output_result(cli, reply, "config map %s deleted", cli->operands[0]);
}

static const struct flag create_flags[] = {
	{"from-env-file", "FILE", "a file of KEY=VALUE lines, or - for standard input",
	 .repeats = true},
	{"from-file", "KEY=FILE", "a whole file, or - for standard input, as the value of one key",
	 .type = FLAG_PAIR, .repeats = true},
	{0},
};

static const struct command commands[] = {
	{
		.name = "secret create",
		.operands = "NAME",
		.summary = "Store credentials for a driver, or replace them",
		.description =
			"In a file of KEY=VALUE lines the value is the rest of the line, with "
			"any quotes. Values are never shown again.",
		.example = "berth secret create nas --from-env-file nas.env",
		.flags = create_flags,
		.run = create_secret,
	},
	{
		.name = "secret list",
		.summary = "List the secrets and their keys",
		.example = "berth secret list",
		.run = list_secrets,
	},
	{
		.name = "secret delete",
		.operands = "NAME...",
		.summary = "Delete a secret that nothing needs",
		.example = "berth secret delete nas",
		.run = delete_secret,
	},
	{0},
};

const struct command_group secret_commands = {"Secrets", commands};

static const struct command config_maps[] = {
	{
		.name = "configmap create",
		.operands = "NAME",
		.summary = "Store settings for a driver's pods, or replace them",
		.description = "Pods that use a value which changes are replaced.",
		.example =
			"berth configmap create ceph-csi-config --from-file config.json=ceph.json",
		.flags = create_flags,
		.run = create_config_map,
	},
	{
		.name = "configmap list",
		.summary = "List the config maps and their keys",
		.example = "berth configmap list",
		.run = list_config_maps,
	},
	{
		.name = "configmap inspect",
		.operands = "NAME",
		.summary = "Show a config map's values",
		.example = "berth configmap inspect ceph-csi-config",
		.run = inspect_config_map,
	},
	{
		.name = "configmap delete",
		.operands = "NAME...",
		.summary = "Delete a config map that nothing needs",
		.example = "berth configmap delete ceph-csi-config",
		.run = delete_config_map,
	},
	{0},
};

const struct command_group config_map_commands = {"Config maps", config_maps};
