"""berth-csi-local on disks that fill up: reserved space stays, and copies take only what fits."""

import contextlib
import fcntl
import json
import os
import re
from pathlib import Path

import grpc
import pytest

from support import disks, kernel
from support.disks import Disk
from support.local_driver import MIB, LocalDriver, failure, write_synced
from support.wait import wait_until

FICLONE = 0x40049409
THIN = {"provisioning": "thin"}
each_host = pytest.mark.parametrize("pool", ["ext4", "xfs", "btrfs"], indirect=True)


@pytest.fixture
def pool(request, lab):
    """A driver whose data is on a small disk."""
    disk = Disk(lab, getattr(request, "param", "ext4"))
    driver = LocalDriver(lab, data=disk.mount(lab.directory("host")) / "local").start()
    lab.defer(disk.unmount)
    lab.defer(driver.stop)
    return driver


def written_bytes(driver):
    return int(re.search(r"wchar: (\d+)", Path(f"/proc/{driver.command.pid}/io").read_text())[1])


def overwrite_on_a_full_disk(pool, *paths):
    """Twice, since a filesystem that copies on write can still make the first in place."""
    filler = disks.fill(pool.data.parent)
    for _ in range(2):
        for path in paths:
            write_synced(path, os.urandom(12 * MIB))
        disks.fill(pool.data.parent)
    filler.unlink()


def as_an_earlier_release_left_it(pool, volume):
    """The image has holes, none of btrfs's attributes, and where it can, shared blocks."""
    other = pool.data.parent / "other"
    with open(volume.image, "rb") as old, open(other, "wb") as new:
        while chunk := old.read(4096):
            new.write(chunk) if any(chunk) else new.seek(len(chunk), os.SEEK_CUR)
        new.truncate()
    volume.image.unlink()
    with open(other, "rb") as original, open(volume.image, "wb") as image:
        try:
            fcntl.ioctl(image, FICLONE, original.fileno())
        except OSError:
            os.rename(other, volume.image)
    disks.sync(pool.data)


@each_host
def test_reserved_space_outlasts_a_trim(pool, lab):
    volume = pool.create("db", size=24 * MIB, mount_flags=["discard"])
    with volume as path:
        write_synced(path / "old", os.urandom(8 * MIB))
        (path / "old").unlink()
        disks.sync(path)
        lab.spawn(["fstrim", path]).wait(None)
        assert not volume.condition().abnormal
        overwrite_on_a_full_disk(pool, path / "table")


def test_reserved_block_volume_outlasts_discards_and_zeroing(pool, lab):
    volume = pool.create("disk", size=16 * MIB, block=True)
    with volume as path:
        for command in (["blkdiscard", "-f"], ["blkdiscard", "-fz"],
                        ["fallocate", "--punch-hole", "--length", "16MiB"], ["mkfs.ext4", "-qF"]):
            lab.spawn([*command, path]).wait(None)
            assert volume.image.stat().st_blocks * 512 >= 16 * MIB, command


def test_thin_volume_still_gives_space_back(pool, lab):
    """The switch for discards outlasts a device's use."""
    with pool.create("reserved", size=8 * MIB):
        pass
    image = pool.create("other", size=MIB, block=True).image
    with contextlib.closing(kernel.LoopDevice(image)) as used:
        Path(f"/sys/block/{Path(used.path).name}/queue/discard_max_bytes").write_text("0")
    volume = pool.create("thin", size=32 * MIB, parameters=THIN)
    with volume as path:
        write_synced(path / "file", os.urandom(16 * MIB))
        (path / "file").unlink()
        disks.sync(path)
        lab.run("fstrim", path)
        assert volume.image.stat().st_blocks * 512 < 8 * MIB


@each_host
def test_source_clone_and_restored_volume_all_keep_their_space(pool):
    volume = pool.create("db", size=20 * MIB)
    data = os.urandom(12 * MIB)
    with volume as path:
        write_synced(path / "table", data)
        copies = [volume.clone("clone"), pool.restore("restored", volume.snapshot("s"))]
        with copies[0] as first, copies[1] as second:
            assert (first / "table").read_bytes() == (second / "table").read_bytes() == data
            assert not any(each.condition().abnormal for each in [volume, *copies])
            overwrite_on_a_full_disk(pool, path / "table", first / "table", second / "table")


