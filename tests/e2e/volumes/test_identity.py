"""A name is not an identity: what is destroyed, or called unchanged, has been compared in full."""

import json

import pytest

from support.steps import DELETE, STAGE
from test_manifests import claim_of, manifest, names, results

REGISTER = ("volume", "register", "db", "--plugin", "strict", "--handle", "disk")
FIRST = {"plugin": "strict", "size": "8Mi", "maxSize": "9Mi", "fsType": "xfs",
         "mountOptions": ["noatime"], "parameters": {"a": "1"}}
OTHER_VALUES = {
    "plugin": "local", "class": "fast", "size": "4Mi", "maxSize": "10Mi",
    "accessMode": "ReadWriteMany", "fsType": "ext4", "mountOptions": ["sync"], "owner": "7",
    "group": "7", "mode": "0700", "subPath": "data", "fsGroup": "7", "parameters": {"a": "2"},
    "mutableParameters": {"iops": "1"}, "secrets": {"default": "key"},
    "requisiteTopology": [{"zone": "b"}], "preferredTopology": [{"zone": "b"}],
    "fromSnapshot": "monday", "fromVolume": "other", "reclaimPolicy": "retain",
    "persistentVolume": {"name": "pv"}}


def nomad(**keys):
    return json.dumps({"id": "db", "type": "csi", "plugin_id": "strict", "capability": {
        "access_mode": "single-node-writer", "attachment_mode": "file-system"}, **keys})


def sized(size, **spec):
    return claim_of("db", resources={"requests": {"storage": size}}, **spec)


def refused(node, text):
    """Both commands must refuse the file, for the same reason, which this returns."""
    [message] = {node.fails(command, "-f", "-", input=text) for command in ("apply", "delete")}
    return message


def test_creating_again_with_any_other_field_is_a_conflict(node, driver):
    node.create("db", **FIRST)
    before = node.volume("db")
    for field, value in OTHER_VALUES.items():
        assert node.api.request("PUT", "volumes/db", {**FIRST, field: value}).status == 409, field
    assert node.api.request("PUT", "volumes/db", {**FIRST, "reclaimPolicy": "delete"}).status == 200
    assert node.volume("db") == before


def test_registering_again_with_any_other_field_is_a_change_or_a_conflict(node, driver):
    driver.backend.add_volume("disk")
    node.api.put("secrets/key", {"data": {"k": "v"}})
    for field, value in OTHER_VALUES.items():
        node.create("db", handle="disk", **FIRST)
        first = node.volume("db")
        reply = node.api.request("PUT", "volumes/db", {"handle": "disk", **FIRST, field: value})
        assert reply.status == 201 or (reply.status >= 400 and node.volume("db") == first), field
        node.cli("volume", "deregister", "db")


def test_command_leaves_the_settings_that_it_omits(node, driver):
    driver.backend.add_volume("disk")
    node.cli(*REGISTER, "--fs-type", "xfs", "--mount-option", "noatime", "--owner", "7")
    assert "unchanged" in node.cli(*REGISTER).stdout
    assert node.json(*REGISTER, "--group", "8").items() >= {
        "fsType": "xfs", "mountOptions": ["noatime"], "owner": "7", "group": "8"}.items()

    create = ("class", "create", "keep", "--plugin", "strict")
    node.cli(*create, "--retain", "--param", "tier=slow")
    assert node.json(*create, "--param", "tier=fast").items() >= {
        "reclaimPolicy": "retain", "parameters": {"tier": "fast"}}.items()


@pytest.mark.driver(topology={"zone": "a"})
def test_registered_volume_loses_what_its_file_no_longer_says(node, driver):
    driver.backend.add_volume("disk")
    results(node, "apply", nomad(
        external_id="disk", context={"dir": "old"}, secrets={"key": "old"}, parameters={"a": "1"},
        mount_options={"fs_type": "xfs", "mount_flags": ["noatime"]},
        topology_request={"required": {"topology": {"segments": {"zone": "b"}}}}))
    assert results(node, "apply", nomad(external_id="disk")) == {"db": "applied"}
    assert results(node, "apply", nomad(external_id="disk")) == {"db": "unchanged"}
    node.acquire("w", "db")
    request = driver.calls(STAGE)[0].request
    mount = request.volume_capability.mount
    assert not any([request.volume_context, request.secrets, mount.fs_type, mount.mount_flags,
                    node.volume("db")["parameters"]])


def test_created_volume_is_not_that_of_a_file_that_says_less(node, driver):
    said = {"secrets": {"key": "old"}, "capacity_min": "8Mi", "parameters": {"a": "1"}}
    results(node, "apply", nomad(**said))
    for key, field in [("secrets", "secrets"), ("capacity_min", "size"), ("parameters",) * 2]:
        assert field in refused(node, nomad(**{k: v for k, v in said.items() if k != key}))
    assert results(node, "delete", nomad(**said))["db"] == "deleted"


