/* The node's side of every volume: stages and publishes what workloads want, undoes what they no
 * longer do, and tells the catalog when a claim has left this node. Workloads are known by UID.
 * Every call only says what is wanted; the mounter gets there in its own time. */
#pragma once

#include "catalog/catalog.h"
#include "mount/intent.h"
#include "plugin/registry/registry.h"

struct mounter;

struct mount_user {
	const char *uid;
	const char *namespace;
	const char *name;
};

/* Whether a workload with this UID exists and is not being released. */
typedef bool mount_held_fn(const char *uid, void *data);

/* Makes the directories under which volumes are mounted. Only their owner and, unless it is -1,
 * `group` may enter them. */
bool mounter_prepare_root(const char *root, gid_t group, GError **error);

struct mounter *mounter_new(struct catalog *catalog, struct registry *registry);
void mounter_stop(struct mounter *mounter);
void mounter_free(struct mounter *mounter);

/* Before mounter_start: announces what a stored workload may have mounted. It is left as it is. */
void mounter_restore(struct mounter *mounter, const struct mount_user *user,
		     const struct mount_intent *intent);
/* Every stored workload has been announced. Reconstructs the actual state from the directories,
 * and from now on tears down whatever belongs to no held workload. */
bool mounter_start(struct mounter *mounter, mount_held_fn *is_held, void *data, GError **error);

/* The intent names its plugin, and is stored, as is the claim. It is copied. */
void mounter_mount(struct mounter *mounter, const struct mount_user *user,
		   const struct mount_intent *intent);
/* The workload has to wait for its claims, so what was begun under ones that are lost is undone. */
void mounter_queue(struct mounter *mounter, const char *uid);
/* Tears down all that the workload has. It is no longer held. */
void mounter_release(struct mounter *mounter, const char *uid, bool force);

/* Gives up the calls that a forced release left owing to this node's plugin. False if none were. */
bool mounter_write_off(struct mounter *mounter, const struct volume *record);

/* Whether any mount or claim of the workload is left. */
bool mounter_has(const struct mounter *mounter, const char *uid);
/* Whether anything is or may be published for it. */
bool mounter_has_published(const struct mounter *mounter, const char *uid);

enum mount_state {
	MOUNT_PENDING,
	MOUNT_UNCERTAIN,
	MOUNT_MOUNTED,
	MOUNT_RELEASING,
};

extern const char *const mount_state_names[];

/* Borrowed until the loop turns. */
struct mount_status {
	enum mount_state state;
	bool reconstructed;
	const char *refusal;          /* why a waiting user should be told no, or NULL */
	const char *unhealthy_reason; /* why it is unhealthy, or NULL */
	bool has_claim;               /* in any state */
	bool unclaimed;               /* it is mounted without one */
};

struct mount_status mounter_status(const struct mounter *mounter, const char *uid,
				   const char *volume);
/* All of a workload's mounts at a glance, which is cheaper than asking for each. */
struct mount_summary {
	unsigned int mounted;
	bool any_refused;
	bool any_found; /* reconstructed, or mounted without a claim */
};

struct mount_summary mounter_summarise(const struct mounter *mounter, const char *uid);

/* The access mode in the record beside a workload's mount; unless that says, the narrowest. */
enum csi_access_mode mounter_recorded_access_mode(const struct mounter *mounter, const char *uid,
						  const char *volume);
/* Whether any stage or publish is in flight. */
bool mounter_is_publishing(const struct mounter *mounter);
/* What the workload's first unsettled volume waits for, completing "waiting for ..."; or NULL. */
char *mounter_describe(const struct mounter *mounter, const char *uid);
/* Where the volume is, or will be, on the host. NULL until the intent names its plugin. */
char *mounter_path(const struct mounter *mounter, const struct mount_user *user,
		   const struct mount_intent *intent);

/* The name of a volume that still needs the plugin on this node, borrowed, or NULL. */
const char *mounter_plugin_user(const struct mounter *mounter, const char *plugin);
/* Likewise, of the plugin's volume that a workload holds at this path. */
const char *mounter_volume_at(const struct mounter *mounter, const char *plugin, const char *path);

/* The key is a workload's UID. The detail is NULL, or the text of a call that was passed over. */
struct subscription *mounter_subscribe(struct mounter *mounter, broadcast_fn *fn, void *data);

/* See mount/watch/table.h. It lasts as long as the mounter. */
struct mount_table *mounter_table(const struct mounter *mounter);
