/* berth schedule. */
#include "base/json.h"
#include "base/text.h"
#include "cli/client/body.h"
#include "cli/framework/list.h"
#include "cli/framework/output.h"
#include "cli/schedule/restic.h"

/* restic retries a server that is away for much longer. */
#define INIT_TIMEOUT_MS 60000

static json_t *describe_schedule(struct cli *cli, GError **error)
{
	if (!cli_has(cli, "volume") && !cli_has(cli, "selector"))
		return usage_error(cli, error, "give --volume or --selector");
	if (cli_has(cli, "time-zone") && !cli_has(cli, "at"))
		return usage_error(cli, error, "--time-zone needs --at");

	json_t *body = json_object();
	body_set_texts(body, "volumes", cli, "volume");
	body_set_text(body, "selector", cli, "selector");
	body_set_text(body, "every", cli, "every");
	body_set_text(body, "at", cli, "at");
	body_set_number(body, "keep", cli, "keep");
	body_set_text(body, "restic", cli, "restic");
	body_set_text(body, "before", cli, "before");
	body_set_text(body, "after", cli, "after");
	body_set_switch(body, "separately", cli, "separately");
	g_autoptr(GTimeZone) zone = g_time_zone_new_local();
	if (cli_has(cli, "at"))
		json_object_set_new(
			body, "timeZone",
			json_text(cli_text(cli, "time-zone") ?: g_time_zone_get_identifier(zone)));
	return body;
}

/* Now, and not in the first run: a wrong password shows at once, and the hosts of a cluster do not
 * all make the repository together. A server that is away is no reason to have no schedule. */
static void prepare_repository(struct cli *cli)
{
	g_autoptr(GError) error = NULL;
	g_autofree char *path = restic_path(cli, cli_text(cli, "restic"), "init", &error);
	struct request request = {"POST", path, .waits = true,
				  .timeout_ms = cli_has(cli, "timeout") ? 0 : INIT_TIMEOUT_MS};
	json_auto_t *reply = path ? client_call(cli, &request, &error) : NULL;
	if (!reply)
		output_warning("no backup can be made until this is fixed: %s", error->message);
	else if (json_is_true(json_object_get(reply, "created")))
		output_warning("made a new repository; keep a copy of the secret off this host, "
			       "since nothing can be restored without it");
}

/* A trial run on a quiet database would pass, and the first busy night fail. */
static void warn_of_directories(struct cli *cli, const json_t *names)
{
	size_t index;
	const json_t *name;
	json_array_foreach(names, index, name) {
		g_autofree char *path = client_path(cli, "volumes", json_string_value(name), NULL);
		json_auto_t *volume = path ? client_get(cli, path, NULL) : NULL;
		if (text_equal(json_get_string(volume, "driver"), "local") &&
		    json_integer_value(json_object_get(volume, "capacityBytes")) == 0)
			output_warning(
				"volume %s has no size, so except on btrfs a run fails while it "
				"is written to; `berth volume move %s --plugin local --size "
				"SIZE` gives it one",
				json_string_value(name), json_string_value(name));
	}
}

static bool create_schedule(struct cli *cli, GError **error)
{
	const char *name = cli->operands[0];
	g_autofree char *object = client_path(cli, "schedules", name, error);
	json_auto_t *body = object ? describe_schedule(cli, error) : NULL;
	if (!body)
		return false;

	g_autofree char *path =
		g_strconcat(object, "?replace=", cli_has(cli, "replace") ? "true" : "false", NULL);
	if (cli_has(cli, "restic")) {
		g_autofree char *dry_path = g_strconcat(path, "&dryRun=true", NULL);
		json_auto_t *checked =
			client_call(cli, &(struct request){"PUT", dry_path, body}, error);
		if (!checked)
			return false;
		prepare_repository(cli);
	}
	struct request request = {"PUT", path, body, .waits = true,
				  .aftermath = "the command is safe to repeat"};
	json_auto_t *schedule = client_call(cli, &request, error);
	if (schedule && json_integer_value(json_object_get(schedule, "volumeCount")) == 0)
		output_warning("no volume matches the selector yet");
	if (schedule && !cli_has(cli, "before"))
		warn_of_directories(cli, json_object_get(body, "volumes"));
	const char *change = cli_has(cli, "replace") ? "stored" : "created";
	return schedule && output_result(cli, schedule, "schedule %s %s; it next runs at %.19sZ",
					 name, request.status == 201 ? change : "unchanged",
					 json_get_string(schedule, "nextRunAt"));
}

static char *cell_volumes(const json_t *schedule)
{
	g_autofree char *named = cell_plain(json_object_get(schedule, "volumes"));
	const char *selector = json_get_string(schedule, "selector");
	if (!selector)
		return g_steal_pointer(&named);
	return g_strdup_printf("%s%s%s (%" JSON_INTEGER_FORMAT ")", named ?: "",
			       named && *named ? " + " : "", selector,
			       json_integer_value(json_object_get(schedule, "volumeCount")));
}

