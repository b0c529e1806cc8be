"""Writes to a fixed path fail for as long as its volume should be there and is not."""

import errno
import os
from pathlib import Path

import pytest

from support import kernel
from support.needs import need_loop_devices, need_programs, need_root
from support.script import ALWAYS
from support.steps import STAGE
from support.wait import wait_until


def takes_writes(file):
    try:
        with open(file, "a"):
            return True
    except OSError as error:
        assert error.errno in (errno.EPERM, errno.EROFS, errno.ENOENT)
        return False


def make_disk(lab, kind):
    need_loop_devices()
    directory = lab.directory(kind)
    if kind == "ramfs":
        kernel.mount("host", directory, "ramfs")
    else:
        lab.run("mkfs.ext4", "-q", f"{directory}.img", "8M")
        lab.run("mount", "-o", "loop", f"{directory}.img", directory)
    return directory


@pytest.fixture
def place(request, lab, node):
    """A missing directory on ext4, which has the immutable flag, or on ramfs, which has not."""
    disk = make_disk(lab, getattr(request, "param", "ext4"))
    node.on_power_off.append(lambda: kernel.unmount_all(disk / "files"))
    yield disk / "files"
    assert not lab._finished or kernel.mounts_below(disk) == []
    kernel.unmount_all(disk)


@pytest.fixture
def etc(lab):
    """Lets the test write to /etc, in its own namespace only."""
    need_root()
    upper, work = lab.directory("upper"), lab.directory("work")
    kernel.mount("etc", "/etc", "overlay",
                 options=f"lowerdir=/etc,upperdir={upper},workdir={work}")
    yield Path("/etc")
    kernel.unmount("/etc", lazily=True)


def boot_early(node):
    node.spawn(node.programs / "berth-expose", "--boot").wait()


either_filesystem = pytest.mark.parametrize("place", ["ext4", "ramfs"], indirect=True)


@either_filesystem
def test_path_refuses_writes_from_the_acquire_to_the_release(node, driver, place):
    node.create("db")
    stage = driver.hold(STAGE)
    node.cli("acquire", "w", "-v", f"db:{place}", "--no-wait")
    assert place.is_dir() and not takes_writes(place / "early")
    stage.release()
    node.wait_ready("w")
    (place / "file").write_text("data")

    kernel.unmount(place)
    assert not takes_writes(place / "late")
    node.cli("acquire", "w", "-v", f"db:{place}")
    assert os.listdir(place) == ["file"]

    node.release("w")
    assert os.listdir(place) == [] and not kernel.is_mounted(place)
    place.rmdir()
    assert os.listdir(node.root / "guards") == []


@either_filesystem
def test_files_under_the_volume_are_reported_protected_and_given_back(node, driver, place):
    node.create("db")
    (place / "base").mkdir(parents=True)
    (place / "base/table").write_text("old")
    stage = driver.hold(STAGE)
    node.cli("acquire", "w", "-v", f"db:{place}", "--no-wait")
    assert not takes_writes(place / "base/table") and not takes_writes(place / "base/new")
    assert [event for event in node.events() if f"{place} has files" in event["message"]]
    stage.release()
    node.wait_ready("w")
    node.release("w")
    assert (place / "base/table").read_text() == "old"
    assert takes_writes(place / "base/table") and takes_writes(place / "base/new")


def test_flags_that_were_there_before_stay(lab, node, driver, place):
    need_programs("chattr")
    node.create("db")
    place.mkdir()
    (place / "sealed").touch()
    lab.run("chattr", "+i", place / "sealed")
    node.cli("acquire", "w", "-v", f"db:{place}")
    node.release("w")
    assert takes_writes(place / "new") and not takes_writes(place / "sealed")


@either_filesystem
@pytest.mark.parametrize("orderly", [True, False], ids=["shutdown", "power-cut"])
def test_path_refuses_writes_before_berthd_has_started(request, node, driver, place, orderly):
    node.create("db")
    node.cli("acquire", "w", "-v", f"db:{place}")
    if orderly:
        node.cli("shutdown")
        assert not takes_writes(place / "late")
    node.power_off()
    if request.node.callspec.params["place"] == "ramfs":
        boot_early(node)
    assert not takes_writes(place / "early")
    node.start().wait_ready("w")
    assert takes_writes(place / "file")
    node.release("w")
    assert os.listdir(place) == [] and takes_writes(place / "own")


def test_path_on_a_disk_that_comes_late_in_the_boot_is_given_back(lab, node, driver, place):
    disk = place.parent
    node.create("db")
    node.cli("acquire", "w", "-v", f"db:{place}")
    node.power_off()
    kernel.unmount(disk)
    boot_early(node)
    assert not takes_writes(place / "early")
    lab.run("mount", "-o", "loop", f"{disk}.img", disk)
    assert not takes_writes(place / "early")
    node.start().wait_ready("w")
    node.release("w")
    assert takes_writes(place / "own")


def test_release_after_a_shutdown_gives_the_path_back(node, driver, place):
    node.create("db")
    node.cli("acquire", "w", "-v", f"db:{place}")
    node.cli("shutdown")
    node.release("w")
    assert takes_writes(place / "own") and list(node.root.glob("exposed/*")) == []


