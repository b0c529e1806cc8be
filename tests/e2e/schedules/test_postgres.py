"""PostgreSQL under pgbench, with its data and its log on two volumes, is backed up by a schedule
and restored on a fresh root."""

import os
import pwd
import socket
from pathlib import Path

import pytest

from support.needs import need, need_loop_devices
from support.schedules import Repository, create, show
from support.wait import wait_until

pytestmark = pytest.mark.long

PROGRAMS = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
S3_PORT = 9090
S3_KEYS = {"AWS_ACCESS_KEY_ID": "the-access-key", "AWS_SECRET_ACCESS_KEY": "the-secret-key"}
# Every transaction adds the same amount to each of these.
SUMS = """select (select sum(abalance) from pgbench_accounts),
    (select sum(tbalance) from pgbench_tellers), (select sum(bbalance) from pgbench_branches),
    (select sum(delta) from pgbench_history)"""


class Database:
    def __init__(self, node, place):
        self.node, self.place, self.server = node, place, None

    def _with_volumes(self, program, *arguments):
        return self.node.cli_in_background(
            "run", "--user", "postgres", "-v", f"pgdata:{self.place}/data",
            "-v", f"pgwal:{self.place}/wal", "--", PROGRAMS / program, "-D", self.place / "data",
            *arguments, cwd="/")

    def client(self, program, *arguments):
        return self.node.spawn(PROGRAMS / program, "-h", self.place, *arguments,
                               env={"PGUSER": "postgres", "PGDATABASE": "postgres"})

    def ask(self, query):
        return self.client("psql", "-Atc", query).wait().stdout.strip()

    def transactions(self):
        return int(self.ask("select count(*) from pgbench_history"))

    def initialise(self):
        self._with_volumes("initdb", "--data-checksums", "--no-sync", "--auth=trust",
                           "--waldir", self.place / "wal").wait(timeout_s=120)

    def start(self):
        self.server = self._with_volumes("postgres", "-k", self.place, "-c", "listen_addresses=",
                                         "-c", "max_wal_size=64MB", "-c", "min_wal_size=32MB")

        def answers():
            assert self.server.running, self.server
            return self.client("pg_isready").wait(None).status == 0
        wait_until(answers, "PostgreSQL to start", timeout_s=120)

    def stop(self):
        self.server.process.terminate()
        self.server.wait()


def start_s3(lab):
    rclone = Path(os.environ.get("BERTH_ENGINES", "/nowhere")) / "bin/rclone"
    need(rclone.exists(), "rclone in BERTH_ENGINES")
    server = lab.spawn([rclone, "--config", "/dev/null", "serve", "s3", lab.directory("s3"),
                        "--addr", f"127.0.0.1:{S3_PORT}", "--auth-key", ",".join(S3_KEYS.values())])

    def listens():
        assert server.running, server
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", S3_PORT)) == 0
    wait_until(listens, "the S3 server")
    return Repository(lab, f"s3:http://127.0.0.1:{S3_PORT}/backups", **S3_KEYS)


@pytest.mark.parametrize("make_repository", [Repository, start_s3], ids=["directory", "s3"])
def test_busy_database_comes_back_whole(lab, node, tmp_path, make_repository):
    need_loop_devices()
    need(PROGRAMS, "PostgreSQL")
    repository = make_repository(lab).give_to(node)
    os.chown(tmp_path, pwd.getpwnam("postgres").pw_uid, -1)
    for name in "pgdata", "pgwal":
        node.cli("volume", "create", name, "--size", "256Mi", "--owner", "postgres",
                 "--mode", "700", "--label", "app=shop", "--param", "provisioning=thin")
    database = Database(node, tmp_path)
    database.initialise()
    database.start()
    database.client("pgbench", "--initialize").wait(timeout_s=120)
    load = database.client("pgbench", "--client=4", "--time=600", "--rate=300")
    wait_until(lambda: database.transactions() > 200, "some load")
    committed = database.transactions()

    create(node, "--selector", "app=shop", "--restic", "offsite", every="5s")
    first = wait_until(lambda: show(node).get("lastCopyAt"), "a first backup", timeout_s=120)
    wait_until(lambda: show(node)["lastCopyAt"] != first, "a second", timeout_s=120)
    node.cli("schedule", "delete", "s")
    assert load.running
    load.kill()
    database.stop()
    node.wait_settled()

    fresh = lab.node()
    repository.give_to(fresh)
    for name in "pgdata", "pgwal":
        fresh.cli_in_background("volume", "create", name, "--from-restic", "offsite").wait(0, 120)
    restored = Database(fresh, tmp_path)
    restored.start()
    assert "automatic recovery in progress" in restored.server.stderr
    restored.client("pg_amcheck", "--install-missing", "--heapallindexed", "--parent-check",
                    "postgres").wait(timeout_s=120)
    assert len(set(restored.ask(SUMS).split("|"))) == 1
    assert restored.transactions() >= committed
    restored.stop()
