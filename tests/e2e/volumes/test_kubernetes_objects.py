"""What Kubernetes accepts in a PersistentVolume, a claim or a Pod's volumes."""

import json
from pathlib import Path

import pytest

from support.etcd import Etcd, wait_state
from support.needs import need_root
from support.steps import CREATE, DELETE
from support.wait import wait_until

PUBLISH = "NodePublishVolume"
SNAPSHOTS = "snapshot.storage.k8s.io/v1"
CLASS = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "c"},
         "provisioner": "strict"}
CLAIM_SPEC = {"storageClassName": "c", "accessModes": ["ReadWriteOnce"]}


def thing(kind, name, version="v1", **spec):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def pod_spec(*volumes, mounts=(), **fields):
    return {"containers": [{"name": "c", "image": "i", "volumeMounts": list(mounts)}],
            "volumes": list(volumes), **fields}


def claimed(name):
    return {"name": "d", "persistentVolumeClaim": {"claimName": name}}


def text(objects):
    return "\n---\n".join(map(json.dumps, objects))


def run(node, command, *objects):
    reply = node.json(command, "-f", "-", input=text(objects))
    return [each["result"] for each in reply["objects"]]


def refusal(node, command, *objects):
    return node.fails(command, "-f", "-", input=text(objects))


def acquire(node, *objects, name=()):
    node.cli("acquire", *name, "-f", "-", input=text(objects))


def names(node):
    return sorted(volume["name"] for volume in node.json("volume", "list"))


def affinity(*expressions, kind="matchExpressions"):
    return {"required": {"nodeSelectorTerms": [{kind: [
        {"key": key, "operator": operator, "values": values}
        for key, operator, values in expressions]}]}}


def test_a_persistent_volume_that_the_driver_does_not_confirm_is_registered(node, driver):
    volume = thing("PersistentVolume", "old", csi={"driver": "strict", "volumeHandle": "h"})
    assert "does not confirm" in node.cli("apply", "-f", "-", input=text([volume])).stderr
    driver.backend.add_volume("h")
    node.acquire("w", "old")
    assert run(node, "apply", volume) == ["unchanged"]
    assert "NOT_FOUND" in node.fails("volume", "register", "typo", "--plugin", "strict",
                                     "--handle", "nope")


@pytest.mark.driver(topology={"disks.example.com/zone": "a"})
def test_affinity_is_compared_with_the_labels_that_a_node_would_have(node, driver):
    def pinned(name, *expressions, **options):
        driver.backend.add_volume(name)
        run(node, "apply", thing("PersistentVolume", name,
                                 csi={"driver": "strict", "volumeHandle": name},
                                 nodeAffinity=affinity(*expressions, **options)))
        return name

    node.acquire("w", pinned("host", ("kubernetes.io/hostname", "In", [node.name])),
                 pinned("zone", ("topology.kubernetes.io/zone", "In", ["a"]),
                        ("kubernetes.io/os", "Exists", [])),
                 pinned("field", ("metadata.name", "In", [node.name]), kind="matchFields"))
    far = pinned("far", ("kubernetes.io/hostname", "In", ["elsewhere"]))
    assert f'"{node.name}"' in node.fails("acquire", "x", "-v", far)


def test_a_read_only_source_keeps_its_mode_and_is_mounted_read_only(node, driver):
    driver.backend.add_volume("h")
    volume = thing("PersistentVolume", "old", accessModes=["ReadWriteMany"],
                   csi={"driver": "strict", "volumeHandle": "h", "readOnly": True})
    acquire(node, volume, thing("Pod", "p", **pod_spec(claimed("old"))))
    request = driver.wait_for(PUBLISH).request
    assert request.readonly
    assert request.volume_capability.access_mode.mode == 5  # MULTI_NODE_MULTI_WRITER
    assert run(node, "apply", volume) == ["unchanged"]
    assert "readOnly: true" in node.cli("volume", "export", "old").stdout
    assert ":ro" in node.fails("acquire", "writer", "-v", "old")


def test_a_claim_that_lists_a_readers_mode_first_can_be_written(node, driver):
    run(node, "apply", CLASS, thing("PersistentVolumeClaim", "db", storageClassName="c",
                                    accessModes=["ReadOnlyMany", "ReadWriteOnce"]))
    assert node.volume("db")["accessMode"] == "single-node-multi-writer"


