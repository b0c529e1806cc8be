"""What each kind of answer from a driver means for the user who waits, and for what is undone."""

import signal

import grpc
import pytest

from support import kernel
from support.script import ALWAYS
from support.steps import (ATTACH, CREATE, DELETE, DETACH, DOWN, INVERSE, PUBLISH, STAGE, UNPUBLISH,
                           UNSTAGE, UP)
from support.wait import wait_until

REFUSALS = ["INVALID_ARGUMENT", "ALREADY_EXISTS", "PERMISSION_DENIED", "OUT_OF_RANGE",
            "UNIMPLEMENTED", "UNAUTHENTICATED"]
RETRIED = [code.name for code in grpc.StatusCode if code.name not in ["OK", *REFUSALS]]


def test_refused_stage_is_reported_and_detached(node, driver):
    node.create("db")
    driver.fail(STAGE, "INVALID_ARGUMENT", "unknown filesystem zfs")
    assert "unknown filesystem zfs" in node.fails("acquire", "w", "-v", "db")
    assert node.workload("w") is None
    assert driver.leftovers() == node.leftovers() == []
    node.cli("volume", "delete", "db")
    assert driver.steps()[-2:] == [DETACH, DELETE]


@pytest.mark.parametrize("step", UP)
def test_refusal_fails_the_acquire_and_gives_back_every_volume(node, driver, step):
    node.create("good")
    bad = node.create("bad")["handle"]
    for code in REFUSALS:
        refusal = driver.fail(step, code, f"because {code}", times=ALWAYS, volume_id=bad)
        reply = node.api.request("PUT", "workloads/w", {
            "holder": {"type": "manual"}, "volumes": [{"name": "good"}, {"name": "bad"}]})
        assert reply.error["kind"] == "refused" and f"because {code}" in reply.error["message"]
        node.wait_gone("w")
        node.wait_free("bad")
        node.wait_free("good")
        assert len(refusal.calls) == 1
        assert driver.leftovers() == []
        refusal.release()


@pytest.mark.parametrize("step", [CREATE, *UP, *DOWN, DELETE])
def test_every_other_code_is_retried(node, driver, step):
    # For these calls, NOT_FOUND can also mean that the work is done.
    removals = (UNPUBLISH, UNSTAGE, DELETE)
    codes = [code for code in RETRIED if code != "NOT_FOUND" or step not in removals]
    for code in codes:
        driver.fail(step, code)
    for method, path, body in [
            ("PUT", "volumes/db", {"plugin": "strict"}),
            ("PUT", "workloads/w", {"holder": {"type": "manual"}, "volumes": [{"name": "db"}]}),
            ("DELETE", "workloads/w", None), ("DELETE", "volumes/db", None)]:
        waiting = node.api.send(method, path, body)
        node.retry_until(waiting.is_answered, f"an answer to {method} {path}")
        assert waiting.getresponse().status < 300
    assert [call.code for call in driver.calls(step)] == [*codes, "OK"]
    assert driver.backend.volumes == {}


def test_refused_create_leaves_no_volume_and_frees_the_name(node, driver):
    driver.fail(CREATE, "OUT_OF_RANGE", "at least 4 GiB")
    assert "at least 4 GiB" in node.fails("volume", "create", "db", "--plugin", "strict")
    assert node.volume("db") is None
    node.create("db", size="4Gi")


@pytest.mark.parametrize("first", ["DEADLINE_EXCEEDED", "INTERNAL"])
def test_create_that_landed_is_not_forgotten_when_its_repeat_finds_the_name_taken(node, driver,
                                                                                  first):
    driver.fail(CREATE, first, after=True)
    taken = driver.fail(CREATE, "ALREADY_EXISTS", times=ALWAYS)
    message = node.fails("volume", "create", "db", "--plugin", "strict")
    [made] = driver.backend.volumes.values()
    assert made.name in message and "deregister" in message
    assert made.name in node.fails("volume", "delete", "db")
    taken.release()
    node.retry_until(lambda: not node.volume("db"))
    assert driver.backend.volumes == {}


def test_deletion_asks_again_for_what_a_failed_create_left(node, driver):
    failing = driver.fail(CREATE, "INTERNAL", after=True, times=ALWAYS)
    node.begin_create("db")
    driver.wait_for(CREATE, count=3)
    node.begin_delete("db")
    driver.wait_for(CREATE, count=driver.count(CREATE) + 1)
    failing.release()
    node.retry_until(lambda: not node.volume("db"))
    assert driver.backend.volumes == {}


def test_name_that_was_taken_before_any_call_of_ours_leaves_no_volume(node, driver):
    driver.fail(CREATE, "ALREADY_EXISTS", times=ALWAYS)
    node.fails("volume", "create", "db", "--plugin", "strict")
    assert node.volume("db") is None


def test_timeout_names_the_last_error_and_gives_everything_back(node, driver):
    node.create("db")
    driver.fail(STAGE, "INTERNAL", "the NAS is booting", times=ALWAYS)
    message = node.fails("acquire", "w", "-v", "db", "--timeout", "2s")
    assert "the NAS is booting" in message and "db" in message
    node.wait_gone("w")
    node.wait_free("db")
    assert driver.leftovers() == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["interrupt", "kill"])
def test_acquire_that_is_cut_short_gives_everything_back(node, driver, number):
    node.create("db")
    stage = driver.hold(STAGE)
    command = node.cli_in_background("acquire", "w", "-v", "db")
    stage.wait()
    command.signal(number)
    wait_until(lambda: node.workload("w")["state"] == "releasing")
    stage.release()
    assert command.wait(None).status != 0
    node.wait_gone("w")
    assert driver.leftovers() == []


