"""Drivers that berthd runs from images, on a real Podman. The image is made here: it holds a
script, and gets its programs from the host through --mount."""

import os
import signal

import pytest

from support import kernel
from support.plugins import BOTH_HALVES, health, is_alive, pids, wait_health
from support.podman import Podman
from support.wait import wait_until

IMAGE = "localhost/driver:1"
ENTRYPOINT = """#!/bin/sh
store=$(ls -d /var/lib/kubelet/berth.db)
echo "token: ${#TOKEN}, file: $(wc -c </credentials/TOKEN), kubelet: $store"
touch /programs/written 2>/dev/null && echo "the mount is writable"
exec /programs/berth-csi-local "$@"
"""


@pytest.fixture
def podman(lab):
    podman = Podman(lab)
    podman.add_image(IMAGE, ENTRYPOINT)
    return podman


def test_an_image_mounts_for_the_host_outlives_the_daemon_and_leaves_no_container(lab, podman):
    node = lab.node(env=podman.env)
    node.api.put("secrets/cloud", {"data": {"TOKEN": "hunter2"}})
    node.cli("plugin", "run", "boxed", "--image", IMAGE, "--mount", "/usr:/usr:ro",
             "--mount", f"{node.programs}:/programs:ro", "--env-secret", "cloud",
             "--file-secret", "cloud:/credentials", "--", "--endpoint", "$(CSI_ENDPOINT)",
             "--node", "$(NODE_NAME)", "--data-dir", "$(BERTH_ROOT)/boxed")
    log = node.cli("plugin", "logs", "boxed").stdout
    assert "token: 7, file: 7, kubelet: /var/lib/kubelet/berth.db" in log
    assert "writable" not in log

    node.create("db", plugin="boxed")
    node.acquire("w", "db")
    (node.path("w") / "file").write_text("data")
    assert [file.read_text() for file in node.root.glob("boxed/**/file")] == ["data"]

    [engine] = pids(node, "boxed")
    assert "podman" not in lab.run("ps", "-eo", "comm").stdout.split()
    node.crash()
    node.start()
    wait_health(node, BOTH_HALVES, "boxed")
    assert pids(node, "boxed") == [engine]

    # The container does not end with what stands for it, so the next start has to replace it.
    contained = int(podman("ps", "--format", "{{.Pid}}"))
    os.kill(engine, signal.SIGKILL)
    wait_until(lambda: not is_alive(contained), "the orphaned container to go")
    node.release("w")
    assert health(node, "boxed") == BOTH_HALVES

    node.cli("plugin", "remove", "boxed")
    assert podman("ps", "--all", "--quiet") == ""


def test_an_image_takes_an_entrypoint_the_hosts_processes_and_a_shared_mount(lab, podman):
    node, shared = lab.node(env=podman.env), lab.directory("shared")
    # runc stops propagation on the mount that holds the container's root, which here is the lab's.
    kernel.mount("shared", shared, "tmpfs")
    lab.defer(kernel.unmount, shared, True)
    (shared / "made").mkdir()
    script = ('readlink /proc/self/ns/pid; mount -t tmpfs made /shared/made; '
              'exec /programs/berth-csi-local --endpoint $CSI_ENDPOINT --node n --data-dir /data')
    assert "rshared" in node.fails("plugin", "run", "boxed", "--image", IMAGE, "--mount", "/a:/b:z",
                                   status=2)
    node.cli("plugin", "run", "boxed", "--image", IMAGE, "--mount", "/usr:/usr:ro,rslave",
             "--mount", f"{node.programs}:/programs:ro", "--mount", f"{shared}:/shared:rshared",
             "--host-pid", "--entrypoint", "/bin/sh", "--", "-c", script)
    assert os.readlink("/proc/self/ns/pid") in node.cli("plugin", "logs", "boxed").stdout
    assert os.path.ismount(shared / "made")
    node.cli("plugin", "remove", "boxed")


def test_an_image_without_podman_says_what_is_missing(lab):
    node = lab.node(start=False)
    node.start(wrapper=["env", "PATH=/nowhere"])
    assert "finds no podman" in node.fails("plugin", "run", "boxed", "--image", IMAGE, "--", "x")
