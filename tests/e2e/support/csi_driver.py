"""A strict, scriptable CSI driver. A call that the specification or berth's guarantees forbid
fails the test, whether or not the call itself succeeds."""

import contextlib

from support import csi, kernel
from support.csi import ControllerCapability, Expansion, Mode, NodeCapability, PluginService
from support.csi_controller import ControllerService
from support.csi_node import NodeService
from support.csi_referee import EXCLUSIVE
from support.registrar import Registrar
from support.script import Status
from support.server import Client, Server


class CsiDriver(ControllerService, NodeService, Server):
    """One instance, for one node. Make it with Lab.driver. Options are attributes too.

    attach, stage   whether it has those steps
    halves          the services that it serves; a controller is advertised either way
    node_only       it is the whole driver, which has no controller
    without         capabilities to leave out: "CLONE_VOLUME", or "node:EXPAND_VOLUME" for one half
    extra           capabilities to add; only VOLUME_MOUNT_GROUP is off by default
    expansion       "ONLINE", "OFFLINE" or None
    topology        the node's segments
    secrets         what every call that can carry secrets must carry
    """

    methods = csi.METHODS

    def __init__(self, lab, node, backend, name="strict", socket=None, attach=True, stage=True,
                 halves=("controller", "node"), without=(), extra=(), expansion="ONLINE",
                 topology=None, max_volumes=0, secrets=None, node_id=None, page_size=100,
                 honours_read_only=True, node_only=False):
        super().__init__(lab, socket or lab.directory("csi") / "csi.sock")
        self.node, self.backend, self.name = node, backend, name
        self.halves, self.node_only = ["node"] if node_only else halves, node_only
        self.attaches, self.stages, self.expansion = attach and not node_only, stage, expansion
        self.topology, self.max_volumes, self.secrets = topology, max_volumes, secrets
        self.page_size, self.honours_read_only = page_size, honours_read_only
        self.node_id = node_id or f"id-of-{node.name if node else 'nobody'}"
        self.ready = True
        self.revive = True  # start again at the end of the test, so that berth can tidy up

        off = {*without, "VOLUME_MOUNT_GROUP"} - set(extra)
        off |= {name for name, on in [("PUBLISH_UNPUBLISH_VOLUME", attach),
                                      ("STAGE_UNSTAGE_VOLUME", stage),
                                      ("EXPAND_VOLUME", expansion)] if not on}
        self.controller_capabilities, self.node_capabilities = (
            {each.name for each in known if not {each.name, f"{half}:{each.name}"} & off}
            for half, known in [("controller", ControllerCapability), ("node", NodeCapability)])
        if "node" in halves:
            backend.nodes[self.node_id] = max_volumes
        if node:
            node.on_power_off.append(lambda: backend.lose_mounts(self.node_id))

    def add(self, *flags):
        """Tells the node about this driver, with `berth plugin add`."""
        self.node.cli("plugin", "add", self.name, "--socket", self.socket, *flags)
        return self

    def announce(self, socket_name=None):
        """Starts a registrar for this driver in the node's plugins_registry, and returns it."""
        socket = self.node.root / "plugins_registry" / (socket_name or f"{self.name}-reg.sock")
        return Registrar(self.lab, socket, self.name, self.socket).start()

    def client(self):
        return Client(self.socket, self.methods)

    def volume(self, name):
        """The backend's side of the volume that the node knows by this name."""
        return self.backend.volumes[self.node.volume(name)["handle"]]

    def steps(self, **fields):
        """The names of the calls so far that change something, in order of arrival."""
        return [call.method for call in self.calls(*EXCLUSIVE, **fields)]

    def leftovers(self):
        return self.backend.leftovers()

    def prepare_to_finish(self):
        self.heal()
        self.ready = True
        if self.revive and not self.running and self.leftovers():
            self.start()

    def GetPluginInfo(self, request, call):
        return {"name": self.name, "vendor_version": "1.2.3"}

    def GetPluginCapabilities(self, request, call):
        found = [] if self.node_only else [{"service": {"type": PluginService.CONTROLLER_SERVICE}}]
        if self.topology:
            found.append({"service": {"type": PluginService.VOLUME_ACCESSIBILITY_CONSTRAINTS}})
        if self.expansion:
            found.append({"volume_expansion": {"type": Expansion[self.expansion]}})
        return {"capabilities": found}

    def Probe(self, request, call):
        return {"ready": {"value": self.ready}}

    @contextlib.contextmanager
    def supervise(self, call):
        service = call.path.split("/")[1].removeprefix("csi.v1.")
        needed = csi.SERVICES[service][call.method]
        offered = self.node_capabilities if service == "Node" else self.controller_capabilities
        if service != "Identity" and service.lower() not in self.halves:
            if call.method in EXCLUSIVE:
                self.breach(f"{call} went to an instance without that service")
            raise Status("UNIMPLEMENTED", f"unknown service csi.v1.{service}")
        if call.method == "NodeGetVolumeStats" and "VOLUME_CONDITION" in offered:
            needed = None
        if needed and needed not in offered:
            self.breach(f"{call} needs {needed}, which was not advertised")
            raise Status("UNIMPLEMENTED", f"{call.method} is not supported")
        with self.backend.referee.watch(call):
            yield

    def perform(self, call):
        if self.secrets and hasattr(call.request, "secrets"):
            if dict(call.request.secrets) != self.secrets:
                raise Status("UNAUTHENTICATED", "wrong or missing credentials")
        with self.backend.lock:
            return super().perform(call)

    def require(self, call, condition, flaw):
        if not condition:
            self.breach(f"{call} came with {flaw}")
            raise Status("INVALID_ARGUMENT", f"the request has {flaw}")

    def volume_for(self, call):
        """The volume of an attach, stage or publish, once the request has been checked."""
        request = call.request
        volume, capability = self.backend.volume(request.volume_id), request.volume_capability
        self.require(call, capability.HasField("block" if volume.block else "mount"),
                     "the wrong access type")
        self.require(call, volume.context.items() <= dict(request.volume_context).items(),
                     "another volume context than the volume has")
        self.require(call, capability.access_mode.mode < Mode.SINGLE_NODE_SINGLE_WRITER
                     or "SINGLE_NODE_MULTI_WRITER" in self.node_capabilities
                     | self.controller_capabilities, "an access mode that was not advertised")
        return volume

    def require_unmounted(self, call, volume, node_id, staging):
        """Catches a caller that believed a driver's OK instead of asking the kernel."""
        paths = [target for target, owner in volume.published.items() if owner == node_id]
        if staging and node_id in volume.staged:
            paths.append(volume.staged[node_id])
        landed_late = {getattr(each.request, "target_path", None)
                       or getattr(each.request, "staging_target_path", None)
                       for server in self.lab.servers for rule in server.rules
                       for each in rule.calls if each.late}
        for path in set(paths) - landed_late:
            if kernel.is_mounted(path) and not call.late:
                self.breach(f"{call.method} of {volume.handle}: still in use at {path}")