def test_plugin_loses_the_settings_that_its_file_no_longer_says(node, driver):
    def plugin(**settings):
        return manifest("Plugin", "strict", "berth/v1", spec={"settings": settings})

    def settings():
        return node.json("plugin", "inspect", "strict")["settings"]
    defaults = settings()
    results(node, "apply", plugin(maxControllerCalls=2, hostLocal=True))
    assert "hostLocal" in node.cli("apply", "-f", "-", input=plugin(maxControllerCalls=2)).stderr
    assert settings() == {**defaults, "maxControllerCalls": 2}
    assert results(node, "delete", plugin(maxControllerCalls=2)) == {"strict": "reset"}
    assert settings() == defaults and node.create("db")


def test_delete_refuses_every_claim_that_apply_refuses(node, driver):
    node.cli("class", "create", "usual", "--plugin", "strict", "--default")
    node.cli("volume", "create", "db", "--size", "8Mi")
    for text, field in [(sized("4Mi"), "size"), (claim_of("db"), "size"),
                        (sized("8Mi", accessModes=["ReadWriteMany"]), "accessMode"),
                        (sized("8Mi", volumeMode="Block"), "block")]:
        assert field in refused(node, text)
    assert "size" in node.fails("delete", "-f", "-", input=sized("16Mi"))

    node.cli("volume", "expand", "db", "--size", "32Mi")
    node.cli("class", "create", "newer", "--plugin", "strict", "--default")
    assert results(node, "apply", sized("8Mi")) == {"db": "unchanged"}
    assert results(node, "delete", sized("8Mi")) == {"db": "deleted"}

    node.cli("volume", "create", "db", "--size", "8Mi", "--param", "tier=fast")
    assert "parameters" in refused(node, sized("8Mi"))
    assert driver.count(DELETE) == 1


def test_claim_is_not_met_by_a_registered_volume_that_does_not_fit(node, driver):
    driver.backend.add_volume("disk")
    node.cli(*REGISTER, "--size", "8Mi")
    assert results(node, "apply", sized("8Mi")) == {"db": "unchanged"}
    for text in sized("16Mi"), sized("8Mi", accessModes=["ReadWriteMany"]):
        assert "registered volume" in node.fails("apply", "-f", "-", input=text)


def test_removal_by_uid_spares_a_successor(node, driver):
    for collection, body in [("volumes", {"plugin": "strict"}), ("snapshots", {"volume": "db"})]:
        path = f"{collection}/db"
        old = node.api.put(path, body)["uid"]
        node.api.delete(f"{path}?uid={old}")
        node.api.put(path, body)
        assert node.api.request("DELETE", f"{path}?uid={old}").status == 409
        assert node.api.request("POST", f"{path}/deregister?uid={old}").status == 409
        assert names(node, collection) == ["db"]


def test_source_that_was_replaced_is_another_source(node, driver):
    commands = [("snapshot", "create", "db", "nightly"),
                ("volume", "create", "restored", "--from-snapshot", "nightly"),
                ("volume", "create", "clone", "--from-volume", "db")]
    node.create("db")
    for command in commands:
        node.cli(*command)
    node.cli("volume", "delete", "db")
    node.create("db")
    assert "earlier volume" in node.fails(*commands[0])
    assert "earlier volume" in node.fails(*commands[2])
    assert "earlier volume" in refused(node, manifest(
        "VolumeSnapshot", "nightly", "snapshot.storage.k8s.io/v1",
        spec={"source": {"persistentVolumeClaimName": "db"}}))

    node.cli("snapshot", "delete", "nightly")
    node.cli(*commands[0])
    assert "earlier snapshot" in node.fails(*commands[1])


def test_another_driver_under_the_plugins_name_gets_no_call(lab, node, driver):
    node.create("db")
    node.create("doomed")
    node.cli("snapshot", "create", "db", "monday")
    stuck = driver.fail(DELETE, "UNAVAILABLE", times=1000)
    node.begin_delete("doomed")
    node.cli("plugin", "remove", "strict")
    other = lab.driver(node, "other", add=False)
    node.cli("plugin", "add", "strict", "--socket", other.socket)

    for command in ["volume delete db", "volume expand db --size 1Gi", "snapshot delete monday",
                    "snapshot create db tuesday", "volume create copy --from-snapshot monday"]:
        assert "belongs to the driver strict" in node.fails(*command.split())
    node.wait_unsettled("is now the driver other")
    assert other.steps() == [] and node.volume("db")["state"] == "ready"

    stuck.release()
    node.cli("plugin", "remove", "strict")
    driver.add()
    node.cli("volume", "delete", "db")
    node.wait_settled()
    assert driver.backend.volumes == {}
