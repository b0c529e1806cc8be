"""CSI v1 on the wire."""

from enum import IntEnum

from support.messages import define
from support.server import Method

pb = define("csi.v1", """
    Empty:
    Flag: 1 value bool
    Number: 1 value int64
    Timestamp: 1 seconds int64, 2 nanos int32
    Type: 1 type int32
    PluginCapability: 1 service Type oneof:kind, 2 volume_expansion Type oneof:kind
    ServiceCapability: 1 rpc Type
    AccessMode: 1 mode int32
    MountVolume: 1 fs_type string, 2 mount_flags []string, 3 volume_mount_group string
    VolumeCapability: 1 block Empty oneof:access, 2 mount MountVolume oneof:access,
        3 access_mode AccessMode
    CapacityRange: 1 required_bytes int64, 2 limit_bytes int64
    Topology: 1 segments map
    TopologyRequirement: 1 requisite []Topology, 2 preferred []Topology
    SnapshotSource: 1 snapshot_id string
    VolumeSource: 1 volume_id string
    ContentSource: 1 snapshot SnapshotSource oneof:kind, 2 volume VolumeSource oneof:kind
    Volume: 1 capacity_bytes int64, 2 volume_id string, 3 volume_context map,
        4 content_source ContentSource, 5 accessible_topology []Topology
    VolumeCondition: 1 abnormal bool, 2 message string
    VolumeStatus: 1 published_node_ids []string, 2 volume_condition VolumeCondition
    VolumeEntry: 1 volume Volume, 2 status VolumeStatus
    VolumeUsage: 1 available int64, 2 total int64, 3 used int64, 4 unit int32
    Confirmed: 1 volume_context map, 2 volume_capabilities []VolumeCapability, 3 parameters map,
        4 mutable_parameters map
    Snapshot: 1 size_bytes int64, 2 snapshot_id string, 3 source_volume_id string,
        4 creation_time Timestamp, 5 ready_to_use bool, 6 group_snapshot_id string
    SnapshotEntry: 1 snapshot Snapshot

    GetPluginInfoResponse: 1 name string, 2 vendor_version string, 3 manifest map
    GetPluginCapabilitiesResponse: 1 capabilities []PluginCapability
    ProbeResponse: 1 ready Flag

    ControllerGetCapabilitiesResponse: 1 capabilities []ServiceCapability
    CreateVolumeRequest: 1 name string, 2 capacity_range CapacityRange,
        3 volume_capabilities []VolumeCapability, 4 parameters map, 5 secrets map,
        6 volume_content_source ContentSource, 7 accessibility_requirements TopologyRequirement,
        8 mutable_parameters map
    CreateVolumeResponse: 1 volume Volume
    DeleteVolumeRequest: 1 volume_id string, 2 secrets map
    ControllerPublishVolumeRequest: 1 volume_id string, 2 node_id string,
        3 volume_capability VolumeCapability, 4 readonly bool, 5 secrets map, 6 volume_context map
    ControllerPublishVolumeResponse: 1 publish_context map
    ControllerUnpublishVolumeRequest: 1 volume_id string, 2 node_id string, 3 secrets map
    ValidateVolumeCapabilitiesRequest: 1 volume_id string, 2 volume_context map,
        3 volume_capabilities []VolumeCapability, 4 parameters map, 5 secrets map,
        6 mutable_parameters map
    ValidateVolumeCapabilitiesResponse: 1 confirmed Confirmed, 2 message string
    ListVolumesRequest: 1 max_entries int32, 2 starting_token string
    ListVolumesResponse: 1 entries []VolumeEntry, 2 next_token string
    ControllerGetVolumeRequest: 1 volume_id string
    ControllerGetVolumeResponse: 1 volume Volume, 2 status VolumeStatus
    ControllerModifyVolumeRequest: 1 volume_id string, 2 secrets map, 3 mutable_parameters map
    ControllerExpandVolumeRequest: 1 volume_id string, 2 capacity_range CapacityRange,
        3 secrets map, 4 volume_capability VolumeCapability
    ControllerExpandVolumeResponse: 1 capacity_bytes int64, 2 node_expansion_required bool
    GetCapacityRequest: 1 volume_capabilities []VolumeCapability, 2 parameters map,
        3 accessible_topology Topology
    GetCapacityResponse: 1 available_capacity int64, 2 maximum_volume_size Number,
        3 minimum_volume_size Number
    CreateSnapshotRequest: 1 source_volume_id string, 2 name string, 3 secrets map,
        4 parameters map
    CreateSnapshotResponse: 1 snapshot Snapshot
    DeleteSnapshotRequest: 1 snapshot_id string, 2 secrets map
    ListSnapshotsRequest: 1 max_entries int32, 2 starting_token string, 3 source_volume_id string,
        4 snapshot_id string, 5 secrets map
    ListSnapshotsResponse: 1 entries []SnapshotEntry, 2 next_token string
    GetSnapshotRequest: 1 snapshot_id string, 2 secrets map
    GetSnapshotResponse: 1 snapshot Snapshot

    NodeGetCapabilitiesResponse: 1 capabilities []ServiceCapability
    NodeGetInfoResponse: 1 node_id string, 2 max_volumes_per_node int64,
        3 accessible_topology Topology
    NodeStageVolumeRequest: 1 volume_id string, 2 publish_context map,
        3 staging_target_path string, 4 volume_capability VolumeCapability, 5 secrets map,
        6 volume_context map
    NodeUnstageVolumeRequest: 1 volume_id string, 2 staging_target_path string
    NodePublishVolumeRequest: 1 volume_id string, 2 publish_context map,
        3 staging_target_path string, 4 target_path string, 5 volume_capability VolumeCapability,
        6 readonly bool, 7 secrets map, 8 volume_context map
    NodeUnpublishVolumeRequest: 1 volume_id string, 2 target_path string
    NodeGetVolumeStatsRequest: 1 volume_id string, 2 volume_path string,
        3 staging_target_path string
    NodeGetVolumeStatsResponse: 1 usage []VolumeUsage, 2 volume_condition VolumeCondition
    NodeExpandVolumeRequest: 1 volume_id string, 2 volume_path string,
        3 capacity_range CapacityRange, 4 staging_target_path string,
        5 volume_capability VolumeCapability, 6 secrets map
    NodeExpandVolumeResponse: 1 capacity_bytes int64
""")

