"""berth-csi-local, called directly: directory volumes first, then images."""

import errno
import os
import shutil
import signal
import sqlite3
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest

from support import kernel
from support.csi import Mode, capability
from support.local_driver import MIB, LocalDriver, failure
from support.needs import need_loop_devices, need_programs, need_root
from support.wait import stays, wait_until

CAP_SYS_RESOURCE = 24

# Runs its arguments under a seccomp filter that answers system call 442 with ENOSYS.
WITHOUT_MOUNT_SETATTR = """
import ctypes, os, struct, sys
rules = ctypes.create_string_buffer(struct.pack(
    "HBBI" * 4, 0x20, 0, 0, 0, 0x15, 0, 1, 442, 6, 0, 0, 0x50000 | 38, 6, 0, 0, 0x7FFF0000))
assert ctypes.CDLL(None).prctl(22, 2, struct.pack("HP", 4, ctypes.addressof(rules))) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


@pytest.fixture
def local(lab):
    driver = LocalDriver(lab).start()
    lab.defer(driver.stop)
    return driver


@pytest.fixture
def images(local):
    need_loop_devices()
    need_programs("mkfs.ext4")
    return local


@pytest.fixture
def background():
    with ThreadPoolExecutor(16) as executor:
        yield executor.submit


def mount_fields(path):
    lines = map(str.split, Path("/proc/self/mountinfo").read_text().splitlines())
    [fields] = [fields for fields in lines if fields[4] == str(path)]
    return fields


def peer_group(path):
    return [field for field in mount_fields(path) if field.startswith("shared:")]


def has_capability(number):
    status = Path("/proc/self/status").read_text()
    return int(status.split("CapEff:")[1].split()[0], 16) >> number & 1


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


def held_tool(lab, name):
    """A PATH on which the tool stops at a gate. Returns the environment, and the gate's folder."""
    gate = lab.directory("gate")
    script = gate / name
    script.write_text(f'#!/bin/sh\necho >>{gate}/reached\n'
                      f'until [ -e {gate}/open ]; do sleep 0.02; done\n'
                      f'exec {shutil.which(name)} "$@"\n')
    script.chmod(0o755)
    return {"PATH": f"{gate}:{os.environ['PATH']}"}, gate


def test_directory_volume_keeps_its_data_and_every_call_can_be_repeated(local):
    volume = local.create("db")
    assert local.create("db").reply == volume.reply
    assert dict(volume.reply.accessible_topology[0].segments) == {"local.berth/node": "n1"}
    assert local.rpc.NodeGetInfo().accessible_topology == volume.reply.accessible_topology[0]
    with volume as path:
        assert volume.publish() == path and kernel.mounts_below(volume.targets) == [str(path)]
        assert list(path.iterdir()) == []
        (path / "file").write_text("kept")
        local.crash()
        local.start()
        assert str(path) in failure("FAILED_PRECONDITION", volume.delete)
    volume.unpublish()
    assert list(volume.targets.iterdir()) == []
    with volume as path:
        assert (path / "file").read_text() == "kept"
    volume.delete()
    volume.delete()
    assert local.volume_ids() == [] and local.rubbish() == []


def test_single_writer_volume_is_published_in_one_place_at_a_time(local):
    volume = local.create("db", mode=Mode.SINGLE_NODE_SINGLE_WRITER)
    with volume as path:
        assert str(path) in failure("FAILED_PRECONDITION", volume.publish, "b")
    volume.publish("b")
    volume.unpublish("b")


def test_binds_are_no_peers_of_the_data_directory(local, lab):
    volume = local.create("db")
    with volume as path:
        other = volume.publish("b")
        groups = [peer_group(each)[0] for each in (lab.path, path, other)]
        assert len(set(groups)) == 3
        (path / "inner").mkdir()
        kernel.mount("inner", path / "inner", "tmpfs")
        assert kernel.mounts_below(local.data) == [] and kernel.mounts_below(other) == []
        assert "pinned" in failure("FAILED_PRECONDITION", volume.unpublish)
        kernel.unmount(path / "inner")
        volume.unpublish("b")


def test_read_only_and_options_reach_other_namespaces(local, lab):
    watcher = lab.spawn(["unshare", "-m", "--propagation=slave", "sh", "-c", "echo in; sleep 600"])
    wait_until(lambda: watcher.stdout)
    volume = local.create("db", mount_flags=["noexec,noatime"])
    path = volume.publish(readonly=True)
    assert {"ro", "noexec", "noatime"} <= set(mount_fields(path)[5].split(","))
    assert error_number(Path(f"/proc/{watcher.pid}/root{path}/x").touch) == errno.EROFS
    failure("ALREADY_EXISTS", volume.publish)
    volume.unpublish()


def test_binds_work_on_a_kernel_without_mount_setattr(lab):
    local = LocalDriver(lab, wrapper=[sys.executable, "-c", WITHOUT_MOUNT_SETATTR]).start()
    volume = local.create("db", mount_flags=["nodev"])
    path = volume.publish(readonly=True)
    assert {"ro", "nodev"} <= set(mount_fields(path)[5].split(","))
    assert peer_group(path) != peer_group(lab.path)
    volume.unpublish()
    local.stop()


