/* berth: the command line, a client of the daemon's API. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/each.h"
#include "base/name.h"
#include "base/text.h"
#include "cli/commands/mount_helper.h"
#include "cli/framework/help.h"
#include "cli/framework/output.h"
#include "cli/framework/parse.h"
#include "cli/framework/tables.h"

/* Whether `list -A -q` prints the command's objects, which it does as NAMESPACE/NAME. */
static bool is_listed_with_namespace(const struct command *command)
{
	g_autofree char *name =
		g_strdup_printf("%.*s list", (int)strcspn(command->name, " "), command->name);
	g_autoptr(GPtrArray) flags = command_flags(command_find(name), false);
	ARRAY_FOR_EACH(const struct flag, flag, flags)
		if (g_str_equal(flag->name, "all-namespaces"))
			return true;
	return false;
}

static bool run_for_one(struct cli *cli, char *operand, GError **error)
{
	struct cli one = *cli;
	char *slash = is_listed_with_namespace(cli->command) ? strchr(operand, '/') : NULL;
	g_autofree char *namespace = slash ? g_strndup(operand, slash - operand) : NULL;
	if (namespace && !namespace_check(namespace, error)) {
		cli->exit_status = EXIT_USAGE;
		return false;
	}
	if (namespace && cli_has(cli, "namespace") && !g_str_equal(namespace, cli->namespace))
		return usage_error(cli, error, "%s is not in the namespace %s", operand,
				   cli->namespace);

	one.namespace = namespace ?: cli->namespace;
	one.operands = (char *[]){slash ? slash + 1 : operand, NULL};
	one.exit_status = 0;
	bool done = cli->command->run(&one, error);
	cli->exit_status = MAX(cli->exit_status, one.exit_status);
	cli->signal = one.signal;
	return done;
}

/* As rm does, it goes on after a failure. */
static bool run_for_each(struct cli *cli, GError **error)
{
	size_t count = strv_length(cli->operands), failures = 0;
	for (size_t i = 0; i < count; i++) {
		g_autoptr(GError) failure = NULL;
		if (run_for_one(cli, cli->operands[i], &failure))
			continue;
		if (cli->signal || count == 1) {
			g_propagate_error(error, g_steal_pointer(&failure));
			return false;
		}
		output_failure(failure->message);
		failures++;
	}
	return failures == 0 ||
	       error_set(error, ERROR_FAILED, "%zu of %zu failed", failures, count);
}

static bool perform(struct cli *cli, char **arguments, const char **topic, GError **error)
{
	g_autofree char *help = NULL;
	switch (cli_parse(cli, arguments, topic, error)) {
	case PARSE_RUN:
		return command_count_operands(cli->command).repeats ? run_for_each(cli, error)
								    : cli->command->run(cli, error);
	case PARSE_HELP:
		help = cli->command ? help_for_command(cli->command) : help_for_topic(*topic);
		fputs(help, stdout);
		return true;
	case PARSE_VERSION:
		output_line("berth %s", BERTH_VERSION);
		return true;
	case PARSE_FAILED:
		break;
	}
	cli->exit_status = EXIT_USAGE;
	return false;
}

static int report_failure(const struct cli *cli, const char *topic, const GError *error)
{
	output_failure(error->message);
	const char *subject = cli->command ? cli->command->name : topic;
	if (cli->exit_status == EXIT_USAGE)
		fprintf(stderr, "See \"berth %s%s--help\".\n", subject ?: "", subject ? " " : "");

	int status = cli->exit_status ?: EXIT_FAILURE;
	if (status <= EXIT_USAGE && cli->command && cli->command->failure_status)
		return cli->command->failure_status;
	return status;
}

int main(int argc, char **argv)
{
	if (argc > 0 && g_str_has_suffix(argv[0], MOUNT_HELPER_NAME))
		return mount_helper_main(argv + 1);

	struct cli cli = {0};
	const char *topic = NULL;
	g_autoptr(GError) error = NULL;
	bool done = perform(&cli, argv + (argc > 0), &topic, &error);
	if ((fflush(stdout) != 0 || ferror(stdout)) && done)
		done = error_from_errno(&error, "write to standard output");

	int status = done ? EXIT_SUCCESS : report_failure(&cli, topic, error);
	cli_clear(&cli);
	/* A shell stops a script only if its child died of the interrupt. */
	if (cli.signal)
		raise(cli.signal);
	return status;
}
