"""The namespaces, rights and mounts that a pod's containers get."""

import json
import os
import signal
from pathlib import Path

import pytest

from support import kernel
from support.plugins import cycle, is_alive
from support.pods import (IDLE, KUBELET, NAME, PLUGIN, container, containers, driver, installed,
                          mount, notes, pod)
from support.wait import wait_until


def test_containers_share_a_network_and_an_empty_dir_and_keep_to_their_rights(node, podman):
    def report(name):
        return f"readlink /proc/self/ns/net /proc/self/ns/ipc /proc/self/ns/pid >/notes/{name}"
    side = container(
        "side", f"{report('side')}; id -u >/shared/user; cp /shared/* /notes; touch /x; "
        f"(id -G; grep CapBnd /proc/self/status) >/notes/rights; {IDLE}", [mount("shared")],
        user="1000", group="7", readOnlyRoot=True, dropCapabilities=["ALL"],
        addCapabilities=["CHOWN"], required=True,
        preStop=["/bin/sh", "-c", "cat /shared/user >/notes/hook"])
    installed(node, pod(node, driver(report("driver")), side, hostNetwork=False, fsGroup="9",
                        initContainers=[container("setup", "echo 1 >/shared/init",
                                                  [mount("shared")])],
                        volumes=[{"name": "shared", "emptyDir": True}]))
    assert notes(node, "side")[:2] == notes(node, "driver")[:2]
    assert notes(node, "side")[0] != os.readlink("/proc/self/ns/net")
    assert notes(node, "side")[2] != notes(node, "driver")[2]
    assert (notes(node, "user"), notes(node, "init")) == (["1000"], ["1"])
    assert notes(node, "rights") == ["7", "9", "CapBnd:", "0000000000000001"]
    assert "/x': Read-only" in node.cli("plugin", "logs", NAME).stdout

    before = containers(node)
    os.kill(before[None]["pid"], signal.SIGKILL)
    wait_until(lambda: not is_alive(before["side"]["pid"]) and node.api.get(PLUGIN)["healthy"],
               "the pod to come back on a new network")
    assert notes(node, "side")[:2] == notes(node, "driver")[:2]
    node.cli("plugin", "remove", NAME)
    assert notes(node, "hook") == ["1000"]


def test_a_pod_on_the_hosts_namespaces_stops_within_its_grace_period(node):
    script = "readlink /proc/self/ns/net /proc/self/ns/ipc /proc/self/ns/pid >/notes/namespaces"
    installed(node, pod(node, driver(script, preStop=["sleep", "600"]), hostPID=True, hostIPC=True,
                        terminationGracePeriod="200ms"))
    assert notes(node, "namespaces") == [os.readlink(f"/proc/self/ns/{kind}")
                                         for kind in ("net", "ipc", "pid")]
    node.cli("plugin", "remove", NAME)


def test_removal_leaves_what_is_mounted_in_an_empty_dir(lab, node):
    script = "mkdir /shared/m; echo precious >/data/file; mount --bind /data /shared/m"
    installed(node, pod(node, driver(script, [mount("shared", propagation="Bidirectional")]),
                        volumes=[{"name": "shared", "emptyDir": True}]))
    node.cli("plugin", "remove", NAME)
    [left] = node.root.glob("supervised/pod.*/shared/m")
    assert (left / "file").read_text() == "precious\n"
    kernel.unmount_all(left)
    os.removedirs(left)


def test_the_host_has_a_drivers_own_directory_at_kubelets_path_unless_it_has_a_kubelet(node):
    own = Path(KUBELET, "plugins", NAME)
    own.parent.mkdir(parents=True, exist_ok=True)
    own.unlink(missing_ok=True)
    own.symlink_to("/a/former/root")
    installed(node, pod(node, driver()))
    installed(node, pod(node, driver("echo for the host >/csi/tool")))
    assert (own / "tool").read_text() == "for the host\n"
    assert os.listdir(KUBELET) == ["plugins"]
    node.cli("plugin", "remove", NAME)
    assert not own.is_symlink()

    Path(KUBELET, "pods").mkdir(parents=True)
    node.lab.defer(os.rmdir, f"{KUBELET}/pods")
    installed(node, pod(node, driver()))
    assert not own.is_symlink()


@pytest.mark.parametrize("fields", [{}, {"hostIPC": True}, {"hostNetwork": False}], ids=str)
def test_bidirectional_mounts_of_the_hosts_own_directories_leave_its_mounts_alone(node, fields):
    def hosts_mounts():
        return sorted(path for path in kernel.mounts() if "/podman" not in path
                      and "netns" not in path)
    before = hosts_mounts()
    both = {"propagation": "Bidirectional"}
    declared = pod(node, driver(mounts=[mount("dev", **both), mount("host", **both),
                                        mount("pods", f"{KUBELET}/pods", **both)]),
                   container("side", IDLE), **fields, volumes=[
        {"name": "dev", "hostPath": "/dev"}, {"name": "host", "hostPath": "/"},
        {"name": "pods", "hostPath": f"{KUBELET}/pods"}])
    installed(node, declared)
    cycle(node, plugin=NAME)
    assert hosts_mounts() == before


@pytest.mark.parametrize("parts", [[""], ["/pods", "/plugins"]], ids=["whole", "parts"])
def test_a_driver_sees_each_mount_of_a_volume_once(node, podman, parts):
    """Some refuse to unstage a disk that their mount table has twice, and none can remove a mount
    point of which it has a copy from before it started."""
    program = driver(f"ls {KUBELET}/plugins >/notes/plugins")
    program["mounts"] = [each for each in program["mounts"] if each["volume"] != "kubelet"] + [
        mount(f"part{i}", KUBELET + part, propagation="Bidirectional")
        for i, part in enumerate(parts)]
    installed(node, pod(node, program, volumes=[
        {"name": f"part{i}", "hostPath": KUBELET + part} for i, part in enumerate(parts)]))
    assert NAME in notes(node, "plugins")
    node.create("db", plugin=NAME)
    node.acquire("w", "db")
    node.cli("plugin", "restart", NAME)
    node.create("later", plugin=NAME)
    node.acquire("x", "later")

    instance = containers(node)["driver"]["id"]
    # These tests have runc. crun would take rprivate to mean a recursive bind.
    [shown] = json.loads(podman("inspect", f"berth-{instance}"))
    assert {each["Propagation"] for each in shown["Mounts"]
            if each["Destination"] in [KUBELET + part for part in parts]} == {"private"}
    pid = (node.root / "supervised" / instance / "pid").read_text()
    table = Path(f"/proc/{pid.strip()}/mountinfo").read_text()
    seen = [line.split()[4] for line in table.splitlines() if "kubernetes.io" in line]
    assert str(node.path("w")) in seen
    assert sorted(seen) == sorted(path for path in kernel.mounts() if "kubernetes.io" in path)
