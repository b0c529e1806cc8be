"""What scheduled backups upload."""

import os
from pathlib import Path

from rig.berth import SPACE, Berth, wanting
from rig.sizes import Sizes
from rig.tools import Samples

FILE_BYTES = 256 << 10


def file_sizes(directory: Path) -> dict[Path, int]:
    return {path: path.stat().st_size for path in directory.rglob("*") if path.is_file()}


def second_backup(berth: Berth, sizes: Sizes) -> Samples:
    """A directory volume is the worst case: each copy of it has new inodes, so restic reads every
    file again and stores new metadata. The data is random, so nothing compresses."""
    repository = berth.directory / "repository"
    berth.api.call("PUT", f"{SPACE}/secrets/offsite", {
        "data": {"RESTIC_REPOSITORY": str(repository), "RESTIC_PASSWORD": "bench"}})
    berth.create_local(["data"])
    workload = berth.api.call("PUT", f"{SPACE}/workloads/user", wanting("data"))
    for number in range((sizes.backup_mib << 20) // FILE_BYTES):
        Path(workload["volumes"][0]["path"], f"file-{number}").write_bytes(os.urandom(FILE_BYTES))
    os.sync()
    berth.api.close()

    berth.cli("schedule", "create", "s", "--volume", "data", "--every", "24h", "--keep", "2",
              "--restic", "offsite")
    berth.cli("schedule", "run", "s")
    before = file_sizes(repository)
    berth.cli("schedule", "run", "s")
    added = sum(size for path, size in file_sizes(repository).items() if path not in before)
    berth.cli("release", "user")
    return {"backup_first": [sum(before.values())], "backup_second": [added]}
