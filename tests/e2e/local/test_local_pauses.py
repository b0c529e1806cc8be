"""berth-csi-local, called directly: what is copied while a volume's writers wait."""

import contextlib
import mmap
import os
import re
import signal
import threading
from pathlib import Path

import pytest

from support import disks, kernel
from support.disks import Disk
from support.local_driver import MIB, LocalDriver, failure, write_synced
from support.needs import need_programs
from support.wait import wait_until

THIN = {"provisioning": "thin"}
BLOCK = 4096
on_btrfs = pytest.mark.parametrize("pool", ["btrfs"], indirect=True)


@pytest.fixture
def pool(request, lab):
    disk = Disk(lab, getattr(request, "param", "ext4"), size=320 * MIB)
    driver = LocalDriver(lab, data=disk.mount(lab.directory("host")) / "local").start()
    lab.defer(disk.unmount)
    lab.defer(driver.stop)
    return driver


class Trace:
    """Stops the driver just before it freezes, which is when it makes a socket for its guard."""

    def __init__(self, driver, *options):
        need_programs("strace")
        self.driver, self.file = driver, driver.lab.directory("trace") / "calls"
        self.strace = driver.lab.spawn([
            "strace", "-f", "-s0", "-o", self.file, "-p", str(driver.command.pid), *options,
            "-e", "trace=socketpair,ioctl,pread64,perf_event_open,fsync,sync_file_range",
            "-e", "inject=socketpair:signal=SIGSTOP"])
        wait_until(lambda: "attached" in self.strace.stderr)

    @contextlib.contextmanager
    def before_the_freeze(self):
        wait_until(lambda: "stopped by SIGSTOP" in self.file.read_text())
        try:
            yield
        finally:
            self.driver.command.signal(signal.SIGCONT)

    def pause(self):
        """Ends the trace, and returns the calls between the freeze and the thaw."""
        self.strace.signal(signal.SIGINT)
        self.strace.wait(None)
        return re.search(r"FIFREEZE(.*)FITHAW", self.file.read_text(), re.DOTALL)[1]


def copied_bytes(calls):
    return sum(map(int, re.findall(r"pread64.* = (\d+)", calls) +
                   re.findall(r"src_length=(\d+)", calls)))


def need_tracing():
    if "tracefs" not in Path("/proc/filesystems").read_text():
        pytest.skip("this kernel has no tracing")


@pytest.mark.parametrize("pool, parameters, copy", [
    ("ext4", None, "snapshot"), ("ext4", None, "clone"), ("ext4", THIN, "snapshot"),
    ("xfs", None, "snapshot"), ("xfs", THIN, "snapshot"),
    ("btrfs", None, "snapshot"), ("btrfs", THIN, "snapshot")], indirect=["pool"])
def test_only_the_last_changes_are_copied_in_the_freeze(pool, background, parameters, copy):
    need_tracing()
    volume = pool.create("db", size=48 * MIB + 512, parameters=parameters)
    data = bytearray(os.urandom(24 * MIB))
    with volume as path:
        write_synced(path / "table", data)
        write_synced(path / "old", os.urandom(2 * MIB))
        trace = Trace(pool)
        call = background(getattr(volume, copy), "copy")
        with trace.before_the_freeze():
            (path / "old").unlink()
            disks.sync(path)
            with open(path / "table", "r+b") as table:
                for at, new in [(5, b"odd"), (MIB, bytes(MIB)), (20 * MIB, os.urandom(70000))]:
                    data[at:at + len(new)] = new
                    os.pwrite(table.fileno(), new, at)
            (path / "unsynced").write_text("too")
        made = call.result()
        pause = trace.pause()
        assert MIB < copied_bytes(pause) < 4 * MIB and "fsync" not in pause
        assert not volume.condition().abnormal
    with made if copy == "clone" else pool.restore("restored", made) as path:
        assert (path / "table").read_bytes() == data
        assert sorted(os.listdir(path)) == ["table", "unsynced"]


