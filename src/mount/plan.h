/* The rules of one volume on one node: which step comes next, and what a step's outcome means.
 * Pure: the daemon and the simulator both call these.
 *
 * A volume is staged once and published at one target for each workload. Each of those is a fact
 * that is true, false or uncertain. A step starts only when the one before it is certain, and an
 * uncertain fact becomes certain only through a call that succeeds. First use, retry and recovery
 * are therefore the same thing: after a restart everything is simply uncertain.
 *
 * The attachment is the leader's to make, but only the node can tell when its record may no longer
 * be true: the backend can drop it, and its publish context can name another disk after a reboot.
 * So the node asks for it again before it makes a mount on one that it has not seen being made, and
 * whenever mounts keep failing. */
#pragma once

#include "catalog/expansion.h"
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
enum claim_progress {
	PROGRESS_NONE,
	PROGRESS_TAKEN,
	PROGRESS_UNPUBLISHING,
	PROGRESS_DETACHED, /* from this node's side */
};

struct target {
	char *uid;
	enum target_want want;
	bool forced; /* the release may pass over calls that cannot be made or keep failing */
	enum claim_progress claim_progress;
	unsigned int claim_place; /* in the record's claims, counted from 1; 0 if it has none */
	bool queueing;            /* its workload waits for the claim */
	bool awaits_detach;       /* its claim came while an earlier attachment was being undone */
	enum fact published;
	bool reconstructed; /* found at a start, and not yet confirmed or undone */
	bool seen_mounted;  /* and not unpublished since, so its workload may have it open */
	bool has_workload;  /* a stored one accounts for it */
	bool republish_due;
	int64_t published_in_round; /* of an expansion that was due just then */
	unsigned int failed_unpublishes;
	unsigned int refused_unpublishes; /* in a row, that were answered with nothing mounted */
	bool unpublish_unimplemented;

	/* The runner's, and no part of any rule. */
	struct node_volume *volume;
	char *spec_name;             /* the volume's name in this target's path */
	char *workload;              /* its name, or NULL if it is not known */
	struct mount_intent *intent; /* likewise */
	char *refusal;               /* why a waiting user should be told no */
	char *unhealthy_reason;      /* why it is unhealthy */
	bool calls_owed;             /* these two: see mount/recover/owed.h */
	bool making_up;
};

struct node_expansion_state {
	int64_t round; /* of the expansion that is due on this node, or 0 */
	struct node_expansion last;
	bool unreported; /* `last` may not be in the record yet */
};

struct node_volume {
	enum fact staged;
	bool staging_is_mount; /* some drivers stage without mounting anything there */
	bool maybe_open;       /* something may still hold its filesystem open */
	bool suspect;          /* the mount table seems to disagree with these facts */
	bool restage; /* a mount of it has died, and the staging has not been seen alive since */
	bool attached;
	bool attachment_stuck; /* its attach or detach keeps failing */
	bool attachment_implicit;
	bool attachment_unconfirmed;
	bool leader_was_asked;   /* whether it needs attaching; until then "implicit" is a guess */
	const char *csi_node_id; /* that it is, or will be, attached to; interned, or NULL */
	bool detach_owed;
	bool overcommitted;
	unsigned int failed_setups; /* stages and publishes, since the last attach */
	unsigned int failed_unstages;
	bool unstage_unimplemented;
	struct node_expansion_state expansion;
	GPtrArray *targets;

	/* The runner's. */
	char *id; /* its key in the queue */
	char *plugin;
	char *staging_name; /* in its staging path, once that is settled; until then the plugin's */
	char *handle;
	char *spec_name;
	char *key; /* of its record in the catalog, or NULL if none is known */
	bool block;
	struct measurement *measurement;
	bool own_filesystem; /* a call has found it mounted from a disk of its own */
	char *owed_node_id;  /* of a detach that is noted as owed: see mount/recover/owed.h */
	bool owed_detach_doubted;
	bool had_record;  /* in this run */
	char **owed_uids; /* of targets that are gone: see mount/recover/owed.h */
};

struct mount_view {
	bool wants_loaded; /* every stored workload has been announced */
	bool catalog_current;
	bool member;             /* it is, and this node is not fenced */
	bool plugin_ready;       /* its node half */
	bool plugin_stages;      /* only meaningful if it is ready */
	const char *csi_node_id; /* likewise */
	bool attach_expected;    /* likewise: a new claim would ask for an attach */
	bool controller_ready;
	bool plugin_connecting; /* what is not ready may not be away either */
};

enum mount_step {
	MOUNT_STEP_NONE,
	MOUNT_STEP_INSPECT, /* ask the kernel what is mounted */

