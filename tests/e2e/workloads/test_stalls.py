"""Work that cannot go on explains itself, and there is a way out."""

import errno
from datetime import datetime

import pytest

from support import kernel
from support.needs import need_loop_devices
from support.script import ALWAYS
from support.steps import CREATE, DETACH, DOWN, PUBLISH, STAGE, UNPUBLISH, UNSTAGE, UP
from support.wait import wait_until


def test_unpublish_that_keeps_failing_backs_off_and_shows_as_a_stall(node, driver):
    node.create("db")
    node.acquire("w", "db")
    node.cli("status", "--check")
    failure = driver.fail(UNPUBLISH, "INTERNAL", "stale file handle", times=ALWAYS)
    node.release("w", wait=False)
    failure.wait(4)
    # A late timer only lengthens a pause, so a sum is safe from a slow machine.
    assert failure.calls[3].arrived - failure.calls[0].ended > 0.5

    node.retry_until(lambda: node.status()["stalledCount"])
    entry = wait_until(lambda: [each for each in node.status()["unsettled"]
                                if each["stalled"] and each.get("nextRetry")])[0]
    assert (entry["step"], entry["plugin"]) == (UNPUBLISH, "strict")
    assert "stale file handle" in entry["lastError"] and "db" in entry["object"]
    assert "release" in entry["hint"] and entry["failures"] >= 4
    assert datetime.fromisoformat(entry["since"]) < datetime.fromisoformat(entry["nextRetry"])
    shown = node.cli("status", "--check", status=1).stdout
    assert all(text in shown for text in [UNPUBLISH, "strict", "stale file handle", "--force"])
    node.cli("status")
    assert driver.calls(UNSTAGE, DETACH) == []

    failure.release()
    node.retry_until(lambda: not node.workload("w"))
    node.wait_settled()
    node.cli("status", "--check")


def test_retry_cuts_a_long_back_off_short(node, driver):
    node.create("db")
    failure = driver.fail(STAGE, times=ALWAYS)
    node.acquire("w", "db", wait=False)

    def next_retry_is_far_off():
        entry = node.wait_unsettled(STAGE)
        due = entry.get("nextRetry") and datetime.fromisoformat(entry["nextRetry"])
        return due and (due - datetime.now(due.tzinfo)).total_seconds() > 10
    while not next_retry_is_far_off():
        assert len(failure.calls) < 100, "the back-off does not grow"
        count = len(failure.calls)
        node.api.post("/v1/retry")
        wait_until(lambda: len(failure.calls) > count)
        wait_until(lambda: node.wait_unsettled(STAGE).get("nextRetry"))
    failure.release()
    assert node.json("retry")["retried"] >= 1
    wait_until(lambda: driver.calls(STAGE)[-1].code == "OK", timeout_s=8)


def test_new_credentials_cut_the_back_off_of_a_controller_call_short(node, driver):
    node.api.put("secrets/login", {"data": {"token": "expired"}})
    node.create("db", secrets={"default": "login"})
    node.acquire("w", "db")
    failure = driver.fail(DETACH, "UNAUTHENTICATED", times=ALWAYS)
    node.release("w", wait=False)
    node.retry_until(lambda: len(failure.calls) >= 10)
    wait_until(lambda: any(each.get("nextRetry") for each in node.status()["unsettled"]))
    failure.release()
    node.api.put("secrets/login", {"data": {"token": "renewed"}})
    wait_until(lambda: not node.claims("db"), timeout_s=15)


def test_status_says_whom_a_queued_workload_waits_for(node, driver):
    node.create("db")
    node.acquire("postgres", "db")
    node.acquire("backup", "db", wait=False)
    entry = node.wait_unsettled("postgres")
    assert (entry["kind"], entry["object"]) == ("workload", "default/backup")
    assert "postgres" in node.cli("status").stdout


def test_status_lists_the_oldest_of_a_crowd_and_the_rest_on_request(node, driver):
    node.create("db")
    node.acquire("postgres", "db")
    for number in range(25):
        node.acquire(f"w{number}", "db", wait=False)
    wait_until(lambda: node.status()["unsettledCount"] == 25, "all to queue")
    brief = node.cli("status").stdout
    assert brief.count("in progress") == 20 and "default/w0:" in brief
    assert 'and 5 more; see "berth status --all"' in brief
    assert node.cli("status", "--all").stdout.count("in progress") == 25
    assert len(node.json("status")["unsettled"]) == 25


def test_force_skips_nothing_that_works(node, driver):
    node.create("db")
    node.acquire("w", "db")
    assert not node.json("release", "w", "--force").get("skipped")
    assert driver.steps() == [CREATE, *UP, *DOWN]


def test_force_waits_for_a_driver_that_has_not_been_asked_since_the_start(node, driver):
    node.create("db")
    node.acquire("w", "db")
    node.crash()
    greeting = driver.hold("GetPluginInfo")
    node.start()
    node.cli("release", "w", "--force", "--no-wait")
    greeting.wait()
    node.wait_waiting("w", "connecting")
    assert node.mounts()
    greeting.release()
    node.wait_gone("w")
    assert driver.steps() == [CREATE, *UP, *DOWN]


