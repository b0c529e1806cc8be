"""What Kubernetes' sidecars do for a driver, and the plugin settings that stand for their flags."""

import json
from pathlib import Path

import pytest

from support.steps import CREATE, STAGE

KEY = "csi.storage.k8s.io/"
APPLY = ("apply", "-f", "-")


def configure(node, *settings, plugin="strict"):
    node.cli("plugin", "configure", plugin, *(f"--set={setting}" for setting in settings))


def last(driver, method=CREATE):
    return driver.calls(method)[-1].request


def storage_class(name, **fields):
    return json.dumps({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass",
                       "metadata": {"name": name}, "provisioner": "strict", **fields})


def zones(*names):
    return storage_class("zones", allowedTopologies=[
        {"matchLabelExpressions": [{"key": "zone", "values": list(names)}]}])


def asked_zones(driver):
    need = last(driver).accessibility_requirements
    return [[place.segments["zone"] for place in each] for each in (need.requisite, need.preferred)]


def test_names_are_kubernetes_own_and_follow_the_settings(node, driver):
    node.create("db")
    snapshot = node.json("snapshot", "create", "db", "first")
    assert last(driver).name == "pvc-" + node.volume("db")["uid"]
    assert last(driver, "CreateSnapshot").name == "snapshot-" + snapshot["uid"]

    configure(node, "volumeNamePrefix=disk", "volumeNameUuidLength=16", "snapshotNamePrefix=s",
              "snapshotNameUuidLength=10")
    node.create("short")
    snapshot = node.json("snapshot", "create", "db", "second")
    assert last(driver).name == "disk-" + node.volume("short")["uid"].replace("-", "")[:16]
    assert last(driver, "CreateSnapshot").name == "s-" + snapshot["uid"].replace("-", "")[:10]


@pytest.mark.parametrize("setting", ["volumeNameUuidLength=3", "snapshotNamePrefix=a/b"])
def test_an_unsafe_naming_is_refused(node, driver, setting):
    assert setting.split("=")[0] in node.fails("plugin", "configure", "strict", "--set", setting)


def test_a_creation_that_has_begun_keeps_its_name(node, driver):
    first = driver.hold(CREATE)
    node.begin_create("db")
    driver.wait_for(CREATE)
    configure(node, "volumeNamePrefix=other")
    node.crash()
    first.release()
    node.start()
    node.create("db")
    assert {call.request.name for call in driver.calls(CREATE)} == {
        "pvc-" + node.volume("db")["uid"]}


def test_create_metadata_names_volumes_copies_and_snapshots(node, driver):
    node.create("plain")
    assert not last(driver).parameters
    configure(node, "createMetadata=true")
    node.create("db")
    assert dict(last(driver).parameters) == {
        f"{KEY}pvc/name": "db", f"{KEY}pvc/namespace": "default",
        f"{KEY}pv/name": last(driver).name}
    node.cli("snapshot", "create", "db", "unnamed")
    assert not last(driver, "CreateSnapshot").parameters
    configure(node, "snapshotMetadata=true")
    snapshot = node.json("snapshot", "create", "db", "first")
    assert dict(last(driver, "CreateSnapshot").parameters) == {
        f"{KEY}volumesnapshot/name": "first", f"{KEY}volumesnapshot/namespace": "default",
        f"{KEY}volumesnapshotcontent/name": "snapcontent-" + snapshot["uid"]}
    node.create("plain")

    configure(node, "createMetadata=")
    node.create("db")
    node.cli("volume", "create", "copy", "--from-snapshot", "first")
    assert last(driver).parameters[f"{KEY}pvc/name"] == "copy"


def test_the_built_in_driver_takes_metadata_and_short_names(lab):
    node = lab.node()
    configure(node, "createMetadata=true", "volumeNameUuidLength=12", plugin="local")
    node.cli("volume", "create", "db")
    node.cli("snapshot", "create", "db", "first")
    assert len(node.volume("db")["handle"]) == len("pvc-") + 12


def test_the_default_filesystem_serves_only_new_volumes_that_name_none(node, driver):
    node.create("old")
    configure(node, "defaultFsType=ext4")
    for name, flags, expected in [("a", [], "ext4"), ("b", ["--fs-type", "xfs"], "xfs"),
                                  ("c", ["--block"], ""), ("d", ["--from-volume", "old"], "")]:
        create = ("volume", "create", name, "--plugin", "strict", *flags)
        node.cli(*create)
        assert last(driver).volume_capabilities[0].mount.fs_type == expected
        assert "unchanged" in node.cli(*create).stdout
    node.create("old")


