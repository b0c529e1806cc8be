"""Here `node` runs a real Podman, and its pods leave what they saw in `node.notes`."""

import pytest

from support.podman import Podman
from support.pods import ENTRYPOINT, IMAGE, remove_and_find_nothing_left


@pytest.fixture
def podman(lab):
    podman = Podman(lab)
    podman.add_image(IMAGE, ENTRYPOINT)
    return podman


@pytest.fixture
def node(lab, podman):
    node = lab.node(env=podman.env)
    node.notes = lab.directory("notes")
    node.notes.chmod(0o777)
    lab.defer(remove_and_find_nothing_left, node, podman)
    return node
