/* What commands print. With -o json, each function that takes `cli` and a value prints that value
 * instead. Whatever is printed for people is escaped here, so callers pass text as it is. The
 * functions that return bool return true, so that a command can end with one. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "cli/framework/command.h"

/* The text of a cell, which is freed, or NULL for "-". `value` is the row's member that the column
 * names, which may be NULL, or the whole row if it names none. */
typedef char *cell_fn(const json_t *value);

struct column {
	const char *title; /* in capitals; NULL ends a table */
	const char *member;
	cell_fn *format; /* NULL means cell_plain */
};

char *cell_plain(const json_t *value); /* "yes" or "no"; a list with commas; a map as K=V */
char *cell_size(const json_t *value);  /* bytes */
char *cell_age(const json_t *value);   /* the time since, or until, one in RFC 3339 */
/* One member of each object in a list, with commas. For use in a cell_fn. */
char *cell_members(const json_t *list, const char *member);

/* An array of objects, as a table; with -q, their names. */
bool output_list(const struct cli *cli, const json_t *rows, const struct column *columns);
/* An object, as indented "key: value" lines. */
bool output_object(const struct cli *cli, const json_t *object);
/* A line that says what was done. */
bool output_result(const struct cli *cli, const json_t *value, const char *format, ...)
	G_GNUC_PRINTF(3, 4);

/* Whole commands: get the path from the daemon and print it. A NULL path, as from a client_path
 * that failed, gives false. They take the path. */
bool output_fetched_list(struct cli *cli, char *path, const struct column *columns, GError **error);
bool output_fetched_object(struct cli *cli, char *path, GError **error);

/* These ignore -o. */
void output_json(const json_t *value);
void output_line(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* `text` after `label`, which is printed as it is. A text that quotes several lines of a
 * tool's output goes on in further lines, each after `margin`. */
void output_long_text(FILE *stream, const char *label, const char *margin, const char *text);
/* To standard error, after "berth: ". */
void output_warning(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* Likewise, with a driver's error in its own lines, and then any advice for its cause. */
void output_failure(const char *message);
