/* The records that all hosts share, in SQLite or in etcd. Keys are "namespace/name". Whatever is
 * read is borrowed until the loop turns. */
#pragma once

#include "catalog/volume.h"
#include "cluster/cluster.h"
#include "loop/daemon_context.h"
#include "store/index.h"
#include "store/operation.h"

/* The longest back-off of a write, so that work resumes soon after a disk has room again. */
#define CATALOG_RETRY_MS 1000
/* What a runner's keys wait on while the catalog is not current. */
#define TOPIC_CATALOG ":catalog"

/* What the mounter knows of a volume on this node beyond its record. Zeroed if there is none. */
struct node_side {
	/* The workload that has it mounted without a claim, or NULL. */
	const char *(*find_unclaimed_user)(const struct volume *volume, void *data);
	/* Whether calls that a forced release passed over are being made up for. */
	bool (*has_calls_before_detach)(const struct volume *volume, void *data);
	void *data;
};

struct catalog {
	struct daemon_context *context;
	struct cluster *cluster;
	struct tables *tables;
	struct table *volumes;
	struct table *secrets;
	struct table *config_maps;
	struct table *node_descriptions;
	struct table *snapshots;
	struct table *snapshot_groups;
	struct table *schedules;
	struct table *schedule_states;
	struct table *storage_classes;
	struct table *snapshot_classes;
	struct table *attributes_classes;

	struct table_index *copies_by_source; /* volumes that are being created, by its handle */
	struct table_index *cuts_by_source;   /* snapshots that are not ready, by its handle */
	struct table_index *snapshots_by_handle;

	struct node_side node_side;

	/* The rest is the catalog's own. */
	struct table *handles; /* from a plugin's handle to its volume, so that it has only one */
	struct table *secret_holds; /* see secret_hold */
	GHashTable *changing; /* from a volume's key to how many of our changes are under way */
	struct default_classes *default_classes[2]; /* by enum class_kind */
	struct schedule_index *schedule_index;
	struct broadcast *subscribers;
	GPtrArray *subscriptions;
};

/* Every kind of record in it, then NULL. */
extern const struct table_spec *const catalog_table_specs[];

struct catalog *catalog_new(struct daemon_context *context, struct tables *tables,
			    struct cluster *cluster, GError **error);
/* Ends every operation. */
void catalog_stop(struct catalog *catalog);
void catalog_free(struct catalog *catalog);

/* Always, on a lone host. While it is not, a missing record proves nothing. error may be NULL. */
bool catalog_is_current(const struct catalog *catalog, GError **error);
/* For listing: whether it has been loaded, even if it may be out of date by now. */
bool catalog_can_be_read(const struct catalog *catalog, GError **error);

const struct volume *catalog_volume(const struct catalog *catalog, const char *key);
/* Like catalog_volume, with an error that names the nearest volume that does exist. */
const struct volume *catalog_find_volume(const struct catalog *catalog, const char *key,
					 GError **error);
/* The key of the volume that has this handle, given as its text_sha256; or NULL. `host` is the node
 * whose local volumes count. */
const char *catalog_handle_owner(const struct catalog *catalog, const char *plugin,
				 const char *handle_sha256, const char *host);

/* Whether the volume's claims are all that use it. After the catalog has gone back in time they may
 * not be, and nothing may then be admitted, detached or deleted. The error, which may be NULL, is
 * ERROR_BUSY and completes "waiting for ...". Subscribers hear when a use here has ended. */
bool catalog_check_claims_known(const struct catalog *catalog, const struct volume *volume,
				GError **error);
/* Likewise whether it may be detached from the node, or with NULL deleted, now. */
bool catalog_check_undoable(const struct catalog *catalog, const struct volume *volume,
			    const char *node, GError **error);
/* Tells them that. */
void catalog_announce(struct catalog *catalog, const char *key);

/* The key is a volume's. The detail is a struct table_change, or NULL if it is only that a change
 * of ours has ended. */
struct subscription *catalog_subscribe(struct catalog *catalog, broadcast_fn *fn, void *data);

/* 0 unless this node is the scope's host or, if it has none, leads its plugin. */
int64_t catalog_term(const struct catalog *catalog, struct leader_scope scope);

/* operation_start, on the catalog's tables. */
struct operation *catalog_operation(struct catalog *catalog, const char *kind, const char *key,
				    int64_t deadline_ms, const struct operation_type *type,
				    void *state);

/* One that succeeds as soon as the catalog is current. */
struct operation *catalog_await(struct catalog *catalog, int64_t deadline_ms);

/* A transaction that knows about volumes. Build and commit it in one turn of the loop. */
struct catalog_change {
	struct catalog *catalog;
	struct txn *txn; /* for whatever else it guards or writes */
	char **keys;
	txn_done_fn *done;
	void *data;
};

struct catalog_change *catalog_change_new(struct catalog *catalog);
/* Only for one that will not be committed. */
void catalog_change_free(struct catalog_change *change);
/* Replaces the record, provided that it has not changed. A NULL volume deletes it, and so does an
 * ephemeral one that has no claim left. */
void catalog_change_volume(struct catalog_change *change, const char *key,
			   const struct volume *volume);
/* Moves a volume that has a handle and no claims to a key that is free, or whose volume the
 * change then puts elsewhere. */
void catalog_change_rename(struct catalog_change *change, const char *from, const char *to,
			   const struct volume *volume);
/* Frees a key for another disk, which a restored catalog has forgotten. The record that has it goes
 * on under catalog_spare_key of its UID. */
void catalog_change_move_aside(struct catalog_change *change, const char *key);
/* The key of NAME-xxxxxxxx, with the start of `id`. The caller frees it. */
char *catalog_spare_key(const char *namespace, const char *name, const char *id);
/* If this node leads the scope, makes the change depend on that, fills *leader_term (with borrowed
 * text) and returns it. Otherwise returns NULL. */
const struct leader_term *catalog_change_as_leader(struct catalog_change *change,
						   struct leader_scope scope,
						   struct leader_term *leader_term);
/* As txn_commit. */
void catalog_change_commit(struct catalog_change *change, txn_done_fn *done, void *data);
/* For an operation: as operation_commit. */
bool catalog_commit(struct operation *operation, struct catalog_change *change);
/* Ends the step that `work` has begun. A conflict is no failure: the key just runs again. */
void catalog_change_commit_step(struct catalog_change *change, struct work *work);

/* Whether a change of ours to the volume is under way. A second could only conflict with it, so
 * runners wait: subscribers hear when it ends. */
bool catalog_is_changing(const struct catalog *catalog, const char *key);
/* Whether the catalog is current. If not, `work` is left waiting on `topic`. */
bool catalog_can_write(const struct catalog *catalog, struct work *work, const char *topic);
/* Whether a runner may change the volume now. If not, `work` is left waiting: on `topic` for the
 * catalog to be current, or to be added again when the change that is under way ends. */
bool catalog_can_change(const struct catalog *catalog, const char *key, struct work *work,
			const char *topic);

/* Which node is to do the next step in the scope and how that has been failing, completing "waiting
 * for ...". */
char *catalog_describe_leader(const struct catalog *catalog, struct leader_scope scope,
			      const struct last_failure *last_failure);
