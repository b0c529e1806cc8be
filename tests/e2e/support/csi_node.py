"""The Node service of the strict CSI driver. Its mounts are real."""

import contextlib
import os
from pathlib import Path

from support import kernel
from support.csi import NodeCapability, Unit
from support.script import Status


def unmount(path):
    try:
        while kernel.is_mounted(path):
            kernel.unmount(path)
    except OSError as error:
        raise Status("INTERNAL", f"cannot unmount: {error}")


class NodeService:
    def NodeGetCapabilities(self, request, call):
        return {"capabilities": [{"rpc": {"type": NodeCapability[name]}}
                                 for name in sorted(self.node_capabilities)]}

    def NodeGetInfo(self, request, call):
        return {"node_id": self.node_id, "max_volumes_per_node": self.max_volumes,
                "accessible_topology": {"segments": self.topology} if self.topology else None}

    def _volume_to_mount(self, request, call):
        volume = self.volume_for(call)
        if call.late:
            return volume
        if self.attaches and self.node_id not in volume.attached:
            raise Status("FAILED_PRECONDITION", "the volume is not attached")
        self.require(call, dict(request.publish_context) == volume.attached.get(self.node_id, {}),
                     "another publish context than the attach gave")
        self.require(call, "VOLUME_MOUNT_GROUP" in self.node_capabilities
                     or not request.volume_capability.mount.volume_mount_group,
                     "a mount group, which was not advertised")
        return volume

    def NodeStageVolume(self, request, call):
        volume, path = self._volume_to_mount(request, call), request.staging_target_path
        if call.late:
            os.makedirs(path, exist_ok=True)
        self.require(call, volume.staged.get(self.node_id, path) == path, "a second staging path")
        if not kernel.is_mounted(path):
            self.require(call, os.path.isdir(path), "a staging directory that does not exist")
            if not volume.block:
                volume.mount(path)
        volume.staged[self.node_id] = path

    def NodeUnstageVolume(self, request, call):
        path = request.staging_target_path
        if volume := self.backend.volumes.get(request.volume_id):
            self.require(call, volume.staged.get(self.node_id, path) == path,
                         "another path than was staged")
            self.require_unmounted(call, volume, self.node_id, staging=False)
        unmount(path)
        if volume:
            volume.staged.pop(self.node_id, None)

    def NodePublishVolume(self, request, call):
        volume, target = self._volume_to_mount(request, call), request.target_path
        staging = "" if call.late else request.staging_target_path
        if self.stages and not call.late:
            if self.node_id not in volume.staged or not (volume.block or
                                                         kernel.is_mounted(staging)):
                raise Status("FAILED_PRECONDITION", "the volume is not staged")
            self.require(call, staging == volume.staged[self.node_id], "the wrong staging path")
        if not kernel.is_mounted(target):
            self._make_target(call, volume, Path(target))
            if self.stages and staging and not volume.block:
                kernel.bind(staging, target)
            else:
                volume.mount(target)
            if request.readonly and self.honours_read_only:
                kernel.mount("", target,
                             flags=kernel.MS_BIND | kernel.MS_REMOUNT | kernel.MS_RDONLY)
        volume.published[target] = self.node_id

    def _make_target(self, call, volume, target):
        if call.late:
            target.parent.mkdir(parents=True, exist_ok=True)
        self.require(call, target.parent.is_dir(), "a target whose parent does not exist")
        self.require(call, target in self.backend.made_targets or not target.exists(),
                     "a target that exists")
        self.backend.made_targets.add(target)
        if volume.block:
            target.touch()
        else:
            target.mkdir(exist_ok=True)

    def NodeUnpublishVolume(self, request, call):
        target = Path(request.target_path)
        unmount(target)
        with contextlib.suppress(FileNotFoundError):
            target.rmdir() if target.is_dir() else target.unlink()
        self.backend.made_targets.discard(target)
        if volume := self.backend.volumes.get(request.volume_id):
            volume.published.pop(request.target_path, None)

    def _mounted_volume(self, request):
        volume = self.backend.volume(request.volume_id)
        if request.volume_path not in [*volume.published, volume.staged.get(self.node_id)]:
            raise Status("NOT_FOUND", f"the volume is not at {request.volume_path}")
        return volume

    def NodeGetVolumeStats(self, request, call):
        volume = self._mounted_volume(request)
        sizes = [file.lstat().st_size for file in volume.path.rglob("*") if not file.is_dir()]
        return {
            "usage": [{"unit": unit, "total": total, "used": used, "available": total - used}
                      for unit, total, used in [(Unit.BYTES, volume.capacity_bytes, sum(sizes)),
                                                (Unit.INODES, 1 << 20, len(sizes))]],
            "volume_condition": {"abnormal": bool(volume.condition), "message": volume.condition}}

    def NodeExpandVolume(self, request, call):
        volume = self._mounted_volume(request)
        wanted_bytes = request.capacity_range.required_bytes
        self.require(call, "EXPAND_VOLUME" not in self.controller_capabilities
                     or wanted_bytes <= volume.capacity_bytes, "a size that the backend lacks")
        volume.grow(wanted_bytes)
        return {"capacity_bytes": volume.capacity_bytes}
