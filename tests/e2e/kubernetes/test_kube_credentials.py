"""Which of a driver's pods get the Kubernetes API, and what they may do with it."""

import base64
import json

import pytest

from support.kube import DEFINITIONS, GROUP, LEASES, Kube, widget_definition
from support.plugins import BOTH_HALVES, processes, wait_health
from support.podman import Podman
from support.wait import wait_until

DRIVER = "disk.example.com"
SECRETS = "/api/v1/namespaces/{}/secrets"
ACCOUNT = {"kind": "ServiceAccount", "name": "disk", "namespace": "storage"}
# As client-go does it. The driver starts only if it has read its Node.
NEEDS_NODE = """#!/usr/bin/python3
import os, ssl, sys, urllib.request
files = "/var/run/secrets/kubernetes.io/serviceaccount"
address = "https://{KUBERNETES_SERVICE_HOST}:{KUBERNETES_SERVICE_PORT}".format(**os.environ)
request = urllib.request.Request(f"{address}/api/v1/nodes/n1", headers={
    "Authorization": "Bearer " + open(f"{files}/token").read()})
urllib.request.urlopen(request, context=ssl.create_default_context(cafile=f"{files}/ca.crt")).read()
os.execv("/programs/berth-csi-local", sys.argv)
"""
NEEDS_NOTHING = '#!/bin/sh\necho "API at [$KUBERNETES_SERVICE_HOST]"\n' \
                'exec /programs/berth-csi-local "$@"\n'