def test_force_frees_a_volume_whose_driver_is_gone_for_good(node, driver):
    node.create("db")
    node.acquire("w", "db")
    (node.path("w") / "canary").write_text("alive")
    data = driver.volume("db").path
    driver.stop()
    assert "strict" in node.fails("release", "w", "--timeout", "300ms")
    assert node.mounts()

    result = node.cli("release", "w", "--force")
    assert all(step in result.stdout + result.stderr for step in DOWN), result
    assert node.workload("w") is None and node.claims("db") == {} and node.leftovers() == []
    assert (data / "canary").read_text() == "alive"
    assert any("forc" in f"{event['reason']} {event['message']}".lower() for event in node.events())
    node.cli("volume", "deregister", "db")
    node.cli("plugin", "remove", "strict")
    driver.backend.volumes.clear()


def test_force_frees_a_volume_that_was_staged_one_level_down(node, driver):
    node.create("db")
    node.acquire("w", "db")
    volume = driver.volume("db")
    staging = node.staging_path(driver.name, volume.handle)
    node.stop()
    driver.stop()
    kernel.unmount(staging)
    (staging / "image").mkdir()
    volume.mount(staging / "image")
    node.start()
    node.cli("release", "w", "--force", "--timeout", "10s")
    assert node.leftovers() == [] and not (node.root / "set-aside").exists()
    driver.backend.volumes.clear()


def test_force_frees_a_block_volume_that_was_published_as_a_link(node, driver):
    need_loop_devices()
    node.create("db", block=True)
    node.acquire("w", "db")
    target = node.path("w")

    def replace_bind_by_link(rule, call, perform):
        reply = perform()
        kernel.unmount(target)
        target.unlink()
        target.symlink_to("/dev/null")
        return reply
    driver.intercept(PUBLISH, replace_bind_by_link)
    node.restart().wait_ready("w")
    driver.fail(UNPUBLISH, times=ALWAYS)
    driver.allow("(NodeUnstage|ControllerUnpublish)Volume .*")
    node.cli("release", "w", "--force", "--timeout", "20s")
    assert not target.is_symlink() and not node.claims("db")
    driver.volume("db").published.clear()


def test_force_skips_only_the_call_that_keeps_failing(node, driver):
    node.create("db")
    node.acquire("w", "db")
    driver.fail(UNSTAGE, times=ALWAYS)
    driver.allow(r"still in use at \['stage'\]")
    [skipped] = node.json("release", "w", "--force")["skipped"]
    assert UNSTAGE in skipped
    assert [call.method for call in driver.calls(*DOWN) if call.code == "OK"] == [UNPUBLISH, DETACH]
    assert node.mounts() == []
    driver.backend.lose_mounts(driver.node_id)


def test_force_leaves_the_other_users_of_a_volume_alone(node, driver):
    node.create("db", accessMode="ReadWriteMany")
    node.acquire("leaver", "db")
    node.acquire("stayer", "db")
    driver.kill()
    node.cli("release", "leaver", "--force")
    assert node.claims("db") == {"stayer": "taken"}
    assert len(node.mounts()) == 2 and kernel.is_mounted(node.path("stayer"))
    node.abandon()


def fill_disk(node):
    filler = node.root / "filler"
    with open(filler, "wb", buffering=0) as file, pytest.raises(OSError) as failure:
        while True:
            file.write(bytes(1 << 16))
    assert failure.value.errno == errno.ENOSPC
    return filler


@pytest.mark.node(disk="4m")
def test_full_disk_refuses_new_work_and_no_call_goes_out(node, driver):
    for name in ["used", "idle"]:
        node.create(name)
    node.acquire("running", "used")
    node.wait_settled()
    driver.forget_calls()
    filler = fill_disk(node)

    for command in ["volume create new --plugin strict", "acquire w -v idle", "volume delete idle"]:
        message = node.fails(*command.split(), "--timeout", "1s")
        assert "full" in message or "space" in message, message
    assert driver.steps() == []
    assert node.workload("running")["state"] == "ready"
    (node.path("running") / "file").write_text("unharmed")

    filler.unlink()
    node.wait_settled()
    assert [volume["name"] for volume in node.api.get("volumes")] == ["idle", "used"]
    node.acquire("w", "idle")


@pytest.mark.node(disk="4m")
def test_release_on_a_full_disk_says_so_at_once_and_goes_on_later(node, driver):
    node.create("db")
    node.acquire("w", "db")
    node.wait_settled()
    filler = fill_disk(node)
    assert "the release goes on when that is fixed" in node.fails("release", "w")
    filler.unlink()
    node.wait_gone("w")


@pytest.mark.node(disk="4m")
def test_reaping_resumes_by_itself_when_the_disk_has_room(node, driver):
    node.create("db")
    holder = node.holder()
    node.acquire("w", "db", holder=holder)
    node.wait_settled()
    filler = fill_disk(node)
    holder.kill()
    node.wait_unsettled("full")
    node.retry_until(lambda: node.wait_unsettled("full").get("failures", 0) > 2)
    assert driver.count(DETACH) == 0
    filler.unlink()
    node.wait_gone("w")
    node.wait_free("db")
    assert driver.leftovers() == []
