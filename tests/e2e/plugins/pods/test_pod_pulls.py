"""A pod's images come from a registry."""

import json

from support.plugins import BOTH_HALVES, cycle, is_alive, wait_health
from support.podman import Registry
from support.pods import (ENTRYPOINT, NAME, PLUGIN, containers, driver, install, installed,
                          notes, pod)
from support.wait import wait_until


def test_an_image_is_pulled_with_a_login_while_the_old_pod_serves(node, podman):
    registry = Registry(podman, f"{ENTRYPOINT}# 2", "sesame")
    installed(node, pod(node, driver()))
    engine = containers(node)["driver"]["pid"]
    new = pod(node, driver(image=registry.image), imagePullSecrets=["absent", "login"])
    assert f"could not pull its image {registry.image}" in install(node, new).error["message"]

    logins = json.dumps({"auths": {registry.address: {"auth": registry.login}}})
    node.api.put("secrets/login", {"data": {".dockerconfigjson": logins}})
    registry.flowing.clear()
    install(node, new, query="wait=false")
    wait_until(lambda: f"the pull of {registry.image} (Copying blob"
               in node.api.get(PLUGIN)["waitingFor"], "progress")
    cycle(node, plugin=NAME)
    assert is_alive(engine)
    registry.flowing.set()
    assert install(node, new).json["healthy"] and not is_alive(engine)

    node.cli("plugin", "remove", NAME)
    podman("rmi", registry.image)
    node.api.put("secrets/login", {"data": {".dockerconfigjson": "{}"}})
    podman("login", "--username=me", "--password=sesame", registry.address)
    registry.flowing.clear()
    install(node, new, query="wait=false")
    wait_until(lambda: "Copying blob" in node.api.get(PLUGIN)["waitingFor"], "Podman's login")
    node.cli("plugin", "remove", NAME)


def test_a_pull_secret_may_have_a_bare_password_and_a_pattern_as_for_kubelet(node, podman):
    registry = Registry(podman, ENTRYPOINT, "sesame")
    logins = {"auths": {registry.address.replace("127", "https://*") + "/": {
        "username": "me", "password": "sesame"}}}
    node.api.put("secrets/login", {"data": {".dockerconfigjson": json.dumps(logins)}})
    installed(node, pod(node, driver(image=registry.image), imagePullSecrets=["login"]))


def test_an_image_that_is_always_pulled_changes_only_with_its_pod(node, podman):
    def entrypoint(version):
        return f'#!/bin/sh\necho {version} >>/notes/starts\n[ {version} != bad ] && exec "$@"\n'

    def declared(policy):
        program = driver(image=registry.image, imagePullPolicy=policy)
        return pod(node, program | {"args": program["command"], "command": []})
    registry = Registry(podman, entrypoint(2), "sesame")
    podman("login", "--username=me", "--password=sesame", registry.address)
    assert "Never, and Podman lacks" in install(node, declared("Never")).error["message"]
    node.cli("plugin", "remove", NAME)

    podman.add_image(registry.image, entrypoint(1))
    installed(node, declared("Always"))
    registry.push(entrypoint("bad"))
    assert "stays as it was" in node.fails("plugin", "restart", NAME)
    wait_health(node, BOTH_HALVES, NAME)
    assert notes(node, "starts") == ["2", "bad", "2"]

    podman.power_off(node)
    wait_health(node.start(), BOTH_HALVES, NAME)
    podman("logout", registry.address)
    podman.add_image(registry.image, entrypoint(3))
    node.cli("plugin", "restart", NAME)
    assert notes(node, "starts")[3:] == ["2", "3"]
    assert "pull-failed" in str(node.events())
