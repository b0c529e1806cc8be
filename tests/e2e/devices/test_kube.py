"""The stand-in for the Kubernetes API, as a DRA driver sees it."""

import json
import socket
import stat
from pathlib import Path

import pytest

from support.devices import acquire, put_claim
from support.dra_driver import DraDriver
from support.kube import GROUP, SLICES, Kube, protobuf
from support.wait import wait_until

CLAIMS = f"{GROUP}/namespaces/default/resourceclaims"


@pytest.fixture
def kube(node):
    return Kube(node.json("kubeconfig"))


def slice_of(name, driver="acc.test", devices=("d0",), **metadata):
    return {"metadata": {"name": name, **metadata}, "spec": {
        "driver": driver, "nodeName": "n1", "devices": [{"name": each} for each in devices],
        "pool": {"name": name, "generation": 1, "resourceSliceCount": 1}}}


def create(kube, *arguments, **options):
    return kube.call("POST", SLICES, slice_of(*arguments, **options), status=201)


def version_of(thing):
    return int(thing["metadata"]["resourceVersion"])


def summary(event):
    return event["type"], event["object"]["metadata"].get("name")


def listeners(node):
    """The local addresses on which anything in the daemon's network listens for TCP."""
    rows = [line.split() for table in ("tcp", "tcp6")
            if (path := Path(f"/proc/{node.pid}/net/{table}")).exists()
            for line in path.read_text().splitlines()[1:]]
    return {row[1] for row in rows if row[3] == "0A"}


def test_it_is_off_until_asked_for_and_then_stays_the_same_on_loopback(node):
    before = listeners(node)
    assert not (node.root / "kube").exists()
    config = node.json("kubeconfig")
    kube = Kube(config)
    assert listeners(node) - before == {f"0100007F:{kube.address.port:04X}"}
    uid = kube.call("GET", "/api/v1/nodes/n1")["metadata"]["uid"]

    node.crash()
    node.start()
    node.wait_settled()
    assert kube.call("GET", "/api/v1/nodes/n1")["metadata"]["uid"] == uid
    assert kube.call("GET", "/version")["gitVersion"].startswith("v1.")
    assert node.json("kubeconfig") == config
    assert f"\n    token: {kube.token}\n" in node.cli("kubeconfig").stdout


def test_its_socket_answers_as_its_port_does(node, kube):
    with socket.socket(socket.AF_UNIX) as plain:
        plain.connect(str(node.root / "kube/socket/api.sock"))
        with kube.tls.wrap_socket(plain, server_hostname="127.0.0.1") as secure:
            request = f"GET /api HTTP/1.1\r\nAuthorization: Bearer {kube.token}\r\n\r\n"
            secure.sendall(request.encode())
            assert secure.recv(100).startswith(b"HTTP/1.1 200")


def test_only_the_token_opens_it_and_it_opens_nothing_else(node, kube):
    wrong = kube.token[:-1] + ("0" if kube.token[-1] != "0" else "1")
    for authorization in ("", "Bearer ", f"Bearer {wrong}", f"Bearer {kube.token}0", kube.token):
        reply = kube.call("GET", SLICES, status=401, headers={"Authorization": authorization})
        assert reply["reason"] == "Unauthorized"
    kube.call("GET", "/v1/status", status=404)
    kube.call("POST", "/v1/kubeconfig", status=404)

    with socket.create_connection((kube.address.hostname, kube.address.port)) as plain:
        plain.sendall(b"GET /version HTTP/1.1\r\n\r\n")
        try:
            assert b"HTTP" not in plain.recv(100)
        except ConnectionResetError:
            pass
    assert stat.S_IMODE((node.root / "kube").stat().st_mode) == 0o700
    assert kube.token not in node.log


