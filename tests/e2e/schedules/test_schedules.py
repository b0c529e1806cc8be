"""Schedules that keep snapshots: their times, their commands, their groups and their stalls."""

import json
import signal
import sqlite3
import sys

import pytest

from support.needs import need_loop_devices
from support.schedules import create, shell, show, snapshots, wait_ok
from support.wait import wait_until

DAY_MS = 86_400_000

# Keeps a counter in each directory, and never lets a later one get ahead of an earlier one.
COUNTER = """
import itertools, os, sys
files = [os.open(f"{path}/count", os.O_WRONLY | os.O_CREAT) for path in sys.argv[1:]]
for count in itertools.count():
    for file in files:
        os.pwrite(file, b"%12d" % count, 0)
    os.sched_yield()
"""


def shift_records(node, delta_ms):
    """To a daemon that is down, this is as if the clock had moved the other way."""
    with sqlite3.connect(node.root / "berth.db") as store:
        for key, value in store.execute("select key, value from records").fetchall():
            if key.startswith(("catalog/schedule", "catalog/volumes")):
                stored = json.loads(value)
                for field in {"createdMs", "startedMs", "endedMs"} & set(stored["record"]):
                    stored["record"][field] += delta_ms
                store.execute("update records set value = ? where key = ?",
                              (json.dumps(stored), key))
    store.close()


def metric(node, name):
    page = node.api.request("GET", "/metrics").body.decode()
    return [line.split()[-1] for line in page.splitlines() if line.startswith(name + "{")]


def test_retention_removes_only_its_own_and_only_after_a_good_copy(node, driver):
    node.create("db")
    node.cli("snapshot", "create", "db", "mine")
    create(node, "--volume", "db")
    create(node, "--volume", "db", name="other")
    assert metric(node, "berth_volume_last_copy_age_seconds") == ["+Inf"]
    node.cli("schedule", "run", "other")
    foreign = snapshots(node)
    made = [node.json("schedule", "run", "s")["copies"][0]["snapshot"] for _ in range(3)]
    assert snapshots(node) == foreign + made[1:]
    assert float(*metric(node, "berth_volume_last_copy_age_seconds")) < 3600

    for _ in range(3):
        driver.fail("CreateSnapshot", "RESOURCE_EXHAUSTED", "the pool is full")
        assert "the pool is full" in node.fails("schedule", "run", "s")
    stall = node.wait_unsettled("the pool is full")
    assert (stall["kind"], stall["object"], stall["stalled"]) == ("schedule", "default/s", True)
    assert metric(node, "berth_schedule_healthy") == ["1", "0"]
    assert snapshots(node) == foreign + made[1:]

    node.cli("retry")
    wait_ok(node)
    kept = snapshots(node)
    assert kept[:-1] == foreign + made[2:]
    node.cli("schedule", "delete", "s")
    assert snapshots(node) == kept and len(driver.backend.snapshots) == 4


def test_it_runs_by_itself_for_the_volumes_that_its_selector_finds(node):
    for name, label in [("a", "backup=yes"), ("b", "backup=no")]:
        node.cli("volume", "create", name, "--label", label)
    create(node, "--selector", "backup=yes", every="1s", keep=1)
    first = wait_until(lambda: show(node)["copies"][0].get("snapshot"), "a first snapshot")
    wait_until(lambda: first not in snapshots(node), "it to be replaced")
    node.cli("volume", "create", "c", "--label", "backup=yes")
    wait_until(lambda: snapshots(node, "c"), "the new volume to be found")
    assert snapshots(node, "b") == []
    node.cli("schedule", "delete", "s")
    node.wait_settled()


@pytest.mark.parametrize("days", [-30, 400], ids=["downtime", "clock-was-ahead"])
def test_it_catches_up_once(node, days):
    node.cli("volume", "create", "db")
    create(node, "--volume", "db", "--at", "03:00", keep=9)
    node.cli("schedule", "run", "s")
    node.stop()
    shift_records(node, days * DAY_MS)
    node.start()
    wait_until(lambda: len(snapshots(node)) > 1, "the run that was missed")
    wait_ok(node)
    node.restart()
    node.cli("schedule", "run", "s")
    assert len(snapshots(node)) == 3


