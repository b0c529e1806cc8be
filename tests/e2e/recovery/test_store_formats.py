"""The stores that releases have made still open, with all that is in them. stores/make.py makes
them. If one of these tests fails, mend the code: never make an old store again."""

import collections
import contextlib
import json
import re
import shutil
import sqlite3
from pathlib import Path

import pytest

from support.etcd import Cluster, Etcd, pb, wait_state

RELEASES = sorted((path.parent for path in Path(__file__).parents[1].glob("stores/*/lone.db")),
                  key=lambda path: list(map(int, path.name.split("."))))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def start_on(lab, store, *flags):
    """The plugins and the volumes' data are not there, so the workloads can only wait."""
    node = lab.node(start=False, flags=["--log-level", "debug", "--volume-plugin-socket",
                                        lab.path / "engine.sock", *flags])
    node.abandon()
    node.root.mkdir()
    shutil.copyfile(store, node.root / "berth.db")
    return node.start()


def records_by_table(store):
    with contextlib.closing(sqlite3.connect(f"file:{store}?immutable=1", uri=True)) as database:
        return collections.Counter(re.match("[^/]+/[^/]+/", key)[0]
                                   for key, in database.execute("SELECT key FROM records"))


def tables_in_etcd(release):
    keys = json.loads((release / "etcd.json").read_text())
    return set(re.findall("catalog/[^/\n]+/", "\n".join(keys)))


def records_read(node):
    found = re.findall(r'msg="table read" table=(\S+) records=(\d+)', node.log)
    return {table: int(count) for table, count in found}


def assert_holds(actual, expected, where):
    """A later release may say more, but not less or otherwise."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(actual.get(key), value, f"{where}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), where
        for index, pair in enumerate(zip(actual, expected)):
            assert_holds(*pair, f"{where}[{index}]")
    else:
        assert actual == expected, where


def assert_shows_everything(node, release):
    node.wait_gone("docker-scratch")
    for path, expected in json.loads((release / "replies.json").read_text()).items():
        assert_holds(node.api.get(path), expected, path)


@each_release
def test_a_lone_hosts_store_opens_with_everything_in_it(lab, release):
    node = start_on(lab, release / "lone.db")
    assert records_by_table(release / "lone.db").items() <= records_read(node).items()
    assert_shows_everything(node, release)


@each_release
def test_a_clusters_encrypted_catalog_opens_with_everything_in_it(lab, release):
    cluster = Cluster(lab, Etcd(lab, 1))
    for key, value in json.loads((release / "etcd.json").read_text()).items():
        cluster.etcd.call("KV/Put", pb.Put(key=key.encode(), value=value.encode()))
    node = start_on(lab, release / "member.db", *cluster.flags())
    wait_state(node, node, "up")
    assert records_by_table(release / "member.db").items() <= records_read(node).items()
    assert [(each["name"], each["leads"]) for each in node.json("node", "list")] == [
        ("n1", []), ("n2", ["strict"])]
    assert_shows_everything(node, release)


def test_the_newest_stores_hold_every_kind_of_record(lab):
    node = start_on(lab, RELEASES[-1] / "lone.db")
    held = records_by_table(RELEASES[-1] / "lone.db") + records_by_table(RELEASES[-1] / "member.db")
    assert set(records_read(node)) == set(held)
    assert {table for table in held if table.startswith("catalog/")} <= tables_in_etcd(RELEASES[-1])