def rbac(kind, rules, subject=ACCOUNT, **metadata):
    version, metadata = "rbac.authorization.k8s.io/v1", {"name": "disk", **metadata}
    return [{"apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules},
            {"apiVersion": version, "kind": f"{kind}Binding", "metadata": metadata,
             "roleRef": {"kind": kind, "name": metadata["name"]}, "subjects": [subject]}]


def rule(resource, *verbs, **more):
    return {"apiGroups": [""], "resources": [resource], "verbs": verbs, **more}


def manifest(node, image, rights, helper=None, **spec):
    paths = {"usr": "/usr", "programs": str(node.programs), "data": str(node.lab.path / "disks"),
             "csi": "/var/lib/kubelet/plugins/disk"}
    mounts = [{"name": name, "mountPath": f"/{name}"} for name in paths]
    sidecars = [{"name": name, "image": f"sidecars.invalid/{name}", "volumeMounts": mounts,
                 "args": ["--csi-address=/csi/csi.sock"]}
                for name in ("csi-node-driver-registrar", "csi-provisioner")]
    if helper:
        sidecars.append({"name": "helper", "image": image, "command": ["/bin/sh", "-c", helper],
                         "volumeMounts": mounts[:1]})
    pod = {"serviceAccountName": "disk", **spec, "containers": [*sidecars, {
        "name": "driver", "image": image, "volumeMounts": mounts,
        "args": ["--endpoint=unix:///csi/csi.sock", "--node=n1", "--data-dir=/data"]}],
        "volumes": [{"name": name, "hostPath": {"path": path, "type": "DirectoryOrCreate"}}
                    for name, path in paths.items()]}
    return "\n---\n".join(map(json.dumps, [
        {"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver", "metadata": {"name": DRIVER}},
        {"apiVersion": "apps/v1", "kind": "DaemonSet",
         "metadata": {"name": "disk", "namespace": "storage"}, "spec": {"template": {"spec": pod}}},
        *rights]))


@pytest.fixture
def podman(lab):
    return Podman(lab)


@pytest.fixture
def node(lab, podman):
    podman.add_image("localhost/needy:1", NEEDS_NODE)
    podman.add_image("localhost/plain:1", NEEDS_NOTHING)
    node = lab.node(env=podman.env)
    lab.defer(node.api.request, "DELETE", f"/v1/plugins/{DRIVER}")
    return node


def as_driver(node):
    [process] = processes(node, DRIVER)
    return Kube(json.loads(
        (node.root / "supervised" / process["id"] / "credentials/kubeconfig").read_text()))


def test_a_driver_that_starts_without_the_api_gets_none_unless_the_user_says_so(node):
    text = manifest(node, "localhost/plain:1", rbac("ClusterRole", [rule("secrets", "watch")]),
                    hostNetwork=True)
    node.cli("apply", "-f", "-", input=text)
    assert "API at []" in node.cli("plugin", "logs", DRIVER).stdout
    assert not (node.root / "kube").exists()
    shown = node.cli("plugin", "inspect", DRIVER).stdout
    assert "container: driver" in shown and "rights" not in shown
    assert '"rights"' in node.cli("plugin", "inspect", DRIVER, "-o", "json").stdout

    node.cli("plugin", "configure", DRIVER, "--set", "kubernetesApi=always")
    node.cli("plugin", "restart", DRIVER)
    assert "API at [127.0.0.1]" in node.cli("plugin", "logs", DRIVER).stdout
    kube = as_driver(node)
    secrets = kube.watch("", "/api/v1/secrets")
    node.cli("plugin", "configure", DRIVER, "--set", "kubernetesApi=never")
    kube.call("GET", "/version", status=401)
    node.api.put("/v1/namespaces/default/secrets/login", {"data": {"key": "hunter2"}})
    assert next(secrets, None) is None


def test_a_driver_that_ends_without_the_api_gets_it_in_its_own_network_and_keeps_it(
        node, podman):
    text = manifest(node, "localhost/needy:1", rbac("ClusterRole", [rule("nodes", "get")]))
    node.cli("apply", "-f", "-", input=text)
    [process] = processes(node, DRIVER)
    assert process["restarts"] == 0
    assert "applied" not in node.cli("apply", "-f", "-", input=text).stdout

    podman.power_off(node)
    wait_health(node.start(), BOTH_HALVES, DRIVER)
    assert node.cli("plugin", "logs", DRIVER).stdout.count("KeyError") == 1


# A program built on controller-runtime says nothing unless it has set a logger.
@pytest.mark.parametrize("last_words, tries", [("no in-cluster config", 1), ("starting", 2)])
def test_a_helper_that_misses_the_api_gets_it_alone(node, last_words, tries):
    helper = (f'[ "$KUBERNETES_SERVICE_HOST" ] || {{ echo "> {last_words}"; exit 1; }}\n'
              'echo helper has it; trap exit TERM; sleep 600 & wait')
    rights = rbac("ClusterRole", [rule("nodes", "get")])
    node.cli("apply", "-f", "-",
             input=manifest(node, "localhost/plain:1", rights, helper, hostNetwork=True))
    wait_until(lambda: "helper has it" in node.cli("plugin", "logs", DRIVER).stdout)
    logs = node.cli("plugin", "logs", DRIVER).stdout
    assert "API at []" in logs
    assert logs.count(f"> {last_words}") == tries


def test_a_driver_may_do_what_its_manifest_allows_and_no_more(node):
    for namespace, name in ("storage", "login"), ("storage", "other"), ("default", "login"):
        node.api.put(f"/v1/namespaces/{namespace}/secrets/{name}", {"data": {"key": "hunter2"}})
    rights = [*rbac("ClusterRole", [rule("nodes", "get")]),
              *rbac("Role", [rule("secrets", "get", "update", resourceNames=["login", "made"]),
                             rule("secrets", "create")], namespace="storage")]
    node.cli("apply", "-f", "-", input=manifest(node, "localhost/needy:1", rights,
                                                hostNetwork=True))
    kube, own = as_driver(node), SECRETS.format("storage")
    login = kube.call("GET", f"{own}/login")
    assert base64.b64decode(login["data"]["key"]) == b"hunter2"
    for path in f"{own}/other", own, f"{SECRETS.format('default')}/login", "/api/v1/nodes":
        kube.call("GET", path, status=403)
    assert f"{DRIVER}, pod disk" in node.cli("status", status=None).stdout

    kube.call("PUT", f"{own}/login", login | {"data": {}}, status=403)
    kube.call("POST", own, {"metadata": {"name": "made"}, "stringData": {"key": "x"}}, status=201)
    assert kube.call("GET", f"{own}/made")["data"] == {"key": "eA=="}
    assert len(node.json("secret", "list", "-n", "storage")) == 2

    forged = kube.token
    kube.token = forged[:-1] + ("0" if forged[-1] != "0" else "1")
    kube.call("GET", "/version", status=401)
    kube.token = forged
    node.cli("plugin", "remove", DRIVER)
    kube.call("GET", "/version", status=401)
    assert "refusedKubernetesRequests" not in node.status()


def test_a_binding_counts_only_if_it_names_the_pods_own_account(node):
    subjects = {
        "secrets": ACCOUNT | {"namespace": "elsewhere"},
        "configmaps": {"kind": "Group", "name": "system:serviceaccounts:elsewhere"},
        "services": {"kind": "User", "name": "disk"},
        "nodes": ACCOUNT,
        "pods": {"kind": "Group", "name": "system:serviceaccounts:storage"},
        "events": {"kind": "User", "name": "system:serviceaccount:storage:disk"}}
    rights = [each for resource, subject in subjects.items()
              for each in rbac("ClusterRole", [rule(resource, "get", "list")], subject,
                               name=resource)]
    rights += rbac("Role", [rule("secrets", "get", resourceNames=["login"])], namespace="storage")
    text = manifest(node, "localhost/needy:1", rights, hostNetwork=True)
    preview = node.cli("apply", "--dry-run", "-f", "-", input=text).stdout
    node.cli("apply", "-f", "-", input=text)
    kube = as_driver(node)
    assert [each for each in subjects if kube.open("GET", f"/api/v1/{each}").status == 200] == [
        "nodes", "pods", "events"]
    assert "secrets:    storage/login\n" in preview


def test_a_rule_covers_only_its_group_subresource_verbs_and_names(node):
    leases, slices = {"apiGroups": ["coordination.k8s.io"]}, {"apiGroups": ["resource.k8s.io"]}
    rules = [rule("nodes", "get"), rule("events", "list"), rule("leases", "patch", **leases),
             rule("resourceclaims", "patch", **slices),
             rule("secrets", "list", "deletecollection", resourceNames=["login"])]
    node.cli("apply", "-f", "-", input=manifest(node, "localhost/needy:1",
                                                rbac("ClusterRole", rules), hostNetwork=True))
    kube, own = as_driver(node), SECRETS.format("storage")
    claim = f"{GROUP}/namespaces/default/resourceclaims/none"
    kube.call("GET", "/api/v1/events")
    kube.call("GET", "/apis/events.k8s.io/v1/events", status=403)
    kube.patch(claim, {}, status=404)
    kube.patch(f"{claim}/status", {}, status=403)
    kube.call("GET", f"{own}?fieldSelector=metadata.name%3Dlogin")
    kube.call("GET", f"{own}?fieldSelector=metadata.name!%3Dlogin", status=403)
    kube.call("GET", f"{own}?labelSelector=metadata.name%3Dlogin", status=403)
    kube.call("DELETE", f"{own}?fieldSelector=metadata.name%3Dlogin", status=403)

    lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "l"}}
    kube.patch(f"{LEASES}/l?fieldManager=m", lease, "apply-patch+yaml", status=404)


def test_a_driver_without_a_manifest_writes_only_what_a_dra_driver_needs(lab):
    node = lab.node()
    node.cli("plugin", "run", DRIVER, "--type", "dra", "--", "berth-dra-host", "--name", DRIVER,
             "/dev/null")
    lab.defer(node.api.request, "DELETE", f"/v1/plugins/{DRIVER}")
    kube = as_driver(node)
    kube.call("GET", "/api/v1/persistentvolumes")
    kube.call("GET", "/api/v1/secrets", status=403)
    kube.call("POST", LEASES, {"metadata": {"name": "l"}}, status=201)
    kube.call("POST", DEFINITIONS, widget_definition(), status=403)
    kube.patch("/api/v1/nodes/n1", {"metadata": {"labels": {"a": "b"}}}, status=403)

    node.cli("plugin", "configure", DRIVER, "--set", "kubernetesApi=always")
    kube.call("POST", DEFINITIONS, widget_definition(), status=201)
    kube.call("GET", "/api/v1/secrets", status=403)
