"""berth asks the real engines: they meet its volumes, and say what their containers do."""

import contextlib
import json
import os
import shutil
import socket
import tarfile
from pathlib import Path

import pytest

from support.engines import LIMITS, PLUGIN_SOCKET, PODMAN_ID, Docker, Podman, Protocol
from support.script import ALWAYS
from support.wait import wait_until

pytestmark = pytest.mark.node("--volume-plugin-socket", PLUGIN_SOCKET)

both = pytest.mark.parametrize("kind", [Podman, Docker])
CREATE = ["volume", "create", "--driver", "berth", "-o", "plugin=strict"]
SERVE = ["sh", "-c", "trap exit TERM; sleep 9999 & wait"]


def known_engine(lab, kind):
    """One that has called berth, which is how a Podman with a store of its own becomes known."""
    engine = kind(lab)
    engine(*CREATE, "db")
    return engine


def drivers(engine):
    listed = engine("volume", "ls", "--format", "{{.Name}} {{.Driver}}", status=None).stdout
    return dict(line.split() for line in listed.splitlines())


def fill(node, name):
    node.acquire("filler", name)
    (node.path("filler") / "file").write_text("real")
    node.release("filler")


def stalls(node):
    return [item for item in node.status()["unsettled"] if item["stalled"]]


def variables_of(podman):
    storage = podman.directory / "storage.conf"
    storage.write_text(f'[storage]\ndriver = "vfs"\ngraphroot = "{podman.directory}/root"\n'
                       f'runroot = "{podman.directory}/run"\n')
    return {"CONTAINERS_CONF": str(podman.configuration), "CONTAINERS_STORAGE_CONF": str(storage)}


def node_with_program(lab, podman, **env):
    programs = os.path.dirname(shutil.which(podman.program))
    node = lab.node(flags=["--volume-plugin-socket", PLUGIN_SOCKET],
                    env={**env, "PATH": f"{programs}:{os.environ['PATH']}"})
    lab.driver(node)
    return node


def test_podman_that_a_clients_variables_choose_knows_the_volume_that_it_creates(lab):
    podman = Podman(lab)
    node = node_with_program(lab, podman)
    node.cli("volume", "create", "docs", "--plugin", "strict", env=variables_of(podman))
    assert "found a container engine" in node.log
    assert drivers(podman) == {"docs": "berth"}


def test_podman_with_a_store_of_its_own_meets_the_volumes_once_it_has_run(lab):
    podman = Podman(lab)
    node = node_with_program(lab, podman)
    node.create("docs")
    wait_until(lambda: drivers(podman) == {"docs": "berth"}, "Podman to list the volume")


def test_podman_of_the_usual_configuration_knows_a_volume_once_it_is_created(lab):
    podman = Podman(lab)
    node = node_with_program(lab, podman, **variables_of(podman))
    podman("volume", "create", "own")
    node.create("docs")
    assert drivers(podman) == {"own": "local", "docs": "berth"}
    fill(node, "docs")
    assert podman.run(["--rm", "-v", "docs:/data"], "cat", "/data/file").stdout == "real"

    node.cli("volume", "delete", "docs")
    wait_until(lambda: drivers(podman) == {"own": "local"}, "Podman to forget it")


def test_podman_knows_a_volume_once_docker_has_created_it(lab):
    podman = Podman(lab)
    slow = lab.directory("slow") / "podman"
    slow.write_text('#!/bin/sh\ncase "$*" in *"volume create"*) sleep 1;; esac\n'
                    f'exec {shutil.which(podman.program)} "$@"\n')
    slow.chmod(0o755)
    node = lab.node(flags=["--volume-plugin-socket", PLUGIN_SOCKET],
                    env={**variables_of(podman), "PATH": f"{slow.parent}:{os.environ['PATH']}"})
    lab.driver(node)
    known_engine(lab, Docker)
    assert drivers(podman) == {"db": "berth"}


def test_forgetting_a_volume_never_takes_podmans_own_whose_name_begins_alike(lab):
    podman = Podman(lab)
    podman("volume", "create", "docs-old")
    # Whatever berth removes, a user has removed a moment before.
    racing = lab.directory("racing") / "podman"
    real = shutil.which(podman.program)
    racing.write_text(f'#!/bin/sh\ncase "$*" in *"volume rm"*) {real} "$@";; esac\n'
                      f'exec {real} "$@"\n')
    racing.chmod(0o755)
    node = lab.node(flags=["--volume-plugin-socket", PLUGIN_SOCKET],
                    env={**variables_of(podman), "PATH": f"{racing.parent}:{os.environ['PATH']}"})
    node.create("docs", "local")
    node.cli("volume", "delete", "docs")
    node.create("later", "local")
    assert drivers(podman).get("docs-old") == "local"


