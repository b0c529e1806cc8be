"""Devices that a controller must make ready before their driver is asked to prepare them."""

import re
import sqlite3

from support.devices import acquire, given, put_claim
from support.dra_driver import PREPARE, DraDriver
from support.kube import GROUP
from support.wait import wait_until

CLAIM = f"{GROUP}/namespaces/default/resourceclaims/c"
REMOTE = {"name": "far", "bindingConditions": ["Attached", "Powered"],
          "bindingFailureConditions": ["Lost"]}


def report(dra, *types):
    """Sets those conditions, once the claim has an allocation on which nothing is reported."""
    def fresh():
        status = dra.kube.call("GET", CLAIM)["status"]
        return status.get("allocation") and "Lost" not in str(status.get("devices"))

    wait_until(fresh, "a new allocation")
    claim = dra.kube.call("GET", CLAIM)
    claim["status"]["devices"] = [{
        "driver": dra.name, "pool": dra.node.name, "device": "far",
        "conditions": [{"type": each, "status": "True", "message": "no cable"} for each in types]}]
    dra.kube.call("PUT", f"{CLAIM}/status", claim)


def test_a_driver_is_asked_to_prepare_only_once_every_condition_is_true(node):
    dra = DraDriver(node, devices=[REMOTE]).install()
    put_claim(node, "c")
    acquire(node, "w", claims=["c"], wait=False)
    report(dra, "Attached")
    node.wait_waiting("w", f"binding condition Powered of device acc.test/{node.name}/far")
    assert dra.steps() == []

    report(dra, "Attached", "Powered")
    assert given(acquire(node, "w", claims=["c"])) == ["far"]
    # What is reported later takes nothing from a running workload.
    report(dra, "Lost")
    node.crash()
    node.start()
    assert given(acquire(node, "w", claims=["c"])) == ["far"]
    assert set(dra.steps()) == {PREPARE}


def test_after_a_failure_all_users_of_the_claim_get_a_new_allocation(node):
    dra = DraDriver(node, devices=[REMOTE]).install()
    put_claim(node, "c")
    for name in "vw":
        acquire(node, name, claims=["c"], wait=False)
        node.wait_waiting(name, "binding condition Attached")
    report(dra, "Attached", "Powered", "Lost")
    report(dra, "Attached", "Powered")
    assert [given(acquire(node, name, claims=["c"])) for name in "vw"] == [["far"], ["far"]]
    assert dra.steps() == [PREPARE]
    assert "set the failure condition Lost" in node.cli("events").stdout


def test_an_acquire_fails_with_the_reason_after_three_failures(node):
    dra = DraDriver(node, devices=[REMOTE]).install()
    put_claim(node, "c")
    waiting = node.cli_in_background("acquire", "w", "--resource-claim", "c")
    for _ in range(3):
        report(dra, "Lost")
    refusal = waiting.wait(1).stderr
    assert "allocated 3 times" in refusal and "no cable" in refusal
    assert dra.steps() == []


def age_binding(node, age_ms):
    """Restarts the daemon, as if the wait for the conditions had begun that much earlier."""
    node.stop()
    with sqlite3.connect(node.root / "berth.db") as store:
        [(key, value)] = store.execute(
            "select key, cast(value as text) from records where instr(value, 'beganMs')")
        value = re.sub(r'(?<="beganMs":)\d+', lambda began: str(int(began[0]) - age_ms), value)
        store.execute("update records set value = ? where key = ?", (value, key))
    store.close()
    node.start()


def test_conditions_that_stay_unmet_for_ten_minutes_end_the_allocation(node):
    dra = DraDriver(node, devices=[REMOTE]).install()
    put_claim(node, "c")
    acquire(node, "w", claims=["c"], wait=False)
    report(dra, "Attached")
    age_binding(node, 5 * 60_000)
    node.wait_waiting("w", "binding condition Powered")
    assert "did not come true" not in node.cli("events").stdout

    # The last seconds pass with the daemon running, so it must wake by itself.
    age_binding(node, 5 * 60_000 - 4000)
    wait_until(lambda: f"Powered of device acc.test/{node.name}/far did not come true in 10 minutes"
               in node.cli("events").stdout)
    node.wait_waiting("w", "binding condition Attached")
    assert PREPARE not in dra.steps()
    report(dra, "Attached", "Powered")
    assert given(acquire(node, "w", claims=["c"])) == ["far"]
