"""fuse_server.py FD: serves an empty directory on an open /dev/fuse, with nothing cached.

It is a process of its own so that a test can stop or kill it.
"""

import errno
import os
import stat
import struct
import sys

LOOKUP, FORGET, GETATTR, STATFS, INIT, OPENDIR, READDIR, RELEASEDIR = 1, 2, 3, 17, 26, 27, 28, 29
INTERRUPT, BATCH_FORGET = 36, 42
PROTOCOL = (7, 31)

REPLIES = {
    INIT: struct.pack("=II12xI40x", *PROTOCOL, 4096),
    GETATTR: struct.pack("=16xQ52xII20x", 1, stat.S_IFDIR | 0o755, 2),
    STATFS: struct.pack("=40xII32x", 4096, 255),
    OPENDIR: bytes(16),
    READDIR: b"",
    RELEASEDIR: b"",
}


def serve(device):
    while True:
        opcode, unique = struct.unpack_from("=4xIQ", os.read(device, 1 << 17))
        if opcode not in (FORGET, INTERRUPT, BATCH_FORGET):
            error = 0 if opcode in REPLIES else errno.ENOENT if opcode == LOOKUP else errno.ENOSYS
            body = REPLIES.get(opcode, b"")
            try:
                os.write(device, struct.pack("=IiQ", 16 + len(body), -error, unique) + body)
            except FileNotFoundError:
                pass  # Whoever asked has been killed.


if __name__ == "__main__":
    try:
        serve(int(sys.argv[1]))
    except OSError as error:
        sys.exit(0 if error.errno == errno.ENODEV else error)
