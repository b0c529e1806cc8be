"""Holds the stand-in against Kubernetes' own programs, from the folder that BERTH_KUBERNETES names.

The same random requests go to berth and to a kube-apiserver. Every reply, and at the end all that a
watch has seen, must be the same, but for what each server makes up: UIDs, versions and times."""

import base64
import copy
import json
import os
import random
from urllib.parse import quote

import pytest
import yaml

from support.kube import DEFINITIONS, LEASES, PROTOBUF, Kube, widget, widget_definition
from support.wait import wait_until

FOLDER = os.environ.get("BERTH_KUBERNETES")
SEEDS = range(int(os.environ.get("BERTH_KUBERNETES_SEEDS", "20")))
REQUESTS = 250

pytestmark = [pytest.mark.long, pytest.mark.timeout(1800),
              pytest.mark.skipif(not FOLDER, reason="BERTH_KUBERNETES is not set")]


def start_apiserver(lab):
    folder = lab.directory("apiserver")
    etcd = "http://127.0.0.1:2379"
    lab.spawn(["etcd", "--data-dir", folder / "etcd", "--listen-client-urls", etcd,
               "--advertise-client-urls", etcd, "--listen-peer-urls", "http://127.0.0.1:2380"])
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    lab.run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=apiserver",
            "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate)
    (folder / "tokens").write_text("secret,tester,1,system:masters\n")
    lab.spawn([f"{FOLDER}/bin/kube-apiserver", f"--etcd-servers={etcd}",
               "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
               "--watch-cache=false",
               "--endpoint-reconciler-type=none", f"--token-auth-file={folder}/tokens",
               f"--tls-cert-file={certificate}", f"--tls-private-key-file={key}",
               f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}",
               "--service-account-issuer=test", "--service-cluster-ip-range=10.0.0.0/24",
               "--disable-admission-plugins=NamespaceLifecycle"])
    kube = Kube({"users": [{"user": {"token": "secret"}}], "clusters": [{"cluster": {
        "server": "https://127.0.0.1:6443",
        "certificate-authority-data": base64.b64encode(certificate.read_bytes())}}]})

    def is_ready():
        try:
            return kube.open("GET", "/readyz").status == 200
        except OSError:
            return False

    wait_until(is_ready)
    return kube


class Side:
    """One server, and the objects that it has shown."""

    def __init__(self, kube):
        self.kube = kube
        self.connection = None
        self.seen = {}
        self.aliases = {}

    def alias(self, made_up):
        return self.aliases.setdefault(made_up, len(self.aliases))

    def plain(self, thing):
        if thing["kind"] == "Status":
            return thing["status"], thing.get("reason")
        if "items" in thing:
            # Only the items of a custom kind say what they are.
            header = {"kind": thing["kind"].removesuffix("List"), "apiVersion": thing["apiVersion"]}
            return [self.plain({**item, **header}) for item in thing["items"]]
        metadata = {key: value for key, value in thing["metadata"].items()
                    if key != "managedFields"}
        for key in {"uid", "resourceVersion"} & set(metadata):
            metadata[key] = self.alias(metadata[key])
        for key in {"creationTimestamp", "deletionTimestamp"} & set(metadata):
            metadata[key] = "a time"
        # Where a merge puts a new item is not defined.
        metadata["finalizers"] = sorted(metadata.get("finalizers", []))
        thing = copy.deepcopy({**thing, "metadata": metadata})
        thing.get("spec", {}).get("ports", []).sort(key=lambda port: port["name"])
        return thing

    def ask(self, method, path, body, headers):
        response = self.kube.open(method, path, body, headers, self.connection)
        reply, self.connection = json.load(response), response.connection
        if reply["kind"] in ("Widget", "Lease") and "dryRun" not in path:
            self.seen.setdefault((reply["kind"], reply["metadata"]["name"]), []).append(reply)
        return response.status, reply


