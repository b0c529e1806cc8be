"""A volume's way to a workload and back, with a driver that behaves."""

import errno
import itertools
import json

import pytest

from support import kernel
from support.csi import Mode
from support.needs import need_loop_devices
from support.steps import (ATTACH, CREATE, DELETE, DETACH, DOWN, PUBLISH, STAGE, UNPUBLISH, UNSTAGE,
                           UP)
from support.wait import wait_until

SHAPES = {"attach+stage": {}, "attach": {"stage": False}, "stage": {"attach": False},
          "publish-only": {"attach": False, "stage": False}}


@pytest.mark.parametrize("block", [False, True], ids=["filesystem", "block"])
@pytest.mark.parametrize("driver", SHAPES.values(), ids=SHAPES, indirect=True)
def test_data_outlives_its_workload_with_exactly_the_calls_needed(node, driver, block):
    """The driver also insists on the authority localhost, on a staging directory and a target's
    parent that exist, and on a target that does not."""
    if block:
        need_loop_devices()
    node.cli("volume", "create", "db", "--plugin", "strict", *["--block"] * block)

    def use(workload, mode):
        acquired = node.json("acquire", workload, "-v", "db")
        assert (acquired["name"], acquired["state"]) == (workload, "ready")
        assert [(each["name"], each["state"]) for each in acquired["volumes"]] == [
            ("db", "mounted")]
        path = acquired["volumes"][0]["path"]
        return open(path if block else f"{path}/file", mode)

    with use("writer", "w") as file:
        file.write("kept")
    node.cli("release", "writer")
    assert driver.leftovers() == node.leftovers() == []
    with use("reader", "r") as file:
        assert file.read(4) == "kept"
    node.cli("release", "reader")
    node.cli("volume", "delete", "db")

    skipped = [ATTACH, DETACH] * (not driver.attaches) + [STAGE, UNSTAGE] * (not driver.stages)
    cycle = [step for step in UP + DOWN if step not in skipped]
    assert driver.steps() == [CREATE, *cycle, *cycle, DELETE]
    assert driver.backend.volumes == {}


def test_paths_and_records_are_where_a_kubelet_would_put_them(node, driver):
    handle = node.create("db")["handle"]
    uid = node.acquire("w", "db")["uid"]
    request = driver.calls(PUBLISH)[0].request
    assert request.staging_target_path == str(node.staging_path("strict", handle))
    target = node.path("w")
    assert request.target_path == str(target)
    assert target.match(f"{node.root}/pods/{uid}/volumes/kubernetes.io~csi/*/mount")
    record = json.loads((target.parent / "vol_data.json").read_text())
    assert (record["driverName"], record["volumeHandle"]) == ("strict", handle)


def test_read_only_use_cannot_write(node, driver):
    node.create("db")
    node.cli("acquire", "w", "-v", "db:ro")
    assert driver.calls(PUBLISH)[0].request.readonly
    assert [claim["mode"] for claim in node.volume("db")["claims"]] == ["read"]
    with pytest.raises(OSError) as failure:
        (node.path("w") / "file").touch()
    assert failure.value.errno == errno.EROFS


@pytest.mark.driver(without=["PUBLISH_READONLY", "SINGLE_NODE_MULTI_WRITER"])
def test_older_driver_is_asked_only_for_what_it_advertises(node, driver):
    node.create("shared", accessMode="ReadWriteOnce")
    node.create("fixed", accessMode="ReadOnlyMany")
    node.acquire("a", "shared", "fixed:ro")
    node.acquire("b", "shared")
    assert {call.request.volume_capability.access_mode.mode for call in driver.calls(*UP)} == {
        Mode.SINGLE_NODE_WRITER, Mode.MULTI_NODE_READER_ONLY}
    assert not any(call.request.readonly for call in driver.calls(ATTACH))


