"""Mounts that die, hang, vanish, turn up late, or are held open from elsewhere."""

import os

import pytest

from support import kernel
from support.fuse import FuseVolume
from support.needs import need_loop_devices
from support.steps import ATTACH, CREATE, DETACH, DOWN, INVERSE, PUBLISH, STAGE, UNPUBLISH, UP
from support.wait import wait_until

impatient = pytest.mark.node("--call-timeout", "1s")


def is_healthy(node, workload):
    return node.workload(workload)["volumes"][0]["healthy"]


def warnings(node):
    return [event for event in node.events() if event["level"] == "warning"]


def pin(node, path):
    """Starts a process that keeps a copy of the mount in a mount namespace of its own."""
    pinner = node.spawn("unshare", "--mount", "sh", "-c",
                        'exec 3>>"$0/late"; echo pinned; exec sleep infinity', path)
    wait_until(lambda: pinner.stdout)
    return pinner


@impatient
@pytest.mark.parametrize("step", UP)
def test_call_that_completes_after_its_deadline_is_undone_in_order(node, driver, step):
    node.create("db")
    slow = driver.hold(step)
    node.acquire("w", "db", wait=False)
    call = slow.wait()
    node.release("w", wait=False)
    wait_until(call.abandoned.is_set)
    assert driver.wait_for(INVERSE[step]).code == "ABORTED"
    slow.release()
    node.retry_until(lambda: not node.workload("w"))
    done = [call.method for call in driver.calls(*DOWN) if call.code == "OK"]
    assert done == DOWN[DOWN.index(INVERSE[step]):]
    assert driver.leftovers() == []


@impatient
@pytest.mark.parametrize("step", [STAGE, PUBLISH])
def test_mount_that_lands_after_its_inverse_is_undone_too(node, driver, step):
    node.create("db")
    (driver.volume("db").path / "canary").write_text("alive")
    late = driver.land_late(step)
    node.acquire("w", "db", wait=False)
    late.wait()
    node.release("w")
    assert node.leftovers() == []
    late.release()
    wait_until(lambda: not node.leftovers(), "the late mount to be undone")
    assert driver.count(INVERSE[step]) == 2
    assert (driver.volume("db").path / "canary").read_text() == "alive"


@pytest.mark.parametrize("staging_too", [False, True], ids=["target", "target+staging"])
def test_vanished_mount_shows_as_unhealthy_and_is_restored(node, driver, staging_too):
    node.create("db")
    node.acquire("w", "db")
    target = node.path("w")
    (target / "file").write_text("data")
    assert is_healthy(node, "w")
    publish = driver.hold(PUBLISH)
    if staging_too:
        kernel.unmount(driver.calls(STAGE)[0].request.staging_target_path)
    kernel.unmount(target)
    publish.wait()
    assert not is_healthy(node, "w") and warnings(node)
    publish.release()
    wait_until(lambda: is_healthy(node, "w"))
    assert (target / "file").read_text() == "data"
    assert driver.count(DETACH) == 0


def test_nothing_is_published_from_a_staging_mount_that_has_vanished(node, driver):
    node.create("db", accessMode="ReadWriteMany")
    node.acquire("first", "db")
    kernel.unmount(driver.calls(STAGE)[0].request.staging_target_path)
    node.acquire("second", "db")
    assert driver.count(STAGE) == 2
    assert {call.code for call in driver.calls(PUBLISH)} == {"OK"}


@pytest.mark.driver(add=False)
def test_vanished_staging_is_restored_even_if_mounts_are_not_verified(node, driver):
    driver.add("--no-verify-mounts")
    node.create("db", accessMode="ReadWriteMany")
    node.acquire("first", "db")
    kernel.unmount(driver.calls(STAGE)[0].request.staging_target_path)
    node.acquire("second", "db", wait=False)
    node.wait_ready("second")
    assert driver.count(STAGE) == 2


def test_dead_fuse_mount_is_unhealthy_and_its_next_use_is_staged_afresh(lab, node, driver):
    node.create("db")
    fuse = FuseVolume(lab, driver.volume("db"))
    node.acquire("w", "db")
    assert os.listdir(node.path("w")) == []
    fuse.die()
    driver.restart()
    wait_until(lambda: not is_healthy(node, "w"))
    assert warnings(node)

    node.release("w")
    assert driver.steps()[-3:] == DOWN
    driver.forget_calls()
    node.acquire("next", "db")
    assert driver.steps() == UP
    assert os.listdir(node.path("next")) == [] and is_healthy(node, "next")


def test_newcomer_is_never_given_a_dead_mount(lab, node, driver):
    node.create("db", accessMode="ReadWriteMany")
    fuse = FuseVolume(lab, driver.volume("db"))
    node.acquire("first", "db")
    fuse.die()
    wait_until(lambda: not is_healthy(node, "first"))
    node.acquire("second", "db", wait=False)
    node.retry_until(lambda: driver.count(STAGE) > 2 or driver.count(PUBLISH) > 1)
    assert node.workload("second")["state"] == "pending" and driver.calls(*DOWN) == []
    node.release("first")
    node.retry_until(lambda: node.workload("second")["state"] == "ready")
    assert os.listdir(node.path("second")) == []