def test_run_that_cannot_start_is_overdue_and_waits_for_its_plugin(node, driver):
    node.create("db")
    create(node, "--volume", "db")
    node.stop()
    driver.kill()
    shift_records(node, -2 * DAY_MS + DAY_MS // 4)
    node.start()
    assert node.wait_unsettled("db is overdue, and is waiting for plugin strict")["stalled"]
    driver.start()
    wait_ok(node)


def test_volumes_in_use_are_cut_at_one_instant(node):
    need_loop_devices()
    for name in "data", "log":
        node.cli("volume", "create", name, "--size", "16Mi")
    node.acquire("w", "data", "log")
    writer = node.spawn(sys.executable, "-c", COUNTER, node.path("w", 0), node.path("w", 1))
    count = node.path("w", 1) / "count"
    wait_until(lambda: count.exists() and int(count.read_text() or 0) > 0, "the writer")
    create(node, "--volume", "data", "--volume", "log", keep=1)
    node.cli("schedule", "run", "s")
    copies = node.json("schedule", "run", "s")["copies"]
    assert writer.running
    writer.kill()

    counts = []
    for copy in copies:
        node.cli("volume", "create", f"{copy['volume']}2", "--from-snapshot", copy["snapshot"])
        counts.append(int(shell(node, f"{copy['volume']}2", "cat count")))
    assert counts[0] > 0 and counts[0] - counts[1] in (0, 1)

    pool = node.root / "local/snapshots"
    assert len(list(pool.iterdir())) == 2
    assert "cut in a group" in node.cli("snapshot", "delete", copies[0]["snapshot"]).stderr
    assert "lastCopyAt" not in show(node)
    node.cli("snapshot", "delete", copies[1]["snapshot"])
    assert list(pool.iterdir()) == []


def test_directory_that_a_writer_would_make_fail_is_pointed_out_at_once(node):
    need_loop_devices()
    node.cli("volume", "create", "db")
    assert "volume move db --plugin local --size" in create(node, "--volume", "db").stderr
    node.cli("volume", "move", "db", "--plugin", "local", "--size", "8Mi")
    assert create(node, "--volume", "db").stderr == ""


def test_group_whose_daemon_dies_before_the_cut_is_deleted_and_cut_again(node):
    for name in "data", "log":
        node.cli("volume", "create", name)
    create(node, "--volume", "data", "--volume", "log")
    [driver] = node.helpers("berth-csi-local")
    driver.signal(signal.SIGSTOP)
    node.cli_in_background("schedule", "run", "s")
    node.wait_unsettled("CreateVolumeGroupSnapshot")
    late = {each["uid"] for each in node.api.get("snapshots")}
    node.crash()
    driver.signal(signal.SIGCONT)
    node.start()
    wait_ok(node)
    kept = node.api.get("snapshots")
    assert [each["ready"] and each["uid"] not in late for each in kept] == [True, True]
    assert {each.name for each in (node.root / "local/snapshots").iterdir()} == {
        each["handle"] for each in kept}


@pytest.mark.long
def test_more_volumes_than_one_run_takes(node):
    for number in range(130):
        node.create(f"v{number}", "local", labels={"backup": "yes"})
    create(node, "--selector", "backup=yes", keep=1)
    for _ in range(2):
        copies = node.cli_in_background("-o", "json", "schedule", "run", "s").wait(0, 200).json
    node.wait_settled()
    assert len({each["cut"] for each in copies["copies"]}) == 3
    assert len(snapshots(node)) == len(list((node.root / "local/snapshots").iterdir())) == 130


def test_volume_that_cannot_be_cut_fails_its_group_unless_they_are_cut_separately(lab, node):
    need_loop_devices()
    for name in "busy", "calm":
        node.cli("volume", "create", name, "--size", "8Mi")
    node.acquire("w", "busy")
    lab.run("fsfreeze", "--freeze", node.path("w"))
    lab.defer(lab.run, "fsfreeze", "--unfreeze", node.path("w"))
    create(node, "--volume", "busy", "--volume", "calm")
    assert "someone else has frozen" in node.fails("schedule", "run", "s")
    wait_until(lambda: snapshots(node) == [], "the failed snapshots to go")
    create(node, "--volume", "busy", "--volume", "calm", "--separately", "--replace")
    assert "volume busy: " in node.fails("schedule", "run", "s")
    assert len(snapshots(node, "calm")) == 1


def test_commands_surround_the_cut_and_not_the_wait_for_it_to_be_usable(node, driver, tmp_path):
    node.create("db")
    log = tmp_path / "log"
    create(node, "--volume", "db", "--before", f"echo before $BERTH_SCHEDULE_VOLUMES >>{log}",
           "--after", f"echo after >>{log}")
    driver.backend.snapshot_polls = 1
    cut, poll = driver.hold("CreateSnapshot"), driver.hold("CreateSnapshot")
    run = node.cli_in_background("schedule", "run", "s")
    cut.wait()
    assert log.read_text() == "before db\n"
    cut.release()
    poll.wait()
    wait_until(lambda: log.read_text() == "before db\nafter\n", "the second command")
    assert run.running
    poll.release()
    run.wait()


def test_failed_first_command_cuts_nothing_and_its_words_are_not_published(node, driver, tmp_path):
    node.create("db")
    create(node, "--volume", "db", "--before", "echo hunter2; exit 3",
           "--after", f"touch {tmp_path}/after")
    message = node.fails("schedule", "run", "s")
    assert "before the cut failed: it exited with status 3: hunter2" in message
    assert (tmp_path / "after").exists() and driver.count("CreateSnapshot") == 0
    node.wait_unsettled("status 3")
    assert "hunter2" not in str([show(node), node.status(), node.events(), node.log])
    assert "hunter2" in node.cli("schedule", "inspect", "s").stdout


@pytest.mark.parametrize("victims", ["command", "daemon", "host"])
def test_second_command_runs_and_no_late_cut_counts(node, driver, tmp_path, victims):
    node.create("db")
    log = tmp_path / "log"
    create(node, "--volume", "db", "--before", f"echo lock >>{log}",
           "--after", f"echo unlock >>{log}")
    cut = driver.hold("CreateSnapshot")
    run = node.cli_in_background("schedule", "run", "s")
    cut.wait()
    if victims == "command":
        run.signal(signal.SIGINT)
    elif victims == "daemon":
        node.crash()
    else:
        for helper in node.helpers("berth-backup"):
            helper.signal(signal.SIGSTOP)
        node.power_off()
        assert log.read_text() == "lock\n"
        cut.discard()
        driver.kill()  # so that no new run can begin
        node.start()
    wait_until(lambda: log.read_text().startswith("lock\nunlock\n"), "the second command")
    if victims != "host":
        cut.release()

    if victims == "command":
        node.wait_settled()
        assert show(node)["state"] == "new"
        node.cli("schedule", "run", "s")
    elif victims == "daemon":
        node.start()
    else:
        driver.start()
    wait_ok(node)
    assert log.read_text() == "lock\nunlock\n" * 2
    assert len(snapshots(node)) == len(driver.backend.snapshots) == 1
    assert node.api.get("snapshots")[0]["ready"]


def test_mistakes_are_refused_and_a_lost_volume_is_a_stall(node):
    for name in "a", "b":
        node.cli("volume", "create", name)
    usual = ["schedule", "create", "s", "--volume", "a", "--every", "24h", "--keep"]
    for flags, text in [(["0"], "from 1 to"), (["1", "--at", "25:00"], "not a time of day"),
                        (["1", "--volume", "c"], 'no volume "c"'),
                        (["1", "--at", "3:00", "--time-zone", "Mars/Base"], "no zone"),
                        (["1", "--selector", "a in ("], "selects no label"),
                        (["1", "--restic", "nothing"], "no secret default/nothing")]:
        assert text in node.fails(*usual, *flags)
    node.cli(*usual, "1", "--volume", "b")
    assert "unchanged" in node.cli(*usual, "1", "--volume", "b").stdout
    assert "--replace" in node.fails(*usual, "2")

    node.cli("volume", "delete", "a")
    assert node.wait_unsettled('no volume "a"')["stalled"]
    assert 'no volume "a"' in node.fails("schedule", "run", "s")
    assert len(snapshots(node, "b")) == 1
    assert "failed" in node.cli("schedule", "list").stdout
