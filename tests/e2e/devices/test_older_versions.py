"""resource.k8s.io as drivers for Kubernetes 1.32 and 1.33 speak it."""

import json

from support.devices import acquire, given, put_claim, request
from support.dra_driver import DraDriver
from support.kube import GROUP, SLICES, protobuf

BETA1, BETA2 = "resource.k8s.io/v1beta1", "resource.k8s.io/v1beta2"


def test_a_slice_reads_the_same_in_each_version_whichever_wrote_it(node):
    kube = DraDriver(node, devices=0).install().kube
    events = map(json.loads, kube.open("GET", f"/apis/{BETA1}/resourceslices?watch=true"))
    model = {1: "model", 2: {4: "big"}}
    for name, version, device in [("old", BETA1, {1: "old", 2: {1: model, 11: 1}}),
                                  ("new", BETA2, {1: "new", 2: model, 12: 1})]:
        spec = {1: "acc.test", 2: {1: name, 2: 1, 3: 1}, 3: node.name, 6: device}
        kube.call("POST", f"/apis/{version}/resourceslices", status=201,
                  body=protobuf("ResourceSlice", {1: {1: name}, 2: spec}, version))

        fields = {"attributes": {"model": {"string": "big"}}, "allowMultipleAllocations": True}
        watched = next(events)["object"]
        assert watched["apiVersion"] == BETA1
        assert watched["spec"]["devices"] == [{"name": name, "basic": fields}]
        assert kube.call("GET", f"{SLICES}/{name}")["spec"]["devices"] == [{"name": name, **fields}]

    put_claim(node, "c", request(selector="device.attributes['acc.test'].model == 'big'", count=2))
    assert given(acquire(node, "w", claims=["c"])) == ["new", "old"]


def test_a_claim_in_use_survives_a_round_trip_through_v1beta1(node):
    kube = DraDriver(node).install().kube
    either = {"name": "s", "firstAvailable": [{"name": "one", "deviceClassName": "acc.test"}]}
    put_claim(node, "c", request(count=1), either)
    acquire(node, "w", claims=["c"])
    path = "namespaces/default/resourceclaims/c"
    before = kube.call("GET", f"{GROUP}/{path}")

    claim = kube.call("GET", f"/apis/{BETA1}/{path}")
    assert claim["spec"]["devices"]["requests"] == [
        {"name": "r", "deviceClassName": "acc.test", "count": 1}, either]
    assert claim["status"] == before["status"]
    claim["spec"]["devices"]["requests"][1]["deviceClassName"] = ""
    claim["metadata"]["labels"] = {"seen": "yes"}
    kube.call("PUT", f"/apis/{BETA1}/{path}", claim)
    after = kube.call("GET", f"{GROUP}/{path}")
    assert (after["spec"], after["metadata"]["labels"]) == (before["spec"], {"seen": "yes"})
