"""A strict DRA driver. Like a real one it publishes through the Kubernetes API, reads each claim
from there, writes YAML, and answers a second prepare from memory even if its files are gone."""

import contextlib
import http.client
import json

from support.devices import Announcer, wait_devices
from support.kube import GROUP, SLICES, Kube
from support.messages import define
from support.registrar import Registrar
from support.script import Status
from support.server import Method, Server

PREPARE, UNPREPARE = "NodePrepareResources", "NodeUnprepareResources"
HEALTHY, UNHEALTHY = 1, 2

pb = define("dra", """
    Empty:
    Claim: 1 namespace string, 2 uid string, 3 name string
    Request: 1 claims []Claim
    Device: 1 request_names []string, 2 pool_name string, 3 device_name string,
        4 cdi_device_ids []string
    Prepared: 1 devices []Device, 2 error string
    PrepareResponse: 1 claims map<Prepared>
    Unprepared: 1 error string
    UnprepareResponse: 1 claims map<Unprepared>
    Identifier: 1 pool_name string, 2 device_name string
    Health: 1 device Identifier, 2 health int32, 3 last_updated_time int64,
        4 health_check_timeout_seconds int64, 5 message string
    HealthResponse: 1 devices []Health
""")


def methods_for(versions):
    methods = {}
    for version in versions:
        if version.endswith("Health"):
            methods[f"/{version}/NodeWatchResources"] = Method(pb.Empty, pb.HealthResponse, True)
        else:
            service = f"/k8s.io.kubelet.pkg.apis.dra.{version}"
            methods[f"{service}/{PREPARE}"] = Method(pb.Request, pb.PrepareResponse)
            methods[f"{service}/{UNPREPARE}"] = Method(pb.Request, pb.UnprepareResponse)
    return methods


class DraDriver(Server):
    """`devices` is a count, or a list as in a ResourceSlice. `edits` maps the name of a device to
    more of its containerEdits. Every device sets the variable DEVICE_<name>."""

    def __init__(self, node, name="acc.test", devices=2, versions=("v1.DRAPlugin",), health=None):
        super().__init__(node.lab, node.root / "plugins" / name / "dra.sock")
        self.node, self.name, self.methods = node, name, methods_for(versions)
        self.kube = Kube(node.api.post("/v1/kubeconfig"))
        self.devices = devices if isinstance(devices, list) else [
            {"name": f"d{i}", "attributes": {"index": {"int": i}}} for i in range(devices)]
        self.edits, self.prepared, self.claims, self.in_flight = {}, {}, {}, {}
        self.whole = {}
        self.writes_specs = True
        self.health = Announcer(health or {})
        self.health_timeout_s = 3600
        self.registrar = Registrar(self.lab, node.root / "plugins_registry" / f"{name}-reg.sock",
                                   name, self.socket, "DRAPlugin", versions)

    def install(self):
        self.start()
        self.registrar.start()
        assert self.registrar.verdict().plugin_registered
        parts = [self.devices[at:at + 128] for at in range(0, len(self.devices), 128)]
        for part in parts:
            self.kube.call("POST", SLICES, status=201, body={
                "apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice",
                "metadata": {"generateName": "slice-"},
                "spec": {"driver": self.name, "nodeName": self.node.name, "devices": part, "pool": {
                    "name": self.node.name, "generation": 1, "resourceSliceCount": len(parts)}}})
        wait_devices(self.node, self.name, len(self.devices))
        return self

    def steps(self):
        return [call.method for call in self.calls(PREPARE, UNPREPARE)]

    def spec_path(self, uid):
        return self.node.cdi_dir / f"{self.name}-{uid}.yaml"

    def leftovers(self):
        return [*self.prepared, *map(str, self.node.cdi_dir.glob("berth*"))]

    @contextlib.contextmanager
    def supervise(self, call):
        for claim in getattr(call.request, "claims", []):
            with self.lock:
                other = self.in_flight.get(claim.uid)
                self.in_flight[claim.uid] = call
            # A caller's hang-up takes a moment to be noticed.
            if other and not other.code and not other.abandoned.wait(2) and not other.code:
                self.breach(f"{call.method} of {claim.name} overlaps {other.method}")
        yield

    def read_claim(self, claim):
        path = f"{GROUP}/namespaces/{claim.namespace}/resourceclaims/{claim.name}"
        try:
            response = self.kube.open("GET", path)
            with contextlib.closing(response.connection):
                return json.load(response)
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise Status("UNAVAILABLE", f"get the claim: {error}")

    def write_spec(self, uid, devices):
        version = "0.7.0" if "additionalGids" in str(self.edits) else "0.5.0"
        lines = [f"cdiVersion: {version}", f"kind: {self.name}/acc",
                 "containerEdits:", "  env:", "  - COMMON=yes", "devices:"]
        for device in devices:
            edits = {"env": [f"DEVICE_{device}={uid}"], **self.edits.get(device, {})}
            lines += [f"- name: c{uid}-{device}", f"  containerEdits: {json.dumps(edits)}"]
        temporary = self.spec_path(uid).with_suffix(".tmp")
        temporary.write_text("\n".join(lines) + "\n")
        temporary.rename(self.spec_path(uid))

    def prepare(self, claim, call):
        stored = self.read_claim(claim)
        if call.abandoned.is_set():
            raise Status("CANCELLED")
        status = stored.get("status")
        if (stored["kind"] != "ResourceClaim" or stored["metadata"]["uid"] != claim.uid
                or not status.get("allocation") or not status.get("reservedFor")):
            self.breach(f"{claim.name} is not stored as allocated and reserved: {stored}")
            raise Status("INTERNAL")
        self.claims[claim.name] = stored
        ours = [result for result in status["allocation"]["devices"]["results"]
                if result["driver"] == self.name]
        names = {result["device"] for result in ours}
        if self.prepared.get(claim.uid, names) != names or not names:
            self.breach(f"{claim.name} now has other devices: {names}")
        whole = self.whole[claim.uid] = {result["device"] for result in ours if not (
            result.get("shareID") or result.get("adminAccess"))}
        if any(whole & self.whole.get(uid, taken) for uid, taken in self.prepared.items()
               if uid != claim.uid):
            self.breach(f"{claim.name} has a device that is prepared for another claim")
        if claim.uid not in self.prepared and self.writes_specs:
            self.write_spec(claim.uid, sorted(names))
        self.prepared[claim.uid] = names
        return pb.Prepared(devices=[pb.Device(
            request_names=[result["request"].split("/")[0]], pool_name=result["pool"],
            device_name=result["device"],
            cdi_device_ids=[f"{self.name}/acc=c{claim.uid}-{result['device']}"])
            for result in ours])

    def NodePrepareResources(self, request, call):
        with self.lock:
            return {"claims": {claim.uid: self.prepare(claim, call) for claim in request.claims}}

    def NodeUnprepareResources(self, request, call):
        with self.lock:
            for claim in request.claims:
                self.prepared.pop(claim.uid, None)
                self.spec_path(claim.uid).unlink(missing_ok=True)
        return {"claims": {claim.uid: pb.Unprepared() for claim in request.claims}}

    def NodeWatchResources(self, request, call):
        for health in self.health.follow(call):
            yield {"devices": [pb.Health(
                device={"pool_name": self.node.name, "device_name": name}, health=value,
                health_check_timeout_seconds=self.health_timeout_s,
                message="too hot" if value == UNHEALTHY else "") for name, value in health.items()]}
