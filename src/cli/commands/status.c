/* berth status, retry and events. */
#include <string.h>

#include "base/json.h"
#include "base/name.h"
#include "base/text.h"
#include "cli/client/client.h"
#include "cli/framework/output.h"
#include "cli/lists/volume_cells.h"

static json_int_t count_of(const json_t *object, const char *member)
{
	return json_integer_value(json_object_get(object, member));
}

static void print_detail(const char *label, const char *text)
{
	g_autofree char *column = g_strdup_printf("  %-13s", label);
	if (text)
		output_long_text(stdout, column, "               ", text);
}

static void print_unsettled(const json_t *item)
{
	g_autofree char *age = cell_age(json_object_get(item, "since"));
	output_line("%s", "");
	output_line("%s %s: %s for %s", json_get_string(item, "kind") ?: "?",
		    json_get_string(item, "object") ?: "?",
		    json_is_true(json_object_get(item, "stalled")) ? "STALLED" : "in progress",
		    age ?: "a while");
	print_detail("step:", json_get_string(item, "step"));
	print_detail("waiting for:", json_get_string(item, "waitingFor"));
	print_detail("plugin:", json_get_string(item, "plugin"));
	print_detail("last error:", json_get_string(item, "lastError"));

	g_autofree char *delay = cell_age(json_object_get(item, "nextRetry"));
	if (delay) {
		g_autofree char *text =
			g_strdup_printf("in %s, after %lld failed; \"berth retry\" tries now",
					delay, count_of(item, "failures"));
		print_detail("next try:", text);
	}
	print_detail("what to do:", json_get_string(item, "hint"));
}

static void print_refused(const json_t *item)
{
	g_autofree char *age = cell_age(json_object_get(item, "lastAt"));
	g_autofree char *times =
		g_strdup_printf("%lld, the last %s ago", count_of(item, "count"), age ?: "a while");
	const char *driver = json_get_string(item, "driver");
	output_line("%s", "");
	const char *program = json_get_string(item, "program");
	output_line("%s %s: a request to the Kubernetes API was refused",
		    driver ? "plugin" : "program",
		    driver ?: (text_is_empty(program) ? "(unnamed)" : program));
	print_detail("request:", json_get_string(item, "request"));
	print_detail("reason:", json_get_string(item, "reason"));
	print_detail("times:", times);
}

static void print_full(const json_t *volume)
{
	const char *name = json_get_string(volume, "name"), *scope = volume_row_scope(volume);
	const char *namespace = json_get_string(volume, "namespace");
	int64_t bytes = volume_row_space(volume, "usedPercent");
	int64_t inodes = volume_row_space(volume, "inodesPercent");
	g_autofree char *available = cell_volume_available(volume);
	g_autofree char *holders = cell_volume_holders(volume);
	g_autofree char *advice = g_strdup_printf(
		"delete files from it, or run \"berth volume expand %s -n %s --size SIZE\"", name,
		namespace);
	output_line("%s", "");
	output_line("volume %s/%s: %d%% FULL%s", namespace, name, (int)MAX(bytes, inodes),
		    inodes > bytes ? " of inodes" : "");
	print_detail("available:", available);
	print_detail("used by:", *holders ? holders : NULL);
	print_detail(
		"what to do:",
		json_object_get(volume, "expansion")
			? "let its expansion finish; \"berth volume list\" says what that waits for"
		: text_equal(scope, "volume") ? advice
		: text_equal(scope, "disk")   ? "free room on the host's disk (*)"
					      : "free room on the whole share (*)");
}

static void print_troubled(const json_t *volume)
{
	g_autofree char *trouble = g_ascii_strup(volume_row_trouble(volume), -1);
	g_autofree char *holders = cell_volume_holders(volume);
	output_line("%s", "");
	output_line("volume %s/%s: %s", json_get_string(volume, "namespace") ?: "?",
		    json_get_string(volume, "name") ?: "?", trouble);
	print_detail("why:", json_get_string(json_object_get(volume, "health"), "message"));
	print_detail("used by:", *holders ? holders : NULL);
}

