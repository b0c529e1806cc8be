"""Volumes and snapshots that belong to a holder."""

import pytest

from support.copies import names
from support.wait import wait_until


def make_chain(node):
    """A volume, its snapshot, a restore of that and a clone of the restore, all held by `w`."""
    node.create("a", holder="w", reclaimPolicy="retain")
    node.api.put("snapshots/s", {"volume": "a", "holder": "w"})
    node.create("b", holder="w", fromSnapshot="s")
    node.create("c", holder="w", fromVolume="b")


@pytest.mark.parametrize("ending", ["release", "death", "death while the daemon is down"])
def test_temporaries_go_with_their_holder_and_copies_go_first(node, driver, ending):
    node.create("lasting")
    process = node.holder()
    node.acquire("w", holder=process)
    make_chain(node)
    order = [node.volume(name)["handle"] for name in "cba"]
    node.restart()
    node.wait_settled()
    assert node.volume("a")["holder"]["workload"] == "w"
    assert names(node, "snapshots") == ["s"]

    if ending == "release":
        node.release("w")
    elif ending == "death":
        process.kill()
    else:
        node.crash()
        process.kill()
        node.start()
    wait_until(lambda: names(node, "volumes") == ["lasting"], "the temporaries to go")
    assert names(node, "snapshots") == []
    calls = driver.calls("DeleteVolume", "DeleteSnapshot")
    assert [call.method for call in calls] == ["DeleteVolume"] * 2 + ["DeleteSnapshot",
                                                                      "DeleteVolume"]
    assert [call.request.volume_id for call in driver.calls("DeleteVolume")] == order


def test_temporary_volume_outlasts_its_holder_while_another_workload_has_it(node, driver):
    node.acquire("w")
    node.create("a", holder="w")
    node.acquire("user", "a")
    node.release("w")
    node.wait_settled()
    assert node.volume("a")["state"] == "ready"
    node.release("user")
    wait_until(lambda: not node.volume("a"), "the volume to go")


def test_new_workload_of_the_same_name_does_not_inherit_temporaries(node, driver):
    node.acquire("w")
    node.create("a", holder="w")
    node.acquire("user", "a")
    node.release("w")
    node.acquire("w")
    node.release("user")
    wait_until(lambda: not node.volume("a"), "the volume to go")


def test_holder_takes_over_nothing_that_exists_and_lends_nothing(node, driver):
    node.acquire("w")
    node.create("db")
    node.api.put("snapshots/kept", {"volume": "db"})
    node.create("a", holder="w")
    for path, body, message in [
            ("volumes/db", {"plugin": "strict", "holder": "w"}, "db already exists"),
            ("snapshots/kept", {"volume": "db", "holder": "w"}, "not temporary"),
            ("volumes/a", {"plugin": "strict"}, "a temporary one of workload w"),
            ("volumes/b", {"plugin": "strict", "holder": "nobody"}, 'no workload "nobody"'),
            ("volumes/b", {"plugin": "strict", "holder": "w", "handle": "h"}, "neither handle")]:
        assert message in str(node.api.request("PUT", path, body).json)
    node.release("w")
    wait_until(lambda: names(node, "volumes") == ["db"], "the temporary volume to go")
    assert names(node, "snapshots") == ["kept"]


def test_deletion_that_the_driver_turns_down_is_shown_and_not_hammered(node, driver):
    node.acquire("w")
    node.create("a", holder="w")
    driver.fail("DeleteVolume", "FAILED_PRECONDITION", "it is in use elsewhere")
    node.release("w")
    node.wait_unsettled("to delete this temporary volume")
    assert driver.count("DeleteVolume") == 1
