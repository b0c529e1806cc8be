"""Shares of a device, administrative access, and what a Pod asks for as extended resources."""

import json

from support.devices import acquire, devices, given, put_claim, request, wait_devices
from support.dra_driver import DraDriver
from support.kube import GROUP


def test_shares_of_a_device_outlast_a_crash_and_return_on_release(node):
    dra = DraDriver(node, devices=[{"name": "gpu", "allowMultipleAllocations": True,
                                    "capacity": {"memory": {"value": "8Gi"}}}]).install()
    for name, amount in {"a": "4Gi", "b": "3Gi", "c": "2Gi"}.items():
        put_claim(node, name, request(capacity={"requests": {"memory": amount}}))
    [claim] = acquire(node, "a", claims=["a"])["resourceClaims"]
    acquire(node, "b", claims=["b"])
    [told] = dra.claims["a"]["status"]["allocation"]["devices"]["results"]
    assert told["consumedCapacity"] == {"memory": "4Gi"}
    assert told["shareID"] == claim["devices"][0]["shareID"]

    node.crash()
    node.start()
    wait_devices(node, "acc.test", 1)
    assert devices(node)["gpu"]["consumedCapacity"] == {"memory": "7Gi"}
    acquire(node, "c", claims=["c"], wait=False)
    node.wait_waiting("c", "1 with too little capacity left")
    node.cli("release", "b")
    assert given(acquire(node, "c", claims=["c"])) == ["gpu"]
    assert devices(node)["gpu"]["workloads"] == ["default/a", "default/c"]


def test_admin_access_goes_beside_other_holders_also_after_a_crash(node):
    dra = DraDriver(node).install()
    acquire(node, "first", "acc.test")
    put_claim(node, "watch", request(adminAccess=True, allocationMode="All"))
    assert given(acquire(node, "monitor", claims=["watch"])) == ["d0", "d1"]
    stored = dra.kube.call("GET", f"{GROUP}/namespaces/default/resourceclaims/watch")
    assert all(each["adminAccess"] for each in stored["status"]["allocation"]["devices"]["results"])

    node.crash()
    node.start()
    assert given(acquire(node, "second", "acc.test")) == ["d1"]
    node.cli("release", "monitor")
    acquire(node, "third", "acc.test", wait=False)
    node.wait_waiting("third", "2 in use")


def acquire_pod(node, init, main):
    """Each list has (name, count, more fields). Gives the devices of each container."""
    def containers(rows):
        return [{"name": name, "resources": {"limits": {
            "deviceclass.resource.kubernetes.io/acc": count}}, **more}
            for name, count, more in rows]

    node.api.put("/v1/device-classes/acc", {"spec": {}})
    node.cli("acquire", "-f", "-", input=json.dumps({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"},
        "spec": {"initContainers": containers(init), "containers": containers(main)}}))
    return {each["name"]: sorted(name[-2:] for name in each["cdiDevices"])
            for each in node.api.get("workloads/pod")["containers"]}


def test_init_containers_pass_their_devices_on(node):
    DraDriver(node, devices=3).install()
    assert acquire_pod(node, [("one", 1, {}), ("three", 3, {})], [("a", 1, {}), ("b", 1, {})]) == {
        "one": ["d0"], "three": ["d0", "d1", "d2"], "a": ["d0"], "b": ["d1"]}


def test_a_sidecar_keeps_its_device_from_those_that_start_after_it(node):
    DraDriver(node, devices=2).install()
    init = [("before", 2, {}), ("sidecar", 1, {"restartPolicy": "Always"}), ("after", 1, {})]
    assert acquire_pod(node, init, [("main", 1, {})]) == {
        "before": ["d0", "d1"], "sidecar": ["d0"], "after": ["d1"], "main": ["d1"]}
