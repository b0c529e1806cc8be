/* berth acquire, release and workload. */
#include "base/json.h"
#include "base/text.h"
#include "cli/apply/apply.h"
#include "cli/client/body.h"
#include "cli/client/client.h"
#include "cli/commands/wants.h"
#include "cli/framework/list.h"

/* How long an interrupted acquire waits to see its volumes and devices given back. */
#define GIVE_BACK_TIMEOUT_MS 3000

static json_t *describe_holder(struct cli *cli, GError **error)
{
	if (!cli_check_exclusive(cli, "pid", "ttl", error))
		return NULL;
	if (cli_has(cli, "pid"))
		return json_pack("{ss sI}", "type", "process", "pid",
				 (json_int_t)cli_number(cli, "pid"));
	if (cli_has(cli, "ttl"))
		return json_pack("{ss so}", "type", "ttl", "ttl", json_text(cli_text(cli, "ttl")));
	return json_pack("{ss}", "type", "manual");
}

static json_t *describe_flags(struct cli *cli, GError **error)
{
	if (!cli->operands[0])
		return usage_error(cli, error, "\"acquire\" needs NAME, or -f FILE");

	g_autoptr(GPtrArray) uses = wants_parse_volumes(cli, error);
	json_auto_t *body = uses ? wants_describe(cli, uses, error) : NULL;
	if (body && json_array_size(json_object_get(body, "volumes")) < uses->len)
		return usage_error(cli, error, "-v names one volume twice");
	return g_steal_pointer(&body);
}

/* The daemon gives back by itself when we hang up, unless its reply crossed our interrupt. The
 * release covers that case, and waits in both. */
static void give_back(struct cli *cli, const char *name, const char *path, GError **error)
{
	g_clear_error(error);
	g_autoptr(GError) failure = NULL;
	struct request request = {"DELETE", path, .waits = true, .progress_path = path,
				  .timeout_ms = GIVE_BACK_TIMEOUT_MS};
	json_auto_t *reply = client_call(cli, &request, &failure);
	if (reply)
		error_set(error, ERROR_FAILED, "interrupted; workload %s was given back", name);
	else
		error_set(error, ERROR_FAILED, "interrupted; workload %s is not yet given back: %s",
			  name, failure->message);
}

static json_t *put_workload(struct cli *cli, const char *name, const json_t *body, GError **error)
{
	g_autofree char *path = client_path(cli, "workloads", name, error);
	if (!path)
		return NULL;

	/* An interrupt must not release what an earlier acquire took. */
	g_autoptr(GError) absence = NULL;
	json_auto_t *earlier = client_get(cli, path, &absence);
	if (error_is(absence, ERROR_TIMEOUT))
		return error_set(error, ERROR_TIMEOUT, "%s", absence->message);
	bool is_new = error_is(absence, ERROR_NOT_FOUND) ||
		      g_strcmp0(json_get_string(earlier, "state"), "releasing") == 0;

	g_autofree char *aftermath = g_strdup_printf(
		"workload %s may remain: repeat this command, or run \"berth release %s\"", name,
		name);
	struct request request = {"PUT",
				  path,
				  body,
				  .waits = true,
				  .progress_path = path,
				  .aftermath = aftermath,
				  .interruptible = true};
	json_t *workload = client_call(cli, &request, error);
	if (cli->signal && is_new)
		give_back(cli, name, path, error);
	return workload;
}

static json_t *describe_pod(struct cli *cli, char **namespace, char **name, GError **error)
{
	if (!cli_check_exclusive(cli, "file", "volume", error) ||
	    !cli_check_exclusive(cli, "file", "fs-group", error) ||
	    !cli_check_exclusive(cli, "file", "device", error) ||
	    !cli_check_exclusive(cli, "file", "resource-claim", error))
		return NULL;
	return apply_pod(cli, cli_text(cli, "file"), cli->operands[0], namespace, name, error);
}

static bool acquire(struct cli *cli, GError **error)
{
	json_auto_t *holder = describe_holder(cli, error);
	if (!holder)
		return false;

	g_autofree char *namespace = NULL;
	g_autofree char *pod_name = NULL;
	json_auto_t *body = cli_has(cli, "file") ? describe_pod(cli, &namespace, &pod_name, error)
						 : describe_flags(cli, error);
	if (!body)
		return false;
	json_object_set(body, "holder", holder);

	const char *given_namespace = cli->namespace;
	cli->namespace = namespace ?: given_namespace;
	json_auto_t *workload = put_workload(cli, pod_name ?: cli->operands[0], body, error);
	cli->namespace = given_namespace;
	return workload && output_object(cli, workload);
}

static bool release(struct cli *cli, GError **error)
{
	const char *name = cli->operands[0];
	json_auto_t *reply =
		body_send(cli, "DELETE", client_path(cli, "workloads", name, error),
			  cli_has(cli, "force") ? "?force=true" : "", NULL, NULL, error);
	if (!reply)
		return false;

	size_t index;
	json_t *skipped;
	json_array_foreach(json_object_get(reply, "skipped"), index, skipped)
		output_warning("skipped: %s", json_string_value(skipped) ?: "?");
	if (!json_is_true(json_object_get(reply, "released")))
		return output_result(cli, reply, "there is no workload %s", name);
	return output_result(cli, reply, "workload %s %s", name,
			     cli_has(cli, "no-wait") ? "is being released" : "released");
}

