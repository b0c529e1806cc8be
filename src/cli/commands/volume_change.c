/* berth volume expand and modify. */
#include "base/each.h"
#include "base/units.h"
#include "base/volume_settings.h"
#include "cli/client/body.h"
#include "cli/client/client.h"
#include "cli/commands/volume_flags.h"
#include "cli/framework/output.h"

static json_t *change_volume(struct cli *cli, const char *action, const json_t *body,
			     GError **error)
{
	return body_send(cli, "POST", client_path(cli, "volumes", cli->operands[0], error), action,
			 body, NULL, error);
}

static bool expand_volume(struct cli *cli, GError **error)
{
	json_auto_t *body = json_object();
	body_set_number(body, "size", cli, "size");
	json_auto_t *volume = change_volume(cli, "/expand", body, error);
	if (!volume)
		return false;

	g_autofree char *size =
		size_format(MAX(cli_number(cli, "size"),
				json_integer_value(json_object_get(volume, "capacityBytes"))));
	return output_result(cli, volume, "volume %s %s %s", cli->operands[0],
			     json_object_get(volume, "expansion") ? "is growing to" : "has", size);
}

static bool unset_setting(struct cli *cli, json_t *patch, const char *flag, GError **error)
{
	if (cli_has(cli, flag))
		return usage_error(cli, error, "give --%s or --unset %s, not both", flag, flag);
	VOLUME_SETTINGS_FOR_EACH(setting)
		if (g_strcmp0(setting->flag.name, flag) == 0)
			return json_object_set_new(patch, setting->name, json_null()) == 0;
	return usage_error(cli, error,
			   "--unset takes the name of a flag, such as owner or mount-option, and "
			   "\"%s\" is none",
			   flag);
}

/* The flags as a JSON merge patch, without the parameters that go to the driver. */
static json_t *read_patch(struct cli *cli, GError **error)
{
	json_auto_t *patch = cli_check_exclusive(cli, "protect", "unprotect", error)
				     ? volume_flags_read(cli, error)
				     : NULL;
	if (!patch)
		return NULL;

	json_object_del(patch, "mutableParameters");
	body_set_text(patch, "reclaimPolicy", cli, "reclaim-policy");
	if (cli_has(cli, "unprotect"))
		json_object_set_new(patch, "protected", json_false());
	STRV_FOR_EACH(key, cli_texts(cli, "remove-label")) {
		json_auto_t *removal = json_pack("{s:{s:n}}", "labels", key);
		json_object_update_recursive(patch, removal);
	}
	STRV_FOR_EACH(flag, cli_texts(cli, "unset"))
		if (!unset_setting(cli, patch, flag, error))
			return NULL;
	return g_steal_pointer(&patch);
}

static bool modify_volume(struct cli *cli, GError **error)
{
	json_auto_t *patch = read_patch(cli, error);
	if (!patch)
		return false;
	json_auto_t *parameters = json_object();
	body_set_pairs(parameters, "mutableParameters", cli, "mutable-param");
	if (json_object_size(patch) + json_object_size(parameters) == 0)
		return usage_error(cli, error, "say what to change, such as --label KEY=VALUE");

	json_auto_t *changed = NULL, *modified = NULL;
	if (json_object_size(patch) && !(changed = change_volume(cli, "/settings", patch, error)))
		return false;
	if (json_object_size(parameters) &&
	    !(modified = change_volume(cli, "/modify", parameters, error)))
		return changed && error_prefix(error, "only the other settings were changed");
	return output_result(cli, modified ?: changed, "volume %s modified", cli->operands[0]);
}

static const struct flag expand_flags[] = {
	{"size", "SIZE", "the new size, such as 40Gi", .type = FLAG_SIZE, .required = true},
	{0},
};

static const struct flag modify_flags[] = {
	{"mutable-param", "KEY=VALUE", "a parameter for the driver to change", .type = FLAG_PAIR,
	 .repeats = true},
	{"remove-label", "KEY", "a label to take off", .repeats = true},
	{"unprotect", NULL, "allow it to be deleted again"},
	{"reclaim-policy", "POLICY", "what `volume delete` does with the data",
	 .choices = (const char *const[]){"delete", "retain", NULL}},
	{"unset", "FLAG", "a setting to clear, such as owner or mount-option", .repeats = true},
	{0},
};

static const struct command commands[] = {
	{
		.name = "volume expand",
		.operands = "NAME",
		.summary = "Make a volume larger",
		.description = "The filesystem of a volume that is not in use grows when it is "
			       "next mounted. If the driver expands only offline, this waits until "
			       "the volume is released. After a timeout the expansion goes on; "
			       "asking for the present size withdraws it.",
		.example = "berth volume expand pgdata --size 40Gi",
		.flags = expand_flags,
		.run = expand_volume,
	},
	{
		.name = "volume modify",
		.operands = "NAME",
		.summary = "Change a volume's labels, protection or other settings",
		.description = "What is not named stays as it is. The access mode, mount options "
			       "and ownership change only while the volume is not in use.",
		.example = "berth volume modify pgdata --label backup=nightly --protect\n"
			   "berth volume modify pgdata --mutable-param iops=6000",
		.flags = modify_flags,
		.shared_flags = modify_setting_flags,
		.run = modify_volume,
	},
	{0},
};

const struct command_group volume_change_commands = {"Volumes", commands};
