"""The command line, as a person and a script meet it."""

import json
import os
import pty
import select
import signal

import pytest

from support.script import ALWAYS
from support.wait import wait_until

ESCAPE = "\x1b]0;owned\x07"


@pytest.mark.node(start=False)
def test_wrong_usage_and_a_missing_daemon_have_their_own_statuses(node):
    assert 'did you mean "volume"' in node.fails("volme", "list", status=2)
    assert "volume name" in node.fails("volume", "create", "../x", status=2)
    assert "not both" in node.fails("acquire", "w", "--pid", "1", "--ttl", "1s", status=2)
    assert "\x1b" not in node.fails("volume", "inspect", ESCAPE, status=2)
    message = node.fails("volume", "list")
    assert str(node.root) in message and "is berthd running" in message
    assert len(message.splitlines()) == 1
    assert "Example:" in node.cli("release", "--help").stdout
    with open("/dev/full", "w") as full:
        assert "No space left" in node.fails("--help", stdout=full)


@pytest.mark.node(start=False)
def test_status_with_a_timeout_waits_for_the_daemon_to_start(node):
    node.fails("status", "--timeout", "50ms")
    status = node.cli_in_background("status", "--timeout", "5m", "-o", "json")
    node.start()
    assert status.wait().json["node"] == "n1"


def test_a_volume_from_its_creation_to_its_deletion(node, driver):
    create = ["volume", "create", "db", "--plugin", "strict", "--size", "2Mi", "--param", "a=b=c",
              "--access", "ReadWriteOnce", "--fs-type", "xfs", "--mount-option", "noatime"]
    assert node.cli(*create).stdout == "volume db created\n"
    assert node.cli(*create).stdout == "volume db unchanged\n"
    request = driver.calls("CreateVolume")[0].request
    assert request.capacity_range.required_bytes == 2 << 20
    assert request.parameters["a"] == "b=c"
    assert request.volume_capabilities[0].mount.fs_type == "xfs"
    assert request.volume_capabilities[0].mount.mount_flags == ["noatime"]

    workload = node.json("acquire", "w", "-v", "db")
    assert workload["volumes"][0]["state"] == "mounted"
    assert node.json("workload", "list") == [node.json("workload", "inspect", "w")]
    header, row = map(str.split, node.cli("volume", "list").stdout.splitlines())
    cells = dict(zip(header, row))
    assert (cells["NAME"], cells["SIZE"], cells["HOLDERS"]) == ("db", "2Mi", "w")
    assert "  - workload: w\n" in node.cli("volume", "inspect", "db").stdout
    assert node.cli("workload", "list").stdout.splitlines()[1].split()[:3] == [
        "w", "ready", "manual"]
    assert node.json("volume", "list", "-n", "other") == []

    assert "volume" in node.cli("release", "db").stderr
    assert "w" in node.fails("volume", "delete", "db")
    assert node.json("release", "w")["released"]
    node.cli("volume", "delete", "db")
    assert node.cli("volume", "list").stdout.split() == header


def test_a_registered_volume_is_destroyed_only_by_force(node, driver):
    driver.backend.add_volume("vol-1")
    register = ["volume", "register", "db", "--plugin", "strict", "--handle", "vol-1"]
    node.cli(*register)
    assert "--force" in node.fails("volume", "delete", "db")
    node.cli("volume", "deregister", "db")
    assert driver.count("DeleteVolume") == 0
    node.cli(*register)
    node.cli("volume", "delete", "db", "--force")
    assert driver.count("DeleteVolume", volume_id="vol-1") == 1


def test_a_secret_goes_from_files_to_the_driver_and_is_never_shown(node, driver, tmp_path):
    (tmp_path / "key").write_text("two\nlines\n")
    made = node.cli("secret", "create", "nas", "--from-env-file", "-",
                    "--from-file", f"key={tmp_path}/key", input="\ufeffpassword=hunter2\r\n")
    node.cli("volume", "create", "db", "--plugin", "strict", "--secret", "provision=nas")
    assert dict(driver.calls("CreateVolume")[0].request.secrets) == {
        "password": "hunter2", "key": "two\nlines\n"}
    listed = node.cli("secret", "list").stdout
    assert listed.splitlines()[1].split() == ["nas", "key,password"]
    assert "hunter2" not in made.stdout + listed
    node.cli("volume", "delete", "db")
    node.cli("secret", "delete", "nas")
    assert node.json("secret", "list") == []


