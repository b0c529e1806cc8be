/* What the files of mount/ share: the volumes and targets of this node, and ways to find them.
 * Only the runner removes either, so neither goes while a step on its volume is in flight. */
#pragma once

#include "loop/child.h"
#include "mount/layout.h"
#include "mount/mounter.h"
#include "mount/plan.h"

struct mounter {
	struct daemon_context *context;
	struct catalog *catalog;
	struct registry *registry;
	struct workqueue *queue;
	struct children *children;
	struct broadcast *subscribers;
	GPtrArray *subscriptions;

	GHashTable *volumes;    /* by ID */
	GHashTable *by_uid;     /* from a UID to an array of its targets */
	mount_held_fn *is_held; /* NULL until every workload has been announced */
	void *held_data;
	bool catalog_seen; /* it has been current since the start */

	GHashTable *to_measure; /* the IDs of the volumes whose usage somebody has asked for */
	unsigned int measuring;
	unsigned int publishing; /* stages and publishes in flight */

	struct unknown_dirs *unknown_dirs;
	struct mount_table *table;
	struct monitor *monitor;
	struct republisher *republisher;
	struct reclaimer *reclaimer;
};

/* "plugin/sha256 of the handle": one disk, whatever it is called. The caller frees it. */
char *node_volume_id(const char *plugin, const char *handle_sha256);

/* Finds the volume or adds it. A new one has nothing mounted, and is not yet queued. */
struct node_volume *node_volume_ensure(struct mounter *mounter, const char *plugin,
				       const char *handle, const char *spec_name, bool block);
void node_volume_free(void *data);
/* Its record, or NULL if the catalog has none for this disk. */
const struct volume *node_volume_record(const struct mounter *mounter,
					const struct node_volume *volume);
/* Reads the record again, gives each claim of this node a target, and queues the volume. */
void node_volume_refresh(struct mounter *mounter, struct node_volume *volume);
/* The same for the volume of a record, if it has anything to do with this node. */
void node_volume_refresh_record(struct mounter *mounter, const struct volume *record);
/* The node half of its plugin, unless that is away or is now another driver than the volume's. */
struct csi_client *node_volume_client(const struct mounter *mounter,
				      const struct node_volume *volume, GError **error);
/* What people call it. */
const char *node_volume_label(const struct node_volume *volume);

struct target *target_find(const struct mounter *mounter, const struct node_volume *volume,
			   const char *uid);
/* A new target is kept if its workload is held, and is otherwise released. */
struct target *target_ensure(struct mounter *mounter, struct node_volume *volume, const char *uid,
			     const char *spec_name);
void target_remove(struct mounter *mounter, struct target *target);
/* Of struct target; NULL if the workload has none. */
GPtrArray *targets_of(const struct mounter *mounter, const char *uid);

/* The volume whose staging path has this name and hash, or would have them; or NULL. */
struct node_volume *node_volume_staged_at(const struct mounter *mounter, const char *name,
					  const char *hash);
/* Before a stage. As kubelet's, the path has the driver's own name, unless a staging was found
 * under another. */
void node_volume_settle_staging(const struct mounter *mounter, struct node_volume *volume);

/* The place of a target or, given NULL, of the staging. It borrows its text. */
struct place place_of(const struct node_volume *volume, const struct target *target);

/* Tells the workload of a target or, given NULL, of every target of the volume. */
void mounter_notify(struct mounter *mounter, const struct node_volume *volume,
		    const struct target *target);
/* Records that a forced release did without a call. */
void mounter_note_skipped(struct mounter *mounter, const struct node_volume *volume,
			  const struct target *target, enum csi_method method);
