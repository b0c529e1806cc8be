/* What to try the driver on, and the report. */
#include "cli/verify/verify.h"

#include <stdio.h>

#include "base/each.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/client/body.h"
#include "cli/client/client.h"
#include "cli/framework/output.h"
#include "cli/verify/checks.h"
#include "os/clock.h"

/* Enough for xfs, which is the most demanding. */
#define DEFAULT_SIZE_BYTES (512 << 20)

/* A plugin may still be starting, as just after berthd has. */
#define HEALTH_TRIES 100
#define HEALTH_PAUSE_MS 50

static json_t *await_health(struct cli *cli, const char *path, GError **error)
{
	for (int tries = 1;; tries++) {
		json_auto_t *plugin = client_get(cli, path, error);
		if (!plugin || json_is_true(json_object_get(plugin, "healthy")))
			return g_steal_pointer(&plugin);
		if (tries == HEALTH_TRIES)
			return error_set(error, ERROR_UNAVAILABLE,
					 "plugin %s is not healthy; see `berth plugin inspect %s`",
					 cli->operands[0], cli->operands[0]);
		g_usleep(HEALTH_PAUSE_MS * 1000);
	}
}

static json_t *fetch_plugin(struct cli *cli, GError **error)
{
	g_autofree char *path = client_global_path(cli, "plugins", cli->operands[0], error);
	json_auto_t *plugin = path ? await_health(cli, path, error) : NULL;
	if (!plugin)
		return NULL;

	size_t index;
	json_t *entry;
	bool is_csi = false;
	json_array_foreach(json_object_get(plugin, "types"), index, entry)
		is_csi |= text_equal(json_get_string(entry, "type"), "csi-node");
	if (!is_csi)
		return error_set(error, ERROR_UNSUPPORTED,
				 "plugin %s has no CSI driver that mounts volumes on this host",
				 cli->operands[0]);
	return g_steal_pointer(&plugin);
}

/* A class may name the plugin by its label, or by its driver's own name. */
static bool is_called(const json_t *plugin, const char *name)
{
	size_t i, j;
	json_t *entry, *instance;
	json_array_foreach(json_object_get(plugin, "types"), i, entry)
		json_array_foreach(json_object_get(entry, "instances"), j, instance)
			if (text_equal(json_get_string(instance, "driver"), name))
				return true;
	return text_equal(json_get_string(plugin, "name"), name);
}

static bool check_is_of(const json_t *plugin, const char *noun, const json_t *object,
			GError **error)
{
	return is_called(plugin, json_get_string(object, "plugin")) ||
	       error_set(error, ERROR_INVALID, "%s %s is of plugin %s, not of %s", noun,
			 json_get_string(object, "name"), json_get_string(object, "plugin"),
			 json_get_string(plugin, "name"));
}

/* Without the flag it is the plugin's default class, or its only one, or none. */
static bool choose_class(struct cli *cli, const json_t *plugin, const char *flag,
			 const char *collection, json_t **class, GError **error)
{
	if (cli_has(cli, flag)) {
		g_autofree char *path =
			client_global_path(cli, collection, cli_text(cli, flag), error);
		*class = path ? client_get(cli, path, error) : NULL;
		return *class && check_is_of(plugin, "class", *class, error);
	}

	g_autofree char *path = g_strconcat("/v1/", collection, NULL);
	json_auto_t *classes = client_get(cli, path, error), *own = json_array();
	size_t index;
	json_t *each;
	json_array_foreach(classes, index, each) {
		if (!is_called(plugin, json_get_string(each, "plugin")))
			continue;
		json_array_append(own, each);
		if (!*class && json_is_true(json_object_get(each, "default")))
			*class = json_incref(each);
	}
	if (!*class && json_array_size(own) > 1) {
		g_autofree char *names = cell_members(own, "name");
		return usage_error(cli, error, "choose one of the plugin's classes with --%s: %s",
				   flag, names);
	}
	*class = *class ?: json_incref(json_array_get(own, 0));
	return classes;
}

/* Vendors' examples mark no snapshot class as the default, though some drivers need one. */
static bool choose_classes(struct trial *trial, json_t **class, GError **error)
{
	struct cli *cli = trial->scratch.cli;
	bool wants_class = cli_has(cli, "class") || !cli_has(cli, "param");
	return (!wants_class ||
		choose_class(cli, trial->plugin, "class", "storage-classes", class, error)) &&
	       choose_class(cli, trial->plugin, "snapshot-class", "snapshot-classes",
			    &trial->scratch.snapshot_class, error);
}

static bool use_given_volume(struct trial *trial, GError **error)
{
	struct cli *cli = trial->scratch.cli;
	g_autofree char *path = client_path(cli, "volumes", cli_text(cli, "volume"), error);
	json_auto_t *volume = path ? client_get(cli, path, error) : NULL;
	if (!volume || !check_is_of(trial->plugin, "volume", volume, error))
		return false;
	if (json_is_true(json_object_get(volume, "block")))
		return error_set(error, ERROR_INVALID,
				 "volume %s is a block device, whose data would be overwritten",
				 cli_text(cli, "volume"));
	if (json_array_size(json_object_get(volume, "claims")) > 0)
		return error_set(error, ERROR_BUSY, "volume %s is in use; give one that is not",
				 cli_text(cli, "volume"));
	trial->scratch.given = cli_text(cli, "volume");
	return true;
}

