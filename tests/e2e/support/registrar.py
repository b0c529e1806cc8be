"""The plugin's side of registration, as node-driver-registrar plays it."""

from support.messages import define
from support.server import Method, Server

pb = define("pluginregistration", """
    Empty:
    PluginInfo: 1 type string, 2 name string, 3 endpoint string, 4 supported_versions []string
    RegistrationStatus: 1 plugin_registered bool, 2 error string
""")


class Registrar(Server):
    methods = {
        "/pluginregistration.Registration/GetInfo": Method(pb.Empty, pb.PluginInfo),
        "/pluginregistration.Registration/NotifyRegistrationStatus":
            Method(pb.RegistrationStatus, pb.Empty),
    }

    def __init__(self, lab, socket, name, endpoint="", type="CSIPlugin", versions=("1.0.0",)):
        super().__init__(lab, socket)
        self.info = pb.PluginInfo(type=type, name=name, endpoint=str(endpoint),
                                  supported_versions=versions)

    def GetInfo(self, request, call):
        return self.info

    def NotifyRegistrationStatus(self, request, call):
        pass

    def verdict(self, count=1):
        """Waits for berth's answer, which has `plugin_registered` and `error`."""
        return self.wait_for("NotifyRegistrationStatus", count).request
