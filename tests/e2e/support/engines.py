"""Container engines: the real ones, and a stand-in that says exactly what a test tells it to."""

import hashlib
import os
import shutil
import signal
from pathlib import Path

from support import kernel
from support.api import Api
from support.lab import REPOSITORY
from support.needs import need_programs, need_root
from support.wait import wait_until

PLUGIN_SOCKET = "/run/docker/plugins/berth.sock"
EXAMPLES = REPOSITORY / "examples/containers"
PODMAN_ID = hashlib.sha256(b"placeholder\n").hexdigest()
LIMITS = ["--network", "none", "--ulimit", "nofile=1024:1024", "--ulimit", "nproc=1024:1024"]


def engine_program(name):
    """From the folder of newer engines that BERTH_ENGINES names, or else the host's own."""
    if prefix := os.environ.get("BERTH_ENGINES"):
        return f"{prefix}/bin/{name}"
    need_programs(name)
    return shutil.which(name)


class Protocol:
    DOCKER = {"Accept": "application/vnd.docker.plugins.v1.2+json"}
    PODMAN = {"Content-Type": "application/vnd.docker.plugins.v1.1+json"}

    def __init__(self, headers=DOCKER):
        self.api, self.headers = Api(PLUGIN_SOCKET), headers

    def activate(self):
        return self.api.request("POST", "/Plugin.Activate", headers=self.headers).json

    def send(self, call, **fields):
        return self.api.send("POST", f"/VolumeDriver.{call}", fields, self.headers)

    def request(self, call, **fields):
        return self.api.request("POST", f"/VolumeDriver.{call}", fields, self.headers)

    def __call__(self, call, **fields):
        __tracebackhide__ = True
        response = self.request(call, **fields)
        assert response.status == 200 and not response.json.get("Err"), response.body
        return response.json

    def fails(self, call, **fields):
        __tracebackhide__ = True
        response = self.request(call, **fields)
        assert response.status == 500, response.body
        return response.json["Err"]

    def mount(self, name, mount_id):
        return Path(self("Mount", Name=name, ID=mount_id)["Mountpoint"])

    def unmount(self, name, mount_id):
        self("Unmount", Name=name, ID=mount_id)


def start_container(node, source):
    """A process that has the volume mounted in a namespace of its own."""
    process = node.spawn("unshare", "--mount", "sh", "-c",
                         'mount --bind "$0" /mnt && exec sleep infinity', source)
    wait_until(lambda: kernel.read_process(process.pid).name == "sleep", "the container to start")
    return process


def make_image(lab):
    root = lab.directory("rootfs")
    (root / "bin").mkdir()
    shutil.copy(shutil.which("busybox"), root / "bin")
    for name in ("sh", "cat", "date", "sleep", "touch"):
        (root / "bin" / name).symlink_to("busybox")
    lab.run("tar", "-C", root, "-cf", f"{root}.tar", ".")
    return f"{root}.tar"


class Podman:
    def __init__(self, lab):
        need_root()
        need_programs("runc", "busybox")
        self.program = engine_program("podman")
        self.lab, self.directory = lab, lab.directory("podman")
        settings = 'cgroup_manager = "cgroupfs"\nevents_logger = "file"\nruntime = "runc"\n'
        self.configuration = self.directory / "containers.conf"
        self.configuration.write_text((EXAMPLES / "containers.conf").read_text().replace(
            "[engine]\n", f'[engine]\ntmp_dir = "{self.directory}/tmp"\n{settings}'))
        lab.defer(self, "rm", "--all", "--force", "--time", "0")
        self("import", make_image(lab), "busybox")

    def spawn(self, *arguments):
        return self.lab.spawn([self.program, "--root", self.directory / "root", "--runroot",
                               self.directory / "run", "--storage-driver", "vfs", *arguments],
                              env={"CONTAINERS_CONF": str(self.configuration)})

    def __call__(self, *arguments, status=0):
        __tracebackhide__ = True
        return self.spawn(*arguments).wait(status)

    def run(self, flags, *command, status=0):
        return self("run", *LIMITS, *flags, "--pull=never", "busybox", *command, status=status)


class Docker:
    """A dockerd that touches no network setting, with one image, "busybox"."""

    def __init__(self, lab):
        need_root()
        need_programs("dockerd", "docker", "runc", "busybox")
        self.lab, self.directory = lab, lab.directory("docker")
        self.socket = self.directory / "sock"
        self.env = {"DOCKER_HOST": f"unix://{self.socket}", "DOCKER_CONFIG": str(self.directory)}
        self.daemon = None
        lab.defer(self.close)
        self.start()
        self("import", make_image(lab), "busybox")

    def start(self):
        self.daemon = self.lab.spawn(
            ["dockerd", "--iptables=false", "--ip-forward=false", "--ip-masq=false",
             "--bridge=none", "--storage-driver=vfs", "--oom-score-adjust=0", "--host",
             f"unix://{self.socket}", "--data-root", self.directory / "data", "--exec-root",
             self.directory / "x", "--pidfile", self.directory / "pid"])

        def answers():
            assert self.daemon.running, self.daemon.stderr
            return self.socket.exists() and self("version", status=None).status == 0
        wait_until(answers, "dockerd to answer")

    def stop(self):
        self.daemon.signal(signal.SIGTERM)
        self.daemon.wait()

    def crash(self):
        self.daemon.kill()
        self.socket.unlink()
        (self.directory / "pid").unlink()

    def close(self):
        if self.daemon.running:
            if containers := self("ps", "--all", "--quiet").stdout.split():
                self("rm", "--force", *containers)
            self.stop()
        kernel.unmount_all(self.directory)

    def __call__(self, *arguments, status=0):
        __tracebackhide__ = True
        return self.lab.run("docker", *arguments, env=self.env, status=status)

    def run(self, flags, *command, status=0):
        return self("run", *LIMITS, *flags, "busybox", *command, status=status)
