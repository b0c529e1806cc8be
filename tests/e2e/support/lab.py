"""Everything that one test makes, and the checks that it leaves nothing behind.

After a test has passed, `finish` heals the drivers, ends the holders, releases every workload and
stops the daemons. The test fails after all if that leaves a mount, a directory, an attachment or a
loop device, if a daemon stops uncleanly, or if a driver or a sanitizer has complained.
"""

import contextlib
import itertools
import json
import os
import re
import signal
import tempfile
from pathlib import Path

from support import kernel
from support.command import Command
from support.csi_backend import Backend
from support.csi_driver import CsiDriver
from support.node import BOOT_ID, Node
from support.wait import wait_until

REPOSITORY = Path(__file__).resolve().parents[3]
PROGRAMS = Path(os.environ.get("BERTH_TEST_PROGRAMS", REPOSITORY / "build/debug")).resolve()
RELEASE_PROGRAMS = REPOSITORY / "build/release"

SANITIZER_STATUS = 86
SANITIZER_REPORT = re.compile(r"ERROR: \w+Sanitizer|: runtime error: |-CRITICAL \*\*|ERROR:\S+\.c:")
EVIDENCE_LINES = 80


class Lab:
    _tags = itertools.count(1_000_000)

    def __init__(self):
        # Processes that appear during a test are taken to be its own, and are killed.
        assert os.environ.get("BERTH_ISOLATED"), "a Lab needs scripts/isolate"
        self.path = Path(tempfile.mkdtemp(prefix=""))
        kernel.mount("lab", self.path, "tmpfs", options="mode=755")
        self.nodes, self.servers, self.commands, self.backends = [], [], [], {}
        self.namespaces = ["default"]  # those whose workloads are released at the end
        self._numbers = itertools.count(1)
        self._deferred = contextlib.ExitStack()
        self._elders = {process.pid for process in kernel.processes()}
        self._finished = False
        self._reports = self.directory("sanitizer")
        self._reports.chmod(0o1777)
        options = f"log_path={self._reports}/report:exitcode={SANITIZER_STATUS}"
        self.env = {
            **{name: value for name, value in os.environ.items() if name != "BERTH_ROOT"},
            "ASAN_OPTIONS": options,
            "UBSAN_OPTIONS": f"{options}:halt_on_error=1:print_stacktrace=1",
            "G_SLICE": "always-malloc",
            "G_DEBUG": "fatal-criticals",
        }

    def directory(self, name):
        path = self.path / f"{name}.{next(self._numbers)}"
        path.mkdir()
        return path

    def new_tag(self):
        return str(next(self._tags))

    def spawn(self, argv, env=None, **options):
        """Starts a Command. If it still runs at the very end, its process group is killed."""
        command = Command(argv, self.directory("output"), {**self.env, **(env or {})}, **options)
        self.commands.append(command)
        return command

    def run(self, *argv, status=0, **options):
        __tracebackhide__ = True
        return self.spawn(argv, **options).wait(status)

    def node(self, name=None, start=True, programs=PROGRAMS, **options):
        node = Node(self, name or f"n{len(self.nodes) + 1}", programs, **options)
        self.nodes.append(node)
        return node.start() if start else node

    def backend(self, name="strict"):
        """Drivers of one name share one backend, on whichever node they are."""
        if name not in self.backends:
            self.backends[name] = Backend(self)
        return self.backends[name]

    def driver(self, node, name="strict", add=True, start=True, backend=None, **options):
        """Starts a CsiDriver and, unless add is false, gives it to `berth plugin add`."""
        driver = CsiDriver(self, node, self.backend(backend or name), name, **options)
        if start:
            driver.start()
        return driver.add() if start and add and node else driver

    def defer(self, callback, *arguments):
        """Runs callback when the test's body is over, before anything is released or checked."""
        self._deferred.callback(callback, *arguments)

    def processes(self):
        """Those that began during this test, but for the children of longer-lived servers."""
        everyone = {process.pid: process for process in kernel.processes()}

        def is_ours(pid):
            if pid in self._elders or pid not in everyone:
                return False
            return everyone[pid].parent in (1, os.getpid()) or is_ours(everyone[pid].parent)
        return [process for pid, process in everyone.items() if is_ours(pid)]

    def end_processes(self, matches):
        def none_left():
            found = list(filter(matches, self.processes()))
            for process in found:
                process.signal(signal.SIGKILL)
            return not found
        wait_until(none_left, "killed processes to end")

    def leftovers(self):
        abandoned = [node for node in self.nodes if node.abandoned]
        found = [path for node in self.nodes if node not in abandoned for path in node.leftovers()]
        if self.nodes and not abandoned:
            found += [text for server in self.servers for text in server.leftovers()]
        return found

    def sanitizer_reports(self):
        # Warnings go to these files too, such as that of a leak check that SIGKILL cut short.
        texts = [file.read_text(errors="replace") for file in self._reports.iterdir()]
        texts += [command.stderr for command in self.commands]
        # A supervised driver may get neither our environment nor our standard error.
        for node in self.nodes:
            for pattern in ("*/*.log", "*/*/*.log", "*/*/log", "*/*/*/*.log"):
                texts += [file.read_text(errors="replace") for file in node.root.glob(pattern)
                          if file.is_file()]
        return [text[max(0, match.start() - 200):][:8000] for text in texts
                if (match := SANITIZER_REPORT.search(text))]

    def problems(self):
        return [text for server in self.servers for text in server.problems()]

    def finish(self):
        __tracebackhide__ = True
        if self._finished:
            return
        self._deferred.close()
        for server in self.servers:
            server.prepare_to_finish()
        for node in self.nodes:
            node.release_everything()
        self._wait_until_tidy()
        for node in self.nodes:
            node.shut_down()
        if problems := self.problems() + self.sanitizer_reports():
            raise AssertionError("\n".join(problems))
        self._finished = True

    def _wait_until_tidy(self):
        __tracebackhide__ = True

        def tidy():
            if all(node.is_tidy() for node in self.nodes) and not self.leftovers():
                return True
            for node in self.nodes:
                if node.running:
                    node.api.request("POST", "/v1/retry")
            return False
        try:
            wait_until(tidy, "berth to undo everything")
        except AssertionError as error:
            raise AssertionError(f"{error}; left: {self.leftovers()}") from None

    def evidence(self):
        """Sections for the report of a failed test."""
        def tail(lines):
            return "\n".join(lines[-EVIDENCE_LINES:])
        sections = [("sanitizers", "\n".join(self.sanitizer_reports())),
                    ("breaches", tail(self.problems()))]
        for node in self.nodes:
            sections.append((f"log of {node.name}", tail(node.log.splitlines())))
            with contextlib.suppress(OSError, AssertionError):
                sections.append((f"status of {node.name}", json.dumps(node.status())))
        for server in self.servers:
            sections.append((f"calls on {server.socket}", tail(list(map(repr, server.history)))))
        return [section for section in sections if section[1]]

    def close(self):
        """Removes everything, by force. After a test that passed, needing force is a failure."""
        try:
            self._deferred.close()
        finally:
            strays = self._remove_everything()
        assert not (self._finished and strays), f"left behind: {strays}"

    def _remove_everything(self):
        for command in self.commands:
            command.kill_group()
        with contextlib.suppress(AssertionError):
            wait_until(lambda: not self._finished or not self.processes(), timeout_s=5)
        strays = self.processes()
        self.end_processes(lambda process: True)
        for server in self.servers:
            server.heal()
            server.kill()
        for backend in self.backends.values():
            backend.close()

        roots = [str(node.root) for node in self.nodes]
        if not any(node.abandoned for node in self.nodes):
            strays += [path for path in kernel.mounts_below(self.path) if path not in roots]
            with contextlib.suppress(AssertionError):
                wait_until(lambda: not self._finished or not kernel.loop_devices_below(self.path),
                           timeout_s=5)
            strays += kernel.loop_devices_below(self.path).items()
        for directory in [*roots, self.path]:
            kernel.detach_loop_devices(directory)
        for directory in [BOOT_ID, *roots, self.path]:
            kernel.unmount_all(directory)
        self.path.rmdir()
        return strays