	MOUNT_STEP_REATTACH, /* write that the leader is to attach again */
	MOUNT_STEP_CHANGE_NODE_ID,
	MOUNT_STEP_STAGE,
	MOUNT_STEP_PUBLISH,
	MOUNT_STEP_EXPAND,
	MOUNT_STEP_REPORT_EXPANSION,

	MOUNT_STEP_UNPUBLISH,
	MOUNT_STEP_UNSTAGE,
	MOUNT_STEP_CHECK_CLOSED,
	MOUNT_STEP_DETACH_CLAIM, /* write that this node is done with the claim */
	MOUNT_STEP_FORGET,

	/* A forced release does without the plugin. */
	MOUNT_STEP_UNMOUNT_TARGET,
	MOUNT_STEP_UNMOUNT_STAGING,
	MOUNT_STEP_POSTPONE_DETACH,

	MOUNT_WAIT_MEMBERSHIP,
	MOUNT_WAIT_PLUGIN,
	MOUNT_WAIT_ATTACH,
	MOUNT_WAIT_DETACH,
	MOUNT_WAIT_OWED_DETACH,
	MOUNT_WAIT_RIVAL, /* after the catalog went back in time, another may have it mounted */
};

/* The next step for a target or, given NULL, for what no target accounts for. Any target's step may
 * be taken, but a volume takes one at a time. */
enum mount_step mount_next_step(const struct node_volume *volume, const struct target *target,
				const struct mount_view *view);

/* What a node can tell of a plugin's controller. */
struct attach_facts {
	bool attach_required; /* the plugin's setting */
	const struct csi_info *node;
	const struct csi_info *controller; /* on this node, or NULL unless it is ready */
	bool has_controller;               /* on this node, ready or not */
	bool shared;                       /* other hosts use the catalog */
	bool has_leader;
};

/* Whether the volume must be attached before it is staged. When in doubt it must, and the leader
 * finds out. Only with no sign of a controller anywhere does it not; that is asked again before
 * each mount, in case one has turned up. */
bool mount_expects_attach(const struct volume *record, const struct attach_facts *facts);

struct mount_outcome {
	enum csi_outcome call; /* for a step that makes no call: done, or uncertain */
	bool not_found;        /* the plugin said NOT_FOUND */
	/* What the kernel showed at the step's path afterwards. A publish that is not to be
	 * verified counts as mounted. */
	enum fact mounted;
	bool unimplemented; /* the plugin said so */
	bool own_device;    /* the mount is, or was, of a device that can be checked for pins */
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

/* Takes in the volume's record, which may be NULL. Every claim of this node must have a target
 * before a step is planned; if one is added for that, take the record in again. */
void mount_note_record(struct node_volume *volume, const struct volume *record, const char *node);

/* The target's workload has begun to want it mounted. */
void mount_note_wanted(struct node_volume *volume, struct target *target);
/* It has to wait for its claims. True if the target has something to give up for that. */
bool mount_note_queueing(struct target *target);
/* The context and options that an adopted volume was mounted with are lost, and repeating its calls
 * with others could only be refused. So a target that was found mounted is taken as published. */
void mount_note_adopted(struct node_volume *volume, struct target *target);
/* The write of MOUNT_STEP_REATTACH has been committed. */
void mount_note_reattaching(struct node_volume *volume);

/* A directory was found for a target or, given NULL, for the staging. */
void mount_note_found(struct node_volume *volume, struct target *target);
/* The volume has taken in its record for the first time since the daemon started. */
void mount_note_restart(struct node_volume *volume, const struct volume *record, const char *node);

/* Whether a workload has it mounted while the catalog shows no claim, or none that has got that
 * far.
 */
bool mount_is_unclaimed(const struct target *target);
const struct target *mount_first_unclaimed(const struct node_volume *volume);

/* True when the volume can be forgotten. */
bool mount_is_gone(const struct node_volume *volume);

/* A target that is wanted and certainly published, or NULL. */
const struct target *mount_first_in_use(const struct node_volume *volume);

/* Expansion, in expansion_plan.c. */
bool node_expansion_wants_call(const struct node_volume *volume, const struct target *target);
/* Whether a target that was just published should wait for the first attempt. */
bool node_expansion_holds_back(const struct node_volume *volume, const struct target *target);
/* Works out the outcome's verdict, and copies its text. */
void node_expansion_note_call(struct node_volume *volume, struct node_expansion outcome,
			      enum rpc_code code, bool refused);
void node_expansion_note_record(struct node_volume *volume, const struct volume *record,
				const char *node);
/* What could not be done while the volume was mounted is tried again once it has not been. */
void node_expansion_note_undone(struct node_volume *volume);
