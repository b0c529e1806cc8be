/* berth run. The namespace is made before the workload is asked for, and the workload lasts as long
 * as the namespace. So wherever this process fails or is killed, there is nothing to undo. */
#include <inttypes.h>
#include <unistd.h>

#include "base/each.h"
#include "base/json.h"
#include "base/ownership.h"
#include "base/text.h"
#include "cli/client/client.h"
#include "cli/commands/wants.h"
#include "cli/run/devices.h"
#include "cli/run/namespace.h"
#include "os/clock.h"

#define EXIT_BERTH_FAILED 125
#define EXIT_CANNOT_RUN 126
#define EXIT_NO_SUCH_COMMAND 127

#define GIVE_BACK_TIMEOUT_MS 3000
#define GIVE_BACK_POLL_MS 20

static GPtrArray *parse_volumes(struct cli *cli, GError **error)
{
	g_autoptr(GPtrArray) uses = wants_parse_volumes(cli, error);
	ARRAY_FOR_EACH(const struct volume_use, use, uses)
		if (!use->path)
			return usage_error(cli, error, "-v %s: run needs a path, as in -v %s:/data",
					   use->volume, use->volume);
	return g_steal_pointer(&uses);
}

/* The daemon gives back when we hang up. If its reply crossed our interrupt, the workload is ready
 * and goes when we do. */
static void await_give_back(struct cli *cli, const char *path)
{
	int64_t deadline_ms = clock_now_ms() + GIVE_BACK_TIMEOUT_MS;
	while (clock_now_ms() < deadline_ms) {
		struct request request = {"GET", path, .timeout_ms = GIVE_BACK_TIMEOUT_MS};
		json_auto_t *workload = client_call(cli, &request, NULL);
		const json_t *pid = json_object_get(json_object_get(workload, "holder"), "pid");
		if (json_integer_value(pid) != getpid() ||
		    text_equal(json_get_string(workload, "state"), "ready"))
			return;
		g_usleep(GIVE_BACK_POLL_MS * 1000);
	}
}

static json_t *queue_for_workload(struct cli *cli, const char *path, const json_t *body,
				  GError **error)
{
	struct request request = {
		"PUT",
		path,
		body,
		.waits = true,
		.progress_path = path,
		.interruptible = true,
		.timeout_ms = cli_has(cli, "timeout") ? 0 : CLIENT_NO_TIMEOUT,
	};
	json_t *workload = client_call_patiently(cli, &request, error);
	if (cli->signal)
		await_give_back(cli, path);
	return workload;
}

static bool bind_volumes(const struct run_namespace *namespace, const GPtrArray *uses,
			 const json_t *body, const json_t *workload, struct identity *identity,
			 GError **error)
{
	g_autoptr(GArray) volumes = g_array_new(false, false, sizeof(struct run_namespace_volume));
	ARRAY_FOR_EACH(const struct volume_use, use, uses) {
		const json_t *given = wants_find(body, workload, use);
		struct run_namespace_volume volume = {
			.source = json_get_string(given, "path"),
			.target = use->path,
			.block = json_is_true(json_object_get(given, "block")),
			.read_only =
				use->read_only || json_is_true(json_object_get(given, "readOnly")),
		};
		if (!volume.source)
			return error_set(error, ERROR_FAILED, "berthd gave no path for volume %s",
					 use->volume);
		g_array_append_val(volumes, volume);

		id_t fs_group;
		if (identity->changes &&
		    id_parse(json_get_string(given, "fsGroup") ?: "", &fs_group))
			g_array_append_val(identity->groups, fs_group);
	}
	return run_namespace_furnish(namespace, volumes, identity, error);
}

static bool prepare(struct cli *cli, struct run_namespace *namespace, struct identity *identity,
		    GError **error)
{
	g_autofree char *name = g_strdup(cli_text(cli, "name"));
	if (!name)
		name = g_strdup_printf("run-%08x%04x", g_random_int(), g_random_int() >> 16);
	g_autofree char *path = client_path(cli, "workloads", name, error);
	g_autoptr(GPtrArray) uses = path ? parse_volumes(cli, error) : NULL;
	json_auto_t *body = uses ? wants_describe(cli, uses, error) : NULL;
	if (!body)
		return false;
	json_object_set_new(
		body, "holder",
		json_pack("{ssso}", "type", "run", "command", json_text(cli->user_command[0])));

	/* We wait for a daemon that restarts, but not for one that was never there. */
	if (!client_check_daemon(cli, error) || !run_namespace_enter(namespace, cli->root, error))
		return false;
	json_auto_t *workload = queue_for_workload(cli, path, body, error);
	return workload &&
	       run_devices_apply(workload, cli_has(cli, "skip-edits"), identity, error) &&
	       bind_volumes(namespace, uses, body, workload, identity, error) &&
	       identity_assume(identity, error);
}

static bool run(struct cli *cli, GError **error)
{
	struct run_namespace namespace = {0};
	struct identity identity;
	bool ready = identity_resolve(&identity, cli_text(cli, "user"), error) &&
		     prepare(cli, &namespace, &identity, error);
	identity_clear(&identity);
	run_namespace_clear(&namespace);
	if (!ready)
		return false;

	execvp(cli->user_command[0], cli->user_command);
	cli->exit_status = errno == ENOENT ? EXIT_NO_SUCH_COMMAND : EXIT_CANNOT_RUN;
	return error_from_errno(error, "run %s", cli->user_command[0]);
}

static const struct flag flags[] = {
	{"volume", "VOLUME:PATH[:ro]", "a volume, and where the command sees it", 'v',
	 .repeats = true},
	{"snapshot", "VOLUME:PATH",
	 "a read-only copy of a volume as it is now, or with @NAME of a snapshot", .repeats = true},
	{"name", "NAME", "the workload's name (default: a random one)"},
	{"user", "USER[:GROUP]", "run the command as this user, by name or number", 'u'},
	{"skip-edits", NULL,
	 "run even if a device needs hooks or other edits that run cannot apply"},
	{0},
};

static const struct command commands[] = {
	{
		.name = "run",
		.operands = "-- COMMAND...",
		.summary = "Run a command with volumes and devices",
		.description =
			"The command replaces berth, in a mount namespace of its own. What it was "
			"given is released when it and all its descendants have ended. Without "
			"--timeout it queues for what is busy for as long as it takes. The exit "
			"status "
			"is the command's, or 125 if berth failed, 126 if the command could not be "
			"run "
			"and 127 if it was not found.",
		.example = "berth run -v pgdata:/var/lib/postgresql --user postgres -- postgres\n"
			   "berth run --snapshot pgdata:/data -- restic backup /data\n"
			   "berth run --device gpu.nvidia.com:2 -- python train.py",
		.flags = flags,
		.shared_flags = wants_flags,
		.run = run,
		.failure_status = EXIT_BERTH_FAILED,
	},
	{0},
};

const struct command_group run_commands = {"Workloads", commands};
