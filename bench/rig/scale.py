"""Ten times as many of something: how much more CPU time and memory does each command take?

Each kind runs at both sizes on a fresh berthd. It is a generator that does a step and then names
it; what it does before a step without a name is set-up."""

import json
import resource
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from rig.berth import SPACE, Berth, wanting
from rig.compare import names
from rig.host import DRIVER_NAME
from rig.sizes import Sizes
from rig.tools import Json, Samples, status_field, wait_until

NEEDS = ["time"]
TIMES = 10
# One reading is too short to measure.
READINGS = 5

Steps = Iterator[str | None]


class Metered(Berth):
    """Counts berthd and the commands. What a driver takes is the driver's."""

    command_peak_kib = 0

    def cli(self, *arguments: str) -> None:
        # A child of ours would count this interpreter's memory as its own.
        peak = self.directory / "peak"
        subprocess.run(["time", "-f", "%M", "-o", peak, self.programs / "berth", "--root",
                        self.root, *arguments], check=True, stdout=subprocess.DEVNULL)
        self.command_peak_kib = max(self.command_peak_kib, int(peak.read_text()))

    def read(self, *arguments: str) -> None:
        for _ in range(READINGS):
            self.cli(*arguments)

    def send(self, verb: str, objects: list[Json]) -> None:
        file = self.directory / "objects.yaml"
        file.write_text("\n---\n".join(map(json.dumps, objects)))
        self.cli(verb, "-f", str(file))

    def cpu_s(self) -> float:
        commands = resource.getrusage(resource.RUSAGE_CHILDREN)
        clock = ~self.daemon.pid << 3 | 2  # as clock_getcpuclockid makes it
        return commands.ru_utime + commands.ru_stime + time.clock_gettime(clock)

    def peak_bytes(self) -> int:
        daemon_kib = status_field(Path(f"/proc/{self.daemon.pid}/status"), "VmHWM")
        return (daemon_kib + self.command_peak_kib) * 1024


