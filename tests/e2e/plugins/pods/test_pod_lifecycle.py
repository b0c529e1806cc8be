"""A plugin's pods are installed, replaced and brought back."""

import contextlib
import json
import os
import signal
import sqlite3

import pytest

from support.kube import LEASES, Kube
from support.plugins import BOTH_HALVES, cycle, health, is_alive, processes, wait_health
from support.pods import (IDLE, NAME, PLUGIN, container, containers, driver, install, installed,
                          mount, notes, pod, relay_pod)
from support.wait import wait_until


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

    podman.power_off(node)
    node.start().wait_ready("w")
    assert (node.path("w") / "file").read_text() == "data"
    assert notes(node, "starts")[7:] == ["a", "b", "2"]


def cycle_beside(node):
    node.create("other", plugin=NAME)
    node.acquire("other", "other")
    node.release("other")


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
