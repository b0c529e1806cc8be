"""Definitions, their objects, Leases and Events in the stand-in for the Kubernetes API."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from support.kube import (DEFINITIONS, LEASES, WIDGETS, Kube, protobuf, reference_to, widget,
                          widget_definition)
from support.wait import wait_until

pytest_plugins = ["support.etcd"]

EVENTS = "/api/v1/namespaces/default/events"
METADATA = {"Accept": "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;"
                      "g=meta.k8s.io;v=v1,application/json"}


@pytest.fixture
def kube(node):
    kube = Kube(node.json("kubeconfig"))
    kube.call("POST", DEFINITIONS, widget_definition(), status=201)
    return kube


def create(kube, *arguments, **metadata):
    return kube.call("POST", WIDGETS, widget(*arguments, **metadata), status=201)


def names(kube, path=WIDGETS):
    return [item["metadata"]["name"] for item in kube.call("GET", path)["items"]]


def test_objects_follow_their_schema_and_outlast_a_crash(node, kube):
    made = create(kube, "a", {"extra": 1, "free": {"any": [1]}, "ports": [{"name": "web"}]})
    assert made["spec"] == {"size": 1, "colour": "red", "free": {"any": [1]},
                            "ports": [{"name": "web", "number": 80}]}
    for spec, message in [({"size": -1}, "spec.size: must be at least 0"),
                          ({"size": None}, "spec.size: is required"),
                          ({"colour": "pink"}, "spec.colour: must be one of"),
                          ({"tags": [1]}, "spec.tags[0]: must be of type string"),
                          ({"ports": [{"name": "a"}] * 2}, "spec.ports[1]: is a duplicate")]:
        assert message in kube.call("POST", WIDGETS, widget("b", spec), status=422)["message"]
    strict = kube.call("POST", f"{WIDGETS}?fieldValidation=Strict", widget("b", {"sise": 1}), 400)
    assert 'unknown field "spec.sise"' in strict["message"]

    both = {"spec": {"size": 2}, "status": {"phase": "Up"}}
    status = kube.patch(f"{WIDGETS}/a/status", both)
    assert (status["spec"]["size"], status["metadata"]["generation"]) == (1, 1)
    changed = kube.patch(f"{WIDGETS}/a", {**both, "status": None})
    assert (changed["status"], changed["metadata"]["generation"]) == ({"phase": "Up"}, 2)
    assert kube.call("PUT", f"{WIDGETS}/a", changed) == changed
    kube.call("PUT", f"{WIDGETS}/a", made, status=409)
    kube.call("PUT", f"{WIDGETS}/a", widget("a"), status=422)

    node.crash()
    node.start().wait_settled()
    assert kube.call("GET", f"{WIDGETS}/a") == changed
    older = kube.call("GET", f"{WIDGETS}/a".replace("v1", "v1beta1"))
    assert older == {**changed, "apiVersion": "example.test/v1beta1"}


def test_every_kind_that_discovery_names_can_be_listed(kube):
    groups = {group["name"]: group for group in kube.call("GET", "/apis")["groups"]}
    assert groups["example.test"]["preferredVersion"]["version"] == "v1"
    prefixes = ["/api/v1", *(f"/apis/{version['groupVersion']}" for group in groups.values()
                             for version in group["versions"])]
    kinds = set()
    for prefix in prefixes:
        for resource in kube.call("GET", prefix)["resources"]:
            if "/" not in resource["name"] and resource["name"] != "secrets":
                kinds.add(kube.call("GET", f"{prefix}/{resource['name']}")["kind"])
    assert kinds >= {"WidgetList", "NodeList", "VolumeAttachmentList", "DeviceClassList"}
    events = kube.watch("sendInitialEvents=true", "/apis/apps/v1/deployments")
    assert next(events)["type"] == "BOOKMARK"
    assert "`berth kubeconfig`" in kube.call("GET", "/api/v1/secrets", status=403)["message"]


def test_selectors_and_reads_of_metadata(kube):
    for name, colour, tier in [("a", "red", "1"), ("b", "blue", "2"), ("c", "blue", "3")]:
        create(kube, name, {"colour": colour}, labels={"tier": tier})
    for query, expected in [("fieldSelector=spec.colour%3Dblue", "bc"),
                            ("labelSelector=tier+in+(1,+3),!other", "ac"),
                            ("labelSelector=tier+notin+(3),tier>1", "b")]:
        assert names(kube, f"{WIDGETS}?{query}") == list(expected)

    listed = kube.call("GET", WIDGETS, headers=METADATA)
    assert listed["kind"] == "PartialObjectMetadataList" and "spec" not in listed["items"][0]
    events = kube.watch("labelSelector=tier%3D1&allowWatchBookmarks=true", WIDGETS, METADATA)
    assert next(events)["object"] == listed["items"][0]
    for size in range(2, 34):
        last = kube.patch(f"{WIDGETS}/b", {"spec": {"size": size}})
    assert next(events) == {"type": "BOOKMARK", "object": {
        "apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata",
        "metadata": {"resourceVersion": last["metadata"]["resourceVersion"]}}}


def test_patches_that_race_all_take_effect(kube):
    create(kube, "a", {"tags": []})

    def add(tag):
        kube.patch(f"{WIDGETS}/a", [{"op": "add", "path": "/spec/tags/-", "value": tag}],
                   "json-patch+json")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, "abcdefghijklmnop"))
    assert "".join(sorted(kube.call("GET", f"{WIDGETS}/a")["spec"]["tags"])) == "abcdefghijklmnop"
    kube.patch(f"{WIDGETS}/a", [{"op": "test", "path": "/spec/size", "value": 2}],
               "json-patch+json", status=422)


def test_an_apply_removes_only_what_its_manager_dropped(kube):
    def apply(manager, spec, status=200):
        return kube.patch(f"{WIDGETS}/a?fieldManager={manager}", widget("a", spec),
                          "apply-patch+yaml", status)

    apply("one", {"note": "x", "tags": ["t"], "ports": [{"name": "web"}]}, 201)
    apply("two", {"ports": [{"name": "ssh", "number": 22}]})
    assert '"one": .spec.note' in apply("two", {"note": "y"}, 409)["message"]
    kube.patch(f"{WIDGETS}/a", {"spec": {"tags": ["edited"]}})
    assert apply("one", {})["spec"] == {
        "size": 1, "colour": "red", "tags": ["edited"], "ports": [{"name": "ssh", "number": 22}]}
    assert apply("one&force=true", {"size": 5})["spec"]["size"] == 5


def test_finalizers_hold_an_object_and_its_definition(kube):
    for number in range(40):
        create(kube, f"plain-{number}")
    create(kube, "held", finalizers=["example.test/hold"])
    events = kube.watch("fieldSelector=metadata.name%3Dheld", WIDGETS)
    kube.call("DELETE", f"{DEFINITIONS}/widgets.example.test")
    assert "deletionTimestamp" not in next(events)["object"]["metadata"]
    assert "deletionTimestamp" in next(events)["object"]["metadata"]
    wait_until(lambda: names(kube) == ["held"])
    kube.call("POST", WIDGETS, widget("late"), status=403)
    kube.patch(f"{WIDGETS}/held", {"metadata": {"finalizers": ["example.test/more"]}}, status=422)

    kube.patch(f"{WIDGETS}/held", {"metadata": {"finalizers": None}})
    assert [event["type"] for event in events] == ["DELETED", "ERROR"]
    assert names(kube, DEFINITIONS) == []
    kube.call("GET", WIDGETS, status=404)


def test_a_collection_is_deleted_by_its_selector(kube):
    for name, colour in [("a", "red"), ("b", "blue"), ("c", "red")]:
        create(kube, name, {"colour": colour})
    kube.call("DELETE", f"{WIDGETS}?fieldSelector=spec.colour%3Dred")
    assert names(kube) == ["b"]


def test_an_object_goes_when_its_last_owner_has(node, kube):
    first, second, parent, patient = (create(kube, name) for name in ("o1", "o2", "o3", "o4"))
    unseen = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "u"}
    create(kube, "of-unseen", ownerReferences=[unseen])
    child = create(kube, "child", ownerReferences=[reference_to(first), reference_to(second)])
    create(kube, "grandchild", ownerReferences=[reference_to(child)])
    create(kube, "orphan", ownerReferences=[reference_to(parent)])
    create(kube, "slow", finalizers=["example.test/hold"],
           ownerReferences=[reference_to(patient, blockOwnerDeletion=True)])
    node.restart()
    node.wait_settled()

    kube.call("DELETE", f"{WIDGETS}/o1")
    wait_until(lambda: kube.call("GET", f"{WIDGETS}/child")["metadata"]["ownerReferences"]
               == [reference_to(second)])
    kube.call("DELETE", f"{WIDGETS}/o2")
    kube.call("DELETE", f"{WIDGETS}/o3", {"propagationPolicy": "Orphan"})
    kube.call("DELETE", f"{WIDGETS}/o4", {"propagationPolicy": "Foreground"})
    wait_until(lambda: "deletionTimestamp" in kube.call("GET", f"{WIDGETS}/slow")["metadata"])
    wait_until(lambda: names(kube) == ["o4", "of-unseen", "orphan", "slow"])
    kube.patch(f"{WIDGETS}/slow", {"metadata": {"finalizers": []}})
    wait_until(lambda: names(kube) == ["of-unseen", "orphan"])


def test_leases_and_events_in_protobuf(kube):
    lease = kube.call("POST", LEASES, status=201, body=protobuf(
        "Lease", {1: {1: "l", 8: {}}, 2: {1: "me", 2: 15, 4: {1: 60, 2: 5000}, 5: 0}},
        "coordination.k8s.io/v1"))
    assert lease["spec"] == {"holderIdentity": "me", "leaseDurationSeconds": 15,
                             "renewTime": "1970-01-01T00:01:00.000005Z", "leaseTransitions": 0}

    kube.call("POST", "/apis/events.k8s.io/v1/namespaces/default/events", status=201, body=protobuf(
        "Event", {1: {1: "e"}, 7: "", 8: {3: "a"}, 10: "hello"}, "events.k8s.io/v1"))
    kube.patch(f"{EVENTS}/e", {"count": 2}, "strategic-merge-patch+json")
    (event,) = kube.call("GET", f"{EVENTS}?fieldSelector=involvedObject.name%3Da")["items"]
    assert (event["message"], event["count"]) == ("hello", 2) and "reason" not in event


def test_a_definition_in_protobuf_keeps_its_schema(kube):
    def define(schema, status):
        spec = {1: "example.test", 3: {1: "things", 4: "Thing"}, 4: "Cluster",
                7: {1: "v1", 2: True, 3: True, 4: {1: schema}}}
        return kube.call("POST", DEFINITIONS, status=status, body=protobuf(
            "CustomResourceDefinition", {1: {1: "things.example.test"}, 2: spec},
            "apiextensions.k8s.io/v1"))

    endless = {}
    for _ in range(40):
        endless = {28: endless}
    assert "levels deep" in define(endless, 413)["message"]
    define({29: {1: "spec", 2: {8: {1: '{"size": 3}'}, 38: True}}}, 201)
    thing = kube.call("POST", "/apis/example.test/v1/things", {"metadata": {"name": "a"}}, 201)
    assert thing["spec"] == {"size": 3}


def test_limits_on_events_sizes_and_watches(node, kube):
    connection = kube.open("GET", "/version")
    connection.read()
    for number in range(1001):
        event = {"metadata": {"name": f"e{number}"}, "message": "x" * 7000}
        assert kube.open("POST", EVENTS, event, connection=connection.connection).read()
    # These are more than a stream may leave unread.
    events = kube.watch("sendInitialEvents=true", EVENTS)
    seen = {next(events)["object"]["metadata"]["name"] for _ in range(1000)}
    assert "e0" not in seen and next(events)["type"] == "BOOKMARK"

    large = widget("a", {"free": {"text": "x" * (800 << 10)}})
    assert "768 KiB" in kube.call("POST", WIDGETS, large, status=413)["message"]
    deep = {}
    for _ in range(58):
        deep = {"a": deep}
    assert "deep" in kube.call("POST", WIDGETS, widget("a", {"free": deep}), 413)["message"]
    watches = [kube.watch("", WIDGETS) for _ in range(383)]
    kube.call("GET", f"{WIDGETS}?watch=true", status=429)
    create(kube, "a")
    assert next(watches[-1])["type"] == "ADDED"


def test_what_is_not_served_shows_in_the_status_until_it_is(node):
    kube = Kube(node.json("kubeconfig"))
    for _ in range(2):
        kube.call("GET", WIDGETS, status=404)
    (refused,) = node.status()["refusedKubernetesRequests"]
    assert (refused["program"], refused["request"], refused["count"]) == (
        "test-driver", "list widgets (example.test/v1)", 2)
    assert "request:     list widgets (example.test/v1)" in node.cli("status").stdout
    assert node.log.count("request refused") == 1
    kube.call("POST", DEFINITIONS, widget_definition(), status=201)
    kube.call("GET", WIDGETS)
    assert "refusedKubernetesRequests" not in node.status()


def test_berth_applies_and_deletes_definitions_and_their_objects(node):
    def run(command, *documents, status=0):
        done = node.cli(command, "-f", "-", input=yaml.safe_dump_all(documents), status=status)
        return done.stderr if status else done.stdout.splitlines()

    definition, label = widget_definition(), "CustomResourceDefinition widgets.example.test"
    first = widget("a", {"note": "old"}, namespace="team", uid="of-another-cluster")
    assert "spec.size: must be at least 0" in run(
        "apply", definition, widget("a", {"size": -1}), status=1)
    assert 'unknown field "spec.sise"' in run(
        "apply", definition, widget("a", {"sise": 1}), status=1)
    assert run("apply", first) == ["Widget a skipped: not a kind that berth uses"]
    assert run("apply", first, definition) == [f"{label} applied", "Widget team/a applied"]
    assert run("apply", first, definition) == [f"{label} unchanged", "Widget team/a unchanged"]
    assert not (node.root / "kube").exists()

    kube, path = Kube(node.json("kubeconfig")), WIDGETS.replace("default", "team") + "/a"
    kube.patch(path, {"spec": {"tags": ["by-a-driver"]}})
    assert run("apply", widget("a", namespace="team")) == ["Widget team/a applied"]
    assert kube.call("GET", path)["spec"] == {"size": 1, "colour": "red", "tags": ["by-a-driver"]}

    create(kube, "b")
    assert run("delete", definition, first) == [
        "Widget team/a deleted", f"{label} skipped: it has 1 object that the files do not"]
    assert run("delete", definition, widget("b")) == ["Widget b deleted", f"{label} deleted"]
    assert names(kube, DEFINITIONS) == []
    assert run("delete", definition, first) == ["Widget team/a absent", f"{label} absent"]


def test_a_cluster_shares_definitions_objects_and_leases(cluster):
    here, there = (Kube(cluster.host().json("kubeconfig")) for _ in range(2))
    here.call("POST", DEFINITIONS, widget_definition(), status=201)
    events = there.watch("", WIDGETS)
    owner = create(here, "owner")
    assert there.call("GET", f"{WIDGETS}/owner") == owner
    create(there, "child", ownerReferences=[reference_to(owner)])
    here.call("DELETE", f"{WIDGETS}/owner")
    assert [(event["type"], event["object"]["metadata"]["name"])
            for event in (next(events) for _ in range(4))] == [
        ("ADDED", "owner"), ("ADDED", "child"), ("DELETED", "owner"), ("DELETED", "child")]

    lease = here.call("POST", LEASES, {"metadata": {"name": "l"}}, status=201)

    def take(kube):
        body = {**lease, "spec": {"holderIdentity": kube.token}}
        return kube.open("PUT", f"{LEASES}/l", body).status

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(take, (here, there))) == [200, 409]


def test_only_the_host_of_a_pod_deletes_what_that_pod_owns(cluster):
    first, second = cluster.host(), cluster.host()
    here, there = Kube(first.json("kubeconfig")), Kube(second.json("kubeconfig"))
    here.call("POST", DEFINITIONS, widget_definition(), status=201)
    first.create("db")
    first.acquire("w", "db")
    pod = here.call("GET", "/api/v1/namespaces/default/pods/w")
    create(here, "status", ownerReferences=[reference_to(pod)])
    there.patch(f"{WIDGETS}/status", {"spec": {"size": 2}})
    second.wait_settled()
    assert names(there) == ["status"]
    first.release("w")
    wait_until(lambda: names(there) == [])


@pytest.mark.long
def test_a_kind_that_is_full_can_be_emptied_and_leaves_room_for_others(kube):
    large = {"free": {"text": "x" * (700 << 10)}}
    for number in range(46):
        create(kube, f"w{number}", large, finalizers=["example.test/hold"])
    assert "32 MiB" in kube.call("POST", WIDGETS, widget("more", large), status=413)["message"]
    kube.call("POST", LEASES, {"metadata": {"name": "l"}}, status=201)
    kube.call("DELETE", f"{WIDGETS}/w0")
    kube.patch(f"{WIDGETS}/w0", {"metadata": {"finalizers": None}})
    create(kube, "more", large)