static char *cell_holder(const json_t *holder)
{
	const json_t *containers = json_object_get(holder, "containers");
	if (containers) {
		GString *text = g_string_new(json_get_string(holder, "type"));
		for (size_t i = 0; i < json_array_size(containers); i++)
			g_string_append_printf(text, "%c%s", i ? ',' : ' ',
					       json_string_value(json_array_get(containers, i)));
		return g_string_free(text, false);
	}

	if (text_equal(json_get_string(holder, "type"), "engine"))
		return g_strdup("engine");
	g_autofree char *detail =
		cell_plain(json_object_get(holder, "knownAs") ?: json_object_get(holder, "pid") ?: json_object_get(holder, "ttl"));
	return g_strjoin(" ", json_get_string(holder, "type"), detail, NULL);
}

static char *cell_names(const json_t *volumes)
{
	return cell_members(volumes, "name");
}

static const json_t *find_unhealthy_volume(const json_t *workload)
{
	size_t index;
	json_t *volume;
	json_array_foreach(json_object_get(workload, "volumes"), index, volume)
		if (json_get_string(volume, "ailment"))
			return volume;
	return NULL;
}

static char *cell_state(const json_t *workload)
{
	const char *state = json_get_string(workload, "state");
	return g_strdup(text_equal(state, "ready") && find_unhealthy_volume(workload) ? "unhealthy"
										      : state);
}

static char *cell_waiting_for(const json_t *workload)
{
	const json_t *volume = find_unhealthy_volume(workload);
	const char *waiting_for = json_get_string(workload, "waitingFor");
	return waiting_for || !volume
		       ? g_strdup(waiting_for)
		       : g_strdup_printf("volume %s: %s", json_get_string(volume, "name") ?: "?",
					 json_get_string(volume, "ailment"));
}

static bool is_in_state(const json_t *workload, const char *value, GError **error)
{
	g_autofree char *state = cell_state(workload);
	return text_equal(state, value);
}

static bool list_workloads(struct cli *cli, GError **error)
{
	static const struct column columns[] = {
		{"NAME", "name"},
		{"STATE", NULL, cell_state},
		{"HOLDER", "holder", cell_holder},
		{"AGE", "createdAt", cell_age},
		{"VOLUMES", "volumes", cell_names},
		{"DEVICES", "cdiDevices"},
		{"WAITING FOR", NULL, cell_waiting_for},
		{0},
	};
	static const struct list_filter filters[] = {{"state", is_in_state}, {0}};
	json_auto_t *workloads = list_fetch(cli, "workloads", "", filters, error);
	return workloads && list_print(cli, workloads, columns);
}

static bool inspect_workload(struct cli *cli, GError **error)
{
	return output_fetched_object(cli, client_path(cli, "workloads", cli->operands[0], error),
				     error);
}

static const struct flag acquire_flags[] = {
	{"volume", "VOLUME[:PATH][:ro]", "a volume, and where on the host to bind it", 'v',
	 .repeats = true},
	{"file", "FILE", "a Pod whose volumes and devices to take, or - for standard input", 'f'},
	{"pid", "PID", "release when this process ends", .type = FLAG_NUMBER},
	{"ttl", "DURATION", "release unless the command is repeated within this time",
	 .type = FLAG_DURATION},
	{"no-wait", NULL, "return at once; berth keeps trying until the workload is released"},
	{0},
};

static const struct flag list_flags[] = {
	ALL_NAMESPACES_FLAG,
	{"filter", "KEY=VALUE", "only those with name=PART or state=", 'f', .type = FLAG_PAIR,
	 .repeats = true},
	{0},
};

static const struct flag release_flags[] = {
	{"no-wait", NULL, "return at once"},
	{"force", NULL, "pass over calls that a driver cannot answer, or keeps failing"},
	{0},
};

static const struct command commands[] = {
	{
		.name = "acquire",
		.operands = "[NAME]",
		.summary = "Take volumes and devices for a workload, all or nothing",
		.description =
			"It waits for what is busy. After a refusal, a timeout or an interrupt "
			"it gives back what it took. Without --pid or --ttl the workload is "
			"held until it is released, even across reboots. Repeating the "
			"command is a success, and renews a TTL.",
		.example = "berth acquire db -v pgdata:/srv/pgdata\n"
			   "berth acquire backup -v pgdata:ro --pid $$ -o json\n"
			   "berth acquire -f pod.yaml",
		.flags = acquire_flags,
		.shared_flags = wants_flags,
		.run = acquire,
	},
	{
		.name = "release",
		.operands = "NAME...",
		.summary = "Give back what a workload holds",
		.description =
			"A name that is unknown is a success. After a timeout the release goes "
			"on in the background.",
		.example = "berth release db",
		.flags = release_flags,
		.run = release,
	},
	{
		.name = "workload list",
		.summary = "List the workloads on this host",
		.example = "berth workload list",
		.flags = list_flags,
		.run = list_workloads,
	},
	{
		.name = "workload inspect",
		.operands = "NAME",
		.summary = "Show a workload, with the paths of its volumes",
		.example = "berth workload inspect db -o json",
		.run = inspect_workload,
	},
	{0},
};

const struct command_group workload_commands = {"Workloads", commands};