# Each service's methods, with the capability that a caller must have seen first.
SERVICES = {
    "Identity": {"GetPluginInfo": None, "GetPluginCapabilities": None, "Probe": None},
    "Controller": {
        "ControllerGetCapabilities": None,
        "ValidateVolumeCapabilities": None,
        "CreateVolume": "CREATE_DELETE_VOLUME",
        "DeleteVolume": "CREATE_DELETE_VOLUME",
        "ControllerPublishVolume": "PUBLISH_UNPUBLISH_VOLUME",
        "ControllerUnpublishVolume": "PUBLISH_UNPUBLISH_VOLUME",
        "ListVolumes": "LIST_VOLUMES",
        "GetCapacity": "GET_CAPACITY",
        "CreateSnapshot": "CREATE_DELETE_SNAPSHOT",
        "DeleteSnapshot": "CREATE_DELETE_SNAPSHOT",
        "ListSnapshots": "LIST_SNAPSHOTS",
        "GetSnapshot": "GET_SNAPSHOT",
        "ControllerExpandVolume": "EXPAND_VOLUME",
        "ControllerGetVolume": "GET_VOLUME",
        "ControllerModifyVolume": "MODIFY_VOLUME",
    },
    "Node": {
        "NodeGetCapabilities": None,
        "NodeGetInfo": None,
        "NodePublishVolume": None,
        "NodeUnpublishVolume": None,
        "NodeStageVolume": "STAGE_UNSTAGE_VOLUME",
        "NodeUnstageVolume": "STAGE_UNSTAGE_VOLUME",
        "NodeGetVolumeStats": "GET_VOLUME_STATS",
        "NodeExpandVolume": "EXPAND_VOLUME",
    },
}

METHODS = {
    f"/csi.v1.{service}/{name}": Method(getattr(pb, f"{name}Request", pb.Empty),
                                        getattr(pb, f"{name}Response", pb.Empty))
    for service, names in SERVICES.items() for name in names}

# These are numbered from 1, in this order.
Mode = IntEnum("Mode", """
    SINGLE_NODE_WRITER SINGLE_NODE_READER_ONLY MULTI_NODE_READER_ONLY MULTI_NODE_SINGLE_WRITER
    MULTI_NODE_MULTI_WRITER SINGLE_NODE_SINGLE_WRITER SINGLE_NODE_MULTI_WRITER""")
PluginService = IntEnum("PluginService", "CONTROLLER_SERVICE VOLUME_ACCESSIBILITY_CONSTRAINTS")
Expansion = IntEnum("Expansion", "ONLINE OFFLINE")
Unit = IntEnum("Unit", "BYTES INODES")
ControllerCapability = IntEnum("ControllerCapability", """
    CREATE_DELETE_VOLUME PUBLISH_UNPUBLISH_VOLUME LIST_VOLUMES GET_CAPACITY CREATE_DELETE_SNAPSHOT
    LIST_SNAPSHOTS CLONE_VOLUME PUBLISH_READONLY EXPAND_VOLUME LIST_VOLUMES_PUBLISHED_NODES
    VOLUME_CONDITION GET_VOLUME SINGLE_NODE_MULTI_WRITER MODIFY_VOLUME GET_SNAPSHOT""")
NodeCapability = IntEnum("NodeCapability", """
    STAGE_UNSTAGE_VOLUME GET_VOLUME_STATS EXPAND_VOLUME VOLUME_CONDITION SINGLE_NODE_MULTI_WRITER
    VOLUME_MOUNT_GROUP""")


def capability(mode=Mode.SINGLE_NODE_WRITER, block=False, **mount):
    access = {"block": {}} if block else {"mount": mount}
    return pb.VolumeCapability(access_mode={"mode": mode}, **access)