def test_what_is_discarded_during_a_copy_takes_no_room_in_it(pool, lab, background):
    need_tracing()
    volume = pool.create("db", size=48 * MIB, parameters=THIN)
    with volume as path:
        write_synced(path / "old", os.urandom(24 * MIB))
        trace = Trace(pool)
        call = background(volume.snapshot, "s")
        with trace.before_the_freeze():
            (path / "old").unlink()
            disks.sync(path)
            lab.run("fstrim", path)
        call.result()
        trace.pause()
    assert (pool.data / "snapshots/s/image").stat().st_blocks * 512 < 12 * MIB
    assert "not traced" not in pool.command.stderr


@pytest.mark.parametrize("why", ["cannot be traced", "were not traced"])
def test_copy_is_whole_though_the_kernel_does_not_report_every_write(pool, background, why):
    """The stopped driver reads no reports, so those of one CPU overflow their ring."""
    need_tracing()
    volume = pool.create("db", size=64 * MIB)
    with volume as path:
        write_synced(path / "table", os.urandom(2 * MIB))
        refusal = ["-e", "inject=perf_event_open:error=EPERM"] if "cannot" in why else []
        trace = Trace(pool, *refusal)
        call = background(volume.snapshot, "s")
        with trace.before_the_freeze(), mmap.mmap(-1, BLOCK) as block:
            cpus = os.sched_getaffinity(0)
            fd = os.open(path / "table", os.O_WRONLY | os.O_DIRECT)
            queue = Path(f"/sys/block/{Path(pool.loop_devices()[0]).name}/queue/rq_affinity")
            queue.write_text("2")
            os.sched_setaffinity(0, [min(cpus)])
            try:
                for _ in range(1 if refusal else 10000):
                    os.pwrite(fd, block, 0)
                os.pwrite(fd, block, MIB)
            finally:
                os.sched_setaffinity(0, cpus)
                os.close(fd)
        call.result()
        trace.pause()
        data = (path / "table").read_bytes()
    assert why in pool.command.stderr
    with pool.restore("restored", "s") as path:
        assert (path / "table").read_bytes() == data


@contextlib.contextmanager
def counting_in(background, files):
    """Writes each number to every file in turn, and syncs it."""
    stop = threading.Event()

    def count():
        number = 0
        while not stop.is_set():
            number += 1
            for file in files:
                write_synced(file, b"%9d" % number)

    writer = background(count)
    try:
        wait_until(lambda: files[-1].exists() and files[-1].read_text())
        yield
    finally:
        stop.set()
        writer.result()


@on_btrfs
def test_directory_on_btrfs_is_copied_as_of_one_instant_while_in_use(pool, background):
    volume = pool.create("db")
    names = [f"{number:02}" for number in range(20)]
    with volume as path, counting_in(background, [path / name for name in names]):
        copies = [volume.clone("clone"), pool.restore("restored", volume.snapshot("s"))]
        assert "pinned" in failure("FAILED_PRECONDITION", volume.delete)
    for copy in copies:
        numbers = [int((copy.home / "data" / name).read_text()) for name in names]
        assert numbers == sorted(numbers, reverse=True) and numbers[0] - numbers[-1] <= 1
    disks.fill(volume.home / "data")
    pool.rpc.DeleteSnapshot(snapshot_id="s")
    for each in [*copies, volume]:
        each.delete()
    assert pool.volume_ids() == [] and pool.rubbish() == []


@on_btrfs
def test_copy_on_btrfs_leaves_out_nothing_that_a_subvolume_snapshot_would(pool, lab):
    nested, plain = pool.create("nested"), pool.create("plain")
    (plain.home / "data").rmdir()
    (plain.home / "data/deep/inner").mkdir(parents=True)
    (nested.home / "data/deep").mkdir()
    lab.run("btrfs", "subvolume", "create", nested.home / "data/deep/inner")
    for volume in nested, plain:
        (volume.home / "data/deep/inner/file").write_text("kept")
        copy = volume.clone(f"of-{volume.id}")
        assert (copy.home / "data/deep/inner/file").read_text() == "kept"
        volume.delete()

    volume = pool.create("mounted")
    (volume.home / "data/inner").mkdir()
    kernel.mount("none", volume.home / "data/inner", "tmpfs")
    assert "mounted on" in failure("FAILED_PRECONDITION", volume.snapshot, "s")
    kernel.unmount(volume.home / "data/inner")
