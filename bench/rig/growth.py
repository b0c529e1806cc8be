"""How berth's costs grow. Each function takes a fresh berthd, and maps figures to their samples."""

import multiprocessing
import os
import signal
import stat
from pathlib import Path

from rig.berth import SPACE, Berth, wanting
from rig.compare import names
from rig.sizes import Sizes
from rig.tools import Http, Json, Samples, rss_bytes, timed, wait_until, wakeups_per_second

CLIENTS = 64
UNASSIGNED_MAJOR = 60


def cycles(berth: Berth, wants: Json, runs: int) -> list[float]:
    return [timed(berth.cycle, wants) for _ in range(runs + 1)][1:]


def settle(berth: Berth) -> None:
    wait_until(lambda: berth.api.call("GET", "/v1/status")["unsettledCount"] == 0,
               "berth to settle", pause_s=0.05)
    # Otherwise the next commits would also write out what the set-up left in the page cache.
    os.sync()


def restart_times(berth: Berth, count: int) -> list[float]:
    samples = []
    for _ in range(3):
        began = berth.restart()
        samples.append(berth.calls.wait_for("NodePublishVolume", count) - began)
        settle(berth)
    return samples


def claims(berth: Berth, sizes: Sizes) -> Samples:
    """Each claim has a workload and a volume of its own."""
    few, some, all = sizes.claims
    figures: Samples = {}

    def grow(start: int, stop: int) -> None:
        before = rss_bytes(berth.daemon.pid)
        berth.register(names("v", start, stop))
        registered = rss_bytes(berth.daemon.pid)
        berth.hold(names("v", start, stop))
        settle(berth)
        figures["rss_per_volume"] = [(registered - before) / (stop - start)]
        figures["rss_per_claim"] = [(rss_bytes(berth.daemon.pid) - registered) / (stop - start)]

    berth.register(["extra"])
    grow(0, few)
    figures["cycle_few"] = cycles(berth, wanting("extra"), sizes.runs)
    grow(few, some)
    figures["wakeups"] = [wakeups_per_second(berth.daemon.pid, sizes.idle_s)]
    figures["restart_some"] = restart_times(berth, some)
    grow(some, all)
    figures["cycle_all"] = cycles(berth, wanting("extra"), sizes.runs)
    figures["restart_all"] = restart_times(berth, all)
    return figures


def churn(berth: Berth, sizes: Sizes) -> Samples:
    """Many clients acquire and release at once, each workload under a new name."""
    berth.register(names("v", CLIENTS))
    samples: list[float] = []

    def client(api: Http, volume: str, count: int) -> None:
        for i in range(count):
            samples.append(timed(berth.cycle, wanting(volume), f"{volume}-{i}", api))

    def run(total: int) -> None:
        berth.for_each(lambda api, volume: client(api, volume, total // CLIENTS + 1),
                       names("v", CLIENTS))

    run(sizes.cycles // 10)
    warm = rss_bytes(berth.daemon.pid)
    samples.clear()
    elapsed_s = timed(run, sizes.cycles)
    return {"rss_warm": [warm], "rss_churned": [rss_bytes(berth.daemon.pid)],
            "cycle_crowd": samples, "cycles_per_second": [len(samples) / elapsed_s]}


def devices(berth: Berth, sizes: Sizes) -> Samples:
    """The built-in DRA driver hands out nodes that nothing opens."""
    nodes = berth.directory / "dev"
    nodes.mkdir()
    berth.cli("plugin", "run", "host", "--type", "dra", "--", "berth-dra-host", f"{nodes}/*")
    figures: Samples = {}
    made = 0
    for figure, count in zip(["device_few", "device_all"], sizes.devices):
        for i in range(made, count):
            os.mknod(nodes / f"d{i}", stat.S_IFCHR | 0o600, os.makedev(UNASSIGNED_MAJOR, i))
        made = count
        wait_until(lambda: len(berth.api.call("GET", "/v1/devices")) == count, "the devices", 0.1)
        settle(berth)
        figures[figure] = []
        for _ in range(sizes.runs):
            figures[figure].append(timed(berth.api.call, "PUT", f"{SPACE}/workloads/w",
                                         wanting(devices=[{"class": "host", "count": 1}])))
            berth.api.call("DELETE", f"{SPACE}/workloads/w")
    return figures


def status_under_load(berth: Berth, sizes: Sizes) -> Samples:
    """Bursts of acquires, all sent at once. A tenth of them wait for a driver that is stopped."""
    stuck, flowing = names("stuck", sizes.burst // 10), names("v", sizes.burst * 9 // 10)
    driver = berth.add_driver("hung.bench")
    berth.register(stuck, "hung.bench")
    berth.register(flowing)
    settle(berth)
    figures: Samples = {"status_idle": [timed(berth.cli, "status") for _ in range(sizes.runs)],
                        "status_busy": [], "version_busy": []}

    def send(volumes: list[str]) -> list[Http]:
        clients = [Http(berth.socket).connect() for _ in volumes]
        for client, name in zip(clients, volumes):
            client.send("PUT", f"{SPACE}/workloads/{name}", wanting(name))
        return clients

    def burst() -> None:
        for client in send(flowing):
            client.receive()
            client.close()

    driver.send_signal(signal.SIGSTOP)
    waiting = send(stuck)
    while len(figures["status_busy"]) < sizes.runs:
        # In a process of its own, so that this one's timing does not wait for the interpreter.
        sender = multiprocessing.get_context("fork").Process(target=burst)
        sender.start()
        while sender.is_alive():
            figures["status_busy"].append(timed(berth.cli, "status"))
            figures["version_busy"].append(timed(berth.cli, "--version"))
        if sender.exitcode:
            raise RuntimeError("an acquire failed")
        berth.for_each(lambda api, name: api.call("DELETE", f"{SPACE}/workloads/{name}"), flowing)
    driver.send_signal(signal.SIGCONT)
    for client in waiting:
        client.receive()
    return figures


def real_mounts(berth: Berth, sizes: Sizes) -> Samples:
    """Volumes of the built-in driver, with verification on, until the host has that many mounts."""
    def count() -> int:
        return Path("/proc/self/mountinfo").read_text().count(f" {berth.root}/")

    berth.create_local(["extra", "v0"])
    berth.hold(["v0"])
    figures: Samples = {}
    per_volume, held = count(), 1
    for label, mounts in zip(["few", "some", "all"], sizes.claims):
        volumes = names("v", held, mounts // per_volume)
        berth.create_local(volumes)
        berth.hold(volumes)
        held += len(volumes)
        settle(berth)
        runs = max(sizes.runs // 10, 3)
        figures[f"mounts_cycle_{label}"] = cycles(berth, wanting("extra"), runs)
        figures[f"mounts_run_{label}"] = []
        for _ in range(runs):
            figures[f"mounts_run_{label}"].append(
                timed(berth.cli, "run", "-v", f"extra:{berth.directory}/data", "--", "true"))
            berth.wait_free("extra")
            settle(berth)
    return figures
