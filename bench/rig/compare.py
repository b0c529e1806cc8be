"""The work that every host does alike. Each function maps the names of figures to their samples."""

import random
import subprocess
import time
from pathlib import Path

from rig.berth import SPACE, Berth, wanting
from rig.host import REST_S, Host, Rig
from rig.sizes import Sizes
from rig.tools import Samples, now, rss_bytes, timed, wait_until, wakeups_per_second

# After releasing many volumes, berth goes on freeing their directories.
MANY_REST_S = 0.5


def names(prefix: str, start: int, stop: int | None = None) -> list[str]:
    return [f"{prefix}{i}" for i in (range(start) if stop is None else range(start, stop))]


def rest(host: Host, loop_s: float = 0.1) -> None:
    """kubelet's loops tick, so a sample must not always start at the same point between ticks."""
    time.sleep(REST_S + (0 if host.name == "berth" else random.uniform(0, loop_s)))


def idle(host: Host, sizes: Sizes) -> Samples:
    time.sleep(sizes.settle_s)
    figures: Samples = {"rss": [rss_bytes(host.daemon.pid)]}
    if helpers := host.helper_pids():
        figures["rss_all"] = [rss_bytes(host.daemon.pid, *helpers)]
    if host.name != "berth":
        figures["wakeups"] = [wakeups_per_second(host.daemon.pid, sizes.peer_idle_s)]
    return figures


def one_volume(host: Host, runs: int) -> Samples:
    host.register(["one"])
    up, down = [], []
    for name in names("one-", runs + 1):
        rest(host)
        host.calls.skip()
        began = host.request(name, ["one"])
        up.append(host.calls.wait_for("NodePublishVolume") - began)
        pid = host.holder(name)
        rest(host, 1)
        down.append(host.free(name, pid, "one"))
        host.forget(name)
    # The first run only warms the host up.
    return {"publish": up[1:], "free": down[1:]}


def many_volumes(host: Host, volumes: list[str], runs: int) -> Samples:
    up, down = [], []
    for name in names("many-", runs):
        time.sleep(MANY_REST_S)
        rest(host)
        host.calls.skip()
        began = host.request(name, volumes)
        up.append(host.calls.wait_for("NodePublishVolume", len(volumes)) - began)
        pid = host.holder(name)
        rest(host, 1)
        began = host.end(name, pid)
        last_call = "ControllerUnpublishVolume" if host.attaches else "NodeUnstageVolume"
        down.append(host.calls.wait_for(last_call, len(volumes)) - began)
        host.forget(name)
    return {"many_up": up, "many_down": down}


def restarts(host: Host, volumes: list[str], runs: int) -> Samples:
    host.request("kept", volumes)
    pid = host.holder("kept")
    samples = []
    for _ in range(runs):
        rest(host)
        began = host.restart()
        samples.append(host.calls.wait_for("NodePublishVolume", len(volumes)) - began)
    host.end("kept", pid)
    host.calls.wait_for("NodeUnstageVolume", len(volumes))
    host.forget("kept")
    return {"restart": samples}


def registrations(host: Host, runs: int) -> Samples:
    samples = []
    for name in names("late-", runs):
        rest(host, 1)
        samples.append(host.registration(f"{name}.bench"))
    return {"registration": samples}


def measure(host: Host, sizes: Sizes) -> Samples:
    runs = sizes.runs if host.name == "berth" else sizes.peer_runs
    few = max(runs // 10, 3)
    volumes = names("many", sizes.many)
    figures = {**idle(host, sizes), **one_volume(host, runs)}
    host.register(volumes)
    figures.update(many_volumes(host, volumes, few))
    if host.attaches:
        return {f"{figure}_attach": samples for figure, samples in figures.items()}
    if host.name == "nomad":
        # It takes many seconds over a plugin, and its restart is not measured.
        return {**figures, **registrations(host, 1)}
    return {**figures, **registrations(host, 3 * few), **restarts(host, volumes, few)}


def remove_targets(pod: Path, count: int) -> float:
    """What the driver itself does in its unpublishes, with no call and no commit."""
    targets = [pod / name / "mount" for name in names("v", count)]
    for target in targets:
        target.mkdir(parents=True)
    return timed(lambda: list(map(Path.rmdir, targets)))


def floor(programs: Path, directory: Path, sizes: Sizes) -> Samples:
    with Rig(programs, directory) as host:
        _, socket = host.start_driver("floor")
        host.calls.wait_for("Listen")
        client = host.processes.start(programs / "bench/berth-bench-floor", socket, directory,
                                      stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        assert client.stdin and client.stdout
        samples = []
        for _ in range(sizes.runs + 1):
            time.sleep(REST_S)
            client.stdin.write(b"one\n")
            began = int(client.stdout.readline()) / 1e6
            samples.append(host.calls.wait_for("NodePublishVolume") - began)
    removals = [remove_targets(directory / f"pod{i}", sizes.many) for i in range(sizes.peer_runs)]
    return {"publish": samples[1:], "many_down": removals}


def other_ways(berth: Berth, sizes: Sizes) -> Samples:
    """berth through its command line, and with real mounts that it checks against the kernel."""
    berth.create_local(["real"])
    figures: Samples = {"publish_cli": [], "acquire_local": []}
    for _ in range(sizes.runs):
        rest(berth)
        berth.calls.skip()
        began = now()
        berth.cli("acquire", "w", "-v", "one")
        figures["publish_cli"].append(berth.calls.wait_for("NodePublishVolume") - began)
        berth.cli("release", "w")
        rest(berth)
        wait_until(lambda: berth.has_plugin("local"), "the built-in driver")
        figures["acquire_local"].append(
            timed(berth.api.call, "PUT", f"{SPACE}/workloads/w", wanting("real")))
        berth.api.call("DELETE", f"{SPACE}/workloads/w")
    return figures
