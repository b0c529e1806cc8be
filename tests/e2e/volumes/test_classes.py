"""Storage classes."""

import json

import pytest

from support.steps import CREATE, DELETE, STAGE

KEY = "csi.storage.k8s.io/"


def put_class(node, name, parameters=None, **fields):
    return node.api.request("PUT", f"/v1/storage-classes/{name}",
                            {"plugin": "strict", "parameters": parameters or {}, **fields})


def test_class_gives_a_volume_its_settings_and_secrets(node, driver):
    node.api.put("secrets/db-key", {"data": {"token": "stage"}})
    node.api.put("/v1/namespaces/storage/secrets/admin", {"data": {"token": "admin"}})
    fields = {"mountOptions": ["noatime"], "parameters": {
        "tier": "fast", "copies": "2", f"{KEY}fstype": "xfs",
        f"{KEY}provisioner-secret-name": "admin", f"{KEY}provisioner-secret-namespace": "storage",
        f"{KEY}node-stage-secret-name": "${pvc.name}-key",
        f"{KEY}node-stage-secret-namespace": "${pvc.namespace}"}}
    assert [put_class(node, "fast", **fields).status for _ in range(2)] == [201, 200]
    assert node.json("class", "inspect", "fast")["mountOptions"] == ["noatime"]

    create = ("volume", "create", "db", "--class", "fast", "--param", "copies=3")
    node.cli(*create)
    node.acquire("w", "db")
    created, staged = driver.calls(CREATE)[0].request, driver.calls(STAGE)[0].request
    assert dict(created.parameters) == {"tier": "fast", "copies": "3"}
    assert (created.secrets["token"], staged.secrets["token"]) == ("admin", "stage")
    mount = staged.volume_capability.mount
    assert (mount.fs_type, list(mount.mount_flags)) == ("xfs", ["noatime"])
    assert "does not allow expansion" in node.fails("volume", "expand", "db", "--size", "1Ti")

    node.cli("class", "delete", "fast")
    assert "unchanged" in node.cli(*create).stdout
    assert "parameters" in node.fails(*create, "--param", "tier=slow")
    assert "no storage class" in node.fails("volume", "create", "new", "--class", "fast")


def test_a_claims_annotation_can_name_its_secret(node, driver):
    def claim(annotations):
        return json.dumps({"apiVersion": "v1", "kind": "PersistentVolumeClaim",
                           "metadata": {"name": "db", "annotations": annotations},
                           "spec": {"storageClassName": "teams"}})
    node.api.put("secrets/red-key", {"data": {"token": "red"}})
    put_class(node, "teams", {f"{KEY}secret-name": "${pvc.annotations['example.com/team']}-key"})

    apply = ("apply", "-f", "-")
    assert 'annotation "example.com/team"' in node.fails(*apply, input=claim({}))
    assert "secret-name" in node.fails(*apply, input=claim({"example.com/team": "${pvc.name}"}))
    node.cli(*apply, input=claim({"example.com/team": "red"}))
    assert driver.calls(CREATE)[0].request.secrets["token"] == "red"
    assert "unchanged" in node.cli(*apply, input=claim({"example.com/team": "red"})).stdout


def test_newest_default_class_serves_volumes_that_name_no_plugin(node, driver):
    node.cli("volume", "create", "before")
    for name in ("a", "b", "a"):
        node.cli("class", "create", name, "--plugin", "strict", "--default")
    assert [each["default"] for each in node.json("class", "list")] == [False, True]
    assert node.json("volume", "create", "after")["class"] == "b"
    assert node.json("volume", "create", "before")["plugin"] == "local"
    assert "class" not in node.json("volume", "create", "named", "--plugin", "strict")


def test_retained_volume_is_only_forgotten_unless_forced(node, driver):
    put_class(node, "keep", reclaimPolicy="retain")
    kept, _ = (node.create(name, **{"class": "keep"})["handle"] for name in ("a", "b"))
    assert kept in node.api.delete("volumes/a")["hint"]
    node.cli("volume", "delete", "b", "--force")
    assert driver.count(DELETE) == 1 and list(driver.backend.volumes) == [kept]


def test_driver_with_templates_of_its_own_is_told_each_volumes_name(node, driver):
    put_class(node, "nfs", {"subDir": "${pvc.metadata.name}"})
    for _ in range(2):
        node.create("db", **{"class": "nfs"})
        node.cli("volume", "create", "copy", "--from-volume", "db")
    requests = [call.request for call in driver.calls(CREATE)]
    assert [each.parameters[f"{KEY}pvc/name"] for each in requests] == ["db", "copy"]
    assert all(each.parameters[f"{KEY}pv/name"] == each.name for each in requests)


@pytest.mark.driver(topology={"zone": "a"})
def test_allowed_topologies_are_required_of_the_volume(node, driver):
    put_class(node, "far", allowedTopologies=[{"zone": "b"}])
    assert "allowedTopologies" in node.fails("volume", "create", "db", "--class", "far")
    elsewhere = {"class": "far", "preferredTopology": [{"zone": "b"}],
                 "requisiteTopology": [{"zone": "b"}]}
    assert node.create("db", **elsewhere)["topology"] == [{"zone": "b"}]

    put_class(node, "both", allowedTopologies=[{"zone": "b"}, {"zone": "a"}])
    assert node.create("near", **{"class": "both"})["topology"] == [{"zone": "a"}]
    assert len(driver.calls(CREATE)[-1].request.accessibility_requirements.requisite) == 2


def test_class_that_could_never_work_is_refused(node):
    for parameters, reason in [
            ({f"{KEY}fstyp": "xfs"}, "reserved"),
            ({f"{KEY}secret-name": "${pvc.labels['key']}"}, "cannot fill"),
            ({f"{KEY}secret-name": "${pvc.name"}, "lacks its"),
            ({f"{KEY}secret-name": "../x"}, "secret-name"),
            ({f"{KEY}secret-namespace": "x"}, "without")]:
        assert reason in put_class(node, "bad", parameters).error["message"]
    assert node.json("class", "list") == []


@pytest.mark.parametrize("origin", [("--plugin", "strict"), ("--class", "plain")])
def test_a_volumes_own_reserved_parameters_work_as_those_of_a_class(node, driver, origin):
    put_class(node, "plain", {f"{KEY}fstype": "ext4"})
    node.api.put("secrets/key", {"data": {"token": "stage"}})
    create = ("volume", "create", "db", *origin, "--param", f"{KEY}fstype=xfs",
              "--param", f"{KEY}node-stage-secret-name=key", "--param", "tier=fast")
    assert f"{KEY}fstype" in node.fails(*create, "--fs-type", "btrfs")
    node.cli(*create)
    node.acquire("w", "db")
    staged = driver.calls(STAGE)[0].request
    assert (staged.volume_capability.mount.fs_type, staged.secrets["token"]) == ("xfs", "stage")
    assert dict(driver.calls(CREATE)[0].request.parameters) == {"tier": "fast"}
    assert "unchanged" in node.cli(*create).stdout
