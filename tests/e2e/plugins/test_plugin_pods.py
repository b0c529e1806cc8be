"""Plugins that are declared as pods, on a real Podman. The image's entrypoint runs its arguments,
and its programs come from the host."""

import contextlib
import json
import os
import signal
import sqlite3
from pathlib import Path

import pytest

from support import kernel
from support.device_plugin import DevicePlugin, register
from support.devices import wait_devices
from support.fuse import FuseVolume
from support.kube import LEASES, Kube
from support.lab import REPOSITORY
from support.plugins import BOTH_HALVES, cycle, health, is_alive, processes, wait_health
from support.podman import Podman, Registry
from support.wait import wait_until

NAME = "driver.example.com"
PLUGIN = f"/v1/plugins/{NAME}"
IMAGE = "localhost/driver:1"
ENTRYPOINT = '#!/bin/sh\nexec "$@"\n'
KUBELET = "/var/lib/kubelet"
IDLE = "trap exit TERM; sleep 600 & wait"


@pytest.fixture
def podman(lab):
    podman = Podman(lab)
    podman.add_image(IMAGE, ENTRYPOINT)
    return podman


@pytest.fixture
def node(lab, podman):
    node = lab.node(env=podman.env)
    node.notes = lab.directory("notes")
    node.notes.chmod(0o777)
    lab.defer(remove_and_find_nothing_left, node, podman)
    return node


def remove_and_find_nothing_left(node, podman):
    for workload in node.api.get("workloads"):
        node.release(workload["name"])
    node.api.request("DELETE", PLUGIN)
    assert podman("ps", "--all", "--quiet") == ""
    assert [path.name[:6] for path in (node.root / "supervised").iterdir()] == ["local-"]


def mount(volume, path=None, **fields):
    return {"volume": volume, "path": path or f"/{volume}", **fields}


def container(name, script, mounts=(), **fields):
    return {"name": name, "image": IMAGE, "command": ["/bin/sh", "-c", script],
            "mounts": [mount("usr", readOnly=True), mount("programs"), mount("notes"), *mounts],
            **fields}


def driver(before="", mounts=(), **fields):
    """berth's own driver, as a vendor would deploy it."""
    return container(
        "driver", f"{before}\nexec /programs/berth-csi-local --endpoint unix:///csi/csi.sock "
        "--node $(NODE) --data-dir /data",
        [mount("csi"), mount("data"), mount("kubelet", KUBELET, propagation="Bidirectional"),
         *mounts],
        **{"serves": "csi", "socket": {"volume": "csi", "path": "csi.sock"}, "privileged": True,
           **fields, "env": [{"name": "NODE", "field": "spec.nodeName"}, *fields.get("env", [])]})


def pod(node, *containers, volumes=(), **fields):
    made = {"type": "DirectoryOrCreate"}
    return {"name": "node", "hostNetwork": True, "containers": containers, "volumes": [
        {"name": "usr", "hostPath": "/usr"}, {"name": "programs", "hostPath": str(node.programs)},
        {"name": "notes", "hostPath": str(node.notes)},
        {"name": "kubelet", "hostPath": KUBELET, "type": "Directory"},
        {"name": "csi", "hostPath": f"{KUBELET}/plugins/{NAME}/", **made},
        {"name": "data", "hostPath": f"{node.notes}-data", **made}, *volumes], **fields}


def relay_pod(node, server, first, *others, endpoint="/csi/csi.sock", volumes=(), **fields):
    """Its first container passes calls on to a server in the test."""
    paths = {"lab": str(node.lab.path), "repository": str(REPOSITORY)}
    first = first | {"command": server.command(f"--endpoint={endpoint}"),
                     "mounts": [*first["mounts"], *(mount(*pair) for pair in paths.items())]}
    return pod(node, first, *others, terminationGracePeriod="1ms", **fields, volumes=[
        *volumes, *({"name": name, "hostPath": path} for name, path in paths.items())])


def install(node, *pods, query=""):
    return node.api.request("PUT", f"{PLUGIN}?{query}", {"pods": pods})


def installed(node, *pods, query=""):
    __tracebackhide__ = True
    reply = install(node, *pods, query=query)
    assert reply.status == 201 and reply.json["healthy"], reply.body
    return reply.json