class Requests:
    """Each method gives a request: its method, path, body and headers. A body that depends on what
    a server has said is a function of its Side."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.namespace = f"seed-{seed}"

    def collection(self, kind):
        group, plural = (("example.test", "widgets") if kind == "Widget"
                         else ("coordination.k8s.io", "leases"))
        return f"/apis/{group}/v1/namespaces/{self.namespace}/{plural}"

    def next(self):
        self.kind = self.pick("Widget", "Widget", "Lease")
        self.name = self.pick(*"abc")
        self.path = f"{self.collection(self.kind)}/{self.name}"
        return self.random.choices(
            [self.create, self.replace, self.merge, self.edit, self.apply, self.delete, self.read],
            [3, 3, 5, 3, 3, 2, 3])[0]()

    def pick(self, *choices):
        return self.random.choice(choices)

    def some(self, **choices):
        """Each key or not. Its last choice, which is a wrong or an odd one, is rare."""
        return {key: values[-1] if self.random.random() < 0.08 else self.pick(*values[:-1])
                for key, values in choices.items() if self.random.random() < 0.4}

    def metadata(self):
        return self.some(
            labels=[{"tier": "1"}, {"tier": "2", "x": ""}, {}, {"tier": "not valid"}],
            annotations=[{"example.test/note": "any text"}, {}, {"no such/key/": ""}],
            finalizers=[["example.test/a"], ["example.test/b", "example.test/a"], [], [], ["a b"]])

    def spec(self):
        if self.kind == "Lease":
            return self.some(holderIdentity=["p", "q", ""], leaseDurationSeconds=[1, 15, 0],
                             renewTime=["2020-01-01T00:00:00.000001Z", None])
        return self.some(
            size=[0, 2, 3, -1], colour=["red", "blue", None, "pink"], note=["", "ab", None, "A"],
            tags=[[], ["x"], ["y", "x"], [1]], unknown=[1, {}], free=[{"k": {"a": 1}}, {"j": 2}, 3],
            ports=[[{"name": "web"}], [{"name": "ssh", "number": 22}], [{"name": "a"}] * 2])

    def status(self):
        return self.some(status=[{"phase": "Up"}, {"phase": "Down"}, {}, {"phase": 1}]) \
            if self.kind == "Widget" else {}

    def target(self):
        """With the metadata, spec and status to send there. Kubernetes drops a part that is sent
        to the wrong path, but still makes a new version, for its managedFields."""
        query = self.pick(*[""] * 9, "?dryRun=All")
        if self.kind == "Widget" and self.random.random() < 0.3:
            return f"{self.path}/status{query}", {}, {}, self.status()
        return self.path + query, self.metadata(), self.spec(), {}

    def whole(self, name, spec, metadata):
        if self.kind == "Widget":
            return widget(name, spec, **metadata)
        return {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
                "metadata": {"name": name, **metadata}, "spec": spec}

    def create(self):
        name = self.pick(*[self.name] * 12, "Not_a_name")
        body = {**self.whole(name, self.spec(), self.metadata()), **self.status()}
        query = self.pick(*[""] * 6, "?dryRun=All", "?fieldValidation=Strict")
        return "POST", self.collection(self.kind) + query, body, {}

    def replace(self):
        key, age = (self.kind, self.name), self.pick(1, 1, 1, 3)
        path, metadata, spec, status = self.target()
        unseen = self.whole(self.name, {}, {"resourceVersion": "1", "uid": "gone"})

        def body(side):
            old = side.seen.get(key, [unseen])[-age:][0]
            return {**old, "metadata": {**old["metadata"], **metadata},
                    "spec": {**old["spec"], **spec}, **status}

        return "PUT", path, body, {}

    def merge(self):
        path, metadata, spec, status = self.target()
        if metadata:
            metadata = self.pick(metadata, {"labels": {"tier": None}}, {"finalizers": None})
        style = self.pick("merge", "strategic-merge") if self.kind == "Lease" else "merge"
        if style == "strategic-merge" and self.random.random() < 0.3:
            metadata = {"$deleteFromPrimitiveList/finalizers": ["example.test/a"]}
        body = {"metadata": metadata, "spec": spec, **status}
        return "PATCH", path, body, {"Content-Type": f"application/{style}-patch+json"}

    def edit(self):
        operations = [
            {"op": "add", "path": "/metadata/labels/tier", "value": "3"},
            {"op": "add", "path": "/metadata/annotations", "value": {"a/b": "c"}},
            {"op": "remove", "path": "/metadata/annotations/a~1b"},
            {"op": "remove", "path": "/metadata/finalizers"},
            {"op": "test", "path": "/metadata/name", "value": "a"},
        ] + [
            {"op": "replace", "path": "/spec/size", "value": 7},
            {"op": "replace", "path": "/spec/note", "value": "new"},
            {"op": "add", "path": "/spec/tags/-", "value": "z"},
            {"op": "add", "path": "/spec/tags/1", "value": "w"},
            {"op": "remove", "path": "/spec/tags/0"},
            {"op": "copy", "from": "/spec/colour", "path": "/spec/note"},
            {"op": "move", "from": "/spec/tags/0", "path": "/spec/note"},
            {"op": "test", "path": "/spec/note", "value": None},
        ] * (self.kind == "Widget")
        body = self.random.sample(operations, self.pick(1, 1, 2))
        return "PATCH", self.path, body, {"Content-Type": "application/json-patch+json"}

    def apply(self):
        """On an object of its own: berth records no manager for other writes."""
        spec = {} if self.kind == "Lease" else self.some(
            size=[2, 3, 4], colour=["blue", "green", "red"], tags=[["x"], ["y"], []],
            ports=[[{"name": "web"}], [{"name": "ssh", "number": 22}], [{"name": "ssh"}]])
        metadata = self.some(labels=[{"tier": "1"}, {"tier": "2", "x": "y"}, {"z": ""}])
        query = f"fieldManager={self.pick('one', 'two')}&force={self.pick('true', 'false')}"
        return ("PATCH", f"{self.collection(self.kind)}/applied?{query}",
                self.whole("applied", spec, metadata),
                {"Content-Type": "application/apply-patch+yaml"})

    def delete(self):
        key, field = (self.kind, self.name), self.pick(None, None, "uid", "resourceVersion")

        def body(side):
            old = side.seen.get(key, [None])[-2:][0]
            return {"preconditions": {field: old["metadata"][field]}} if old and field else None

        query = "" if field else self.pick("", "", "", "?dryRun=All")
        return "DELETE", self.path + query, body, {}

    def read(self):
        labels = self.pick("", "tier=1", "tier!=1", "tier in (1, 2),!x", "tier notin (2)", "x",
                           "tier>1", "x=", "tier in 1")
        fields = self.pick("", "", "metadata.name!=a", "spec.colour=red", "spec.size=1")
        query = f"?labelSelector={quote(labels)}&fieldSelector={quote(fields)}"
        if self.random.random() < 0.3:
            return "GET", self.path, None, self.pick({}, {
                "Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"})
        return "GET", self.collection(self.kind) + query, None, {}


def compare_one_seed(kubes, seed):
    requests = Requests(seed)
    sides = [Side(kube) for kube in kubes]
    watches = {kind: [kube.watch("labelSelector=tier!%3D2", requests.collection(kind))
                      for kube in kubes] for kind in ("Widget", "Lease")}
    for number in range(REQUESTS):
        method, path, body, headers = requests.next()
        bodies = [body(side) if callable(body) else body for side in sides]
        replies = [side.ask(method, path, body, headers) for side, body in zip(sides, bodies)]
        ours, theirs = ((status, side.plain(reply))
                        for side, (status, reply) in zip(sides, replies))
        assert ours == theirs, (f"request {number}: {method} {path} {headers} {bodies[0]}\n"
                                f"berth: {replies[0]}\nKubernetes: {replies[1]}")

    for requests.kind, streams in watches.items():
        histories = []
        for side, events in zip(sides, streams):
            side.ask("POST", requests.collection(requests.kind), requests.whole("end", {}, {}), {})
            histories.append([])
            while (event := next(events))["object"]["metadata"]["name"] != "end":
                histories[-1].append((event["type"], side.plain(event["object"])))
        assert histories[0] == histories[1] and histories[0], f"the watch of {requests.kind}s"


def test_random_requests_get_the_replies_of_a_real_server(lab, node):
    kubes = [Kube(node.json("kubeconfig")), start_apiserver(lab)]
    for kube in kubes:
        kube.call("POST", DEFINITIONS, widget_definition(), status=201)
        wait_until(lambda: kube.open("GET", "/apis/example.test/v1/widgets").status == 200)
    differences = []
    for seed in SEEDS:
        try:
            compare_one_seed(kubes, seed)
        except AssertionError as difference:
            differences.append(f"seed {seed}, {difference}")
    if differences:
        pytest.fail("\n\n".join(differences), pytrace=False)


def test_what_a_real_server_encodes_in_protobuf_is_read_as_its_json(lab, node):
    kube, real = Kube(node.json("kubeconfig")), start_apiserver(lab)
    moment, about = "2020-01-01T00:00:00.000001Z", {"kind": "Pod", "namespace": "default"}
    definition = widget_definition()
    schema = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    schema["properties"]["more"] = {"type": "object", "nullable": True, "additionalProperties": {
        "x-kubernetes-int-or-string": True, "anyOf": [{"type": "integer"}, {"type": "string"}]}}
    for version in definition["spec"]["versions"]:
        version["additionalPrinterColumns"] = [
            {**column, "priority": 1} for column in version["additionalPrinterColumns"]]

    for path, body in [
        (DEFINITIONS, definition),
        (LEASES, {"metadata": {"name": "l"}, "spec": {"holderIdentity": "", "renewTime": moment}}),
        ("/api/v1/namespaces/default/events", {
            "metadata": {"name": "e"}, "involvedObject": about, "reason": "R", "message": "m",
            "count": 2, "source": {"host": "h"}, "lastTimestamp": "2020-01-01T00:00:00Z"}),
        ("/apis/events.k8s.io/v1/namespaces/default/events", {
            "metadata": {"name": "f"}, "regarding": about, "eventTime": moment, "note": "n",
            "type": "Normal", "action": "A", "reason": "R", "reportingController": "a.b/c",
            "reportingInstance": "i", "series": {"count": 2, "lastObservedTime": moment}}),
    ]:
        response = real.open("POST", f"{path}?dryRun=All", body, {"Accept": PROTOBUF})
        assert response.headers["Content-Type"] == PROTOBUF
        ours = kube.call("POST", path, response.read(), status=201)
        theirs = real.call("POST", path, body, status=201)
        for key in set(body) - {"metadata"}:
            assert ours[key] == theirs[key]


def test_kubectl_gets_describes_applies_and_deletes(lab, node, tmp_path):
    (tmp_path / "config").write_text(node.cli("kubeconfig").stdout)

    def kubectl(*arguments, document=None, status=0):
        if document:
            (tmp_path / "object.yaml").write_text(yaml.safe_dump(document))
            arguments += ("-f", tmp_path / "object.yaml")
        done = lab.run(f"{FOLDER}/bin/kubectl", f"--kubeconfig={tmp_path}/config",
                       f"--cache-dir={tmp_path}/cache", *arguments, status=status)
        assert status or not done.stderr, done.stderr
        return done.stdout + done.stderr

    assert "created" in kubectl("apply", document=widget_definition())
    assert "unchanged" in kubectl("apply", document=widget_definition())
    kubectl("wait", "--for=condition=Established", "crd/widgets.example.test")
    kubectl("apply", document=widget("a", {"note": "old"}))
    assert "configured" in kubectl("apply", document=widget("a", {"ports": [{"name": "web"}]}))
    assert "note" not in json.loads(kubectl("get", "wd", "a", "-o", "json"))["spec"]
    assert 'unknown field "spec.sise"' in kubectl("apply", document=widget("a", {"sise": 1}),
                                                  status=1)
    kubectl("apply", "--server-side", document=widget("b", {"size": 5}))
    kubectl("apply", document={"apiVersion": "v1", "kind": "List", "items": [widget("c")]})
    assert kubectl("get", "widgets").split() == "NAME SIZE WEB a 1 80 b 5 c 1".split()
    assert "Colour:  red" in kubectl("describe", "widget", "a")
    assert "size\t<integer> -required-" in kubectl("explain", "widget.spec")

    lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "l"}}
    for holder in "pq":
        kubectl("apply", document={**lease, "spec": {"holderIdentity": holder}})
    assert "Holder Identity:  q" in kubectl("describe", "lease", "l")
    assert "kubernetes.io/hostname=n1" in kubectl("describe", "node", "n1")
    kubectl("delete", "widget", "a")
    kubectl("delete", "crd", "widgets.example.test")
    assert "widgets" not in kubectl("api-resources")
    assert "refusedKubernetesRequests" not in node.status()
