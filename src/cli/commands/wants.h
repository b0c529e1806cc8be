/* What `acquire` and `run` ask for, from their flags. */
#pragma once

#include <jansson.h>

#include "cli/framework/command.h"

/* One -v or --snapshot flag. */
struct volume_use {
	char *volume;
	char *path; /* absolute, or NULL */
	bool read_only;
	/* For --snapshot: whether the name is that of a "volume" or a "snapshot". Otherwise NULL.
	 */
	const char *copy_of;
};

/* --fs-group, --device and --resource-claim. */
extern const struct flag wants_flags[];

/* An array that owns a struct volume_use for each -v flag and then each --snapshot, in order. */
GPtrArray *wants_parse_volumes(struct cli *cli, GError **error);

/* The body of a request to acquire, without its holder. A volume that is used at several paths is
 * asked for once, with the first of them. */
json_t *wants_describe(struct cli *cli, const GPtrArray *uses, GError **error);
/* The entry for a use in the workload that the daemon gave for that body, or NULL. */
const json_t *wants_find(const json_t *body, const json_t *workload, const struct volume_use *use);
