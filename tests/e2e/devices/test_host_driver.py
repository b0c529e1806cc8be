"""berth-dra-host, with pseudo-terminals standing in for serial adapters."""

import json
import os
import signal

import pytest

from support.kube import SLICES, Kube
from support.wait import wait_until


class Ports:
    """Links like those in /dev/serial/by-id, whose directory exists only while it has one."""

    def __init__(self, directory):
        self.directory = directory / "serial/by-id"
        self.pattern = f"{self.directory}/usb-*"
        self.masters, self.paths = {}, {}

    def plug(self, name):
        self.masters[name], slave = os.openpty()
        self.paths[name] = os.ttyname(slave)
        os.close(slave)
        self.directory.mkdir(parents=True, exist_ok=True)
        (self.directory / f"usb-{name}").symlink_to(self.paths[name])

    def unplug(self, name):
        os.close(self.masters.pop(name))
        (self.directory / f"usb-{name}").unlink()
        if not self.masters:
            os.removedirs(self.directory)

    def links(self):
        return sorted(f"{self.directory}/usb-{name}" for name in self.masters)

    def relink(self, name, path):
        (self.directory / f"usb-{name}").unlink(missing_ok=True)
        (self.directory / f"usb-{name}").symlink_to(path)


@pytest.fixture
def ports(tmp_path):
    (tmp_path / "keep").touch()
    ports = Ports(tmp_path)
    yield ports
    for master in ports.masters.values():
        os.close(master)


def run_driver(node, *arguments, name="host"):
    node.cli("plugin", "run", name, "--type", "dra", "--", "berth-dra-host", *arguments)


def wait_listed(node, names):
    __tracebackhide__ = True
    wait_until(lambda: sorted(each["name"] for each in node.json("device", "list")) == names, names)


def wait_linked(node, links):
    __tracebackhide__ = True
    wait_until(lambda: links == sorted(each["attributes"]["link"]["string"]
                                       for each in node.json("device", "list")
                                       if "attributes" in each), links)


def held_paths(node):
    return [device["containerEdits"]["deviceNodes"][0]["path"]
            for spec in specs(node) for device in spec["devices"]]


def specs(node):
    return [json.loads(path.read_text()) for path in node.cdi_dir.glob("berth-host*")]


def test_jobs_share_the_ports_and_each_talks_to_its_own(node, ports):
    ports.plug("a")
    ports.plug("b")
    run_driver(node, ports.pattern)
    node.cli("acquire", "first", "--device", "host")
    (spec,) = specs(node)
    held = spec["devices"][0]["containerEdits"]["deviceNodes"][0]["path"]
    (free,) = [name for name, path in ports.paths.items() if path != held]

    node.cli("run", "--device", "host", "--", "sh", "-c", 'printf hello > "$BERTH_DEVICES_HOST"')
    assert os.read(ports.masters[free], 100) == b"hello"

    both = node.cli_in_background("run", "--device", "host:2", "--",
                                  "printenv", "BERTH_DEVICES_HOST")
    node.wait_unsettled("1 free, 1 in use")
    assert both.running
    node.cli("release", "first")
    assert sorted(both.wait().stdout.split()) == sorted(ports.paths.values())
    wait_until(lambda: not specs(node), "the specs to go")


def test_its_connection_to_the_api_is_kept_and_replaced_when_stale(lab, node, ports):
    def cycle():
        node.cli("acquire", "w", "--device", "host")
        node.cli("release", "w")
        return lab.run("ss", "-Htn", "state", "established").stdout

    ports.plug("a")
    run_driver(node, ports.pattern)
    connections = cycle()
    assert connections and cycle() == connections
    node.crash()
    node.start()
    assert cycle() != connections
    assert "no trusted answer" not in node.log


def test_it_follows_hot_plug_also_while_the_daemon_is_away(node, ports):
    run_driver(node, ports.pattern)
    ports.plug("a")
    wait_linked(node, ports.links())
    ports.unplug("a")
    wait_listed(node, [])

    waiting = node.cli_in_background("acquire", "w", "--device", "host")
    node.wait_waiting("w", "1 device of class host")
    assert waiting.running
    ports.plug("b")
    waiting.wait()

    node.crash()
    ports.plug("c")
    node.start()
    wait_linked(node, ports.links())
    node.cli("release", "w")
    assert specs(node) == []


