"""Running berth without privilege."""

import grp
import os

NOBODY = 65534


def nobodys_group():
    return grp.getgrgid(NOBODY).gr_name


def as_nobody(node, *arguments, **options):
    """Starts berth through a descriptor, since the build may be where only its owner can go."""
    program = os.open(node.programs / "berth", os.O_RDONLY)
    try:
        return node.spawn("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups",
                          f"/proc/self/fd/{program}", *arguments,
                          pass_fds=[program], **{"cwd": "/", **options})
    finally:
        os.close(program)