def containers(node):
    return {each.get("container"): each for each in processes(node, NAME)}


def notes(node, name):
    file = node.notes / name
    return file.read_text().split() if file.exists() else []


def test_a_pod_serves_volumes_through_a_crash_an_upgrade_and_a_reboot(node, podman):
    def version(number):
        return pod(node, driver(f"echo {number} | tee -a /notes/starts"),
                   initContainers=[container(name, f"echo {name} >>/notes/starts")
                                   for name in ("a", "b")])
    installed(node, version(1))
    node.create("db", plugin=NAME)
    node.acquire("w", "db")
    (node.path("w") / "file").write_text("data")
    mounts = node.mounts()
    assert "==> node/driver, instance" in node.cli("plugin", "logs", NAME).stdout

    engine = containers(node)["driver"]["pid"]
    assert install(node, version(1)).status == 200
    node.crash()
    with contextlib.closing(sqlite3.connect(node.root / "berth.db")) as store:
        stored = store.execute("SELECT key, value FROM records WHERE key LIKE 'node/supervised/%'")
        assert {key.split("/")[2]: json.loads(value)["version"] for key, value in stored} == {
            "local": 1, NAME: 2}
    node.start()
    assert install(node, version(1)).status == 200
    assert containers(node)["driver"]["pid"] == engine

    os.kill(int(podman("ps", "--format", "{{.Pid}}")), signal.SIGKILL)
    wait_until(lambda: not is_alive(engine), "the container to end")
    cycle_beside(node)
    assert notes(node, "starts") == ["a", "b", "1", "1"]

    installed(node, version(2))
    assert notes(node, "starts")[4:] == ["a", "b", "2"]
    assert node.mounts() == mounts
    assert "still needed" in node.fails("plugin", "remove", NAME)

    node.power_off()
    kill_containers(node)
    node.start().wait_ready("w")
    assert (node.path("w") / "file").read_text() == "data"
    assert notes(node, "starts")[7:] == ["a", "b", "2"]


def cycle_beside(node):
    node.create("other", plugin=NAME)
    node.acquire("other", "other")
    node.release("other")


def kill_containers(node):
    """They lack the tag by which the node knows its own."""
    for file in node.root.glob("supervised/*/pid"):
        if is_alive(pid := int(file.read_text())):
            os.kill(pid, signal.SIGKILL)
            wait_until(lambda: not is_alive(pid), "the container to end")


@pytest.mark.parametrize("fault, cause", [
    ({"containers": [driver("echo bad flag; exit 2")]}, "container node/driver exited"),
    ({"initContainers": [container("setup", "exit 3")]}, "node/setup exited with status 3"),
    ({"containers": [driver(IDLE)], "startTimeout": "1s"}, "nothing listens"),
    ({"containers": [driver(), container("mounter", "exit 4", required=True)]}, "node/mounter"),
    ({"containers": [driver(mounts=[mount("gone")])]}, "has no /no/such"),
], ids=["exits", "init", "hangs", "required", "path"])
def test_a_failed_upgrade_leaves_all_of_the_old_pods_serving(node, fault, cause):
    def helper(version):
        return pod(node, container("helper", f"{IDLE} # {version}", required=True), name="second")
    gone = {"name": "gone", "hostPath": "/no/such", "type": "Socket"}
    before = installed(node, pod(node, driver()), helper(1))
    message = install(node, pod(node, driver(), volumes=[gone]) | fault, helper(2)).error["message"]
    assert "stays as it was" in message and cause in message
    cycle(node, plugin=NAME)
    assert [each["id"] for each in processes(node, NAME)] == [
        each["id"] for each in before["processes"]]
    wait_until(lambda: node.api.get(PLUGIN)["healthy"], "the old pods")


def test_only_the_pods_that_change_are_replaced_and_a_side_container_may_fail(node):
    def second(name):
        return pod(node, container("helper", IDLE, required=True), name=name)
    main = pod(node, driver(), container("metrics", "echo port in use; exit 1"))
    installed(node, main, second("one"))
    wait_until(lambda: "port in use" in containers(node)["metrics"].get("lastExit", ""))
    before = containers(node)
    assert "part of pod" in node.fails("plugin", "remove", NAME, "--instance",
                                       before["metrics"]["id"])
    installed(node, main, second("two"))
    assert containers(node)["helper"]["pod"] == "two" and not is_alive(before["helper"]["pid"])
    installed(node, main)
    assert set(containers(node)) == {"driver", "metrics"}
    assert containers(node)["driver"]["pid"] == before["driver"]["pid"]


