#include "csi/types.h"

#include <string.h>

#include "base/each.h"
#include "base/error.h"
#include "base/strmap.h"
#include "base/text.h"

const char *const csi_access_mode_names[] = {
	[CSI_ACCESS_UNKNOWN] = "",
	[CSI_ACCESS_SINGLE_NODE_WRITER] = "single-node-writer",
	[CSI_ACCESS_SINGLE_NODE_READER_ONLY] = "single-node-reader-only",
	[CSI_ACCESS_MULTI_NODE_READER_ONLY] = "multi-node-reader-only",
	[CSI_ACCESS_MULTI_NODE_SINGLE_WRITER] = "multi-node-single-writer",
	[CSI_ACCESS_MULTI_NODE_MULTI_WRITER] = "multi-node-multi-writer",
	[CSI_ACCESS_SINGLE_NODE_SINGLE_WRITER] = "single-node-single-writer",
	[CSI_ACCESS_SINGLE_NODE_MULTI_WRITER] = "single-node-multi-writer",
	NULL,
};

static const struct {
	const char *name;
	enum csi_access_mode mode;
} kubernetes_modes[] = {
	{"ReadWriteOnce", CSI_ACCESS_SINGLE_NODE_MULTI_WRITER},
	{"ReadWriteOncePod", CSI_ACCESS_SINGLE_NODE_SINGLE_WRITER},
	{"ReadOnlyMany", CSI_ACCESS_MULTI_NODE_READER_ONLY},
	{"ReadWriteMany", CSI_ACCESS_MULTI_NODE_MULTI_WRITER},
};

bool csi_access_mode_parse(const char *name, enum csi_access_mode *mode, GError **error)
{
	for (size_t i = 0; i < G_N_ELEMENTS(kubernetes_modes); i++) {
		if (g_str_equal(name, kubernetes_modes[i].name)) {
			*mode = kubernetes_modes[i].mode;
			return true;
		}
	}
	if (!schema_parse_enum(csi_access_mode_names + 1, name, mode, error))
		return error_prefix(error, "access mode");
	++*mode;
	return true;
}

bool csi_access_mode_is_read_only(enum csi_access_mode mode)
{
	return mode == CSI_ACCESS_SINGLE_NODE_READER_ONLY ||
	       mode == CSI_ACCESS_MULTI_NODE_READER_ONLY;
}

bool csi_access_mode_is_multi_node(enum csi_access_mode mode)
{
	return mode == CSI_ACCESS_MULTI_NODE_READER_ONLY ||
	       mode == CSI_ACCESS_MULTI_NODE_SINGLE_WRITER ||
	       mode == CSI_ACCESS_MULTI_NODE_MULTI_WRITER;
}

enum service {
	SERVICE_IDENTITY,
	SERVICE_CONTROLLER,
	SERVICE_GROUP_CONTROLLER,
	SERVICE_NODE,
};

struct method {
	const char *path;
	enum service service;
	int64_t needs_one_of; /* capabilities of that service; 0 if it needs none */
};

#define BIT(capability) (INT64_C(1) << (capability))
#define IDENTITY(name)                                                                             \
	{                                                                                          \
		"/csi.v1.Identity/" name, SERVICE_IDENTITY, 0                                      \
	}
#define CONTROLLER(name, needs)                                                                    \
	{                                                                                          \
		"/csi.v1.Controller/" name, SERVICE_CONTROLLER, needs                              \
	}
#define GROUP(name, needs)                                                                         \
	{                                                                                          \
		"/csi.v1.GroupController/" name, SERVICE_GROUP_CONTROLLER, needs                   \
	}
#define NODE(name, needs)                                                                          \
	{                                                                                          \
		"/csi.v1.Node/" name, SERVICE_NODE, needs                                          \
	}

