"""A strict device plugin. It registers again only when told to, by `join`."""

from support.devices import Announcer, wait_devices
from support.messages import define
from support.server import Client, Method, Server

pb = define("v1beta1", """
    Empty:
    Options: 1 pre_start_required bool, 2 get_preferred_allocation_available bool
    RegisterRequest: 1 version string, 2 endpoint string, 3 resource_name string, 4 options Options
    NumaNode: 1 ID int64
    Topology: 1 nodes []NumaNode
    Device: 1 ID string, 2 health string, 3 topology Topology
    DeviceList: 1 devices []Device
    Ids: 1 devices_ids []string
    Question: 1 available_deviceIDs []string, 2 must_include_deviceIDs []string,
        3 allocation_size int32
    PreferenceRequest: 1 container_requests []Question
    PreferenceResponse: 1 container_responses []Ids
    AllocateRequest: 1 container_requests []Ids
    Mount: 1 container_path string, 2 host_path string, 3 read_only bool
    DeviceSpec: 1 container_path string, 2 host_path string, 3 permissions string
    CdiDevice: 1 name string
    Answer: 1 envs map, 2 mounts []Mount, 3 devices []DeviceSpec, 4 annotations map,
        5 cdi_devices []CdiDevice
    AllocateResponse: 1 container_responses []Answer
""")


def register(node, **fields):
    methods = {"/v1beta1.Registration/Register": Method(pb.RegisterRequest, pb.Empty)}
    with Client(node.root / "device-plugins/kubelet.sock", methods) as kubelet:
        kubelet.Register(**fields)


class DevicePlugin(Server):
    """`answer` is added to each answer, which always sets IDS. It prefers the last devices."""

    methods = {f"/v1beta1.DevicePlugin/{name}": method for name, method in {
        "GetDevicePluginOptions": Method(pb.Empty, pb.Options),
        "ListAndWatch": Method(pb.Empty, pb.DeviceList, True),
        "GetPreferredAllocation": Method(pb.PreferenceRequest, pb.PreferenceResponse),
        "Allocate": Method(pb.AllocateRequest, pb.AllocateResponse),
        "PreStartContainer": Method(pb.Ids, pb.Empty),
    }.items()}

    def __init__(self, node, name="example.com/port", devices=2, pre_start=False, prefers=False,
                 socket="device-plugins/port.sock"):
        super().__init__(node.lab, node.root / socket)
        self.node, self.name, self.pre_start, self.prefers = node, name, pre_start, prefers
        self.health = Announcer({f"p{i}": "Healthy" for i in range(devices)})
        self.answer = {}

    def join(self):
        self.restart()
        register(self.node, version="v1beta1", endpoint=self.socket.name, resource_name=self.name)
        wait_devices(self.node, self.name, len(self.health.value))
        return self

    def leftovers(self):
        return list(map(str, self.node.cdi_dir.glob("berth*")))

    def GetDevicePluginOptions(self, request, call):
        return {"pre_start_required": self.pre_start,
                "get_preferred_allocation_available": self.prefers}

    def ListAndWatch(self, request, call):
        for health in self.health.follow(call):
            yield {"devices": [pb.Device(ID=name, health=value, topology={"nodes": [{"ID": i}]})
                               for i, (name, value) in enumerate(health.items())]}

    def GetPreferredAllocation(self, request, call):
        if not self.prefers:
            self.breach("GetPreferredAllocation was not offered")
        question, = request.container_requests
        return {"container_responses": [
            {"devices_ids": sorted(question.available_deviceIDs)[-question.allocation_size:]}]}

    def Allocate(self, request, call):
        container, = request.container_requests
        ids = sorted(container.devices_ids)
        if len(set(ids)) != len(ids) or any(self.health.value.get(id) != "Healthy" for id in ids):
            self.breach(f"Allocate of {ids}")
        return {"container_responses": [{"envs": {"IDS": ",".join(ids)}, **self.answer}]}

    def PreStartContainer(self, request, call):
        if not self.pre_start:
            self.breach("PreStartContainer was not asked for")
