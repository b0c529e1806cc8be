"""What berth can tell about storage: usage, condition, capacity, a backend's volumes, exports."""

import pytest

from support.script import ALWAYS
from support.wait import wait_until

STATS, LIST = "NodeGetVolumeStats", "ListVolumes"
DISCOVER = ("volume", "discover", "--plugin", "strict")


def test_usage_and_condition_are_measured_when_asked_for(node, driver):
    node.create("db", size="8Mi")
    node.create("idle")
    node.acquire("w", "db")
    (node.path("w") / "file").write_bytes(bytes(2 << 20))
    assert "usage" not in node.volume("db") and driver.count(STATS) == 0

    db, idle = node.json("volume", "list")
    assert (db["usage"]["usedBytes"], db["usage"]["totalBytes"]) == (2 << 20, 8 << 20)
    assert not db["condition"]["abnormal"] and "usage" not in idle

    driver.volume("db").condition = "one disk failed\x1b[2J"
    driver.volume("idle").condition = "degraded"
    table = node.cli("volume", "list").stdout
    assert "2Mi" in table and "abnormal: one disk failed" in table and "\x1b" not in table
    assert node.json("volume", "inspect", "idle")["condition"] == {
        "abnormal": True, "message": "degraded"}


def test_every_mounted_volume_is_measured_and_a_hung_one_holds_up_no_other(node, driver):
    names = [f"v{number:02}" for number in range(20)]
    handles = [node.create(name)["handle"] for name in names]
    node.acquire("w", *names)
    hung = driver.hold(STATS, volume_id=handles[0])
    driver.fail(STATS, message="cannot tell", volume_id=handles[1])
    node.cli("volume", "list")
    wait_until(lambda: all("usage" in volume for volume in node.api.get("volumes")[1:]))
    first, second, *others = (volume.get("usage", {}) for volume in node.api.get("volumes"))
    assert "totalBytes" not in first and "cannot tell" in second["error"]
    assert all("totalBytes" in usage for usage in others)
    hung.release()


@pytest.mark.driver(page_size=2)
def test_backends_volumes_are_listed_over_pages_and_can_be_registered(node, driver):
    known = node.create("db")["handle"]
    strangers = [driver.backend.add_volume(f"nfs#share/{number}").handle for number in range(4)]
    driver.fail(LIST, "ABORTED", starting_token="4")
    found = node.json(*DISCOVER)
    assert [(each["handle"], each.get("volume")) for each in found] == [
        (known, "default/db"), *((handle, None) for handle in strangers)]
    assert driver.count(LIST, starting_token="") == 2
    node.cli("volume", "register", "old", "--plugin", "strict", "--handle", found[1]["handle"])
    assert "default/old" in node.cli(*DISCOVER).stdout

    driver.lie(LIST, {"next_token": "again"}, times=ALWAYS)
    assert "does not end" in node.fails(*DISCOVER)
    assert "strict" in node.fails("volume", "discover", "--plugin", "stric")


@pytest.mark.driver(topology={"zone": "a"}, without=["LIST_VOLUMES"])
def test_capacity_is_asked_for_a_class_where_this_node_is(node, driver):
    node.cli("class", "create", "fast", "--plugin", "strict", "--param", "tier=fast")
    room = node.json("volume", "capacity", "--class", "fast")
    assert room == {"plugin": "strict", "availableBytes": driver.backend.capacity_bytes}
    request = driver.calls("GetCapacity")[0].request
    assert request.parameters["tier"] == "fast"
    assert request.accessible_topology.segments["zone"] == "a"
    assert "does not offer" in node.fails(*DISCOVER)


@pytest.mark.driver(topology={"zone": "no"}, secrets={"token": "t"})
def test_exported_volume_works_on_another_host(lab, node, driver):
    other = lab.node()
    lab.driver(other, topology={"zone": "no"}, secrets={"token": "t"})
    for each in node, other:
        each.api.put("secrets/key", {"data": {"token": "t"}})
    node.create("db", size="8Mi", fsType="xfs", secrets={"default": "key"},
                accessMode="ReadWriteMany", mountOptions=["noatime", "password=hunter2"])
    awkward = driver.backend.add_volume('a: "b" #\\ \u00e9\U0001f600\n0x1f').handle
    node.create("odd", handle=awkward, secrets={"default": "key"}, context={"1.10": "on", "k": ""})
    (driver.volume("db").path / "file").write_text("travelled")

    for name in ("db", "odd"):
        exported = node.cli("volume", "export", name)
        assert "hunter2" not in exported.stdout
        assert ("mount options" in exported.stderr) == (name == "db")
        other.cli("apply", "-f", "-", input=exported.stdout)
        for field in "plugin handle context capacityBytes accessMode fsType topology".split():
            assert other.volume(name).get(field) == node.volume(name).get(field)
    assert node.volume("db")["mountOptions"] == ["noatime", "password=***"]
    assert other.volume("db")["mountOptions"] == ["noatime"]
    other.acquire("w", "db")
    assert (other.path("w") / "file").read_text() == "travelled"


def test_exported_volume_keeps_its_labels_and_protection(lab, node, driver):
    other = lab.node()
    lab.driver(other)
    labels = {"backup": "nightly", "example.com/tier": "0755", "empty": ""}
    node.create("db", labels=labels, protected=True)
    exported = node.cli("volume", "export", "db").stdout

    other.cli("apply", "-f", "-", input=exported)
    assert other.volume("db")["labels"] == labels
    assert "protected" in other.fails("volume", "deregister", "db")
    assert "unchanged" in other.cli("apply", "-f", "-", input=exported).stdout
    assert "berth/protect: expected true or false" in other.fails(
        "apply", "-f", "-", input=exported.replace('"true"', "surely"))