static bool list_schedules(struct cli *cli, GError **error)
{
	static const struct column columns[] = {
		{"NAME", "name"},
		{"VOLUMES", NULL, cell_volumes},
		{"EVERY", "every"},
		{"AT", "at"},
		{"KEEP", "keep"},
		{"RESTIC", "restic"},
		{"STATE", "state"},
		{"LAST COPY", "lastCopyAt", cell_age},
		{"NEXT", "nextRunAt", cell_age},
		{0},
	};
	static const struct list_filter filters[] = {{"state"}, {0}};
	json_auto_t *schedules = list_fetch(cli, "schedules", "", filters, error);
	return schedules && list_print(cli, schedules, columns);
}

static bool inspect_schedule(struct cli *cli, GError **error)
{
	g_autofree char *path = client_path(cli, "schedules", cli->operands[0], error);
	return path && output_fetched_object(cli, g_strconcat(path, "?commands=true", NULL), error);
}

static bool run_schedule(struct cli *cli, GError **error)
{
	const char *name = cli->operands[0];
	g_autofree char *object = client_path(cli, "schedules", name, error);
	if (!object)
		return false;
	g_autofree char *path = g_strconcat(object, "/run", NULL);
	struct request request = {
		"POST", path, .progress_path = object,
		.aftermath = "the run goes on when berthd is back: see `berth schedule inspect`"};
	json_auto_t *schedule = call_with_bar(cli, request, "uploading", error);
	if (!schedule || cli->json)
		return schedule && output_object(cli, schedule);

	size_t index;
	json_t *copy;
	json_array_foreach(json_object_get(schedule, "copies"), index, copy) {
		const char *kind = json_get_string(copy, "backup") ? "backup" : "snapshot";
		output_line("volume %s copied, as %s %s", json_get_string(copy, "volume"), kind,
			    json_get_string(copy, kind) ?: "-");
	}
	return true;
}

static bool delete_schedule(struct cli *cli, GError **error)
{
	const char *name = cli->operands[0];
	json_auto_t *reply = body_send(cli, "DELETE", client_path(cli, "schedules", name, error),
				       "", NULL, NULL, error);
	return reply && output_result(cli, reply, "schedule %s deleted; its copies stay", name);
}

static const struct flag create_flags[] = {
	{"volume", "VOLUME", "a volume to copy", .repeats = true},
	{"selector", "SELECTOR", "also every volume whose labels match, such as backup=daily"},
	{"every", "DURATION", "how often, such as 15m, 24h or 7d", .type = FLAG_DURATION,
	 .required = true},
	{"at", "HH:MM", "a time of day at which it runs"},
	{"time-zone", "ZONE",
	 "the zone of that time, such as Europe/Berlin (default: this host's)"},
	{"keep", "COUNT", "how many copies of each volume to keep", .type = FLAG_NUMBER,
	 .required = true},
	{"restic", "SECRET",
	 "back up to the repository that this secret names, instead of keeping snapshots"},
	{"before", "COMMAND", "a shell command that berthd runs before the cut"},
	{"after", "COMMAND", "one that it runs after the cut, whatever has failed"},
	{"separately", NULL,
	 "cut each volume on its own, so that none fails or waits with another"},
	{"replace", NULL, "change the settings of a schedule that exists"},
	{0},
};

static const struct flag list_flags[] = {
	ALL_NAMESPACES_FLAG,
	{"filter", "KEY=VALUE", "only those that match: name or state", 'f', .type = FLAG_PAIR,
	 .repeats = true},
	{0},
};

static const struct command commands[] = {
	{
		.name = "schedule create",
		.operands = "NAME",
		.summary = "Take snapshots or backups at regular times",
		.description = "Volumes stay in use meanwhile, and are cut at one instant if their "
			       "driver has group snapshots. The first run is at the schedule's "
			       "next time, and `berth schedule run` makes one now.",
		.example = "berth schedule create hourly --volume pgdata --every 1h --keep 24\n"
			   "berth schedule create nightly --volume pgdata --every 24h --keep 7 "
			   "--restic offsite",
		.flags = create_flags,
		.run = create_schedule,
	},
	{
		.name = "schedule list",
		.summary = "List the schedules, and how they fare",
		.example = "berth schedule list",
		.flags = list_flags,
		.run = list_schedules,
	},
	{
		.name = "schedule inspect",
		.operands = "NAME",
		.summary = "Show a schedule, with the last copy of each volume",
		.example = "berth schedule inspect nightly",
		.run = inspect_schedule,
	},
	{
		.name = "schedule run",
		.operands = "NAME",
		.summary = "Run a schedule now",
		.description = "It returns when every copy is safe. Without --timeout it waits for "
			       "as long as that takes. An interrupt ends the run.",
		.example = "berth schedule run nightly",
		.run = run_schedule,
	},
	{
		.name = "schedule delete",
		.operands = "NAME...",
		.summary = "Delete a schedule, and keep its copies",
		.example = "berth schedule delete nightly",
		.run = delete_schedule,
	},
	{0},
};

const struct command_group schedule_commands = {"Schedules", commands};