def test_delete_follows_no_link_crosses_no_mount_and_takes_any_depth(local, tmp_path):
    (tmp_path / "precious").write_text("mine")
    volume = local.create("db")
    data = volume.home / "data"
    (data / "link").symlink_to(tmp_path)
    (data / "mounted").mkdir()
    fd = os.open(data, os.O_RDONLY)
    for _ in range(3000):
        os.mkdir("deep", dir_fd=fd)
        fd, parent = os.open("deep", os.O_RDONLY, dir_fd=fd), fd
        os.close(parent)
    os.close(fd)

    kernel.bind(tmp_path, data / "mounted")
    assert "mounted" in failure("FAILED_PRECONDITION", volume.delete)
    assert local.volume_ids() == ["db"]
    kernel.unmount(data / "mounted")
    volume.delete()
    assert (tmp_path / "precious").read_text() == "mine" and local.rubbish() == []


def test_clearing_up_after_a_crash_crosses_no_mount_either(local, tmp_path):
    (tmp_path / "precious").write_text("mine")
    local.crash()
    (local.data / "work/volume-db/mounted").mkdir(parents=True)
    kernel.bind(tmp_path, local.data / "work/volume-db/mounted")
    local.start()
    wait_until(lambda: "something is mounted" in local.command.stderr)
    assert (tmp_path / "precious").read_text() == "mine"
    kernel.unmount(*kernel.mounts_below(local.data))


def test_names_and_ids_never_become_paths(local):
    volume = local.create("../../escape\u00e9")
    assert volume.home.is_dir() and len(volume.id) == 64
    for hostile in ("..", ".", "../volumes", f"{volume.id}/data"):
        local.rpc.DeleteVolume(volume_id=hostile)
        failure("NOT_FOUND", local.rpc.ControllerGetVolume, volume_id=hostile)
    assert (volume.home / "data").is_dir()


def test_bad_requests_are_refused_and_leave_nothing(local):
    assert "provisionin" in failure("INVALID_ARGUMENT", local.create, "a",
                                    parameters={"provisionin": "thin"})
    assert "block" in failure("INVALID_ARGUMENT", local.create, "a", block=True,
                              parameters={"backing": "directory"})
    assert "hunter2" not in failure("INVALID_ARGUMENT", local.create, "a",
                                    mount_flags=["password=hunter2"]) + local.command.stderr
    assert "local.berth/node=n1" in failure(
        "INVALID_ARGUMENT", local.rpc.CreateVolume, name="a",
        volume_capabilities=[local.create("b").capability],
        accessibility_requirements={"requisite": [{"segments": {"local.berth/node": "n2"}}]})
    failure("NOT_FOUND", local.restore, "a", "missing")
    assert "size" in failure("ALREADY_EXISTS", local.create, "b", size=MIB)
    assert local.volume_ids() == ["b"] and local.rubbish() == []


def test_without_root_directories_work_and_a_size_is_refused_with_the_reason(lab):
    local = LocalDriver(lab, wrapper=["unshare", "-Urm"]).start()
    volume = local.create("db")
    with volume as path:
        Path(f"/proc/{local.command.pid}/root{path}/file").write_text("written")
    assert (volume.home / "data/file").read_text() == "written"
    message = failure("INVALID_ARGUMENT", local.create, "sized", size=16 * MIB)
    assert "loop device" in message and "root" in message
    local.stop()


def test_second_driver_on_one_directory_does_not_start(local):
    assert "another driver" in local.launch().wait(1).stderr
    assert local.volume_ids() == []


def test_damaged_record_is_reported_and_never_keeps_a_volume_mounted(local):
    volume = local.create("db")
    with volume:
        (volume.home / "record.json").write_text('{"version": 2}')
        assert "newer release" in failure("DATA_LOSS", local.create, "db")
        assert volume.condition().abnormal
    volume.delete()


def test_listing_pages_survive_a_deletion(local):
    volumes = [local.create(name) for name in "abcde"]
    first = local.rpc.ListVolumes(max_entries=2)
    volumes[1].delete()
    rest = local.rpc.ListVolumes(max_entries=3, starting_token=first.next_token)
    assert [entry.volume.volume_id for entry in [*first.entries, *rest.entries]] == list("abcde")
    assert rest.next_token == ""
    failure("ABORTED", local.rpc.ListVolumes, starting_token="nonsense")
    assert 0 < local.rpc.GetCapacity().available_capacity <= total_bytes(local.data)


