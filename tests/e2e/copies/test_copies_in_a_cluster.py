"""Copies and switches, when another host leads or uses the volume."""

import tarfile

from support.copies import dump, names, read, wait_only, write
from support.etcd import wait_leader, wait_volume
from support.needs import need_loop_devices

pytest_plugins = ["support.etcd"]


def test_host_dumps_reverts_and_moves_what_another_uses(cluster, tmp_path):
    need_loop_devices()
    leader = wait_leader(cluster.host())
    other = cluster.host(halves=["node"])
    leader.create("db")
    write(leader, "db", "monday")
    leader.cli("snapshot", "create", "db", "s")
    leader.acquire("server", "db")
    (leader.path("server") / "note").write_text("tuesday")

    dump(other, "db", tmp_path / "db.tar")
    with tarfile.open(tmp_path / "db.tar") as tar:
        assert tar.extractfile("./note").read() == b"tuesday"
    assert "server on node n1" in other.fails("volume", "revert", "db", "s", "--timeout", "1s")
    leader.release("server")
    other.cli("volume", "revert", "db", "s")
    assert read(leader, "db") == "monday"

    assert other.json("volume", "move", "db", "--plugin", "local")["host"] == other.name
    assert read(other, "db") == "monday"
    assert "only that node" in leader.fails("volume", "move", "db", "--plugin", "strict")


def test_fencing_a_host_frees_what_it_was_moving_and_deletes_its_temporaries(cluster):
    leader = wait_leader(cluster.host())
    lost = cluster.host(halves=["node"])
    leader.create("db", accessMode="ReadWriteMany")
    write(leader, "db", "monday")
    lost.acquire("w")
    lost.create("scratch", holder="w")
    attach = leader.driver.hold("ControllerPublishVolume", times=2)
    moving = lost.cli_in_background("volume", "move", "db", "--plugin", "strict")
    attach.wait(2)
    leader.acquire("server", "db", wait=False)
    leader.wait_waiting("server", "on node n2 is copying")

    lost.crash()
    moving.kill()
    attach.release()
    leader.cli("node", "fence", lost.name)
    leader.wait_ready("server")
    wait_only(leader, "db")
    assert (leader.path("server") / "note").read_text() == "monday"
    lost.start()
    wait_only(leader, "db")


def test_unfinished_volume_of_a_fenced_host_stays_if_nobody_has_followed_it(cluster):
    """For all that a restarted host knows, the catalog is a backup from before the commit."""
    leader = wait_leader(cluster.host())
    lost = cluster.host(halves=["node"])
    leader.create("db")
    attach = leader.driver.hold("ControllerPublishVolume", times=2)
    moving = lost.cli_in_background("volume", "move", "db", "--plugin", "strict")
    attach.wait(2)
    lost.crash()
    moving.kill()
    attach.release()
    leader.restart()
    leader.cli("node", "fence", lost.name)
    leader.wait_unsettled("cannot tell whether that was finished")
    assert len(names(leader)) == 2
    lost.start()
    wait_only(leader, "db")


def test_host_that_was_shut_down_does_not_return_to_the_replaced_volume(cluster):
    leader = wait_leader(cluster.host())
    away = cluster.host(halves=["node"])
    leader.create("db")
    leader.cli("snapshot", "create", "db", "s")
    wait_volume("db", away)
    away.acquire("server", "db")
    away.cli("shutdown")
    away.stop()
    leader.cli("volume", "revert", "db", "s")
    away.start()
    away.wait_waiting("server", "was reverted or moved")


def test_removing_a_host_lifts_its_reservation(cluster):
    leader = wait_leader(cluster.host())
    gone = cluster.host(halves=["node"])
    leader.create("db")
    leader.cli("snapshot", "create", "db", "s")
    restore = leader.driver.hold("CreateVolume")
    gone.cli_in_background("volume", "revert", "db", "s")
    restore.wait()
    gone.stop()
    leader.acquire("server", "db", wait=False)
    leader.wait_waiting("server", "a revert on node n2")
    leader.cli("node", "remove", gone.name)
    leader.wait_ready("server")
    restore.release()
