"""The built-in driver's pool knows its volumes' names and settings, for --adopt to bring back."""

import json

import pytest

from support.disks import Disk
from support.needs import need_loop_devices
from support.wait import wait_until


def labels(node):
    return {path.parent.name: json.loads(path.read_text())
            for path in node.root.glob("local/*/*/label.json")}


def lose_store(node):
    node.stop()
    for file in node.root.glob("berth.db*"):
        file.unlink()


def adopt(node):
    node.start("--adopt").wait_settled()


def names(node, kind="volume"):
    return sorted(each["name"] for each in node.json(kind, "list"))


def shell(node, tmp_path, volume, line):
    run = node.cli("run", "-v", f"{volume}:{tmp_path}/m", "--", "sh", "-c",
                   f"cd {tmp_path}/m && {line}")
    wait_until(node.is_tidy)
    return run.stdout


def test_idle_volumes_and_snapshots_come_back_as_they_were(node, tmp_path):
    need_loop_devices()
    node.cli("volume", "create", "db", "--size", "16Mi", "--access", "ReadWriteOncePod",
             "--mount-option", "commit=30", "--owner", "70")
    node.cli("volume", "create", "disk", "--block", "--size", "1Mi")
    node.cli("-n", "team", "volume", "create", "files")
    node.create("kept", "local", reclaimPolicy="retain")
    shell(node, tmp_path, "db", "echo monday >file")
    node.cli("snapshot", "create", "db", "monday")
    node.cli("volume", "expand", "disk", "--size", "2Mi")
    node.wait_settled()
    shown = [("volume", "list"), ("-n", "team", "volume", "list"), ("snapshot", "list")]
    before = [node.json(*command) for command in shown]

    assert not [file for file in node.root.glob("local/volumes/*/*.json")
                if "lastUse" in file.read_text()], "each release would cost a flush"
    lose_store(node)
    adopt(node)
    for expected, found in zip(before, [node.json(*command) for command in shown]):
        for record in expected + found:
            for passing in ("expansion", "lastUse", "space"):
                record.pop(passing, None)
        assert found == expected
    node.cli("volume", "create", "restored", "--from-snapshot", "monday")
    assert shell(node, tmp_path, "restored", "cat file") == "monday\n"
    retained = node.volume("kept")["handle"]
    for name in ["kept", "db", "disk", "restored"]:
        node.cli("volume", "delete", name)
    assert len(list(node.root.glob("local/volumes/*"))) == 2 and retained in labels(node)
    assert not (node.root / "adopting-local").exists()


def test_volume_in_use_gets_its_settings_back_and_keeps_its_user(node):
    node.cli("volume", "create", "db", "--access", "ReadWriteOncePod", "--mount-option", "noexec")
    node.acquire("w", "db")
    before = node.volume("db")
    lose_store(node)
    adopt(node)
    assert node.volume("db") == before
    node.fails("acquire", "rival", "-v", "db", "--timeout", "1s")
    node.release("w")
    node.cli("volume", "delete", "db")


def test_record_that_was_adopted_from_its_mount_is_completed(node):
    node.cli("volume", "create", "db", "--access", "ReadWriteOncePod", "--mount-option", "noexec")
    node.acquire("w", "db")
    before = node.volume("db")
    lose_store(node)
    [label] = node.root.glob("local/volumes/*/label.json")
    label.rename(node.root / "aside")
    adopt(node)
    assert node.claims("db") == {"w": "taken"} and node.volume("db") != before
    assert node.volume("db")["accessMode"] == before["accessMode"]
    node.stop()
    (node.root / "aside").rename(label)
    (node.root / "adopting-local").touch()
    node.start().wait_settled()
    assert node.volume("db") == before


def test_newer_of_two_volumes_gets_the_name(node, tmp_path):
    node.create("db", "local", reclaimPolicy="retain")
    shell(node, tmp_path, "db", "echo old >file")
    old = node.volume("db")["uid"]
    node.cli("volume", "delete", "db")
    node.cli("volume", "create", "db")
    shell(node, tmp_path, "db", "echo new >file")
    lose_store(node)
    adopt(node)
    assert shell(node, tmp_path, "db", "cat file") == "new\n"
    assert shell(node, tmp_path, f"db-{old[:8]}", "cat file") == "old\n"


def test_volumes_of_an_earlier_release_are_labelled_at_the_start(node):
    node.cli("volume", "create", "db")
    node.cli("snapshot", "create", "db", "monday")
    node.stop()
    for label in node.root.glob("local/*/*/label.json"):
        label.unlink()
    node.start()
    wait_until(lambda: sorted(each["name"] for each in labels(node).values()) == ["db", "monday"])


@pytest.mark.parametrize("label", [None, "{", '{"name": "../x"}'])
def test_what_has_no_usable_label_comes_back_under_its_handle(node, tmp_path, label):
    node.cli("volume", "create", "db")
    shell(node, tmp_path, "db", "echo kept >file")
    node.cli("snapshot", "create", "db", "monday")
    volume, snapshot = node.volume("db")["handle"], node.json("snapshot", "list")[0]["handle"]
    lose_store(node)
    for path in node.root.glob("local/*/*/label.json"):
        path.write_text(label) if label else path.unlink()
    adopt(node)
    assert (names(node), names(node, "snapshot")) == ([volume], [snapshot])
    assert "--force" in node.fails("volume", "delete", volume)
    node.cli("volume", "create", "restored", "--from-snapshot", snapshot)
    assert {shell(node, tmp_path, name, "cat file") for name in (volume, "restored")} == {"kept\n"}


def test_no_secret_goes_into_the_pool(node):
    need_loop_devices()
    node.api.put("secrets/login", {"data": {"password": "hunter2"}})
    node.create("disk", "local", block=True, size="1Mi", secrets={"default": "login"})
    node.cli("snapshot", "create", "disk", "s")
    node.cli("volume", "create", "files")
    handle = node.volume("files")["handle"]
    node.create("files", "local", handle=handle, mountOptions=["noexec", "password=hunter2"],
                context={"token": "hunter2"})
    wait_until(lambda: labels(node).get(handle, {}).get("spec", {}).get("mountOptions"))
    wait_until(lambda: len(labels(node)) == 3)
    assert "hunter2" not in str(labels(node)) and "login" not in str(labels(node))


def test_adoption_waits_for_the_pools_disk_also_over_a_restart(lab):
    node, disk = lab.node(start=False), Disk(lab)
    disk.mount(node.root / "local")
    node.start().cli("volume", "create", "db")
    node.shut_down()
    disk.unmount()
    for file in node.root.glob("berth.db*"):
        file.unlink()
    node.start("--adopt").wait_unsettled("bring back")
    node.crash()
    disk.mount(node.root / "local")
    node.start().retry_until(lambda: names(node) == ["db"])
    node.shut_down()
    disk.unmount()


def test_deregistered_volume_stays_away_while_there_is_a_store(node):
    node.cli("volume", "create", "db")
    node.cli("volume", "deregister", "db")
    node.stop()
    adopt(node)
    assert not (node.root / "adopting-local").exists() and names(node) == []


def test_more_volumes_than_one_transaction_takes_come_back(node):
    wanted = sorted(f"v{number}" for number in range(70))
    for name in wanted:
        node.create(name, "local")
    lose_store(node)
    adopt(node)
    assert names(node) == wanted
