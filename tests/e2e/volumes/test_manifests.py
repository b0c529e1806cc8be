"""berth apply, berth delete and berth acquire -f, with the files in examples/manifests."""

import json
from pathlib import Path

import pytest

from support.dra_driver import DraDriver

EXAMPLES = Path(__file__).resolve().parents[3] / "examples/manifests"
PLUGIN = "csi.example.com"
with_driver = pytest.mark.driver(name=PLUGIN)


def example(name):
    return (EXAMPLES / name).read_text()


def manifest(kind, name, api_version="v1", **fields):
    return json.dumps({"apiVersion": api_version, "kind": kind, "metadata": {"name": name},
                       **fields}) + "\n"


def secret(name):
    return manifest("Secret", name, stringData={"key": "value"})


def results(node, command, text, *flags):
    """Maps each object's name to what happened to it."""
    report = node.json(command, "-f", "-", *flags, input=text)
    return {each["name"]: each["result"] for each in report["objects"]}


def names(node, collection):
    return [each["name"] for each in node.api.get(collection)]


def test_a_plugin_starts_with_its_secret_and_is_not_restarted_by_a_second_apply(lab, node):
    driver = lab.driver(node, name=PLUGIN, add=False)
    command = ", ".join(map(json.dumps, driver.command()))
    text = example("plugin.yaml").replace("/opt/example/csi-driver", command)

    assert results(node, "apply", text) == {"array-login": "applied", PLUGIN: "applied"}
    assert set(results(node, "apply", text).values()) == {"unchanged"}
    [launch] = driver.launches()
    assert (launch["env"]["ARRAY_PASSWORD"], launch["env"]["LOG_LEVEL"]) == ("change-me", "2")
    assert "--node=n1" in launch["argv"]

    assert results(node, "delete", text) == {PLUGIN: "deleted", "array-login": "deleted"}
    assert PLUGIN not in names(node, "/v1/plugins")


@with_driver
def test_a_csi_driver_object_turns_attaching_off_until_it_is_deleted(node, driver):
    text = manifest("CSIDriver", PLUGIN, "storage.k8s.io/v1", spec={"attachRequired": False})
    node.create("db", plugin=PLUGIN)
    for command, attaches in [("apply", 0), ("delete", 1)]:
        results(node, command, text)
        driver.attaches = bool(attaches)
        node.acquire("w", "db")
        assert driver.count("ControllerPublishVolume") == attaches
        node.release("w")
        node.wait_free("db")


@with_driver
def test_a_directory_is_applied_in_order_of_need_and_deleted_in_reverse(node, driver, tmp_path):
    # By name the restored volume comes first. The files are as Windows editors save them.
    for name, source, encoding in [("a.yml", "snapshot.yaml", "utf-16"),
                                   ("b.yaml", "dynamic-volume.yaml", "utf-8-sig")]:
        (tmp_path / name).write_bytes(example(source).replace("\n", "\r\n").encode(encoding))
    (tmp_path / "c.json").write_text(manifest("Deployment", "web", "apps/v1"))
    (tmp_path / "README.md").write_text("Not a manifest.")

    assert node.cli("apply", "-f", tmp_path).stdout.splitlines() == [
        "Deployment web skipped: not a kind that berth uses",
        "StorageClass fast applied",
        "VolumeSnapshotClass nightly applied",
        "PersistentVolumeClaim pgdata applied",
        "VolumeSnapshot pgdata-monday applied",
        "PersistentVolumeClaim pgdata-restored applied",
    ]
    first, restored = [call.request for call in driver.calls("CreateVolume")]
    assert first.parameters["iops"] == "3000"
    assert first.volume_capabilities[0].mount.fs_type == "xfs"
    assert [restored.volume_content_source.snapshot.snapshot_id] == list(driver.backend.snapshots)

    steps = driver.steps()
    assert "applied" not in node.cli("apply", "-f", tmp_path).stdout
    assert driver.steps() == steps

    node.cli("delete", "-f", tmp_path)
    assert (driver.backend.volumes, driver.backend.snapshots) == ({}, {})
    assert "PersistentVolumeClaim pgdata absent" in node.cli("delete", "-f", tmp_path).stdout