def test_variables_and_files_come_from_secrets_config_maps_and_the_pod(node):
    node.api.put("/v1/namespaces/sys/secrets/s", {"data": {"token": "hunter2", "USER": "me"}})
    node.api.put("/v1/namespaces/sys/configmaps/c", {
        "data": {"tool": "#!/bin/sh\necho ran", "level": "3"}})
    absent = {"secret": "absent", "optional": True}
    script = ("env >/notes/env; tool >/notes/tool; cp -rp /all /notes; "
              "echo '$(LEVEL) $$(LEVEL) $(UNKNOWN)' >/notes/words; touch /all/x")
    installed(node, pod(node, driver(
        script, [mount("all"), mount("one", "/opt/tool", subPath="$(TOOL)")],
        envFrom=[{"secret": "s", "prefix": "S_"}, absent], env=[
            {"name": "TOOL", "value": "tool"}, {"name": "PATH", "value": "/opt:/usr/bin"},
            {"name": "LEVEL", "configMap": "c", "key": "level"},
            {"name": "URL", "value": "$(S_USER):$(S_token)@$(NODE)"},
            {"name": "NONE", "key": "k", **absent},
            {"name": "NAMESPACE", "field": "metadata.namespace"},
            {"name": "CPUS", "field": "limits.cpu"}]),
        namespace="sys", labels={"app": "x"}, volumes=[
            {"name": "one", "defaultMode": "0555", "files": [{"configMap": "c"}]},
            {"name": "all", "files": [
                {"secret": "s", "items": [{"key": "token", "path": "a/b", "mode": "0400"}]}, absent,
                {"items": [{"field": "metadata.labels['app']", "path": "app"}]}]}]))

    env = dict(line.split("=", 1) for line in (node.notes / "env").read_text().splitlines())
    assert env.items() >= {"URL": "me:hunter2@n1", "NAMESPACE": "sys",
                           "CPUS": str(len(os.sched_getaffinity(0)))}.items()
    assert not {"NONE", "KUBERNETES_SERVICE_HOST", "KUBECONFIG", "CSI_ENDPOINT"} & set(env)
    assert notes(node, "words") == ["3", "$(LEVEL)", "$(UNKNOWN)"]
    assert notes(node, "tool") == ["ran"]
    assert {str(file.relative_to(node.notes)): (file.read_text(), file.stat().st_mode & 0o777)
            for file in (node.notes / "all").rglob("*") if file.is_file()} == {
        "all/a/b": ("hunter2", 0o400), "all/app": ("x", 0o644)}
    assert "Read-only" in node.cli("plugin", "logs", NAME).stdout
    for kind in ("secrets/s", "configmaps/c"):
        assert NAME in node.api.request("DELETE", f"/v1/namespaces/sys/{kind}").error["message"]


@pytest.mark.parametrize("way", ["command", "entrypoint", "hostPID", "user"])
def test_a_secret_in_an_argument_is_on_no_command_line(node, podman, way):
    node.api.put("secrets/s", {"data": {"token": "hunter2"}})
    script = f'echo "$1" | tee /notes/argument; {IDLE}'
    side = container("side", script, args=["sh", "--token=$(TOKEN)"], required=True,
                     env=[{"name": "TOKEN", "secret": "s", "key": "token"}])
    if way == "entrypoint":
        podman.add_image("localhost/side:1", f"#!/bin/sh\n{script}")
        side |= {"image": "localhost/side:1", "command": [], "args": side["args"][1:]}
    if way == "user":
        side |= {"user": "1000", "dropCapabilities": ["ALL"], "noNewPrivileges": True}
    installed(node, pod(node, driver(), side, hostPID=way == "hostPID"))

    assert notes(node, "argument") == ["--token=hunter2"]
    for process in kernel.processes():
        assert b"hunter2" not in Path(f"/proc/{process.pid}/cmdline").read_bytes()
    shown = node.cli("plugin", "logs", NAME).stdout + str(node.json("plugin", "inspect", NAME))
    assert "--token=***" in shown and "hunter2" not in shown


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


