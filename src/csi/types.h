/* The vocabulary of CSI. Nothing here does I/O, so planners can use it. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/schema.h"
#include "rpc/code.h"

/* In CSI's numbering. */
enum csi_access_mode {
	CSI_ACCESS_UNKNOWN,
	CSI_ACCESS_SINGLE_NODE_WRITER,
	CSI_ACCESS_SINGLE_NODE_READER_ONLY,
	CSI_ACCESS_MULTI_NODE_READER_ONLY,
	CSI_ACCESS_MULTI_NODE_SINGLE_WRITER,
	CSI_ACCESS_MULTI_NODE_MULTI_WRITER,
	CSI_ACCESS_SINGLE_NODE_SINGLE_WRITER,
	CSI_ACCESS_SINGLE_NODE_MULTI_WRITER,
};

/* For FIELD_ENUM: "", "single-node-writer", ... */
extern const char *const csi_access_mode_names[];

/* Takes those names and Kubernetes' ReadWriteOnce, ReadWriteOncePod, ReadOnlyMany and
 * ReadWriteMany. */
bool csi_access_mode_parse(const char *name, enum csi_access_mode *mode, GError **error);
bool csi_access_mode_is_read_only(enum csi_access_mode mode);
bool csi_access_mode_is_multi_node(enum csi_access_mode mode);

enum csi_method {
	CSI_GET_PLUGIN_INFO,
	CSI_GET_PLUGIN_CAPABILITIES,
	CSI_PROBE,

	CSI_CONTROLLER_GET_CAPABILITIES,
	CSI_CREATE_VOLUME,
	CSI_DELETE_VOLUME,
	CSI_CONTROLLER_PUBLISH_VOLUME,
	CSI_CONTROLLER_UNPUBLISH_VOLUME,
	CSI_VALIDATE_VOLUME_CAPABILITIES,
	CSI_LIST_VOLUMES,
	CSI_CONTROLLER_GET_VOLUME,
	CSI_GET_CAPACITY,
	CSI_CONTROLLER_EXPAND_VOLUME,
	CSI_CONTROLLER_MODIFY_VOLUME,
	CSI_CREATE_SNAPSHOT,
	CSI_DELETE_SNAPSHOT,
	CSI_LIST_SNAPSHOTS,

	CSI_NODE_GET_CAPABILITIES,
	CSI_NODE_GET_INFO,
	CSI_NODE_STAGE_VOLUME,
	CSI_NODE_UNSTAGE_VOLUME,
	CSI_NODE_PUBLISH_VOLUME,
	CSI_NODE_UNPUBLISH_VOLUME,
	CSI_NODE_GET_VOLUME_STATS,
	CSI_NODE_EXPAND_VOLUME,

	CSI_GROUP_GET_CAPABILITIES,
	CSI_CREATE_GROUP_SNAPSHOT,
	CSI_DELETE_GROUP_SNAPSHOT,
	CSI_GET_GROUP_SNAPSHOT,

	CSI_METHOD_COUNT,
};

/* Constants: "NodeStageVolume" and "/csi.v1.Node/NodeStageVolume". */
const char *csi_method_name(enum csi_method method);
const char *csi_method_path(enum csi_method method);
bool csi_method_is_controller(enum csi_method method);

/* What a call did to the world. Whether a waiting user is told no is a separate question. */
enum csi_outcome {
	CSI_OUTCOME_DONE,
	CSI_OUTCOME_NOT_SENT,  /* the plugin cannot have seen it */
	CSI_OUTCOME_FINAL,     /* it failed, and the plugin is no longer working on it */
	CSI_OUTCOME_UNCERTAIN, /* it may have worked, or may still */
};

/* Of a status that the plugin itself sent. */
enum csi_outcome csi_code_outcome(enum rpc_code code);