@with_driver
def test_a_claim_that_asks_for_more_expands_its_volume_once(node, driver):
    text = example("dynamic-volume.yaml")
    results(node, "apply", text)
    larger = text.replace("16Mi", "32Mi")
    assert results(node, "apply", larger)["pgdata"] == "expanded"
    assert driver.volume("pgdata").capacity_bytes == 32 << 20
    assert results(node, "apply", larger)["pgdata"] == "unchanged"


@with_driver
@pytest.mark.parametrize("apart", [False, True])
def test_a_persistent_volume_and_its_claim_are_one_volume(node, driver, apart):
    share = driver.backend.add_volume("media-share")
    share.context = {"share": "/exports/media"}
    (share.path / "film").write_text("data")
    both = example("existing-volume.yaml")
    volume, claim = both.split("---\n")

    for text in [volume, claim] if apart else [both]:
        results(node, "apply", text)
    assert results(node, "apply", volume) == {"nas-media": "unchanged"}
    assert results(node, "apply", claim) == {"media": "unchanged"}
    assert names(node, "volumes") == ["media"]

    node.acquire("w", "media")
    assert (node.path("w") / "film").read_text() == "data"
    node.release("w")

    assert results(node, "delete", claim) == {"media": "skipped"}
    assert results(node, "delete", volume, "--dry-run") == {"nas-media": "would be deregistered"}
    assert results(node, "delete", volume) == {"nas-media": "deregistered"}
    assert names(node, "volumes") == []
    assert (share.path / "film").exists()


@with_driver
def test_a_later_claim_takes_the_free_volume_of_its_class_and_no_second_claim_does(node, driver):
    driver.backend.add_volume("disk")
    results(node, "apply", manifest("PersistentVolume", "pv", spec={
        "storageClassName": "static", "csi": {"driver": PLUGIN, "volumeHandle": "disk"}}))

    def claim(name, **spec):
        return manifest("PersistentVolumeClaim", name, spec={"storageClassName": "static", **spec})

    assert results(node, "apply", claim("db"), "-n", "prod") == {"db": "bound"}
    assert node.api.get("/v1/namespaces/prod/volumes/db")["handle"] == "disk"
    assert "no storage class static" in node.fails("apply", "-f", "-", input=claim("other"))
    assert "belongs to another claim" in node.fails("apply", "-f", "-",
                                                    input=claim("other", volumeName="pv"))
    assert "already registered" in node.fails("volume", "register", "again", "--plugin", PLUGIN,
                                              "--handle", "disk")
    assert driver.count("CreateVolume") == 0


@with_driver
def test_registering_a_bound_volume_again_does_not_free_it(node, driver):
    driver.backend.add_volume("disk")
    node.create("pv", plugin=PLUGIN, handle="disk", persistentVolume={"name": "pv"})
    node.api.post("volumes/pv/bind", {"namespace": "default", "name": "db"})
    node.create("db", plugin=PLUGIN, handle="disk", persistentVolume={"name": "pv", "class": "a"})
    [stored] = node.api.get("/v1/persistent-volumes")
    assert stored["persistentVolume"] == {"name": "pv", "class": "a", "bound": True}


@with_driver
def test_a_volume_in_use_keeps_its_name_until_it_is_released(node, driver):
    driver.backend.add_volume("media-share").context = {"share": "/exports/media"}
    both = example("existing-volume.yaml")
    results(node, "apply", both.split("---\n")[0])
    node.acquire("w", "nas-media")
    assert "in use by" in node.fails("apply", "-f", "-", input=both)
    node.release("w")
    results(node, "apply", both)
    assert names(node, "volumes") == ["media"]


@with_driver
def test_deleting_a_persistent_volume_spares_another_volume_of_that_name(node, driver):
    node.create("media", plugin=PLUGIN)
    assert results(node, "delete", example("existing-volume.yaml"))["nas-media"] == "absent"
    claim = example("existing-volume.yaml").split("---\n")[1]
    assert results(node, "delete", claim) == {"media": "skipped"}
    assert names(node, "volumes") == ["media"]


def claim_of(name, **spec):
    return manifest("PersistentVolumeClaim", name, spec=spec)


def storage_class(name, plugin):
    return manifest("StorageClass", name, "storage.k8s.io/v1", provisioner=plugin)