static void print_status(const json_t *status, bool brief)
{
	output_line("berthd %s on node %s, root %s", json_get_string(status, "version") ?: "?",
		    json_get_string(status, "node") ?: "?", json_get_string(status, "root") ?: "?");
	json_int_t unsettled = count_of(status, "unsettledCount");
	output_line("volumes: %lld, workloads: %lld, unsettled: %lld, stalled: %lld",
		    count_of(status, "volumes"), count_of(status, "workloads"), unsettled,
		    count_of(status, "stalledCount"));
	if (json_is_true(json_object_get(status, "storeRestored")))
		output_line(
			"When berthd started, its store was lost or restored from an older backup. "
			"What was in use has been kept.");

	size_t index;
	json_t *item;
	json_array_foreach(json_object_get(status, "unsettled"), index, item)
		print_unsettled(item);
	if (unsettled > (json_int_t)index)
		output_line("and %lld more%s", unsettled - (json_int_t)index,
			    brief ? "; see \"berth status --all\"" : "");
	json_array_foreach(json_object_get(status, "troubledVolumes"), index, item)
		print_troubled(item);
	json_array_foreach(json_object_get(status, "fullVolumes"), index, item)
		print_full(item);
	json_array_foreach(json_object_get(status, "refusedKubernetesRequests"), index, item)
		print_refused(item);
}

static bool read_percent(struct cli *cli, gint64 *percent, GError **error)
{
	const char *text = cli_text(cli, "full");
	g_autofree char *number = g_strndup(text, strlen(text) - g_str_has_suffix(text, "%"));
	return g_ascii_string_to_signed(number, 10, 1, 100, percent, NULL) ||
	       usage_error(cli, error, "--full: \"%s\" is not a percentage from 1%% to 100%%",
			   text);
}

static bool is_fuller_than(const json_t *volume, int64_t percent)
{
	bool counts = !json_is_true(json_object_get(json_object_get(volume, "space"), "outdated"));
	return counts && (volume_row_space(volume, "usedPercent") >= percent ||
			  volume_row_space(volume, "inodesPercent") >= percent);
}

/* A stall is in the status already. So is a mount that hangs, once it has hung for a while. */
static bool has_other_trouble(const json_t *volume, const json_t *status)
{
	const char *trouble = volume_row_trouble(volume);
	if (!trouble || g_str_equal(trouble, "full"))
		return false;

	g_autofree char *key = name_join(json_get_string(volume, "namespace") ?: "",
					 json_get_string(volume, "name") ?: "");
	size_t index;
	json_t *item;
	json_array_foreach(json_object_get(status, "unsettled"), index, item) {
		const char *kind = json_get_string(item, "kind");
		if (json_is_true(json_object_get(item, "stalled")) &&
		    (text_equal(kind, "mount") || text_equal(kind, "volume")) &&
		    text_equal(json_get_string(item, "object"), key))
			return false;
	}
	return true;
}

static bool add_volumes(struct cli *cli, json_t *status, int64_t percent, GError **error)
{
	json_auto_t *volumes = client_get(cli, "/v1/volumes?usage=true", error);
	json_t *full = json_array(), *troubled = json_array(), *volume;
	size_t index;
	json_array_foreach(volumes, index, volume) {
		if (is_fuller_than(volume, percent))
			json_array_append(full, volume);
		if (has_other_trouble(volume, status))
			json_array_append(troubled, volume);
	}
	json_object_set_new(status, "troubledVolumes", troubled);
	json_object_set_new(status, "fullVolumes", full);
	return volumes;
}

static bool check_status(const json_t *status, GError **error)
{
	json_int_t stalled = count_of(status, "stalledCount");
	size_t full = json_array_size(json_object_get(status, "fullVolumes"));
	g_autoptr(GString) text = g_string_new(NULL);
	if (stalled > 0)
		g_string_printf(text, "%lld %s stalled", stalled,
				stalled == 1 ? "item is" : "items are");
	if (full > 0)
		g_string_append_printf(text, "%s%zu %s too full", stalled ? ", and " : "", full,
				       full == 1 ? "volume is" : "volumes are");
	size_t troubled = json_array_size(json_object_get(status, "troubledVolumes"));
	if (troubled > 0)
		g_string_append_printf(text, "%s%zu %s in trouble", text->len ? ", and " : "",
				       troubled, troubled == 1 ? "volume is" : "volumes are");
	return text->len == 0 || error_set(error, ERROR_FAILED, "%s", text->str);
}

static bool show_status(struct cli *cli, GError **error)
{
	gint64 percent = 0;
	if (cli_has(cli, "full") && !read_percent(cli, &percent, error))
		return false;
	struct request request = {"GET", "/v1/status",
				  .brief = !cli->json && !percent && !cli_has(cli, "all")};
	json_auto_t *status = cli_has(cli, "timeout") ? client_call_patiently(cli, &request, error)
						      : client_call(cli, &request, error);
	if (!status || (percent && !add_volumes(cli, status, percent, error)))
		return false;

	if (cli->json)
		output_json(status);
	else
		print_status(status, request.brief);
	return !cli_has(cli, "check") || check_status(status, error);
}

