/* A device node that the driver hands out. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

struct node {
	/* Made from the first match. If that is a link, the name means the same hardware after a
	 * reboot, but it changes when a link that comes earlier appears. */
	char *name;
	char *path; /* with no links in it */
	char *link; /* the first match, if that was a link; else NULL */
	bool is_block;
	dev_t number;
	GHashTable *facts; /* a strmap: subsystem, vendor, product and serial, where known */
};
