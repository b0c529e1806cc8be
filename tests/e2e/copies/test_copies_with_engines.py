"""Containers across a revert, a move and a rename."""

import pytest

from support.engines import PLUGIN_SOCKET, Docker

pytestmark = pytest.mark.node("--volume-plugin-socket", PLUGIN_SOCKET)


def test_stopped_container_follows_a_revert_and_a_move_and_prevents_a_rename(lab, node, driver):
    docker = Docker(lab)
    docker("volume", "create", "--driver", "berth", "--opt", "plugin=local", "db")
    docker.run(["--name", "web", "-v", "db:/data"], "sh", "-c", "echo >>/data/f; wc -l </data/f")
    node.cli("snapshot", "create", "db", "s")
    assert docker("start", "--attach", "web").stdout == "2\n"
    node.cli("volume", "revert", "db", "s")
    assert docker("start", "--attach", "web").stdout == "2\n"
    node.cli("volume", "move", "db", "--plugin", "strict")
    assert docker("start", "--attach", "web").stdout == "3\n"

    assert "refer to volume db: web" in node.fails("volume", "rename", "db", "new")
    docker("rm", "web")
    docker("volume", "rm", "db")
    assert not node.volume("db") and not driver.backend.volumes
