#include "support/testing.h"

#include "base/each.h"
#include "base/json.h"
#include "base/strmap.h"
#include "cli/commands/wants.h"
#include "cli/framework/help.h"
#include "cli/framework/parse.h"
#include "cli/framework/tables.h"

struct line {
	char **arguments;
	struct cli cli;
	enum parse_outcome outcome;
	const char *topic;
	GError *error;
};

static void line_clear(struct line *line)
{
	cli_clear(&line->cli);
	g_strfreev(line->arguments);
	g_clear_error(&line->error);
}

#define auto_line __attribute__((cleanup(line_clear))) struct line

static struct line parse(const char *text)
{
	struct line line = {0};
	assert_true(g_shell_parse_argv(text, NULL, &line.arguments, NULL));
	line.outcome = cli_parse(&line.cli, line.arguments + 1, &line.topic, &line.error);
	return line;
}

static void flags_may_come_anywhere(void **state)
{
	const char *texts[] = {
		"berth volume create db --size 1Ki -n prod -o json",
		"berth -ojson --namespace=prod volume create --size=1Ki db",
		"berth --size 1Ki volume -n prod create -o=json db",
		"berth volume create --size 1Ki -n prod -o json -o json -- db",
	};
	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
		auto_line line = parse(texts[i]);
		assert_no_error(line.error);
		assert_string_equal(line.cli.command->name, "volume create");
		assert_string_equal(line.cli.operands[0], "db");
		assert_string_equal(line.cli.namespace, "prod");
		assert_int_equal(cli_number(&line.cli, "size"), 1024);
		assert_true(line.cli.json);
	}
}

static void a_repeated_flag_keeps_every_value(void **state)
{
	auto_line line = parse("berth volume create db --param a=1=2 --param b= --mount-option -x");
	g_autoptr(GHashTable) pairs = cli_pairs(&line.cli, "param");
	assert_string_equal(strmap_get(pairs, "a"), "1=2");
	assert_string_equal(strmap_get(pairs, "b"), "");
	assert_string_equal(cli_text(&line.cli, "mount-option"), "-x");
}

static void the_users_command_is_never_read_as_flags(void **state)
{
	const char *texts[] = {"berth run -v a:/b -- ls --help -- -n", "berth run ls --help -- -n"};
	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
		auto_line line = parse(texts[i]);
		assert_int_equal(line.outcome, PARSE_RUN);
		g_autofree char *command = g_strjoinv(" ", line.cli.user_command);
		assert_string_equal(command, "ls --help -- -n");
	}
}

static void a_mistake_is_named_with_what_would_work(void **state)
{
	const char *cases[][2] = {
		{"berth", "no command"},
		{"berth volum list", "did you mean \"volume\"?"},
		{"berth volume craete db", "did you mean \"volume create\"?"},
		{"berth volume remove db", "did you mean \"volume delete\"?"},
		{"berth secret", "needs one of create, list, delete"},
		{"berth volume create db --szie=1", "no flag --szie; did you mean --size?"},
		{"berth volume create db -size 1", "did you mean --size?"},
		{"berth volume create db --size", "--size needs a value"},
		{"berth volume create db --size '10 gigs'", "--size: \"10 gigs\" is not a size"},
		{"berth volume create db --size 1 --size 2", "given twice"},
		{"berth volume create db --block=no", "takes no value"},
		{"berth volume ls -qz", "no flag -z"},
		{"berth volume create db --param =a", "is not KEY=VALUE"},
		{"berth volume create db --plugin ''", "is empty"},
		{"berth volume create", "needs NAME"},
		{"berth volume inspect a b", "\"b\" is one argument too many"},
		{"berth volume register db --plugin p", "needs --handle"},
		{"berth acquire w --pid -1", "not a whole number"},
		{"berth status --timeout 30", "is not a duration"},
		{"berth status -o yaml", "not one of text, json"},
		{"berth status -n ../x", "namespace"},
		{"berth run -v a:/b --", "needs -- COMMAND"},
	};
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		auto_line line = parse(cases[i][0]);
		assert_int_equal(line.outcome, PARSE_FAILED);
		assert_error(line.error, ERROR_INVALID, cases[i][1]);
	}
}

static void help_needs_no_operands(void **state)
{
	auto_line flag = parse("berth volume register --help");
	auto_line word = parse("berth help volume");
	assert_int_equal(flag.outcome, PARSE_HELP);
	assert_string_equal(flag.cli.command->name, "volume register");
	assert_int_equal(word.outcome, PARSE_HELP);
	assert_string_equal(word.topic, "volume");
}

