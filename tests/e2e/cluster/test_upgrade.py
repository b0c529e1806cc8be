"""A cluster is upgraded one host at a time, from the daemon of the last release."""

import json
import re

import pytest

from support.etcd import Etcd, show, wait_leader, wait_state, wait_volume
from support.lab import PROGRAMS, REPOSITORY
from support.steps import DOWN
from support.wait import wait_until

LAST_RELEASE = REPOSITORY / "build/last-release/programs"
pytestmark = pytest.mark.skipif(
    not (LAST_RELEASE / "berthd").exists(),
    reason="needs the last release, which scripts/build-last-release builds from git's history")


@pytest.fixture
def etcd(lab):
    return Etcd(lab, 1)


def old_host(lab, etcd):
    """Without a key, so that the test can read the records."""
    node = lab.node(programs=LAST_RELEASE, flags=["--etcd", etcd.urls, "--node-ttl", "1m"])
    wait_state(node, node, "up")
    node.driver = lab.driver(node)
    return node


def upgrade(node):
    node.stop()
    node.programs = PROGRAMS
    wait_state(node.start(), node, "up")


def formats(etcd):
    return {json.loads(value)["version"] for key, value in etcd.contents().items()
            if not key.endswith("/latest")}


def use_everything(node, peer, tag):
    node.cli("class", "create", tag, "--plugin", "strict")
    node.create(tag, size="16Mi")
    node.cli("snapshot", "create", tag, tag)
    node.cli("volume", "create", f"{tag}-copy", "--from-snapshot", tag)
    node.cli("volume", "create", f"{tag}-clone", "--from-volume", tag)
    node.cli("volume", "expand", tag, "--size", "32Mi")
    peer.acquire(tag, tag, f"{tag}-copy")
    peer.release(tag)
    node.cli("volume", "delete", f"{tag}-clone")


def test_nothing_of_the_new_format_is_written_until_every_host_reads_it(lab, etcd):
    first, second = wait_leader(old_host(lab, etcd)), old_host(lab, etcd)
    first.create("db")
    first.acquire("w", "db")

    upgrade(first)
    first.wait_ready("w")
    wait_leader(second)
    use_everything(first, second, "old-leader")
    second.restart()
    wait_leader(first)
    use_everything(second, first, "old-client")
    use_everything(first, second, "new-leader")
    assert formats(etcd) == {1}
    made = [call for node in (first, second)
            for call in node.driver.calls("CreateVolume", "CreateSnapshot")]
    assert {call.request.name.split("-")[0] for call in made} == {"berth"}
    assert not re.search("newer release|is damaged", second.log)
    assert [show(first, node)["readsFormat"] for node in (first, second)] == [2, 1]

    upgrade(second)
    wait_until(lambda: 2 in formats(etcd), "the format to be raised")
    use_everything(second, first, "upgraded")
    assert first.workload("w")["state"] == "ready"
    assert not first.driver.calls(*DOWN, volume_id=first.volume("db")["handle"])


def test_a_lost_host_holds_the_format_until_it_is_removed_and_then_cannot_return(lab, etcd):
    first, second = old_host(lab, etcd), old_host(lab, etcd)
    second.stop()
    upgrade(first)
    first.create("db")
    first.wait_settled()
    assert formats(etcd) == {1}
    first.cli("node", "remove", "n2")
    wait_until(lambda: 2 in formats(etcd), "the format to be raised")

    second.start().wait_unsettled("newer release")
    assert show(first, second) == {}
    second.abandon()


def test_a_detach_that_is_owed_is_made_by_a_leader_of_the_last_release(lab, etcd):
    leader, worker = wait_leader(old_host(lab, etcd)), old_host(lab, etcd)
    upgrade(worker)
    leader.create("db")
    worker.acquire("w", "db")
    failure = leader.driver.fail("ControllerUnpublishVolume", times=float("inf"))
    worker.cli("release", "w", "--force")
    worker.wait_unsettled("forced release")
    failure.release()
    leader.retry_until(lambda: not leader.driver.leftovers())
    worker.wait_settled()
    assert formats(etcd) == {1}