static const struct method methods[CSI_METHOD_COUNT] = {
	[CSI_GET_PLUGIN_INFO] = IDENTITY("GetPluginInfo"),
	[CSI_GET_PLUGIN_CAPABILITIES] = IDENTITY("GetPluginCapabilities"),
	[CSI_PROBE] = IDENTITY("Probe"),

	[CSI_CONTROLLER_GET_CAPABILITIES] = CONTROLLER("ControllerGetCapabilities", 0),
	[CSI_CREATE_VOLUME] = CONTROLLER("CreateVolume", BIT(CSI_CONTROLLER_CAN_CREATE_DELETE)),
	[CSI_DELETE_VOLUME] = CONTROLLER("DeleteVolume", BIT(CSI_CONTROLLER_CAN_CREATE_DELETE)),
	[CSI_CONTROLLER_PUBLISH_VOLUME] =
		CONTROLLER("ControllerPublishVolume", BIT(CSI_CONTROLLER_CAN_PUBLISH)),
	[CSI_CONTROLLER_UNPUBLISH_VOLUME] =
		CONTROLLER("ControllerUnpublishVolume", BIT(CSI_CONTROLLER_CAN_PUBLISH)),
	[CSI_VALIDATE_VOLUME_CAPABILITIES] = CONTROLLER("ValidateVolumeCapabilities", 0),
	[CSI_LIST_VOLUMES] = CONTROLLER("ListVolumes", BIT(CSI_CONTROLLER_CAN_LIST_VOLUMES)),
	[CSI_CONTROLLER_GET_VOLUME] =
		CONTROLLER("ControllerGetVolume", BIT(CSI_CONTROLLER_CAN_GET_VOLUME)),
	[CSI_GET_CAPACITY] = CONTROLLER("GetCapacity", BIT(CSI_CONTROLLER_CAN_GET_CAPACITY)),
	[CSI_CONTROLLER_EXPAND_VOLUME] =
		CONTROLLER("ControllerExpandVolume", BIT(CSI_CONTROLLER_CAN_EXPAND)),
	[CSI_CONTROLLER_MODIFY_VOLUME] =
		CONTROLLER("ControllerModifyVolume", BIT(CSI_CONTROLLER_CAN_MODIFY)),
	[CSI_CREATE_SNAPSHOT] = CONTROLLER("CreateSnapshot", BIT(CSI_CONTROLLER_CAN_SNAPSHOT)),
	[CSI_DELETE_SNAPSHOT] = CONTROLLER("DeleteSnapshot", BIT(CSI_CONTROLLER_CAN_SNAPSHOT)),
	[CSI_LIST_SNAPSHOTS] = CONTROLLER("ListSnapshots", BIT(CSI_CONTROLLER_CAN_LIST_SNAPSHOTS)),

	[CSI_NODE_GET_CAPABILITIES] = NODE("NodeGetCapabilities", 0),
	[CSI_NODE_GET_INFO] = NODE("NodeGetInfo", 0),
	[CSI_NODE_STAGE_VOLUME] = NODE("NodeStageVolume", BIT(CSI_NODE_CAN_STAGE)),
	[CSI_NODE_UNSTAGE_VOLUME] = NODE("NodeUnstageVolume", BIT(CSI_NODE_CAN_STAGE)),
	[CSI_NODE_PUBLISH_VOLUME] = NODE("NodePublishVolume", 0),
	[CSI_NODE_UNPUBLISH_VOLUME] = NODE("NodeUnpublishVolume", 0),
	[CSI_NODE_GET_VOLUME_STATS] =
		NODE("NodeGetVolumeStats",
		     BIT(CSI_NODE_CAN_GET_STATS) | BIT(CSI_NODE_CAN_REPORT_CONDITION)),
	[CSI_NODE_EXPAND_VOLUME] = NODE("NodeExpandVolume", BIT(CSI_NODE_CAN_EXPAND)),

	[CSI_GROUP_GET_CAPABILITIES] = GROUP("GroupControllerGetCapabilities", 0),
	[CSI_CREATE_GROUP_SNAPSHOT] =
		GROUP("CreateVolumeGroupSnapshot", BIT(CSI_GROUP_CAN_SNAPSHOT)),
	[CSI_DELETE_GROUP_SNAPSHOT] =
		GROUP("DeleteVolumeGroupSnapshot", BIT(CSI_GROUP_CAN_SNAPSHOT)),
	[CSI_GET_GROUP_SNAPSHOT] = GROUP("GetVolumeGroupSnapshot", BIT(CSI_GROUP_CAN_SNAPSHOT)),
};

const char *csi_method_path(enum csi_method method)
{
	return methods[method].path;
}

const char *csi_method_name(enum csi_method method)
{
	return strrchr(methods[method].path, '/') + 1;
}

bool csi_method_is_controller(enum csi_method method)
{
	return methods[method].service == SERVICE_CONTROLLER ||
	       methods[method].service == SERVICE_GROUP_CONTROLLER;
}

bool csi_info_supports(const struct csi_info *info, enum csi_method method)
{
	int64_t needs = methods[method].needs_one_of;
	if (method == CSI_VALIDATE_VOLUME_CAPABILITIES)
		return info->serves_controller;
	if (needs == 0)
		return true;
	if (methods[method].service == SERVICE_GROUP_CONTROLLER)
		return needs & info->group_capabilities;
	return needs & (csi_method_is_controller(method) ? info->controller_capabilities
							 : info->node_capabilities);
}

enum csi_outcome csi_code_outcome(enum rpc_code code)
{
	switch (code) {
	case RPC_OK:
		return CSI_OUTCOME_DONE;
	case RPC_CANCELLED:
	case RPC_DEADLINE_EXCEEDED:
	case RPC_UNAVAILABLE:
	case RPC_RESOURCE_EXHAUSTED:
	case RPC_ABORTED:
		return CSI_OUTCOME_UNCERTAIN;
	default:
		return CSI_OUTCOME_FINAL;
	}
}

static const char *const expansion_names[] = {"", "online", "offline", NULL};

