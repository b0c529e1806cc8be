"""A schedule that several hosts share."""

from datetime import datetime, timezone

import pytest

from support.etcd import wait_leader, wait_state, wait_volume
from support.schedules import Repository, create, shell, show, snapshots, wait_ok
from support.wait import wait_until

pytest_plugins = ["support.etcd"]


def test_each_volume_is_run_once_and_on_its_own_host(cluster):
    first = wait_leader(cluster.host())
    second, third = cluster.host(), cluster.host(ttl="2s")
    first.create("shared", labels={"backup": "yes"})
    for node in second, third:
        node.cli("volume", "create", f"on-{node.name}", "--label", "backup=yes")
    second.acquire("w", "shared")
    create(first, "--selector", "backup=yes", keep=9)
    copies = first.json("schedule", "run", "s")["copies"]
    assert {each["volume"]: each["node"] for each in copies} == {
        "on-n2": "n2", "on-n3": "n3", "shared": "n2"}
    assert len(snapshots(first)) == 3
    assert sum(node.driver.count("CreateSnapshot") for node in (first, second, third)) == 1

    third.crash()
    wait_state(first, third, "lost")
    assert "volume on-n3 needs node n3, which is not up" in first.fails("schedule", "run", "s")
    assert len(snapshots(first)) == 5
    third.start()


@pytest.mark.long
def test_timed_runs_do_not_double_and_outlive_their_host(cluster):
    first = wait_leader(cluster.host(ttl="2s"))
    others = [cluster.host(), cluster.host()]
    first.create("db")
    wait_volume("db", *others)
    create(others[0], "--volume", "db", every="1s", keep=100)
    wait_until(lambda: len(snapshots(others[0])) >= 3, "three runs")
    cut = first.driver.hold("CreateSnapshot")
    cut.wait()
    first.crash()
    cut.discard()
    before = set(snapshots(others[0]))
    wait_until(lambda: show(others[0])["copies"][0]["snapshot"] not in before, "a successor")
    created = datetime.fromisoformat(show(others[0])["createdAt"])
    others[0].cli("schedule", "delete", "s")

    # A retry may fall between two times, and there has been one.
    seconds = (datetime.now(timezone.utc) - created).total_seconds()
    assert sum(each["ready"] for each in others[0].api.get("snapshots")) <= seconds + 1
    first.start()


def test_host_runs_only_the_commands_that_it_was_given(cluster, tmp_path):
    first, second = cluster.host(), cluster.host()
    repository = Repository(cluster.lab).give_to(first)
    second.cli("volume", "create", "db")
    shell(second, "db", "echo kept >file")
    flags = ["--volume", "db", "--restic", "offsite", "--before", f"touch {tmp_path}/ran"]
    create(first, *flags)
    assert "node n2 runs only commands that were given to it" in first.fails("schedule", "run", "s")
    assert first.wait_unsettled("runs only commands")["stalled"]
    assert not (tmp_path / "ran").exists()

    create(second, *flags)
    first.cli("schedule", "run", "s")
    wait_ok(first)
    assert (tmp_path / "ran").exists() and len(repository.ids()) == 1
    assert first.json("restic", "list", "offsite")[0]["node"] == "n2"
    first.cli("volume", "create", "twin", "--from-restic", "offsite")
    assert shell(first, "twin", "cat file") == "kept\n"
