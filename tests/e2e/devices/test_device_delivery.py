"""How devices reach a command or a container."""

import glob
import json
import os
import stat

import pytest

from support import kernel
from support.device_plugin import DevicePlugin
from support.devices import acquire, alias_edits
from support.dra_driver import DraDriver
from support.engines import Podman
from support.needs import need_root
from support.users import NOBODY, as_nobody, nobodys_group
from support.wait import wait_until

NULL, ZERO, FULL = (os.makedev(1, minor) for minor in (3, 5, 7))


@pytest.fixture
def dra(node, tmp_path):
    """Its devices are dev/acc0, which reads as empty, and dev/acc1, which reads as zeros."""
    need_root()
    (tmp_path / "dev").mkdir()
    for name, device in [("acc0", NULL), ("acc1", ZERO), ("accctl", FULL), ("other1", FULL)]:
        os.mknod(tmp_path / "dev" / name, stat.S_IFCHR | 0o600, device)
    driver = DraDriver(node)
    driver.edits = {f"d{i}": {"deviceNodes": [{"path": f"{tmp_path}/dev/acc{i}"}]} for i in (0, 1)}
    return driver.install()


def run(node, script, *flags):
    return node.cli("run", "--device", "acc.test", *flags, "--", "sh", "-ec", script).stdout.split()


def test_a_command_sees_its_own_node_and_not_the_siblings(node, dra, tmp_path):
    acquire(node, "first", "acc.test")
    script = f'cd {tmp_path}/dev; ls; head -c3 acc1 | wc -c; echo $COMMON "$BERTH_CDI_DEVICES"'
    *seen, names = run(node, script)
    assert seen == ["acc1", "accctl", "other1", "3", "yes"] and names.endswith("-d1")
    assert len(os.listdir(tmp_path / "dev")) == 4
    wait_until(lambda: len(dra.prepared) == 1, "the device to be taken back")


def test_a_sibling_is_hidden_even_if_it_has_the_numbers_of_a_given_node(node, dra, tmp_path):
    dra.edits["d0"]["deviceNodes"].append({"path": "/dev/zero"})
    assert run(node, f"ls {tmp_path}/dev") == ["acc0", "accctl", "other1"]


def test_nodes_mounts_and_groups_are_applied_for_another_user(node, dra, tmp_path):
    (tmp_path / "lib").mkdir(0o777)
    (tmp_path / "lib/firmware").write_text("v1")
    dra.edits["d0"] = {
        "deviceNodes": [{"path": "/dev/berth-test/acc7", "hostPath": f"{tmp_path}/dev/acc1"}],
        "mounts": [{"hostPath": f"{tmp_path}/lib", "containerPath": f"{tmp_path}/seen",
                    "options": ["bind", "ro"]},
                   {"hostPath": f"{tmp_path}/lib/firmware", "options": ["bind"],
                    "containerPath": "/usr/libberth-test.so"}],
        "hooks": [{"hookName": "createContainer", "path": "/bin/false"}],
        "additionalGids": [4321]}
    script = f"""
        head -c3 /dev/berth-test/acc7 | wc -c; cat {tmp_path}/seen/firmware /usr/libberth-test.so
        echo; id -G
        findmnt -no OPTIONS {tmp_path}/seen | cut -d, -f1
        echo >/dev/null; /usr/bin/python3 -IS -c 'import os; os.openpty()'"""
    assert run(node, script, "--user", "1234:1234") == ["3", "v1v1", "1234", "4321", "ro"]
    assert not os.path.exists("/dev/berth-test") and not os.path.exists("/usr/libberth-test.so")


def test_a_user_who_is_not_root_gets_the_same_view(lab, tmp_path):
    need_root()
    node = lab.node(flags=["--group", nobodys_group()])
    dra = DraDriver(node)
    dra.edits["d0"] = {"deviceNodes": [{"path": "/dev/berth-test0", "hostPath": "/dev/zero"}]}
    dra.install()
    script = ("id -u; head -c3 /dev/berth-test0 | wc -c;"
              "/usr/bin/python3 -IS -c 'import os; os.openpty()'")
    command = as_nobody(node, "run", "--device", "acc.test", "--", "sh", "-ec", script)
    assert command.wait().stdout.split() == [str(NOBODY), "3"]


