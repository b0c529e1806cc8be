"""berth's own records, as drivers see them in the Kubernetes API."""

import hashlib

import pytest

from support.etcd import wait_state
from support.kube import LEASES, Kube, reference_to
from support.steps import CREATE
from support.wait import wait_until

pytest_plugins = ["support.etcd"]

CLAIMS = "/api/v1/namespaces/default/persistentvolumeclaims"
VOLUMES = "/api/v1/persistentvolumes"
NODES = "/api/v1/nodes"
STORAGE = "/apis/storage.k8s.io/v1"
SNAPSHOTS = "/apis/snapshot.storage.k8s.io/v1"
ZONE = "topology.kubernetes.io/zone"


@pytest.fixture
def kube(node):
    return Kube(node.json("kubeconfig"))


def only(kube, path):
    [item] = kube.call("GET", path)["items"]
    return item


def changes(kube, path):
    version = kube.call("GET", path)["metadata"]["resourceVersion"]
    return kube.watch(f"resourceVersion={version}", path)


def test_a_volume_is_a_claim_while_it_is_made_and_then_has_a_bound_volume(node, driver, kube):
    node.api.put("/v1/storage-classes/fast", {"plugin": "strict", "parameters": {"tier": "gold"},
                                              "mountOptions": ["noatime", "password=hunter2"]})
    events = changes(kube, VOLUMES)
    creating = driver.hold(CREATE)
    node.begin_create("db", plugin=None, **{"class": "fast"}, size="1536Mi")
    name = creating.wait().request.name
    claim = kube.call("GET", f"{CLAIMS}/db")
    assert name == f"pvc-{claim['metadata']['uid']}" and claim["status"] == {"phase": "Pending"}
    assert claim["spec"]["resources"] == {"requests": {"storage": "1536Mi"}}
    # A driver in Go that adds an annotation here panics if there are none.
    assert claim["metadata"]["annotations"]["volume.kubernetes.io/storage-provisioner"] == "strict"

    creating.release()
    event = next(events)
    volume = event["object"]
    assert (event["type"], volume["metadata"]["name"]) == ("ADDED", name)
    assert volume["spec"]["csi"]["volumeHandle"] == node.volume("db")["handle"]
    assert volume["spec"]["claimRef"]["uid"] == claim["metadata"]["uid"]
    assert kube.call("GET", f"{CLAIMS}/db")["spec"]["volumeName"] == name
    shown = kube.call("GET", f"{STORAGE}/storageclasses/fast")
    assert (shown["provisioner"], shown["parameters"]) == ("strict", {"tier": "gold"})
    assert "hunter2" not in f"{shown}{volume}"

    node.cli("volume", "delete", "db")
    assert next(events)["type"] == "DELETED"
    kube.call("GET", f"{VOLUMES}/{name}", status=404)


def test_a_workload_is_a_pod_and_its_attachment_has_the_name_that_drivers_expect(node, driver,
                                                                                 kube):
    node.create("db")
    node.acquire("w", "db")
    pod = only(kube, "/api/v1/pods?fieldSelector=spec.nodeName%3Dn1")
    assert pod["metadata"]["uid"] == node.workload("w")["uid"]
    assert pod["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"] == "db"
    assert pod["status"]["phase"] == "Running"
    digest = hashlib.sha256(f"{node.volume('db')['handle']}strictn1".encode()).hexdigest()
    assert kube.call("GET", f"{STORAGE}/volumeattachments/csi-{digest}")["status"]["attached"]

    node.release("w")
    assert kube.call("GET", "/api/v1/pods")["items"] == []
    assert kube.call("GET", f"{STORAGE}/volumeattachments")["items"] == []


def test_a_snapshot_is_bound_to_its_content(node, driver, kube):
    node.create("db")
    handle = node.json("snapshot", "create", "db", "monday")["handle"]
    snapshot = only(kube, f"{SNAPSHOTS}/volumesnapshots")
    assert snapshot["spec"]["source"] == {"persistentVolumeClaimName": "db"}
    content = snapshot["status"]["boundVolumeSnapshotContentName"]
    status = kube.call("GET", f"{SNAPSHOTS}/volumesnapshotcontents/{content}")["status"]
    assert (status["snapshotHandle"], status["readyToUse"]) == (handle, True)


