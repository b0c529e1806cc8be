"""What an engine is told while berth does not yet know, or no longer has, its volume."""

import contextlib
import os

import pytest

from support.engines import PLUGIN_SOCKET, Podman, Protocol
from support.wait import wait_until

pytest_plugins = ["support.etcd"]

docker = Protocol()


def test_mount_waits_for_a_catalog_that_has_not_been_read_yet(cluster):
    link = cluster.link()
    node = cluster.host("--volume-plugin-socket", PLUGIN_SOCKET, link=link)
    node.create("db")
    node.stop()
    link.cut()
    node.start()
    with contextlib.closing(docker.send("Mount", Name="db", ID="a")) as connection:
        docker("Capabilities")
        link.mend()
        assert connection.getresponse().status == 200


@pytest.mark.node("--volume-plugin-socket", PLUGIN_SOCKET)
def test_create_does_not_pass_off_a_volume_that_is_being_deleted(node, driver):
    node.create("db")
    deletion = driver.hold("DeleteVolume")
    node.begin_delete("db")
    assert "being deleted" in docker.fails("Create", Name="db")
    deletion.release()


def test_dockers_own_volumes_do_not_wait_for_a_catalog_that_cannot_be_read(cluster):
    link = cluster.link()
    node = cluster.host("--volume-plugin-socket", PLUGIN_SOCKET, link=link)
    node.create("db")
    node.stop()
    link.cut()
    node.start()
    assert "no volume" in docker.fails("Get", Name="dockers-own")
    assert docker("Get", Name="db")["Volume"]["Name"] == "db"
    assert [volume["Name"] for volume in docker("List")["Volumes"]] == ["db"]
    link.mend()


def test_a_volume_is_not_reported_as_made_while_a_crash_would_lose_its_name(cluster):
    link = cluster.link()
    node = cluster.host("--volume-plugin-socket", PLUGIN_SOCKET, link=link)
    memory, stuck = node.root / "engines.json", node.root / ".engines.json.new"
    wait_until(lambda: memory.exists() and "volumes" in memory.read_text(), "the first note")
    # The next write waits for a reader, and then fails.
    os.mkfifo(stuck)
    node.begin_create("db")
    wait_until(lambda: node.volume("db")["state"] == "ready", "the volume")
    again = node.cli("volume", "create", "db", "--plugin", "strict", "--timeout", "500ms",
                     status=None)
    stuck.read_bytes()
    assert "container engines" in again.stderr

    wait_until(lambda: '"db"' in memory.read_text(), "the write to be repeated")
    node.crash()
    link.cut()
    node.start()
    assert docker("Get", Name="db")["Volume"]["Name"] == "db"
    link.mend()


def test_podman_meets_a_volume_that_another_host_makes(lab, cluster):
    cluster.host("--volume-plugin-socket", PLUGIN_SOCKET)
    other = cluster.host()
    podman = Podman(lab)
    podman("volume", "create", "--driver", "berth", "-o", "plugin=strict", "first")
    other.create("db")
    wait_until(lambda: "db" in podman("volume", "ls", "--quiet").stdout.split(), "Podman to know")
