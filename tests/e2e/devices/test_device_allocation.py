"""Classes, claims, the queue, health and pods."""

from support.devices import (acquire, devices, given, put_claim, request, wait_devices,
                             wait_waiting)
from support.dra_driver import HEALTHY, PREPARE, UNHEALTHY, DraDriver
from support.kube import SLICES
from support.wait import wait_until

CLASS = """
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: acc
spec:
  extendedResourceName: example.com/acc
  selectors:
  - cel:
      expression: "device.driver == 'acc.test' && device.attributes['acc.test'].index > 0"
  config:
  - opaque: {driver: acc.test, parameters: {level: 1}}
"""

POD = """
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: pair}
spec:
  metadata:
    labels: {team: a}
  spec:
    devices:
      requests:
      - name: left
        exactly: {deviceClassName: acc}
      - name: right
        firstAvailable:
        - {name: many, deviceClassName: acc, count: 100}
        - {name: one, deviceClassName: acc}
---
apiVersion: v1
kind: Pod
metadata: {name: pod}
spec:
  resourceClaims:
  - {name: pair, resourceClaimTemplateName: pair}
  - {name: old, source: {resourceClaimName: shared}}
  - {name: unused, resourceClaimName: never-made}
  containers:
  - name: both
    resources:
      claims: [{name: pair}, {name: old}]
  - name: right
    resources:
      claims: [{name: pair, request: right}]
  - name: counted
    resources:
      limits: {example.com/acc: 1, memory: 1Gi}
  - name: none
"""


def test_a_class_selects_and_its_configuration_reaches_the_driver(node):
    dra = DraDriver(node, devices=4).install()
    node.cli("apply", "-f", "-", input=CLASS)
    assert "unchanged" in node.cli("apply", "-f", "-", input=CLASS).stdout
    assert "device.driver ==" in node.cli("device-class", "list").stdout
    level = {"driver": "acc.test", "parameters": {"level": 2}}
    put_claim(node, "c", request(of="acc", selector="device.attributes['acc.test'].index != 1",
                                 allocationMode="All"), config=[{"opaque": level}])

    assert given(acquire(node, "w", claims=["c"])) == ["d2", "d3"]
    assert dra.claims["c"]["status"]["allocation"]["devices"]["config"] == [
        {"source": "FromClass", "opaque": {**level, "parameters": {"level": 1}}},
        {"source": "FromClaim", "opaque": level}]
    assert "d2,d3" in node.cli("resource-claim", "list").stdout.replace(", ", ",")


def test_a_mistake_in_a_selector_is_reported_at_apply_or_else_at_acquire(node, tmp_path):
    manifest = tmp_path / "class.yaml"
    manifest.write_text(CLASS.replace("device.driver ==", "device.drivr =="))
    message = node.fails("apply", "-f", manifest)
    assert "class.yaml:10" in message and "column 8" in message and '"driver"?' in message
    assert node.json("device-class", "list") == []

    DraDriver(node).install()
    put_claim(node, "c", request(selector="device.attributes['acc.test'].colour == 'red'"))
    assert 'there is no "colour"' in node.fails("acquire", "w", "--resource-claim", "c")


def test_requests_are_served_in_order_of_arrival_and_say_why_they_wait(node):
    DraDriver(node).install()
    DraDriver(node, "nic.test").install()
    acquire(node, "holder", "acc.test")
    for name, want in [("hopeless", "acc.test:3"), ("large", "acc.test:2"), ("small", "acc.test"),
                       ("last", "acc.test")]:
        acquire(node, name, want, wait=False)
    wait_waiting(node, "hopeless", "only 2 match")
    wait_waiting(node, "large", "2 devices of class acc.test: 1 free, 1 in use")
    wait_waiting(node, "small", "1 kept for an earlier request")
    assert "earlier request" in node.fails("acquire", "x", "--device=acc.test", "--timeout=1s")
    acquire(node, "unrelated", "nic.test")
    assert [entry for entry in node.status()["unsettled"] if entry["stalled"]] == []

    node.restart()
    node.release("holder")
    node.wait_ready("large")
    assert node.workload("small")["state"] == "pending"
    node.release("large")
    assert [given(node.wait_ready(name)) for name in ("small", "last")] == [["d0"], ["d1"]]