def test_directory_snapshot_is_a_faithful_copy(local):
    need_root()
    volume = local.create("db")
    with volume as path:
        (path / "sub").mkdir(0o710)
        (path / "sub/file").write_bytes(b"x" * MIB)
        os.chown(path / "sub/file", 70, 71)
        (path / "sub/file").chmod(0o4750)
        os.setxattr(path / "sub/file", "trusted.note", b"kept")
        os.link(path / "sub/file", path / "twin")
        (path / "link").symlink_to("/etc/passwd")
        os.mkfifo(path / "fifo")
        with open(path / "sparse", "wb") as file:
            file.truncate(1 << 40)
        assert MIB <= volume.stats().usage[0].used < 2 * MIB
        snapshot = volume.snapshot("before")
        before = describe_tree(path)
        (path / "twin").write_text("changed")
    volume.delete()
    with local.restore("copy", snapshot) as path:
        assert describe_tree(path) == before
        assert (path / "twin").read_bytes() == b"x" * MIB
        assert os.getxattr(path / "twin", "trusted.note") == b"kept"
        assert os.readlink(path / "link") == "/etc/passwd"
    assert "cannot be held to a size" in failure("INVALID_ARGUMENT", local.restore, "sized",
                                                 snapshot, size=16 * MIB)


def test_files_that_share_only_an_inode_number_are_not_linked_in_a_copy(local, lab):
    """As btrfs subvolumes do, the layers of an overlay each count their inodes from the start."""
    need_root()
    volume = local.create("db")
    layers = {name: lab.directory(name) for name in ("a", "b", "c")}
    for name, layer in layers.items():
        kernel.mount(name, layer, "tmpfs")
        (layer / name).symlink_to(f"target-{name}")
        if name != "c":
            os.link(layer / name, layer / f"{name}-twin", follow_symlinks=False)
    data = volume.home / "data"
    kernel.mount("layers", data, "overlay",
                 options="xino=off,lowerdir=" + ":".join(map(str, layers.values())))
    assert len({path.lstat().st_ino for path in data.iterdir()}) == 1
    copy = volume.clone("copy").home / "data"
    for path in data, *layers.values():
        kernel.unmount(path)
    assert {path.name: (os.readlink(path), path.lstat().st_nlink) for path in copy.iterdir()} == {
        "a": ("target-a", 2), "a-twin": ("target-a", 2),
        "b": ("target-b", 2), "b-twin": ("target-b", 2), "c": ("target-c", 1)}


def describe_tree(top):
    fields = "st_mode st_uid st_gid st_nlink st_size st_blocks st_mtime_ns".split()
    return {str(path.relative_to(top)): [getattr(path.lstat(), field) for field in fields]
            for path in [top, *top.rglob("*")]}


def test_directory_that_keeps_changing_is_never_copied_torn(local, background):
    """At every instant the files' counters fall by at most one, from the first to the last."""
    volume = local.create("db")
    data = volume.home / "data"
    names = [f"{number:02}" for number in range(20)]
    for name in names:
        (data / name).write_bytes(bytes(MIB))
    stop = threading.Event()

    def write():
        for turn in range(1, 1 << 62):
            for name in names:
                write_synced(data / name, turn.to_bytes(8, "big"))
            if stop.is_set():
                return

    writer = background(write)
    try:
        wait_until(lambda: any((data / names[-1]).read_bytes()[:8]))
        copy = volume.clone("copy").home / "data"
    except grpc.RpcError as error:
        assert "kept changing" in error.details() and local.volume_ids() == ["db"]
    else:  # The writer was off the processor for long enough.
        turns = [int.from_bytes((copy / name).read_bytes()[:8], "big") for name in names]
        assert turns == sorted(turns, reverse=True) and turns[0] - turns[-1] <= 1
    finally:
        stop.set()
    writer.result()
    assert local.rubbish() == []


def test_idle_driver_never_wakes_and_has_no_openssl(local):
    local.create("db")
    pid = local.command.pid

    def rests():
        before = kernel.wake_ups(pid)
        try:
            stays(lambda: kernel.wake_ups(pid) == before, duration_s=1.2)
        except (AssertionError, OSError):
            return False
        return True
    local.rpc.channel.close()
    wait_until(rests, "the driver to rest")
    assert "libcrypto" not in Path(f"/proc/{pid}/maps").read_text()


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
    stays(lambda: images.loop_devices() == [device])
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


def test_failure_that_comes_after_the_timeout_goes_to_the_retry(images, lab, background):
    env, gate = held_tool(lab, "mkfs.ext4")
    images.stop()
    images.start(env)
    failure("DEADLINE_EXCEEDED", images.rpc.CreateVolume, name="db", timeout_s=0.5,
            volume_capabilities=[capability()], capacity_range={"required_bytes": 8 * MIB})
    wait_until((gate / "reached").exists)
    retry = background(images.create, "db", size=8 * MIB)
    stays(lambda: not retry.done(), "the retry to wait for the first call")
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


def test_kill_during_a_snapshot_leaves_no_frozen_filesystem(images, lab, background):
    """The driver is stopped as soon as it has a copy under way, again until one is caught."""
    volume = images.create("db", size=64 * MIB)

    def caught_copying():
        call = background(volume.snapshot, "s")
        while not call.done() and not any(images.data.glob("work/*/image")):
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
            images.crash()
            images.start()
        finally:
            thawing = lab.spawn(["fsfreeze", "--unfreeze", path]).wait(None)
        assert "Invalid argument" in thawing.stderr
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
    assert "No space left" in failure(
        "OUT_OF_RANGE", lambda: local.rpc.CreateSnapshot(name="s", source_volume_id=volume.id))
    assert local.rubbish() == []
    local.stop()
    kernel.unmount(disk)