static bool retry(struct cli *cli, GError **error)
{
	json_auto_t *reply = client_call(cli, &(struct request){"POST", "/v1/retry"}, error);
	return reply && output_result(cli, reply, "unsettled items tried again: %lld",
				      count_of(reply, "retried"));
}

static bool shut_down(struct cli *cli, GError **error)
{
	struct request request = {"POST", "/v1/shutdown", .waits = true,
				  .aftermath = "volumes may still be attached"};
	json_auto_t *reply = client_call(cli, &request, error);
	return reply && output_result(cli, reply, "every volume and device has been given back");
}

static char *cell_subject(const json_t *event)
{
	return g_strjoin(" ", json_get_string(event, "kind") ?: "?",
			 json_get_string(event, "object"), NULL);
}

/* Who asked comes last, unless the message has said it. */
static char *cell_message(const json_t *event)
{
	const char *message = json_get_string(event, "message") ?: "-";
	const char *by = json_get_string(event, "by");
	return by && !strstr(message, by) ? g_strdup_printf("%s (asked by %s)", message, by)
					  : g_strdup(message);
}

static bool print_event(struct cli *cli, const char *line, GError **error)
{
	json_auto_t *event = json_parse(line, strlen(line), error);
	if (!event)
		return error_prefix(error, "read an event");

	g_autofree char *subject = cell_subject(event);
	g_autofree char *message = cell_message(event);
	g_autofree char *compact = json_dumps(event, JSON_COMPACT | JSON_ENSURE_ASCII);
	if (cli->json)
		puts(compact ?: "{}");
	else
		output_line("%s  %-7s  %s  %s  %s", json_get_string(event, "time") ?: "-",
			    json_get_string(event, "level") ?: "-", subject,
			    json_get_string(event, "reason") ?: "-", message);
	return true;
}

static bool show_events(struct cli *cli, GError **error)
{
	static const struct column columns[] = {
		{"TIME", "time"},
		{"LEVEL", "level"},
		{"OBJECT", NULL, cell_subject},
		{"REASON", "reason"},
		{"MESSAGE", NULL, cell_message},
		{0},
	};
	if (!cli_has(cli, "follow"))
		return output_fetched_list(cli, g_strdup("/v1/events"), columns, error);
	return client_stream(cli, "/v1/events?follow=true", print_event, error) &&
	       error_set(error, ERROR_UNAVAILABLE, "berthd stopped sending events");
}

static const struct flag status_flags[] = {
	{"all", NULL, "list up to 200 unsettled items, not only the first 20"},
	{"check", NULL, "exit with 1 if anything is stalled, or --full finds a volume"},
	{"full", "PERCENT",
	 "also show the volumes that are at least this full, such as 90%, or in other trouble"},
	{0},
};

static const struct flag events_flags[] = {
	{"follow", NULL, "go on to show new events; with -o json, one object a line"},
	{0},
};

static const struct command commands[] = {
	{
		.name = "status",
		.summary = "Show what is unsettled, why, and what to do about it",
		.description = "With --timeout, it waits that long for a daemon that is starting.",
		.example = "berth status --check --full 90%",
		.flags = status_flags,
		.run = show_status,
	},
	{
		.name = "retry",
		.summary = "Try everything that has failed again, now",
		.description =
			"berthd retries by itself, at growing intervals. This cuts them short "
			"after you have fixed the cause.",
		.example = "berth retry",
		.run = retry,
	},
	{
		.name = "events",
		.summary = "Show what has happened lately, and who asked for it",
		.example = "berth events --follow",
		.flags = events_flags,
		.run = show_events,
	},
	{
		.name = "shutdown",
		.summary = "Unmount and detach everything, but leave berthd running",
		.description =
			"It is for a host that is about to go down, and stops neither the host nor "
			"any process. "
			"It waits for workloads whose processes are alive. Those that are held "
			"until released or by a TTL are kept, and get their volumes again when "
			"berthd next starts. Until then berthd refuses new workloads.",
		.example = "berth shutdown --timeout 2m",
		.run = shut_down,
	},
	{0},
};

const struct command_group status_commands = {"The daemon", commands};
