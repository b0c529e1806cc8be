"""Expanding and modifying volumes."""

import os

import pytest

from support.needs import need_loop_devices, need_programs
from support.script import ALWAYS
from support.steps import ATTACH, PUBLISH, STAGE, UP
from support.wait import wait_until

GROW, GROW_ON_NODE, MODIFY = "ControllerExpandVolume", "NodeExpandVolume", "ControllerModifyVolume"
MIB = 1 << 20
EXPAND = ("volume", "expand", "db", "--size")


@pytest.fixture
def db(node, driver):
    node.create("db", size="8Mi")
    driver.forget_calls()


def test_volume_in_use_grows_in_the_backend_and_then_on_the_node(node, driver, db):
    node.acquire("w", "db")
    assert node.json(*EXPAND, "16Mi")["capacityBytes"] == 16 * MIB
    node.cli(*EXPAND, "16Mi")
    assert driver.steps() == [*UP, GROW, GROW_ON_NODE]
    request = driver.calls(GROW_ON_NODE)[0].request
    assert request.volume_path == str(node.path("w"))
    assert request.capacity_range.required_bytes == 16 * MIB
    assert "never shrinks" in node.fails(*EXPAND, "8Mi")
    assert node.api.request("PUT", "volumes/db", {"plugin": "strict", "size": "8Mi"}).status == 200


@pytest.mark.parametrize("driver, steps", [
    ({}, [GROW, ATTACH, STAGE, GROW_ON_NODE, PUBLISH]),
    ({"stage": False}, [GROW, ATTACH, PUBLISH, GROW_ON_NODE]),
    ({"without": ["controller:EXPAND_VOLUME"]}, [ATTACH, STAGE, GROW_ON_NODE, PUBLISH]),
], indirect=["driver"], ids=["staging", "no staging", "node only"])
def test_idle_volume_is_finished_before_its_next_user_starts(node, driver, db, steps):
    assert "next mounted" in node.cli(*EXPAND, "16Mi").stderr
    node.crash()
    node.start()
    assert node.volume("db")["expansion"] == {"sizeBytes": 16 * MIB, "step": "node"}
    held = driver.hold(GROW_ON_NODE)
    node.acquire("w", "db", wait=False)
    held.wait()
    node.wait_waiting("w", GROW_ON_NODE)
    assert node.workload("w")["state"] == "pending"
    held.release()
    node.wait_ready("w")
    assert driver.steps() == steps
    wait_until(lambda: "expansion" not in node.volume("db"))
    assert node.volume("db")["capacityBytes"] == driver.volume("db").capacity_bytes == 16 * MIB


@pytest.mark.driver(expansion="OFFLINE")
def test_offline_expansion_waits_for_the_user_and_goes_before_the_next(node, driver, db):
    node.acquire("first", "db")
    assert "workload first" in node.fails(*EXPAND, "16Mi", "--timeout", "1s")
    node.acquire("second", "db", wait=False)
    held = driver.hold(GROW)
    node.release("first")
    held.wait()
    node.wait_waiting("second", "being expanded offline")
    assert not node.claims("db")
    held.release()
    node.wait_ready("second")
    assert driver.steps()[-5:] == [GROW, ATTACH, STAGE, GROW_ON_NODE, PUBLISH]


@pytest.mark.driver(expansion="OFFLINE")
def test_expansion_that_keeps_failing_can_be_withdrawn(node, driver, db):
    driver.fail(GROW, message="array is rebuilding", times=ALWAYS)
    node.api.post("volumes/db/expand?wait=false", {"size": "16Mi"})
    node.wait_unsettled("array is rebuilding")
    node.cli(*EXPAND, "8Mi")
    node.acquire("w", "db")
    assert "expansion" not in node.volume("db")


def test_lost_reply_is_asked_for_again_after_a_crash(node, driver, db):
    node.acquire("w", "db")
    for size, method in [(16, GROW), (24, GROW_ON_NODE)]:
        lost = driver.drop_reply(method)
        node.api.post("volumes/db/expand?wait=false", {"size": size * MIB})
        lost.wait()
        node.crash()
        driver.forget_calls()
        node.start()
        wait_until(lambda: "expansion" not in node.volume("db"))
        assert driver.count(method) == 1 and node.volume("db")["capacityBytes"] == size * MIB