def test_a_changed_value_reaches_the_pod_unless_it_breaks_it(node):
    def change(value):
        node.cli("configmap", "create", "c", "--from-file", "level=-", input=value)
    change("1")
    node.api.put("secrets/s", {"data": {"token": "first"}})
    declared = pod(node, driver("[ `cat /c/level` != bad ] || exit 1; "
                                "echo $TOKEN-`cat /c/level` >>/notes/seen; "
                                "[ $TOKEN-`cat /c/level` != second-1 ] || { %s; }" % IDLE,
                                [mount("c")],
                                env=[{"name": "TOKEN", "secret": "s", "key": "token"}]),
                   volumes=[{"name": "c", "files": [{"configMap": "c"}]}])
    installed(node, declared)
    node.api.put("secrets/s", {"data": {"token": "first", "unused": "x"}})
    assert install(node, declared).status == 200

    node.api.put("secrets/s", {"data": {"token": "second"}})
    wait_until(lambda: notes(node, "seen") == ["first-1", "second-1"], "the new secret")
    # That pod never listens, so this change meets a trial.
    change("2")
    assert install(node, declared).json["healthy"]
    assert notes(node, "seen")[-1] == "second-2"
    change("bad")
    wait_until(lambda: "stays as it was" in node.api.get(PLUGIN).get("failure", ""))
    cycle(node, plugin=NAME)
    assert notes(node, "seen")[-2:] == ["second-2", "second-2"]
    assert "level" in node.cli("configmap", "list").stdout
    assert node.json("configmap", "inspect", "c")["data"] == {"level": "bad"}
    node.cli("plugin", "remove", NAME)
    node.cli("configmap", "delete", "c")


def test_a_value_that_failed_and_was_taken_back_is_tried_when_it_is_given_again(node):
    def change(token):
        node.api.put("secrets/s", {"data": {"token": token}})
    change("old")
    (node.notes / "valid").write_text("old")
    installed(node, pod(node, driver("grep $TOKEN /notes/valid || exit 1; echo $TOKEN >/notes/seen",
                                     env=[{"name": "TOKEN", "secret": "s", "key": "token"}]),
                        terminationGracePeriod="1ms"))
    change("new")
    wait_until(lambda: "stays as it was" in node.api.get(PLUGIN).get("failure", ""))
    change("old")
    (node.notes / "valid").write_text("old new")
    change("new")
    wait_until(lambda: notes(node, "seen") == ["new"], "the new secret")


@pytest.mark.parametrize("sub_path", ["$(UNKNOWN)", "$(EMPTY)"])
def test_a_sub_path_needs_a_value_for_its_variable(node, sub_path):
    reply = install(node, pod(node, driver(mounts=[mount("data", "/part", subPath=sub_path)],
                                           env=[{"name": "EMPTY"}])))
    assert f'subPath "{sub_path}" has a variable with no value' in reply.error["message"]


def test_what_a_drivers_own_pod_owns_is_kept(node):
    fields = [{"name": each.upper(), "field": f"metadata.{each}"} for each in ("name", "uid")]
    installed(node, pod(node, driver("echo $NAME $UID >/notes/self", env=fields)))
    name, uid = notes(node, "self")
    kube = Kube(node.json("kubeconfig"))
    owner = {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid}
    kube.call("POST", LEASES, {"metadata": {"name": "kept", "ownerReferences": [owner]}},
              status=201)
    node.wait_settled()
    kube.call("GET", f"{LEASES}/kept")


def test_a_pod_with_fuse_mounts_gets_new_files_and_is_replaced_once_they_are_released(lab, node):
    backend = lab.driver(node, add=False)
    declared = relay_pod(node, backend, driver(mounts=[mount("c")]),
                         volumes=[{"name": "c", "files": [{"configMap": "c"}]}])
    node.api.put("configmaps/c", {"data": {"level": "1"}})
    [old] = installed(node, declared)["processes"]
    node.create("db", plugin=NAME)
    FuseVolume(lab, backend.volume("db"))
    node.acquire("w", "db")
    assert "--force" in install(node, declared | {"hostIPC": True}).error["message"]

    node.api.put("configmaps/c", {"data": {"level": "2"}})
    inside = Path("/proc", (node.root / "supervised" / old["id"] / "pid").read_text(), "root")
    wait_until(lambda: (inside / "c/level").read_text() == "2", "the new file")
    node.restart()
    assert "keeps its old pods" in install(node, declared).error["message"]
    assert is_alive(old["pid"])
    node.release("w")
    wait_until(lambda: not is_alive(old["pid"]), "the old pod to go")

    node.acquire("w", "db")
    node.cli("plugin", "restart", NAME, "--force")
    assert len(backend.launches()) == 3