def test_a_missing_node_fails_the_run_and_gives_the_device_back(node, dra, tmp_path):
    (tmp_path / "dev/acc0").unlink()
    assert "dev/acc0" in node.fails("run", "--device", "acc.test", "--", "true", status=125)
    wait_until(lambda: not dra.leftovers(), "the device to be taken back")


def test_an_alias_is_a_legal_name_whatever_the_workload_is_called(node, dra):
    assert "berth/workload=9-:0" in node.cli("acquire", "9-", "--device", "acc.test").stdout


def test_a_podman_container_gets_a_device_by_its_name_and_by_the_alias(lab, node, dra, tmp_path):
    podman = Podman(lab)
    os.makedirs("/run/cdi", exist_ok=True)
    kernel.bind(node.cdi_dir, "/run/cdi")
    lab.defer(kernel.unmount_all, "/run/cdi")
    lab.namespaces.append("team")
    dra.edits["d0"] = {"deviceNodes": [{"path": "/dev/acc", "hostPath": f"{tmp_path}/dev/acc1"}]}
    workload = node.json("acquire", "-n", "team", "web", "--device", "acc.test")
    assert workload["cdiAlias"] == "berth.team/workload=web"

    script = "echo $COMMON $DEVICE_d0; busybox head -c3 /dev/acc | busybox wc -c"
    for name in (workload["cdiDevices"][0], "berth.team/workload=web"):
        output = podman.run(["--rm", "--device", name], "sh", "-c", script).stdout
        assert output.split() == ["yes", workload["resourceClaims"][0]["uid"], "3"]


def bind(source, target, *options):
    return {"hostPath": str(source), "containerPath": str(target), "options": ["bind", *options]}


def hook(stage, path="/bin/false", *args):
    return {"hookName": stage, "path": path, "args": [path, *args]}


def test_no_mount_leaves_anything_on_the_host(node, dra, tmp_path):
    host = tmp_path / "host"
    for name in ("etc", "share"):
        (host / name).mkdir(parents=True)
    (host / "etc").chmod(0o750)
    (host / "icd").write_text("x")
    (host / "etc/link").symlink_to("gone")
    before = sorted(host.rglob("*"))
    files = [host / "etc/vulkan/icd", host / "etc/link", host / "mounted/inner",
             host / "scratch/inner", "/berth-test/icd"]
    dra.edits["d0"] = {"mounts": [
        bind(host / "share", host / "mounted", "ro", "rw"),
        {"hostPath": "tmpfs", "type": "tmpfs", "containerPath": f"{host}/scratch"},
        *(bind(host / "icd", path) for path in files[:-1]), bind(host / "icd", "berth-test/icd")]}
    script = f"""
        cat {" ".join(map(str, files))}; echo; stat -c %a {host}/etc; echo >{host}/scratch/new
        echo >{host}/etc/lost || echo refused; echo kept >>{host}/icd"""
    assert run(node, script) == ["xxxxx", "750", "refused"]
    assert sorted(host.rglob("*")) == before and not os.path.exists("/berth-test")
    assert (host / "icd").read_text() == "xkept\n"


def test_a_mount_beside_a_devices_mount_is_not_pinned(lab, node, dra, tmp_path):
    other, gate = tmp_path / "host/other", tmp_path / "gate"
    other.mkdir(parents=True)
    os.mkfifo(gate)
    lab.run("mount", "-t", "tmpfs", "other", other)
    (other / "file").touch()
    dra.edits["d0"] = {"mounts": [bind("/dev/null", tmp_path / "host/new")]}
    command = node.cli_in_background("run", "--device", "acc.test", "--", "sh", "-ec",
                                     f"ls {other}; cat {gate}; echo then; ls {other}")
    with open(gate, "w"):
        kernel.unmount_all(other)
    assert command.wait().stdout.split() == ["file", "then"]


def test_a_sibling_does_not_open_through_the_copy_of_dev(lab, node, dra):
    for name in ("acc0", "acc1"):
        os.mknod(f"/dev/shm/{name}", stat.S_IFCHR | 0o666, NULL)
        lab.defer(os.unlink, f"/dev/shm/{name}")
    dra.edits["d0"] = {"deviceNodes": [{"path": "/dev/berth-test", "hostPath": "/dev/shm/acc0"}]}
    script = "cd /dev/.host/shm; for each in acc0 acc1; do ! cat $each || echo $each; done"
    assert run(node, script) == ["acc0"]


