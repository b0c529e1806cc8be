"""Volumes of the strict driver that are served through FUSE, and so can hang or die."""

import os
import signal
import sys
from pathlib import Path

from support import kernel
from support.needs import need_fuse


class FuseVolume:
    """Each time the driver mounts the volume, a new server starts."""

    def __init__(self, lab, volume):
        need_fuse()
        self.lab, self.servers = lab, []
        volume.mount = self._mount
        lab.defer(self.signal, signal.SIGCONT)

    def _mount(self, target):
        with open("/dev/fuse", "r+b", buffering=0) as device:
            fd = device.fileno()
            kernel.mount("test", target, "fuse",
                         options=f"fd={fd},rootmode=40000,user_id=0,group_id=0,allow_other")
            program = Path(__file__).with_name("fuse_server.py")
            self.servers.append(self.lab.spawn([sys.executable, "-IS", program, fd], pass_fds=[fd]))
        os.stat(target)

    def signal(self, number):
        for server in self.servers:
            server.signal(number)

    def hang(self):
        self.signal(signal.SIGSTOP)

    def die(self):
        self.servers[-1].kill()