def test_an_image_is_pulled_with_a_login_while_the_old_pod_serves(node, podman):
    registry = Registry(podman, f"{ENTRYPOINT}# 2", "sesame")
    installed(node, pod(node, driver()))
    engine = containers(node)["driver"]["pid"]
    new = pod(node, driver(image=registry.image), imagePullSecrets=["absent", "login"])
    assert f"could not pull its image {registry.image}" in install(node, new).error["message"]

    logins = json.dumps({"auths": {registry.address: {"auth": registry.login}}})
    node.api.put("secrets/login", {"data": {".dockerconfigjson": logins}})
    registry.flowing.clear()
    install(node, new, query="wait=false")
    wait_until(lambda: f"the pull of {registry.image} (Copying blob"
               in node.api.get(PLUGIN)["waitingFor"], "progress")
    cycle(node, plugin=NAME)
    assert is_alive(engine)
    registry.flowing.set()
    assert install(node, new).json["healthy"] and not is_alive(engine)

    node.cli("plugin", "remove", NAME)
    podman("rmi", registry.image)
    node.api.put("secrets/login", {"data": {".dockerconfigjson": "{}"}})
    podman("login", "--username=me", "--password=sesame", registry.address)
    registry.flowing.clear()
    install(node, new, query="wait=false")
    wait_until(lambda: "Copying blob" in node.api.get(PLUGIN)["waitingFor"], "Podman's login")
    node.cli("plugin", "remove", NAME)


def test_a_pull_secret_may_have_a_bare_password_and_a_pattern_as_for_kubelet(node, podman):
    registry = Registry(podman, ENTRYPOINT, "sesame")
    logins = {"auths": {registry.address.replace("127", "https://*") + "/": {
        "username": "me", "password": "sesame"}}}
    node.api.put("secrets/login", {"data": {".dockerconfigjson": json.dumps(logins)}})
    installed(node, pod(node, driver(image=registry.image), imagePullSecrets=["login"]))


def test_an_image_that_is_always_pulled_changes_only_with_its_pod(node, podman):
    def entrypoint(version):
        return f'#!/bin/sh\necho {version} >>/notes/starts\n[ {version} != bad ] && exec "$@"\n'

    def declared(policy):
        container = driver(image=registry.image, imagePullPolicy=policy)
        return pod(node, container | {"args": container["command"], "command": []})
    registry = Registry(podman, entrypoint(2), "sesame")
    podman("login", "--username=me", "--password=sesame", registry.address)
    assert "Never, and Podman lacks" in install(node, declared("Never")).error["message"]
    node.cli("plugin", "remove", NAME)

    podman.add_image(registry.image, entrypoint(1))
    installed(node, declared("Always"))
    registry.push(entrypoint("bad"))
    assert "stays as it was" in node.fails("plugin", "restart", NAME)
    wait_health(node, BOTH_HALVES, NAME)
    assert notes(node, "starts") == ["2", "bad", "2"]

    node.power_off()
    kill_containers(node)
    wait_health(node.start(), BOTH_HALVES, NAME)
    podman("logout", registry.address)
    podman.add_image(registry.image, entrypoint(3))
    node.cli("plugin", "restart", NAME)
    assert notes(node, "starts")[3:] == ["2", "3"]
    assert "pull-failed" in str(node.events())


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


def test_binary_data_becomes_files_and_no_variables(node):
    data = bytes(range(256))
    (node.notes / "given").write_bytes(data)
    node.cli("configmap", "create", "c", "--from-file", f"blob={node.notes}/given")
    assert "blob" in node.cli("configmap", "list").stdout
    installed(node, pod(
        node, driver("cp /c/* /notes; env >/notes/env", [mount("c")], envFrom=[{"configMap": "c"}]),
        volumes=[{"name": "c", "files": [
            {"configMap": "c"}, {"configMap": "c", "items": [{"key": "blob", "path": "item"}]}]}]))
    assert (node.notes / "blob").read_bytes() == (node.notes / "item").read_bytes() == data
    assert "blob" not in (node.notes / "env").read_text()


