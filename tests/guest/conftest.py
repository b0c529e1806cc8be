"""The `guest` fixture: a running Debian 12 with the package installed. See scripts/test-boot.

It is made in four steps, of which the first three are kept in the cache for as long as the files
that they are made from stay the same:

    root        install-debian: Debian's packages
    base-HASH   make-disk: a disk, a kernel and an initrd
    warm-HASH   a guest that has booted, started Docker and run `prepare`
    installed   its child, with the package, nas_driver.py and the extra files

Each test gets a new child of the last.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from machine import WORK, Guest
from steps import put_package_and_drivers

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("GUEST_CACHE", WORK)).resolve()


def digest(*names):
    paths = [path for name in names for path in [HERE / name, *sorted((HERE / name).rglob("*"))]]
    content = b"".join(path.read_bytes() for path in paths if path.is_file())
    return hashlib.sha256(content).hexdigest()[:12]


@pytest.fixture(scope="session")
def cache():
    """Held for the session: guests that compete for a processor miss systemd's deadlines."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield CACHE


@pytest.fixture(scope="session")
def base(cache):
    directory = cache / f"base-{digest('install-debian', 'make-disk', 'system')}"
    if not directory.exists():
        for outdated in cache.glob("base-*"):
            shutil.rmtree(outdated)
        subprocess.run([HERE / "install-debian", cache / "root"], check=True)
        subprocess.run([HERE / "make-disk", cache / "root", cache / "base-new"], check=True)
        (cache / "base-new").rename(directory)
    return directory


@pytest.fixture(scope="session")
def warm(base):
    directory = base / f"warm-{digest('machine.py', 'prepare')}"
    if not (directory / "memory").exists():
        for outdated in base.glob("warm-*"):
            shutil.rmtree(outdated)
        with Guest(directory, base) as guest:
            guest.run((HERE / "prepare").read_text())
            guest.save()
    return directory


@pytest.fixture(scope="session")
def installed(base, warm):
    with Guest(WORK / "installed", base, warm) as guest:
        put_package_and_drivers(guest)
        guest.run("dpkg --install /srv/berth.deb")
        guest.save()
    yield guest.directory
    guest.remove_disks()


@pytest.fixture
def parent(installed):
    """A module whose tests begin alike overrides this with a guest that it has saved."""
    return installed


@pytest.fixture
def guest(base, parent, request):
    """Its console and journal stay in build/guest/TEST."""
    with Guest(WORK / request.node.name, base, parent) as guest:
        yield guest
    guest.remove_disks()
