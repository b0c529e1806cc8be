#!/usr/bin/python3
"""Measures a cluster on one machine: first a small one, then the same one grown.

    make release && scripts/isolate bench/cluster.py [--hosts 50] [--volumes 10000]

It uses the end-to-end tests' strict driver, and an etcd of three members whose data is on a tmpfs.
"""

# The tests' support code has no types, and nearly every value here comes from it.
# mypy: disable-error-code="import, no-untyped-def, no-untyped-call"

import argparse
import collections
import contextlib
import hashlib
import json
import os
import re
import sqlite3
import statistics
import sys
import time
import urllib.request
import uuid
from pathlib import Path

os.environ.update(GRPC_ENABLE_FORK_SUPPORT="0", GRPC_VERBOSITY="NONE", BERTH_TEST_PATIENCE="300")
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/e2e"))

from support.etcd import Cluster, Etcd, show, wait_volume  # noqa: E402
from support.lab import RELEASE_PROGRAMS, Lab  # noqa: E402
from support.wait import wait_until  # noqa: E402

SMALL_HOSTS = 3
TTL = "10s"


def etcd_metrics(etcd):
    """Summed over the members, by the metric's name and its gRPC method, if it has one."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    totals: collections.Counter[object] = collections.Counter()
    for member in etcd.members:
        text = opener.open(f"http://127.0.0.1:{member.port}/metrics").read().decode()
        for name, labels, value in re.findall(r"^(\w+)(\{.*\})? ([-+.e\d]+)$", text, re.MULTILINE):
            method = re.search(r'grpc_method="(\w+)"', labels)
            totals[name, method and method[1]] += round(float(value))
    return totals


def requests(metrics):
    """Lease renewals are left out: they go by the clock, not by claims."""
    return sum(count for (name, method), count in metrics.items()
               if name == "grpc_server_started_total" and method != "LeaseKeepAlive")


def rss_mib(node):
    status = Path(f"/proc/{node.pid}/status").read_text()
    return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) / 1024


def cpu_s(node):
    return int(Path(f"/proc/{node.pid}/schedstat").read_text().split()[0]) / 1e9


def leader_of(hosts):
    leaders = [node["name"] for node in hosts[0].api.get("/v1/nodes") if node["leads"]]
    return next((node for node in hosts if node.name in leaders), None)


def report(what, value):
    print(f"  {what:<52}{value}", flush=True)


def move(source, target):
    """The seconds from a release on one host until the volume is mounted on one that waited."""
    waiting = target.api.send("PUT", "workloads/w", {"holder": {"type": "manual"},
                                                     "volumes": [{"name": "db"}]})
    wait_until(lambda: "in use" in (target.workload("w") or {}).get("waitingFor", ""))
    start = time.monotonic()
    source.release("w", wait=False)
    assert waiting.getresponse().status == 201
    duration_s = time.monotonic() - start
    waiting.close()
    source.wait_gone("w")
    return duration_s


def measure_moves(etcd, hosts, count):
    """Between two hosts of which neither leads, which is the dearest case."""
    leader = wait_until(lambda: leader_of(hosts))
    source, target, *bystanders = (node for node in hosts if node is not leader)
    wait_volume("db", source, target)
    source.acquire("w", "db")
    before, cpu_before = etcd_metrics(etcd), sum(map(cpu_s, bystanders))
    durations_ms = []
    for _ in range(count):
        durations_ms.append(move(source, target) * 1000)
        source, target = target, source
    spent, cpu = etcd_metrics(etcd) - before, sum(map(cpu_s, bystanders)) - cpu_before
    source.release("w")

    report("move a volume, median and slowest",
           f"{statistics.median(durations_ms):.0f} ms, {max(durations_ms):.0f} ms")
    report("etcd requests per claim", f"{requests(spent) / count:.2f}")
    sent_bytes = spent["etcd_network_client_grpc_sent_bytes_total", None]
    report("bytes from etcd per claim and host", f"{sent_bytes / count / len(hosts):.0f}")
    if bystanders:
        report("CPU per claim on a host with no part in it",
               f"{cpu / count / len(bystanders) * 1000:.2f} ms")
    sizes = sorted(map(rss_mib, hosts))
    report("daemon RSS, median and largest",
           f"{statistics.median(sizes):.1f} MiB, {sizes[-1]:.1f} MiB")


def measure_takeover(hosts, how):
    """Until a successor has created a volume, so it includes its pass over the catalog."""
    leader = wait_until(lambda: leader_of(hosts))
    hosts.remove(leader)
    start = time.monotonic()
    getattr(leader, how)()
    hosts[0].create(f"after-{how}")
    report(f"takeover after a {how} (--node-ttl {TTL})", f"{time.monotonic() - start:.2f} s")


def add_host(cluster):
    node = cluster.lab.node(programs=RELEASE_PROGRAMS, flags=cluster.flags(ttl=TTL), start=False)
    start = time.monotonic()
    node.start()
    wait_until(lambda: show(node, node))
    join_s = time.monotonic() - start
    cluster.lab.driver(node)
    return node, join_s


def import_volumes(cluster, count):
    """Has a lone host make one volume, copies its record, and moves that catalog into etcd. The
    driver is too slow to make them all. Returns the seconds that the move took."""
    node = cluster.lab.node(programs=RELEASE_PROGRAMS)
    cluster.lab.driver(node)
    node.create("model")
    node.stop()
    with contextlib.closing(sqlite3.connect(node.root / "berth.db")) as database, database:
        stored = dict(database.execute("SELECT key, value FROM records"))
        volume = json.loads(stored["catalog/volumes/default/model"])
        database.execute("DELETE FROM records WHERE key LIKE 'catalog/%'")
        for number in range(count):
            name, handle = f"volume-{number}", f"vol-{number:017x}"
            volume["record"].update(name=name, handle=handle, uid=str(uuid.uuid4()))
            owner = {"version": 1, "record": {"volume": f"default/{name}"}}
            digest = hashlib.sha256(handle.encode()).hexdigest()
            database.executemany("INSERT INTO records VALUES (?, ?, 1)", [
                (f"catalog/volumes/default/{name}", json.dumps(volume)),
                (f"catalog/handles/strict/{digest}", json.dumps(owner))])
    start = time.monotonic()
    node.launch(*cluster.flags(), "--move-catalog").wait()
    return time.monotonic() - start


def run(lab, options):
    etcd = Etcd(lab, flags=["--heartbeat-interval", "100", "--election-timeout", "1000"])
    cluster = Cluster(lab, etcd)
    hosts = [add_host(cluster)[0] for _ in range(SMALL_HOSTS)]
    hosts[0].create("db")
    print(f"{len(hosts)} hosts, 1 volume")
    measure_moves(etcd, hosts, options.moves)

    move_s = import_volumes(cluster, options.volumes - 1)
    newcomers = dict(add_host(cluster) for _ in range(options.hosts - SMALL_HOSTS))
    hosts += newcomers
    print(f"{len(hosts)} hosts, {hosts[-1].status()['volumes']} volumes")
    report("move the catalog into etcd", f"{move_s:.2f} s")
    measure_moves(etcd, hosts, options.moves)
    report("start a daemon and read the catalog, median",
           f"{statistics.median(newcomers.values()):.2f} s")
    size_bytes = etcd_metrics(etcd)["etcd_mvcc_db_total_size_in_use_in_bytes", None]
    report("etcd database, uncompacted", f"{size_bytes / len(etcd.members) / 2**20:.1f} MiB")
    measure_takeover(hosts, "stop")
    measure_takeover(hosts, "crash")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--hosts", type=int, default=50, help="at least 4")
    parser.add_argument("--volumes", type=int, default=10000)
    parser.add_argument("--moves", type=int, default=100)
    options = parser.parse_args()
    if options.hosts <= SMALL_HOSTS or options.volumes < 1 or options.moves < 1:
        parser.error("--hosts must be at least 4, and the others at least 1")
    lab = Lab()
    try:
        run(lab, options)
    finally:
        lab.close()


if __name__ == "__main__":
    main()
