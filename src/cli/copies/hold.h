/* A workload that this process holds, for a command that reads copies or fills a volume. If berth
 * is killed the daemon undoes it all, so no signal is caught. */
#pragma once

#include <jansson.h>

#include "cli/framework/command.h"

/* One volume of it. */
struct held_volume {
	char *name;
	char *path; /* by which this process reaches it */
	bool block;
	int fd; /* keeps it from being unmounted */
};

/* Zeroed is empty. */
struct hold {
	char *path; /* of the workload, in the API */
	char *uid;  /* likewise */
	bool fills;
	GArray *volumes; /* of struct held_volume */
};

/* `purpose` starts the workload's name. `wants` has its "copies" or its "fill", and is taken. Clear
 * the hold even after a failure. */
bool hold_acquire(struct hold *hold, struct cli *cli, const char *purpose, json_t *wants,
		  GError **error);
const struct held_volume *hold_volume(const struct hold *hold, guint index);
/* False if the daemon has taken the volumes away meanwhile, so that others may have written. */
bool hold_check(const struct hold *hold, struct cli *cli, GError **error);
void hold_close_volumes(struct hold *hold);
/* Releases the workload, and gives its temporary volumes a moment to go. */
void hold_clear(struct hold *hold, struct cli *cli);

/* For a request that lasts as long as a copy does, unless --timeout limits it. */
int64_t hold_timeout_ms(const struct cli *cli);