def test_after_a_reboot_a_holder_has_the_device_behind_the_same_link(node, ports):
    ports.plug("a")
    run_driver(node, ports.pattern)
    node.cli("acquire", "first", "--device", "host")
    ports.plug("b")
    node.cli("acquire", "second", "--device", "host")
    node.power_off()
    ports.relink("a", ports.paths["b"])
    ports.relink("b", ports.paths["a"])
    node.start()
    node.wait_ready("first")
    node.wait_ready("second")
    node.cli("release", "second")
    assert held_paths(node) == [ports.paths["b"]]

    node.power_off()
    ports.unplug("a")
    node.start()
    wait_until(lambda: "is not plugged in" in node.cli("status").stdout)


def test_a_restart_leaves_a_holder_its_node_though_the_links_have_moved(node, ports):
    ports.plug("a")
    run_driver(node, ports.pattern)
    node.cli("acquire", "first", "--device", "host")
    ports.plug("b")
    ports.relink("a", ports.paths["b"])
    ports.relink("b", ports.paths["a"])
    node.restart()
    node.wait_ready("first")
    assert held_paths(node) == [ports.paths["a"]]


def test_a_held_device_that_gains_a_link_is_not_handed_out_again(node, ports):
    ports.plug("b")
    run_driver(node, ports.pattern)
    node.cli("acquire", "first", "--device", "host")
    ports.relink("a", ports.paths["b"])
    wait_linked(node, [f"{ports.directory}/usb-a"])
    node.restart()
    node.wait_ready("first")

    second = node.cli_in_background("acquire", "second", "--device", "host")
    wait_until(lambda: "another claim" in node.cli("status").stdout)
    node.cli("release", "first")
    second.wait()
    assert held_paths(node) == [ports.paths["b"]]


def test_a_selector_picks_by_what_sysfs_says(node):
    run_driver(node, "--name", "memory", "/dev/zero", "/dev/ful?", "/dev/../dev/full",
               name="memory")
    node.cli("apply", "-f", "-", input=json.dumps({
        "apiVersion": "resource.k8s.io/v1", "kind": "DeviceClass", "metadata": {"name": "zeros"},
        "spec": {"selectors": [{"cel": {"expression": "cel.bind(a, device.attributes['memory'], "
                                                      "a.subsystem == 'mem' && a.minor == 5)"}}]}}))
    wait_listed(node, ["full", "zero"])
    job = node.cli("run", "--device", "zeros", "--", "printenv", "BERTH_DEVICE_ZERO")
    assert job.stdout == "/dev/zero\n"


def test_it_runs_unsupervised_from_a_printed_kubeconfig(node, ports, tmp_path):
    for number in range(130):
        ports.plug(number)
    config = tmp_path / "kubeconfig"
    config.write_text(node.cli("kubeconfig").stdout)
    kube = Kube(node.json("kubeconfig"))
    driver = node.spawn(node.programs / "berth-dra-host", "--kubeconfig", config, "--node", "n1",
                        "--cdi-dir", node.cdi_dir, ports.pattern)

    def sizes():
        return [len(item["spec"]["devices"]) for item in kube.call("GET", SLICES)["items"]]
    wait_linked(node, ports.links())
    assert sizes() == [128, 2]
    for number in range(3):
        ports.unplug(number)
    wait_until(lambda: sizes() == [127])

    driver.signal(signal.SIGTERM)
    driver.wait()
    assert list((node.root / "plugins_registry").iterdir()) == []


def test_a_mistake_in_its_arguments_is_named(lab, node, tmp_path):
    def complaint(*arguments, status):
        return lab.run(node.programs / "berth-dra-host", *arguments, status=status).stderr

    (tmp_path / "config").write_text("clusters: []\n")
    places = ["--node", "n1", "--root", node.root, "--cdi-dir", node.cdi_dir]
    assert "give a pattern" in complaint(status=2)
    assert '"ttyS*" is not an absolute path' in complaint("ttyS*", status=2)
    assert "not a legal driver name" in complaint("--name", "../x", "/dev/zero", status=2)
    assert "give --node or set NODE_NAME" in complaint("/dev/zero", status=2)
    assert "not what `berth kubeconfig` prints" in complaint(
        *places, "--kubeconfig", tmp_path / "config", "/dev/zero", status=1)
