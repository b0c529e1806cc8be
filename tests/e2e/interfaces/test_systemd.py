"""Binds at fixed paths, mount -t berth, and what berthd and its units do for systemd."""

import os
import re
import shlex
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from support import kernel
from support.lab import REPOSITORY
from support.needs import is_real_root, need_loop_devices, need_programs, need_root
from support.script import ALWAYS
from support.wait import PATIENCE_S, wait_until

EXAMPLES = REPOSITORY / "examples/systemd"


def test_a_bind_lasts_from_acquire_to_release_across_restarts(node, driver, tmp_path):
    node.create("db")
    node.create("logs")
    place = tmp_path / "with space/db"
    node.cli("acquire", "w", "-v", f"logs:{place}/logs:ro", "-v", f"db:{place}")
    (place / "file").write_text("hello")
    with pytest.raises(OSError, match="Read-only"):
        (place / "logs/file").touch()
    node.crash()
    node.start()
    node.wait_ready("w")
    # A path that cannot have the immutable flag has a read-only bind of itself under the volume's.
    guard = [] if is_real_root() else [str(place)]
    assert kernel.mounts_below(tmp_path) == [*guard, str(place), str(place / "logs")]

    node.power_off()
    kernel.unmount_all(place)
    node.start()
    wait_until(lambda: kernel.is_mounted(place / "logs"), "the binds to be made again")
    assert (place / "file").read_text() == "hello"
    node.cli("release", "w")
    assert list(place.iterdir()) == [] and list(node.root.glob("exposed/*")) == []


def test_a_block_volume_is_bound_on_a_file(node, driver, tmp_path):
    need_loop_devices()
    node.create("raw", block=True, size="1Mi")
    node.cli("acquire", "w", "-v", f"raw:{tmp_path}/disk")
    assert (tmp_path / "disk").is_block_device()


def test_a_bind_that_is_in_use_holds_up_the_release(node, driver, tmp_path):
    node.create("db")
    node.cli("acquire", "w", "-v", f"db:{tmp_path}")
    with open(tmp_path / "file", "w"):
        node.cli("release", "w", "--no-wait")
        wait_until(lambda: "busy" in node.cli("status").stdout, "the stall to show")
        assert driver.count("NodeUnpublishVolume") == 0
    node.cli("release", "w")


def test_berth_neither_covers_nor_removes_another_mount(node, driver, tmp_path):
    need_root()  # or the other mount lies on the guard's bind, and the release waits for it
    node.create("db")
    place = tmp_path / "place"
    node.cli("acquire", "w", "-v", f"db:{place}")
    kernel.unmount(place)
    kernel.mount("other", place, "tmpfs")
    node.cli("release", "w")
    for path, why in [(place, "something else is mounted"), (tmp_path, "something else is mounted"),
                      (node.root / "x", "berth's own directory"),
                      ("/etc/passwd", "not a directory")]:
        assert why in node.fails("acquire", "w", "-v", f"db:{path}")
        assert driver.leftovers() == []
    kernel.unmount(place)


def test_a_run_does_not_pin_a_bind_whose_removal_would_not_reach_it(node, driver, tmp_path):
    node.create("db")
    kernel.mount("private", tmp_path, "tmpfs")
    kernel.mount("", tmp_path, flags=kernel.MS_PRIVATE)
    node.cli("acquire", "w", "-v", f"db:{tmp_path}/db")
    table = node.cli("run", "cat", "/proc/self/mountinfo").stdout.splitlines()
    # The guard's bind of the path on itself pins nothing.
    assert [line for line in table if f"{tmp_path}/db" in line and " private " not in line] == []
    node.cli("release", "w")
    kernel.unmount(tmp_path)


def test_mount_can_be_repeated_and_umount_releases(node, driver, mount_helper, tmp_path):
    node.create("db")
    mount = ["mount", "-t", "berth", "-o", "_netdev,noexec", "db", tmp_path]
    for _ in range(2):
        node.spawn(*mount).wait()
        node.spawn(*mount).wait()
        assert kernel.mounts().count(str(tmp_path)) == 1
        assert os.statvfs(tmp_path).f_flag & os.ST_NOEXEC
        node.spawn("umount", tmp_path).wait()
    wait_until(lambda: not node.claims("db") and not driver.leftovers(), "the release")

    assert "nosuch" in node.spawn("mount", "-t", "berth", "nosuch", tmp_path).wait(32).stderr
    message = node.spawn(*mount, "-o", "password=hunter2").wait(1).stderr
    assert '"password"' in message and "hunter2" not in message


