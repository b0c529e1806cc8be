#!/usr/bin/python3
"""Measures berth beside Nomad and kubelet, if they are on the PATH.

docs/reference/performance.md has the method.

It puts itself in namespaces of its own, since the peers must not run outside such."""

import argparse
import dataclasses
import json
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from rig import backups, compare, containers, copies, growth, report, scale, storage
from rig.berth import Berth
from rig.chart import chart
from rig.host import Host
from rig.kubelet import Kubelet
from rig.nomad import Nomad
from rig.sizes import QUICK, Sizes
from rig.tools import Json, Samples

REPOSITORY = Path(__file__).resolve().parents[1]
PEERS: dict[str, type[Host]] = {"nomad": Nomad, "kubelet": Kubelet}
GROWTH = {"claims": growth.claims, "churn": growth.churn, "devices": growth.devices,
          "status": growth.status_under_load, "mounts": growth.real_mounts, "dump": copies.dump,
          "backup": backups.second_backup, "pauses": storage.pauses, "writes": storage.writes,
          "docker": containers.docker_run, "installed": containers.installed_driver,
          "growth": scale.measure}
# kubelet leaves attaching to a controller manager and a sidecar.
ATTACHING = {"berth-attach": "berth", "nomad-attach": "nomad"}
PARTS = ["floor", "berth", *PEERS, *ATTACHING, *GROWTH]
NEED_ROOT = [*PEERS, "devices", "dump", *storage.NEEDS, *containers.NEEDS]
NEEDS = {"backup": ["restic"], "growth": scale.NEEDS, **storage.NEEDS, **containers.NEEDS}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--programs", type=Path, default=REPOSITORY / "build/release")
    parser.add_argument("--output", type=Path, default=REPOSITORY / "build/bench",
                        help="for results.json, chart.svg and the hosts' state: a real disk")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to try the benchmark out")
    parser.add_argument("--state", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    if arguments.state and not os.environ.get("BERTH_ISOLATED"):
        parser.error("--state is only for the benchmark's own use")
    return arguments


def run_isolated(arguments: argparse.Namespace) -> int:
    """The state is removed from out here, where nothing is mounted in it."""
    arguments.output.mkdir(parents=True, exist_ok=True)
    state = tempfile.mkdtemp(prefix="state.", dir=arguments.output.resolve())
    status = subprocess.call([REPOSITORY / "scripts/isolate", sys.executable, __file__,
                              *sys.argv[1:], "--state", state])
    if status == 0:
        shutil.rmtree(state)
    else:
        print(f"The hosts' logs are in {state}.", file=sys.stderr)
    return status


def obstacle(part: str) -> str | None:
    in_user_namespace = Path("/proc/self/uid_map").read_text().split()[2] == "1"
    if part in NEED_ROOT and in_user_namespace:
        return "it needs root"
    needs = NEEDS.get(part, PEERS.get(part, Berth).needs)
    missing = [name for name in needs if not shutil.which(name)]
    return f"the PATH has no {', '.join(missing)}" if missing else None


def measure(part: str, programs: Path, directory: Path, sizes: Sizes,
            versions: dict[str, str]) -> tuple[str, Samples]:
    """Returns the host that the samples are of, and the samples."""
    if part == "floor":
        return part, compare.floor(programs, directory, sizes)
    with PEERS.get(ATTACHING.get(part, part), Berth)(programs, directory) as host:
        host.attaches = part in ATTACHING
        host.start()
        versions[host.name] = host.version()
        if host.attaches or not isinstance(host, Berth):
            return host.name, compare.measure(host, sizes)
        if part in GROWTH:
            return host.name, GROWTH[part](host, sizes)
        return host.name, {**compare.measure(host, sizes), **compare.other_ways(host, sizes)}


def describe_machine(state: Path) -> Json:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    filesystem = subprocess.check_output(["findmnt", "-no", "FSTYPE", "-T", state], text=True)
    return {"cpu": model[1] if model else os.uname().machine, "cores": os.cpu_count(),
            "kernel": os.uname().release, "filesystem": filesystem.split()[-1],
            "loadBefore": round(os.getloadavg()[0], 2)}


def save(result: Json, output: Path) -> None:
    """After each part, so that one that fails does not lose those before it."""
    result["targets"] = report.judge(result["figures"], result["sizes"])
    (output / "results.json").write_text(json.dumps(result, indent=1) + "\n")
    (output / "chart.svg").write_text(chart(result))


def main(arguments: argparse.Namespace) -> None:
    sizes = QUICK if arguments.quick else Sizes()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    # Sockets need a short path.
    state = Path(tempfile.mkdtemp(prefix=""))
    subprocess.run(["mount", "--bind", arguments.state, state], check=True)

    result: Json = {"machine": describe_machine(state), "sizes": dataclasses.asdict(sizes),
                    "versions": {}, "skipped": {}, "figures": {"berth": {}}}
    for part in arguments.parts or PARTS:
        if reason := obstacle(ATTACHING.get(part, part)):
            result["skipped"][part] = reason
            continue
        print(f"Measuring {part}...", file=sys.stderr, flush=True)
        os.sync()
        host, samples = measure(part, arguments.programs.resolve(), state / part, sizes,
                                result["versions"])
        result["figures"].setdefault(host, {}).update(
            {figure: report.summarise(values) for figure, values in samples.items()})
        save(result, arguments.output)

    save(result, arguments.output)
    print(report.tables(result), end="\n\n")
    for part, reason in result["skipped"].items():
        print(f"Not measured: {part}, because {reason}.")
    print(f"The same as JSON: {arguments.output / 'results.json'}")


if __name__ == "__main__":
    parsed = parse_arguments()
    if not parsed.state:
        sys.exit(run_isolated(parsed))
    main(parsed)