@pytest.mark.parametrize("access, sent, admitted, queued", [
    ("single-node-writer", 1, ["db"], "db:ro"),
    ("single-node-reader-only", 2, ["db:ro"], "db:ro"),
    ("ReadOnlyMany", 3, ["db:ro", "db:ro"], None),
    ("multi-node-single-writer", 4, ["db:ro", "db", "db:ro"], "db"),
    ("ReadWriteMany", 5, ["db", "db", "db:ro"], None),
    ("ReadWriteOncePod", 6, ["db:ro"], "db"),
    ("ReadWriteOnce", 7, ["db", "db", "db:ro"], None),
])
def test_access_mode_admits_its_share_and_queues_the_next(node, driver, access, sent, admitted,
                                                          queued):
    node.cli("volume", "create", "db", "--plugin", "strict", "--access", access)
    for number, use in enumerate(admitted):
        node.acquire(f"w{number}", use)
    assert {call.request.volume_capability.access_mode.mode for call in driver.calls(*UP)} == {sent}
    assert driver.steps() == [CREATE, ATTACH, STAGE] + [PUBLISH] * len(admitted)
    if queued:
        blocker = f"w{admitted.index('db') if 'db' in admitted else 0}"
        node.acquire("late", queued, wait=False)
        wait_until(lambda: blocker in node.workload("late").get("waitingFor", ""))
        assert "late" not in node.claims("db")
        node.release(blocker)
        node.wait_ready("late")


def test_read_only_mode_never_gives_a_writable_mount(node, driver):
    node.create("db", accessMode="multi-node-reader-only")
    result = node.cli("acquire", "w", "-v", "db", status=None)
    if result.status == 0:
        assert driver.calls(PUBLISH)[0].request.readonly
    else:
        assert "read" in result.stderr and driver.steps() == [CREATE]


def test_sharers_leave_in_any_order_with_one_unstage_and_one_detach(node, driver):
    node.create("db", accessMode="single-node-multi-writer")
    for order in itertools.permutations("abc"):
        driver.forget_calls()
        for name in "abc":
            node.acquire(name, "db")
        for name in order:
            node.release(name)
        assert driver.steps() == [ATTACH, STAGE, *[PUBLISH] * 3, *[UNPUBLISH] * 3, UNSTAGE, DETACH]


def test_live_readers_keep_their_claims_until_one_ends(node, driver):
    node.create("db", accessMode="multi-node-reader-only")
    first, second = node.holder(), node.holder()
    node.acquire("first", "db:ro", holder=first)
    node.acquire("second", "db:ro", holder=second)
    node.cli("retry")
    node.wait_settled()
    assert node.claims("db") == {"first": "taken", "second": "taken"}
    assert driver.calls(*DOWN) == []

    first.kill()
    wait_until(lambda: node.claims("db") == {"second": "taken"})
    node.wait_settled()
    assert [call.method for call in driver.calls(*DOWN)] == [UNPUBLISH]
    assert kernel.is_mounted(node.path("second"))


def test_newcomer_waits_for_a_detach_in_flight(node, driver):
    node.create("db", accessMode="multi-node-multi-writer")
    node.acquire("old", "db")
    detach = driver.hold(DETACH)
    node.release("old", wait=False)
    detach.wait()
    node.acquire("new", "db", wait=False)
    node.wait_waiting("new", DETACH)
    assert driver.count(ATTACH) == 1
    detach.release()
    node.wait_ready("new")
    assert driver.steps() == [CREATE, *UP, *DOWN, *UP]


def test_past_claim_keeps_its_slot_until_it_is_gone(node, driver):
    node.create("db")
    node.acquire("old", "db")
    unpublish = driver.hold(UNPUBLISH)
    node.release("old", wait=False)
    unpublish.wait()
    node.acquire("new", "db", wait=False)
    node.wait_waiting("new", "in use by workload old")
    assert list(node.claims("db")) == ["old"]
    assert node.claims("db")["old"] != "taken"
    unpublish.release()
    node.wait_ready("new")


