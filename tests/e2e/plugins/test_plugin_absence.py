"""Work for a plugin that is being replaced, or is not healthy, waits or is tried."""

import os
import signal

import pytest

from support import server
from support.fuse import FuseVolume
from support.plugins import BOTH_HALVES, cycle, entries, health, is_alive, pids, wait_health
from support.script import ALWAYS
from support.steps import CREATE, DETACH, STAGE, UNPUBLISH, UNSTAGE
from support.wait import wait_until

NEITHER_HALF = dict.fromkeys(BOTH_HALVES, False)


@pytest.mark.parametrize("crash", [False, True])
def test_a_snapshot_waits_while_its_plugin_is_replaced(lab, node, tmp_path, crash):
    driver, gate = lab.driver(node, add=False), tmp_path / "gate"
    node.cli("plugin", "run", "strict", "--", *driver.command())
    node.create("db")
    os.mkfifo(gate)
    node.api.put("/v1/plugins/strict?wait=false", {"processes": [{
        "update": "stop-first",
        "command": ["sh", "-c", f'read _ <{gate}; exec "$@"', "sh", *driver.command()]}]})
    node.wait_unsettled("it to answer on $(CSI_ENDPOINT)")
    if crash:
        node.crash()
        node.start()

    snapshot = node.cli_in_background("snapshot", "create", "db", "s")
    wait_until(lambda: not snapshot.running or node.api.find("snapshots/s"))
    gate.write_text("\n")
    snapshot.wait()
    wait_until(lambda: len(entries(node)["csi-node"]["instances"]) == 1)


def test_the_user_is_not_told_to_start_a_driver_that_berth_is_starting(lab, node, tmp_path):
    driver, slow = lab.driver(node, add=False), tmp_path / "slow"
    node.cli("plugin", "run", "strict", "--", "sh", "-c",
             f'while [ -e {slow} ]; do sleep 0.1; done; exec "$@"', "sh", *driver.command())
    slow.touch()
    os.kill(pids(node)[0], signal.SIGKILL)
    assert node.wait_unsettled("it to answer (")["hint"] == "see `berth plugin logs strict`"
    slow.unlink()
    wait_health(node, BOTH_HALVES)


def test_a_fuse_mount_made_during_an_upgrade_keeps_the_old_process(lab, node):
    driver, successor = lab.driver(node, add=False), lab.driver(node, add=False)
    node.cli("plugin", "run", "strict", "--", *driver.command())
    [old] = pids(node)
    node.create("db")
    FuseVolume(lab, driver.volume("db"))
    successor.ready = False
    upgrade = node.cli_in_background("plugin", "run", "strict", "--", *successor.command())
    successor.wait_for("Probe")
    node.acquire("w", "db")
    successor.ready = True

    node.wait_unsettled("FUSE mounts that the old process may serve")
    assert is_alive(old)
    node.release("w")
    upgrade.wait()
    assert not is_alive(old) and successor.count(UNPUBLISH) == 1


@pytest.mark.parametrize("answer", ["not ready", "error"])
def test_while_probe_fails_a_release_is_done_and_an_acquire_waits(node, driver, answer):
    node.create("db")
    node.acquire("w", "db")
    node.stop()
    if answer == "error":
        driver.fail("Probe", "FAILED_PRECONDITION", times=ALWAYS)
    else:
        driver.ready = False
    node.start()
    driver.forget_calls()

    node.cli("release", "w", "--timeout", "20s")
    node.wait_free("db")
    assert driver.steps()[-3:] == [UNPUBLISH, UNSTAGE, DETACH] and health(node) == NEITHER_HALF

    node.acquire_in_background("db")
    node.wait_unsettled("is not healthy")
    assert driver.count(STAGE) == 0
    driver.prepare_to_finish()
    node.wait_ready("w")


def test_a_discovered_driver_whose_probe_fails_is_registered_and_waited_for(lab, node):
    driver = lab.driver(node, add=False)
    driver.ready = False
    assert driver.announce().verdict().plugin_registered
    creation = node.cli_in_background("volume", "create", "db", "--plugin", "strict")
    node.wait_unsettled("is not healthy")
    assert driver.count(CREATE) == 0
    driver.ready = True
    creation.wait()


def test_a_driver_without_probe_is_healthy(lab, node):
    driver = lab.driver(node, add=False)
    driver.fail("Probe", "UNIMPLEMENTED", times=ALWAYS)
    driver.add("--timeout", "10s")
    assert health(node) == BOTH_HALVES
    cycle(node)


def test_node_get_info_gets_the_call_timeout(lab, node):
    driver = lab.driver(node, add=False)
    driver.hold("NodeGetInfo")
    assert "NodeGetInfo: DEADLINE_EXCEEDED" in node.fails(
        "plugin", "add", "strict", "--socket", driver.socket, "--set", "callTimeout=300ms",
        "--timeout", "9s")


def test_a_driver_that_renews_its_connections_stays_healthy(lab, node, monkeypatch):
    monkeypatch.setattr(server, "OPTIONS", [*server.OPTIONS, ("grpc.max_connection_age_ms", 200)])
    driver = lab.driver(node)
    for _ in range(3):
        held = driver.delay(CREATE, 0.4)
        cycle(node)
        assert held.calls
    wait_health(node, BOTH_HALVES)
    assert "unhealthy" not in [event["reason"] for event in node.events()]