def test_nodes_are_as_their_spec_describes_them(node, dra, tmp_path):
    dev = tmp_path / "dev"
    dra.edits["d0"] = {"mounts": [bind(dev / "acc1", dev / "acc1")], "deviceNodes": [
        {"path": f"{dev}/pipe", "type": "p"}, {"path": f"{dev}/accctl", "fileMode": 0o640}]}
    assert run(node, f"cd {dev}; ls; stat -c %A pipe accctl") == [
        "acc1", "accctl", "other1", "pipe", "prw-rw-rw-", "crw-r-----"]
    wait_until(lambda: not dra.prepared, "the device to be taken back")
    dra.edits["d0"] = {"deviceNodes": [{"path": f"{dev}/acc0", "type": "b"}]}
    assert 'not of type "b"' in node.fails("run", "--device", "acc.test", "--", "true", status=125)


def test_a_library_that_the_host_lacks_can_be_loaded_by_its_soname(node, dra, tmp_path):
    library = glob.glob("/usr/lib/*/libz.so.1")[0]
    dra.edits["d0"] = {"mounts": [bind(library, tmp_path / "lib/libz.so.1.99", "ro")],
                       "hooks": [hook("createContainer", "/bin/false", "update-ldcache")]}
    assert f"{tmp_path}/lib/libz.so.1" in run(node, "ldd /usr/bin/python3")
    assert not (tmp_path / "lib").exists()


def test_a_device_that_needs_a_container_runtime_is_refused(node, dra):
    nodes, plugin = dra.edits["d1"], DevicePlugin(node).join()
    plugin.answer = {"cdi_devices": [{"name": f"a.test/b={name}"} for name in "xy"]}
    for edits, reason in [
            ({"hooks": [hook("createContainer")]}, "nothing but the hook /bin/false"),
            ({**nodes, "hooks": [hook("createRuntime")]}, "the createRuntime hook /bin/false"),
            ({**nodes, "netDevices": [{"hostInterfaceName": "vf3", "name": "net1"}]}, "vf3"),
            ({**nodes, "intelRdt": {"closID": "gold"}}, "Intel RDT")]:
        (node.cdi_dir / "vendor.json").write_text(json.dumps({
            "cdiVersion": "1.1.0", "kind": "a.test/b", "devices": [
                {"name": "x", "containerEdits": nodes}, {"name": "y", "containerEdits": edits}]}))
        said = node.fails("run", "--device", plugin.name, "--", "true", status=125)
        assert reason in said and "berth acquire" in said
        node.cli("run", "--skip-edits", "--device", plugin.name, "--", "true")


def test_a_plugin_may_name_a_link_or_a_directory_of_nodes(node, dra, tmp_path):
    (tmp_path / "by-id").symlink_to("dev/acc0")
    DevicePlugin(node).join().answer = {"devices": [
        {"host_path": f"{tmp_path}/by-id", "container_path": "/dev/one"},
        {"host_path": f"{tmp_path}/dev", "container_path": "/dev/all"}]}
    nodes = alias_edits(acquire(node, "w", "example.com/port"))["deviceNodes"]
    assert {each["path"]: each["hostPath"] for each in nodes} == {
        "/dev/one": f"{tmp_path}/dev/acc0",
        **{f"/dev/all/{name}": f"{tmp_path}/dev/{name}" for name in os.listdir(tmp_path / "dev")}}


def test_a_file_that_a_driver_wrote_in_kubelets_directory_is_found_under_the_root(node, dra):
    (node.root / "plugins/acc.test/file").write_text("found")
    theirs = "/var/lib/kubelet/plugins/acc.test/file"
    dra.edits = {name: {"mounts": [bind(theirs, "/usr/berth-test")],
                        "hooks": [hook("createContainer", theirs)]} for name in dra.edits}
    assert run(node, "cat /usr/berth-test") == ["found"]
    hooks = alias_edits(acquire(node, "w", "acc.test"))["hooks"]
    assert hooks[0]["path"] == f"{node.root}/plugins/acc.test/file"