@pytest.mark.parametrize("source", ["hostPath", "local"])
def test_a_directory_of_the_host_is_served_and_never_deleted(lab, source):
    node = lab.node()
    directory = lab.directory("data")
    (directory / "kept").write_text("mine")
    files = [thing("PersistentVolume", "pv", accessModes=["ReadWriteOnce"],
                   persistentVolumeReclaimPolicy="Delete", **{source: {"path": str(directory)}},
                   nodeAffinity=affinity(("kubernetes.io/hostname", "In", [node.name]))),
             thing("PersistentVolumeClaim", "db", volumeName="pv")]
    acquire(node, *files, thing("Pod", "p", **pod_spec(claimed("db"))))
    (Path(node.path("p")) / "new").write_text("theirs")
    node.restart()
    node.wait_ready("p")
    assert node.json("volume", "inspect", "db")["usage"]["totalBytes"] > 0
    assert "empty" not in [event["reason"] for event in node.events()]
    node.release("p")

    assert "never deletes" in node.fails("volume", "delete", "--force", "db")
    assert "path of the host" in node.fails("snapshot", "create", "db", "s")
    assert "deregistered" in run(node, "delete", *files)
    assert sorted(path.name for path in directory.iterdir()) == ["kept", "new"]


def test_a_host_path_has_its_type_and_keeps_its_group(lab):
    node = lab.node()
    top = lab.directory("data")
    (top / "conf").write_text("setting")
    for name, path, kind in [("made", "a/b", "DirectoryOrCreate"), ("same", "a/b", ""),
                             ("file", "conf", "File"), ("missing", "no", "Directory")]:
        run(node, "apply", thing("PersistentVolume", name,
                                 hostPath={"path": str(top / path), "type": kind}))
    acquire(node, thing("Pod", "p", **pod_spec(claimed("made"), securityContext={"fsGroup": 77})))
    node.acquire("w", "same")
    assert (top / "a/b").stat().st_gid == 0
    assert node.cli("run", "-v", f"file:{top}/seen", "--", "cat", top / "seen").stdout == "setting"
    assert "No such file" in node.fails("acquire", "x", "-v", "missing")
    assert "only a PersistentVolume" in node.fails("volume", "register", "x", "--plugin", "local",
                                                   "--handle", f"x:{top}")


def test_a_path_belongs_to_the_host_that_its_affinity_names(lab):
    etcd = Etcd(lab, 1)
    first, second = (lab.node(flags=["--etcd", etcd.urls]) for _ in range(2))
    wait_state(first, second, "up")
    run(first, "apply", thing(
        "PersistentVolume", "v", local={"path": str(lab.directory("data"))},
        nodeAffinity=affinity(("kubernetes.io/hostname", "In", [second.name]))))
    assert f"local to node {second.name}" in first.fails("acquire", "w", "-v", "v")
    second.acquire("w", "v")


def test_an_nfs_source_goes_to_the_nfs_driver(lab, node):
    share = {"server": "nas.invalid", "path": "/media"}
    volume = thing("PersistentVolume", "media", nfs=share, mountOptions=["nfsvers=4.1"])
    assert "helm template" in refusal(node, "apply", volume)

    driver = lab.driver(node, name="nfs.csi.k8s.io", attach=False, stage=False)
    run(node, "apply", volume)
    handle = node.volume("media")["handle"]
    assert not set(handle) & set("/#")
    driver.backend.add_volume(handle)
    node.acquire("w", "media")
    request = driver.wait_for(PUBLISH).request
    assert dict(request.volume_context) == {"server": "nas.invalid", "share": "/media"}
    assert list(request.volume_capability.mount.mount_flags) == ["nfsvers=4.1"]

    pod = thing("Pod", "p", **pod_spec({"name": "films", "nfs": {**share, "readOnly": True}}))
    node.fails("acquire", "-f", "-", "--timeout", "1s", input=text([pod]))
    driver.backend.add_volume(node.volume("p-films")["handle"])
    acquire(node, pod)
    assert driver.calls(PUBLISH)[-1].request.readonly


