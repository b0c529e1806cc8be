/* Which copies a schedule removes, be they snapshots or backups. Pure. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* A good copy that one schedule made of a volume of one name. All is borrowed. */
struct kept_copy {
	const char *id;
	const char *volume_uid;
	const char *run;
	int64_t serial;
};

/* Adds to `ids` those of the copies that are to go, borrowed, and sorts `copies`.
 *
 * The newest copy of each of the last `keep` runs stays, so that retries push out no history. So
 * does the newest of every volume that has had the name: an empty successor replaces nothing. */
void retention_plan(GArray *copies, int64_t keep, GPtrArray *ids);
