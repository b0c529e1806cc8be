/* A device node that the driver hands out. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

struct node {
	/* Made from `path` alone. Links come and go after the node does, and a device whose name
	 * followed them could be allocated once under each. */
	char *name;
	char *path; /* with no links in it */
	char *link; /* the first match, if that was a link; else NULL */
	bool is_block;
	dev_t number;
	GHashTable *facts; /* a strmap: subsystem, vendor, product and serial, where known */
};