def test_status_explains_a_stall_and_escapes_the_drivers_words(node, driver):
    node.create("db")
    failure = driver.fail("NodeStageVolume", message=f"NAS is booting{ESCAPE}", times=ALWAYS)
    node.cli("acquire", "w", "-v", "db", "--no-wait")
    wait_until(lambda: node.status()["stalledCount"], "the stall to show")
    assert "stalled" in node.fails("status", "--check")
    parts = ("STALLED for", "NodeStageVolume", "strict", "last error:  ", "NAS is booting",
             "next try:")
    wait_until(lambda: all(map(node.cli("status").stdout.__contains__, parts)), "every detail")
    for command in (["status"], ["events"], ["workload", "list"], ["workload", "inspect", "w"]):
        assert "\x1b" not in node.cli(*command).stdout + node.cli(*command, "-ojson").stdout

    failure.release()
    node.cli("retry")
    node.wait_ready("w")
    node.wait_settled()
    node.cli("status", "--check")


def test_events_are_followed_until_the_daemon_stops(node, driver):
    node.acquire("early")
    follower = node.cli_in_background("events", "--follow", "-o", "json")
    wait_until(lambda: "default/early" in follower.stdout, "the history")
    node.acquire("late")
    wait_until(lambda: "default/late" in follower.stdout, "a new event")
    node.stop()
    assert "berthd" in follower.wait(1).stderr
    numbers = [json.loads(line)["sequence"] for line in follower.stdout.splitlines()]
    assert numbers == sorted(set(numbers))


def test_a_terminal_shows_who_holds_the_volume(node, driver):
    node.create("db")
    node.acquire("owner", "db")
    screen, terminal = pty.openpty()
    shown = bytearray()

    def shows(text):
        while select.select([screen], [], [], 0)[0]:
            shown.extend(os.read(screen, 4096))
        return text in shown
    waiter = node.cli_in_background("acquire", "w", "-v", "db", stderr=terminal)
    wait_until(lambda: shows(b"owner"), "the progress line")
    node.release("owner")
    waiter.wait()
    wait_until(lambda: shows(b"waiting for") and shown.endswith(b"\r\x1b[K"), "its erasure")
    os.close(screen)
    os.close(terminal)


def test_an_interrupted_acquire_gives_back_before_it_returns(node, driver):
    node.create("db")
    stage = driver.hold("NodeStageVolume")
    detach = driver.hold("ControllerUnpublishVolume")
    acquire = node.cli_in_background("acquire", "w", "-v", "db")
    stage.wait()
    acquire.signal(signal.SIGINT)
    wait_until(lambda: node.workload("w")["state"] == "releasing", "the give-back to begin")
    stage.release()
    detach.wait()
    assert acquire.running
    detach.release()
    assert "was given back" in acquire.wait(-signal.SIGINT).stderr
    assert not node.workload("w") and driver.leftovers() == []


def test_an_acquire_that_loses_the_daemon_says_what_may_remain(node, driver):
    node.create("db")
    stage = driver.hold("NodeStageVolume")
    acquire = node.cli_in_background("acquire", "w", "-v", "db")
    stage.wait()
    node.crash()
    assert "berth release w" in acquire.wait(1).stderr
    stage.release()
    node.start()
    assert node.json("acquire", "w", "-v", "db")["state"] == "ready"


def test_a_process_or_a_ttl_can_hold_a_workload(node, driver):
    node.create("db")
    holder = node.holder()
    node.cli("acquire", "w", "-v", "db", "--pid", holder.pid)
    assert f"[{holder.pid}]" in node.cli("workload", "list").stdout
    holder.kill()
    node.wait_gone("w")
    assert node.json("acquire", "w", "-v", "db", "--ttl", "1h")["holder"]["ttl"] == "1h"