@with_driver
def test_delete_spares_what_only_shares_a_name_with_the_files(node, driver):
    node.cli("class", "create", "slow", "--plugin", PLUGIN)
    node.cli("volume", "create", "data", "--class", "slow")
    node.cli("volume", "create", "pgdata", "--plugin", "local")
    node.cli("volume", "create", "bare", "--plugin", PLUGIN)
    node.cli("snapshot", "create", "data", "monday")
    results(node, "apply", secret("kept"))
    snapshot = manifest("VolumeSnapshot", "monday", "snapshot.storage.k8s.io/v1",
                        spec={"source": {"persistentVolumeClaimName": "other"}})
    nomad = example("nomad-volume.hcl").replace('"mysql"', '"pgdata"')
    for texts, difference in [
            ([claim_of("data", storageClassName="fast"), secret("kept")], "class is slow"),
            ([claim_of("data")], "class is slow"),
            ([claim_of("bare")], f"plugin is {PLUGIN}"),
            ([claim_of("data", storageClassName="slow"), storage_class("slow", "other")],
             f"plugin is {PLUGIN}"),
            ([claim_of("data", storageClassName="slow"), snapshot], "is of volume data"),
            ([nomad], "plugin is local")]:
        for flags in [], ["--dry-run"]:
            assert difference in node.fails("delete", "-f", "-", *flags, input="---\n".join(texts))
    assert names(node, "volumes") == ["bare", "data", "pgdata"]
    assert (names(node, "snapshots"), names(node, "secrets")) == (["monday"], ["kept"])

    assert results(node, "delete", claim_of("pgdata")) == {"pgdata": "deleted"}
    node.cli("class", "create", "usual", "--plugin", PLUGIN, "--default")
    results(node, "apply", claim_of("plain"))
    assert results(node, "delete", claim_of("plain")) == {"plain": "deleted"}


@with_driver
def test_a_pod_that_does_not_wait_may_bring_any_kind_along(node, driver):
    text = "---\n".join([
        secret("s"), storage_class("fast", PLUGIN),
        manifest("CSIDriver", PLUGIN, "storage.k8s.io/v1", spec={"attachRequired": True}),
        manifest("DeviceClass", "any", "resource.k8s.io/v1", spec={}),
        claim_of("db", storageClassName="fast"),
        manifest("Pod", "p", spec={"containers": [{"name": "c"}], "volumes": [
            {"name": "v", "persistentVolumeClaim": {"claimName": "db"}}]})])
    node.cli("acquire", "--no-wait", "-f", "-", input=text)
    node.wait_ready("p")


@with_driver
def test_deleting_a_retained_claim_says_where_its_data_is(node, driver):
    text = example("dynamic-volume.yaml").replace("Delete", "Retain")
    results(node, "apply", text)
    handle = node.volume("pgdata")["handle"]
    assert "would be kept" in node.cli("delete", "--dry-run", "-f", "-", input=text).stderr
    assert handle in node.cli("delete", "-f", "-", input=text).stderr
    assert list(driver.backend.volumes) == [handle]


@pytest.mark.driver(name=PLUGIN, secrets={"token": "change-me"})
def test_a_nomad_volume_is_created_with_its_secrets_and_options(node, driver):
    path = EXAMPLES / "nomad-volume.hcl"
    node.cli("apply", "-f", path)
    [call] = driver.calls("CreateVolume")
    assert dict(call.request.parameters) == {"tier": "gold"}
    assert call.request.capacity_range.required_bytes == 16 << 20
    assert list(call.request.volume_capabilities[0].mount.mount_flags) == ["noatime"]
    assert set(results(node, "apply", path.read_text()).values()) == {"unchanged"}

    node.cli("delete", "-f", path)
    assert (driver.backend.volumes, names(node, "secrets")) == ({}, [])