@each_host
def test_expansion_reserves_what_it_adds(pool):
    volume = pool.create("disk", size=MIB, block=True)
    with volume as path:
        volume.snapshot("s")
        volume.expand(12 * MIB)
        volume.expand_on_node()
        overwrite_on_a_full_disk(pool, path)


@each_host
def test_volume_that_lost_its_space_says_so_until_a_stage_finds_room(pool):
    volume = pool.create("db", size=32 * MIB)
    data = os.urandom(12 * MIB)
    with volume as path:
        write_synced(path / "table", data)
    as_an_earlier_release_left_it(pool, volume)

    filler = disks.fill(pool.data.parent, leaving=12 * MIB)
    with volume as path:
        assert "not reserved" in volume.stats().volume_condition.message
        assert (path / "table").read_bytes() == data
    filler.unlink()
    disks.sync(pool.data)
    with volume as path:
        assert not volume.condition().abnormal
        assert (path / "table").read_bytes() == data
        overwrite_on_a_full_disk(pool, path / "table")
    assert pool.rubbish() == []


def test_new_driver_mends_a_volume_that_is_in_use(pool, lab):
    volume = pool.create("db", size=32 * MIB, parameters=THIN)
    with volume as path:
        pool.stop()
        record = json.loads((volume.home / "record.json").read_text())
        (volume.home / "record.json").write_text(json.dumps({**record, "thin": False}))
        pool.start()
        wait_until(lambda: not volume.condition().abnormal)
        lab.spawn(["fstrim", path]).wait(None)
        overwrite_on_a_full_disk(pool, path / "table")


@pytest.mark.parametrize("size", [0, 48 * MIB], ids=["directory", "image"])
def test_copy_that_cannot_fit_is_refused_before_it_writes(pool, size):
    volume = pool.create("db", size=size)
    with volume as path:
        write_synced(path / "file", os.urandom(32 * MIB))
        disks.fill(pool.data.parent, leaving=30 * MIB)
        before = written_bytes(pool)
        assert "no space left" in failure("RESOURCE_EXHAUSTED", volume.snapshot, "s")
        assert "no space left" in failure("OUT_OF_RANGE", volume.clone, "copy", parameters=THIN)
        assert written_bytes(pool) - before < MIB
    assert pool.rubbish() == [] and not pool.rpc.ListSnapshots().entries


def test_copies_that_fit_only_one_at_a_time_count_each_other(pool, background):
    volumes = [pool.create(name) for name in "abc"]
    for volume in volumes:
        write_synced(volume.home / "data/file", os.urandom(24 * MIB))
    disks.fill(pool.data.parent, leaving=44 * MIB)
    before = written_bytes(pool)
    calls = [background(volume.snapshot, f"of-{volume.id}") for volume in volumes]
    assert [error.code() for call in calls if (error := call.exception())] == [
        grpc.StatusCode.RESOURCE_EXHAUSTED] * 2
    assert written_bytes(pool) - before < 25 * MIB


def test_copy_that_would_take_the_last_inodes_is_refused(lab):
    disk = Disk(lab, options=["-N", "1000"])
    local = LocalDriver(lab, data=disk.mount(lab.directory("host"))).start()
    volume = local.create("db")
    for number in range(600):
        (volume.home / f"data/{number}").touch()
    assert "inodes" in failure("RESOURCE_EXHAUSTED", volume.snapshot, "s")
    local.stop()
    disk.unmount()


@pytest.mark.parametrize("pool", ["xfs", "btrfs"], indirect=True)
def test_copy_that_shares_its_blocks_needs_no_room_for_them(pool):
    for volume in pool.create("files"), pool.create("thin", size=64 * MIB, parameters=THIN):
        with volume as path:
            write_synced(path / "file", os.urandom(32 * MIB))
            filler = disks.fill(pool.data.parent, leaving=24 * MIB)
            volume.snapshot(f"of-{volume.id}")
            filler.unlink()


