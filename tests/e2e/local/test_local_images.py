"""berth-csi-local, called directly: sized volumes, which are images on loop devices."""

import contextlib
import errno
import os
import shutil
import signal
import sqlite3
import threading
from pathlib import Path

import pytest

from support import kernel
from support.csi import capability
from support.local_driver import (MIB, LocalDriver, error_number, failure, mount_fields,
                                  total_bytes, write_synced)
from support.needs import need_loop_devices, need_programs
from support.wait import wait_until

CAP_SYS_RESOURCE = 24
FIFREEZE = 0xc0045877


@pytest.fixture
def images(local):
    need_loop_devices()
    need_programs("mkfs.ext4")
    return local


def has_capability(number):
    status = Path("/proc/self/status").read_text()
    return int(status.split("CapEff:")[1].split()[0], 16) >> number & 1


def held_tool(lab, name):
    """A PATH on which the tool stops at a gate. Returns the environment, and the gate's folder."""
    gate = lab.directory("gate")
    script = gate / name
    script.write_text(f'#!/bin/sh\necho >>{gate}/reached\n'
                      f'until [ -e {gate}/open ]; do sleep 0.02; done\n'
                      f'exec {shutil.which(name)} "$@"\n')
    script.chmod(0o755)
    return {"PATH": f"{gate}:{os.environ['PATH']}"}, gate


def test_sized_volume_starts_empty_and_enforces_its_limit(images):
    volume = images.create("db", size=16 * MIB)
    assert volume.reply.capacity_bytes == 16 * MIB
    with volume as path:
        assert list(path.iterdir()) == []
        assert error_number(write_synced, path / "big", bytes(17 * MIB)) == errno.ENOSPC
        usage = volume.stats().usage[0]
        assert 8 * MIB < usage.used <= usage.total <= 16 * MIB
        assert "attached" in failure("FAILED_PRECONDITION", volume.delete)
    assert images.loop_devices() == []
    volume.delete()


def test_space_is_reserved_unless_thin_and_a_full_disk_changes_nothing(images, lab):
    with images.create("disk", size=64 * MIB) as disk:
        inner = LocalDriver(lab, data=disk / "local").start()
        reserved = inner.create("reserved", size=32 * MIB)
        assert reserved.image.stat().st_blocks * 512 >= 32 * MIB
        assert "no space" in failure("OUT_OF_RANGE", inner.create, "more", size=32 * MIB)
        assert "no space" in failure("OUT_OF_RANGE", reserved.expand, 64 * MIB)
        assert reserved.image.stat().st_size == 32 * MIB
        inner.create("thin", size=1 << 30, block=True, parameters={"provisioning": "thin"})
        assert inner.volume_ids() == ["reserved", "thin"] and inner.rubbish() == []
        inner.stop()


@pytest.mark.parametrize("pin", ["namespace", "open file"])
def test_pinned_filesystem_is_not_unstaged_and_gets_no_second_device(images, lab, pin):
    volume = images.create("db", size=16 * MIB)
    volume.stage()
    path = volume.publish()
    [device] = images.loop_devices()
    prefix = ["unshare", "-m"] if pin == "namespace" else []
    holder = lab.spawn([*prefix, "sh", "-c", f"exec 3>{path}/file; echo in; exec sleep 600"])
    wait_until(lambda: holder.stdout)
    if pin == "open file":
        kernel.unmount(path, lazily=True)
    volume.unpublish()
    assert "pinned" in failure("FAILED_PRECONDITION", volume.unstage)

    images.crash()
    images.start()
    assert "pinned" in failure("FAILED_PRECONDITION", volume.unstage)
    volume.stage()
    assert images.loop_devices() == [device]
    assert (volume.publish() / "file").exists()
    volume.unpublish()
    holder.kill()
    volume.unstage()
    assert images.loop_devices() == []


def test_image_without_a_filesystem_is_never_formatted(images):
    volume = images.create("db", size=8 * MIB)
    for contents in (os.urandom(8 * MIB), bytes(8 * MIB)):
        volume.image.write_bytes(contents)
        assert "left as it is" in failure("INVALID_ARGUMENT", volume.stage)
        images.create("db", size=8 * MIB)
        volume.unstage()
        assert volume.image.read_bytes() == contents
    assert images.loop_devices() == []


def test_filesystem_with_errors_shows_as_abnormal_and_is_checked(images, lab):
    volume = images.create("db", size=16 * MIB)
    lab.run("debugfs", "-w", "-R", "ssv state 3", volume.image)
    assert "errors" in volume.condition().message
    with volume as path:
        assert not volume.stats().volume_condition.abnormal
        assert list(path.iterdir()) == []