def test_a_catalog_moves_into_a_cluster_that_is_still_on_the_old_format(lab, etcd):
    old = old_host(lab, etcd)
    lone = lab.node()
    lab.driver(lone)
    lone.create("db")
    lone.cli("volume", "create", "copy", "--from-volume", "db")
    lone.stop()
    lone.flags = ["--etcd", etcd.urls]
    lone.launch("--move-catalog").wait()
    wait_state(lone.start(), lone, "up")
    wait_volume("copy", old, lone)
    assert formats(etcd) == {1}


def test_the_last_release_refuses_a_store_that_this_one_has_written(lab):
    node = lab.node(programs=LAST_RELEASE)
    driver = lab.driver(node)
    node.create("db")
    node.acquire("w", "db")
    node.programs = PROGRAMS
    assert "db" in node.cli("volume", "list").stdout, "the new command must work before the restart"
    node.stop()
    node.start().wait_ready("w")
    assert not driver.calls(*DOWN)
    node.release("w")
    node.stop()
    node.programs = LAST_RELEASE
    assert "newer release" in node.launch().wait(1).stderr
    node.programs = PROGRAMS


def test_the_built_in_driver_of_the_last_release_is_replaced_under_its_volumes(lab):
    node = lab.node(programs=LAST_RELEASE)
    node.create("db", "local")
    node.acquire("w", "db")
    [old] = node.helpers("berth-csi-local")
    node.stop()
    node.programs = PROGRAMS
    node.start()
    wait_until(lambda: {each.pid for each in node.helpers("berth-csi-local")} - {old.pid})
    node.wait_ready("w")
    node.wait_settled()
    assert old.pid not in [each.pid for each in node.helpers()]


def test_persistent_volumes_bind_beside_the_last_release_and_get_their_claims_later(lab, etcd):
    def apply(node, kind, name, spec):
        text = json.dumps({"apiVersion": "v1", "kind": kind, "metadata": {"name": name},
                           "spec": spec})
        return node.json("apply", "-f", "-", input=text)["objects"][0]["result"]

    def sides(node):
        return {each["name"]: each["persistentVolume"]
                for each in node.api.get("/v1/persistent-volumes")}

    first, second = wait_leader(old_host(lab, etcd)), old_host(lab, etcd)
    for handle in "disk", "other":
        first.driver.backend.add_volume(handle)
    first.create("pv", handle="disk", persistentVolume={"name": "pv", "bound": False})
    first.create("odd", handle="other", persistentVolume={"name": 7, "mine": {}})

    upgrade(second)
    assert apply(second, "PersistentVolumeClaim", "db", {"volumeName": "pv"}) == "bound"
    assert sides(first) == sides(second) == {"db": {"name": "pv", "bound": True},
                                             "odd": {"name": 7, "mine": {}}}
    assert formats(etcd) == {1}

    upgrade(first)
    wait_until(lambda: 2 in formats(etcd), "the format to be raised")
    assert apply(second, "PersistentVolumeClaim", "db", {"volumeName": "pv"}) == "unchanged"
    assert sides(first)["db"]["claim"] == {"volumeName": "pv"}


def test_a_creation_that_the_last_release_began_keeps_its_name(lab):
    node = lab.node(programs=LAST_RELEASE)
    driver = lab.driver(node)
    driver.drop_reply("CreateVolume")
    node.begin_create("db")
    driver.wait_for("CreateVolume")
    node.crash()
    node.programs = PROGRAMS
    node.start()
    uid = node.create("db")["uid"]
    assert [call.request.name for call in driver.calls("CreateVolume")] == [f"berth-{uid}"] * 2


def test_a_read_only_source_is_said_in_the_old_way_beside_an_old_host(lab, etcd):
    node, old = wait_leader(old_host(lab, etcd)), old_host(lab, etcd)
    upgrade(node)
    node.driver.backend.add_volume("h")
    file = json.dumps({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "v"},
                       "spec": {"csi": {"driver": "strict", "volumeHandle": "h",
                                        "readOnly": True}}})
    node.cli("apply", "-f", "-", input=file)
    node.acquire("w", "v:ro")
    assert old.volume("v")["accessMode"] == "single-node-reader-only"
    upgrade(old)
    wait_until(lambda: 2 in formats(etcd), "the format to be raised")
    assert "unchanged" in node.cli("apply", "-f", "-", input=file).stdout