def test_failed_acquire_gives_the_path_back(node, driver, place):
    node.create("db")
    place.mkdir()
    driver.fail(STAGE, "INVALID_ARGUMENT")
    node.fails("acquire", "w", "-v", f"db:{place}")
    assert takes_writes(place / "own")


@either_filesystem
def test_path_stays_protected_while_another_workload_queues_for_it(node, driver, place):
    node.create("db")
    node.cli("acquire", "old", "-v", f"db:{place}")
    node.cli("acquire", "new", "-v", f"db:{place}", "--no-wait")
    stage = driver.hold(STAGE)
    node.release("old")
    assert not takes_writes(place / "between")
    stage.release()
    node.wait_ready("new")


def test_path_inside_another_volume_leaves_no_flag_in_it(node, driver, place):
    node.create("db")
    node.create("logs")
    inside = driver.volume("db").path / "logs"
    inside.mkdir()
    node.cli("acquire", "outer", "-v", f"db:{place}")
    stage = driver.hold(STAGE)
    node.cli("acquire", "inner", "-v", f"logs:{place}/logs", "--no-wait")
    assert not takes_writes(place / "logs/line")
    stage.release()
    node.wait_ready("inner")
    node.power_off()
    assert takes_writes(inside / "line")
    node.start().wait_ready("outer")
    node.wait_ready("inner")
    node.cli("shutdown")


def test_volume_that_lives_under_its_own_path_stays_writable(node, driver, place):
    node.create("db")
    (place / "data").mkdir(parents=True)
    driver.volume("db").mount = lambda target: kernel.bind(place / "data", target)
    node.cli("acquire", "w", "-v", f"db:{place}")
    assert takes_writes(place / "file")


def test_path_of_a_block_volume_refuses_writes(node, driver, place):
    node.create("raw", block=True, size="1Mi")
    stage = driver.hold(STAGE)
    node.cli("acquire", "w", "-v", f"raw:{place}", "--no-wait")
    assert place.is_file() and not takes_writes(place)
    stage.release()
    node.wait_ready("w")
    assert place.is_block_device()
    node.release("w")
    assert takes_writes(place)


def test_bind_from_before_guards_existed_gets_one(lab, node, driver, place):
    need_programs("chattr")
    node.create("db")
    node.cli("acquire", "w", "-v", f"db:{place}")
    node.stop()
    underneath = lab.directory("underneath")
    kernel.bind(place.parent, underneath)
    lab.run("chattr", "-i", underneath / place.name)
    kernel.unmount(underneath)
    lab.run("rm", "-r", node.root / "guards")
    node.start().wait_ready("w")
    node.wait_settled()
    assert takes_writes(place / "file")
    kernel.unmount(place)
    assert not takes_writes(place / "file")


def test_mount_protects_its_path_while_it_waits_for_berthd(node, driver, mount_helper, place):
    node.create("db")
    node.stop()
    place.mkdir()
    mount = node.spawn("mount", "-t", "berth", "db", place)
    wait_until(lambda: not os.access(place, os.W_OK), "the path to be protected")
    node.start()
    mount.wait()
    node.spawn("umount", place).wait()
    node.wait_free("db")
    assert takes_writes(place / "own")


@pytest.mark.parametrize("options, writable", [("timeout=1s", True), ("timeout=1s,nofail", False)])
def test_failed_mount_gives_its_path_back_unless_nobody_hears_of_it(node, driver, mount_helper,
                                                                    place, options, writable):
    node.create("db")
    place.mkdir()
    driver.fail(STAGE, "UNAVAILABLE", times=ALWAYS)
    node.spawn("mount", "-t", "berth", "-o", options, "db", place).wait(32)
    wait_until(lambda: not node.api.get("workloads"), "the mount to be given back")
    assert takes_writes(place / "file") == writable


def test_path_of_a_mount_stays_protected_through_the_next_boot(node, driver, mount_helper, place):
    node.create("db")
    place.mkdir()
    node.spawn("mount", "-t", "berth", "db", place).wait()
    node.reboot()
    node.wait_free("db")
    node.wait_settled()
    assert not takes_writes(place / "early")
    node.spawn("mount", "-t", "berth", "db", place).wait()
    node.spawn("umount", place).wait()
    node.wait_free("db")
    assert takes_writes(place / "own")


@pytest.mark.parametrize("file, text", [
    ("fstab", "db {} berth _netdev,nofail 0 0\n"),
    ("systemd/system/files.mount", "; Files\n[Mount]\nWhat=db\nWhere={}\nType=berth\n")])
def test_path_is_protected_for_as_long_as_the_host_mounts_it_at_boot(node, driver, mount_helper,
                                                                     place, etc, file, text):
    node.create("db")
    place.mkdir()
    (etc / file).parent.mkdir(parents=True, exist_ok=True)
    (etc / file).write_text(text.format(place))
    boot_early(node)
    assert not takes_writes(place / "early")

    # systemd unmounts it before berthd hears of a shutdown.
    node.spawn("mount", "-t", "berth", "db", place).wait()
    node.spawn("umount", place).wait()
    node.wait_free("db")
    assert not takes_writes(place / "late")

    (etc / file).unlink()
    node.restart()
    wait_until(lambda: takes_writes(place / "own"), "the path to be given back")
