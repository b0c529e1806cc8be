"""A workload at its limit still fits into one transaction of etcd."""

import pytest

from support.etcd import wait_leader

pytest_plugins = ["support.etcd"]


@pytest.mark.long
def test_the_most_volumes_can_be_of_many_plugins(lab, cluster):
    node = cluster.host()
    plugins = [f"p{number}.test" for number in range(6)]
    for plugin in plugins:
        lab.driver(node, plugin)
        wait_leader(node, plugin)
    volumes = [f"v{number}" for number in range(120)]
    for number, name in enumerate(volumes):
        node.create(name, plugins[number % len(plugins)])
    node.acquire("w", *volumes)
    assert node.claims(volumes[-1]) == {"w": "taken"}
