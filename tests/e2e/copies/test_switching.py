"""Revert, rename and move."""

import os
import shutil
import signal

import pytest

from support.copies import mounted, names, read, wait_only, write
from support.needs import need_loop_devices, need_programs
from support.wait import wait_until

CREATE = ("volume", "create", "db", "--access", "ReadWriteMany", "--mode", "750", "--sub-path",
          "data", "--label", "tier=gold", "--protect")
SETTINGS = ("accessMode", "mode", "subPath", "labels", "protected")


def settings(volume):
    return {key: volume.get(key) for key in SETTINGS}


def test_revert_keeps_the_name_the_settings_and_the_data_that_it_replaces(node):
    before = node.json(*CREATE)
    write(node, "db", "monday")
    node.cli("snapshot", "create", "db", "s")
    for day in "tuesday", "wednesday":
        write(node, "db", day)
        after = node.json("volume", "revert", "db", "s")
        assert read(node, "db") == "monday" and read(node, after["previous"]) == day
    assert settings(after) == settings(before) and after["state"] == "ready"
    assert "labels" not in node.volume(after["previous"])
    assert "unchanged" in node.cli(*CREATE).stdout
    assert any(event["reason"] == "replaced" for event in node.events())
    for volume in node.api.get("volumes"):
        assert f"default/{volume['name']};" in node.fails("volume", "register", "twin", "--plugin",
                                                          "local", "--handle", volume["handle"])


def test_revert_keeps_a_size_that_has_grown_since(node):
    need_loop_devices()
    node.cli("volume", "create", "db", "--size", "16Mi")
    node.cli("snapshot", "create", "db", "s")
    node.cli("volume", "expand", "db", "--size", "32Mi")
    assert node.json("volume", "revert", "db", "s")["capacityBytes"] == 32 << 20


def test_revert_refuses_a_snapshot_of_something_else(node, driver):
    node.cli("volume", "create", "db")
    node.cli("volume", "create", "other")
    node.cli("snapshot", "create", "other", "s")
    assert "is of volume other" in node.fails("volume", "revert", "db", "s")
    node.cli("volume", "move", "other", "--plugin", "strict")
    assert "other storage" in node.fails("volume", "revert", "other", "s")


def test_move_keeps_the_name_the_settings_and_the_original(node, driver):
    before = node.json(*CREATE)
    write(node, "db", "monday")
    node.cli("class", "create", "nas", "--plugin", "strict", "--param", "speed=slow")
    after = node.json("volume", "move", "db", "--class", "nas")
    assert (after["plugin"], after["parameters"]) == ("strict", {"speed": "slow"})
    assert settings(after) == settings(before)
    assert (driver.volume("db").path / "data/note").read_text() == "monday"
    assert node.volume(after["previous"])["handle"] == before["handle"]
    assert "unchanged" in node.cli(*CREATE).stdout
    assert "--class or --plugin" in node.fails("volume", "move", "db", status=2)


@pytest.mark.parametrize("damage", ["contents", "hole", "mode", "number of files"])
def test_move_does_not_switch_to_a_copy_that_differs(node, driver, lab, damage):
    """strace stops the helper between the copy and the comparison."""
    need_programs("strace")
    node.cli("volume", "create", "db")
    with mounted(node, "db") as path:
        (path / "note").write_text("monday")
        os.truncate(path / "note", 1 << 20)
    moving = node.spawn("strace", "-f", "-o", "/dev/stdout", "-e", "trace=syncfs",
                        "-e", "inject=syncfs:signal=STOP:when=1", node.programs / "berth",
                        "volume", "move", "db", "--plugin", "strict",
                        env={"ASAN_OPTIONS": "detect_leaks=0"})
    wait_until(lambda: "stopped by SIGSTOP" in moving.stdout, "the copy to be made")
    [copy] = (volume.path for volume in driver.backend.volumes.values())
    before = {path: path.stat() for path in (copy, copy / "note")}
    with open(copy / "note", "r+b") as note:
        if damage in ("contents", "hole"):
            os.pwrite(note.fileno(), b"!", 500_000 if damage == "hole" else 0)
    if damage == "mode":
        (copy / "note").chmod(0o600)
    if damage == "number of files":
        (copy / "extra").touch()
    for path, about in before.items():
        os.utime(path, ns=(about.st_atime_ns, about.st_mtime_ns))
    os.killpg(moving.pid, signal.SIGCONT)
    assert f"in its {damage.replace('hole', 'contents')}" in moving.wait(1).stderr
    wait_only(node, "db")
    assert node.volume("db")["plugin"] == "local"


