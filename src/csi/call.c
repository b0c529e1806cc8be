#include "csi/call.h"

#define SCHEMA_TYPE struct csi_condition
const struct schema csi_condition_schema = SCHEMA({
	FIELD_BOOL("known", known),
	FIELD_BOOL("abnormal", abnormal),
	FIELD_STRING("message", message),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct csi_volume
const struct schema csi_volume_schema = SCHEMA({
	FIELD_STRING("handle", id),
	FIELD_INT("capacityBytes", capacity_bytes),
	FIELD_MAP("context", context),
	FIELD_MAPS("topology", topology),
	FIELD_STRV("publishedNodeIds", published_node_ids),
	FIELD_STRING("sourceId", source_id),
	FIELD_STRUCT("condition", condition, &csi_condition_schema),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct csi_snapshot
const struct schema csi_snapshot_schema = SCHEMA({
	FIELD_STRING("handle", id),
	FIELD_STRING("sourceHandle", source_volume_id),
	FIELD_INT("sizeBytes", size_bytes),
	FIELD_INT("createdMs", created_wall_ms),
	FIELD_BOOL("ready", ready),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct csi_usage
static const struct schema usage_schema = SCHEMA({
	FIELD_INT("total", total),
	FIELD_INT("used", used),
	FIELD_INT("available", available),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct csi_stats
const struct schema csi_stats_schema = SCHEMA({
	FIELD_STRUCT("bytes", bytes, &usage_schema),
	FIELD_STRUCT("inodes", inodes, &usage_schema),
	FIELD_STRUCT("condition", condition, &csi_condition_schema),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct csi_capacity
const struct schema csi_capacity_schema = SCHEMA({
	FIELD_INT("availableBytes", available_bytes, .required = true),
	FIELD_INT("largestVolumeBytes", largest_volume_bytes),
	FIELD_INT("smallestVolumeBytes", smallest_volume_bytes),
	FIELD_END,
});
#undef SCHEMA_TYPE

#define SCHEMA_TYPE struct csi_reply
const struct schema csi_reply_schema = SCHEMA({
	FIELD_STRUCT("volume", volume, &csi_volume_schema),
	FIELD_MAP("publishContext", publish_context),
	FIELD_STRUCT("snapshot", snapshot, &csi_snapshot_schema),
	FIELD_LIST("volumes", volumes, &csi_volume_schema),
	FIELD_LIST("snapshots", snapshots, &csi_snapshot_schema),
	FIELD_STRING("nextToken", next_token),
	FIELD_STRUCT("capacity", capacity, &csi_capacity_schema),
	FIELD_STRUCT("stats", stats, &csi_stats_schema),
	FIELD_INT("capacityBytes", capacity_bytes),
	FIELD_BOOL("nodeExpansionRequired", node_expansion_required),
	FIELD_BOOL("starting", starting),
	FIELD_STRUCT("info", info, &csi_info_schema),
	FIELD_END,
});
#undef SCHEMA_TYPE
