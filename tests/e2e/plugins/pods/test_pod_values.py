"""Secrets, config maps and a pod's own fields reach its containers, also when they change."""

import os
from pathlib import Path

import pytest

from support import kernel
from support.fuse import FuseVolume
from support.plugins import cycle, is_alive
from support.pods import (IDLE, NAME, PLUGIN, container, driver, install, installed, mount, notes,
                          pod, relay_pod)
from support.wait import wait_until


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


def test_a_pod_with_fuse_mounts_gets_new_files_and_is_replaced_once_they_are_released(lab, node):
    backend = lab.driver(node, add=False)
    optional = {"secret": "s", "optional": True, "items": [{"key": "token", "path": "a/b"}]}
    declared = relay_pod(node, backend, driver(mounts=[mount("c")]), volumes=[
        {"name": "c", "files": [{"secret": "s"}, optional, {"configMap": "c"}]}])
    node.api.put("secrets/s", {"data": {"token": "hunter2", "user": "me", "level": "0"}})
    node.api.put("configmaps/c", {"data": {"level": "1"}})
    [old] = installed(node, declared)["processes"]
    node.create("db", plugin=NAME)
    FuseVolume(lab, backend.volume("db"))
    node.acquire("w", "db")
    assert "--force" in install(node, declared | {"hostIPC": True}).error["message"]

    node.api.put("configmaps/c", {"data": {"level": "2"}})
    inside = Path("/proc", (node.root / "supervised" / old["id"] / "pid").read_text(), "root")
    wait_until(lambda: (inside / "c/level").read_text() == "2", "the new file")
    node.api.put("secrets/s", {"data": {"user": "me"}})
    wait_until(lambda: {file.name for file in (inside / "c").rglob("*") if file.is_file()} == {
        "level", "user"}, "the files of the removed key to go")
    node.restart()
    assert "keeps its old pods" in install(node, declared).error["message"]
    assert is_alive(old["pid"])
    node.release("w")
    wait_until(lambda: not is_alive(old["pid"]), "the old pod to go")

    node.acquire("w", "db")
    node.cli("plugin", "restart", NAME, "--force")
    assert len(backend.launches()) == 3