@pytest.mark.parametrize("command", ["acquire w -v db", "run --name w -v db:/mnt true"])
@pytest.mark.parametrize("interrupted", [False, True], ids=["timeout", "interrupt"])
def test_command_that_gives_up_does_not_sit_out_a_hung_call(node, driver, command, interrupted):
    node.create("db")
    stage = driver.hold(STAGE)
    waiting = node.cli_in_background("--timeout", "5m" if interrupted else "1s", *command.split())
    stage.wait()
    if interrupted:
        waiting.signal(signal.SIGINT)
    assert waiting.wait(None, timeout_s=9).status != 0
    stage.release()
    node.wait_gone("w")
    assert driver.leftovers() == []


def test_no_wait_keeps_trying_even_after_a_refusal(node, driver):
    node.create("db")
    driver.fail(STAGE, "PERMISSION_DENIED", "not yet granted")
    assert node.json("acquire", "w", "-v", "db", "--no-wait")["state"] == "pending"
    node.retry_until(lambda: node.workload("w")["state"] == "ready")


@pytest.mark.parametrize("step", UP)
def test_step_that_may_have_worked_is_undone(node, driver, step):
    node.create("db")
    failure = driver.fail(step, "UNAVAILABLE", after=True, times=ALWAYS)
    node.acquire("w", "db", wait=False)
    failure.wait()
    node.release("w")
    assert driver.count(INVERSE[step]) == 1
    assert driver.leftovers() == []


def test_final_error_does_not_settle_an_earlier_doubt(node, driver):
    node.create("db")
    driver.fail(ATTACH, "DEADLINE_EXCEEDED", after=True)
    driver.fail(ATTACH, "PERMISSION_DENIED", times=ALWAYS)
    node.fails("acquire", "w", "-v", "db")
    node.wait_free("db")
    assert driver.leftovers() == []


@pytest.mark.parametrize("step", [UNPUBLISH, UNSTAGE])
@pytest.mark.parametrize("answer", ["OK", "NOT_FOUND"])
def test_kernel_overrules_a_driver_that_says_the_mount_is_gone(node, driver, step, answer):
    node.create("db")
    node.acquire("w", "db")
    (node.path("w") / "canary").write_text("alive")
    untruth = (driver.lie(step, times=ALWAYS) if answer == "OK"
               else driver.fail(step, answer, times=ALWAYS))
    node.release("w", wait=False)
    node.retry_until(lambda: len(untruth.calls) > 1 or not node.workload("w"))
    if node.workload("w"):
        assert driver.count(DETACH) == 0
    else:
        assert node.mounts() == []
    untruth.release()
    node.retry_until(lambda: not node.workload("w"))
    assert (driver.volume("db").path / "canary").read_text() == "alive"
    driver.backend.lose_mounts(driver.node_id)


@pytest.mark.parametrize("step", [UNPUBLISH, UNSTAGE])
def test_not_found_is_enough_once_the_mount_is_gone(node, driver, step):
    node.create("db")
    node.acquire("w", "db")
    driver.fail(step, "NOT_FOUND", after=True, times=ALWAYS)
    node.release("w")
    assert driver.steps() == [CREATE, *UP, *DOWN]


def test_publish_that_mounted_nothing_fails_the_acquire(node, driver):
    node.create("db")
    driver.lie(PUBLISH, times=ALWAYS)
    assert "propagation" in node.fails("acquire", "w", "-v", "db")
    node.wait_free("db")
    assert driver.steps()[-3:] == DOWN


def test_files_in_a_target_that_is_not_mounted_are_never_removed(node, driver):
    node.create("db")
    node.acquire("w", "db")
    target = node.path("w")

    def unmount_and_leave_a_file(rule, call, perform):
        kernel.unmount(target)
        (target / "precious").write_text("written while nothing was mounted")
        driver.volume("db").published.clear()
    driver.intercept(UNPUBLISH, unmount_and_leave_a_file)
    node.release("w")
    [kept] = (node.root / "set-aside").rglob("precious")
    assert kept.read_text() == "written while nothing was mounted"


def test_hung_call_delays_only_its_own_volume(lab, node, driver):
    lab.driver(node, "other")
    stuck = node.create("stuck")["handle"]
    node.create("sibling")
    node.create("stranger", plugin="other")
    stage = driver.hold(STAGE, volume_id=stuck)
    node.acquire("a", "stuck", wait=False)
    stage.wait()
    node.acquire("b", "sibling", "stranger")
    node.release("b")
    assert node.wait_unsettled(STAGE)["plugin"] == "strict"
    stage.release()
    node.wait_ready("a")


def test_acquire_waits_for_a_known_plugin_that_is_away(node, driver):
    node.create("db")
    driver.kill()
    assert "strict" in node.fails("acquire", "hasty", "-v", "db", "--timeout", "300ms")
    command = node.cli_in_background("acquire", "patient", "-v", "db")
    wait_until(lambda: node.workload("patient"))
    driver.start()
    command.wait()
    assert node.workload("hasty") is None


@pytest.mark.parametrize("stage, code, ends", [
    (True, "INTERNAL", True), (True, "ABORTED", False), (False, "INTERNAL", False)])
def test_driver_that_cannot_unpublish_what_a_reboot_has_unmounted(lab, node, stage, code, ends):
    driver = lab.driver(node, stage=stage)
    node.create("db")
    node.acquire("w", "db", holder=node.holder())
    driver.fail(UNPUBLISH, code, "not mounted", times=ALWAYS)
    node.reboot()
    node.retry_until(lambda: not node.workload("w") or driver.count(UNPUBLISH) > 3)
    assert (node.workload("w") is None) == ends
    assert (driver.steps()[-2:] == [UNSTAGE, DETACH]) == ends
