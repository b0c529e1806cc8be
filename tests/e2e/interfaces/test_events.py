"""The history of events, who asked for each, and the program of --on-event."""
import json
import os

import pytest

from support.needs import need_loop_devices, need_programs
from support.script import ALWAYS
from support.wait import wait_until


def find(node, kind, reason):
    return [event for event in node.events() if (event["kind"], event["reason"]) == (kind, reason)]


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def cause_warning(node, driver, name):
    driver.fail("CreateVolume", "INVALID_ARGUMENT", f"no {name} $(here)")
    node.fails("volume", "create", name, "--plugin", "strict")


def test_events_say_who_asked_and_only_for_what_was_asked(node, driver):
    creator = node.cli("volume", "create", "db", "--plugin", "strict")
    holder = node.acquire_in_background("db", name="ends")
    node.wait_ready("ends")
    holder.kill()
    node.wait_gone("ends")
    node.acquire("w", "db")
    releaser = node.cli("release", "w")
    node.api.put("secrets/login", {"data": {"password": "hunter2hunter2"}})

    assert f"berth[{creator.pid}]" in find(node, "volume", "created")[0]["by"]
    by_itself, asked = find(node, "workload", "released")
    assert "by" not in by_itself and "by" not in find(node, "volume", "attached")[0]
    assert "root" in asked["by"] and f"berth[{releaser.pid}]" in asked["message"]
    assert find(node, "secret", "requested")[0]["object"] == "default/login"
    assert f"berth[{creator.pid}]" in node.cli("events").stdout


def test_events_say_who_lifted_a_protection_and_which_settings_changed(node, driver):
    node.create("db", protected=True)
    asker = node.cli("volume", "modify", "db", "--unprotect")
    node.cli("volume", "modify", "db", "--label", "app=shop", "--mount-option", "pass=hunter2")
    assert f"berth[{asker.pid}]" in find(node, "volume", "unprotected")[0]["by"]
    [modified] = find(node, "volume", "modified")
    assert modified["message"] == "new settings: mountOptions, labels" and "by" in modified


def test_a_mount_that_keeps_failing_does_not_flood_the_history(node, driver):
    node.create("db")
    driver.fail("NodeStageVolume", times=4)
    node.acquire("w", "db", wait=False)
    node.retry_until(lambda: node.workload("w")["state"] == "ready")
    assert driver.count("ControllerPublishVolume") > 1
    node.release("w")
    node.acquire("w", "db")
    assert len(find(node, "volume", "attached")) == 2


def test_the_program_hears_of_a_full_volume_whose_writer_has_ended(node, tmp_path):
    need_loop_devices()
    need_programs("mkfs.ext4")
    heard = tmp_path / "heard"
    node.cli("volume", "create", "db", "--size", "8Mi")
    node.cli("run", "-v", "db:/mnt", "--", "dd", "if=/dev/zero", "of=/mnt/f", "bs=4k", status=1)
    node.wait_free("db")
    node.stop()
    node.start("--on-event", script(tmp_path / "hook", f"cat >>{heard}"))
    wait_until(lambda: heard.exists() and '"reason":"full"' in heard.read_text())


def test_events_outlast_a_crash_and_a_torn_line_and_their_files_stay_bounded(node, driver):
    journal = node.root / "events.log"
    node.create("db")
    before = node.events()
    wait_until(lambda: "default/db" in journal.read_text())
    node.crash()
    with journal.open("a") as file:
        file.write('{"sequence": 99, "ki')
    node.start()
    assert node.events()[:len(before)] == before

    node.stop()
    filler = {"timeMs": 1, "kind": "node", "reason": "filler"}
    for first in (1000, 3000):
        with journal.open("a") as file:
            file.writelines(json.dumps({"sequence": first + n, **filler}) + "\n"
                            for n in range(1000))
        node.start()
        node.create(f"v{first}")
        node.restart()
        events = node.events()
        assert len(events) == 1000 and events[-1]["sequence"] > first + 999
        assert find(node, "volume", "created")[-1]["object"] == f"default/v{first}"
        node.stop()
    assert "filler" not in journal.read_text()
    assert '"sequence": 1000,' not in (node.root / "events.log.1").read_text()
    node.start()


def test_the_program_gets_each_warning_in_order_though_it_fails(node, driver, tmp_path):
    heard = tmp_path / "heard"
    node.stop()
    node.start("--on-event", script(tmp_path / "hook", f"cat >>{heard}; exit 3"))
    node.create("fine")
    for name in ("one", "two"):
        cause_warning(node, driver, name)
    wait_until(lambda: heard.exists() and "no two" in heard.read_text())

    events = [json.loads(line) for line in heard.read_text().splitlines()]
    assert [(each["object"], each["level"], each["node"]) for each in events] == [
        (f"default/{name}", "warning", node.name) for name in ("one", "two")]
    assert "no one $(here)" in events[0]["message"]
    wait_until(lambda: "--on-event failed" in node.log)


def test_a_program_that_hangs_holds_up_neither_requests_nor_a_stop(node, driver, tmp_path):
    gate, started = tmp_path / "gate", tmp_path / "started"
    os.mkfifo(gate)
    node.stop()
    node.start("--on-event", script(tmp_path / "hook", f"echo >{started}; read x <{gate}"))
    cause_warning(node, driver, "one")
    wait_until(started.exists)
    cause_warning(node, driver, "two")
    node.create("db")
    node.acquire("w", "db")
    node.restart()
    gate.write_text("go\n")


@pytest.mark.parametrize("program", ["/no/such/program", "/bin/echo hello", "/etc/passwd"])
def test_a_program_that_cannot_run_is_refused_at_the_start(node, program):
    node.stop()
    assert "--on-event" in node.launch("--on-event", program).wait(1).stderr
    node.start()


def test_the_program_hears_of_a_stall_and_of_a_volume_that_fills_up(node, driver, tmp_path):
    heard = tmp_path / "heard"
    node.create("db", size="1Mi")
    stuck = node.create("stuck")["handle"]
    node.acquire("w", "db")
    (node.path("w") / "file").write_bytes(bytes(950 << 10))
    driver.fail("NodeStageVolume", message="no route", times=ALWAYS, volume_id=stuck)
    node.acquire("waits", "stuck", wait=False)
    node.stop()
    node.start("--on-event", script(tmp_path / "hook", f"cat >>{heard}"))

    wait_until(lambda: heard.exists() and "no route" in heard.read_text()
               and "93% full" in heard.read_text())
    events = [json.loads(line) for line in heard.read_text().splitlines()]
    assert sorted((each["object"], each["reason"]) for each in events) == [
        ("default/db", "nearly-full"), ("default/stuck", "stalled")]