/* Capabilities are in CSI's numbering. A set of them has bit 1 << capability. */
enum csi_plugin_capability {
	CSI_PLUGIN_CONTROLLER_SERVICE = 1,
	CSI_PLUGIN_ACCESSIBILITY_CONSTRAINTS = 2,
	CSI_PLUGIN_GROUP_CONTROLLER_SERVICE = 3,
};

enum csi_group_capability {
	CSI_GROUP_CAN_SNAPSHOT = 1,
};

enum csi_expansion {
	CSI_EXPANSION_UNKNOWN,
	CSI_EXPANSION_ONLINE,
	CSI_EXPANSION_OFFLINE,
};

enum csi_controller_capability {
	CSI_CONTROLLER_CAN_CREATE_DELETE = 1,
	CSI_CONTROLLER_CAN_PUBLISH = 2,
	CSI_CONTROLLER_CAN_LIST_VOLUMES = 3,
	CSI_CONTROLLER_CAN_GET_CAPACITY = 4,
	CSI_CONTROLLER_CAN_SNAPSHOT = 5,
	CSI_CONTROLLER_CAN_LIST_SNAPSHOTS = 6,
	CSI_CONTROLLER_CAN_CLONE = 7,
	CSI_CONTROLLER_CAN_PUBLISH_READONLY = 8,
	CSI_CONTROLLER_CAN_EXPAND = 9,
	CSI_CONTROLLER_CAN_LIST_PUBLISHED_NODES = 10,
	CSI_CONTROLLER_CAN_REPORT_CONDITION = 11,
	CSI_CONTROLLER_CAN_GET_VOLUME = 12,
	CSI_CONTROLLER_CAN_SINGLE_NODE_MULTI_WRITER = 13,
	CSI_CONTROLLER_CAN_MODIFY = 14,
};

enum csi_node_capability {
	CSI_NODE_CAN_STAGE = 1,
	CSI_NODE_CAN_GET_STATS = 2,
	CSI_NODE_CAN_EXPAND = 3,
	CSI_NODE_CAN_REPORT_CONDITION = 4,
	CSI_NODE_CAN_SINGLE_NODE_MULTI_WRITER = 5,
	CSI_NODE_CAN_MOUNT_GROUP = 6,
};

enum csi_usage_unit {
	CSI_UNIT_BYTES = 1,
	CSI_UNIT_INODES = 2,
};

/* What one process behind one socket says about itself. */
struct csi_info {
	char *name;
	char *version;
	int64_t plugin_capabilities;
	enum csi_expansion expansion;

	bool serves_controller; /* it answered, whatever it advertises */
	int64_t controller_capabilities;
	int64_t group_capabilities;

	bool serves_node;
	int64_t node_capabilities;
	char *node_id;        /* NULL if it has no NodeGetInfo */
	int64_t max_volumes;  /* 0 means no limit */
	GHashTable *topology; /* a strmap */
};

extern const struct schema csi_info_schema;

bool csi_plugin_has(const struct csi_info *info, enum csi_plugin_capability capability);
bool csi_controller_can(const struct csi_info *info, enum csi_controller_capability capability);
bool csi_node_can(const struct csi_info *info, enum csi_node_capability capability);
/* Does the plugin advertise what this method needs? */
bool csi_info_supports(const struct csi_info *info, enum csi_method method);

/* The capabilities as CSI spells them, such as "STAGE_UNSTAGE_VOLUME". Free with g_strfreev. */
char **csi_controller_capability_names(const struct csi_info *info);
char **csi_node_capability_names(const struct csi_info *info);

/* Can a node with these segments use a volume that is accessible from these (strmaps)? An empty
 * list means from anywhere. Keys are compared without regard to case. */
bool csi_topology_reaches(GHashTable *node, const GPtrArray *accessible);
/* `segment` is the part of a node's topology that names it. Whether only that node can use a volume
 * of this topology, and whether only other nodes can. Both are false for an empty one of either. */
bool csi_topology_is_confined(const GPtrArray *topology, GHashTable *segment);
bool csi_topology_excludes(const GPtrArray *topology, GHashTable *segment);
