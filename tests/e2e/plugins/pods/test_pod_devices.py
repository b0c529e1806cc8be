"""Device plugins and DRA drivers run as pods."""

from support.device_plugin import DevicePlugin, register
from support.devices import wait_devices
from support.pods import KUBELET, PLUGIN, container, containers, install, mount, pod, relay_pod
from support.wait import wait_until


def test_a_device_plugin_registers_from_its_pod(node):
    server = DevicePlugin(node, socket="behind.sock")
    server.restart()
    directory = f"{KUBELET}/device-plugins"
    install(node, relay_pod(
        node, server, container("ports", "", [mount("plugins", directory)], serves="device"),
        endpoint=f"{directory}/port.sock", volumes=[{"name": "plugins", "hostPath": directory}]),
        query="wait=false")
    wait_until((node.root / "device-plugins/port.sock").exists)
    register(node, version="v1beta1", endpoint="port.sock", resource_name=server.name)
    wait_until(lambda: containers(node)["ports"].get("servesAs") == server.name)
    assert node.api.get(PLUGIN)["healthy"]


def test_a_dra_driver_gets_the_api_and_kubelets_directories(node):
    program = container("dra", "BERTH_ROOT=/var/lib/kubelet BERTH_CDI_DIR=/var/run/cdi "
                        "exec /programs/berth-dra-host /dev/zero", serves="dra",
                        mounts=[mount("kubelet", KUBELET), mount("cdi", "/var/run/cdi")],
                        env=[{"name": "NODE_NAME", "field": "spec.nodeName"}])
    declared = pod(node, program, hostNetwork=False,
                   volumes=[{"name": "cdi", "hostPath": "/var/run/cdi"}])
    assert node.api.put("/v1/plugins/host", {"pods": [declared]})["healthy"]
    wait_devices(node, "host", 1)
    node.cli("acquire", "w", "--device", "host")
    assert node.api.put("/v1/plugins/host", {"pods": [declared | {"hostIPC": True}]})["healthy"]
    assert any("/dev/zero" in file.read_text() for file in node.cdi_dir.iterdir())
    assert "still needed" in node.fails("plugin", "remove", "host")
    node.release("w")
    node.cli("plugin", "remove", "host")