def test_many_hung_mounts_block_neither_other_work_nor_a_stop_or_a_start(lab, node, driver):
    names = [f"hung{number}" for number in range(12)]
    for name in [*names, "sound"]:
        node.create(name)
    fuses = [FuseVolume(lab, driver.volume(name)) for name in names]
    node.acquire("stuck", *names)
    for fuse in fuses:
        fuse.hang()

    def other_work():
        node.api.post("/v1/retry")
        node.acquire("w", "sound")
        node.release("w")
    other_work()
    node.restart()
    other_work()
    node.crash()
    node.start()
    other_work()
    driver.restart()  # A plugin that comes back has its mounts probed at once.
    wait_until(lambda: not is_healthy(node, "stuck"), "a hung mount to be noticed")
    assert {call.request.volume_id for call in driver.calls(*DOWN)} == {
        node.volume("sound")["handle"]}

    node.release("stuck")
    assert driver.leftovers() == []


def test_pinned_filesystem_is_not_detached_even_by_force(node, driver):
    need_loop_devices()
    node.create("db", parameters={"backing": "ext4"})
    node.acquire("w", "db")
    pinner = pin(node, node.path("w"))
    node.release("w", wait=False)
    node.wait_unsettled("pinned")
    node.cli("release", "w", "--force", "--timeout", "300ms", status=None)
    node.crash()
    node.start().wait_unsettled("pinned")
    assert driver.count(DETACH) == 0 and node.claims("db")
    pinner.kill()
    node.retry_until(lambda: not node.claims("db"))
    assert driver.count(DETACH) == 1


def test_pin_is_found_although_dev_lacks_the_device(node, driver):
    need_loop_devices()
    node.stop()
    node.start(wrapper=["unshare", "--mount", "--propagation=unchanged", "sh", "-ec",
                        "mount --make-rprivate /dev; mount -t tmpfs dev /dev; "
                        'mknod -m 666 /dev/null c 1 3; exec "$@"', "sh"])
    node.create("db", parameters={"backing": "ext4"})
    node.acquire("w", "db")
    pinner = pin(node, node.path("w"))
    node.release("w", wait=False)
    node.wait_unsettled("pinned")
    assert driver.count(DETACH) == 0
    pinner.kill()
    node.retry_until(lambda: not node.claims("db"))
    assert os.listdir(f"/proc/{node.pid}/root/dev") == ["null"]


def test_filesystem_is_not_unmounted_until_its_device_has_been_noted(node, driver):
    need_loop_devices()
    obstacle = node.root / "pins"
    obstacle.touch()
    node.create("db", parameters={"backing": "ext4"})
    node.acquire("w", "db")
    node.release("w", wait=False)
    node.wait_unsettled("pins")
    assert kernel.is_mounted(node.path("w"))
    obstacle.unlink()
    node.retry_until(lambda: not node.claims("db"))


def test_pinned_sized_volume_is_not_handed_on_and_stays_sound(lab, node):
    need_loop_devices()
    node.cli("volume", "create", "db", "--size", "16Mi")
    node.acquire("first", "db")
    [image] = kernel.loop_devices_below(node.root).values()
    pinner = pin(node, node.path("first"))
    node.release("first", wait=False)
    node.wait_unsettled("pinned")
    node.acquire("second", "db", wait=False)
    with open(f"/proc/{pinner.pid}/fd/3", "w") as file:
        file.write("written after the release")
    node.cli("retry")
    node.wait_waiting("first", "pinned")
    node.wait_waiting("second", "in use by workload first")
    assert node.workload("second")["state"] == "pending"
    assert len(kernel.loop_devices_below(node.root)) == 1

    pinner.kill()
    node.retry_until(lambda: node.workload("second")["state"] == "ready")
    assert (node.path("second") / "late").read_text() == "written after the release"
    node.release("second")
    lab.run("e2fsck", "-fn", image)


def test_mount_with_an_open_file_is_never_taken_away_lazily(node, driver):
    node.create("db")
    node.acquire("w", "db")
    target = node.path("w")
    with open(target / "file", "w"):
        node.release("w", wait=False)
        node.wait_unsettled("busy")
        node.cli("release", "w", "--force", "--timeout", "300ms", status=None)
        assert kernel.is_mounted(target)
        assert set(driver.steps()) == {CREATE, ATTACH, STAGE, PUBLISH, UNPUBLISH}
    node.retry_until(lambda: not node.workload("w"))
    driver.allow("still in use")
    driver.backend.lose_mounts(driver.node_id)


def test_release_takes_turns_with_the_call_that_confirms_the_attachment(node, driver):
    node.create("db", accessMode="ReadWriteMany")
    node.acquire("first", "db")
    confirming = driver.hold(ATTACH)
    driver.fail(PUBLISH, times=2)
    node.acquire("second", "db", wait=False)
    node.retry_until(lambda: confirming.calls)
    node.release("first", wait=False)
    node.wait_waiting("first", UNPUBLISH)
    node.api.get("/v1/status")
    assert driver.count(UNPUBLISH) == 0
    confirming.release()
    node.wait_gone("first")
    node.wait_ready("second")