def manifest(api_version: str, kind: str, name: str, **fields: object) -> Json:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def life(berth: Metered, objects: list[Json], list_them: Callable[[], object]) -> Steps:
    """The second apply finds half of its objects there."""
    berth.send("apply", objects[:len(objects) // 2])
    berth.send("apply", objects)
    yield "apply"
    list_them()
    yield "list"
    berth.send("delete", objects)
    yield "delete"


def claim_manifest(name: str, storage_class: str) -> Json:
    return manifest("v1", "PersistentVolumeClaim", name, spec={
        "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}},
        "storageClassName": storage_class})


def volumes(berth: Metered, count: int) -> Steps:
    berth.send("apply", [manifest("storage.k8s.io/v1", "StorageClass", "plain", provisioner="local",
                                  parameters={"backing": "directory"})])
    yield None
    yield from life(berth, [claim_manifest(name, "plain")
                            for name in names("v", count)],
                    lambda: berth.read("volume", "list"))


def classes(berth: Metered, count: int) -> Steps:
    yield from life(berth, [manifest("storage.k8s.io/v1", "StorageClass", name, provisioner="local")
                            for name in names("c", count)],
                    lambda: berth.read("class", "list"))


def snapshots(berth: Metered, count: int) -> Steps:
    """Ten of each volume."""
    sources = names("v", max(count // 10, 1))
    berth.create_local(sources)
    yield None
    yield from life(berth, [
        manifest("snapshot.storage.k8s.io/v1", "VolumeSnapshot", f"s{i}",
                 spec={"source": {"persistentVolumeClaimName": sources[i % len(sources)]}})
        for i in range(count)], lambda: berth.read("snapshot", "list"))


def bindings(berth: Metered, count: int) -> Steps:
    """No claim names its PersistentVolume, so each is given the smallest that fits."""
    objects = []
    for i in range(count):
        objects.append(manifest("v1", "PersistentVolume", f"pv{i}", spec={
            "accessModes": ["ReadWriteOnce"], "capacity": {"storage": f"{i + 1}Mi"},
            "csi": {"driver": DRIVER_NAME, "volumeHandle": f"pv{i}"}}))
        objects.append(claim_manifest(f"c{i}", ""))
    yield from life(berth, objects, lambda: berth.read("volume", "list"))


def waiters(berth: Metered, count: int) -> Steps:
    """They queue for one volume, and each lets it go as soon as it has it."""
    berth.register(["v"])
    yield None
    for name in names("w", count):
        berth.api.call("PUT", f"{SPACE}/workloads/{name}?wait=false", wanting("v"))
    yield "queue"
    berth.read("status")
    berth.read("workload", "list")
    yield "list"
    for name in names("w", count):
        berth.api.call("PUT", f"{SPACE}/workloads/{name}", wanting("v"))
        berth.api.call("DELETE", f"{SPACE}/workloads/{name}")
    yield "drain"


def claims(berth: Metered, count: int) -> Steps:
    """All on one volume, one after the other."""
    berth.api.call("PUT", f"{SPACE}/volumes/v",
                   {"plugin": DRIVER_NAME, "handle": "v", "accessMode": "multi-node-multi-writer"})
    yield None
    for name in names("w", count):
        berth.api.call("PUT", f"{SPACE}/workloads/{name}", wanting("v"))
    yield "acquire"
    berth.read("volume", "inspect", "v")
    berth.read("workload", "list")
    yield "list"
    for name in names("w", count):
        berth.api.call("DELETE", f"{SPACE}/workloads/{name}")
    yield "release"


def objects(berth: Metered, count: int) -> Steps:
    """Custom resources in the Kubernetes API stand-in."""
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    berth.send("apply", [manifest(
        "apiextensions.k8s.io/v1", "CustomResourceDefinition", "disks.null.bench",
        spec={"group": "null.bench", "scope": "Cluster",
              "names": {"kind": "Disk", "plural": "disks"},
              "versions": [{"name": "v1", "served": True, "storage": True,
                            "schema": {"openAPIV3Schema": schema}}]})])
    yield None
    disks = [manifest("null.bench/v1", "Disk", name, spec={"size": "1Gi"})
             for name in names("d", count)]
    yield from life(berth, disks, lambda: [
        berth.api.call("GET", "/v1/custom-resources/disks.null.bench") for _ in range(READINGS)])


KINDS: dict[str, Callable[[Metered, int], Steps]] = {
    kind.__name__: kind
    for kind in (volumes, classes, snapshots, bindings, waiters, claims, objects)}


def costs(berth: Metered, steps: Steps) -> dict[str, float]:
    """CPU time by step, and how far the peak of memory rose over that of an idle berth."""
    berth.start()
    berth.cli("status")
    idle_bytes, spent_s = berth.peak_bytes(), berth.cpu_s()
    figures = {}
    for step in steps:
        if step:
            figures[step] = berth.cpu_s() - spent_s
        spent_s = berth.cpu_s()
    wait_until(lambda: berth.api.call("GET", "/v1/status")["unsettledCount"] == 0,
               "berth to settle", pause_s=0.05)
    return {**figures, "memory": max(berth.peak_bytes() - idle_bytes, resource.getpagesize())}


def measure(host: Berth, sizes: Sizes) -> Samples:
    figures: Samples = {}
    for kind, run in KINDS.items():
        # The short run is made before and after the long one, since the speed of a machine drifts.
        runs = []
        for number, times in enumerate([1, TIMES, 1]):
            with Metered(host.programs, host.directory / f"{kind}{number}") as berth:
                runs.append(costs(berth, run(berth, times * sizes.usual)))
        before, tenfold, after = runs
        usual = {step: (before[step] + after[step]) / 2 for step in before}
        for step in usual:
            figures[f"growth/{kind}/{step}/usual"] = [usual[step]]
            figures[f"growth/{kind}/{step}/tenfold"] = [tenfold[step]]
        ratios = {step: tenfold[step] / usual[step] for step in usual}
        figures[f"growth_memory_{kind}"] = [ratios.pop("memory")]
        figures[f"growth_cpu_{kind}"] = [max(ratios.values())]
    return figures
