"""What a test needs from the host. A lack skips the test, or fails it when CI=true."""

import os
import shutil
from pathlib import Path

import pytest


def need(present, what):
    __tracebackhide__ = True
    if present:
        return
    if os.environ.get("CI") == "true":
        pytest.fail(f"this test needs {what}")
    pytest.skip(f"needs {what}")


def need_programs(*names):
    for name in names:
        need(shutil.which(name), f"the program {name}")


def is_real_root():
    """False for the root of a user namespace that maps a single user."""
    return os.geteuid() == 0 and Path("/proc/self/uid_map").read_text().split()[2] != "1"


def need_root():
    need(is_real_root(), "root")


def has_loop_devices():
    return is_real_root() and os.access("/dev/loop-control", os.W_OK)


def need_loop_devices():
    need(has_loop_devices(), "root and loop devices")


def need_fuse():
    need(os.access("/dev/fuse", os.R_OK | os.W_OK), "/dev/fuse")