def test_filesystem_options_are_applied_or_refused_at_once(images):
    with images.create("db", size=8 * MIB, mount_flags=["commit=17", "nosuid"]) as path:
        assert "commit=17" in mount_fields(path)[-1] and "nosuid" in mount_fields(path)[5]
    assert "btrfs" in failure("INVALID_ARGUMENT", images.create, "b", size=MIB, fs_type="btrfs")


def test_block_volume_with_a_reader_that_cannot_write(images):
    volume = images.create("disk", size=4 * MIB, block=True)
    with volume as path:
        write_synced(path, b"sector")
        view = volume.publish("reader", readonly=True)
        assert view.read_bytes()[:6] == b"sector"
        assert error_number(write_synced, view, b"no") in (errno.EPERM, errno.EROFS, errno.EACCES)
        volume.expand(6 * MIB)
        volume.expand_on_node()
        assert len(path.read_bytes()) == len(view.read_bytes()) == 6 * MIB
        with volume.clone("copy", block=True) as copy:
            assert copy.read_bytes() == path.read_bytes()
        assert "pinned" in failure("FAILED_PRECONDITION", volume.unstage)
        volume.unpublish("reader")
    assert images.loop_devices() == []


def test_open_block_device_is_pinned_and_can_be_staged_again(images):
    volume = images.create("disk", size=MIB, block=True)
    volume.stage()
    [device] = images.loop_devices()
    with open(device, "rb"):
        assert "pinned" in failure("FAILED_PRECONDITION", volume.unstage)
        volume.stage()
    # The kernel would otherwise remove the device some time after its last close.
    assert Path(f"/sys/block/{Path(device).name}/loop/autoclear").read_text() == "0\n"
    assert images.loop_devices() == [device]
    volume.unstage()
    assert images.loop_devices() == []


def test_kill_during_mkfs_leaves_no_half_made_volume(images, lab, background):
    env, gate = held_tool(lab, "mkfs.ext4")
    images.stop()
    images.start(env)
    call = background(images.create, "db", size=16 * MIB)
    wait_until((gate / "reached").exists)
    images.crash()
    assert call.exception()
    images.start()
    assert images.volume_ids() == []
    wait_until(lambda: not images.rubbish())
    with images.create("db", size=16 * MIB) as path:
        (path / "file").write_text("works")


def test_slow_creations_hold_up_only_their_own_volumes(images, lab, background):
    env, gate = held_tool(lab, "mkfs.ext4")
    other = images.create("other")
    images.stop()
    images.start(env)
    calls = [background(images.create, f"v{i // 2}", size=8 * MIB) for i in range(12)]
    wait_until((gate / "reached").exists)
    with other:
        assert not any(call.done() for call in calls)
    (gate / "open").touch()
    assert len({call.result().id for call in calls}) == 6
    assert len((gate / "reached").read_text()) == 6


def test_call_whose_caller_gave_up_does_not_land_late(images, lab, background):
    env, gate = held_tool(lab, "mkfs.ext4")
    images.stop()
    images.start(env)
    call = background(images.create, "db", size=8 * MIB)
    wait_until((gate / "reached").exists)
    failure("DEADLINE_EXCEEDED", images.rpc.DeleteVolume, volume_id="db", timeout_s=0.2)
    images.rpc.Probe()
    (gate / "open").touch()
    with call.result():
        assert images.volume_ids() == ["db"]


def test_failure_that_comes_after_the_timeout_goes_to_the_retry(images, lab):
    env, gate = held_tool(lab, "mkfs.ext4")
    images.stop()
    images.start(env)
    request = {"name": "db", "volume_capabilities": [capability()],
               "capacity_range": {"required_bytes": 8 * MIB}}
    failure("DEADLINE_EXCEEDED", images.rpc.CreateVolume, timeout_s=0.5, **request)
    wait_until((gate / "reached").exists)
    retry = images.rpc.begin("CreateVolume", **request)
    images.rpc.Probe()  # It follows the retry on one connection.
    assert not retry.done()
    next(images.data.glob("work/*/image")).unlink()
    (gate / "open").touch()
    assert "mkfs.ext4" in failure("INTERNAL", retry.result)
    assert len((gate / "reached").read_text()) == 1
    images.create("db", size=8 * MIB)


