/* The checks of `berth plugin verify`, in their order. */
#pragma once

#include "cli/verify/scratch.h"

struct trial {
	struct scratch scratch;
	const json_t *plugin;
	const json_t *class; /* or NULL */

	/* The volume that most checks share. */
	int64_t capacity_bytes; /* 0 until it is made */
	uint32_t seed;          /* of what it holds; 0 until it is written */
	unsigned int mount_count;

	/* What the check that is running has to say. It sets at most one. */
	char *found;
	char *skipped;
};

struct check {
	const char *name; /* NULL ends the table */
	/* It may leave volumes mounted. */
	bool (*run)(struct trial *trial, GError **error);
};

extern const struct check checks[];

/* Whether the plugin's controller on this host lists the capability, as CSI spells it. */
bool trial_controller_can(const struct trial *trial, const char *capability);