def test_a_mount_takes_the_usual_options_and_a_remount_changes_them(node, driver, mount_helper,
                                                                    tmp_path):
    def mount(options, status=0):
        command = node.spawn("mount", "-t", "berth", "-o", options, "db", tmp_path)
        return command.wait(status).stderr

    def flags():
        return os.statvfs(tmp_path).f_flag & (os.ST_RDONLY | os.ST_NOEXEC | os.ST_NOATIME)

    node.create("db")
    assert "no volume is mounted" in mount("remount", 32)
    mount("defaults,noatime,noexec,timeout=none")
    assert flags() == os.ST_NOATIME | os.ST_NOEXEC
    mount("remount,ro,relatime")
    assert flags() == os.ST_RDONLY
    mount("remount,rw")
    assert flags() == 0 and driver.count("NodePublishVolume") == 1
    node.spawn("umount", tmp_path).wait()

    mount("ro")
    assert "claimed read-only" in mount("remount,rw", 32)
    assert flags() == os.ST_RDONLY
    node.spawn("umount", tmp_path).wait()


@pytest.mark.parametrize("namesake", ["directory", "link"])
def test_a_volume_may_have_the_name_of_a_file(lab, node, driver, mount_helper, tmp_path, namesake):
    node.create("media")
    place = tmp_path / "place"
    place.mkdir()
    if namesake == "link":
        (tmp_path / "media").symlink_to("/usr/share")
    else:
        (tmp_path / "media").mkdir()
    mount = ["env", "-C", tmp_path, "mount", "-t", "berth", "media", place]
    node.spawn(*mount).wait()
    assert node.claims("media")
    node.spawn("umount", place).wait()

    (tmp_path / "other").symlink_to("media")
    assert "--no-canonicalize" in node.spawn(*mount).wait(1).stderr


def test_an_fstab_line_waits_for_the_daemon_and_the_backend(node, driver, mount_helper, tmp_path):
    node.create("media")
    node.stop()
    place = tmp_path / "media"
    place.mkdir()
    fstab = tmp_path / "fstab"
    fstab.write_text((EXAMPLES / "fstab").read_text().replace("/srv/media", str(place)))
    booting = driver.fail("NodeStageVolume", "UNAVAILABLE", times=ALWAYS)
    mount = node.spawn("mount", "-a", "--fstab", fstab)
    [helper] = wait_until(lambda: [each for each in kernel.processes()
                                   if each.name == "mount.berth"])
    wait_until(lambda: kernel.is_pausing(helper.pid), "the helper to pause before its next try")
    assert mount.running
    node.start()
    booting.wait(2)
    booting.release()
    mount.wait()
    assert kernel.is_mounted(place)

    node.crash()
    node.start()
    node.wait_settled()
    assert kernel.is_mounted(place) and list(node.claims("media").values()) == ["taken"]
    node.crash()
    kernel.unmount(place)
    node.start()
    wait_until(lambda: not node.claims("media"), "the release")
    assert not kernel.is_mounted(place)


@pytest.mark.node(start=False)
@pytest.mark.parametrize("address", ["{}/notify", "@{}/notify"])
def test_the_daemon_reports_to_the_service_manager(node, tmp_path, address):
    address = address.format(tmp_path)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(address.replace("@", "\0"))
        manager.settimeout(PATIENCE_S)
        node.env = {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "400000"}
        node.daemon = node.launch()
        assert manager.recv(100) == b"READY=1"
        assert node.status()["node"] == "n1"
        assert manager.recv(100) == b"WATCHDOG=1"
        [driver] = wait_until(lambda: node.helpers("berth-csi-local"), "the built-in driver")
        assert b"NOTIFY_SOCKET" not in Path(f"/proc/{driver.pid}/environ").read_bytes()
        node.daemon.signal(15)
        wait_until(lambda: manager.recv(100) == b"STOPPING=1", "the daemon to say that it stops")
        node.daemon.wait()
        node.daemon = None


