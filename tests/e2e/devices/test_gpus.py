"""GPUs: answers that are meant for a vendor's container runtime, and one GPU under two plugins."""

import json
import os
import stat
from pathlib import Path

import pytest

from support.device_plugin import DevicePlugin
from support.devices import acquire, alias_edits, given, wait_waiting
from support.dra_driver import DraDriver
from support.needs import need_root
from support.podman import Podman
from support.wait import wait_until

GPU = "nvidia.com/gpu"
LIST = "/var/run/nvidia-container-devices"


@pytest.fixture
def dev(tmp_path):
    need_root()
    (tmp_path / "dev").mkdir()
    for name in ("nvidia0", "nvidia1", "nvidiactl"):
        os.mknod(tmp_path / "dev" / name, stat.S_IFCHR | 0o666, os.makedev(1, 3))
    return tmp_path / "dev"


def write_vendors_spec(node, dev):
    (node.cdi_dir / "nvidia.json").write_text(json.dumps({
        "cdiVersion": "0.5.0", "kind": GPU,
        "containerEdits": {"deviceNodes": [{"path": f"{dev}/nvidiactl"}]},
        "devices": [{"name": name, "containerEdits": {"deviceNodes": [{"path": f"{dev}/nvidia1"}]}}
                    for name in ("GPU-b", "1")]}))


def plugin_of(node, *ids, name=GPU):
    plugin = DevicePlugin(node, name, socket=f"device-plugins/{name.replace('/', '-')}.sock")
    plugin.health.value = dict.fromkeys(ids, "Healthy")
    return plugin.join()


def test_each_way_of_naming_a_gpu_gives_it_and_no_sibling(node, dev):
    write_vendors_spec(node, dev)
    plugin = plugin_of(node, "GPU-b")
    for plugin.answer in [
            {"envs": {"NVIDIA_VISIBLE_DEVICES": "GPU-b"}},
            {"envs": {"NVIDIA_VISIBLE_DEVICES": "1"}},
            {"envs": {"NVIDIA_VISIBLE_DEVICES": LIST},
             "mounts": [{"host_path": "/dev/null", "container_path": f"{LIST}/GPU-b"}]},
            {"annotations": {"cdi.k8s.io/any_1": f"{GPU}=1,{GPU}=GPU-b", "a.io/b": "a.io/c=d"}},
            {"annotations": {"a.io/nvidia-device-plugin_1": f"{GPU}=GPU-b"}},
            {"envs": {"NVIDIA_VISIBLE_DEVICES": "not-in-the-spec"},
             "devices": [{"host_path": f"{dev}/nvidia1"}]}]:
        seen = node.cli("run", "--device", GPU, "--", "ls", dev).stdout.split()
        assert seen == ["nvidia1", "nvidiactl"], plugin.answer
    assert not os.path.exists(LIST)


def test_an_answer_with_a_gpus_node_also_gets_what_the_vendors_spec_has(node, dev):
    write_vendors_spec(node, dev)
    plugin_of(node, "GPU-b").answer = {
        "envs": {"NVIDIA_VISIBLE_DEVICES": LIST}, "devices": [{"host_path": f"{dev}/nvidia1"}],
        "mounts": [{"host_path": "/dev/null", "container_path": f"{LIST}/GPU-b"}]}
    edits = alias_edits(acquire(node, "w", GPU))
    assert {each["path"] for each in edits["deviceNodes"]} == {f"{dev}/nvidia1", f"{dev}/nvidiactl"}
    assert "mounts" not in edits


def test_a_gpu_that_no_spec_has_fails_the_acquire_with_the_cure(node):
    plugin_of(node, "GPU-a").answer = {"envs": {"NVIDIA_VISIBLE_DEVICES": "GPU-a"}}
    said = node.fails("acquire", "w", "--device", GPU)
    assert f"{GPU}=GPU-a" in said and "nvidia-ctk cdi generate" in said


def test_a_gpu_that_two_plugins_offer_has_one_holder(node):
    dra = DraDriver(node, devices=[
        {"name": f"d{i}", "attributes": {"uuid": {"string": f"GPU-{letter}"}}}
        for i, letter in enumerate("ab")]).install()
    plugin = plugin_of(node, "GPU-a::0", "GPU-b::0")
    assert given(acquire(node, "one", GPU)) == ["GPU-a::0"]
    assert given(acquire(node, "two", dra.name)) == ["d1"]
    acquire(node, "three", GPU, wait=False)
    wait_waiting(node, "three", "2 in use")
    node.release("two")
    assert given(node.wait_ready("three")) == ["GPU-b::0"]

    # What a plugin has given counts before the plugin is back.
    node.crash()
    plugin.kill()
    node.start()
    acquire(node, "four", dra.name, wait=False)
    wait_waiting(node, "four", "2 in use")
    node.release("one")
    assert given(node.wait_ready("four")) == ["d0"]


def test_a_gpu_that_shows_as_the_same_only_by_its_node_is_refused(node, dev):
    def answer(name):
        return {"devices": [{"host_path": f"{dev}/{each}"} for each in (name, "nvidiactl")]}
    plugin_of(node, "p0", name="a.test/gpu").answer = answer("nvidia0")
    other = plugin_of(node, "p0", name="b.test/gpu")
    other.answer = answer("nvidia0")
    acquire(node, "first", "a.test/gpu")
    said = node.fails("acquire", "second", "--device", other.name)
    assert "a.test/gpu offers the same GPU" in said and f"{dev}/nvidia0" in said
    other.answer = answer("nvidia1")
    acquire(node, "third", other.name)


def test_a_plugins_pod_gets_the_gpus_that_it_asks_for_and_its_path_on_the_host(lab):
    podman = Podman(lab)
    podman.add_image("localhost/driver:1", "")
    node, notes = lab.node(env=podman.env), lab.directory("notes")
    lab.defer(node.api.request, "DELETE", "/v1/plugins/gpus")
    Path("/run/cdi").mkdir(exist_ok=True)
    lab.defer(os.unlink, "/run/cdi/nvidia.json")
    Path("/run/cdi/nvidia.json").write_text(json.dumps({
        "cdiVersion": "0.3.0", "kind": GPU,
        "devices": [{"name": "all", "containerEdits": {"env": ["GIVEN=all"]}}]}))

    def container(asked):
        script = f"echo ${{GIVEN:-nothing}} >/notes/{asked}; exec sleep 600"
        return {"name": asked, "image": "localhost/driver:1", "command": ["/bin/sh", "-c", script],
                "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": asked}],
                "mounts": [{"volume": name, "path": f"/{name}"} for name in ("usr", "notes")]}
    expected = {"all": "all\n", "void": "nothing\n", "unknown": "nothing\n"}
    first, *others = map(container, expected)
    node.api.request("PUT", "/v1/plugins/gpus?wait=false", {"pods": [{
        "name": "node", "hostNetwork": True, "terminationGracePeriod": "1ms",
        "containers": [{**first, "serves": "device"}, *others],
        "volumes": [{"name": "usr", "hostPath": "/usr"},
                    {"name": "plugins", "hostPath": "/var/lib/kubelet/plugins"},
                    {"name": "notes", "hostPath": str(notes)}]}]})
    wait_until(lambda: {file.name: file.read_text() for file in notes.iterdir()} == expected,
               "each container to say what it got")
    assert os.readlink("/var/lib/kubelet/plugins/gpus") == f"{node.root}/plugins/gpus"
