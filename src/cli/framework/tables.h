/* Looking things up in the tables of commands. Arrays hold borrowed rows, in the tables' order. */
#pragma once

#include "cli/framework/command.h"

/* The commands whose first word is `topic`; all of them for NULL. */
GPtrArray *commands_of_topic(const char *topic);
/* Also by "ls" and "rm" for its second word. */
const struct command *command_find(const char *name);

/* The command's own flags, then, if asked for, the global ones. The command may be NULL. */
GPtrArray *command_flags(const struct command *command, bool with_global);

struct operand_counts {
	size_t least;
	size_t most;
	bool repeats; /* they are "NAME...", so the command is run for each */
	bool user_command;
	bool needs_user_command;
};

struct operand_counts command_count_operands(const struct command *command);