def test_a_slice_in_protobuf_comes_back_with_every_field(node, kube):
    def quantity(text):
        return {1: text}

    def entries(**values):
        return [{1: key, 2: value} for key, value in values.items()]

    stored = kube.call("POST", SLICES, status=201, body=protobuf("ResourceSlice", {
        1: {1: "", 2: "n1-acc.test-", 3: "", 5: "", 6: "", 7: 0, 8: {}, 11: entries(empty=""),
            13: {1: "Node", 3: "n1", 4: "u", 5: "v1", 6: True}},
        2: {1: "acc.test", 2: {1: "p", 2: 0, 3: 1}, 3: "n1", 99: "from a later release",
            8: {1: "whole", 2: entries(slots={1: quantity("8")})},
            6: {1: "d0", 12: False,
                2: entries(zero={2: 0}, low={2: -1}, off={3: False}, blank={4: ""},
                           fw={5: "1.2.0"}, loose={6: [1, 2]}, packed={6: b"\3\4"},
                           flags={7: [True, False, True]}),
                3: entries(memory={1: quantity("16Gi")}),
                4: {1: "whole", 2: entries(slots={1: quantity("2")})},
                8: {1: "hot", 2: "", 3: "None", 4: {1: 86400, 2: 0}}}}}))

    assert stored["spec"] == {
        "driver": "acc.test", "nodeName": "n1",
        "pool": {"name": "p", "generation": 0, "resourceSliceCount": 1},
        "sharedCounters": [{"name": "whole", "counters": {"slots": {"value": "8"}}}],
        "devices": [{
            "name": "d0", "allowMultipleAllocations": False,
            "attributes": {"zero": {"int": 0}, "low": {"int": -1}, "off": {"bool": False},
                           "blank": {"string": ""}, "fw": {"version": "1.2.0"},
                           "loose": {"ints": [1, 2]}, "packed": {"ints": [3, 4]},
                           "flags": {"bools": [True, False, True]}},
            "capacity": {"memory": {"value": "16Gi"}},
            "consumesCounters": [{"counterSet": "whole", "counters": {"slots": {"value": "2"}}}],
            "taints": [{"key": "hot", "value": "", "effect": "None",
                        "timeAdded": "1970-01-02T00:00:00Z"}]}]}
    metadata = stored["metadata"]
    assert metadata["name"].startswith("n1-acc.test-") and metadata["labels"] == {"empty": ""}
    assert metadata["ownerReferences"] == [
        {"kind": "Node", "name": "n1", "uid": "u", "apiVersion": "v1", "controller": True}]
    assert [device["name"] for device in node.json("device", "list")] == ["d0"]

    path = f"{SLICES}/{metadata['name']}"
    kube.call("DELETE", path, protobuf("DeleteOptions", {2: {1: "another"}}), status=409)
    kube.call("DELETE", path, protobuf("DeleteOptions", {2: {1: metadata["uid"]}}))
    assert kube.call("GET", path, status=404)["reason"] == "NotFound"


def test_lost_races_have_the_reasons_that_clients_act_on(kube):
    first = create(kube, "a")
    assert kube.call("POST", SLICES, slice_of("a"), status=409)["reason"] == "AlreadyExists"
    first["spec"]["devices"] = []
    second = kube.call("PUT", f"{SLICES}/a", first)
    assert version_of(second) > version_of(first)
    assert kube.call("PUT", f"{SLICES}/a", first, status=409)["reason"] == "Conflict"
    kube.call("PUT", f"{SLICES}/b", slice_of("b"), status=404)


def test_a_streaming_list_is_followed_by_the_changes_that_match(kube):
    create(kube, "mine", labels={"tier": "fast"})
    create(kube, "theirs", driver="other.test", labels={"tier": "fast"})
    selectors = "fieldSelector=spec.driver%3Dacc.test,spec.nodeName%3Dn1&labelSelector=tier%3Dfast"
    listed = kube.call("GET", f"{SLICES}?{selectors}&limit=500")
    assert [item["metadata"]["name"] for item in listed["items"]] == ["mine"]

    events = kube.watch(f"{selectors}&sendInitialEvents=true&resourceVersion=1")
    assert summary(next(events)) == ("ADDED", "mine")
    bookmark = next(events)
    assert bookmark["type"] == "BOOKMARK" and version_of(bookmark["object"]) == version_of(listed)
    assert bookmark["object"]["metadata"]["annotations"] == {"k8s.io/initial-events-end": "true"}

    kube.call("DELETE", f"{SLICES}/theirs")
    for tier in ("fast", "slow", "slower", "fast"):
        kube.call("PUT", f"{SLICES}/mine", slice_of("mine", devices=(), labels={"tier": tier}))
    kube.call("DELETE", f"{SLICES}/mine")
    assert [next(events)["type"] for _ in range(4)] == ["MODIFIED", "DELETED", "ADDED", "DELETED"]


