#include "cli/framework/tables.h"

#include <string.h>

#include "base/each.h"

static bool has_topic(const struct command *command, const char *topic)
{
	size_t length = strcspn(command->name, " ");
	return strlen(topic) == length && strncmp(command->name, topic, length) == 0;
}

GPtrArray *commands_of_topic(const char *topic)
{
	GPtrArray *found = g_ptr_array_new();
	for (const struct command_group *const *group = command_groups; *group; group++)
		for (const struct command *command = (*group)->commands; command->name; command++)
			if (!topic || has_topic(command, topic))
				g_ptr_array_add(found, (void *)command);
	return found;
}

static const struct command *find_exactly(const char *name)
{
	g_autoptr(GPtrArray) commands = commands_of_topic(NULL);
	ARRAY_FOR_EACH(const struct command, command, commands)
		if (strcmp(command->name, name) == 0)
			return command;
	return NULL;
}

const struct command *command_find(const char *name)
{
	static const char *const aliases[][2] = {
		{" ls", " list"}, {" rm", " delete"}, {" rm", " remove"}};
	const struct command *command = find_exactly(name);
	const char *verb = strchr(name, ' ');
	for (size_t i = 0; i < G_N_ELEMENTS(aliases) && verb && !command; i++) {
		g_autofree char *meant =
			g_strdup_printf("%.*s%s", (int)(verb - name), name, aliases[i][1]);
		command = strcmp(verb, aliases[i][0]) == 0 ? find_exactly(meant) : NULL;
	}
	return command;
}

static const struct flag flags_of_every_list[] = {
	{"quiet", NULL, "print only the names", 'q'},
	{0},
};

static void add_flags(GPtrArray *flags, const struct flag *table)
{
	for (const struct flag *flag = table; flag && flag->name; flag++)
		g_ptr_array_add(flags, (void *)flag);
}

GPtrArray *command_flags(const struct command *command, bool with_global)
{
	GPtrArray *flags = g_ptr_array_new();
	if (command) {
		add_flags(flags, command->flags);
		add_flags(flags, command->shared_flags);
		if (g_str_has_suffix(command->name, " list"))
			add_flags(flags, flags_of_every_list);
	}
	if (with_global)
		add_flags(flags, global_flags);
	return flags;
}

struct operand_counts command_count_operands(const struct command *command)
{
	struct operand_counts counts = {0};
	g_auto(GStrv) words = g_strsplit(command->operands ?: "", " ", 0);
	STRV_FOR_EACH(word, words) {
		counts.needs_user_command = strcmp(word, "--") == 0;
		counts.user_command = counts.needs_user_command || strcmp(word, "[--") == 0;
		if (counts.user_command)
			break;
		counts.least += *word != '[';
		counts.most = strstr(word, "...") ? SIZE_MAX : counts.most + 1;
		counts.repeats = g_strcmp0(command->operands, "NAME...") == 0;
	}
	return counts;
}
