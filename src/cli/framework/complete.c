/* berth complete: what the shells' completion scripts call. It reads the same tables as the parser,
 * so a new command or flag needs nothing here. */
#include <stdio.h>
#include <string.h>

#include "base/each.h"
#include "base/json.h"
#include "base/name.h"
#include "base/text.h"
#include "cli/client/client.h"
#include "cli/framework/tables.h"

/* Someone is waiting at the keyboard. */
#define NAMES_TIMEOUT_MS 1000

/* What the words before the cursor amount to. */
struct line {
	struct cli cli; /* with the line's own --root and --namespace */
	const char *topic;
	const struct command *command;
	const struct flag *flag; /* that waits for its value */
	size_t operands;
	bool in_user_command;
	bool has_snapshot_flag;
	const char *prefix; /* of the word to complete */
};

/* Where the names come from, for a command's first operand or for a flag. The first match counts,
 * and a command is also matched by its first word. */
static const struct {
	const char *subject;
	const char *collection; /* NULL if the name is a new one */
	bool is_global;
} name_sources[] = {
	{"volume create"},
	{"volume register"},
	{"volume", "volumes"},
	{"snapshot create", "volumes"},
	{"snapshot", "snapshots"},
	{"schedule create"},
	{"schedule", "schedules"},
	{"restic", "secrets"},
	{"secret", "secrets"},
	{"configmap", "configmaps"},
	{"release", "workloads"},
	{"workload", "workloads"},
	{"resource-claim", "resource-claims"},
	{"resource-claim-template", "resource-claim-templates"},
	{"class create"},
	{"class", "storage-classes", true},
	{"plugin", "plugins", true},
	{"node", "nodes", true},
	{"device-class", "device-classes", true},
	{"device-taint-rule", "device-taint-rules", true},
	{"--volume", "volumes"},
	{"--from-volume", "volumes"},
	{"--from-snapshot", "snapshots"},
	{"--secret", "secrets"},
	{"--restic", "secrets"},
	{"--from-restic", "secrets"},
	{"--env-secret", "secrets"},
	{"--resource-claim", "resource-claims"},
	{"--class", "storage-classes", true},
	{"--plugin", "plugins", true},
	{"--device", "device-classes", true},
};

static void offer(const struct line *line, const char *word, const char *description)
{
	if (g_str_has_prefix(word, line->prefix))
		printf("%s%s%s\n", word, description ? "\t" : "", description ?: "");
}

static void offer_collection(struct line *line, const char *collection, bool is_global)
{
	if (g_str_equal(collection, "storage-classes") &&
	    (line->has_snapshot_flag || text_equal(line->topic, "snapshot")))
		collection = "snapshot-classes";
	g_autofree char *path =
		(is_global ? client_global_path : client_path)(&line->cli, collection, NULL, NULL);
	struct request request = {"GET", path, .timeout_ms = NAMES_TIMEOUT_MS};
	json_auto_t *objects = client_call(&line->cli, &request, NULL);
	g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
	for (size_t i = 0; i < json_array_size(objects); i++) {
		const json_t *object = json_array_get(objects, i);
		const char *name =
			json_get_string(json_object_get(object, "metadata") ?: object, "name");
		if (name && name_check("object", name, NULL) &&
		    g_hash_table_add(seen, (char *)name))
			offer(line, name, NULL);
	}
}

static void offer_names(struct line *line, const char *subject, const char *topic)
{
	for (size_t i = 0; i < G_N_ELEMENTS(name_sources); i++) {
		if (!text_equal(name_sources[i].subject, subject) &&
		    !text_equal(name_sources[i].subject, topic))
			continue;
		if (name_sources[i].collection)
			offer_collection(line, name_sources[i].collection,
					 name_sources[i].is_global);
		return;
	}
}

static void offer_values(struct line *line)
{
	STRV_FOR_EACH(choice, line->flag->choices)
		offer(line, choice, NULL);
	g_autofree char *subject = g_strconcat("--", line->flag->name, NULL);
	offer_names(line, subject, NULL);
}

static void offer_flags(const struct line *line)
{
	g_autoptr(GPtrArray) flags = command_flags(line->command, true);
	ARRAY_FOR_EACH(const struct flag, flag, flags) {
		g_autofree char *word = g_strconcat("--", flag->name, NULL);
		offer(line, word, flag->help);
	}
}

static void offer_commands(const struct line *line)
{
	g_autoptr(GHashTable) topics = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GPtrArray) commands = commands_of_topic(line->topic);
	ARRAY_FOR_EACH(const struct command, command, commands) {
		const char *space = strchr(command->name, ' ');
		if (line->topic || !space) {
			offer(line, space ? space + 1 : command->name, command->summary);
			continue;
		}
		char *topic = g_strndup(command->name, space - command->name);
		if (g_hash_table_add(topics, topic))
			offer(line, topic, NULL);
	}
}

static void take_value(struct line *line, const struct flag *flag, const char *value)
{
	if (g_str_equal(flag->name, "root"))
		line->cli.root = value;
	else if (g_str_equal(flag->name, "namespace") && namespace_check(value, NULL))
		line->cli.namespace = value;
}

static void take_flag(struct line *line, const char *word)
{
	bool is_long = word[1] == '-';
	size_t length = is_long ? strcspn(word, "=") : 2;
	g_autofree char *name = g_strndup(word + 2, length - 2);
	g_autoptr(GPtrArray) flags = command_flags(line->command, true);
	ARRAY_FOR_EACH(const struct flag, flag, flags) {
		if (!flag->value ||
		    !(is_long ? g_str_equal(flag->name, name) : flag->letter == word[1]))
			continue;
		if (word[length])
			take_value(line, flag, word + length + is_long);
		else
			line->flag = flag;
	}
}

static void take_word(struct line *line, const char *word)
{
	if (line->flag) {
		take_value(line, g_steal_pointer(&line->flag), word);
	} else if (g_str_equal(word, "--")) {
		line->in_user_command = true;
	} else if (word[0] == '-' && word[1]) {
		line->has_snapshot_flag |= g_str_equal(word, "--snapshot");
		take_flag(line, word);
	} else if (line->command) {
		line->operands++;
	} else {
		g_autofree char *name =
			g_strjoin(" ", line->topic ?: word, line->topic ? word : NULL, NULL);
		line->command = command_find(name);
		line->topic = line->topic ?: word;
	}
}

static bool complete(struct cli *cli, GError **error)
{
	struct line line = {.cli = *cli};
	char **word = cli->user_command;
	for (; word[1]; word++)
		take_word(&line, *word);
	line.prefix = *word;

	if (line.in_user_command)
		return true;
	if (line.flag)
		offer_values(&line);
	else if (*line.prefix == '-')
		offer_flags(&line);
	else if (!line.command)
		offer_commands(&line);
	else if (line.operands == 0 && command_count_operands(line.command).most > 0)
		offer_names(&line, line.command->name, line.topic);
	return true;
}

static const struct command commands[] = {
	{
		.name = "complete",
		.operands = "-- WORD...",
		.summary = "List the ways to finish the last word of a command line",
		.description = "The completions for bash, zsh and fish call this. Each line is a "
			       "word, perhaps with a tab and a description after it.",
		.example = "berth complete -- volume inspect pg",
		.run = complete,
	},
	{0},
};

const struct command_group complete_commands = {"Shells", commands};
