/* Finds the device nodes that match the driver's patterns, and asks sysfs what they are. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

/* The rest are left out, with a warning. */
#define SCAN_MAX_NODES 4096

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

/* Of struct node, in order of name. Each device is there once, however many names match it.
 * `sysfs` is "/sys" but in tests. */
GPtrArray *scan_nodes(char *const *patterns, const char *sysfs);

const struct node *nodes_find(const GPtrArray *nodes, const char *name);

/* The paths that match a pattern of the shell, sorted. The caller frees them. */
char **scan_pattern(const char *pattern);
