/* The rules of one volume on one node: which step comes next, and what a step's outcome means.
 * Pure: the daemon and the simulator both call these.
 *
 * A volume is staged once and published at one target for each workload. Each of those is a fact
 * that is true, false or uncertain. A step starts only when the one before it is certain, and an
 * uncertain fact becomes certain only through a call that succeeds. First use, retry and recovery
 * are therefore the same thing: after a restart everything is simply uncertain. */
#pragma once

#include "catalog/volume.h"
#include "mount/intent.h"

enum fact {
	FACT_NO,
	FACT_UNCERTAIN,
	FACT_YES,
};

enum target_want {
	WANT_KEEP, /* leave it as it is: its workload lives, or is not known not to */
	WANT_MOUNT,
	WANT_RELEASE,
};

/* How far a target's claim has got, as the volume's record last showed. */
enum standing {
	STANDING_NONE,
	STANDING_TAKEN,
	STANDING_UNPUBLISHING,
	STANDING_DETACHED, /* from this node's side */
};

struct target {
	char *uid;
	enum target_want want;
	bool forced; /* the release may pass over calls that cannot be made or keep failing */
	enum standing standing;
	enum fact published;
	bool reconstructed; /* found at a start, and not yet confirmed or undone */
	bool republish_due;
	unsigned int failed_unpublishes;

	/* The runner's, and no part of any rule. */
	struct node_volume *volume;
	char *spec_name;             /* the volume's name in this target's path */
	char *workload;              /* its name, or NULL if it is not known */
	struct mount_intent *intent; /* likewise */
	char *refusal;               /* why a waiting user should be told no */
	char *ailment;               /* why it is unhealthy */
};

struct node_volume {
	enum fact staged;
	bool staging_is_mount; /* some drivers stage without mounting anything there */
	bool maybe_open;       /* something may still hold its filesystem open */
	bool suspect;          /* the mount table seems to disagree with these facts */
	bool attached;
	bool attachment_stuck; /* its attach or detach keeps failing */
	unsigned int failed_unstages;
	GPtrArray *targets;

	/* The runner's. */
	char *id; /* its key in the queue */
	char *plugin;
	char *handle;
	char *spec_name;
	char *key; /* of its record in the catalog, or NULL if none is known */
	bool block;
	bool restage; /* a mount of it has died, so the next workload must not trust the staging */
};

struct mount_view {
	bool wants_loaded; /* every stored workload has been announced */
	bool catalog_current;
	bool member;        /* it is, and this node is not fenced */
	bool plugin_ready;  /* its node half */
	bool plugin_stages; /* only meaningful if it is ready */
	bool controller_ready;
};

enum mount_step {
	MOUNT_STEP_NONE,
	MOUNT_STEP_INSPECT, /* ask the kernel what is mounted */

	MOUNT_STEP_STAGE,
	MOUNT_STEP_PUBLISH,

	MOUNT_STEP_UNPUBLISH,
	MOUNT_STEP_UNSTAGE,
	MOUNT_STEP_CHECK_CLOSED,
	MOUNT_STEP_DETACH_CLAIM, /* write that this node is done with the claim */
	MOUNT_STEP_FORGET,

	/* A forced release does without the plugin. */
	MOUNT_STEP_UNMOUNT_TARGET,
	MOUNT_STEP_UNMOUNT_STAGING,
	MOUNT_STEP_SKIP_DETACH,

	MOUNT_WAIT_MEMBERSHIP,
	MOUNT_WAIT_PLUGIN,
	MOUNT_WAIT_ATTACH,
	MOUNT_WAIT_DETACH,
};

/* The next step for a target or, given NULL, for what no target accounts for. Any target's step may
 * be taken, but a volume takes one at a time. */
enum mount_step mount_next_step(const struct node_volume *volume, const struct target *target,
				const struct mount_view *view);

struct mount_outcome {
	enum csi_outcome call; /* for a step that makes no call: done, or uncertain */
	bool not_found;        /* the plugin said NOT_FOUND */
	/* What the kernel showed at the step's path afterwards. A publish that is not to be
	 * verified counts as mounted. */
	enum fact mounted;
};

/* What a step made of the fact that it is about. */
enum fact mount_fact_after(enum mount_step step, enum fact before,
			   const struct mount_outcome *outcome);
void mount_note_outcome(struct node_volume *volume, struct target *target, enum mount_step step,
			const struct mount_outcome *outcome);

enum discrepancy {
	DISCREPANCY_NONE,
	DISCREPANCY_VANISHED,
	DISCREPANCY_LATE, /* a call landed after its inverse */
};

/* What an inspection saw at a target or, given NULL, at the staging path. */
enum discrepancy mount_note_seen(struct node_volume *volume, struct target *target, bool mounted);

/* Takes in the volume's record, which may be NULL. Every claim of this node must have a target. */
void mount_note_record(struct node_volume *volume, const struct volume *record, const char *node);

/* True when the volume can be forgotten. */
bool mount_is_gone(const struct node_volume *volume);
