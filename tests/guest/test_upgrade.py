"""The last release's package is replaced by this one while every sort of workload is writing."""

import os
from pathlib import Path

import pytest

from machine import REPOSITORY
from steps import put_package_and_drivers, run_nas_driver, troubles

LAST_PACKAGE = Path(os.environ.get("GUEST_LAST_PACKAGE")
                    or REPOSITORY / "build/last-package/berth.deb")
pytestmark = pytest.mark.skipif(
    not LAST_PACKAGE.exists(),
    reason="needs the last release, which scripts/test-boot builds from git's history")

# It opens the file anew for each line, so it ends, or leaves a gap, if the mount is ever away.
COUNT = """set -e
n=$(cat $1/count 2>/dev/null | wc -l)
while :; do n=$((n + 1)); echo $n >>$1/count; sleep 10; done
"""
UNIT = """[Unit]
Wants=berth.service
After=berth.service berth-shutdown.service
{unit}
[Service]
ExecStart={start}
[Install]
WantedBy=multi-user.target
"""
UNITS = {
    "sized": ("", "berth run --name sized -v sized:/mnt --device host -- sh /srv/count /mnt"),
    "shared": ("", "berth run --name shared -v shared:/mnt -- sh /srv/count /mnt"),
    "fstab": ("RequiresMountsFor=/srv/fstab", "sh /srv/count /srv/fstab"),
    "fixed": ("ConditionPathIsMountPoint=/srv/fixed", "sh /srv/count /srv/fixed"),
}
FSTAB = "fstab /srv/fstab berth _netdev,nofail,x-systemd.after=berth-shutdown.service 0 0"
LIST_COUNTS = """ls -U /proc/$(systemctl show -P MainPID sized)/root/mnt/count \\
    /proc/$(systemctl show -P MainPID shared)/root/mnt/count /srv/fstab/count"""
UNDISTURBED = """grep -E ' /(srv|var/lib/berth)/' /proc/self/mountinfo
    systemctl show -p MainPID sized shared fstab fixed
    docker inspect -f '{{.State.Pid}} {{.State.StartedAt}}' counter
    pgrep -f 'nas_driver.p[y]'"""


@pytest.fixture
def parent(warm):
    return warm


def count_lines(guest, file):
    lines = guest.run(f"cat {file}").split()
    assert lines == [str(number + 1) for number in range(len(lines))], file
    return len(lines)


def wait_for_more_lines(guest, files):
    for file in files:
        guest.wait_for(f"[ $(wc -l <{file}) -gt {count_lines(guest, file)} ]")


def start_workloads(guest):
    guest.write("/srv/count", COUNT)
    for name, (unit, start) in UNITS.items():
        guest.write(f"/etc/systemd/system/{name}.service", UNIT.format(unit=unit, start=start))
    run_nas_driver(guest, "nfs")
    guest.run(f"""berth plugin run host --type dra -- berth-dra-host /dev/ttyS0
        berth volume create shared --plugin nfs
        berth volume create sized --plugin local --size 64Mi
        berth volume create fstab --plugin local --size 64Mi
        berth volume create fixed --plugin local
        berth volume create docker --plugin local
        berth run -v sized:/mnt -- touch /mnt/early
        berth snapshot create sized early
        berth acquire fixed -v fixed:/srv/fixed
        echo '{FSTAB}' >>/etc/fstab
        systemctl daemon-reload
        systemctl enable --now sized shared fstab
        systemctl start fixed
        docker run -d --name counter --network none --stop-signal KILL --volume-driver berth \\
            -v docker:/mnt -v /srv/count:/count busybox sh /count /mnt""")
    pid = guest.run("docker inspect -f '{{.State.Pid}}' counter")
    return guest.wait_for(f"{LIST_COUNTS} /srv/fixed/count /proc/{pid}/root/mnt/count").split()


def test_workloads_keep_writing_through_an_upgrade_and_come_back_after_a_reboot(guest):
    put_package_and_drivers(guest)
    guest.put(LAST_PACKAGE, "/srv/last.deb")
    guest.run("dpkg --install /srv/last.deb; until berth status; do sleep 1; done")
    files = start_workloads(guest)
    before, last_version = guest.run(UNDISTURBED), guest.run("berthd --version")

    guest.run("dpkg --install /srv/berth.deb")
    assert guest.run("berthd --version") != last_version
    for program in "bin/berthd", "libexec/berth/berth-csi-local", "libexec/berth/berth-dra-host":
        guest.wait_for(f"[ /proc/$(pidof {Path(program).name})/exe -ef /usr/{program} ]")
    guest.wait_for("berth status --check")
    guest.run("berth doctor")
    wait_for_more_lines(guest, files)
    assert guest.run(UNDISTURBED) == before

    # What the last release set up is still held, and takes the new one's requests.
    for volume in "sized", "shared", "fstab", "fixed", "docker":
        assert "in use" in guest.attempt(f"berth volume delete {volume}").stderr
    assert guest.attempt("berth run --device host --timeout 10s -- true").status != 0
    written = count_lines(guest, files[0])
    guest.run("""berth volume modify sized --label backup=nightly
        berth volume expand sized --size 128Mi
        berth snapshot create sized late
        berth volume create early --from-snapshot early
        berth volume create late --from-snapshot late""")
    assert guest.run("berth run -v early:/mnt -- ls /mnt") == "early"
    assert int(guest.run("berth run -v late:/mnt -- cat /mnt/count | wc -l")) >= written
    guest.run("docker rm --force counter; systemctl stop shared")
    guest.wait_for("berth volume delete docker")
    guest.wait_for("! grep -w nfs4 /proc/mounts")
    guest.run("systemctl start shared")

    assert troubles(guest.reboot()) == []
    guest.wait_for("mountpoint /srv/fixed")
    files = guest.wait_for(LIST_COUNTS).split()
    wait_for_more_lines(guest, files)
    assert count_lines(guest, files[0]) > written and count_lines(guest, "/srv/fixed/count")
    assert "recovery complete" not in guest.run("dmesg"), "a filesystem was not unmounted"

    guest.run("systemctl stop sized shared fstab srv-fstab.mount; berth release fixed")
    guest.wait_for('[ -z "$(losetup --all)" ]')
