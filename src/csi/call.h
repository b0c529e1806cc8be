/* What goes into a CSI call and what comes out. Maps are strmaps, and a topology is a list of
 * them; NULL is empty everywhere. */
#pragma once

#include "csi/types.h"

/* A reply past one of these is an error. They are far above CSI's own, as real drivers are. */
#define CSI_MAX_ID_BYTES 4096
#define CSI_MAX_MAP_BYTES (64 * 1024)
#define CSI_MAX_TOPOLOGIES 256
#define CSI_MAX_PAGE_ENTRIES 100000
/* Longer messages are cut. */
#define CSI_MAX_MESSAGE_BYTES 900

/* How a volume is used: CSI's VolumeCapability. */
struct csi_access {
	enum csi_access_mode mode;
	bool block;
	const char *fs_type;
	char *const *mount_flags;
	const char *mount_group; /* sent only to a node with CSI_NODE_CAN_MOUNT_GROUP */
};

struct events;

/* Tests that a plugin is idempotent, as CSI demands. A call that changes something, and succeeds,
 * is made a second time, and an event of this volume says how that went. The caller gets the first
 * result. */
struct csi_repeat {
	struct events *events; /* NULL for a call that is made once */
	const char *volume;
};

/* Each method takes the fields that it has in CSI and ignores the rest, so a caller can fill in
 * all that it knows of a volume. All is borrowed, and only until csi_call_start returns. */
struct csi_request {
	enum csi_method method;
	const char
		*volume_id; /* also the source of CreateSnapshot, and a filter for ListSnapshots */
	const char *snapshot_id; /* DeleteSnapshot, and a filter for ListSnapshots */
	const char *name;        /* CreateVolume, CreateSnapshot */
	struct csi_access access;
	bool read_only;
	GHashTable *secrets;
	GHashTable *parameters;
	GHashTable *mutable_parameters;
	GHashTable *volume_context;
	GHashTable *publish_context;

	int64_t required_bytes; /* CreateVolume and both expansions; 0 means no bound */
	int64_t limit_bytes;
	const char *source_snapshot_id; /* CreateVolume: at most one of the two */
	const char *source_volume_id;
	const GPtrArray *requisite_topology; /* CreateVolume */
	const GPtrArray *preferred_topology;
	GHashTable *topology; /* GetCapacity */

	const char *node_id; /* ControllerPublishVolume, ControllerUnpublishVolume */
	const char *staging_path;
	bool ephemeral; /* an inline volume, which is published without being staged */
	const char
		*target_path; /* also the volume_path of NodeGetVolumeStats and NodeExpandVolume */

	/* The calls of a group snapshot take `name` or `snapshot_id`. These are its volumes when it
	 * is created, and afterwards its snapshots. */
	char *const *member_ids;

	int32_t max_entries; /* of a listing's page; 0 leaves it to the plugin */
	const char *starting_token;

	int64_t timeout_ms; /* 0 means the client's */
	struct csi_repeat repeat;
};

struct csi_condition {
	bool known;
	bool abnormal;
	char *message;
};

struct csi_volume {
	char *id;
	int64_t capacity_bytes; /* 0 means unknown */
	GHashTable *context;
	GPtrArray *topology;
	char *source_id; /* of the snapshot or volume that it was filled from; NULL if none is named
			  */
	char **published_node_ids;
	struct csi_condition condition;
};

struct csi_snapshot {
	char *id;
	char *source_volume_id;
	int64_t size_bytes;      /* 0 means unknown */
	int64_t created_wall_ms; /* 0 means unknown */
	bool ready;
};

/* All 0 if the plugin did not say. */
struct csi_usage {
	int64_t total;
	int64_t used;
	int64_t available;
};

struct csi_stats {
	struct csi_usage bytes;
	struct csi_usage inodes;
	struct csi_condition condition;
};

struct csi_capacity {
	int64_t available_bytes;
	int64_t largest_volume_bytes; /* 0 means unknown */
	int64_t smallest_volume_bytes;
};

/* What the methods named give back. Strings are valid UTF-8, and IDs are never empty. */
struct csi_reply {
	struct csi_volume volume;     /* CreateVolume, ControllerGetVolume */
	GHashTable *publish_context;  /* ControllerPublishVolume */
	struct csi_snapshot snapshot; /* CreateSnapshot, and a group as a whole */
	GPtrArray *volumes;           /* ListVolumes: of struct csi_volume */
	GPtrArray *snapshots;         /* ListSnapshots, and a group: of struct csi_snapshot */
	char *next_token;             /* both listings: NULL on the last page */
	struct csi_capacity capacity; /* GetCapacity */
	struct csi_stats stats;       /* NodeGetVolumeStats */
	int64_t capacity_bytes;       /* both expansions; 0 means unknown */
	bool node_expansion_required; /* ControllerExpandVolume */
	bool starting;                /* Probe: alive, but not ready yet */
	struct csi_info info;         /* the calls that describe a plugin: each fills its part */
};

extern const struct schema csi_condition_schema;
extern const struct schema csi_volume_schema;
extern const struct schema csi_snapshot_schema;
extern const struct schema csi_stats_schema;
extern const struct schema csi_capacity_schema;
extern const struct schema csi_reply_schema;

struct csi_result {
	enum csi_method method;
	enum rpc_code code;
	enum csi_outcome outcome;
	/* NULL exactly if the outcome is CSI_OUTCOME_DONE. It reads "NodeStageVolume: INTERNAL: the
	 * plugin's words", is bounded and escaped, and has secrets and mount flags blanked. The
	 * kind is ERROR_REFUSED for a refusal, else ERROR_TIMEOUT, ERROR_UNAVAILABLE or
	 * ERROR_FAILED.
	 *
	 * A call that the plugin does not advertise, or that lacks a required field, is refused
	 * without being sent. So, once answered, is a ValidateVolumeCapabilities that confirms
	 * nothing. An OK whose reply is unusable is uncertain. */
	const GError *error;
	struct csi_reply reply; /* empty after an error */
};
