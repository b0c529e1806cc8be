/* A command of `berth` is a row in a table. The parser, the help and the suggestions all read
 * those tables, so a command's function starts with arguments that are known to be well formed.
 *
 *	static bool delete_pool(struct cli *cli, GError **error)
 *	{
 *		g_autofree char *path = client_path(cli, "pools", cli->operands[0], error);
 *		if (!path)
 *			return false;
 *		json_auto_t *reply = client_call(cli, &(struct request){"DELETE", path}, error);
 *		return reply && output_result(cli, reply, "pool %s deleted", cli->operands[0]);
 *	}
 *
 * commands.c lists the groups. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define EXIT_USAGE 2

struct cli;

/* What the parser checks a flag's value to be. */
enum flag_type {
	FLAG_TEXT,
	FLAG_NUMBER, /* whole and not negative */
	FLAG_SIZE,
	FLAG_DURATION,
	FLAG_PAIR, /* KEY=VALUE */
};

struct flag {
	const char *name;  /* without the dashes; NULL ends a table */
	const char *value; /* what the help calls its value, such as "FILE"; NULL for a switch */
	const char *help;  /* a phrase in lower case */
	char letter;
	enum flag_type type;
	const char *const *choices; /* the only values allowed, or NULL */
	bool repeats;
	bool required;
};

struct command {
	const char *name; /* one or two words, such as "volume create"; NULL ends a table */
	/* Such as "VOLUME NAME" or "[NAME]", or NULL. After a final "-- COMMAND..." or
	 * "[-- COMMAND...]" all the rest of the line is the user's own command. With
	 * "NAME..." it is run once for each name. */
	const char *operands;
	const char *summary;     /* a short line with a capital and no full stop */
	const char *description; /* sentences, which the help wraps; or NULL */
	const char *example;     /* command lines, with a newline between them */
	const struct flag *flags;
	const struct flag *shared_flags; /* a second table, which other commands have too */
	bool (*run)(struct cli *cli, GError **error);
	int failure_status; /* if not 0, replaces both 1 and EXIT_USAGE */
};

/* The commands of one file. Several groups may have commands with the same first word. */
struct command_group {
	const char *title; /* the heading in `berth --help`; neighbours may share one */
	const struct command *commands;
};

/* NULL-terminated. */
extern const struct command_group *const command_groups[];
/* --root, --namespace, --output, --timeout and --help. */
extern const struct flag global_flags[];

/* One invocation. */
struct cli {
	const struct command *command;
	char **operands;     /* NULL-terminated, never NULL; a missing "[NAME]" reads as NULL */
	char **user_command; /* borrowed from argv; NULL unless the command takes one */
	GHashTable *values;  /* from a flag's name to the vector of its values */
	const char *root;
	const char *namespace;
	bool json;       /* -o json */
	int exit_status; /* if not 0, what a failure exits with */
	int signal;      /* the one that interrupted a request; berth ends by it */
};

/* The values of flags, by long name, borrowed. One that was not given is false, NULL or 0. */
bool cli_has(const struct cli *cli, const char *flag);
const char *cli_text(const struct cli *cli, const char *flag);
char **cli_texts(const struct cli *cli, const char *flag);
/* A number, a size in bytes or a duration in milliseconds. */
int64_t cli_number(const struct cli *cli, const char *flag);
/* A new strmap. */
GHashTable *cli_pairs(const struct cli *cli, const char *flag);

/* Like error_set, for a mistake on the command line: berth points to the help and exits with 2. */
#define usage_error(cli, error, ...)                                                               \
	((cli)->exit_status = EXIT_USAGE, error_set(error, ERROR_INVALID, __VA_ARGS__))

/* A usage error if both flags were given. */
bool cli_check_exclusive(struct cli *cli, const char *flag, const char *other, GError **error);
