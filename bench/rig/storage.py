"""What the user of a `local` volume feels: the pause of a snapshot, and the cost of an image."""

import contextlib
import fcntl
import json
import mmap
import os
import random
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

from rig.berth import SPACE, Berth, wanting
from rig.sizes import Sizes
from rig.tools import Samples, now, timed, wait_until

MIB = 1 << 20
PAGE_BYTES = 8192
CHUNK_BYTES = 4 * MIB
FIFREEZE, FITHAW = 0xc0045877, 0xc0045878
ROUNDS = 3
FIO_JOBS = {
    "overwrite": ["--rw=randwrite", "--fdatasync=1"],
    "append": ["--rw=write", "--fdatasync=1", "--fallocate=none", "--unlink=1", "--size=256M"],
    "read": ["--rw=randread", "--direct=1"],
}
NEEDS = {"pauses": ["mkfs.xfs", "mkfs.btrfs"], "writes": ["fio", "pg_config"]}


def run(*command: object, user: str | None = None) -> str:
    ended = subprocess.run(list(map(str, command)), capture_output=True, text=True, user=user,
                           cwd="/")
    if ended.returncode:
        raise RuntimeError(f"{command[0]} failed: {ended.stderr}")
    return ended.stdout


@contextlib.contextmanager
def volume(berth: Berth, name: str, *options: str) -> Iterator[Path]:
    berth.cli("volume", "create", name, *options)
    # berthd has closed a connection that was idle through a long copy.
    berth.api.close()
    workload = berth.api.call("PUT", f"{SPACE}/workloads/{name}", wanting(name))
    yield Path(workload["volumes"][0]["path"])
    berth.cli("release", name)
    berth.cli("volume", "delete", name)