def scratch_pod():
    return thing("Pod", "p", **pod_spec(
        {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": CLAIM_SPEC}}}))


def test_an_ephemeral_volume_lives_as_long_as_its_workload(node, driver):
    acquire(node, CLASS, scratch_pod())
    acquire(node, CLASS, scratch_pod())
    acquire(node, scratch_pod(), name=["other"])
    (Path(node.path("p")) / "file").write_text("kept")
    node.reboot()
    node.wait_ready("p")
    assert (Path(node.path("p")) / "file").read_text() == "kept"
    assert names(node) == ["other-scratch", "p-scratch"]

    node.release("p")
    wait_until(lambda: names(node) == ["other-scratch"], "the volume to go")
    unmount = driver.hold("NodeUnpublishVolume")
    node.release("other", wait=False)
    node.crash()
    unmount.release()
    node.start()
    wait_until(lambda: names(node) == [], "the volume to go after a crash")
    assert driver.count(DELETE) == 2


def test_an_ephemeral_volume_never_takes_a_volume_that_has_its_name(node, driver):
    run(node, "apply", CLASS, thing("PersistentVolumeClaim", "p-scratch", **CLAIM_SPEC))
    assert "differs in: workload" in refusal(node, "acquire", scratch_pod())


def stateful_set(**fields):
    template = {"spec": pod_spec(mounts=[{"name": "data", "mountPath": "/d"}])}
    return thing("StatefulSet", "db", "apps/v1", replicas=2, template=template, **fields,
                 volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": CLAIM_SPEC}])


def test_a_stateful_set_has_a_claim_for_each_replica(node, driver):
    node.create("data-db-1")
    run(node, "apply", CLASS, stateful_set())
    assert names(node) == ["data-db-0", "data-db-1"]
    acquire(node, stateful_set())
    acquire(node, stateful_set(), name=["db-2"])
    assert [node.workload(name)["volumes"][0]["name"] for name in ("db-0", "db-2")] == [
        "data-db-0", "data-db-2"]

    node.release("db-0")
    run(node, "delete", stateful_set())
    assert len(names(node)) == 3
    node.cli("volume", "delete", "data-db-1")
    policy = {"whenDeleted": "Delete"}
    run(node, "delete", stateful_set(persistentVolumeClaimRetentionPolicy=policy))
    assert names(node) == ["data-db-2"]


def test_any_workloads_pod_template_can_be_acquired(node, driver):
    node.create("db", accessMode="ReadWriteOnce")
    template = {"template": {"metadata": {"labels": {"a": "b"}}, "spec": pod_spec(claimed("db"))}}
    files = [thing("Deployment", "web", "apps/v1", **template),
             thing("CronJob", "nightly", "batch/v1", jobTemplate={"spec": template})]
    assert "web, nightly" in node.fails("acquire", "-f", "-", input=text(files), status=2)
    acquire(node, files[0])
    acquire(node, *files, name=["nightly"])
    assert [claim["workload"] for claim in node.volume("db")["claims"]] == ["web", "nightly"]


def test_a_sub_path_may_be_a_file_or_be_spelt_loosely(node, driver):
    need_root()
    node.create("db", accessMode="ReadWriteOnce")
    node.acquire("top", "db")
    top = Path(node.path("top"))
    (top / "app.conf").write_text("setting")
    for name, sub_path in [("file", "./app.conf"), ("folder", "./a//b/")]:
        acquire(node, thing("Pod", name, **pod_spec(
            claimed("db"), mounts=[{"name": "d", "subPath": sub_path}],
            securityContext={"fsGroup": 77})))
    assert Path(node.path("file")).read_text() == "setting"
    assert (top / "app.conf").stat().st_gid == 77
    assert Path(node.path("folder")).samefile(top / "a/b")
    node.release("file")
    assert (top / "app.conf").read_text() == "setting"


@pytest.mark.parametrize("env", [[], [{"name": "WHO", "value": ""}]])
def test_a_sub_path_without_a_value_refuses_only_the_acquire_that_needs_it(node, driver, env):
    def pod(volume):
        spec = pod_spec(volume, mounts=[{"name": "d", "subPathExpr": "logs/$(WHO)"}])
        spec["containers"][0]["env"] = env
        return thing("Pod", "p", **spec)
    node.create("db")
    assert "no value to a variable" in refusal(node, "acquire", pod(claimed("db")))
    for command in "apply", "delete":
        assert run(node, command, pod(claimed("db"))) == ["skipped"]
    acquire(node, pod(claimed("db")), thing("Pod", "q", **pod_spec()), name=["q"])
    acquire(node, pod({"name": "d", "emptyDir": {}}))


def test_mounts_with_different_sub_paths_get_the_root_and_are_named(node, driver):
    node.create("db", accessMode="ReadWriteOnce")
    node.acquire("top", "db")
    mounts = [{"name": "d", "subPath": each} for each in ("mysql", "html", "mysql")]
    result = node.cli("acquire", "-f", "-",
                      input=text([thing("Pod", "p", **pod_spec(claimed("db"), mounts=mounts))]))
    assert "add each mount's own to it: mysql, html\n" in result.stderr
    assert Path(node.path("p")).samefile(node.path("top"))


def test_an_attributes_class_creates_and_modifies(node, driver):
    def attributes(name, iops):
        return {"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttributesClass",
                "metadata": {"name": name}, "driverName": "strict", "parameters": {"iops": iops}}

    def claim(name):
        return thing("PersistentVolumeClaim", "db", volumeAttributesClassName=name, **CLAIM_SPEC)

    assert "no attributes class slow" in refusal(node, "apply", CLASS, claim("slow"))
    run(node, "apply", CLASS, claim("slow"), attributes("slow", "100"), attributes("fast", "900"))
    assert driver.wait_for(CREATE).request.mutable_parameters["iops"] == "100"
    assert run(node, "apply", claim("slow")) == ["unchanged"]
    assert run(node, "apply", claim("fast")) == ["modified"]
    assert driver.wait_for("ControllerModifyVolume").request.mutable_parameters["iops"] == "900"
    assert run(node, "apply", claim("fast")) == ["unchanged"]
    assert run(node, "delete", claim("fast"), attributes("fast", "900")) == ["deleted"] * 2


def test_an_existing_snapshot_is_registered_and_restored(node, driver):
    node.create("db")
    handle = node.json("snapshot", "create", "db", "own")["handle"]
    content = thing("VolumeSnapshotContent", "content", SNAPSHOTS, driver="strict",
                    deletionPolicy="Delete", source={"snapshotHandle": handle},
                    volumeSnapshotRef={"name": "old"})
    snapshot = thing("VolumeSnapshot", "old", SNAPSHOTS,
                     source={"volumeSnapshotContentName": "content"})
    assert "no VolumeSnapshotContent" in refusal(node, "apply", snapshot)
    assert "already snapshot default/own" in refusal(node, "apply", content)
    node.cli("snapshot", "deregister", "own")

    claim = thing("PersistentVolumeClaim", "copy", **CLAIM_SPEC,
                  dataSource={"kind": "VolumeSnapshot", "name": "old"})
    run(node, "apply", claim, snapshot, content, CLASS)
    assert driver.calls(CREATE)[-1].request.volume_content_source.snapshot.snapshot_id == handle
    node.restart()
    assert run(node, "apply", snapshot, content) == ["unchanged", "bound"]
    assert run(node, "delete", snapshot, content) == ["skipped", "deregistered"]
    assert driver.count("DeleteSnapshot") == 0

    run(node, "apply", content)
    node.cli("snapshot", "delete", "old")
    assert driver.wait_for("DeleteSnapshot").request.snapshot_id == handle


NOMAD = """
type = "csi"
plugin_id = "strict"
capability {
  access_mode = "single-node-writer"
  attachment_mode = "file-system"
}
"""


def test_nomads_indexes_sizes_and_inner_quotes(node, driver):
    node.cli("apply", "-f", "-", input='id = "db[0]"\ncapacity_min = "100m"\n'
             'capacity_max = "1,024MiB"\nparameters { tag = "${env["A"]}" }' + NOMAD)
    request = driver.wait_for(CREATE).request
    assert names(node) == ["db-0"]
    assert request.capacity_range.required_bytes == 10 ** 8
    assert request.capacity_range.limit_bytes == 1 << 30
    assert request.parameters["tag"] == '${env["A"]}'


def test_a_nomad_volume_with_only_a_context_is_registered_under_its_id(node, driver):
    driver.backend.add_volume("media")
    node.cli("apply", "-f", "-", input='id = "media"\ncontext { share = "/media" }' + NOMAD)
    assert (node.volume("media")["handle"], driver.count(CREATE)) == ("media", 0)
