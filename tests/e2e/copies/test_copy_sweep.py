"""SIGKILL at each step of each command that copies or replaces a volume."""

import collections
import itertools
import signal
import tarfile

import pytest

from support.copies import names
from support.needs import need_programs
from support.steps import CREATE, DELETE, DOWN, UP
from support.wait import wait_until

CALLS = [CREATE, "CreateSnapshot", *UP, *DOWN, DELETE, "DeleteSnapshot"]
COMMANDS = {
    "dump": ("volume", "dump", "busy"),
    "dump-idle": ("volume", "dump", "db"),
    "run": ("run", "--snapshot", "busy:/run/copy", "--", "grep", "busy", "/run/copy/note"),
    "fill": ("volume", "create", "new", "--plugin", "strict", "--from-archive", "ARCHIVE"),
    "revert": ("volume", "revert", "db", "s"),
    "move": ("volume", "move", "db", "--plugin", "strict"),
    "rename": ("volume", "rename", "db", "new"),
}


class Scene:
    """An idle volume with an older snapshot, and a volume that is in use."""

    def __init__(self, node, driver, command, tmp_path):
        self.node, self.driver, self.command = node, driver, command
        node.create("db")
        self.note("db").write_text("snapshot")
        node.cli("snapshot", "create", "db", "s")
        node.create("busy")
        node.acquire("server", "busy")
        self.note("busy").write_text("busy")
        with tarfile.open(tmp_path / "a.tar", "w") as tar:
            tar.add(self.note("busy"), "note")
        self.argv = [tmp_path / "a.tar" if each == "ARCHIVE" else each
                     for each in COMMANDS[command]]
        self.at_rest = driver.leftovers(), node.mounts()

    def note(self, volume):
        return self.driver.volume(volume).path / "note"

    def start(self):
        self.note("db").write_text("live")
        self.uid = self.node.volume("db")["uid"]
        return self.node.cli_in_background(*self.argv)

    def is_at_rest(self):
        volumes = self.node.api.get("volumes")
        return (names(self.node, "workloads") == ["server"]
                and names(self.node, "snapshots") == ["s"]
                and not any("holder" in each or "reservedBy" in each for each in volumes)
                and [each["name"] for each in volumes if each["claims"]] == ["busy"])

    def check(self, client):
        """The command is done whole or not at all, and says no more than is true."""
        client.wait(None)
        self.node.retry_until(self.is_at_rest, "everything temporary to go")
        found = {name.partition("-before-")[0] + "-before" * ("-before-" in name):
                 self.note(name).read_text() for name in names(self.node)}
        undone = {"busy": "busy", "db": "live"}
        done = {"fill": {**undone, "new": "busy"}, "move": {**undone, "db-before": "live"},
                "revert": {**undone, "db": "snapshot", "db-before": "live"},
                "rename": {"busy": "busy", "new": "live"}}.get(self.command, undone)
        assert found == done or (found == undone and client.status != 0), client
        if self.command.startswith("dump") and client.status == 0:
            with tarfile.open(client.stdout_path) as tar:
                assert tar.extractfile("./note").read() in (b"busy", b"live")
        assert len(self.driver.backend.volumes) == len(found)
        assert len(self.driver.backend.snapshots) == 1
        assert (self.driver.leftovers(), self.node.mounts()) == self.at_rest
        assert not list(self.node.root.glob("filling/*"))

        if "db" not in found:
            self.node.api.post("volumes/new/rename", {"name": "db"})
        for name in set(names(self.node)) - {"busy", "db"}:
            self.node.api.delete(f"volumes/{name}")


def list_steps(scene):
    """The calls of an undisturbed run, each with the number of its kind that came before it."""
    scene.driver.forget_calls()
    client = scene.start().wait()
    wait_until(scene.is_at_rest)
    counts = collections.defaultdict(itertools.count)
    steps = [(call.method, next(counts[call.method])) for call in scene.driver.calls(*CALLS)]
    scene.check(client)
    return steps


def cases():
    for command, victim, moment in itertools.product(COMMANDS, ["daemon", "client", "both"],
                                                     ["before", "after"]):
        is_quick = (victim, moment) == ("both", "after") and command in ("dump", "revert", "move")
        if command != "rename":
            yield pytest.param(command, victim, moment, marks=[] if is_quick else pytest.mark.long)


@pytest.mark.parametrize("command, victim, moment", list(cases()))
def test_kill_at_each_call_to_the_driver(node, driver, tmp_path, command, victim, moment):
    scene = Scene(node, driver, command, tmp_path)
    steps = list_steps(scene)
    assert steps
    for method, earlier in steps:
        numbers = itertools.count()
        stop = driver.hold if moment == "before" else driver.hold_reply
        rule = stop(method, when=lambda request: next(numbers) == earlier)
        client = scene.start()
        rule.wait()
        if victim != "client":
            node.crash()
        if victim != "daemon":
            client.kill()
        if victim == "client":
            rule.release()
        else:
            rule.discard()
            node.start()
        scene.check(client)


@pytest.mark.parametrize("command", [
    pytest.param(name, marks=[] if name in ("revert", "rename") else pytest.mark.long)
    for name in COMMANDS])
def test_kill_at_each_write_to_the_store(node, driver, lab, tmp_path, command):
    """strace kills the daemon as it is about to flush a commit, which is then in the file."""
    need_programs("strace")
    scene = Scene(node, driver, command, tmp_path)
    for number in itertools.count(1):
        tracer = lab.spawn(["strace", "-f", "-b", "execve", "-p", node.pid, "-o", "/dev/null",
                            "-P", node.root / "berth.db-wal", "-e", "trace=fsync,fdatasync",
                            "-e", f"inject=fsync,fdatasync:signal=KILL:when={number}"])
        wait_until(lambda: "attached" in tracer.stderr, "strace to attach")
        client = scene.start()

        def has_ended():
            try:
                return not node.running or (not client.running and scene.is_at_rest())
            except OSError:
                return False
        wait_until(has_ended, "the command or the daemon to end")
        survived = node.running
        if survived:
            tracer.signal(signal.SIGINT)
        tracer.wait(None)
        if not survived:
            node.start()
        scene.check(client)
        if survived:
            assert number > 1
            return


@pytest.mark.parametrize("command", [
    pytest.param(name, marks=[] if name == "move" else pytest.mark.long) for name in COMMANDS])
@pytest.mark.node(env={"BERTH_TEST_FAULT_STORE": "7,all"})
def test_writes_that_conflict_or_go_unanswered_change_nothing(node, driver, tmp_path, command):
    scene = Scene(node, driver, command, tmp_path)
    for _ in range(3):
        scene.check(scene.start().wait())