def test_no_write_reaches_a_volume_and_a_finalizer_holds_nothing_up(node, driver, kube):
    node.create("db", size="1G")
    name = only(kube, VOLUMES)["metadata"]["name"]
    for path in f"{CLAIMS}/db", f"{VOLUMES}/{name}", CLAIMS, f"{NODES}/n1":
        kube.call("DELETE", path, status=405)
    refusal = kube.patch(f"{CLAIMS}/db", {"spec": {"resources": {"requests": {"storage": "2G"}}}},
                         status=403)
    assert "spec.resources.requests.storage" in refusal["message"]

    claim = kube.call("GET", f"{CLAIMS}/db")
    claim["metadata"]["finalizers"] = ["example.com/guard"]
    kube.call("PUT", f"{CLAIMS}/db", claim)
    kube.call("PUT", f"{CLAIMS}/db", claim, status=409)
    assert only(kube, CLAIMS)["metadata"]["finalizers"] == ["example.com/guard"]

    node.cli("volume", "delete", "db")
    node.create("db")
    assert "finalizers" not in only(kube, CLAIMS)["metadata"]


def test_a_write_that_would_not_be_kept_is_refused(node, driver, kube):
    node.cli("volume", "create", "db", "--plugin", "strict", "--label", "app=db")
    volume = f"{VOLUMES}/{only(kube, VOLUMES)['metadata']['name']}"
    for path, patch, field in [
        (f"{NODES}/n1", {"spec": {"unschedulable": True}}, "spec.unschedulable"),
        (f"{NODES}/n1", {"spec": {"taints": [{"key": "a"}]}}, "spec.taints"),
        (volume, {"spec": {"csi": {"readOnly": True}}}, "spec.csi.readOnly"),
        (f"{CLAIMS}/db", {"metadata": {"labels": {"app": "web"}}}, "metadata.labels.app"),
        (f"{CLAIMS}/db", {"metadata": {"labels": {"app": None}}}, "metadata.labels.app"),
    ]:
        assert field in kube.patch(path, patch, status=403)["message"]
    assert "change it with berth" in kube.call("DELETE", volume, status=405)["message"]

    # Go's types send their empty fields back.
    own = kube.call("GET", f"{NODES}/n1")
    own["status"]["daemonEndpoints"] = {"kubeletEndpoint": {"Port": 0}}
    own["status"]["nodeInfo"]["bootID"] = ""
    own["status"]["conditions"][0]["lastHeartbeatTime"] = None
    kube.call("PUT", f"{NODES}/n1", own)


def test_a_label_that_berth_removes_is_not_kept_with_those_of_a_client(node, driver, kube):
    node.cli("volume", "create", "db", "--plugin", "strict", "--label", "app=db")
    kube.patch(f"{CLAIMS}/db", {"metadata": {"labels": {"seen": "yes"}}})
    node.cli("volume", "modify", "db", "--remove-label", "app")
    assert only(kube, CLAIMS)["metadata"]["labels"] == {"seen": "yes"}


def test_kubectls_table_says_what_a_claim_is_and_can_carry_it(node, driver, kube):
    node.create("db", size="1Gi")
    table = kube.call("GET", f"{CLAIMS}?includeObject=Object",
                      headers={"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io"})
    [row] = table["rows"]
    cells = dict(zip((column["name"] for column in table["columnDefinitions"]), row["cells"]))
    assert (cells["Name"], cells["Status"], cells["Capacity"]) == ("db", "Bound", "1Gi")
    assert cells["Volume"] == row["object"]["spec"]["volumeName"]


def lease_owned_by(kube, name, owner):
    metadata = {"name": name, "ownerReferences": [reference_to(owner)]}
    kube.call("POST", LEASES, {"metadata": metadata}, status=201)


def test_what_a_node_owns_outlasts_new_tokens(node, kube):
    lease_owned_by(kube, "kept", kube.call("GET", f"{NODES}/n1"))
    node.stop()
    (node.root / "kube/identity.json").unlink()
    node.start()
    kube = Kube(node.json("kubeconfig"))
    node.restart()
    node.wait_settled()
    kube.call("GET", f"{LEASES}/kept")


def test_what_a_claim_owns_outlasts_a_new_name_and_goes_with_the_volume(node, driver, kube):
    node.create("db")
    lease_owned_by(kube, "kept", only(kube, CLAIMS))
    node.wait_settled()
    node.cli("volume", "rename", "db", "main")
    node.restart()
    node.wait_settled()
    kube.call("GET", f"{LEASES}/kept")
    node.cli("volume", "delete", "main")
    wait_until(lambda: kube.call("GET", LEASES)["items"] == [])


def test_what_a_persistent_volume_owns_outlasts_a_new_prefix(node, driver, kube):
    node.create("db")
    before = only(kube, VOLUMES)
    lease_owned_by(kube, "kept", before)
    node.wait_settled()
    node.cli("plugin", "configure", "strict", "--set", "volumeNamePrefix=disk")
    name = kube.call("GET", f"{CLAIMS}/db")["spec"]["volumeName"]
    assert kube.call("GET", f"{VOLUMES}/{name}")["metadata"]["uid"] == before["metadata"]["uid"]
    node.restart()
    node.wait_settled()
    kube.call("GET", f"{LEASES}/kept")
    node.cli("volume", "delete", "db")
    wait_until(lambda: kube.call("GET", LEASES)["items"] == [])


