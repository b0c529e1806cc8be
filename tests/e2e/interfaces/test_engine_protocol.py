"""The volume plugin protocol, with each engine's quirks played out on demand."""

import datetime
import os
import sys

import pytest

from support import kernel
from support.engines import PLUGIN_SOCKET, PODMAN_ID, Protocol, start_container
from support.wait import wait_until

pytestmark = pytest.mark.node("--volume-plugin-socket", PLUGIN_SOCKET)

docker, podman = Protocol(Protocol.DOCKER), Protocol(Protocol.PODMAN)


def wait_for_a_search(node):
    """Searches for containers are answered in order, and this volume goes only after one."""
    node.create("unused")
    for _ in range(2):
        podman.mount("unused", PODMAN_ID)
    podman.unmount("unused", PODMAN_ID)
    node.wait_gone("podman-unused")
    node.wait_settled()


def test_a_container_of_unknown_name_is_not_called_after_its_volume(node, driver):
    node.create("db")
    for engine, name, mount_id in (docker, "Docker", "a"), (podman, "Podman", PODMAN_ID):
        engine.mount("db", mount_id)
        assert node.volume("db")["usedBy"] == [f"a {name} container"]
        engine.unmount("db", mount_id)
        node.wait_free("db")
        assert node.volume("db")["lastUse"]["holder"] == f"a {name} container"


def test_create_passes_options_on_and_remove_deletes(node, driver):
    assert docker.activate() == {"Implements": ["VolumeDriver"]}
    assert docker("Capabilities") == {"Capabilities": {"Scope": "local"}}
    options = {"plugin": "strict", "size": "2Mi", "fsType": "xfs", "param.tier": "fast",
               "access": "ReadWriteOnce", "mountOptions": "noatime,nodev"}
    for _ in range(2):
        docker("Create", Name="db", Opts=options)
    [request] = [call.request for call in driver.calls("CreateVolume")]
    assert (request.capacity_range.required_bytes, request.parameters["tier"]) == (2 << 20, "fast")
    assert request.volume_capabilities[0].mount.mount_flags == ["noatime", "nodev"]

    volume = docker("Get", Name="db")["Volume"]
    assert volume["Status"]["plugin"] == "strict" and not volume.get("Mountpoint")
    assert datetime.datetime.fromisoformat(volume["CreatedAt"].replace("Z", "+00:00"))
    docker("Remove", Name="db")
    assert driver.count("DeleteVolume") == 1 and docker("List") == {"Volumes": []}


def test_a_create_that_could_be_a_mistake_makes_nothing(node, driver):
    for options, why in [(None, "plugin"), ({"size": "1Gi"}, "plugin"),
                         ({"plugin": "strict", "siez": "1Gi"}, '"size"'),
                         ({"plugin": "strict", "size": "big"}, "not a size"),
                         ({"plugin": "strict", "size": 1}, "string"),
                         ({"plugin": "nosuch"}, "nosuch")]:
        assert why in docker.fails("Create", Name="db", Opts=options)
    assert "name" in docker.fails("Create", Name="../db", Opts={"plugin": "strict"})
    assert "db" in docker.fails("Get", Name="db")
    assert "db" in docker.fails("Mount", Name="db", ID="a")
    for body in (b"", b"{", b"[]"):
        response = docker.api.request("POST", "/VolumeDriver.Mount", body)
        assert response.status == 500 and response.json["Err"]
    assert node.api.get("volumes") == []


def test_a_default_class_stands_in_for_the_plugin(node, driver):
    node.api.put("/v1/storage-classes/fast",
                 {"plugin": "strict", "default": True, "parameters": {"tier": "fast"}})
    docker("Create", Name="db")
    assert driver.calls("CreateVolume")[0].request.parameters["tier"] == "fast"


def test_remove_destroys_only_what_an_engine_created(node, driver):
    node.create("precious")
    driver.backend.add_volume("vol-1")
    docker("Create", Name="old", Opts={"plugin": "strict", "handle": "vol-1"})
    docker("Create", Name="kept", Opts={"plugin": "strict", "reclaimPolicy": "retain"})
    docker("Create", Name="precious")
    for name in ("precious", "old", "kept", "never-was"):
        docker("Remove", Name=name)
    assert driver.count("DeleteVolume") == 0 and node.volume("precious")


