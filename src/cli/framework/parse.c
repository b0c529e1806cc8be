/* Flags may come anywhere, so the line is read twice: once to find the command's name among them,
 * and once more with that command's table. */
#include "cli/framework/parse.h"

#include <string.h>

#include "base/each.h"
#include "base/name.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/framework/tables.h"

/* What other tools call our commands. */
static const char *const synonyms[][2] = {
	{"ls", "list"},      {"rm", "delete"},        {"rm", "remove"},   {"remove", "delete"},
	{"get", "inspect"},  {"describe", "inspect"}, {"add", "create"},  {"delete", "remove"},
	{"show", "inspect"}, {"mount", "acquire"},    {"ps", "workload"}, {"unmount", "release"},
};

static bool is_flag(const char *argument)
{
	return argument[0] == '-' && argument[1];
}

/* *attached is the value in "--size=1Gi" or "-ojson", or NULL. */
static const struct flag *find_flag(const GPtrArray *flags, const char *argument,
				    const char **attached)
{
	bool is_long = argument[1] == '-';
	const char *end = is_long ? argument + strcspn(argument, "=") : argument + 2;
	*attached = *end ? end + (*end == '=') : NULL;
	g_autofree char *name = g_strndup(argument + 2, end - argument - 2);
	ARRAY_FOR_EACH(const struct flag, flag, flags)
		if (is_long ? strcmp(flag->name, name) == 0 : flag->letter == argument[1])
			return flag;
	return NULL;
}

/* For a flag that comes before the name of its command is complete. */
static bool takes_next_argument(const char *argument, const char *topic)
{
	g_autoptr(GPtrArray) commands = commands_of_topic(topic);
	ARRAY_FOR_EACH(const struct command, command, commands) {
		g_autoptr(GPtrArray) flags = command_flags(command, true);
		const char *attached;
		const struct flag *flag = find_flag(flags, argument, &attached);
		if (flag)
			return flag->value && !attached;
	}
	return false;
}

static const char *nearest_word(const char *word, char **candidates)
{
	for (size_t i = 0; i < G_N_ELEMENTS(synonyms); i++)
		if (strcmp(word, synonyms[i][0]) == 0 && strv_contains(candidates, synonyms[i][1]))
			return synonyms[i][1];
	return text_nearest(word, (const char *const *)candidates);
}

static bool refuse_command(const char *topic, const char *word, GError **error)
{
	g_auto(GStrv) candidates = NULL;
	g_autoptr(GPtrArray) commands = commands_of_topic(topic);
	ARRAY_FOR_EACH(const struct command, command, commands) {
		g_auto(GStrv) words = g_strsplit(command->name, " ", 2);
		strv_append(&candidates, topic && words[1] ? words[1] : words[0]);
	}

	g_autofree char *prefix = topic ? g_strconcat(topic, " ", NULL) : g_strdup("");
	const char *nearest = nearest_word(word, candidates);
	if (!nearest)
		return error_set(error, ERROR_INVALID, "there is no command \"%s%s\"", prefix,
				 word);
	return error_set(error, ERROR_INVALID,
			 "there is no command \"%s%s\"; did you mean \"%s%s\"?", prefix, word,
			 prefix, nearest);
}

struct naming {
	const char *topic;
	size_t words; /* how many arguments the name took */
	bool help;    /* the first of them was "help" */
};

/* Succeeds without a command if the line ends first. */
static bool find_command(struct cli *cli, char **arguments, struct naming *naming, GError **error)
{
	for (char **next = arguments; *next && strcmp(*next, "--") != 0 && !cli->command; next++) {
		if (is_flag(*next)) {
			next += next[1] && takes_next_argument(*next, naming->topic);
			continue;
		}
		if (naming->words++ == 0 && strcmp(*next, "help") == 0) {
			naming->help = true;
			continue;
		}

		g_autofree char *name = naming->topic ? g_strjoin(" ", naming->topic, *next, NULL)
						      : g_strdup(*next);
		cli->command = command_find(name);
		g_autoptr(GPtrArray) below = commands_of_topic(name);
		if (below->len == 0 && !cli->command)
			return refuse_command(naming->topic, *next, error);
		naming->topic = naming->topic ?: *next;
	}
	return true;
}

static bool refuse_flag(const GPtrArray *flags, const char *argument, GError **error)
{
	g_auto(GStrv) names = NULL;
	ARRAY_FOR_EACH(const struct flag, flag, flags)
		strv_append(&names, flag->name);

	g_autofree char *given = g_strndup(argument, strcspn(argument, "="));
	const char *nearest = text_nearest(given + strspn(given, "-"), (const char *const *)names);
	if (!nearest)
		return error_set(error, ERROR_INVALID, "there is no flag %s", given);
	return error_set(error, ERROR_INVALID, "there is no flag %s; did you mean --%s?", given,
			 nearest);
}

static bool check_value(const struct flag *flag, const char *value, GError **error)
{
	if (flag->choices && !g_strv_contains(flag->choices, value)) {
		g_autofree char *choices = g_strjoinv(", ", (char **)flag->choices);
		return error_set(error, ERROR_INVALID, "\"%s\" is not one of %s", value, choices);
	}

	int64_t number;
	switch (flag->type) {
	case FLAG_NUMBER:
		return g_ascii_string_to_signed(value, 10, 0, INT64_MAX, &number, NULL) ||
		       error_set(error, ERROR_INVALID, "\"%s\" is not a whole number", value);
	case FLAG_SIZE:
		return size_parse(value, &number, error);
	case FLAG_DURATION:
		return duration_parse(value, &number, error);
	case FLAG_PAIR:
		return (*value != '=' && strchr(value, '=')) ||
		       error_set(error, ERROR_INVALID, "\"%s\" is not KEY=VALUE", value);
	case FLAG_TEXT:
		break;
	}
	return *value || error_set(error, ERROR_INVALID, "the value is empty");
}

