/* Makes a volume that nobody else can use until it has been filled to the end. */
#pragma once

#include <jansson.h>

#include "cli/framework/command.h"

/* `path` is an empty directory, or a block device. A child that does the work must die with berth.
 */
typedef bool fill_fn(struct cli *cli, const char *path, bool block, void *data, GError **error);

/* `spec` is the body of a request that creates a volume. It prints the result. */
bool fill_new_volume(struct cli *cli, const char *name, const json_t *spec, fill_fn *fn, void *data,
		     GError **error);

/* Copies a volume into a new one, which takes its name. The reply has the old one's new name as
 * "previous". */
json_t *fill_replacement(struct cli *cli, const char *name, const json_t *spec, GError **error);

/* For `volume create`: whether it has --from-archive or --from-dir, and the command if it does. */
bool fill_is_asked_for(const struct cli *cli);
bool fill_from_flags(struct cli *cli, const char *name, json_t *spec, GError **error);
