"""`berth run --snapshot`, and how a dump gets its copy."""

import os
import subprocess
import tarfile

import pytest

from support.copies import dump, mounted, names, wait_only, write
from support.disks import MIB, Disk, free_bytes
from support.needs import need_root
from support.wait import wait_until


def start_reader(node, *flags):
    """A command that prints /run/copy/note now, and again when its input ends."""
    script = "cd /run/copy && cat note - note && ! touch new"
    reader = node.cli_in_background("run", *flags, "--", "sh", "-c", script, stdin=subprocess.PIPE)
    wait_until(lambda: reader.stdout or not reader.running, "the command to start")
    return reader


def finish(reader):
    reader.process.stdin.close()
    return reader.wait().stdout


@pytest.mark.parametrize("plugin", ["local", "strict"])
def test_busy_volume_is_read_from_a_copy_that_goes_afterwards(node, driver, plugin):
    node.create("db", plugin, reclaimPolicy="retain")
    with mounted(node, "db") as path:
        (path / "note").write_text("then ")
        reader = start_reader(node, "--snapshot", "db:/run/copy")
        (path / "note").write_text("now")
        assert finish(reader) == "then then "
        wait_only(node, "db")
    assert len(driver.backend.volumes) == (plugin == "strict") and not driver.backend.snapshots


def test_copy_of_a_local_volume_reserves_no_space(lab):
    node, disk = lab.node(start=False), Disk(lab)
    disk.mount(node.root / "local")
    node.start().cli("volume", "create", "db", "--size", "100Mi")
    with mounted(node, "db") as path:
        (path / "note").write_text("small")
        assert free_bytes(disk.path) < 100 * MIB
        assert finish(start_reader(node, "--snapshot", "db:/run/copy")) == "smallsmall"
    wait_only(node, "db")
    node.shut_down()
    disk.unmount()


@pytest.mark.driver(without=["CREATE_DELETE_SNAPSHOT"])
def test_idle_volume_is_read_directly_and_admits_no_writer_meanwhile(node, driver, tmp_path):
    node.create("db", accessMode="ReadWriteMany")
    write(node, "db", "idle ")
    reader = start_reader(node, "--snapshot", "db:/run/copy")
    node.restart()
    node.acquire("writer", "db", wait=False)
    node.wait_waiting("writer", "is copying")
    node.acquire("reader", "db:ro")
    assert names(node) == ["db"]
    assert finish(reader) == "idle idle "
    node.wait_ready("writer")

    message = node.fails("volume", "dump", "db")
    assert "workload writer" in message and "Stop its users" in message


def test_driver_that_copies_live_files_is_not_trusted_with_a_busy_volume(lab, node):
    driver = lab.driver(node, name="nfs.csi.k8s.io")
    node.create("db", driver.name)
    with mounted(node, "db"):
        assert "file by file" in node.fails("volume", "dump", "db")
    assert driver.count("CreateSnapshot") == 0


def test_directory_that_is_never_quiet_fails_and_leaves_nothing(node):
    node.cli("volume", "create", "db")
    with mounted(node, "db") as path:
        writer = node.spawn("sh", "-c", 'while :; do echo >>"$0"; done', path / "log")
        wait_until((path / "log").exists)
        for _ in range(20):
            attempt = node.cli("volume", "dump", "db", status=None)
            if attempt.status:
                break
        assert "kept changing" in attempt.stderr and "Stop its users" in attempt.stderr
        wait_only(node, "db")
        writer.kill()


def test_snapshot_a_volume_and_its_copy_can_be_used_together(node, tmp_path):
    node.cli("volume", "create", "db")
    write(node, "db", "monday ")
    node.cli("snapshot", "create", "db", "db")
    write(node, "db", "tuesday ")
    shown = node.cli("run", "--snapshot", "@db:/run/a", "-v", "db:/run/b",
                     "--snapshot", "db:/run/c", "--", "sh", "-c",
                     "echo wednesday >/run/b/note; cat /run/[acb]/note").stdout
    assert shown == "monday wednesday\ntuesday "
    dump(node, "db", tmp_path / "s.tar", kind="snapshot")
    with tarfile.open(tmp_path / "s.tar") as tar:
        assert tar.extractfile("./note").read() == b"monday "
    wait_only(node, "db", snapshots=["db"])


@pytest.mark.parametrize("kind", ["volume", "snapshot"])
def test_dump_leaves_a_local_copy_to_berthd_which_deletes_it_even_after_a_crash(lab, node, kind):
    need_root()
    node.cli("volume", "create", "db")
    with mounted(node, "db") as path:
        (path / "note").write_bytes(bytes(range(256)) * 16384)
        if kind == "snapshot":
            node.cli("snapshot", "create", "db", "db")
        reader, writer = os.pipe()
        dumping = node.cli_in_background(kind, "dump", "db", stdout=writer)
        os.close(writer)
        with open(reader, "rb") as archive:
            archive.read(1)
            [copy] = [each for each in node.api.get("volumes") if each["name"] != "db"]
            # The driver takes this for a part of the copy, and cannot remove a mount point.
            obstacle = node.root / f"local/trash/volume-{copy['handle']}~"
            obstacle.mkdir()
            lab.run("mount", "-t", "tmpfs", "obstacle", obstacle)
            archive.read()
        dumping.wait()
        assert node.volume(copy["name"])["state"] == "deleting"

    if kind == "snapshot":
        node.cli("snapshot", "delete", "db")
    node.cli("volume", "delete", "db")
    assert names(node) == [copy["name"]]
    node.crash()
    lab.run("umount", obstacle)
    node.start()
    wait_only(node)
    for folder in "volumes", "snapshots", "work", "trash":
        assert os.listdir(node.root / "local" / folder) == []


def test_copy_never_gets_the_directory_of_its_source(node, driver, tmp_path):
    node.create("db", parameters={"subDir": "photos/"})
    with mounted(node, "db"):
        dump(node, "db", tmp_path / "db.tar")
    node.cli("snapshot", "create", "db", "s")
    node.cli("volume", "revert", "db", "s")
    node.cli("volume", "move", "db", "--plugin", "strict")
    directories = [call.request.parameters["subDir"] for call in driver.calls("CreateVolume")]
    assert len(set(directories)) == 4
    assert all(each.startswith("photos-") for each in directories[1:])


def test_bad_requests_for_copies_say_what_is_wrong(node):
    node.cli("volume", "create", "db")
    for flag, message in [("db", "needs a path"), ("db:/d:rw", "read-only"),
                          ("bd:/d", 'no volume "bd"'), ("@s:/d", "no snapshot")]:
        assert message in node.fails("run", "--snapshot", flag, "--", "true", status=125)
    for body, message in [({"copies": [{}]}, "either volume or snapshot"),
                          ({"copies": [{"volume": "db"}] * 2}, "twice"),
                          ({"fill": {"name": "a", "replaces": "db"}}, "either name or replaces"),
                          ({"fill": {"name": "a", "spec": {"fromVolume": "db"}}}, "takes no")]:
        assert message in node.api.request("PUT", "workloads/w", body).error["message"]
    node.acquire("w")
    assert "filling no volume" in node.api.request("POST", "workloads/w/commit").error["message"]
