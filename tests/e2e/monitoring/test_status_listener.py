"""What the listener of the status page serves, and to whom."""
import base64
import http.client
import json
import re

import pytest

from support.etcd import wait_leader, wait_state
from support.wait import wait_until

pytest_plugins = ["support.etcd"]

LISTEN = "127.0.0.1:19200"
TOKEN = "0123456789abcdef"
listening = pytest.mark.node("--web-listen", LISTEN, "--web-host", "Berth.Example")


def ask(path, method="GET", **headers):
    connection = http.client.HTTPConnection(LISTEN)
    connection.request(method, path, headers=headers)
    reply = connection.getresponse()
    reply.text = reply.read().decode()
    connection.close()
    return reply


def data(path):
    return json.loads(ask(f"/data/{path}").text)


@listening
def test_it_has_no_route_of_the_api_and_none_but_get(node, driver):
    node.create("db")
    for route in node.api.get("/v1/routes"):
        assert ask(re.sub(r"{\w+}", "db", route["path"]), route["method"]).status == 404
    for method in ("POST", "PUT", "DELETE"):
        assert ask("/data/volumes/default/db", method).status == 405
    assert ask("/types.d.ts").status == 404 and ask("/data/overview?page=0").status == 400
    policy = ask("/").getheader("Content-Security-Policy")
    assert "default-src 'none'" in policy and "unsafe" not in policy


@listening
def test_it_answers_only_to_names_that_it_knows(node):
    for host in ("localhost:8000", "[::1]:19200", "127.0.0.1", "berth.example"):
        assert ask("/data/overview", Host=host).status == 200, host
    for host in ("other.example", "localhost.other.example", "127.0.0.1.example:19200", ""):
        reply = ask("/data/overview", Host=host)
        assert reply.status == 403 and "--web-host" in reply.text, host


def test_beyond_loopback_it_needs_a_token(lab, tmp_path):
    node, token = lab.node(start=False), tmp_path / "token"
    everywhere = ("--web-listen", "0.0.0.0:19200")
    assert "needs a token" in node.launch(*everywhere).wait(1).stderr
    token.write_text("short\n")
    assert "16 to" in node.launch(*everywhere, "--web-token-file", token).wait(1).stderr
    assert "--web-listen" in node.launch("--web-token-file", token).wait(2).stderr

    token.write_bytes(f"\ufeff{TOKEN}\r\n".encode())
    node.start(*everywhere, "--web-token-file", token)
    basic = "Basic " + base64.b64encode(f"anyone:{TOKEN}".encode()).decode()
    for path in ("/", "/data/overview"):
        assert ask(path).status == 401
        for wrong in (f"Bearer {TOKEN}0", f"Bearer {TOKEN[:-1]}", "Bearer ", "Basic ", TOKEN):
            assert ask(path, Authorization=wrong).status == 401
        for right in (f"Bearer {TOKEN}", basic):
            assert ask(path, Authorization=right).status == 200
    assert TOKEN not in node.log


@listening
def test_it_shows_no_secret_no_setting_and_no_drivers_log(node, driver, tmp_path):
    node.api.put("secrets/login", {"data": {"password": "hidden-secret"}})
    node.create("db", parameters={"key": "hidden-parameter"}, mountOptions=["opt=hidden-option"],
                secrets={"default": "login"})
    node.acquire("w", "db")
    (tmp_path / "noisy").write_text(
        "#!/bin/sh\n[ -e $0.broken ] && { echo hidden-log; exit 1; }\n"
        f"exec {node.programs}/berth-dra-host /dev/zero\n")
    (tmp_path / "noisy").chmod(0o755)
    node.cli("plugin", "run", "host", "--type", "dra", "--", tmp_path / "noisy", "hidden-argument")
    (tmp_path / "noisy.broken").touch()
    node.helpers("berth-dra-host")[0].signal(9)

    def seen_together():
        before, overview, after = node.status(), ask("/data/overview").text, node.status()
        return all("hidden-log" in str(status) for status in (before, after)) and overview
    overview = wait_until(seen_together)
    assert json.loads(overview)["attention"]["problems"] > 0
    assert "hidden" not in overview + ask("/data/volumes/default/db").text


@listening
def test_a_large_catalog_comes_a_page_at_a_time(node, driver):
    for number in range(60):
        node.create(f"v{number:02}", size=(number + 1) << 20)

    def names(query):
        return [row["name"] for row in data(f"overview?{query}")["volumes"]["rows"]]
    assert names("") + names("page=2") == [f"v{number:02}" for number in range(60)]
    assert names("page=9") == names("page=2") and names("sort=size")[0] == "v59"
    assert names("search=V5+strict") == [f"v5{number}" for number in range(10)]
    assert "volume" not in data("volumes/default/missing")


def test_in_a_cluster_it_shows_the_whole_catalog_and_a_lost_nodes_volumes(cluster):
    watcher = cluster.host()
    watcher.stop()
    wait_leader(watcher.start("--web-listen", LISTEN))
    other = cluster.host(ttl="2s")
    other.create("db")
    holder = other.acquire_in_background("db")
    other.wait_ready("w")
    wait_until(lambda: data("overview")["volumes"]["inUse"])
    [row] = data("overview")["volumes"]["rows"]
    assert re.fullmatch(rf"\w+\[{holder.pid}\].* on n2", row["usedBy"][0])

    assert data("overview")["volumes"]["elsewhere"] == 1
    assert "not checked from this node" in watcher.cli("volume", "list").stdout

    other.crash()
    wait_state(watcher, other, "lost")
    problems = data("overview")["attention"]["rows"]
    assert [(each["object"], each["verdict"]) for each in problems] == [
        ("n2", "is lost"), ("default/db", "is unreachable")]
    assert "db: UNREACHABLE" in watcher.cli("status", "--check", "--full", "90%", status=1).stdout
    other.start()
