"""berth-csi-local by itself, called the way a host would call it."""

import os
import signal
from pathlib import Path

import grpc
import pytest

from support import csi, kernel
from support.lab import PROGRAMS
from support.server import Client
from support.wait import wait_until

MIB = 1 << 20


class LocalDriver:
    """Its data and the paths that it mounts on share one shared mount, as in a berth root."""

    def __init__(self, lab, wrapper=(), data=None):
        self.lab, self.wrapper = lab, list(wrapper)
        self.root = lab.directory("root")
        self.data = data or self.root / "local"
        self.socket = self.root / "csi.sock"
        self.command = self.rpc = None

    def launch(self, env=None):
        return self.lab.spawn([*self.wrapper, PROGRAMS / "berth-csi-local", "--node", "n1",
                               "--endpoint", f"unix://{self.socket}", "--data-dir", self.data], env)

    def start(self, env=None):
        self.command = self.launch(env)
        wait_until(lambda: "serving" in self.command.stderr or not self.command.running)
        assert self.command.running, self.command
        self.rpc = Client(self.socket, csi.METHODS)
        return self

    def stop(self):
        self.rpc.channel.close()
        self.command.signal(signal.SIGTERM)
        self.command.wait()

    def crash(self):
        self.command.kill()
        self.rpc.channel.close()

    def create(self, name, size=0, parameters=None, source=None, **capability):
        wanted = csi.capability(**capability)
        reply = self.rpc.CreateVolume(
            name=name, volume_capabilities=[wanted], parameters=parameters,
            capacity_range={"required_bytes": size}, volume_content_source=source)
        return LocalVolume(self, reply.volume, wanted)

    def restore(self, name, snapshot, **options):
        return self.create(name, source={"snapshot": {"snapshot_id": snapshot}}, **options)

    def volume_ids(self):
        return [entry.volume.volume_id for entry in self.rpc.ListVolumes().entries]

    def loop_devices(self):
        return list(kernel.loop_devices_below(self.data))

    def rubbish(self):
        return [*self.data.glob("work/*"), *self.data.glob("trash/*"), *self.data.glob("frozen/*")]


class LocalVolume:
    def __init__(self, driver, reply, capability):
        self.driver, self.reply, self.capability = driver, reply, capability
        self.id = reply.volume_id
        self.home = driver.data / "volumes" / self.id
        self.image = self.home / "image"
        self.staging = driver.lab.directory("staging")
        self.targets = driver.lab.directory("targets")

    def _call(self, method, **fields):
        return getattr(self.driver.rpc, method)(volume_id=self.id, **fields)

    def stage(self):
        self._call("NodeStageVolume", staging_target_path=str(self.staging),
                   volume_capability=self.capability)

    def publish(self, name="a", readonly=False) -> Path:
        self._call("NodePublishVolume", staging_target_path=str(self.staging), readonly=readonly,
                   target_path=str(self.targets / name), volume_capability=self.capability)
        return self.targets / name

    def unpublish(self, name="a"):
        self._call("NodeUnpublishVolume", target_path=str(self.targets / name))

    def unstage(self):
        self._call("NodeUnstageVolume", staging_target_path=str(self.staging))

    def __enter__(self):
        self.stage()
        return self.publish()

    def __exit__(self, failure, *_):
        if not failure:
            self.unpublish()
            self.unstage()

    def delete(self):
        self._call("DeleteVolume")

    def stats(self):
        return self._call("NodeGetVolumeStats", volume_path=str(self.targets / "a"))

    def condition(self):
        return self._call("ControllerGetVolume").status.volume_condition

    def expand(self, size):
        return self._call("ControllerExpandVolume", capacity_range={"required_bytes": size})

    def expand_on_node(self):
        return self._call("NodeExpandVolume", volume_path=str(self.staging))

    def snapshot(self, name):
        reply = self.driver.rpc.CreateSnapshot(name=name, source_volume_id=self.id)
        return reply.snapshot.snapshot_id

    def clone(self, name, **options):
        return self.driver.create(name, source={"volume": {"volume_id": self.id}}, **options)


def failure(code, call, *arguments, **options):
    """Makes a call that must end with this status, and returns its message."""
    __tracebackhide__ = True
    try:
        call(*arguments, **options)
    except grpc.RpcError as error:
        assert error.code().name == code, error.details()
        return error.details()
    raise AssertionError(f"the call succeeded instead of ending with {code}")


def mount_fields(path):
    lines = map(str.split, Path("/proc/self/mountinfo").read_text().splitlines())
    [fields] = [fields for fields in lines if fields[4] == str(path)]
    return fields


def total_bytes(path):
    status = os.statvfs(path)
    return status.f_blocks * status.f_frsize


def error_number(call, *arguments):
    with pytest.raises(OSError) as caught:
        call(*arguments)
    return caught.value.errno


def write_synced(path, data):
    with open(path, "r+b" if path.exists() else "wb", buffering=0) as file:
        while data:
            data = data[file.write(data):]
        os.fsync(file.fileno())
