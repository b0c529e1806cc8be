"""What containers cost: a start under Docker, and a driver that is installed from its manifest."""

import json
import os
import shutil
import subprocess
import tarfile
import time
from pathlib import Path

from rig.berth import Berth
from rig.sizes import Sizes
from rig.storage import run
from rig.tools import Json, Samples, rss_bytes, timed, wait_until

NEEDS = {"docker": ["dockerd", "docker", "runc", "busybox"],
         "installed": ["podman", "runc", "busybox"]}
LIMITS = ["nofile=1024:1024", "nproc=1024:1024"]
IMAGE = "localhost/bench:1"


def make_image(directory: Path) -> Path:
    """busybox as /true, and the links by which the host's /usr gives it libraries."""
    with tarfile.open(directory / "image.tar", "w") as archive:
        archive.add(os.path.realpath(str(shutil.which("busybox"))), "true")
        for name in filter(os.path.islink, ["/lib", "/lib64"]):
            archive.add(name)
    return directory / "image.tar"


def restart(berth: Berth) -> None:
    berth.restart()
    wait_until(lambda: berth.has_plugin("local"), "berthd and its built-in driver")


def docker_run(berth: Berth, sizes: Sizes) -> Samples:
    """The two volumes take turns. Each run starts once berth has let go of its own."""
    berth.flags = ["--volume-plugin-socket", "/run/docker/plugins/berth.sock"]
    restart(berth)
    top = berth.directory
    docker = ["docker", "--config", str(top), "--host", f"unix://{top}/docker.sock"]
    daemon = berth.processes.start(
        "dockerd", "--iptables=false", "--ip-forward=false", "--ip-masq=false", "--bridge=none",
        "--oom-score-adjust=0", *docker[-2:], "--data-root", top / "docker",
        "--exec-root", top / "exec", "--pidfile", top / "docker.pid")
    wait_until(lambda: subprocess.run([*docker, "version"], capture_output=True).returncode == 0,
               "dockerd", pause_s=0.2)
    run(*docker, "import", make_image(top), IMAGE)
    run(*docker, "volume", "create", "own")
    berth.cli("volume", "create", "berth")

    samples: Samples = {"docker_own": [], "docker_berth": []}
    for volume in ["own", "berth"] * (sizes.runs // 4 + 2):
        samples[f"docker_{volume}"].append(timed(
            run, *docker, "run", "--rm", "--network=none", *[f"--ulimit={each}" for each in LIMITS],
            "-v", f"{volume}:/data", IMAGE, "/true"))
        if volume == "berth":
            berth.wait_released()
    daemon.terminate()
    daemon.wait()
    return {figure: values[1:] for figure, values in samples.items()}


def pod(berth: Berth, kind: str, sidecar: str) -> Json:
    program, *flags = berth.driver_command()
    socket = [{"name": "socket", "mountPath": "/csi"}]
    hosts = {"usr": "/usr", "programs": os.path.dirname(program)}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": kind.lower()}, "spec": {
        "template": {"spec": {"hostNetwork": True, "containers": [
            {"name": "sidecar", "image": f"sidecars.invalid/{sidecar}:v1",
             "args": ["--csi-address=/csi/csi.sock"], "volumeMounts": socket},
            {"name": "driver", "image": IMAGE, "securityContext": {"privileged": True},
             "command": ["/programs/berth-bench-driver", *flags, "installed.bench", "/csi/csi.sock",
                         "/dev/null"],
             "volumeMounts": [*socket, *[{"name": name, "mountPath": f"/{name}", "readOnly": True}
                                         for name in hosts]]}],
            "volumes": [{"name": "socket", "emptyDir": {}},
                        *[{"name": name, "hostPath": {"path": path}}
                          for name, path in hosts.items()]]}}}}


def pids() -> set[int]:
    """The benchmark has a PID namespace to itself."""
    return {int(entry.name) for entry in Path("/proc").glob("[0-9]*")}


def installed_driver(berth: Berth, sizes: Sizes) -> Samples:
    """A node pod and a controller pod. Every process that they add counts, but for the driver."""
    top = berth.directory
    (top / "containers.conf").write_text(
        f'[containers]\ndefault_ulimits = {json.dumps(LIMITS)}\n'
        '[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "none"\nruntime = "runc"\n')
    os.environ.update(CONTAINERS_CONF=str(top / "containers.conf"), STORAGE_DRIVER="vfs")
    run("podman", "import", make_image(top), IMAGE)
    restart(berth)

    berth.attaches = True
    manifest = top / "driver.json"
    manifest.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": [
        {"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver",
         "metadata": {"name": "installed.bench"}},
        pod(berth, "DaemonSet", "csi-node-driver-registrar"),
        pod(berth, "Deployment", "csi-attacher")]}))
    before = pids()
    berth.cli("apply", "-f", str(manifest))
    time.sleep(sizes.settle_s)
    added = [pid for pid in pids() - before
             if not Path(f"/proc/{pid}/comm").read_text().startswith("berth-bench")]
    total_bytes = rss_bytes(berth.daemon.pid, *berth.helper_pids(), *added)
    berth.cli("delete", "-f", str(manifest))
    return {"rss_installed": [total_bytes]}