def test_shutdown_detaches_everything_and_keeps_what_is_held_until_released(node, driver, tmp_path):
    for name in ("kept", "passing", "late"):
        node.create(name)
    node.cli("acquire", "kept", "-v", f"kept:{tmp_path}")
    (tmp_path / "file").touch()
    holder = node.holder()
    node.acquire("passing", "passing", holder=holder)
    holder.kill()
    node.cli("shutdown")
    assert driver.leftovers() == [] and not (tmp_path / "file").exists()
    assert "shutting down" in node.fails("acquire", "late", "-v", "late")

    node.reboot()
    node.wait_ready("kept")
    assert (tmp_path / "file").exists() and not node.workload("passing")


def test_shutdown_takes_nothing_from_a_live_process(node, driver):
    node.create("db")
    node.acquire("w", "db", holder=node.holder())
    assert "workload default/w" in node.fails("shutdown", "--timeout", "200ms")
    assert driver.count("NodeUnpublishVolume") == 0


def test_nothing_is_mounted_once_the_shutdown_has_begun(node, driver):
    node.create("db")
    holder = node.holder()
    node.acquire("w", "db", holder=holder)
    node.acquire("queued", "db", holder=node.holder(), wait=False)
    node.fails("shutdown", "--timeout", "200ms")
    node.wait_gone("queued")
    kernel.unmount(node.path("w"))
    wait_until(lambda: "has vanished" in node.log, "berthd to notice")
    holder.kill()
    node.cli("shutdown")
    assert driver.count("NodePublishVolume") == 1 and driver.leftovers() == []


def test_the_generator_has_fstab_lines_wait_for_the_daemon(lab, tmp_path):
    need_programs("systemd-analyze")
    (tmp_path / "fstab").write_text("db /srv/my\\040db berth defaults,noatime 0 0\n"
                                    "media /srv/media berth nofail\n"
                                    "/dev/sdz /srv/other ext4 defaults 0 0\n")
    normal, early = lab.directory("normal"), lab.directory("early")
    lab.run("env", f"SYSTEMD_FSTAB={tmp_path}/fstab", REPOSITORY / "packaging/berth-generator",
            normal, early, normal)
    db, media = sorted(early.glob("*.mount"), reverse=True)
    assert (db.name, media.name) == (r"srv-my\x20db.mount", "srv-media.mount")
    assert "local-fs" not in db.read_text()
    assert "berth-shutdown.service" in (normal / f"{db.name}.d/berth.conf").read_text()
    assert (early / "local-fs.target.requires" / db.name).resolve() == Path("/dev/null")
    assert (early / "remote-fs.target.requires" / db.name).resolve() == db
    assert "TimeoutSec=infinity" in media.read_text() and "Timeout" not in db.read_text()
    assert (normal / "var-lib-berth-pods-.mount.d/berth.conf").exists()


def test_systemd_accepts_the_units(lab, node, tmp_path):
    need_programs("systemd-analyze")
    for template in (REPOSITORY / "packaging").glob("*.service.in"):
        (tmp_path / template.stem).write_text(
            re.sub("@(bin|helper)dir@", str(node.programs), template.read_text()))
    shutil.copy(EXAMPLES / "srv-media.mount", tmp_path)
    service = (EXAMPLES / "notes.service").read_text()
    (tmp_path / "notes.service").write_text(service.replace("=berth ", f"={node.programs}/berth "))
    verdict = lab.run("systemd-analyze", "verify", "--man=no", *sorted(tmp_path.iterdir()),
                      stderr=subprocess.STDOUT)
    assert verdict.stdout == ""


def test_the_example_service_writes_as_its_user(node):
    need_root()
    unit = (EXAMPLES / "notes.service").read_text().replace("\\\n", " ")
    set_up, start = (shlex.split(line.split("berth ", 1)[1]) for line in unit.splitlines()
                     if line.startswith(("#   berth ", "ExecStart=")))
    node.cli(*set_up)
    service = node.cli_in_background(*start)
    wait_until(lambda: kernel.read_process(service.pid).name == "sleep", "the service to start")
    assert (node.path("notes") / "boots").stat().st_uid == 65534
