"""What several tests do in a guest."""

import os
import re

from machine import REPOSITORY

IMAGE_MOUNTS = ["/usr:/usr:ro", "/etc/iscsi:/etc/iscsi", "/srv/nas:/srv/nas",
                "/sys/kernel/config:/sys/kernel/config"]


def put_package_and_drivers(guest):
    """For a child of the warm guest. The package is then at /srv/berth.deb."""
    built = next(REPOSITORY.glob("build/deb/berth_*.deb"), None)
    package = os.environ.get("GUEST_PACKAGE") or built
    assert package, "there is no package; run scripts/test-boot, or make deb"
    guest.put(package, "/srv/berth.deb")
    guest.put(REPOSITORY / "tests/guest/nas_driver.py", "/usr/local/lib/guest/nas_driver.py")
    guest.put(REPOSITORY / "tests/e2e/support", "/usr/local/lib/guest/support")
    if extra := os.environ.get("GUEST_FILES"):
        guest.put(extra, "/opt/extra")
    guest.run("rm /usr/sbin/policy-rc.d")


def run_nas_driver(guest, kind, image=False):
    """Runs nas_driver.py as the plugin `kind`, which is nfs or iscsi."""
    how = ("--image localhost/nas-driver --mount " + " --mount ".join(IMAGE_MOUNTS) + " --"
           if image else "-- /usr/local/lib/guest/nas_driver.py")
    guest.run(f"berth plugin run {kind} {how} {kind}")


def troubles(journal):
    """The lines that a clean boot or shutdown does not have."""
    return re.findall(r".*(?:ordering cycle|Failed with result|Failed unmounting|timed out|"
                      r"has vanished).*", journal)