def test_a_node_stays_the_same_when_its_host_turns_the_api_on(cluster):
    first, second = cluster.host(), cluster.host(topology={"example.com/rack": "2"})
    kube, path = Kube(first.json("kubeconfig")), f"{NODES}/{second.name}"
    uid = kube.call("GET", path)["metadata"]["uid"]
    second.cli("kubeconfig")
    wait_until(lambda: "example.com/rack" in kube.call("GET", path)["metadata"]["labels"])
    assert kube.call("GET", path)["metadata"]["uid"] == uid


def test_the_kubeconfig_opens_no_secret_and_changes_no_config_map_of_berths(node, kube):
    node.api.put("/v1/namespaces/default/secrets/login", {"data": {"password": "hunter2"}})
    for path in "/api/v1/secrets", "/api/v1/namespaces/default/secrets/login":
        kube.call("GET", path, status=403)

    maps = "/api/v1/namespaces/default/configmaps"
    node.api.put("/v1/namespaces/default/configmaps/script", {"data": {"run": "true"}})
    kube.patch(f"{maps}/script", {"data": {"run": "reboot"}}, status=403)
    kube.call("DELETE", f"{maps}/script", status=403)
    kube.call("POST", maps, {"metadata": {"name": "lock"}, "data": {"owner": "a"}}, status=201)
    node.restart()
    assert {each["metadata"]["name"]: each["data"] for each in kube.call("GET", maps)["items"]} == {
        "script": {"run": "true"}, "lock": {"owner": "a"}}
    assert [each["name"] for each in node.json("configmap", "list")] == ["script"]


def test_a_node_has_its_drivers_topology_and_what_it_was_told(lab, node, kube):
    lab.driver(node, topology={"example.com/rack": "7"}, max_volumes=9)
    events = changes(kube, NODES)
    node.cli("node", "label", "n1", f"{ZONE}=a", "old=x", "--provider-id", "pve://lab/104",
             "--address", "192.0.2.7")
    assert next(events)["object"]["spec"] == {"providerID": "pve://lab/104"}
    node.cli("node", "label", "n1", "old-")
    kube.patch(f"{NODES}/n1", {"metadata": {"annotations": {"example.com/room": "5"}}})
    node.restart()

    def shown():
        return kube.call("GET", f"{NODES}/n1")
    wait_until(lambda: "example.com/rack" in shown()["metadata"]["labels"])
    assert shown()["metadata"]["labels"][ZONE] == "a" and "old" not in shown()["metadata"]["labels"]
    assert shown()["metadata"]["annotations"]["example.com/room"] == "5"
    assert {"type": "InternalIP", "address": "192.0.2.7"} in shown()["status"]["addresses"]
    assert node.json("node", "inspect", "n1")["labels"] == {ZONE: "a"}
    assert shown()["spec"] == {"providerID": "pve://lab/104"}
    assert {"name": "strict", "nodeID": "id-of-n1", "topologyKeys": ["example.com/rack"],
            "allocatable": {"count": 9}} in only(kube, f"{STORAGE}/csinodes")["spec"]["drivers"]
    assert kube.call("GET", f"{STORAGE}/csidrivers/strict")["spec"]["attachRequired"]

    assert "there is no node n2" in node.fails("node", "label", "n2", "a=b")
    assert "63 letters" in node.fails("node", "label", "n1", "a=two words")
    assert "not an IP address" in node.fails("node", "label", "n1", "--address", "db2")
    assert "KEY=VALUE" in node.fails("node", "label", "n1", "zone", status=2)


def test_a_lost_hosts_node_stays_until_it_is_removed_and_leaves_nothing_to_its_heir(cluster):
    first, second = cluster.host(), cluster.host(ttl="2s", topology={"example.com/rack": "2"})
    kube, path = Kube(first.json("kubeconfig")), f"{NODES}/{second.name}"
    uid = Kube(second.json("kubeconfig")).call("GET", path)["metadata"]["uid"]
    first.cli("node", "label", second.name, "--provider-id", "pve://lab/2")
    wait_until(lambda: "example.com/rack" in kube.call("GET", path)["metadata"]["labels"])

    second.crash()
    wait_state(first, second, "lost")
    lost = kube.call("GET", path)
    assert (lost["metadata"]["uid"], lost["spec"]) == (uid, {"providerID": "pve://lab/2"})
    assert lost["status"]["conditions"] == [{"type": "Ready", "status": "Unknown"}]

    first.cli("node", "remove", second.name)
    kube.call("GET", path, status=404)
    second.start()
    wait_state(first, second, "fenced")
    assert kube.call("GET", path)["spec"] == {}
