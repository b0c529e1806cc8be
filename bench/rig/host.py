"""What the comparison needs of a host, and the driver that all of them use."""

import os
import signal
import tempfile
from abc import ABC, abstractmethod
from pathlib import Path
from typing import TypeVar

from rig.tools import Process, Processes, find_processes, now, wait_until

DRIVER_NAME = "null.bench"
# Lets a host finish its bookkeeping, so that no sample pays for the one before.
REST_S = 0.02

AnyRig = TypeVar("AnyRig", bound="Rig")


class CallLog:
    """Reads what berth-bench-driver notes."""

    def __init__(self) -> None:
        descriptor, self.path = tempfile.mkstemp()
        self.file = os.fdopen(descriptor)

    def skip(self) -> None:
        self.file.seek(0, os.SEEK_END)

    def wait_for(self, method: str, count: int = 1) -> float:
        """Reads on until `count` different volumes have had the call; returns the time of that."""
        seen = set()

        def reached() -> float | None:
            while line := self.file.readline():
                microseconds, name, volume = line.split()
                if name == method:
                    if volume == "refused":
                        raise RuntimeError("the host refused the driver")
                    seen.add(volume)
                    if len(seen) == count:
                        return int(microseconds) / 1e6
            return None
        return float(wait_until(reached, f"{count} of {method}", pause_s=0.02))


class Rig:
    """A directory, the processes that use it, and the driver."""

    def __init__(self, programs: Path, directory: Path) -> None:
        self.programs, self.directory = programs, directory
        self.attaches = False  # whether the drivers that are started from now on do
        directory.mkdir()
        self.processes = Processes(directory)
        self.calls = CallLog()
        self.sleeps: dict[str, int] = {}

    def __enter__(self: AnyRig) -> AnyRig:
        return self

    def __exit__(self, *_: object) -> None:
        self.processes.close()

    def start_driver(self, name: str, registry: Path | None = None) -> tuple[Process, Path]:
        socket = Path(tempfile.mkdtemp()) / "csi.sock"
        announcement = [registry / f"{name}-reg.sock"] if registry else []
        process = self.processes.start(*self.driver_command(), name, socket, self.calls.path,
                                       *announcement)
        return process, socket

    def driver_command(self) -> list[str]:
        return [str(self.programs / "bench/berth-bench-driver"), *["--attach"] * self.attaches]


class Host(Rig, ABC):
    """A workload is a process that sleeps, with its volumes."""

    name: str
    needs: list[str] = []  # programs on the PATH
    daemon: Process

    @abstractmethod
    def start(self) -> None:
        """Brings the host up, with the driver usable."""

    @abstractmethod
    def launch(self) -> None:
        """Starts the daemon alone."""

    @abstractmethod
    def version(self) -> str:
        """That of the daemon."""

    @abstractmethod
    def register(self, volumes: list[str]) -> None:
        """Makes volumes of the driver known."""

    @abstractmethod
    def request(self, name: str, volumes: list[str]) -> float:
        """Asks for a workload, and returns the time just before the request was sent."""

    @abstractmethod
    def wait_free(self, volume: str) -> float:
        """Returns the time at which nothing held the volume any more."""

    @abstractmethod
    def registration(self, name: str) -> float:
        """Starts another driver, and returns the seconds from its socket until it was usable."""

    def forget(self, name: str) -> None:
        """Waits until nothing is left of a workload that has ended."""

    def free(self, name: str, pid: int, volume: str) -> float:
        """Ends the holder, and returns how long its volume then took to be free."""
        began = self.end(name, pid)
        return self.wait_free(volume) - began

    def helper_pids(self) -> list[int]:
        return []

    def restart(self) -> float:
        self.processes.kill(self.daemon)
        self.calls.skip()
        began = now()
        self.launch()
        return began

    def time_registration(self, name: str, registry: Path) -> tuple[Process, float]:
        self.calls.skip()
        process, _ = self.start_driver(name, registry)
        began = self.calls.wait_for("Announce")
        return process, self.calls.wait_for("NotifyRegistrationStatus") - began

    def sleep_seconds(self, name: str) -> str:
        """Each workload sleeps for another time, by which its process is found."""
        return str(self.sleeps.setdefault(name, 86400 + len(self.sleeps)))

    def holder(self, name: str) -> int:
        pids = wait_until(lambda: find_processes("/bin/sleep", self.sleep_seconds(name)),
                          f"{name} to run", pause_s=0.05)
        return int(pids[0])

    def end(self, name: str, pid: int) -> float:
        began = now()
        os.kill(pid, signal.SIGKILL)
        return began
