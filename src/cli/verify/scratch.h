/* The volumes, the snapshot and the mounts that `berth plugin verify` works on. All belong to
 * workloads that this process holds, so the daemon removes them however the process ends.
 *
 * Each has a role, such as "source" or "clone", which ends its name. */
#pragma once

#include <jansson.h>

#include "cli/framework/command.h"
#include "cli/verify/contents.h"

struct scratch {
	struct cli *cli;
	char *owner;            /* the workload that owns them, whose name starts theirs */
	json_t *settings;       /* of each new volume */
	json_t *snapshot_class; /* or NULL */
	const char *given;      /* the user's own volume, which then has every role; or NULL */
	json_t *inline_volume;  /* likewise */
	json_t *made;           /* the API's paths of what is still to delete, oldest first */
	json_t *handles;        /* of every volume that was made */
	json_t *mounts;         /* from a role to the volume in its workload */
};

enum scratch_mount_flag {
	SCRATCH_READ_ONLY = 1 << 0,
	SCRATCH_REPEAT_CALLS = 1 << 1,
};

/* The caller has set the rest. */
bool scratch_begin(struct scratch *scratch, GError **error);
/* Releases the owner, and frees all that the struct has. */
void scratch_end(struct scratch *scratch);

/* The caller frees it. */
char *scratch_name(const struct scratch *scratch, const char *role);

/* These return the new object. `more` is taken, and added to the settings. */
json_t *scratch_create(struct scratch *scratch, const char *role, json_t *more, GError **error);
json_t *scratch_snapshot(struct scratch *scratch, const char *role, const char *source_role,
			 GError **error);
json_t *scratch_expand(struct scratch *scratch, const char *role, int64_t size_bytes,
		       GError **error);
/* For a mounted volume: has the node's part of the expansion tried again, and waits for that
 * attempt to end. Returns the volume, whose "expansion" then has the error if it failed. */
json_t *scratch_finish_expansion(struct scratch *scratch, const char *role, int64_t size_bytes,
				 GError **error);

json_t *scratch_inspect(struct scratch *scratch, const char *role, GError **error);

/* Fills in all but the seed. The path lasts until the volume is unmounted. */
bool scratch_mount(struct scratch *scratch, const char *role, unsigned int flags,
		   struct contents *contents, GError **error);
/* How many mounts of the role this process sees at its path, one over the other. */
unsigned int scratch_count_mounts(const struct scratch *scratch, const char *role);
bool scratch_unmount_all(struct scratch *scratch, GError **error);

/* Deletes all but the oldest `kept`, newest first. */
bool scratch_delete(struct scratch *scratch, size_t kept, GError **error);