def test_mount_options_and_filesystem_type_reach_the_driver(node, driver):
    node.cli("volume", "create", "db", "--plugin", "strict", "--fs-type", "xfs",
             "--mount-option", "noatime", "--mount-option", "vers=4.1")
    node.acquire("w", "db")
    for call in driver.calls(STAGE, PUBLISH):
        mount = call.request.volume_capability.mount
        assert (mount.fs_type, list(mount.mount_flags)) == ("xfs", ["noatime", "vers=4.1"])
    assert driver.count(STAGE) == driver.count(PUBLISH) == 1


@pytest.mark.driver(secrets={"user": "admin", "password": "s3cret=pass"})
def test_secret_goes_with_every_call_that_takes_one_and_nowhere_else(node, driver):
    node.cli("secret", "create", "login", "--from-env-file", "-",
             input="user=admin\npassword=s3cret=pass\n")
    node.cli("volume", "create", "db", "--plugin", "strict", "--secret", "login")
    node.acquire("w", "db")
    assert "db" in node.fails("secret", "delete", "login")
    shown = [node.cli(*command.split(), "-o", "json").stdout for command in [
        "secret list", "volume inspect db", "workload inspect w", "status", "events"]]
    node.release("w")
    node.cli("volume", "delete", "db")
    node.cli("secret", "delete", "login")
    assert [call.code for call in driver.calls(CREATE, *UP, *DOWN, DELETE)] == ["OK"] * 8
    assert "s3cret" not in "".join(shown) + node.log


@pytest.mark.driver(topology={"example.com/zone": "a", "example.com/rack": "1"})
def test_volume_is_made_near_the_node_and_refused_when_out_of_reach(node, driver):
    node.create("near")
    wanted = driver.calls(CREATE)[0].request.accessibility_requirements
    assert driver.topology in [dict(each.segments) for each in [*wanted.preferred,
                                                                *wanted.requisite]]
    node.acquire("w", "near")

    far = node.create("far", requisiteTopology=[{"example.com/zone": "b"}])
    assert "example.com/zone" in node.fails("acquire", "x", "-v", "far")
    assert driver.count(ATTACH, volume_id=far["handle"]) == 0
    assert node.workload("x") is None


@pytest.mark.driver(max_volumes=2)
def test_volume_beyond_the_node_limit_waits_for_a_slot(node, driver):
    for name in "abc":
        node.create(name)
    node.acquire("a", "a")
    node.acquire("b", "b")
    node.acquire("c", "c", wait=False)
    node.wait_waiting("c", "a limit of 2 volumes")
    assert driver.count(ATTACH) == 2 and node.workload("c")["state"] == "pending"
    node.release("a")
    node.wait_ready("c")


def test_opposite_orders_never_deadlock(node, driver):
    node.create("a")
    node.create("b")
    node.acquire("blocker", "a", "b")
    orders = {f"w{number}": ["a", "b"] if number % 2 else ["b", "a"] for number in range(6)}
    for name, volumes in orders.items():
        node.acquire(name, *volumes, wait=False)
    node.release("blocker")
    while orders:
        ready = wait_until(lambda: [name for name in orders
                                    if node.workload(name)["state"] == "ready"])
        assert len(ready) == 1
        node.release(ready[0])
        del orders[ready[0]]


def test_waiter_holds_none_of_its_volumes(node, driver):
    node.create("busy")
    node.create("free")
    node.acquire("owner", "busy")
    node.acquire("waiter", "free", "busy", wait=False)
    wait_until(lambda: "owner" in node.workload("waiter").get("waitingFor", ""))
    assert node.claims("free") == {}


def test_what_a_release_removed_does_not_stay_open(lab, node, driver):
    def removed():
        return "(deleted)" in lab.run("ls", "-l", f"/proc/{node.pid}/fd", status=None).stdout

    node.create("db")
    node.acquire("w", "db")
    node.release("w")
    wait_until(lambda: node.is_tidy() and not removed(), "berthd to close the volume's directories")