def test_a_watch_resumes_without_a_gap_or_is_told_to_list_again(node, kube):
    def is_expired(version):
        (event,) = kube.watch(f"resourceVersion={version}")
        return event["type"] == "ERROR" and event["object"]["reason"] == "Expired"

    create(kube, "a")
    start = version_of(kube.call("GET", SLICES))
    create(kube, "b")
    kube.call("DELETE", f"{SLICES}/a")
    events = kube.watch(f"resourceVersion={start}&timeoutSeconds=1")
    assert list(map(summary, events)) == [("ADDED", "b"), ("DELETED", "a")]

    before = kube.call("GET", SLICES)
    node.crash()
    node.start().wait_settled()
    assert kube.call("GET", SLICES) == before
    assert is_expired(start) and is_expired(version_of(before) + 1)
    events = kube.watch(f"resourceVersion={version_of(before)}")
    created = version_of(create(kube, "c"))
    assert created > version_of(before)
    assert summary(next(events)) == ("ADDED", "c")

    for count in range(64):
        kube.call("PUT", f"{SLICES}/c", slice_of("c", labels={"count": str(count)}))
    assert is_expired(version_of(before))
    oldest_known = kube.watch(f"resourceVersion={created}")
    assert summary(next(oldest_known)) == ("MODIFIED", "c")


def test_a_driver_reads_claims_and_changes_only_their_device_status(node, kube):
    node.cli("apply", "-f", "-", input=json.dumps({
        "apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "metadata": {"name": "c0"},
        "spec": {"devices": {"requests": [
            {"name": "r", "exactly": {"deviceClassName": "host"}}]}}}))
    node.cli("plugin", "run", "host", "--type", "dra", "--", "berth-dra-host", "/dev/zero")
    node.cli("acquire", "w", "--resource-claim", "c0")
    claim = kube.call("GET", f"{CLAIMS}/c0")
    assert kube.call("GET", CLAIMS)["items"] == [claim]
    assert kube.call("GET", f"{GROUP}/resourceclaims")["items"] == [claim]
    assert kube.call("GET", f"{GROUP}/namespaces/other/resourceclaims")["items"] == []
    kube.call("GET", f"{CLAIMS}/c1", status=404)
    kube.call("DELETE", f"{CLAIMS}/c0", status=405)

    forged = {1: {1: {1: "r", 2: "acc.test", 3: "p", 4: "d1"}}}
    updated = kube.call("PUT", f"{CLAIMS}/c0/status", protobuf("ResourceClaim", {
        1: {1: "c0", 3: "default", 6: claim["metadata"]["resourceVersion"]}, 2: {},
        3: {1: forged, 4: {1: "host", 2: "n1", 3: "zero", 5: {1: '{"uuid": [1]}'}}}}))
    assert updated["spec"] == claim["spec"]
    assert updated["status"] == {**claim["status"], "devices": [
        {"driver": "host", "pool": "n1", "device": "zero", "data": {"uuid": [1]}}]}
    assert kube.call("GET", f"{CLAIMS}/c0/status") == updated


def test_lists_and_their_items_have_versions_of_one_counter(node, kube):
    DraDriver(node).install()
    put_claim(node, "a")
    between = version_of(create(kube, "s", driver="other.test"))
    put_claim(node, "b")
    listed = kube.call("GET", CLAIMS)
    first, second = map(version_of, listed["items"])
    assert first < between < second == version_of(listed)

    acquire(node, "w", "acc.test")
    held = kube.call("GET", CLAIMS)
    assert version_of(held) == max(map(version_of, held["items"]))
    node.release("w")
    released = kube.call("GET", CLAIMS)
    assert released["items"] == listed["items"] and version_of(released) > version_of(held)
    node.restart()
    node.wait_settled()
    assert kube.call("GET", CLAIMS) == released