@each_host
def test_copy_keeps_flags_attributes_and_preallocated_space(pool, lab):
    volume = pool.create("db")
    data = volume.home / "data"
    script = """set -e; cd "$0"
        mkdir sealed plain; echo a >sealed/log; echo b >fixed; ln fixed sealed/twin; ln fixed z
        mkfifo fifo; mknod null c 1 3; ln -s nowhere link
        setfacl -m u:1234:rw,g::- fifo null; setfacl -dm u:70:rwx plain
        setfattr -h -n trusted.tag -v 1 link fifo
        fallocate -l 2MiB wal; echo c | dd of=wal conv=notrunc 2>/dev/null
        touch ahead plain/before; fallocate -n -l 1MiB ahead; truncate -s 1G sparse
        chattr +d plain; touch plain/after; chattr +A wal
        chattr +a sealed/log; chattr +i fixed sealed"""
    lab.run("sh", "-c", script, data)

    def describe(top):
        listing = """cd "$0"; sync -f .
            find . ! -type d -printf '%p %y %m %n %s %k %T@\\n' | sort
            find . | sort | xargs getfattr -h -d -m - -e hex
            find . -type f -o -type d | sort | xargs lsattr -d"""
        return lab.run("sh", "-c", listing, top).stdout

    restored = pool.restore("copy", volume.snapshot("s"))
    assert describe(restored.home / "data") == describe(data)
    restored.delete()
    pool.rpc.DeleteSnapshot(snapshot_id="s")
    volume.delete()
    assert pool.volume_ids() == [] and pool.rubbish() == []


def test_copy_takes_links_whose_paths_are_too_long_to_name(local):
    volume = local.create("db")

    def descend(top, make):
        fd = os.open(top, os.O_RDONLY)
        for _ in range(150):
            if make:
                os.mkdir("d" * 40, dir_fd=fd)
            fd, parent = os.open("d" * 40, os.O_RDONLY, dir_fd=fd), fd
            os.close(parent)
        return fd

    fd = descend(volume.home / "data", True)
    os.mknod("one", dir_fd=fd)
    os.link("one", "two", src_dir_fd=fd, dst_dir_fd=fd)
    os.close(fd)
    fd = descend(volume.clone("copy").home / "data", False)
    assert os.stat("two", dir_fd=fd).st_nlink == 2
    os.close(fd)


def test_deletion_that_has_begun_is_never_refused_nor_called_done(lab):
    disk = Disk(lab)
    local = LocalDriver(lab, data=disk.mount(lab.directory("host")),
                        wrapper=["setpriv", "--bounding-set=-linux_immutable"]).start()
    volume = local.create("logs")
    (volume.home / "data/audit").touch()
    lab.run("chattr", "+a", volume.home / "data/audit")
    assert "append-only" in failure("INTERNAL", volume.delete)
    local.crash()
    local.start()
    assert "append-only" in failure("INTERNAL", volume.delete)
    local.stop()
    local.wrapper = []
    local.start()
    volume.delete()
    assert local.rubbish() == []
    local.stop()
    disk.unmount()


@pytest.mark.parametrize("by", ["snapshot_id", "source_volume_id", None])
def test_listing_waits_for_a_snapshot_that_is_being_cut(local, background, by):
    volume = local.create("db")
    for number in range(5000):
        (volume.home / f"data/{number}").touch()
    call = background(volume.snapshot, "s")
    while not call.done() and not any(local.data.glob("work/*")):
        pass
    wanted = {"snapshot_id": {by: "s"}, "source_volume_id": {by: "db"}, None: {}}[by]
    assert len(local.rpc.ListSnapshots(**wanted).entries) == 1


def test_listing_does_not_hide_a_snapshot_that_it_cannot_read(local):
    local.create("db").snapshot("s")
    (local.data / "snapshots/s/record.json").write_text("{")
    assert "snapshots/s" in failure("DATA_LOSS", local.rpc.ListSnapshots, source_volume_id="db")
    assert not local.rpc.ListSnapshots(snapshot_id="other").entries


def test_room_that_a_deletion_is_about_to_free_is_waited_for(pool, lab):
    old = pool.create("old", size=100 * MIB, block=True)
    lab.run("fsfreeze", "--freeze", pool.data.parent)
    try:
        deletion = pool.rpc.begin("DeleteVolume", volume_id=old.id)
        wait_until(lambda: any(task.read_text().split(") ")[1][0] == "D" for task in
                               Path(f"/proc/{pool.command.pid}/task").glob("*/stat")),
                   "the deletion to meet the freeze")
        creation = pool.rpc.begin("CreateVolume", name="new", volume_capabilities=[old.capability],
                                  capacity_range={"required_bytes": 100 * MIB})
        wait_until(lambda: creation.done() or "waits for the room" in pool.command.stderr)
    finally:
        lab.run("fsfreeze", "--unfreeze", pool.data.parent)
    deletion.result()
    assert creation.result().volume.volume_id == "new"
    failure("OUT_OF_RANGE", pool.create, "another", size=100 * MIB, block=True)
