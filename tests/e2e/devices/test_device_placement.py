"""Slices that choose their nodes by label."""

from support.devices import acquire, devices, given, wait_devices, wait_waiting
from support.dra_driver import DraDriver
from support.kube import SLICES


def publish(dra, name, key, operator, *values):
    terms = [{"matchExpressions": [{"key": key, "operator": operator, "values": values}]}]
    dra.kube.call("POST", SLICES, status=201, body={
        "apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "metadata": {"name": name},
        "spec": {"driver": dra.name, "nodeSelector": {"nodeSelectorTerms": terms},
                 "devices": [{"name": name}],
                 "pool": {"name": name, "generation": 1, "resourceSliceCount": 1}}})


def test_a_slice_is_here_while_the_node_has_the_labels_that_it_selects(lab, node):
    dra = DraDriver(node, devices=1).install()
    acquire(node, "first", "acc.test")
    publish(dra, "fabric", "rack", "In", "7")
    acquire(node, "w", "acc.test", wait=False)
    wait_waiting(node, "w", "1 in use")
    node.cli("node", "label", "n1", "rack=7")
    node.wait_ready("w")
    assert given(node.workload("w")) == ["fabric"]
    node.release("w")

    publish(dra, "above", "rack", "Gt", "6")
    publish(dra, "below", "rack", "Lt", "7")
    publish(dra, "others", "rack", "NotIn", "7")
    publish(dra, "zoned", "example.com/zone", "Exists")
    lab.driver(node, topology={"example.com/zone": "a"})
    wait_devices(node, dra.name, 4)
    assert set(devices(node, dra.name)) == {"d0", "fabric", "above", "zoned"}

    node.cli("node", "label", "n1", "rack-")
    assert set(devices(node, dra.name)) == {"d0", "others", "zoned"}
