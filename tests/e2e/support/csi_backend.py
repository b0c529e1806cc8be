"""The storage behind strict CSI drivers. Several instances and nodes can share one backend."""

import itertools
import os
import shutil
import subprocess
import threading
import time
from dataclasses import dataclass, field

from support import kernel
from support.csi_referee import Referee
from support.script import Status

DEFAULT_CAPACITY_BYTES = 16 << 20


class Volume:
    """`path` is a directory, or an image for a block volume or one with an ext4 of its own."""

    def __init__(self, handle, path, name, capacity_bytes, block, ext4):
        self.handle, self.path, self.name = handle, path, name
        self.capacity_bytes, self.block, self.ext4 = capacity_bytes, block, ext4
        self.context = {}
        self.topology = []
        self.parameters = {}
        self.mutable_parameters = {}
        self.source = None
        self.condition = ""  # a message makes the volume abnormal
        self.attached = {}  # node ID to publish context
        self.staged = {}  # node ID to staging path
        self.published = {}  # target path to node ID
        self._loop = None
        if block or ext4:
            path.touch()
            os.truncate(path, capacity_bytes)
        else:
            path.mkdir()
        if ext4:
            subprocess.run(["mkfs.ext4", "-q", path], check=True)

    @property
    def device(self):
        self._loop = self._loop or kernel.LoopDevice(self.path)
        return self._loop.path

    def mount(self, target):
        """Puts the volume on target. A test can replace this, to serve it through FUSE, say."""
        if self.ext4:
            kernel.mount(self.device, target, "ext4")
        else:
            kernel.bind(self.device if self.block else self.path, target)

    def grow(self, capacity_bytes):
        self.capacity_bytes = max(self.capacity_bytes, capacity_bytes)
        if self.path.is_file():
            os.truncate(self.path, self.capacity_bytes)
        if self._loop:
            self._loop.grow()

    def fill_from(self, path):
        copy(path, self.path)
        self.grow(self.capacity_bytes)

    def close(self):
        if self._loop:
            self._loop.close()
            self._loop = None


@dataclass
class Snapshot:
    handle: str
    path: object
    name: str
    source: str
    size_bytes: int
    polls_until_ready: int
    created_s: int = field(default_factory=lambda: int(time.time()))


def copy(source, target):
    if source.is_dir():
        shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
    else:
        shutil.copyfile(source, target)


def remove(path):
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()


class Backend:
    def __init__(self, lab):
        self.directory = lab.directory("backend")
        self.lock = threading.RLock()
        self.volumes = {}
        self.snapshots = {}
        self.nodes = {}  # node ID to the most volumes that it can have attached, or 0
        self.made_targets = set()
        self.referee = Referee()
        self.capacity_bytes = 1 << 40
        self.snapshot_polls = 0  # how often a new snapshot is reported as not yet ready
        self._numbers = itertools.count(1)

    def add_volume(self, handle=None, name=None, capacity_bytes=DEFAULT_CAPACITY_BYTES,
                   block=False, ext4=False):
        """Also for tests that want a volume to register. Handles are no good as file names."""
        number = next(self._numbers)
        handle = handle or f"pool/../vol#{number}"
        self.volumes[handle] = Volume(handle, self.directory / f"volume-{number}", name,
                                      capacity_bytes, block, ext4)
        return self.volumes[handle]

    def volume(self, handle):
        if handle not in self.volumes:
            raise Status("NOT_FOUND", f"the backend has no volume {handle}")
        return self.volumes[handle]

    def remove_volume(self, handle):
        if volume := self.volumes.pop(handle, None):
            volume.close()
            remove(volume.path)

    def add_snapshot(self, name, volume):
        number = next(self._numbers)
        snapshot = Snapshot(f"pool/../snap#{number}", self.directory / f"snapshot-{number}", name,
                            volume.handle, volume.capacity_bytes, self.snapshot_polls)
        copy(volume.path, snapshot.path)
        self.snapshots[snapshot.handle] = snapshot
        return snapshot

    def snapshot(self, handle):
        if handle not in self.snapshots:
            raise Status("NOT_FOUND", f"the backend has no snapshot {handle}")
        return self.snapshots[handle]

    def remove_snapshot(self, handle):
        if snapshot := self.snapshots.pop(handle, None):
            remove(snapshot.path)

    def lose_mounts(self, node_id):
        """The node has lost power. What was attached to it still is."""
        with self.lock:
            self.referee.lose_mounts(node_id)
            for volume in self.volumes.values():
                volume.staged.pop(node_id, None)
                volume.published = {target: owner for target, owner in volume.published.items()
                                    if owner != node_id}

    def leftovers(self):
        """Everything that is attached, staged or published."""
        with self.lock:
            return [f"{volume.handle} is {state} {place}" for volume in self.volumes.values()
                    for state, places in [("attached to", volume.attached),
                                          ("staged on", volume.staged),
                                          ("published at", volume.published)]
                    for place in places]

    def close(self):
        for volume in self.volumes.values():
            volume.close()
