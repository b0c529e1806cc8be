"""berthd, with its defaults."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from rig.host import DRIVER_NAME, REST_S, Host
from rig.tools import Http, Json, Process, find_processes, in_parallel, now, wait_until

SPACE = "/v1/namespaces/default"
POLL_S = 0.0002


def wanting(*volumes: str, **more: object) -> Json:
    return {"holder": {"type": "manual"}, "volumes": [{"name": name} for name in volumes], **more}


class Berth(Host):
    name = "berth"

    def __init__(self, programs: Path, directory: Path) -> None:
        super().__init__(programs, directory)
        self.root = directory / "root"
        self.socket = self.root / "berth.sock"
        self.api = Http(self.socket)
        self.holders: dict[str, Process] = {}
        self.flags: list[object] = []

    def __exit__(self, *_: object) -> None:
        """What berthd starts is made to outlive it."""
        supervised = []
        with contextlib.suppress(OSError):
            supervised = [process["pid"] for name in ("local", "host") if self.has_plugin(name)
                          for process in self.api.call("GET", f"/v1/plugins/{name}")["processes"]
                          if "pid" in process]
        self.processes.close()
        for pid in supervised:
            os.kill(pid, signal.SIGKILL)
        subprocess.run(["umount", "--lazy", self.root], stderr=subprocess.DEVNULL)

    def version(self) -> str:
        return str(self.api.call("GET", "/v1/status")["version"])

    def launch(self) -> None:
        self.api.close()
        self.daemon = self.processes.start(self.programs / "berthd", "--root", self.root,
                                           "--node", "bench", "--cdi-dir", self.directory / "cdi",
                                           *self.flags)

    def has_plugin(self, name: str) -> bool:
        return any(entry["name"] == name and entry["healthy"]
                   for entry in self.api.call("GET", "/v1/plugins"))

    def start(self) -> None:
        self.launch()
        wait_until(lambda: self.has_plugin("local"), "berthd and its built-in driver")
        self.add_driver(DRIVER_NAME)

    def add_driver(self, name: str) -> Process:
        process, socket = self.start_driver(name)
        self.api.call("POST", f"/v1/plugins/{name}/instances",
                      {"socket": str(socket), "settings": {"verifyMounts": False}})
        return process

    def helper_pids(self) -> list[int]:
        """The built-in driver, and the process that keeps its log."""
        [driver] = self.api.call("GET", "/v1/plugins/local")["processes"]
        log = self.root / "supervised" / driver["id"] / "log"
        return [driver["pid"], *find_processes("--log", log)]

    def cli(self, *arguments: str) -> None:
        subprocess.run([self.programs / "berth", "--root", self.root, *arguments], check=True,
                       stdout=subprocess.DEVNULL)

    def for_each(self, job: Callable[[Http, str], object], items: Iterable[str]) -> None:
        self.api.close()
        in_parallel(self.socket, job, items)

    def register(self, volumes: list[str], plugin: str = DRIVER_NAME) -> None:
        self.for_each(lambda api, name: api.call("PUT", f"{SPACE}/volumes/{name}",
                                                 {"plugin": plugin, "handle": name}), volumes)

    def create_local(self, volumes: list[str]) -> None:
        self.for_each(lambda api, name: api.call("PUT", f"{SPACE}/volumes/{name}",
                                                 {"plugin": "local"}), volumes)

    def hold(self, volumes: list[str]) -> None:
        """One workload for each."""
        self.for_each(lambda api, name: api.call("PUT", f"{SPACE}/workloads/{name}", wanting(name)),
                      volumes)

    def cycle(self, wants: Json, name: str = "cycle", api: Http | None = None) -> None:
        (api or self.api).call("PUT", f"{SPACE}/workloads/{name}", wants)
        (api or self.api).call("DELETE", f"{SPACE}/workloads/{name}")

    def wait_released(self) -> None:
        """Waits for workloads that end by themselves."""
        wait_until(lambda: not self.api.call("GET", f"{SPACE}/workloads"), "the workloads to end")

    def request(self, name: str, volumes: list[str]) -> float:
        self.holders[name] = self.processes.start("/bin/sleep", "infinity")
        wants = wanting(*volumes, holder={"type": "process", "pid": self.holders[name].pid})
        self.api.call("GET", "/v1/status")
        began = now()
        self.api.call("PUT", f"{SPACE}/workloads/{name}", wants)
        return began

    def holder(self, name: str) -> int:
        return self.holders[name].pid

    def wait_free(self, volume: str) -> float:
        wait_until(lambda: not self.api.call("GET", f"{SPACE}/volumes/{volume}")["claims"],
                   f"{volume} to be free", POLL_S)
        return now()

    def free(self, name: str, pid: int, volume: str) -> float:
        """It asks only after the event, as Nomad is asked with a query that blocks. Polling all
        along would take one of the cores."""
        latest = self.api.call("GET", "/v1/events")[-1]["sequence"]
        with contextlib.closing(Http(self.socket)) as listener:
            events = listener.follow("/v1/events?follow=true")
            next(event for event in events if event["sequence"] == latest)
            time.sleep(REST_S)
            began = self.end(name, pid)
            next(event for event in events if event["reason"] == "used")
            return self.wait_free(volume) - began

    def forget(self, name: str) -> None:
        self.processes.kill(self.holders.pop(name))
        self.api.call("DELETE", f"{SPACE}/workloads/{name}")

    def registration(self, name: str) -> float:
        """Until the API shows the plugin healthy, which is after the plugin has been told."""
        self.calls.skip()
        process, _ = self.start_driver(name, self.root / "plugins_registry")
        wait_until(lambda: self.api.call("GET", f"/v1/plugins/{name}")["healthy"], name, POLL_S)
        usable = now()
        elapsed_s = usable - self.calls.wait_for("Announce")
        self.calls.wait_for("NotifyRegistrationStatus")
        (self.root / f"plugins_registry/{name}-reg.sock").unlink()
        self.processes.kill(process)
        return elapsed_s