/* An example may be a pipeline, or redirect its output. */
static void check_example(const struct command *command, const char *example, bool *shown)
{
	const char *start = strstr(example, "berth ");
	if (!start)
		return;
	g_autofree char *text = g_strndup(start, strcspn(start, "|>"));
	g_autoptr(GString) expanded = g_string_new(text);
	g_string_replace(expanded, "$$", "1", 0);
	g_string_replace(expanded, "\\\n", " ", 0);
	auto_line line = parse(expanded->str);
	if (line.outcome != PARSE_RUN)
		fail_msg("%s: %s", example, line.error ? line.error->message : "it runs nothing");
	*shown |= line.cli.command == command;
}

static void every_command_has_help_with_an_example_that_parses(void **state)
{
	g_autoptr(GPtrArray) commands = commands_of_topic(NULL);
	g_autofree char *overview = help_for_topic(NULL);
	ARRAY_FOR_EACH(const struct command, command, commands) {
		assert_contains(overview, command->name);
		g_autofree char *help = help_for_command(command);
		assert_contains(help, command->summary);

		bool shown = false;
		g_auto(GStrv) examples =
			g_regex_split_simple("(?<!\\\\)\n", command->example, 0, 0);
		STRV_FOR_EACH(example, examples)
			check_example(command, example, &shown);
		if (!shown)
			fail_msg("no example shows \"%s\"", command->name);
	}
}

static void no_command_has_two_flags_of_one_name_or_letter(void **state)
{
	g_autoptr(GPtrArray) commands = commands_of_topic(NULL);
	ARRAY_FOR_EACH(const struct command, command, commands) {
		assert_ptr_equal(command_find(command->name), command);
		g_autoptr(GPtrArray) flags = command_flags(command, true);
		ARRAY_FOR_EACH(const struct flag, a, flags)
			ARRAY_FOR_EACH(const struct flag, b, flags)
				if (a != b && (strcmp(a->name, b->name) == 0 ||
					       (a->letter && a->letter == b->letter)))
					fail_msg("%s: --%s and --%s", command->name, a->name,
						 b->name);
	}
}

static void a_volume_at_two_paths_is_asked_for_once(void **state)
{
	auto_line line =
		parse("berth run -v a://x/../y/:ro -v b:ro -v a:/z:rw --device gpu:2 -- true");
	g_autoptr(GPtrArray) uses = wants_parse_volumes(&line.cli, &line.error);
	json_auto_t *body = wants_describe(&line.cli, uses, &line.error);
	g_autofree char *text = json_print(body);
	assert_string_equal(
		text, "{\"volumes\":[{\"name\":\"a\",\"readOnly\":false,\"mountPath\":\"/y\"},"
		      "{\"name\":\"b\",\"readOnly\":true}],"
		      "\"devices\":[{\"class\":\"gpu\",\"count\":2}]}");
}

static void a_bad_volume_or_device_is_wrong_usage(void **state)
{
	const char *cases[][2] = {
		{"berth acquire w -v /host:/data", "volume name"},
		{"berth acquire w -v :ro", "volume name"},
		{"berth acquire w -v db:data", "must start with /"},
		{"berth acquire w -v db:/data:z", "only :ro or :rw"},
		{"berth acquire w -v db:/data/..", "cannot be /"},
		{"berth acquire w -v a:/data -v b:/data/", "a is already at that path"},
		{"berth acquire w --device gpu:0", "1 or more"},
		{"berth acquire w --device :1", "expected a class"},
	};
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		auto_line line = parse(cases[i][0]);
		g_autoptr(GPtrArray) uses = wants_parse_volumes(&line.cli, &line.error);
		assert_null(uses ? wants_describe(&line.cli, uses, &line.error) : NULL);
		assert_error(line.error, ERROR_INVALID, cases[i][1]);
		assert_int_equal(line.cli.exit_status, EXIT_USAGE);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(flags_may_come_anywhere),
		cmocka_unit_test(a_repeated_flag_keeps_every_value),
		cmocka_unit_test(the_users_command_is_never_read_as_flags),
		cmocka_unit_test(a_mistake_is_named_with_what_would_work),
		cmocka_unit_test(help_needs_no_operands),
		cmocka_unit_test(every_command_has_help_with_an_example_that_parses),
		cmocka_unit_test(no_command_has_two_flags_of_one_name_or_letter),
		cmocka_unit_test(a_volume_at_two_paths_is_asked_for_once),
		cmocka_unit_test(a_bad_volume_or_device_is_wrong_usage),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