def test_an_unhealthy_device_is_not_handed_out_and_not_taken_away(node):
    dra = DraDriver(node, versions=["v1.DRAPlugin", "v1alpha1.DRAResourceHealth"],
                    health={"d0": UNHEALTHY, "d1": HEALTHY}).install()
    assert devices(node)["d0"].items() >= {"health": "unhealthy", "message": "too hot"}.items()
    assert given(acquire(node, "a", "acc.test")) == ["d1"]
    acquire(node, "b", "acc.test", wait=False)
    wait_waiting(node, "b", "1 in use, 1 unhealthy")

    # What a driver says of health is heard before anything is allocated.
    node.restart()
    wait_devices(node, "acc.test", 2)
    node.wait_waiting("b", "1 in use, 1 unhealthy")
    assert node.workload("b")["state"] == "pending"

    dra.health.value = {"d0": HEALTHY, "d1": UNHEALTHY}
    assert given(node.wait_ready("b")) == ["d0"]
    assert [(event["object"], event["reason"]) for event in node.events()
            if event["kind"] == "device"][-2:] == [("acc.test/n1/d1", "unhealthy"),
                                                   ("acc.test/n1/d0", "recovered")]
    node.wait_ready("a")


def test_an_unhealthy_report_that_is_not_repeated_expires(node):
    dra = DraDriver(node, devices=1, versions=["v1.DRAPlugin", "v1.DRAResourceHealth"],
                    health={"d0": UNHEALTHY}).install()
    acquire(node, "a", "acc.test", wait=False)
    wait_waiting(node, "a", "1 unhealthy")
    dra.health_timeout_s = 1
    dra.health.value = {"d0": UNHEALTHY}
    assert given(node.wait_ready("a")) == ["d0"]
    assert devices(node)["d0"]["health"] == "unknown"


def test_a_driver_that_publishes_nothing_is_named_in_the_wait(node):
    DraDriver(node, devices=0).install()
    acquire(node, "a", "acc.test", wait=False)
    wait_waiting(node, "a", "none has been published; see `berth status`")


def test_an_allocation_outlives_its_slice(node):
    dra = DraDriver(node, devices=1).install()
    acquire(node, "a", "acc.test")
    published, = dra.kube.call("GET", SLICES)["items"]
    dra.kube.call("DELETE", f"{SLICES}/{published['metadata']['name']}")
    assert devices(node)["d0"]["workloads"] == ["default/a"]

    dra.kube.call("POST", SLICES, {**published, "metadata": {"name": "again"}}, status=201)
    acquire(node, "b", "acc.test", wait=False)
    wait_waiting(node, "b", "1 in use")
    node.release("a")
    node.wait_ready("b")

    node.release("b")
    dra.registrar.stop()
    node.cli("plugin", "remove", "acc.test")
    wait_until(lambda: not devices(node), "the devices of a removed plugin to go")


def test_each_container_of_a_pod_gets_the_devices_that_it_names(node):
    dra = DraDriver(node, devices=4).install()
    template, pod = POD.split("---")
    node.cli("apply", "-f", "-", input=f"{CLASS}---{template}")
    put_claim(node, "shared", request(selector="device.attributes['acc.test'].index == 0"))

    workload = node.json("acquire", "-f", "-", input=pod)
    containers = {each["name"]: each for each in workload["containers"]}
    assert {name: [device[-2:] for device in each["cdiDevices"]]
            for name, each in containers.items()} == {
        "both": ["d1", "d2", "d0"], "right": ["d2"], "counted": ["d3"], "none": []}
    pair = workload["resourceClaims"][0]
    assert [device["request"] for device in pair["devices"]] == ["left", "right/one"]
    assert containers["right"]["annotations"] == {
        f"cdi.k8s.io/acc.test_{pair['uid']}": containers["right"]["cdiDevices"][0]}
    assert dra.claims[pair["name"]]["metadata"]["labels"] == {"team": "a"}
    assert dra.count(PREPARE) == 3

    for wrong, right, message in [("name: old}", "name: olde}", "resourceClaims"),
                                  ("request: right", "request: middle", "middle")]:
        other = pod.replace("name: pod", "name: other").replace(wrong, right)
        assert message in node.fails("acquire", "-f", "-", input=other)
    node.release("pod")
    assert [claim["metadata"]["name"] for claim in node.api.get("resource-claims")] == ["shared"]
