"""What the tests of dumps, reverts and moves share."""

import contextlib
import hashlib
import os
import socket
import stat
import subprocess

from support.wait import wait_until

CAPABILITY = bytes.fromhex("0100000200200000000000000000000000000000")


def names(node, kind="volumes"):
    return [each["name"] for each in node.api.get(kind)]


def wait_only(node, *volumes, snapshots=()):
    __tracebackhide__ = True
    wait_until(lambda: names(node) == sorted(volumes) and names(node, "snapshots") == [*snapshots]
               and not any("reservedBy" in each for each in node.api.get("volumes")),
               f"only {volumes} to be left")


@contextlib.contextmanager
def mounted(node, volume):
    """The volume's path, while a workload named `user` has it."""
    node.acquire("user", volume)
    yield node.path("user")
    node.release("user")


def write(node, volume, text):
    with mounted(node, volume) as path:
        (path / "note").write_text(text)


def read(node, volume):
    with mounted(node, f"{volume}:ro") as path:
        return (path / "note").read_text()


def dump(node, volume, file, kind="volume"):
    with open(file, "wb") as output:
        return node.cli(kind, "dump", volume, stdout=output)


def furnish(top):
    """One of everything that a copy must keep. It needs root, and ext4 or the like."""
    def path(name):
        return os.path.join(os.fsencode(top), os.fsencode(name))

    def make(name, data=b"data", mode=0o644, owner=(0, 0)):
        with open(path(name), "wb") as file:
            file.write(data)
        os.chown(path(name), *owner)
        os.chmod(path(name), mode)

    for name in "shared", "locked", "empty", "sticky", "/".join(["d" * 200] * 5):
        os.makedirs(path(name))
    make("plain", os.urandom(700_000), 0o640, (999, 998))
    make("setuid", mode=0o6755, owner=(4_000_000_000, 3_000_000))
    make("nothing", b"", 0)
    make("locked/inside")
    make("shared/without-acl")
    for name in ("caf\u00e9", "cafe\u0301", b"latin\xe9", b"\xed\xa0\xbd\xed\xb8\x80", "\u212a",
                 "new\nline", "-dash", "n" * 255):
        make(name, os.fsencode(name))
    make("capable", mode=0o755, owner=(5, 5))
    os.setxattr(path("capable"), "security.capability", CAPABILITY)
    for name, value in [("user.binary", b"\0\xff\n="), ("user.empty", b""), ("trusted.t", b"t"),
                        ("user.a=b %41 \u00e9", b"odd")]:
        os.setxattr(path("plain"), name, value)
    os.setxattr(top, "user.top", b"top")
    os.link(path("plain"), path("shared/link"))
    os.link(path("cafe\u0301"), path("other-link"))
    for name, target in ("absolute", "/etc/passwd"), ("up", "../.."), ("odd", b"\xff" * 200):
        os.symlink(os.fsencode(target), path(name))
    os.chown(path("up"), 7, 8, follow_symlinks=False)
    os.setxattr(path("up"), "trusted.link", b"l", follow_symlinks=False)
    os.mkfifo(path("fifo"))
    os.link(path("fifo"), path("fifo-link"))
    os.mknod(path("character"), stat.S_IFCHR | 0o600, os.makedev(1, 3))
    os.mknod(path("block"), stat.S_IFBLK | 0o600, os.makedev(259, 70000))
    for name, offsets in ("holes", [0, 1 << 20, 5 << 20]), ("late", [1 << 20]), ("hole", []):
        with open(path(name), "wb") as file:
            file.truncate(8 << 20)
            for offset in offsets:
                os.pwrite(file.fileno(), b"x" * 4096, offset)
    subprocess.run(["setfacl", "-m", "u:1234:rwx,g:daemon:r,m::rx", path("plain")], check=True)
    subprocess.run(["setfacl", "-m", "u:77:rx,d:u:1234:rw", path("shared")], check=True)
    for name, mode in ("locked", 0o500), ("sticky", 0o1777), ("", 0o2750):
        os.chmod(path(name), mode)
    os.chown(top, 999, 999)
    for number, name in enumerate(["plain", "up", "fifo", "shared", "locked", ""]):
        os.utime(path(name), ns=(4 * 10**18 + number, 10**18 + 123456789 + number),
                 follow_symlinks=False)
    os.utime(path("nothing"), ns=(4 * 10**18, -86400 * 10**9 - 250_000_000))


def make_socket(top):
    with socket.socket(socket.AF_UNIX) as listener, contextlib.chdir(top):
        listener.bind("socket")


def describe(top):
    """All that there is to know of each file."""
    top, found, first_names = os.fsencode(top), {}, {}

    def visit(name):
        path = os.path.join(top, name)
        about = os.lstat(path)
        facts = found[name] = {
            "mode": about.st_mode, "owner": (about.st_uid, about.st_gid), "device": about.st_rdev,
            "modified": about.st_mtime_ns, "same as": first_names.setdefault(about.st_ino, name),
            "attributes": {key: os.getxattr(path, key, follow_symlinks=False)
                           for key in os.listxattr(path, follow_symlinks=False)}}
        if stat.S_ISLNK(about.st_mode):
            facts["target"] = os.readlink(path)
        if stat.S_ISREG(about.st_mode):
            with open(os.open(path, os.O_NOATIME), "rb") as file:
                facts["contents"] = hashlib.sha256(file.read()).hexdigest()
            facts["accessed"] = about.st_atime_ns
            facts["has holes"] = about.st_blocks * 512 < about.st_size // 8
        if stat.S_ISDIR(about.st_mode):
            for child in sorted(os.listdir(path)):
                visit(os.path.join(name, child))
    visit(b"")
    return found
