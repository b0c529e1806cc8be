"""What Prometheus sees."""

import http.client
import re
import socket

import pytest

from support.needs import need_programs

LISTEN = "127.0.0.1:19100"


def scrape(node):
    page = node.api.request("GET", "/metrics").body.decode()
    samples = (line.rsplit(" ", 1) for line in page.splitlines() if not line.startswith("#"))
    return page, {name: float(value) for name, value in samples}


def test_the_figures_follow_what_happened(lab, node, driver):
    need_programs("promtool")
    driver.fail("CreateVolume", "UNAVAILABLE", "booting")
    node.create("db", size="1Mi")
    node.create("logs")
    node.cli("plugin", "run", "host", "--type", "dra", "--", "berth-dra-host", "/dev/zero")
    node.cli("acquire", "w", "-v", "db", "--device", "host")
    driver.delay("NodeStageVolume", 0.03)
    rule = driver.hold("NodePublishVolume")
    node.acquire("late", "logs", wait=False)
    rule.wait()

    page, figures = scrape(node)
    lab.run("promtool", "check", "metrics", input=page)
    create = 'berth_plugin_calls_total{plugin="strict",method="CreateVolume",code="%s"}'
    stage = 'berth_plugin_call_duration_seconds_%s{plugin="strict",method="NodeStageVolume"%s}'
    expected = {
        create % "OK": 2, create % "UNAVAILABLE": 1,
        'berth_plugin_calls_total{plugin="host",method="NodePrepareResources",code="OK"}': 1,
        stage % ("count", ""): 2, stage % ("bucket", ',le="+Inf"'): 2,
        'berth_plugin_healthy{plugin="strict",type="csi-node"}': 1,
        'berth_volumes{state="ready"}': 2, 'berth_volumes{state="failed"}': 0,
        'berth_claims{state="taken"}': 2, 'berth_claims{state="unpublishing"}': 0,
        'berth_workloads{state="ready"}': 1, 'berth_workloads{state="pending"}': 1,
        'berth_devices{state="allocated"}': 1, 'berth_devices{state="free"}': 0,
        "berth_member": 1,
    }
    assert {name: figures.get(name) for name in expected} == expected
    assert figures[stage % ("sum", "")] >= 0.03 and figures[stage % ("bucket", ',le="0.025"')] < 2
    assert figures['berth_store_commits_total{store="catalog",outcome="committed"}'] >= 4
    assert figures['berth_store_commit_duration_seconds_sum{store="node"}'] > 0
    usage = node.api.get("volumes/db")["usage"]
    for name, member in ("size", "totalBytes"), ("used", "usedBytes"):
        sample = f'berth_volume_{name}_bytes{{namespace="default",volume="db"}}'
        assert figures[sample] == usage[member]
    rule.release()


def test_a_stall_and_a_lost_plugin_show(node, driver):
    node.create("db")
    driver.fail("NodeStageVolume", "INTERNAL", "no route", times=1000)
    node.acquire("w", "db", wait=False)
    node.wait_unsettled("no route")
    assert scrape(node)[1]["berth_stalled"] == node.status()["stalledCount"] > 0

    driver.kill()
    node.wait_unsettled("plugin strict")
    node.retry_until(
        lambda: scrape(node)[1]['berth_plugin_healthy{plugin="strict",type="csi-node"}'] == 0)
    driver.start()


def test_scrapes_neither_wait_for_a_hung_plugin_nor_multiply_its_calls(node, driver):
    node.create("db")
    node.acquire("w", "db")
    rule = driver.hold("NodeGetVolumeStats")
    for _ in range(3):
        page, figures = scrape(node)
        assert figures['berth_claims{state="taken"}'] == 1
        assert "berth_volume_used_bytes{" not in page
    assert driver.count("NodeGetVolumeStats") == 1
    rule.release()


@pytest.mark.node("--metrics-listen", LISTEN)
def test_the_listener_serves_metrics_and_nothing_else(node):
    def ask(method, path, body=None):
        connection = http.client.HTTPConnection(LISTEN)
        connection.request(method, path, body)
        reply = connection.getresponse()
        return reply.status, reply.read().decode()

    status, page = ask("GET", "/metrics")
    assert status == 200 and 'node="n1"} 1\n' in page
    for route in node.api.get("/v1/routes"):
        if route["path"] != "/metrics":
            assert ask(route["method"], re.sub(r"{\w+}", "a", route["path"]))[0] == 404
    assert ask("GET", "/metrics", bytes(2000))[0] == 413


def test_an_address_that_cannot_be_had_stops_the_daemon(lab):
    node = lab.node(start=False)
    assert "not an IP address and a port" in node.launch("--metrics-listen", "9100").wait(1).stderr
    with socket.create_server(("127.0.0.1", 19100)):
        assert "Address already in use" in node.launch("--metrics-listen", LISTEN).wait(1).stderr
