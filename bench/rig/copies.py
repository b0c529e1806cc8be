"""`berth volume dump` beside tar."""

import os
import resource
import subprocess
from pathlib import Path

from rig.berth import SPACE, Berth, wanting
from rig.growth import settle
from rig.sizes import Sizes
from rig.tools import Samples, now

MIB = 1 << 20
LARGE_FILE_MIB = 16
SMALL_FILE_BYTES = 8192
ROUNDS = 5
TAR = ["tar", "--format=posix", "--xattrs", "--acls", "--sparse", "--numeric-owner", "-c", "-C"]


def cpu_s(berth: Berth) -> float:
    """Of the commands that have ended, berthd and the driver; not of the kernel's own threads."""
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    ticks = sum(int(field) for pid in (berth.daemon.pid, berth.helper_pids()[0])
                for field in Path(f"/proc/{pid}/stat").read_text().split(") ")[1].split()[11:15])
    return used.ru_utime + used.ru_stime + ticks / os.sysconf("SC_CLK_TCK")


def remount(berth: Berth) -> Path:
    """So that tar, like a dump, does not find the files in the cache of a mounted filesystem."""
    berth.api.call("DELETE", f"{SPACE}/workloads/server")
    workload = berth.api.call("PUT", f"{SPACE}/workloads/server", wanting("db"))
    return Path(workload["volumes"][0]["path"])


def dump(berth: Berth, sizes: Sizes) -> Samples:
    """The volume holds large and small files, as a database does. Archives go to its disk."""
    figures: Samples = {}

    def measure(figure: str, *command: str | Path) -> None:
        settle(berth)
        with open(berth.directory / "output", "wb") as output:
            cpu_before, began = cpu_s(berth), now()
            subprocess.run(command, stdout=output, check=True)
            figures.setdefault(figure, []).append(now() - began)
            figures.setdefault(f"{figure}_cpu", []).append(cpu_s(berth) - cpu_before)
        (berth.directory / "output").unlink()

    berth.cli("volume", "create", "db", "--size", f"{2 * sizes.dump_mib + 64}Mi")
    path = remount(berth)
    for number in range(sizes.dump_mib // LARGE_FILE_MIB):
        (path / f"large-{number}").write_bytes(os.urandom(LARGE_FILE_MIB * MIB))
    for number in range(sizes.dump_files):
        (path / f"small-{number}").write_bytes(os.urandom(SMALL_FILE_BYTES))

    cli: list[str | Path] = [berth.programs / "berth", "--root", berth.root]
    for _ in range(ROUNDS):
        measure("tar", *TAR, remount(berth), ".")
        measure("snapshot", *cli, "snapshot", "create", "db", "s")
        measure("snapshot_delete", *cli, "snapshot", "delete", "s")
        measure("dump_busy", *cli, "volume", "dump", "db")
        berth.api.call("DELETE", f"{SPACE}/workloads/server")
        measure("dump_idle", *cli, "volume", "dump", "db")
    figures["dump_net"] = [whole - snapshot for whole, snapshot
                           in zip(figures["dump_busy"], figures["snapshot"])]
    return figures
