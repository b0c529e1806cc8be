/* One workload's use of one volume. It is part of the workload's record, and says enough to unmount
 * without the catalog. No I/O. */
#pragma once

#include "base/ownership.h"
#include "csi/types.h"

/* A volume that its plugin makes when it is published, for one workload. */
struct inline_volume {
	char *plugin;
	GHashTable *attributes;
	char *fs_type;
	char *secret;
};

struct mount_intent {
	/* What was asked for. */
	char *name;
	bool read_only;
	char *mount_path;  /* where the workload wants it, or NULL */
	char *sub_path;    /* below the volume's own, or NULL */
	char *fs_group;    /* in place of the volume's own, or NULL */
	bool repeat_calls; /* those of the node: see struct csi_repeat */
	bool for_copy;     /* it is read for a backup or a move; only berthd says so */

	/* For an inline volume. `name` is then made unique, and the user's goes to `inline_name`.
	 */
	struct inline_volume *inline_volume;
	char *inline_name;

	/* From the volume's record, when the claim is admitted; until then the plugin is NULL. */
	char *plugin;
	char *handle;
	bool block;
	char *mount_group;          /* the fsGroup, for a driver that applies it; or NULL */
	struct ownership ownership; /* what berth itself applies */

	/* Found mounted by --adopt, with this access mode as far as could be told. */
	enum csi_access_mode adopted_as;
};

extern const struct schema mount_intent_schema;
/* Only what a user may say. */
extern const struct schema mount_request_schema;

bool mount_intent_check(const struct mount_intent *intent, GError **error);

/* Gives an inline volume a name that no other workload's has, the same one each time. */
void mount_intent_name_inline(struct mount_intent *intent, const char *node, const char *workload);