def test_a_class_may_use_the_keys_from_before_the_reserved_prefix(node, driver):
    node.api.put("secrets/admin", {"data": {"token": "admin"}})
    node.cli(*APPLY, input=storage_class("old", parameters={
        "fsType": "xfs", "csiProvisionerSecretName": "admin",
        "csiProvisionerSecretNamespace": "default"}))
    node.cli("volume", "create", "db", "--class", "old")
    node.acquire("w", "db")
    assert last(driver).secrets["token"] == "admin"
    assert last(driver, STAGE).volume_capability.mount.fs_type == "xfs"


def test_a_volume_is_asked_for_in_this_hosts_zone(lab, node):
    driver = lab.driver(node, topology={"zone": "b"})
    node.cli(*APPLY, input=zones("a", "b", "c"))
    node.cli("volume", "create", "near", "--class", "zones")
    assert asked_zones(driver) == [["a", "b", "c"], ["b", "a", "c"]]

    configure(node, "strictTopology=true")
    node.cli("volume", "create", "here", "--class", "zones")
    assert asked_zones(driver) == [["b"], ["b"]]

    node.cli(*APPLY, input=zones("a", "c"))
    assert "allowedTopologies" in node.fails("volume", "create", "far", "--class", "zones")
    assert driver.count(CREATE) == 2


def test_a_reader_only_volume_is_attached_as_the_setting_says(lab, node):
    driver = lab.driver(node, extra=["PUBLISH_READONLY"])
    node.create("db", accessMode="ReadOnlyMany")
    for setting, expected in [("", True), ("false", False), ("true", True)]:
        configure(node, f"controllerPublishReadOnly={setting}")
        node.cli("acquire", "w", "-v", "db:ro")
        assert last(driver, "ControllerPublishVolume").readonly == expected
        assert last(driver, "NodePublishVolume").readonly
        node.release("w")


def test_files_find_a_plugin_by_its_drivers_own_name(lab, node):
    driver = lab.driver(node, add=False)
    node.cli("plugin", "add", "fast", "--socket", str(driver.socket))
    driver.backend.add_volume("old")
    files = "\n---\n".join([storage_class("c"), *map(json.dumps, [
        {"apiVersion": "snapshot.storage.k8s.io/v1", "kind": "VolumeSnapshotClass",
         "metadata": {"name": "c"}, "driver": "strict"},
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "db"},
         "spec": {"storageClassName": "c"}},
        {"apiVersion": "snapshot.storage.k8s.io/v1", "kind": "VolumeSnapshot",
         "metadata": {"name": "s"}, "spec": {"volumeSnapshotClassName": "c",
                                             "source": {"persistentVolumeClaimName": "db"}}},
        {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "old"},
         "spec": {"csi": {"driver": "strict", "volumeHandle": "old"}}}])])
    node.cli(*APPLY, input=files)
    assert [node.volume(name)["plugin"] for name in ("db", "old")] == ["fast", "fast"]
    assert node.cli(*APPLY, input=files).stdout.count("unchanged") == 5
    node.cli("delete", "-f", "-", input=files)
    assert node.json("volume", "list") in ([], {"volumes": []})


@pytest.mark.parametrize("damaged", [False, True])
def test_kubelets_files_have_the_drivers_own_name(lab, node, damaged):
    drivers = [lab.driver(node, add=False, backend=label) for label in ("fast", "slow")]
    for label, driver in zip(("fast", "slow"), drivers):
        node.cli("plugin", "add", label, "--socket", driver.socket)
        driver.backend.add_volume("1")
        node.cli("volume", "register", label, "--plugin", label, "--handle", "1")
        node.acquire(label, label)
    first, second = (Path(last(driver, STAGE).staging_target_path) for driver in drivers)
    assert first == Path(node.staging_path("strict", "1")) != second
    for path in (first, Path(node.path("fast"))):
        assert json.loads(path.with_name("vol_data.json").read_text())["driverName"] == "strict"

    if damaged:
        node.release("slow")
        first.with_name("vol_data.json").write_text("")
    node.crash()
    node.start()
    for label, driver, path in list(zip(("fast", "slow"), drivers, (first, second)))[:2 - damaged]:
        node.release(label)
        assert last(driver, "NodeUnstageVolume").staging_target_path == str(path)
        assert driver.leftovers() == []


def test_default_size_is_asked_for_only_where_nothing_else_gives_one(node, driver):
    configure(node, "defaultSize=16Mi")
    assert node.json("volume", "create", "plain", "--plugin", "strict")["capacityBytes"] == 16 << 20
    assert last(driver).capacity_range.required_bytes == 16 << 20
    node.create("small", size="8Mi")
    assert last(driver).capacity_range.required_bytes == 8 << 20
    node.cli("volume", "create", "copy", "--from-volume", "small")
    assert last(driver).capacity_range.required_bytes in (0, 8 << 20)
