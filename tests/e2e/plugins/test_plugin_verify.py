"""`berth plugin verify`: it passes sound drivers, finds each kind of lie, and leaves nothing."""

import json
import shutil
import subprocess

import pytest

from support import kernel
from support.needs import need_loop_devices
from support.script import Status
from support.steps import ATTACH, CREATE, DETACH, PUBLISH, STAGE, UNPUBLISH, UNSTAGE
from support.wait import wait_until

CHECKS = ["create", "write", "read-only", "repeat", "separate", "snapshot", "clone", "expand",
          "delete"]
DELETE = "DeleteVolume"


def verify(node, *flags, plugin="strict", status=0):
    """The result of each check, and what the failed ones say."""
    done = node.cli("plugin", "verify", plugin, "-o", "json", *flags, status=status)
    report = json.loads(done.stdout)
    assert [check["name"] for check in report["checks"]] == CHECKS
    assert report["passed"] == (status == 0)
    return {check["name"]: check["detail"] if check["result"] == "failed" else check["result"]
            for check in report["checks"]}


def failures(node, *flags):
    results = verify(node, *flags, status=1)
    return {name: text for name, text in results.items() if text not in ("passed", "skipped")}


def nothing_is_left(node, driver):
    return not (driver.backend.volumes or driver.backend.snapshots or driver.leftovers()
                or any(node.json(kind, "list") for kind in ("volume", "snapshot", "workload")))


def is_for(node, role):
    """Whether a node call is about the scratch volume of this role."""
    return lambda request: any(volume["name"].endswith(role)
                               and volume["handle"] == request.volume_id
                               for volume in node.api.get("/v1/namespaces/default/volumes"))


def test_sound_driver_passes_and_sees_each_call_twice(node, driver):
    lines = node.cli("plugin", "verify", "strict").stdout.splitlines()
    assert [line.split()[:2] for line in lines[:-1]] == [[name, "passed"] for name in CHECKS]
    assert lines[-1] == "plugin strict passed" and nothing_is_left(node, driver)

    handle = driver.calls(DELETE)[0].request.volume_id
    assert driver.steps(volume_id=handle) == [
        step for step in (ATTACH, STAGE, PUBLISH, UNPUBLISH, UNSTAGE, DETACH, DELETE)
        for _ in range(2)]


@pytest.mark.parametrize("flags", [("--param", "backing=directory"), ("--block",)])
def test_local_driver_passes(node, flags):
    need_loop_devices()
    results = verify(node, "--size", "32Mi", *flags, plugin="local")
    assert set(results.values()) == {"passed"} and node.json("volume", "list") == []


def test_what_is_not_offered_is_skipped_and_a_retaining_class_keeps_nothing(lab, node):
    driver = lab.driver(node, without=["CLONE_VOLUME", "CREATE_DELETE_SNAPSHOT", "LIST_SNAPSHOTS"])
    node.api.put("/v1/storage-classes/keep", {"plugin": "strict", "reclaimPolicy": "retain",
                                              "parameters": {"tier": "gold"}})
    results = verify(node)
    assert [name for name in CHECKS if results[name] == "skipped"] == [
        "snapshot", "clone", "expand"]
    assert driver.calls(CREATE)[0].request.parameters["tier"] == "gold"
    assert nothing_is_left(node, driver)

    node.api.put("/v1/storage-classes/other", {"plugin": "strict"})
    node.api.put("/v1/storage-classes/foreign", {"plugin": "local"})
    assert "--class: keep,other" in node.fails("plugin", "verify", "strict", status=2)
    assert "is of plugin local" in node.fails("plugin", "verify", "strict", "--class", "foreign")


def test_a_plugins_only_snapshot_class_is_used(node, driver):
    node.cli("class", "create", "--snapshot", "only", "--plugin", "strict", "--param", "cluster=a")
    assert verify(node)["snapshot"] == "passed"
    assert driver.calls("CreateSnapshot")[0].request.parameters["cluster"] == "a"
    assert nothing_is_left(node, driver)

    node.cli("class", "create", "--snapshot", "other", "--plugin", "strict")
    assert "--snapshot-class: only,other" in node.fails("plugin", "verify", "strict", status=2)


def test_driver_that_expands_only_what_has_no_snapshot_passes(node, driver):
    driver.fail("ControllerExpandVolume", "INVALID_ARGUMENT", "it has snapshots",
                when=lambda request: bool(driver.backend.snapshots))
    assert set(verify(node).values()) == {"passed"} and nothing_is_left(node, driver)


@pytest.fixture
def small_source(node, driver):
    """The source is a filesystem of 32Mi, whose path is in the list while it is mounted."""
    def mount_small(rule, call, perform):
        path = driver.backend.volume(call.request.volume_id).path
        if not path.is_mount():
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32M", "small", path], check=True)
            mounted.append(path)
        return perform()

    def unmount_small(rule, call, perform):
        while mounted:
            subprocess.run(["umount", mounted.pop()], check=True)
        return perform()
    mounted = []
    driver.intercept(STAGE, mount_small)
    driver.intercept(DELETE, unmount_small, when=is_for(node, "source"))
    return mounted


def test_driver_that_grows_only_a_published_volume_is_waited_for(node, driver, small_source):
    def grow(rule, call, perform):
        if call.request.volume_path == call.request.staging_target_path:
            raise Status("INTERNAL", "it is not mounted")
        rule.pause(call, 0.5)
        kernel.mount("", small_source[0], flags=kernel.MS_REMOUNT, options="size=64M")
        return perform()
    driver.intercept("NodeExpandVolume", grow, times=100)
    assert verify(node, "--size", "32Mi")["expand"] == "passed"