def test_a_podman_store_that_has_called_is_remembered_across_a_restart(lab, node, driver):
    podman = known_engine(lab, Podman)
    node.restart()
    node.create("docs")
    assert drivers(podman) == {"db": "berth", "docs": "berth"}


def test_docker_does_not_fall_back_on_its_own_volume_while_berthd_is_down(lab, node, driver):
    docker = Docker(lab)
    node.create("photos")
    node.stop()
    assert docker.run(["--rm", "-v", "photos:/data"], "sh", "-c", ":", status=None).status != 0
    node.start()
    assert drivers(docker) == {"photos": "berth"}


def test_a_docker_that_starts_later_is_found_by_its_pid_file(lab, node, driver):
    node.create("photos")
    docker = Docker(lab)
    pid_file = Path("/run/docker.pid")
    pid_file.write_text(str(docker.daemon.pid))
    lab.defer(pid_file.unlink)
    memory = docker.directory / "data/volumes/metadata.db"
    wait_until(lambda: b"photos" in memory.read_bytes(), "Docker to meet the volume")


@both
def test_a_namesake_is_a_stall_until_its_owner_removes_it(lab, node, driver, kind):
    engine = known_engine(lab, kind)
    engine("volume", "create", "--driver", "local", "docs")
    node.create("docs")
    [stall] = wait_until(lambda: stalls(node), "the stall")
    assert "volume rm docs" in stall["hint"]
    findings = json.loads(node.cli("doctor", "-o", "json", status=1).stdout)["findings"]
    assert any("volume rm docs" in finding.get("fix", "") and finding["level"] == "problem" and
               finding["check"] == kind.__name__.lower() for finding in findings)
    assert drivers(engine)["docs"] == "local"
    engine("volume", "rm", "docs")
    node.wait_settled()
    assert drivers(engine)["docs"] == "berth"


@both
def test_containers_are_named_and_keep_their_volume(lab, node, driver, kind):
    engine = known_engine(lab, kind)
    workload = f"{kind.__name__.lower()}-db"
    for name in ("web", "worker"):
        engine.run(["-d", "--name", name, "-v", "db:/data"], *SERVE)
    wait_until(lambda: node.workload(workload)["holder"].get("containers") == ["web", "worker"],
               "the names")
    assert "engine web,worker" in node.cli("workload", "list").stdout
    assert "container web, container worker" in node.cli("volume", "list").stdout
    for flags in ([], ["--force"]):
        assert "web, worker" in node.fails("release", workload, *flags)

    engine("kill", "web", "worker")
    engine("rm", "worker")
    node.wait_gone(workload)
    assert "db: web." in node.fails("volume", "delete", "db")
    node.cli("volume", "delete", "db", "--force")
    assert driver.count("DeleteVolume") == 1


def test_one_docker_run_attaches_once(lab, node, driver):
    docker = known_engine(lab, Docker)
    docker.run(["--rm", "-v", "db:/etc"], "sh", "-c", ":")
    assert driver.count("ControllerPublishVolume") == 1
    wait_until(lambda: not driver.leftovers(), "the volume to be detached")


def test_a_claim_goes_although_the_unmount_of_a_container_never_seen_was_lost(lab, node, driver):
    known_engine(lab, Docker)
    Protocol().mount("db", "brief")
    node.restart()
    node.wait_gone("docker-db")


def test_a_claim_goes_with_a_dockerd_that_dies(lab, node, driver):
    docker = known_engine(lab, Docker)
    Protocol().mount("db", "copying")
    docker.stop()
    node.wait_gone("docker-db")


def test_podmans_own_mount_outlasts_a_container(lab, node, driver):
    podman = known_engine(lab, Podman)
    node.create("witness")
    podman.run(["-d", "--name", "web", "-v", "db:/data"], *SERVE)
    podman("volume", "mount", "db")
    podman("rm", "--force", "web")
    # This share is in doubt from later on, so db has been asked about by the time that it goes.
    for _ in range(2):
        Protocol(Protocol.PODMAN).mount("witness", PODMAN_ID)
        node.wait_gone("podman-witness")
    assert node.claims("db") == {"podman-db": "taken"}
    assert "podman volume unmount db" in node.cli("release", "podman-db", status=None).stderr
    podman("volume", "unmount", "db")
    node.wait_gone("podman-db")


def test_podman_cannot_forget_a_volume_that_berth_keeps(lab, node, driver):
    podman = known_engine(lab, Podman)
    node.create("docs")
    fill(node, "docs")
    assert "berth keeps volume docs" in podman("volume", "rm", "docs", status=125).stderr
    podman("volume", "prune", "--force", status=None)
    assert podman.run(["--rm", "-v", "docs:/data"], "cat", "/data/file").stdout == "real"
    assert drivers(podman) == {"docs": "berth"}


