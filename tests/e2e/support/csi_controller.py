"""The Controller service of the strict CSI driver."""

from support.csi import ControllerCapability
from support.csi_backend import DEFAULT_CAPACITY_BYTES
from support.script import Status


def page(request, entries, page_size):
    if not (request.starting_token or "0").isdigit():
        raise Status("ABORTED", "the token is not valid")
    start = int(request.starting_token or 0)
    end = start + min(request.max_entries or page_size, page_size)
    return {"entries": entries[start:end], "next_token": str(end) if end < len(entries) else ""}


def describe_volume(volume):
    return {"volume_id": volume.handle, "capacity_bytes": volume.capacity_bytes,
            "volume_context": volume.context, "content_source": volume.source,
            "accessible_topology": [{"segments": segments} for segments in volume.topology]}


def volume_entry(volume):
    condition = {"abnormal": bool(volume.condition), "message": volume.condition}
    return {"volume": describe_volume(volume),
            "status": {"published_node_ids": list(volume.attached), "volume_condition": condition}}


def snapshot_entry(snapshot):
    return {"snapshot": {
        "snapshot_id": snapshot.handle, "source_volume_id": snapshot.source,
        "size_bytes": snapshot.size_bytes, "creation_time": {"seconds": snapshot.created_s},
        "ready_to_use": snapshot.polls_until_ready <= 0}}


def named(objects, name):
    return next((each for each in objects.values() if each.name == name), None)


