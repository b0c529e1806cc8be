"""What the comparison needs of a host, and the driver that all of them use."""

import os
import signal
import tempfile
from pathlib import Path

from rig.tools import Processes, find_processes, now, wait_until

DRIVER_NAME = "null.bench"


class CallLog:
    """Reads what berth-bench-driver notes."""

    def __init__(self):
        descriptor, self.path = tempfile.mkstemp()
        self.file = os.fdopen(descriptor)

    def skip(self):
        self.file.seek(0, os.SEEK_END)

    def wait_for(self, method, count=1):
        """Reads on until `count` different volumes have had the call; returns the time of that."""
        seen = set()

        def reached():
            while line := self.file.readline():
                microseconds, name, volume = line.split()
                if name == method:
                    if volume == "refused":
                        raise RuntimeError("the host refused the driver")
                    seen.add(volume)
                    if len(seen) == count:
                        return int(microseconds) / 1e6
        return wait_until(reached, f"{count} of {method}", pause_s=0.02)


class Host:
    """A workload is a process that sleeps, with its volumes. A subclass has:

    start()                 brings the host up, with the driver usable
    register(volumes)       makes volumes known
    request(name, volumes)  asks for a workload; returns the time just before the request was sent
    holder(name)            waits until the workload runs, and returns its PID
    wait_free(volume)       returns the time at which the volume had no claim
    forget(name)            waits until nothing is left of a workload that has ended
    """

    def __init__(self, programs, directory):
        self.programs, self.directory = programs, directory
        directory.mkdir()
        self.processes = Processes(directory)
        self.calls = CallLog()
        self.sleeps = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.processes.close()

    def start_driver(self, name, registry=None):
        socket = Path(tempfile.mkdtemp()) / "csi.sock"
        announcement = [registry / f"{name}-reg.sock"] if registry else []
        process = self.processes.start(self.programs / "bench/berth-bench-driver", name, socket,
                                       self.calls.path, *announcement)
        return process, socket

    def time_registration(self, name, registry):
        self.calls.skip()
        process, _ = self.start_driver(name, registry)
        began = self.calls.wait_for("Announce")
        return process, self.calls.wait_for("NotifyRegistrationStatus") - began

    def sleep_seconds(self, name):
        """Each workload sleeps for another time, by which its process is found."""
        return str(self.sleeps.setdefault(name, 86400 + len(self.sleeps)))

    def holder(self, name):
        return wait_until(lambda: find_processes("/bin/sleep", self.sleep_seconds(name)),
                          f"{name} to run", pause_s=0.05)[0]

    def end(self, name, pid):
        began = now()
        os.kill(pid, signal.SIGKILL)
        return began