def test_podman_lists_its_volumes_while_a_container_refers_to_a_deleted_one(lab, node, driver):
    podman = known_engine(lab, Podman)
    podman("create", "-v", "db:/data", "busybox", "sh")
    node.cli("volume", "delete", "--force", "db")
    podman("volume", "ls")


def test_a_stopped_containers_volume_is_neither_dangling_nor_pruned(lab, node, driver):
    docker = known_engine(lab, Docker)
    docker("create", "--name", "web", "-v", "db:/data", "busybox", "date")
    assert "in stopped container web" in node.cli("volume", "ls").stdout
    assert node.cli("volume", "ls", "-q", "--filter", "dangling=true").stdout == ""
    assert node.json("volume", "prune", "--dry-run") == node.json("volume", "prune", "-y") == []
    docker("rm", "web")
    assert [each["name"] for each in node.json("volume", "prune", "-y")] == ["db"]


def test_a_stopped_container_protects_its_volume_while_docker_is_down(lab, node, driver):
    docker = known_engine(lab, Docker)
    docker.run(["--name", "web", "-v", "db:/data"], "date")
    node.wait_gone("docker-db")
    node.create("later")
    docker.stop()
    assert "refer to volume db: web" in node.cli("volume", "delete", "db", status=None).stderr
    docker.start()
    docker("rm", "web")
    node.cli("volume", "delete", "db")


@both
def test_an_engine_cannot_remove_a_volume_that_the_others_stopped_container_has(lab, node, driver,
                                                                                kind):
    creator = known_engine(lab, kind)
    other = (Docker if kind is Podman else Podman)(lab)
    other(*CREATE, "later")
    wait_until(lambda: "db" in drivers(other), "the other engine to meet the volume")
    other("create", "--name", "web", "-v", "db:/data", "busybox", "date")
    message = creator("volume", "rm", "db", status=None).stderr
    assert "refer to volume db: web" in message and "berth volume delete --force db" in message
    other("rm", "web")
    creator("volume", "rm", "db")
    assert [each["name"] for each in node.api.get("volumes")] == ["later"]


def test_podman_exports_the_data_to_a_slow_reader(lab, node, driver, tmp_path):
    podman = known_engine(lab, Podman)
    if podman("--version").stdout.split()[-1].startswith("4."):
        pytest.skip("Podman 4 exports only a volume that is mounted already")
    node.acquire("filler", "db")
    for name in "abc":
        (node.path("filler") / name).write_bytes(b"x" * (1 << 20))
    node.release("filler")

    os.mkfifo(tmp_path / "pipe")
    export = podman.spawn("volume", "export", "--output", tmp_path / "pipe", "db")
    with open(tmp_path / "pipe", "rb") as pipe:
        pipe.peek(1)
        node.acquire("rival", "db", wait=False)
        assert "copying" in node.fails("release", "podman-db")
        with tarfile.open(fileobj=pipe, mode="r|") as archive:
            assert [entry.name for entry in archive if entry.isfile()] == ["a", "b", "c"]
        pipe.read()
    export.wait()
    node.wait_ready("rival")


def test_a_container_whose_server_was_off_at_dockers_start_comes_back(lab, node, driver):
    docker = known_engine(lab, Docker)
    docker("create", "--name", "idle", "--restart", "always", *LIMITS, "-v", "db:/data", "busybox",
           *SERVE)
    docker.run(["-d", "--name", "web", "--restart", "always", "-v", "db:/data"], *SERVE)
    docker.stop()
    node.wait_gone("docker-db")
    driver.fail("NodeStageVolume", "INTERNAL", "no route to host", times=ALWAYS)
    docker.start()

    def running():
        return docker("ps", "--format", "{{.Names}}").stdout.split()
    assert running() == []
    wait_until(lambda: "no route to host" in str(stalls(node)), "the stall")
    node.restart()
    driver.heal()
    node.retry_until(lambda: running() == ["web"], "the container to start")


def test_a_call_waits_on_systemds_socket_while_berthd_restarts(lab):
    os.makedirs(os.path.dirname(PLUGIN_SOCKET), exist_ok=True)
    if os.path.exists(PLUGIN_SOCKET):
        os.unlink(PLUGIN_SOCKET)
    node = lab.node(start=False, flags=["--volume-plugin-socket", PLUGIN_SOCKET])
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(PLUGIN_SOCKET)
        listener.listen()
        passing = ["sh", "-c", 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3<&0 </dev/null', "sh"]
        node.start(wrapper=passing, stdin=listener)
        node.stop()
        with contextlib.closing(Protocol().send("List")) as call:
            node.start(wrapper=passing, stdin=listener)
            assert call.getresponse().status == 200