static bool has_only_inline_volumes(const json_t *plugin)
{
	const json_t *modes =
		json_object_get(json_object_get(plugin, "settings"), "volumeLifecycleModes");
	return json_array_size(modes) == 1 &&
	       text_equal(json_string_value(json_array_get(modes, 0)), "Ephemeral");
}

static bool choose_volumes(struct trial *trial, json_t **class, GError **error)
{
	struct cli *cli = trial->scratch.cli;
	static const char *const for_new[] = {"class", "param", "size", "block", "context", NULL};
	STRV_FOR_EACH(flag, for_new)
		if (!cli_check_exclusive(cli, "volume", flag, error))
			return false;
	if (cli_has(cli, "volume"))
		return use_given_volume(trial, error);

	json_t *settings = json_pack("{s:O}", "plugin", json_object_get(trial->plugin, "name"));
	if (cli_has(cli, "context") || has_only_inline_volumes(trial->plugin)) {
		trial->scratch.inline_volume = settings;
		body_set_pairs(settings, "attributes", cli, "context");
		body_set_text(settings, "secret", cli, "secret");
		return true;
	}

	trial->scratch.settings = settings;
	if (!choose_classes(trial, class, error))
		return false;
	trial->class = *class;
	json_object_update_new(
		settings,
		json_pack("{s:I,s:s*,s:s}", "size",
			  (json_int_t)(cli_number(cli, "size") ?: DEFAULT_SIZE_BYTES), "class",
			  json_get_string(*class, "name"), "reclaimPolicy", "delete"));
	body_set_pairs(settings, "parameters", cli, "param");
	body_set_switch(settings, "block", cli, "block");
	if (cli_has(cli, "secret"))
		json_object_set_new(
			settings, "secrets",
			json_pack("{s:o}", "default", json_text(cli_text(cli, "secret"))));
	return true;
}

static json_t *run_check(struct trial *trial, const struct check *check)
{
	int64_t start_ms = clock_now_ms();
	g_autoptr(GError) error = NULL;
	check->run(trial, &error);
	scratch_unmount_all(&trial->scratch, error ? NULL : &error);

	g_autofree char *found = g_steal_pointer(&trial->found);
	g_autofree char *skipped = g_steal_pointer(&trial->skipped);
	const char *result = error ? "failed" : skipped ? "skipped" : "passed";
	const char *detail = error ? error->message : skipped ?: found;
	if (!trial->scratch.cli->json) {
		g_autofree char *label =
			g_strdup_printf("%-10s %-8s ", check->name, error ? "FAILED" : result);
		output_long_text(stdout, label, "                    ", detail);
		fflush(stdout);
	}
	return json_pack("{s:s,s:s,s:o,s:I}", "name", check->name, "result", result, "detail",
			 json_text(detail), "durationMs", (json_int_t)(clock_now_ms() - start_ms));
}

static bool run_checks(struct trial *trial, GError **error)
{
	const struct cli *cli = trial->scratch.cli;
	json_t *results = json_array();
	g_auto(GStrv) failed = NULL;
	for (const struct check *check = checks; check->name; check++) {
		json_t *result = run_check(trial, check);
		if (text_equal(json_get_string(result, "result"), "failed"))
			strv_append(&failed, check->name);
		json_array_append_new(results, result);
	}

	json_auto_t *report = json_pack("{s:s,s:s*,s:b,s:o}", "plugin", cli->operands[0], "class",
					json_get_string(trial->class, "name"), "passed", !failed,
					"checks", results);
	if (!failed)
		return output_result(cli, report, "plugin %s passed", cli->operands[0]);
	if (cli->json)
		output_json(report);
	g_autofree char *names = g_strjoinv(", ", failed);
	return error_set(error, ERROR_FAILED, "plugin %s failed: %s", cli->operands[0], names);
}

bool verify_plugin(struct cli *cli, GError **error)
{
	json_auto_t *plugin = fetch_plugin(cli, error), *class = NULL;
	struct trial trial = {.scratch.cli = cli, .plugin = plugin};
	bool passed = plugin && choose_volumes(&trial, &class, error) &&
		      scratch_begin(&trial.scratch, error) && run_checks(&trial, error);
	scratch_end(&trial.scratch);
	return passed;
}

const struct flag verify_flags[] = {
	{"class", "CLASS",
	 "the storage class (default: the plugin's default class, or its only one)"},
	{"snapshot-class", "CLASS",
	 "the snapshot class (default: the plugin's default one, or its only one)"},
	{"param", "KEY=VALUE", "a parameter for the driver", .type = FLAG_PAIR, .repeats = true},
	{"secret", "SECRET", "credentials for the driver"},
	{"size", "SIZE", "of each scratch volume (default 512Mi)", .type = FLAG_SIZE},
	{"block", NULL, "try raw block volumes"},
	{"volume", "VOLUME",
	 "for a driver that makes no volumes: write to " CONTENTS_DIRECTORY " in this one"},
	{"context", "KEY=VALUE", "try an inline volume with this attribute", .type = FLAG_PAIR,
	 .repeats = true},
	{0},
};