def test_two_halves_serve_from_two_pods_and_a_pod_stops_only_after_its_calls(lab, node):
    backend = lab.driver(node, add=False)

    def controller(version):
        front = container("front", "", [mount("socket", "/csi")], serves="csi-controller",
                          socket={"volume": "socket", "path": "csi.sock"})
        return relay_pod(node, backend, front, container("back", f"{IDLE} # {version}"),
                         name="controller", volumes=[{"name": "socket", "emptyDir": True}])
    half = relay_pod(node, backend, driver(serves="csi-node"))
    installed(node, controller(1), half)
    cycle(node, plugin=NAME)
    before = containers(node)

    rule = backend.hold("CreateVolume")
    node.begin_create("slow", plugin=NAME)
    rule.wait()
    install(node, controller(2), half, query="wait=false")
    node.wait_unsettled(f"instance {before['front']['id']}")
    wait_until(lambda: sum("calls of the old" in each.get("waitingFor", "")
                           for each in node.status()["unsettled"]) == 2, "both to drain")
    assert is_alive(before["back"]["pid"])
    rule.release()
    assert install(node, controller(2), half).json["healthy"]
    assert containers(node)["driver"]["pid"] == before["driver"]["pid"]
    node.api.delete("volumes/slow")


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


def test_what_cannot_be_installed_is_refused_and_nothing_is_stored(lab, node):
    def refusal(*pods, query=""):
        return install(node, *pods, query=query).error["message"]
    needy = pod(node, driver(env=[{"name": key, "secret": "s", "key": key} for key in "ab"]))
    assert install(node, needy, query="dryRun=true").status == 200
    assert "default/s" in refusal(needy) and "keys a, b" in refusal(needy)
    node.api.put("secrets/s", {"data": {"a": "1"}})
    assert 'has no key "b"' in refusal(needy)
    for wrong, cause in [({"mounts": [mount("none")]}, 'no volume "none"'),
                         ({"mounts": [mount("csi", "/x", subPath="../y")]}, "subPath"),
                         ({"env": [{"name": "A", "field": "spec.x"}]}, 'no field "spec.x"'),
                         ({"socket": None}, "socket"), ({"user": "root"}, "not a number"),
                         ({"image": "--help"}, "not the name of an image"),
                         ({"serves": None, "socket": None}, "no container serves")]:
        assert cause in refusal(pod(node, driver(**wrong)), query="dryRun=true")
    assert "already serves" in refusal(pod(node, driver()), pod(node, driver(), name="twin"))
    assert health(node, NAME) == {}

    lab.driver(node, name=NAME, add=False)
    node.cli("plugin", "add", "label", "--socket", lab.servers[-1].socket)
    assert "`berth plugin add`, as label" in refusal(pod(node, driver()), query="dryRun=true")
    node.cli("plugin", "remove", "label")
    installed(node, pod(node, driver()))
    assert "from a manifest" in node.fails("plugin", "run", NAME, "--", "true")
    wait_health(node, BOTH_HALVES, NAME)


def test_timeout_of_the_command_gives_a_slow_pod_longer_to_start(node):
    slow = pod(node, driver("sleep 0.5"), startTimeout="100ms")
    before = installed(node, slow, query="startTimeout=1m")["processes"]
    assert install(node, slow, query="startTimeout=2m").status == 200
    assert "startTimeout" in install(node, slow, query="startTimeout=soon").error["message"]
    node.cli("plugin", "restart", NAME, "--timeout", "1m")
    assert processes(node, NAME)[0]["id"] != before[0]["id"]


def test_asking_again_waits_again_for_a_pod_that_is_slow_to_start(node):
    slow = pod(node, driver("until [ -e /notes/go ]; do sleep 0.1; done"), startTimeout="1s")
    assert "not healthy within 1s" in install(node, slow).error["message"]
    assert "carries on" in install(node, slow, query="timeout=100ms").error["message"]
    (node.notes / "go").touch()
    wait_until(lambda: node.api.get(PLUGIN)["healthy"], "the pod")