@pytest.mark.parametrize("command", [("revert", "db", "s"), ("move", "db", "--plugin", "strict"),
                                     ("rename", "db", "new")], ids=lambda command: command[0])
def test_busy_volume_is_waited_for_and_its_user_is_named(node, driver, command):
    uid = node.create("db")["uid"]
    node.cli("snapshot", "create", "db", "s")
    node.acquire("server", "db")
    assert "in use by workload server" in node.fails("volume", *command, "--timeout", "300ms")
    wait_only(node, "db", snapshots=["s"])

    waiting = node.cli_in_background("volume", *command)
    wait_until(lambda: "in use by server" in waiting.stderr)
    node.release("server")
    waiting.wait()
    assert (node.volume("db") or {}).get("uid") != uid


def test_move_to_a_misspelt_class_fails_before_the_user_has_stopped_anything(node, driver):
    node.create("db")
    node.acquire("server", "db")
    message = node.fails("volume", "move", "db", "--class", "nsa", "--timeout", "2s")
    assert "timed out" not in message and 'class "nsa"' in message


def test_writer_that_comes_during_a_move_waits_and_gets_the_new_volume(node, driver):
    node.cli("volume", "create", "db", "--access", "ReadWriteMany")
    detach = driver.hold("ControllerUnpublishVolume")
    moving = node.cli_in_background("volume", "move", "db", "--plugin", "strict")
    detach.wait()
    node.acquire("writer", "db", wait=False)
    node.wait_waiting("writer", "is copying or replacing")
    detach.release()
    moving.wait()
    node.wait_ready("writer")
    (node.path("writer") / "note").write_text("late")
    assert (driver.volume("db").path / "note").read_text() == "late"


def test_rename_changes_only_the_name(node):
    before = node.json(*CREATE)
    node.cli("volume", "create", "taken")
    write(node, "db", "monday")
    node.cli("snapshot", "create", "db", "s")
    assert "already exists" in node.fails("volume", "rename", "db", "taken")
    after = node.json("volume", "rename", "db", "new")
    assert (after["uid"], settings(after)) == (before["uid"], settings(before))
    assert names(node) == ["new", "taken"] and read(node, "new") == "monday"
    assert [event["reason"] for event in node.events()].count("renamed") == 1
    node.cli("volume", "revert", "new", "s")


def test_lost_store_brings_back_the_names_that_a_revert_gave(node):
    node.cli("volume", "create", "db")
    write(node, "db", "monday")
    node.cli("snapshot", "create", "db", "s")
    write(node, "db", "tuesday")
    previous = node.json("volume", "revert", "db", "s")["previous"]
    node.stop()
    for file in [*node.root.glob("berth.db*"), node.root / "witness"]:
        file.unlink()
    node.start("--adopt")
    wait_only(node, "db", previous, snapshots=["s"])
    assert (read(node, "db"), read(node, previous)) == ("monday", "tuesday")


def test_store_from_the_middle_of_a_move_does_not_delete_its_result(node, driver, tmp_path):
    node.cli("volume", "create", "db")
    write(node, "db", "monday")
    attach = driver.hold("ControllerPublishVolume")
    moving = node.cli_in_background("volume", "move", "db", "--plugin", "strict")
    attach.wait()
    node.cli("backup", tmp_path / "copy.db")
    attach.release()
    moving.wait()
    write(node, "db", "tuesday")
    note = driver.volume("db").path / "note"

    node.stop()
    for file in node.root.glob("berth.db*"):
        file.unlink()
    shutil.copy(tmp_path / "copy.db", node.root / "berth.db")
    node.start()
    node.wait_unsettled("cannot tell whether")
    assert note.read_text() == "tuesday" and driver.count("DeleteVolume") == 0