def test_refusal_changes_nothing(node, driver, db):
    assert "not that large" in node.fails(*EXPAND, "900Ti")
    assert node.volume("db")["capacityBytes"] == 8 * MIB and "expansion" not in node.volume("db")
    driver.lie(GROW, {"capacity_bytes": 8 * MIB})
    assert "less than" in node.fails(*EXPAND, "16Mi")
    node.cli(*EXPAND, "16Mi")


@pytest.mark.driver(expansion=None)
def test_plugin_that_cannot_expand_says_so(node, driver, db):
    assert "cannot expand" in node.fails(*EXPAND, "16Mi")
    assert driver.steps() == []


def test_filesystem_that_cannot_grow_while_mounted_waits_for_its_next_use(node, driver, db):
    node.acquire("w", "db")
    driver.fail(GROW_ON_NODE, "FAILED_PRECONDITION", "unmount it first")
    assert "unmount it first" in node.cli(*EXPAND, "16Mi").stderr
    node.api.post("/v1/retry")
    node.wait_settled()
    assert driver.count(GROW_ON_NODE) == 1
    node.release("w")
    node.acquire("w", "db")
    assert driver.count(GROW_ON_NODE) == 2
    wait_until(lambda: "expansion" not in node.volume("db"))


def test_failing_node_expansion_is_retried_and_keeps_nobody_from_the_volume(node, driver, db):
    node.cli(*EXPAND, "16Mi")
    failing = driver.fail(GROW_ON_NODE, message="resize2fs is missing", times=ALWAYS)
    node.acquire("w", "db")
    node.wait_unsettled("resize2fs is missing")
    failing.release()
    node.retry_until(lambda: "expansion" not in node.volume("db"))


def test_modify_changes_only_what_is_named_and_a_refusal_nothing(node, driver):
    node.create("db", mutableParameters={"iops": "1", "tier": "a"})
    modify = ("volume", "modify", "db", "--mutable-param")
    node.cli(*modify, "iops=2")
    node.cli(*modify, "iops=2")
    assert [dict(call.request.mutable_parameters) for call in driver.calls(MODIFY)] == [
        {"iops": "2"}]
    driver.fail(MODIFY, "INVALID_ARGUMENT", "no such tier")
    assert "no such tier" in node.fails(*modify, "tier=z")
    assert node.volume("db")["mutableParameters"] == {"iops": "2", "tier": "a"}
    node.wait_settled()


def test_local_volume_has_its_new_size_at_the_latest_when_next_used(node):
    need_loop_devices()
    need_programs("mkfs.ext4", "resize2fs")
    node.create("db", plugin="local", size="16Mi")
    node.acquire("w", "db")
    (node.path("w") / "file").write_text("kept")
    node.cli(*EXPAND, "64Mi")
    node.release("w")
    node.acquire("w", "db")
    status = os.statvfs(node.path("w"))
    assert status.f_blocks * status.f_frsize > 48 * MIB
    assert (node.path("w") / "file").read_text() == "kept"


def test_node_expands_though_the_repeat_of_a_lost_call_does_not_ask_for_it(node, driver, db):
    node.acquire("w", "db")
    driver.fail(GROW, "DEADLINE_EXCEEDED", after=True)
    driver.lie(GROW, {"capacity_bytes": 16 * MIB})
    node.cli(*EXPAND, "16Mi")
    assert driver.count(GROW) == 2 and driver.count(GROW_ON_NODE) == 1


@pytest.mark.parametrize("driver, node_calls", [
    ({}, 1), ({"without": ["node:EXPAND_VOLUME"]}, 0)], indirect=["driver"], ids=["both", "one"])
def test_node_expands_though_berthd_crashed_before_the_reply_that_asked_for_it(
        node, driver, db, node_calls):
    node.acquire("w", "db")
    lost = driver.drop_reply(GROW)
    node.api.post("volumes/db/expand?wait=false", {"size": "16Mi"})
    lost.wait()
    node.crash()
    driver.lie(GROW, {"capacity_bytes": 16 * MIB})
    node.start()
    node.cli(*EXPAND, "16Mi")
    assert driver.count(GROW_ON_NODE) == node_calls and "expansion" not in node.volume("db")

    driver.lie(GROW, {"capacity_bytes": 24 * MIB})
    node.cli(*EXPAND, "24Mi")
    assert driver.count(GROW_ON_NODE) == node_calls
