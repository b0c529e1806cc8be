/* Requests: what each needs, and its protobuf form. */
#include "base/error.h"
#include "base/strmap.h"
#include "base/text.h"
#include "csi/codec.h"

struct encoder {
	const struct csi_request *request;
	const struct csi_info *info;
	struct wire *wire;
};

/* These two expect the encoder in `e`. */
#define NEW(type) wire_message(e->wire, &csi__##type##__descriptor)
#define SET_MAP(message, field)                                                                    \
	((message)->field = wire_pairs(e->wire, e->request->field, &(message)->n_##field))

enum csi_access_mode csi_request_mode(const struct csi_request *request,
				      const struct csi_info *info)
{
	enum csi_access_mode mode = request->access.mode;
	if (mode != CSI_ACCESS_SINGLE_NODE_SINGLE_WRITER &&
	    mode != CSI_ACCESS_SINGLE_NODE_MULTI_WRITER)
		return mode;

	bool understood =
		csi_method_is_controller(request->method)
			? csi_controller_can(info, CSI_CONTROLLER_CAN_SINGLE_NODE_MULTI_WRITER)
			: csi_node_can(info, CSI_NODE_CAN_SINGLE_NODE_MULTI_WRITER);
	return understood ? mode : CSI_ACCESS_SINGLE_NODE_WRITER;
}

static Csi__MountVolume *encode_mount(const struct encoder *e)
{
	const struct csi_request *request = e->request;
	Csi__MountVolume *mount = NEW(mount_volume);
	mount->fs_type = wire_text(e->wire, request->access.fs_type);
	mount->n_mount_flags = strv_length(request->access.mount_flags);
	mount->mount_flags = (char **)request->access.mount_flags;
	bool mounts = request->method == CSI_NODE_STAGE_VOLUME ||
		      request->method == CSI_NODE_PUBLISH_VOLUME;
	if (mounts && csi_node_can(e->info, CSI_NODE_CAN_MOUNT_GROUP))
		mount->volume_mount_group = wire_text(e->wire, request->access.mount_group);
	return mount;
}

/* NULL if the request gives no access mode, which only some methods allow. */
static Csi__VolumeCapability *encode_capability(const struct encoder *e)
{
	if (e->request->access.mode == CSI_ACCESS_UNKNOWN)
		return NULL;

	Csi__VolumeCapability *capability = NEW(volume_capability);
	capability->access_mode = NEW(access_mode);
	capability->access_mode->mode = (int32_t)csi_request_mode(e->request, e->info);
	if (e->request->access.block)
		capability->block = NEW(empty);
	else
		capability->mount = encode_mount(e);
	return capability;
}

static Csi__VolumeCapability **encode_capabilities(const struct encoder *e, size_t *count)
{
	Csi__VolumeCapability *capability = encode_capability(e);
	return capability ? wire_list_of(e->wire, capability, count) : NULL;
}

static Csi__CapacityRange *encode_range(const struct encoder *e)
{
	if (e->request->required_bytes == 0 && e->request->limit_bytes == 0)
		return NULL;

	Csi__CapacityRange *range = NEW(capacity_range);
	range->required_bytes = e->request->required_bytes;
	range->limit_bytes = e->request->limit_bytes;
	return range;
}

static Csi__ContentSource *encode_source(const struct encoder *e)
{
	bool snapshot = !text_is_empty(e->request->source_snapshot_id);
	if (!snapshot && text_is_empty(e->request->source_volume_id))
		return NULL;

	Csi__ContentSource *source = NEW(content_source);
	Csi__SourceId *id = NEW(source_id);
	id->id = wire_text(e->wire, snapshot ? e->request->source_snapshot_id
					     : e->request->source_volume_id);
	*(snapshot ? &source->snapshot : &source->volume) = id;
	return source;
}

static Csi__Topology **encode_topologies(const struct encoder *e, const GPtrArray *list,
					 size_t *count)
{
	*count = schema_list_length(list);
	Csi__Topology **topologies = wire_list(e->wire, *count);
	for (size_t i = 0; i < *count; i++)
		topologies[i] = wire_topology(e->wire, list->pdata[i]);
	return topologies;
}

static Csi__TopologyRequirement *encode_requirement(const struct encoder *e)
{
	if (!csi_plugin_has(e->info, CSI_PLUGIN_ACCESSIBILITY_CONSTRAINTS))
		return NULL;

	Csi__TopologyRequirement *needs = NEW(topology_requirement);
	needs->requisite =
		encode_topologies(e, e->request->requisite_topology, &needs->n_requisite);
	needs->preferred =
		encode_topologies(e, e->request->preferred_topology, &needs->n_preferred);
	return needs->n_requisite + needs->n_preferred > 0 ? needs : NULL;
}

static char *encode_volume_id(const struct encoder *e)
{
	return wire_text(e->wire, e->request->volume_id);
}

static char *encode_staging_path(const struct encoder *e)
{
	return wire_text(e->wire, csi_node_can(e->info, CSI_NODE_CAN_STAGE)
					  ? e->request->staging_path
					  : NULL);
}

static void *encode_empty(const struct encoder *e)
{
	return NEW(empty);
}

static void *encode_create(const struct encoder *e)
{
	Csi__CreateVolumeRequest *m = NEW(create_volume_request);
	m->name = wire_text(e->wire, e->request->name);
	m->capacity_range = encode_range(e);
	m->volume_capabilities = encode_capabilities(e, &m->n_volume_capabilities);
	m->volume_content_source = encode_source(e);
	m->accessibility_requirements = encode_requirement(e);
	SET_MAP(m, parameters);
	SET_MAP(m, mutable_parameters);
	SET_MAP(m, secrets);
	return m;
}

static void *encode_id(const struct encoder *e)
{
	enum csi_method method = e->request->method;
	Csi__IdRequest *m = NEW(id_request);
	m->id = wire_text(e->wire, method == CSI_DELETE_SNAPSHOT ? e->request->snapshot_id
								 : e->request->volume_id);
	if (method != CSI_CONTROLLER_GET_VOLUME)
		SET_MAP(m, secrets);
	return m;
}

static void *encode_attach(const struct encoder *e)
{
	Csi__AttachRequest *m = NEW(attach_request);
	m->volume_id = encode_volume_id(e);
	m->node_id = wire_text(e->wire, e->request->node_id);
	m->volume_capability = encode_capability(e);
	m->readonly = e->request->read_only &&
		      csi_controller_can(e->info, CSI_CONTROLLER_CAN_PUBLISH_READONLY);
	SET_MAP(m, volume_context);
	SET_MAP(m, secrets);
	return m;
}

static void *encode_detach(const struct encoder *e)
{
	Csi__DetachRequest *m = NEW(detach_request);
	m->volume_id = encode_volume_id(e);
	m->node_id = wire_text(e->wire, e->request->node_id);
	SET_MAP(m, secrets);
	return m;
}

static void *encode_validate(const struct encoder *e)
{
	Csi__ValidateRequest *m = NEW(validate_request);
	m->volume_id = encode_volume_id(e);
	m->volume_capabilities = encode_capabilities(e, &m->n_volume_capabilities);
	SET_MAP(m, volume_context);
	SET_MAP(m, parameters);
	SET_MAP(m, secrets);
	if (csi_controller_can(e->info, CSI_CONTROLLER_CAN_MODIFY))
		SET_MAP(m, mutable_parameters);
	return m;
}

static void *encode_list_volumes(const struct encoder *e)
{
	Csi__ListVolumesRequest *m = NEW(list_volumes_request);
	m->max_entries = e->request->max_entries;
	m->starting_token = wire_text(e->wire, e->request->starting_token);
	return m;
}

static void *encode_get_capacity(const struct encoder *e)
{
	Csi__GetCapacityRequest *m = NEW(get_capacity_request);
	m->volume_capabilities = encode_capabilities(e, &m->n_volume_capabilities);
	SET_MAP(m, parameters);
	if (strmap_size(e->request->topology) > 0 &&
	    csi_plugin_has(e->info, CSI_PLUGIN_ACCESSIBILITY_CONSTRAINTS))
		m->accessible_topology = wire_topology(e->wire, e->request->topology);
	return m;
}

static void *encode_controller_expand(const struct encoder *e)
{
	Csi__ControllerExpandRequest *m = NEW(controller_expand_request);
	m->volume_id = encode_volume_id(e);
	m->capacity_range = encode_range(e);
	m->volume_capability = encode_capability(e);
	SET_MAP(m, secrets);
	return m;
}

static void *encode_modify(const struct encoder *e)
{
	Csi__ModifyRequest *m = NEW(modify_request);
	m->volume_id = encode_volume_id(e);
	SET_MAP(m, mutable_parameters);
	SET_MAP(m, secrets);
	return m;
}

static void *encode_create_snapshot(const struct encoder *e)
{
	Csi__CreateSnapshotRequest *m = NEW(create_snapshot_request);
	m->source_volume_id = encode_volume_id(e);
	m->name = wire_text(e->wire, e->request->name);
	SET_MAP(m, parameters);
	SET_MAP(m, secrets);
	return m;
}

static void *encode_list_snapshots(const struct encoder *e)
{
	Csi__ListSnapshotsRequest *m = NEW(list_snapshots_request);
	m->max_entries = e->request->max_entries;
	m->starting_token = wire_text(e->wire, e->request->starting_token);
	m->source_volume_id = encode_volume_id(e);
	m->snapshot_id = wire_text(e->wire, e->request->snapshot_id);
	SET_MAP(m, secrets);
	return m;
}

static void *encode_create_group(const struct encoder *e)
{
	Csi__CreateGroupRequest *m = NEW(create_group_request);
	m->name = wire_text(e->wire, e->request->name);
	m->n_source_volume_ids = strv_length(e->request->member_ids);
	m->source_volume_ids = (char **)e->request->member_ids;
	SET_MAP(m, parameters);
	SET_MAP(m, secrets);
	return m;
}

static void *encode_group(const struct encoder *e)
{
	Csi__GroupRequest *m = NEW(group_request);
	m->id = wire_text(e->wire, e->request->snapshot_id);
	m->n_snapshot_ids = strv_length(e->request->member_ids);
	m->snapshot_ids = (char **)e->request->member_ids;
	SET_MAP(m, secrets);
	return m;
}

static void *encode_stage(const struct encoder *e)
{
	Csi__StageRequest *m = NEW(stage_request);
	m->volume_id = encode_volume_id(e);
	m->staging_target_path = encode_staging_path(e);
	m->volume_capability = encode_capability(e);
	SET_MAP(m, publish_context);
	SET_MAP(m, volume_context);
	SET_MAP(m, secrets);
	return m;
}

static void *encode_publish(const struct encoder *e)
{
	Csi__PublishRequest *m = NEW(publish_request);
	m->volume_id = encode_volume_id(e);
	m->staging_target_path = encode_staging_path(e);
	m->target_path = wire_text(e->wire, e->request->target_path);
	m->volume_capability = encode_capability(e);
	m->readonly = e->request->read_only;
	SET_MAP(m, publish_context);
	SET_MAP(m, volume_context);
	SET_MAP(m, secrets);
	return m;
}

static void *encode_undo(const struct encoder *e)
{
	bool unstage = e->request->method == CSI_NODE_UNSTAGE_VOLUME;
	Csi__PathRequest *m = NEW(path_request);
	m->volume_id = encode_volume_id(e);
	m->path = wire_text(e->wire, unstage ? e->request->staging_path : e->request->target_path);
	return m;
}

static void *encode_stats(const struct encoder *e)
{
	Csi__StatsRequest *m = NEW(stats_request);
	m->volume_id = encode_volume_id(e);
	m->volume_path = wire_text(e->wire, e->request->target_path);
	m->staging_target_path = encode_staging_path(e);
	return m;
}

static void *encode_node_expand(const struct encoder *e)
{
	Csi__NodeExpandRequest *m = NEW(node_expand_request);
	m->volume_id = encode_volume_id(e);
	m->volume_path = wire_text(e->wire, e->request->target_path);
	m->staging_target_path = encode_staging_path(e);
	m->capacity_range = encode_range(e);
	m->volume_capability = encode_capability(e);
	SET_MAP(m, secrets);
	return m;
}

enum need {
	NEED_VOLUME = 1 << 0,
	NEED_SNAPSHOT = 1 << 1,
	NEED_NAME = 1 << 2,
	NEED_MODE = 1 << 3,
	NEED_NODE = 1 << 4,
	NEED_STAGING = 1 << 5,
	NEED_TARGET = 1 << 6,
	NEED_SIZE = 1 << 7,
	NEED_MEMBERS = 1 << 8,
};

static const struct {
	void *(*encode)(const struct encoder *e);
	unsigned int needs;
} forms[CSI_METHOD_COUNT] = {
	[CSI_GET_PLUGIN_INFO] = {encode_empty},
	[CSI_GET_PLUGIN_CAPABILITIES] = {encode_empty},
	[CSI_PROBE] = {encode_empty},
	[CSI_CONTROLLER_GET_CAPABILITIES] = {encode_empty},
	[CSI_CREATE_VOLUME] = {encode_create, NEED_NAME | NEED_MODE},
	[CSI_DELETE_VOLUME] = {encode_id, NEED_VOLUME},
	[CSI_CONTROLLER_PUBLISH_VOLUME] = {encode_attach, NEED_VOLUME | NEED_NODE | NEED_MODE},
	[CSI_CONTROLLER_UNPUBLISH_VOLUME] = {encode_detach, NEED_VOLUME | NEED_NODE},
	[CSI_VALIDATE_VOLUME_CAPABILITIES] = {encode_validate, NEED_VOLUME | NEED_MODE},
	[CSI_LIST_VOLUMES] = {encode_list_volumes},
	[CSI_CONTROLLER_GET_VOLUME] = {encode_id, NEED_VOLUME},
	[CSI_GET_CAPACITY] = {encode_get_capacity},
	[CSI_CONTROLLER_EXPAND_VOLUME] = {encode_controller_expand, NEED_VOLUME | NEED_SIZE},
	[CSI_CONTROLLER_MODIFY_VOLUME] = {encode_modify, NEED_VOLUME},
	[CSI_CREATE_SNAPSHOT] = {encode_create_snapshot, NEED_VOLUME | NEED_NAME},
	[CSI_DELETE_SNAPSHOT] = {encode_id, NEED_SNAPSHOT},
	[CSI_LIST_SNAPSHOTS] = {encode_list_snapshots},
	[CSI_NODE_GET_CAPABILITIES] = {encode_empty},
	[CSI_NODE_GET_INFO] = {encode_empty},
	[CSI_NODE_STAGE_VOLUME] = {encode_stage, NEED_VOLUME | NEED_STAGING | NEED_MODE},
	[CSI_NODE_UNSTAGE_VOLUME] = {encode_undo, NEED_VOLUME | NEED_STAGING},
	[CSI_NODE_PUBLISH_VOLUME] = {encode_publish,
				     NEED_VOLUME | NEED_STAGING | NEED_TARGET | NEED_MODE},
	[CSI_NODE_UNPUBLISH_VOLUME] = {encode_undo, NEED_VOLUME | NEED_TARGET},
	[CSI_NODE_GET_VOLUME_STATS] = {encode_stats, NEED_VOLUME | NEED_TARGET},
	[CSI_NODE_EXPAND_VOLUME] = {encode_node_expand, NEED_VOLUME | NEED_TARGET},
	[CSI_GROUP_GET_CAPABILITIES] = {encode_empty},
	[CSI_CREATE_GROUP_SNAPSHOT] = {encode_create_group, NEED_NAME | NEED_MEMBERS},
	[CSI_DELETE_GROUP_SNAPSHOT] = {encode_group, NEED_SNAPSHOT},
	[CSI_GET_GROUP_SNAPSHOT] = {encode_group, NEED_SNAPSHOT},
};

static const char *missing_field(const struct csi_request *request, const struct csi_info *info)
{
	const struct {
		enum need need;
		bool missing;
		const char *name;
	} fields[] = {
		{NEED_VOLUME, text_is_empty(request->volume_id), "a volume ID"},
		{NEED_SNAPSHOT, text_is_empty(request->snapshot_id), "a snapshot ID"},
		{NEED_NAME, text_is_empty(request->name), "a name"},
		{NEED_MODE, request->access.mode == CSI_ACCESS_UNKNOWN, "an access mode"},
		{NEED_NODE, text_is_empty(request->node_id),
		 "a node ID, which the node plugin has not given"},
		{NEED_STAGING,
		 text_is_empty(request->staging_path) && !request->ephemeral &&
			 csi_node_can(info, CSI_NODE_CAN_STAGE),
		 "a staging path"},
		{NEED_TARGET, text_is_empty(request->target_path), "a target path"},
		{NEED_SIZE, request->required_bytes == 0 && request->limit_bytes == 0, "a size"},
		{NEED_MEMBERS, strv_length(request->member_ids) == 0, "the IDs of volumes"},
	};
	for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
		if (fields[i].missing && (forms[request->method].needs & fields[i].need))
			return fields[i].name;
	return NULL;
}

/* A plugin ignores the fields that it does not know, and would make an empty volume in silence. */
static const char *unsupported_in_create(const struct csi_request *request,
					 const struct csi_info *info)
{
	if (!text_is_empty(request->source_snapshot_id) &&
	    !csi_controller_can(info, CSI_CONTROLLER_CAN_SNAPSHOT))
		return "restoring snapshots";
	if (!text_is_empty(request->source_volume_id) &&
	    !csi_controller_can(info, CSI_CONTROLLER_CAN_CLONE))
		return "cloning volumes";
	if (strmap_size(request->mutable_parameters) > 0 &&
	    !csi_controller_can(info, CSI_CONTROLLER_CAN_MODIFY))
		return "mutable parameters";
	return NULL;
}

bool csi_request_check(const struct csi_request *request, const struct csi_info *info,
		       GError **error)
{
	if (!csi_info_supports(info, request->method))
		return error_set(error, ERROR_UNSUPPORTED, "the plugin does not offer this call");

	const char *feature =
		request->method == CSI_CREATE_VOLUME ? unsupported_in_create(request, info) : NULL;
	if (feature)
		return error_set(error, ERROR_UNSUPPORTED, "the plugin does not support %s",
				 feature);

	const char *field = missing_field(request, info);
	return !field || error_set(error, ERROR_INVALID, "the call needs %s", field);
}

const ProtobufCMessage *csi_request_encode(const struct csi_request *request,
					   const struct csi_info *info, struct wire *wire)
{
	return forms[request->method].encode(&(struct encoder){request, info, wire});
}