def test_what_it_refuses_is_logged_once_and_changes_nothing(node, kube):
    create(kube, "a")
    before = kube.call("GET", SLICES)
    whole = protobuf("ResourceSlice", {1: {1: "b"}, 2: {1: "acc.test"}})
    cases = [
        ("GET", "/apis/example.test/v1/widgets", None, 404, "does not serve"),
        ("POST", "/apis/batch/v1/namespaces/default/jobs", {}, 405, "does not serve"),
        ("PATCH", f"{SLICES}/a", {}, 415, "Content-Type"),
        ("GET", f"{SLICES}?fieldSelector=spec.colour%3Dred", None, 400, "spec.colour"),
        ("GET", f"{SLICES}?labelSelector=a+in+b", None, 400, "labelSelector"),
        ("GET", f"{SLICES}?watch=1&resourceVersion=x", None, 400, "must be numbers"),
        ("POST", f"{SLICES}?dryRun=Some", slice_of("b"), 400, "dryRun"),
        ("PUT", f"{SLICES}/a", slice_of("b"), 400, 'name must be "a"'),
        ("POST", SLICES, [], 400, "not a ResourceSlice"),
        ("POST", SLICES, whole, 422, "pool"),
        ("POST", SLICES, whole[4:], 400, "must start with"),
        ("POST", SLICES, whole[:-7], 400, "garbled"),
        ("POST", SLICES, protobuf("Job", {}), 415, '"Job"'),
        ("POST", SLICES, protobuf("ResourceClaim", {1: {1: "b"}}), 400, "kind must be"),
        ("POST", SLICES, protobuf("ResourceSlice", {2: {1: b"\xff"}}), 400, "driver: expected UTF"),
        ("POST", SLICES, protobuf("ResourceSlice", {2: b"\x32\0" * 400_000}), 413, "to decode"),
    ]
    for count, (method, path, body, status, message) in enumerate(cases, 1):
        assert message in kube.call(method, path, body, status)["message"]
        lines = [line for line in node.log.splitlines() if "request refused" in line]
        assert len(lines) == count
        assert all(part in lines[-1] for part in (method, path.split("?")[0], "test-driver/1"))

    kube.call("POST", f"{SLICES}?dryRun=All", slice_of("b"), status=201)
    kube.call("DELETE", f"{SLICES}/a", protobuf("DeleteOptions", {5: "All"}))
    kube.call("POST", SLICES, {}, status=415, headers={"Content-Type": "application/yaml"})
    assert "1MiB" in kube.call("POST", SLICES, bytes(2 << 20), status=413)["message"]
    assert kube.call("GET", SLICES) == before


def test_strangers_who_only_connect_cannot_keep_a_driver_out(kube):
    events = kube.watch("")
    idle = [socket.create_connection((kube.address.hostname, kube.address.port))
            for _ in range(600)]
    create(kube, "a")
    assert summary(next(events)) == ("ADDED", "a")
    for connection in idle:
        connection.close()


def test_a_taken_port_is_a_stall_that_ends_by_itself(node, kube):
    node.stop()
    with socket.create_server((kube.address.hostname, kube.address.port)):
        node.start()
        assert node.wait_unsettled("Address already in use")["kind"] == "kubernetes-api"
        assert f"127.0.0.1:{kube.address.port}" in node.fails("kubeconfig")
    node.retry_until(lambda: node.status()["unsettledCount"] == 0)
    kube.call("GET", "/version")


def test_a_damaged_identity_is_reported_and_not_replaced(node, kube):
    identity = node.root / "kube/identity.json"
    node.stop()
    identity.write_text("{")
    node.start()
    assert "identity.json" in node.wait_unsettled("is damaged")["hint"]
    assert "is damaged" in node.fails("kubeconfig") and identity.read_text() == "{"

    identity.unlink()
    Kube(node.json("kubeconfig")).call("GET", "/version")
    node.wait_settled()


def test_an_image_gets_what_a_pod_would(lab, node, tmp_path):
    engine = tmp_path / "podman"
    engine.write_text(f'#!/bin/sh\n[ "$1" = run ] || exit 0\n'
                      f'printf "%s\\n" "$@" > {tmp_path}/new; mv {tmp_path}/new {tmp_path}/argv\n'
                      f'exec sleep infinity\n')
    engine.chmod(0o755)
    node.env["PATH"] = f"{tmp_path}:{lab.env['PATH']}"
    node.restart()
    node.cli_in_background("plugin", "run", "acc", "--type", "dra", "--image", "driver", "--", "x")
    wait_until((tmp_path / "argv").exists)

    kube = Kube(node.json("kubeconfig"))
    [source] = node.root.glob("supervised/*/credentials")
    target = "/var/run/secrets/kubernetes.io/serviceaccount"
    assert set((tmp_path / "argv").read_text().splitlines()) >= {
        f"--volume={source}:{target}:ro", f"--env=KUBECONFIG={target}/kubeconfig",
        "--env=KUBERNETES_SERVICE_HOST=127.0.0.1",
        f"--env=KUBERNETES_SERVICE_PORT={kube.address.port}"}
    kube.token = (source / "token").read_text()
    kube.call("GET", SLICES)
    kube.call("POST", "/api/v1/namespaces/default/configmaps", {"metadata": {"name": "a"}}, 403)
    assert (source / "ca.crt").read_text().startswith("-----BEGIN CERTIFICATE-----")