def test_filesystem_that_does_not_grow_is_found_with_the_drivers_reason(node, driver, small_source):
    driver.fail("NodeExpandVolume", message="resize2fs is missing", times=100)
    assert "resize2fs is missing" in failures(node, "--size", "32Mi")["expand"]


def test_data_that_does_not_outlast_the_mount_is_found(node, driver):
    def lose_a_byte(rule, call, perform):
        path = driver.backend.volume(call.request.volume_id).path / ".berth-verify" / "large"
        data = bytearray(path.read_bytes())
        data[1000] ^= 1
        path.write_bytes(data)
        return perform()
    driver.intercept(UNSTAGE, lose_a_byte)
    assert failures(node) == {"write": 'after mounting it again: byte 1000 of the file "large" '
                                       "is not what was written"}
    assert nothing_is_left(node, driver)


def test_snapshot_that_follows_its_source_is_found(node, driver):
    def refresh(rule, call, perform):
        snapshot = driver.backend.snapshot(call.request.volume_content_source.snapshot.snapshot_id)
        shutil.copytree(driver.backend.volume(snapshot.source).path, snapshot.path,
                        dirs_exist_ok=True)
        return perform()
    driver.intercept(CREATE, refresh,
                     when=lambda request: request.volume_content_source.HasField("snapshot"))
    assert list(failures(node)) == ["snapshot"] and nothing_is_left(node, driver)


def test_clone_that_is_its_source_is_found(node, driver):
    def mount_the_source(rule, call, perform):
        kernel.bind(next(iter(driver.backend.volumes.values())).path,
                    call.request.staging_target_path)
        return perform()
    driver.intercept(STAGE, mount_the_source, when=is_for(node, "clone"))
    assert "after a write to its clone" in failures(node)["clone"]


def test_volumes_that_are_one_directory_are_found_and_it_is_left_empty(lab, node, driver):
    share = lab.directory("share")

    def mount_the_share(rule, call, perform):
        if not kernel.is_mounted(call.request.staging_target_path):
            kernel.bind(share, call.request.staging_target_path)
        return perform()
    driver.intercept(STAGE, mount_the_share, times=100)
    found = failures(node)
    assert list(share.iterdir()) == []
    assert "has the data of the first" in found["separate"]


def test_create_that_is_not_idempotent_is_found_and_its_twin_deleted(node, driver):
    def forget_names(rule, call, perform):
        for volume in driver.backend.volumes.values():
            volume.name = None
        return perform()
    driver.intercept(CREATE, forget_names, times=3)
    assert "CreateVolume made a second volume" in failures(node)["repeat"]
    assert nothing_is_left(node, driver)


def test_undo_that_is_not_idempotent_is_found(node, driver):
    def only_once(rule, call, perform):
        if not kernel.is_mounted(call.request.target_path):
            raise Status("INTERNAL", "not mounted")
        return perform()
    driver.intercept(UNPUBLISH, only_once, times=100)
    assert failures(node) == {
        "repeat": "when it was repeated, NodeUnpublishVolume: INTERNAL: not mounted"}


def test_deletion_that_deletes_nothing_is_found(node, driver):
    driver.lie(DELETE)
    driver.lie(DELETE)
    assert "still lists" in failures(node)["delete"]


def test_refused_creation_fails_once(node, driver):
    driver.fail(CREATE, "INVALID_ARGUMENT", "server is required")
    assert "server is required" in failures(node).pop("create")
    assert nothing_is_left(node, driver)


@pytest.mark.parametrize("method", [CREATE, PUBLISH, "CreateSnapshot", "ControllerExpandVolume"])
def test_nothing_is_left_when_it_and_the_daemon_are_killed(node, driver, method):
    held = driver.hold_reply(method)
    process = node.cli_in_background("plugin", "verify", "strict")
    held.wait()
    node.crash()
    process.kill()
    held.release()
    node.start()
    wait_until(lambda: nothing_is_left(node, driver))


def test_given_volume_keeps_its_files_and_gains_none(node, driver):
    node.create("share")
    (driver.volume("share").path / "mine").write_text("kept")
    results = verify(node, "--volume", "share")
    assert [name for name in CHECKS if results[name] == "passed"] == [
        "write", "read-only", "repeat"]
    assert [path.name for path in driver.volume("share").path.iterdir()] == ["mine"]

    node.create("disk", block=True)
    assert "overwritten" in node.fails("plugin", "verify", "strict", "--volume", "disk")


def test_driver_of_inline_volumes_is_given_its_attributes(lab, node):
    def make_it(rule, call, perform):
        if call.request.volume_id not in driver.backend.volumes:
            driver.backend.add_volume(call.request.volume_id)
        return perform()
    driver = lab.driver(node, node_only=True, stage=False)
    driver.intercept(PUBLISH, make_it, times=100)
    node.cli("plugin", "configure", "strict", "--set", "volumeLifecycleModes=Ephemeral")
    results = verify(node, "--context", "class=vault")
    assert [name for name in CHECKS if results[name] == "passed"] == ["read-only", "repeat"]
    assert driver.calls(PUBLISH)[0].request.volume_context["class"] == "vault"