#define SCHEMA_TYPE struct csi_info
const struct schema csi_info_schema = SCHEMA({
	FIELD_STRING("name", name),
	FIELD_STRING("version", version),
	FIELD_INT("pluginCapabilities", plugin_capabilities),
	FIELD_ENUM("expansion", expansion, expansion_names),
	FIELD_BOOL("servesController", serves_controller),
	FIELD_INT("controllerCapabilities", controller_capabilities),
	FIELD_INT("groupCapabilities", group_capabilities, .since = 2, .advisory = true),
	FIELD_BOOL("servesNode", serves_node),
	FIELD_INT("nodeCapabilities", node_capabilities),
	FIELD_STRING("nodeId", node_id),
	FIELD_INT("maxVolumes", max_volumes),
	FIELD_MAP("topology", topology),
	FIELD_END,
});
#undef SCHEMA_TYPE

bool csi_plugin_has(const struct csi_info *info, enum csi_plugin_capability capability)
{
	return info->plugin_capabilities & BIT(capability);
}

bool csi_controller_can(const struct csi_info *info, enum csi_controller_capability capability)
{
	return info->controller_capabilities & BIT(capability);
}

bool csi_node_can(const struct csi_info *info, enum csi_node_capability capability)
{
	return info->node_capabilities & BIT(capability);
}

/* `names` starts at capability 1. */
static char **capability_names(int64_t set, const char *const *names)
{
	char **present = g_new0(char *, 1);
	for (size_t i = 0; names[i]; i++)
		if (set & BIT(i + 1))
			strv_append(&present, names[i]);
	return present;
}

char **csi_controller_capability_names(const struct csi_info *info)
{
	static const char *const names[] = {"CREATE_DELETE_VOLUME",
					    "PUBLISH_UNPUBLISH_VOLUME",
					    "LIST_VOLUMES",
					    "GET_CAPACITY",
					    "CREATE_DELETE_SNAPSHOT",
					    "LIST_SNAPSHOTS",
					    "CLONE_VOLUME",
					    "PUBLISH_READONLY",
					    "EXPAND_VOLUME",
					    "LIST_VOLUMES_PUBLISHED_NODES",
					    "VOLUME_CONDITION",
					    "GET_VOLUME",
					    "SINGLE_NODE_MULTI_WRITER",
					    "MODIFY_VOLUME",
					    NULL};
	char **present = capability_names(info->controller_capabilities, names);
	if (csi_info_supports(info, CSI_CREATE_GROUP_SNAPSHOT))
		strv_append(&present, "CREATE_DELETE_GET_VOLUME_GROUP_SNAPSHOT");
	return present;
}

char **csi_node_capability_names(const struct csi_info *info)
{
	static const char *const names[] = {"STAGE_UNSTAGE_VOLUME",
					    "GET_VOLUME_STATS",
					    "EXPAND_VOLUME",
					    "VOLUME_CONDITION",
					    "SINGLE_NODE_MULTI_WRITER",
					    "VOLUME_MOUNT_GROUP",
					    NULL};
	return capability_names(info->node_capabilities, names);
}

static bool has_segment(GHashTable *segments, const char *key, const char *value)
{
	GHashTableIter iter;
	hash_iter_start(segments, &iter);
	for (void *own_key, *own_value;
	     segments && g_hash_table_iter_next(&iter, &own_key, &own_value);)
		if (g_ascii_strcasecmp(own_key, key) == 0 && g_str_equal(own_value, value))
			return true;
	return false;
}

static bool has_segments(GHashTable *segments, GHashTable *wanted)
{
	GHashTableIter iter;
	g_hash_table_iter_init(&iter, wanted);
	for (void *key, *value; g_hash_table_iter_next(&iter, &key, &value);)
		if (!has_segment(segments, key, value))
			return false;
	return true;
}

bool csi_topology_reaches(GHashTable *node, const GPtrArray *accessible)
{
	ARRAY_FOR_EACH(GHashTable, entry, accessible)
		if (has_segments(node, entry))
			return true;
	return schema_list_length(accessible) == 0;
}

/* Whether the place has one of the segments' keys, with their value or else with another. */
static bool names_node(GHashTable *place, GHashTable *segments, bool same)
{
	g_autofree const char **keys = strmap_keys(place), **own_keys = strmap_keys(segments);
	STRV_FOR_EACH(key, keys)
		STRV_FOR_EACH(own_key, own_keys)
			if (g_ascii_strcasecmp(key, own_key) == 0 &&
			    text_equal(strmap_get(place, key), strmap_get(segments, own_key)) ==
				    same)
				return true;
	return false;
}

static bool all_name_node(const GPtrArray *topology, GHashTable *segments, bool same)
{
	ARRAY_FOR_EACH(GHashTable, place, topology)
		if (!names_node(place, segments, same))
			return false;
	return schema_list_length(topology) > 0;
}

bool csi_topology_is_confined(const GPtrArray *topology, GHashTable *segment)
{
	return all_name_node(topology, segment, true);
}

bool csi_topology_excludes(const GPtrArray *topology, GHashTable *segment)
{
	return all_name_node(topology, segment, false);
}