static bool record_flag(struct cli *cli, const struct flag *flag, const char *value, GError **error)
{
	if (flag->value && !check_value(flag, value, error))
		return error_prefix(error, "--%s", flag->name);

	char **values = cli_texts(cli, flag->name);
	if (values && !flag->repeats)
		return strcmp(values[0], value) == 0 ||
		       error_set(error, ERROR_INVALID, "--%s is given twice, with different values",
				 flag->name);

	g_hash_table_steal(cli->values, flag->name);
	strv_append(&values, value);
	g_hash_table_insert(cli->values, (char *)flag->name, values);
	return true;
}

/* Leaves *next at the last argument that it used. */
static bool read_flag(struct cli *cli, const GPtrArray *flags, char ***next, GError **error)
{
	const char *value;
	g_autofree char *argument = g_strdup(**next);
	const struct flag *flag = find_flag(flags, argument, &value);
	/* Letters may be run together, as in -qA. */
	while (flag && !flag->value && argument[1] != '-' && g_ascii_isalpha(argument[2])) {
		if (!record_flag(cli, flag, "", error))
			return false;
		memmove(argument + 1, argument + 2, strlen(argument + 2) + 1);
		flag = find_flag(flags, argument, &value);
	}
	if (!flag)
		return refuse_flag(flags, argument, error);
	if (!flag->value && value)
		return error_set(error, ERROR_INVALID, "--%s takes no value", flag->name);
	if (flag->value && !value && !(value = *++*next))
		return error_set(error, ERROR_INVALID, "--%s needs a value: %s", flag->name,
				 flag->value);

	const char *unused;
	const struct flag *wide = find_flag(flags, "--wide", &unused);
	if (wide && g_str_equal(flag->name, "output") && text_equal(value, "wide"))
		return record_flag(cli, wide, "", error);
	return record_flag(cli, flag, value ?: "", error);
}

static bool read_arguments(struct cli *cli, char **arguments, size_t name_words, GError **error)
{
	g_autoptr(GPtrArray) flags = command_flags(cli->command, true);
	struct operand_counts counts = {0};
	if (cli->command)
		counts = command_count_operands(cli->command);

	bool flags_ended = false;
	for (char **next = arguments; *next && !cli->user_command; next++) {
		if (!flags_ended && strcmp(*next, "--") == 0) {
			flags_ended = true;
		} else if (!flags_ended && is_flag(*next)) {
			if (!read_flag(cli, flags, &next, error))
				return false;
		} else if (name_words > 0) {
			name_words--;
		} else if (counts.user_command &&
			   (flags_ended || strv_length(cli->operands) == counts.most)) {
			cli->user_command = next;
		} else {
			strv_append(&cli->operands, *next);
		}
	}
	return true;
}

static bool check_complete(const struct cli *cli, GError **error)
{
	const struct command *command = cli->command;
	struct operand_counts counts = command_count_operands(command);
	size_t given = strv_length(cli->operands);
	if (given > counts.most)
		return error_set(error, ERROR_INVALID, "\"%s\" is one argument too many for \"%s\"",
				 cli->operands[counts.most], command->name);
	if (given < counts.least || (counts.needs_user_command && !cli->user_command))
		return error_set(error, ERROR_INVALID, "\"%s\" needs %s", command->name,
				 command->operands);

	g_autoptr(GPtrArray) flags = command_flags(command, false);
	ARRAY_FOR_EACH(const struct flag, flag, flags)
		if (flag->required && !cli_has(cli, flag->name))
			return error_set(error, ERROR_INVALID, "\"%s\" needs --%s %s",
					 command->name, flag->name, flag->value);
	return true;
}

static bool refuse_unnamed(const char *topic, GError **error)
{
	if (!topic)
		return error_set(error, ERROR_INVALID, "no command was given");

	g_auto(GStrv) verbs = NULL;
	g_autoptr(GPtrArray) commands = commands_of_topic(topic);
	ARRAY_FOR_EACH(const struct command, command, commands)
		strv_append(&verbs, command->name + strlen(topic) + 1);
	g_autofree char *list = g_strjoinv(", ", verbs);
	return error_set(error, ERROR_INVALID, "\"%s\" needs one of %s", topic, list);
}

static bool apply_global_flags(struct cli *cli, GError **error)
{
	const char *environment = g_getenv("BERTH_ROOT");
	cli->root = cli_text(cli, "root")
			    ?: text_is_empty(environment) ? DEFAULT_ROOT
							  : environment;
	cli->namespace = cli_text(cli, "namespace") ?: DEFAULT_NAMESPACE;
	cli->json = text_equal(cli_text(cli, "output"), "json");
	return namespace_check(cli->namespace, error);
}

enum parse_outcome cli_parse(struct cli *cli, char **arguments, const char **topic, GError **error)
{
	cli->values =
		g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_strfreev);
	cli->operands = g_new0(char *, 1);

	struct naming naming = {0};
	bool named = find_command(cli, arguments, &naming, error);
	*topic = naming.topic;
	if (!named || !read_arguments(cli, arguments, naming.words, error))
		return PARSE_FAILED;
	if (naming.help || cli_has(cli, "help"))
		return PARSE_HELP;
	if (cli_has(cli, "version"))
		return PARSE_VERSION;

	bool complete = cli->command ? check_complete(cli, error) : refuse_unnamed(*topic, error);
	return complete && apply_global_flags(cli, error) ? PARSE_RUN : PARSE_FAILED;
}

void cli_clear(struct cli *cli)
{
	g_clear_pointer(&cli->values, g_hash_table_unref);
	g_clear_pointer(&cli->operands, g_strfreev);
}
