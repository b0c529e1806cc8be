"""DeviceTaintRules: whom they keep from a device, and whom they evict."""

import json
import signal

from support.devices import acquire, devices, given, put_claim, request
from support.dra_driver import DraDriver
from support.kube import protobuf
from support.wait import wait_until

ALPHA = "resource.k8s.io/v1alpha3"


def apply_rule(node, effect, selector, status=0, **taint):
    return node.cli("apply", "-f", "-", status=status, input=json.dumps({
        "apiVersion": "resource.k8s.io/v1beta2", "kind": "DeviceTaintRule",
        "metadata": {"name": "repair"},
        "spec": {"deviceSelector": selector, "taint": {"key": "hot", "effect": effect, **taint}}}))


def tolerate(node, name, **fields):
    put_claim(node, name, request(tolerations=[{"key": "hot", "operator": "Exists", **fields}]))
    return acquire(node, name, claims=[name])


def test_a_rule_keeps_its_devices_for_those_who_tolerate_it(node):
    DraDriver(node, devices=3).install()
    acquire(node, "early", "acc.test")
    assert "spec.taint.effect" in apply_rule(node, "NoShedule", {}, status=1).stderr
    apply_rule(node, "NoSchedule", {"driver": "acc.test"})
    assert "hot:NoSchedule" in node.cli("device-taint-rule", "list").stdout
    node.restart()

    acquire(node, "late", "acc.test", wait=False)
    node.wait_waiting("late", "3 tainted (hot)")
    assert node.cli("device", "list").stdout.count("it has the taint hot") == 3
    assert given(tolerate(node, "brave")) == ["d1"]
    assert given(node.wait_ready("early")) == ["d0"]
    node.cli("device-taint-rule", "delete", "repair")
    assert given(node.wait_ready("late")) == ["d2"]


def test_a_driver_can_taint_one_device_but_not_by_a_selector_that_is_unknown(node):
    dra = DraDriver(node).install()

    def post(selector, status):
        return dra.kube.call("POST", f"/apis/{ALPHA}/devicetaintrules", protobuf(
            "DeviceTaintRule", {1: {1: "r"}, 2: {1: selector, 2: {1: "hot", 3: "NoSchedule"}}},
            ALPHA), status)

    assert "deviceClassName" in post({1: "some-class"}, 422)["message"]
    post({2: "acc.test", 3: node.name, 4: "d0"}, 201)
    assert devices(node)["d0"]["taints"] == [{"key": "hot", "effect": "NoSchedule"}]
    assert given(acquire(node, "w", "acc.test")) == ["d1"]


def test_no_execute_ends_workloads_unless_they_tolerate_it_or_have_volumes(node, driver):
    DraDriver(node, devices=6).install()
    node.create("db")
    acquire(node, "plain", "acc.test")
    acquire(node, "database", "acc.test", volumes=[{"name": "db"}])
    tolerate(node, "for-ever")
    tolerate(node, "briefly", tolerationSeconds=1)
    tolerate(node, "for-an-hour", tolerationSeconds=3600)
    job = node.cli_in_background("run", "--device", "acc.test", "--",
                                 "sh", "-c", "echo started; exec sleep 600")
    wait_until(lambda: "started" in job.stdout, "the command")

    apply_rule(node, "NoExecute", {})
    job.wait(-signal.SIGTERM)
    wait_until(lambda: len(node.api.get("workloads")) == 3, "three workloads to be left")
    assert {each["name"]: each["state"] for each in node.api.get("workloads")} == {
        "database": "ready", "for-ever": "ready", "for-an-hour": "ready"}
    node.wait_unsettled("it to end, since DeviceTaintRule repair bars it from device d1")

    apply_rule(node, "NoExecute", {}, timeAdded="2020-01-01T00:00:00Z")
    node.wait_gone("for-an-hour")
    node.cli("device-taint-rule", "delete", "repair")
    node.wait_settled()