def test_snapshot_of_a_running_database_is_consistent(images, background):
    volume = images.create("db", size=32 * MIB)
    stop = threading.Event()
    commits = []

    def transfer(file):
        database = sqlite3.connect(file, isolation_level=None)
        database.executescript("PRAGMA synchronous=OFF; CREATE TABLE a(n, pad);"
                               "INSERT INTO a VALUES (0, zeroblob(9000)), (0, zeroblob(9000))")
        while not stop.is_set():
            database.execute("UPDATE a SET n = n + (CASE rowid WHEN 1 THEN 1 ELSE -1 END)")
            commits.append(None)
        database.close()

    with volume as path:
        writer = background(transfer, path / "db")
        try:
            wait_until(lambda: len(commits) > 10)
            snapshot = volume.snapshot("live")
            so_far = len(commits)
            wait_until(lambda: len(commits) > so_far + 1, "the writer to go on")
        finally:
            stop.set()
        writer.result()
    with images.restore("copy", snapshot, size=64 * MIB) as path:
        database = sqlite3.connect(path / "db")
        [(first,), (second,)] = database.execute("SELECT n FROM a")
        database.close()
        assert first == -second > 10
        assert total_bytes(path) > 48 * MIB


@pytest.mark.parametrize("victims", ["the driver's group", "its guard too"])
def test_kill_during_a_snapshot_leaves_no_frozen_filesystem(images, lab, background, victims):
    """The driver is stopped as soon as it is freezing, again until it is caught before the thaw."""
    volume = images.create("db", size=64 * MIB)

    def is_freezing():
        with contextlib.suppress(OSError):
            return any(f" {FIFREEZE:#x} " in file.read_text()
                       for file in Path(f"/proc/{images.command.pid}/task").glob("*/syscall"))

    def caught_copying():
        call = background(volume.snapshot, "s")
        while not call.done() and not is_freezing():
            pass
        images.command.signal(signal.SIGSTOP)
        if lab.spawn(["fsfreeze", "--freeze", path]).wait(None).stderr:
            return True
        lab.run("fsfreeze", "--unfreeze", path)
        images.command.signal(signal.SIGCONT)
        images.rpc.DeleteSnapshot(snapshot_id=call.result())

    with volume as path:
        write_synced(path / "file", b"x" * 48 * MIB)
        wait_until(caught_copying)
        try:
            if victims == "its guard too":
                lab.end_processes(lambda process: process.name == "berth-thaw")
            os.killpg(images.command.pid, signal.SIGKILL)
            images.crash()
            if victims == "its guard too":
                images.start()
            writer = lab.spawn(["touch", path / "other"])
            wait_until(lambda: not writer.running, "a write to go through")
        finally:
            thawing = lab.spawn(["fsfreeze", "--unfreeze", path]).wait(None)
        assert "Invalid argument" in thawing.stderr
        if not images.command.running:
            images.start()
        assert not images.rpc.ListSnapshots().entries
        wait_until(lambda: not images.rubbish())


@pytest.mark.parametrize("fs_type, size", [("ext4", 16 * MIB), ("xfs", 300 * MIB)])
def test_expansion_keeps_the_data(images, fs_type, size):
    need_programs(f"mkfs.{fs_type}")
    volume = images.create("db", size=size, fs_type=fs_type, parameters={"provisioning": "thin"})
    with volume as path:
        (path / "file").write_text("kept")
        assert volume.expand(size * 3).node_expansion_required
        assert volume.expand(size).capacity_bytes == size * 3
        if fs_type == "xfs" or has_capability(CAP_SYS_RESOURCE):
            volume.expand_on_node()
            assert total_bytes(path) > size * 2
        else:
            assert "next staged" in failure("FAILED_PRECONDITION", volume.expand_on_node)
    with volume as path:
        assert volume.expand_on_node().capacity_bytes == size * 3
        assert total_bytes(path) > size * 2 and (path / "file").read_text() == "kept"


def test_a_copy_that_does_not_fit_is_refused_and_frees_its_space(lab):
    disk = lab.directory("small")
    kernel.mount("small", disk, "tmpfs", options="size=3m")
    local = LocalDriver(lab, data=disk).start()
    volume = local.create("db")
    (volume.home / "data/file").write_bytes(b"x" * 2 * MIB)
    assert "no space left" in failure("RESOURCE_EXHAUSTED", volume.snapshot, "s")
    assert "no space left" in failure("OUT_OF_RANGE", volume.clone, "copy")
    assert local.rubbish() == []
    local.stop()
    kernel.unmount(disk)