def fill(file: Path, size_mib: int) -> None:
    fd = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_DIRECT)
    with mmap.mmap(-1, CHUNK_BYTES) as chunk:
        chunk.write(os.urandom(CHUNK_BYTES))
        for _ in range(size_mib * MIB // CHUNK_BYTES):
            os.write(fd, chunk)
    os.fsync(fd)
    os.close(fd)


def read_from_disk(file: Path) -> None:
    fd = os.open(file, os.O_RDONLY | os.O_DIRECT)
    with mmap.mmap(-1, CHUNK_BYTES) as chunk:
        while os.readv(fd, [chunk]):
            pass
    os.close(fd)


def longest_write(file: Path, action: Callable[[], object]) -> float:
    """Of synced writes to random pages, a millisecond apart, for as long as the action takes."""
    fd, done = os.open(file, os.O_WRONLY | os.O_DSYNC), Event()
    pages = file.stat().st_size // PAGE_BYTES

    def write() -> float:
        longest_s = 0.0
        while not done.wait(0.001):
            at = random.randrange(pages) * PAGE_BYTES
            longest_s = max(longest_s, timed(os.pwrite, fd, os.urandom(PAGE_BYTES), at))
        return longest_s

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        try:
            time.sleep(0.1)
            action()
        finally:
            done.set()
    os.close(fd)
    return writer.result()


def freeze_and_thaw(path: Path) -> None:
    fd = os.open(path, os.O_RDONLY)
    fcntl.ioctl(fd, FIFREEZE)
    fcntl.ioctl(fd, FITHAW)
    os.close(fd)


def pause(berth: Berth, label: str, size_mib: int, rounds: int, sized: bool = True) -> Samples:
    samples: Samples = {f"{figure}_{label}": [] for figure in ("pause", "cut")}
    options = ["--size", f"{size_mib * 11 // 10 + 64}Mi"] if sized else []
    with volume(berth, "db", *options) as path:
        table = path / "table"
        fill(table, size_mib)

        def snapshot() -> None:
            began = now()
            berth.cli("snapshot", "create", "db", "s")
            samples[f"cut_{label}"].append(now() - began)

        for _ in range(rounds):
            samples[f"pause_{label}"].append(longest_write(table, snapshot))
            berth.cli("snapshot", "delete", "s")
        if label == "own":
            samples["pause_reading"] = [timed(read_from_disk, table) for _ in range(rounds)]
            samples["pause_freeze"] = [longest_write(table, lambda: freeze_and_thaw(path))
                                       for _ in range(rounds)]
    return samples


@contextlib.contextmanager
def host_on(outer: Berth, fs_type: str, size_mib: int) -> Iterator[Berth]:
    """Another berthd, with its root on a new filesystem on a loop device."""
    image, top = outer.directory / f"{fs_type}.image", outer.directory / fs_type
    top.mkdir(exist_ok=True)
    run("truncate", "--size", f"{size_mib}M", image)
    run(f"mkfs.{fs_type}", "-q", image)
    run("fallocate", "--length", f"{size_mib}M", image)
    run("mount", "-o", "loop", image, top)
    try:
        run("losetup", "--direct-io=on", run("findmnt", "-no", "SOURCE", top).strip())
        with Berth(outer.programs, top / "host") as berth:
            berth.launch()
            wait_until(lambda: berth.has_plugin("local"), "berthd and its built-in driver")
            yield berth
    finally:
        run("umount", "--lazy", top)
        image.unlink()


def pauses(berth: Berth, sizes: Sizes) -> Samples:
    small, large = sizes.pause_mib
    samples = pause(berth, "own", small, ROUNDS)
    for label, size_mib, rounds in ("small", small, ROUNDS), ("large", large, 1):
        for fs_type in "xfs", "btrfs":
            disk_mib = size_mib * 9 // 4 + 2048
            # The last one's room comes back once its loop device has gone.
            wait_until(lambda: shutil.disk_usage(berth.directory).free > disk_mib * MIB,
                       f"{disk_mib} MiB of free space")
            with host_on(berth, fs_type, disk_mib) as host:
                samples |= pause(host, f"{fs_type}_{label}", size_mib, rounds)
                if fs_type == "btrfs":
                    samples |= pause(host, f"directory_{label}", size_mib, ROUNDS, sized=False)
    return samples


def fio(file: Path, job: str, seconds: float) -> float:
    """The mean time of one operation, with its sync."""
    output = run("fio", "--name=job", f"--filename={file}", f"--bs={PAGE_BYTES}", *FIO_JOBS[job],
                 f"--runtime={int(seconds * 1000)}ms", "--output-format=json")
    [result] = json.loads(output)["jobs"]
    return 1 / float(result["read"]["iops"] + result["write"]["iops"])


@contextlib.contextmanager
def postgres(path: Path, scale: int) -> Iterator[Callable[[int], float]]:
    """Yields a function that runs pgbench for some seconds, and gives the time of a transaction."""
    programs = Path(run("pg_config", "--bindir").strip())
    # Its user may not enter berth's root.
    top = Path(tempfile.mkdtemp())
    run("mount", "--bind", path, top)
    data = top / "postgres"
    data.mkdir()
    shutil.chown(data, "nobody")

    def call(program: str, *arguments: object) -> str:
        return run(programs / program, *arguments, user="nobody")

    def pgbench(seconds: int) -> float:
        output = call("pgbench", "-h", data, "-n", "-c", 4, "-T", seconds, "postgres")
        return 1 / float(re.findall(r"tps = ([\d.]+)", output)[0])

    call("initdb", "--auth=trust", "--locale=C", data)
    call("pg_ctl", "start", "-D", data, "-l", data / "log", "-o", f"-h '' -k {data}")
    call("pgbench", "-h", data, "-i", "-q", "-s", scale, "postgres")
    yield pgbench
    call("pg_ctl", "stop", "-D", data)
    run("umount", top)


def writes(berth: Berth, sizes: Sizes) -> Samples:
    """A directory volume is the host's own filesystem, and a block volume a bare loop device."""
    samples: Samples = {}
    with contextlib.ExitStack() as stack:
        places = {"host": stack.enter_context(volume(berth, "host")),
                  "sized": stack.enter_context(volume(berth, "sized", "--size", "2Gi"))}
        files = {name: path / "table" for name, path in places.items()}
        files["loop"] = stack.enter_context(
            volume(berth, "loop", "--size", f"{sizes.fio_mib}Mi", "--block"))
        for file in files.values():
            fill(file, sizes.fio_mib)
        logs = {name: path / "log" for name, path in places.items()}
        for job in FIO_JOBS:
            for name, file in [*(logs if job == "append" else files).items()] * ROUNDS:
                samples.setdefault(f"{job}_{name}", []).append(fio(file, job, sizes.fio_s))

        servers = {name: stack.enter_context(postgres(path, sizes.pgbench_scale))
                   for name, path in places.items()}
        os.sync()
        for name, pgbench in [*servers.items()] * ROUNDS:
            samples.setdefault(f"pgbench_{name}", []).append(pgbench(sizes.pgbench_s))
    return samples