class ControllerService:
    def ControllerGetCapabilities(self, request, call):
        return {"capabilities": [{"rpc": {"type": ControllerCapability[name]}}
                                 for name in sorted(self.controller_capabilities)]}

    def CreateVolume(self, request, call):
        """The parameter backing=ext4 gives the volume a filesystem on a device of its own."""
        self.require(call, request.name and request.volume_capabilities, "no name or capability")
        self.require(call, self.topology or not request.HasField("accessibility_requirements"),
                     "a topology, which was not advertised")
        self.require(call, not request.mutable_parameters
                     or "MODIFY_VOLUME" in self.controller_capabilities,
                     "mutable parameters, which were not advertised")
        self.require(call, not any(key.endswith(("secret-name", "secret-namespace", "/fstype"))
                                   for key in request.parameters if key.startswith("csi.storage")),
                     "parameters that are meant for the provisioner")
        volume = named(self.backend.volumes, request.name) or self._provision(request, call)
        if (volume.parameters != dict(request.parameters)
                or volume.capacity_bytes < request.capacity_range.required_bytes):
            raise Status("ALREADY_EXISTS", f"{request.name} exists and is different")
        return {"volume": describe_volume(volume)}

    def _provision(self, request, call):
        wanted = request.capacity_range
        content, least_bytes = self._content(request.volume_content_source, call)
        size = wanted.required_bytes or wanted.limit_bytes or least_bytes or DEFAULT_CAPACITY_BYTES
        if size < least_bytes or size > self.backend.capacity_bytes:
            raise Status("OUT_OF_RANGE", f"a volume cannot have {size} bytes")
        volume = self.backend.add_volume(
            name=request.name, capacity_bytes=size,
            block=request.volume_capabilities[0].HasField("block"),
            ext4=request.parameters.get("backing") == "ext4")
        volume.context = {"made-as": request.name}
        volume.parameters = dict(request.parameters)
        volume.mutable_parameters = dict(request.mutable_parameters)
        if self.topology:
            places = [*request.accessibility_requirements.preferred,
                      *request.accessibility_requirements.requisite]
            volume.topology = [dict(places[0].segments) if places else self.topology]
        if content:
            volume.source = request.volume_content_source
            volume.fill_from(content)
        return volume

    def _content(self, source, call):
        if source.HasField("snapshot"):
            snapshot = self.backend.snapshot(source.snapshot.snapshot_id)
            self.require(call, snapshot.polls_until_ready <= 0, "a snapshot that is not ready")
            return snapshot.path, snapshot.size_bytes
        if source.HasField("volume"):
            self.require(call, "CLONE_VOLUME" in self.controller_capabilities,
                         "a volume to clone, which was not advertised")
            volume = self.backend.volume(source.volume.volume_id)
            return volume.path, volume.capacity_bytes
        return None, 0

    def DeleteVolume(self, request, call):
        self.backend.remove_volume(request.volume_id)

    def ControllerPublishVolume(self, request, call):
        volume = self.volume_for(call)
        self.require(call, request.node_id in self.backend.nodes, "an unknown node ID")
        self.require(call, "PUBLISH_READONLY" in self.controller_capabilities
                     or not request.readonly, "readonly, which was not advertised")
        others = sum(request.node_id in other.attached for other in self.backend.volumes.values()
                     if other is not volume)
        if 0 < self.backend.nodes[request.node_id] <= others and not call.late:
            self.breach(f"{call} exceeds the limit of {request.node_id}")
            raise Status("RESOURCE_EXHAUSTED", "the node has no free slot")
        context = {"device": f"{volume.path.name}@{request.node_id}"}
        volume.attached[request.node_id] = context
        return {"publish_context": context}

    def ControllerUnpublishVolume(self, request, call):
        self.require(call, request.node_id in self.backend.nodes, "an empty or unknown node ID")
        if volume := self.backend.volumes.get(request.volume_id):
            self.require_unmounted(call, volume, request.node_id, staging=True)
            volume.attached.pop(request.node_id, None)

    def ValidateVolumeCapabilities(self, request, call):
        volume = self.backend.volume(request.volume_id)
        if any(each.HasField("block") != volume.block for each in request.volume_capabilities):
            return {"message": "the volume has another access type"}
        return {"confirmed": {
            "volume_capabilities": request.volume_capabilities,
            "volume_context": dict(request.volume_context), "parameters": dict(request.parameters),
            "mutable_parameters": dict(request.mutable_parameters)}}

    def ListVolumes(self, request, call):
        return page(request, list(map(volume_entry, self.backend.volumes.values())), self.page_size)

    def ControllerGetVolume(self, request, call):
        return volume_entry(self.backend.volume(request.volume_id))

    def GetCapacity(self, request, call):
        used_bytes = sum(volume.capacity_bytes for volume in self.backend.volumes.values())
        return {"available_capacity": self.backend.capacity_bytes - used_bytes}

    def ControllerModifyVolume(self, request, call):
        self.backend.volume(request.volume_id).mutable_parameters.update(request.mutable_parameters)

    def ControllerExpandVolume(self, request, call):
        volume = self.backend.volume(request.volume_id)
        if request.capacity_range.required_bytes > self.backend.capacity_bytes:
            raise Status("OUT_OF_RANGE", "the backend is not that large")
        volume.grow(request.capacity_range.required_bytes)
        return {"capacity_bytes": volume.capacity_bytes,
                "node_expansion_required": "EXPAND_VOLUME" in self.node_capabilities}

    def CreateSnapshot(self, request, call):
        if snapshot := named(self.backend.snapshots, request.name):
            snapshot.polls_until_ready -= 1
        else:
            source = self.backend.volume(request.source_volume_id)
            snapshot = self.backend.add_snapshot(request.name, source)
        if snapshot.source != request.source_volume_id:
            raise Status("ALREADY_EXISTS", f"{request.name} is a snapshot of another volume")
        return snapshot_entry(snapshot)

    def DeleteSnapshot(self, request, call):
        self.backend.remove_snapshot(request.snapshot_id)

    def GetSnapshot(self, request, call):
        return snapshot_entry(self.backend.snapshot(request.snapshot_id))

    def ListSnapshots(self, request, call):
        entries = [snapshot_entry(snapshot) for snapshot in self.backend.snapshots.values()
                   if request.snapshot_id in ("", snapshot.handle)
                   and request.source_volume_id in ("", snapshot.source)]
        return page(request, entries, self.page_size)