def test_an_engine_labels_and_protects_a_volume_and_cannot_remove_it_then(node, driver):
    docker("Create", Name="db", Opts={"plugin": "strict", "label.app": "shop", "protect": "true"})
    assert node.volume("db")["labels"] == {"app": "shop"}
    assert f"[{os.getpid()}]" in node.events()[-1]["by"]
    assert "--unprotect" in docker.fails("Remove", Name="db")
    assert driver.count("DeleteVolume") == 0


def test_remove_spares_what_another_engine_created(node, driver):
    docker("Create", Name="db", Opts={"plugin": "strict"})
    podman("Remove", Name="db")
    assert node.volume("db")["createdBy"] == {"engine": "docker", "node": node.name, "user": 0}
    docker("Remove", Name="db")
    assert not node.volume("db")


def test_a_client_cannot_pass_for_an_engine(node, driver):
    for claim in ({"origin": "engine"}, {"createdBy": {"engine": "docker", "node": node.name}}):
        assert node.api.request("PUT", "volumes/db", {"plugin": "strict", **claim}).status == 400
    node.create("db")
    reply = node.api.request("PUT", "workloads/docker-db", {
        "holder": {"type": "engine"}, "volumes": [{"name": "db"}]})
    assert reply.status == 400 and not node.workload("docker-db")


def test_a_users_workload_with_an_engines_name_stays_the_users(node, driver):
    node.create("db")
    node.acquire("docker-db", "db")
    assert "docker-db" in docker.fails("Mount", Name="db", ID="a")
    docker.unmount("db", "a")
    docker.activate()
    node.restart()
    node.wait_ready("docker-db")
    assert not docker("Path", Name="db")["Mountpoint"]
    assert driver.count("NodeUnpublishVolume") == 0


def test_dockers_mounts_are_counted_across_a_crash(node, driver):
    node.create("db")
    [path] = {docker.mount("db", mount_id) for mount_id in ("a", "b", "a")}
    assert docker("Path", Name="db")["Mountpoint"] == str(path)
    assert "db" in docker.fails("Mount", Name="db", ID="")
    node.crash()
    node.start()
    for mount_id in ("a", "b", "b"):
        docker.unmount("db", mount_id)
    node.wait_settled()
    assert kernel.is_mounted(path) and driver.count("NodeUnpublishVolume") == 0
    docker.unmount("db", "a")
    wait_until(lambda: not driver.leftovers(), "the volume to be detached")
    docker.unmount("db", "a")


def test_podmans_repeated_mounts_count_once_unless_a_container_remains(node, driver):
    node.create("db")
    path = podman.mount("db", PODMAN_ID)
    podman.activate()
    assert podman.mount("db", PODMAN_ID) == path
    of_another_store = start_container(node, path)
    podman.unmount("db", PODMAN_ID)
    wait_for_a_search(node)
    assert kernel.is_mounted(path)
    of_another_store.kill()
    wait_until(lambda: not driver.leftovers(), "the volume to be detached")


def test_two_engines_are_two_workloads(node, driver):
    node.create("db")
    docker.mount("db", "a")
    waiting = podman.send("Mount", Name="db", ID=PODMAN_ID)
    wait_until(lambda: "docker" in (node.workload("podman-db") or {}).get("waitingFor", ""),
               "Podman to queue")
    docker.unmount("db", "a")
    assert waiting.getresponse().status == 200
    waiting.close()
    assert node.claims("db") == {"podman-db": "taken"}


def test_a_mount_that_is_refused_or_abandoned_leaves_nothing(node, driver):
    node.create("db")
    driver.fail("NodeStageVolume", "INVALID_ARGUMENT", "bad superblock")
    assert "bad superblock" in docker.fails("Mount", Name="db", ID="a")
    wait_until(lambda: not driver.leftovers(), "the volume to be detached")

    stage = driver.hold("NodeStageVolume")
    impatient = podman.send("Mount", Name="db", ID=PODMAN_ID)
    stage.wait()
    impatient.close()
    wait_until(lambda: node.workload("podman-db")["state"] == "releasing", "the give-back")
    stage.release()
    node.wait_gone("podman-db")


def test_one_caller_that_hangs_up_takes_nothing_from_another(node, driver):
    node.create("db")
    stage = driver.hold("NodeStageVolume")
    impatient = docker.send("Mount", Name="db", ID="a")
    stage.wait()
    patient = docker.send("Mount", Name="db", ID="b")
    docker("List")
    impatient.close()
    docker("List")
    stage.release()
    assert patient.getresponse().status == 200
    patient.close()
    docker.unmount("db", "b")
    node.wait_gone("docker-db")