@with_driver
def test_a_pod_gets_its_volume_and_its_device_from_one_file(node, driver):
    DraDriver(node, "gpu.example.com").install()
    share = driver.backend.add_volume("media-share")
    (share.path / "film").write_text("data")
    text = example("existing-volume.yaml") + "---\n" + example("pod.yaml")

    workload = node.json("acquire", "-f", "-", input=text)
    [volume] = workload["volumes"]
    assert (workload["name"], volume["name"]) == ("transcoder", "media")
    assert (Path(volume["path"]) / "film").read_text() == "data"
    assert "mountPath" not in volume
    assert {each["name"]: len(each["cdiDevices"]) for each in workload["containers"]} == {
        "encode": 1, "report": 0}

    two = text + "---\n" + manifest("Pod", "other", spec={"containers": [{"name": "c"}]})
    assert "transcoder, other" in node.fails("acquire", "-f", "-", input=two, status=2)
    assert node.json("acquire", "other", "-f", "-", input=two)["volumes"] == []


@with_driver
def test_a_pods_sub_path_lies_below_that_of_the_volume(node, driver):
    node.create("db", plugin=PLUGIN, subPath="data")
    node.cli("acquire", "-f", "-", input=manifest("Pod", "p", spec={
        "containers": [{"name": "c", "volumeMounts": [{"name": "v", "subPath": "logs"}]}],
        "volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "db"}}]}))
    (node.path("p") / "today").touch()
    assert (driver.volume("db").path / "data/logs/today").exists()


def test_every_mistake_is_shown_and_nothing_is_applied(node, tmp_path):
    path = tmp_path / "db.yaml"
    path.write_text(example("dynamic-volume.yaml").replace("reclaimPolicy", "reclaimPolcy")
                    .replace("16Mi", "10 gigs") + "---\n" + secret("first"))
    assert node.fails("apply", "-f", path).splitlines() == [
        f'berth: {path}:11: reclaimPolcy: unknown field; did you mean "reclaimPolicy"?',
        f'berth: {path}:23: spec.resources.requests.storage: "10 gigs" is not a size; try "10Gi"',
        "berth: 2 mistakes; nothing was changed",
    ]
    assert names(node, "secrets") == []


def test_what_only_the_daemon_knows_is_checked_before_any_change_too(node):
    claim = example("dynamic-volume.yaml").split("---\n")[1]
    static = example("existing-volume.yaml").split("---\n")[1]
    bad_selector = example("pod.yaml").replace("device.driver ==", "device.driver ===")
    twice = manifest("Plugin", "p", "berth/v1", spec={"processes": [{"command": ["/a"]}] * 2})
    for text, message in [
            (claim, ":6: spec.storageClassName: there is no storage class fast"),
            (static, "none that fits is in berth or in these files"),
            (bad_selector, ":9: spec.selectors[0].cel.expression: column 17"),
            (twice, ":1: Plugin p: ")]:
        assert message in node.fails("apply", "-f", "-", input=text + "---\n" + secret("first"))
    assert names(node, "secrets") == []


def test_a_dry_run_changes_nothing(node):
    text = "---\n".join(example(path.name) for path in sorted(EXAMPLES.glob("*.yaml")))
    assert set(results(node, "apply", text, "--dry-run").values()) == {"checked", "skipped"}
    for collection in ["secrets", "volumes", "/v1/device-classes", "/v1/storage-classes"]:
        assert names(node, collection) == []
    assert PLUGIN not in names(node, "/v1/plugins")

    results(node, "apply", secret("kept"))
    assert results(node, "delete", secret("kept") + "---\n" + secret("other"), "--dry-run") == {
        "kept": "would be deleted", "other": "absent"}
    assert names(node, "secrets") == ["kept"]


def test_a_namespace_flag_that_contradicts_the_file_is_refused(node):
    text = secret("s").replace('"name"', '"namespace": "prod", "name"')
    assert "but the command names" in node.fails("delete", "-n", "test", "-f", "-", input=text)


def test_an_empty_file_is_an_error(node):
    assert "there is no object" in node.fails("apply", "-f", "-", input="# a failed export\n")


def test_selectors_that_multiply_out_too_far_are_refused_as_a_whole(node):
    choices = [{"key": key, "values": [str(value) for value in range(32)]} for key in "ab"]
    classes = [{"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass",
                "metadata": {"name": f"c{number}"}, "provisioner": "local",
                "allowedTopologies": [{"matchLabelExpressions": choices}]} for number in range(99)]
    assert "limit of 100000 topologies" in node.fails("apply", "--dry-run", "-f", "-",
                                                      input=json.dumps(classes))
