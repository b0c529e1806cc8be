"""A real Podman with a store of its own, small images for it, and a registry to pull them from."""

import base64
import contextlib
import gzip
import hashlib
import http.server
import io
import json
import os
import platform
import shutil
import signal
import tarfile
import threading

from support import kernel
from support.engines import engine_program
from support.needs import need_programs, need_root
from support.plugins import is_alive
from support.wait import wait_until

CONTAINERS_CONF = """
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
runtime = "runc"
tmp_dir = "{0}/tmp"
"""
STORAGE_CONF = """
[storage]
driver = "vfs"
graphroot = "{0}/graph"
runroot = "{0}/run"
"""
OCI = "application/vnd.oci.image"


def layer(entrypoint):
    """Holds the script /entry, and gets its programs from the host's /usr if that is mounted."""
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        entry = tarfile.TarInfo("entry")
        entry.mode, entry.size = 0o755, len(entrypoint)
        archive.addfile(entry, io.BytesIO(entrypoint.encode()))
        for name in filter(os.path.islink, ["/bin", "/sbin", "/lib", "/lib64"]):
            archive.add(name)
    return content.getvalue()


class Podman:
    """Call it to run podman. berthd needs its `env`."""

    def __init__(self, lab):
        need_root()
        need_programs("runc")
        self.lab, self.home = lab, lab.directory("podman")
        (self.home / "bin").mkdir()
        (self.home / "bin/podman").symlink_to(engine_program("podman"))
        (self.home / "containers.conf").write_text(CONTAINERS_CONF.format(self.home))
        (self.home / "storage.conf").write_text(STORAGE_CONF.format(self.home))
        # Podman 5.8 does not heed CONTAINERS_REGISTRIES_CONF.
        self.registries = self.home / ".config/containers/registries.conf"
        self.registries.parent.mkdir(parents=True)
        self.registries.touch()
        (self.home / "auth.json").write_text("{}")
        self.env = {"CONTAINERS_CONF": f"{self.home}/containers.conf",
                    "CONTAINERS_STORAGE_CONF": f"{self.home}/storage.conf",
                    "HOME": str(self.home),
                    "REGISTRY_AUTH_FILE": f"{self.home}/auth.json",
                    "PATH": f"{self.home}/bin:{os.environ['PATH']}"}

    def __call__(self, *arguments):
        return self.lab.run("podman", *arguments, env=self.env).stdout

    def power_off(self, node):
        node.power_off()
        # Containers lack the tag by which the node knows its own.
        for file in node.root.glob("supervised/*/pid"):
            if is_alive(pid := int(file.read_text())):
                os.kill(pid, signal.SIGKILL)
                wait_until(lambda: not is_alive(pid), "the container to end")
        # Podman 5 refuses to work if these, which belong in /run, outlast a boot.
        kernel.unmount_all(self.home)
        for name in "run", "tmp":
            shutil.rmtree(self.home / name)

    def add_image(self, name, entrypoint):
        (self.home / "image.tar").write_bytes(layer(entrypoint))
        self("import", "--change", 'ENTRYPOINT=["/entry"]', self.home / "image.tar", name)


class Registry:
    """Serves one image, as `image`, to the user "me" with `password`. Its layer waits for
    `flowing`."""

    def __init__(self, podman, entrypoint, password):
        self.blobs, self.flowing = {}, threading.Event()
        self.flowing.set()
        self.login = base64.b64encode(f"me:{password}".encode()).decode()
        self.push(entrypoint)

        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        for step in (server.server_close, server.shutdown, self.flowing.set):
            podman.lab.defer(step)
        self.address = f"127.0.0.1:{server.server_port}"
        self.image = f"{self.address}/driver:1"
        podman.registries.write_text(
            f'[[registry]]\nlocation = "{self.address}"\ninsecure = true\n')

    def push(self, entrypoint):
        """Moves the tag to a new image."""
        files = layer(entrypoint)
        architecture = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine())
        config = {"os": "linux", "architecture": architecture, "config": {"Entrypoint": ["/entry"]},
                  "rootfs": {"type": "layers", "diff_ids": [self._add(files, "")["digest"]]}}
        self.layer = self._add(gzip.compress(files), "layer.v1.tar+gzip")
        self.blobs["1"] = json.dumps({
            "schemaVersion": 2, "layers": [self.layer],
            "config": self._add(json.dumps(config).encode(), "config.v1+json")}).encode()

    def _add(self, blob, kind):
        digest = f"sha256:{hashlib.sha256(blob).hexdigest()}"
        self.blobs[digest] = blob
        return {"mediaType": f"{OCI}.{kind}", "digest": digest, "size": len(blob)}

    def _handler(registry):
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                name = self.path.rsplit("/", 1)[1]
                allowed = self.headers["Authorization"] == f"Basic {registry.login}"
                body = registry.blobs.get(name, b"{}") if allowed else b"{}"
                if name == registry.layer["digest"]:
                    registry.flowing.wait()
                self.send_response(200 if allowed else 401)
                self.send_header("WWW-Authenticate", 'Basic realm="test"')
                self.send_header("Content-Type", f"{OCI}.manifest.v1+json")
                self.send_header("Content-Length", len(body))
                self.end_headers()
                with contextlib.suppress(BrokenPipeError):
                    self.wfile.write(body)

            def log_message(self, *arguments):
                pass
        return Handler