def test_get_and_list_need_no_driver(node, driver):
    node.create("db")
    path = docker.mount("db", "a")
    driver.kill()
    node.restart()
    assert docker("Get", Name="db")["Volume"]["Mountpoint"] == str(path)
    assert [volume["Name"] for volume in podman("List")["Volumes"]] == ["db"]
    driver.start()


def test_reader_only_volumes_are_mounted_read_only_and_block_ones_refused(node, driver):
    node.create("archive", accessMode="ReadOnlyMany")
    with pytest.raises(OSError, match="Read-only"):
        (docker.mount("archive", "a") / "file").touch()
    node.create("raw", block=True, size="1Mi")
    assert "block" in docker.fails("Mount", Name="raw", ID="a")


def test_an_unmount_that_never_comes_is_made_up_for_once_no_container_is_left(node, driver):
    paths = {}
    for name in ("ended", "running", "copying"):
        node.create(name)
    for name in ("ended", "running"):
        paths[name] = docker.mount(name, name)
    ended, running = (start_container(node, path) for path in paths.values())
    docker.activate()
    docker.mount("copying", "no container")
    node.crash()
    ended.kill()
    node.start()
    node.wait_gone("docker-ended")
    assert node.claims("running") and node.claims("copying")
    running.kill()
    node.wait_gone("docker-running")
    assert node.claims("copying")


def test_a_reboot_forgets_the_engines_mounts(node, driver):
    for name in ("again", "never-again"):
        node.create(name)
        docker.mount(name, "before")
    node.reboot()
    assert kernel.is_mounted(docker.mount("again", "after"))
    docker.unmount("again", "after")
    node.wait_gone("docker-again")
    node.wait_gone("docker-never-again")


def test_a_share_that_an_operator_has_released_starts_afresh(node, driver):
    node.create("db")
    docker.mount("db", "stale")
    node.cli("release", "docker-db")
    assert kernel.is_mounted(docker.mount("db", "a"))
    docker.unmount("db", "a")
    node.wait_gone("docker-db")


def test_creating_again_does_not_make_a_volume_the_engines(node, driver):
    node.create("precious")
    docker("Create", Name="precious", Opts={"plugin": "strict"})
    docker("Create", Name="precious", Opts={"access": "single-node-writer"})
    docker("Remove", Name="precious")
    assert driver.count("DeleteVolume") == 0 and node.volume("precious")


def test_a_container_is_found_after_it_has_changed_its_root(node, driver):
    node.create("db")
    path = podman.mount("db", PODMAN_ID)
    podman.mount("db", PODMAN_ID)
    jail = "import os, signal; os.chroot('/usr'); print(flush=True); signal.pause()"
    container = node.spawn("unshare", "--mount", "sh", "-c", 'mount --bind "$0" /mnt && exec "$@"',
                           path, sys.executable, "-c", jail)
    wait_until(lambda: container.stdout, "the container to start")
    podman.unmount("db", PODMAN_ID)
    wait_for_a_search(node)
    assert kernel.is_mounted(path)
    container.kill()
    node.wait_gone("podman-db")


def test_a_run_is_not_taken_for_a_container(node, driver, tmp_path):
    node.create("db", accessMode="ReadWriteOnce")
    run = node.cli_in_background("run", "-v", f"db:{tmp_path}", "sleep", "infinity")
    wait_until(lambda: kernel.read_process(run.pid).name == "sleep", "the run to start")
    for _ in range(2):
        podman.mount("db", PODMAN_ID)
    podman.unmount("db", PODMAN_ID)
    node.wait_gone("podman-db")
    run.kill()


def test_containers_are_looked_for_even_if_the_driver_mounts_nothing(node, driver):
    def publish_a_plain_directory(rule, call, perform):
        reply = perform()
        kernel.unmount(call.request.target_path)
        return reply
    driver.add("--no-verify-mounts")
    driver.intercept("NodePublishVolume", publish_a_plain_directory)
    node.create("db")
    path = podman.mount("db", PODMAN_ID)
    podman.mount("db", PODMAN_ID)
    container = start_container(node, path)
    podman.unmount("db", PODMAN_ID)
    wait_for_a_search(node)
    assert node.claims("db") == {"podman-db": "taken"}
    container.kill()
    node.wait_gone("podman-db")
