"""kubelet, with the etcd, API server and containerd that it cannot work without. There is no
scheduler and no controller manager: pods name their node, and volumes come bound."""

import json
import os
import secrets
import shutil
import subprocess
import tarfile
from pathlib import Path

from rig.host import DRIVER_NAME, Host
from rig.tools import Http, Json, now, wait_until

API_PORT = 6443
NODE_ADDRESS = "192.0.2.1"  # reserved for documentation; kubelet refuses loopback
IMAGE = "localhost/sleep:1"
SPACE = "/api/v1/namespaces/default"

# kubelet insists on these, and they belong to no namespace. It is shown plain files instead.
SYSCTLS = {"vm/overcommit_memory": 1, "vm/panic_on_oom": 0, "kernel/panic": 10,
           "kernel/panic_on_oops": 1, "kernel/keys/root_maxkeys": 1000000,
           "kernel/keys/root_maxbytes": 25000000}

CONTAINERD_SOCKET = Path("/run/containerd/containerd.sock")
CONTAINERD = """version = 2
root = "{directory}/containerd"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{image}"
restrict_oom_score_adj = true
disable_apparmor = true
cni.conf_dir = "{directory}/cni"
"""

KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
    "address": "127.0.0.1", "cgroupsPerQOS": False, "enforceNodeAllocatable": [],
    "makeIPTablesUtilChains": False, "failSwapOn": False, "protectKernelDefaults": True,
    "oomScoreAdj": 0, "resolvConf": "", "imageGCHighThresholdPercent": 100,
    "evictionHard": {"memory.available": "0%", "nodefs.available": "0%"},
    "kubeAPIQPS": 5000, "kubeAPIBurst": 5000,
}


def run(*argv: str | Path) -> str:
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout


class Kubelet(Host):
    name = "kubelet"
    needs = ["kubelet", "kube-apiserver", "etcd", "containerd", "ctr", "runc", "busybox", "openssl"]

    def version(self) -> str:
        return run("kubelet", "--version").split()[1].lstrip("v")

    def helper_pids(self) -> list[int]:
        return self.helpers

    def write(self, name: str, content: object) -> Path:
        path = self.directory / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def prepare_namespaces(self) -> None:
        for name, value in SYSCTLS.items():
            run("mount", "--bind", self.write(f"sysctl/{Path(name).name}", f"{value}\n"),
                f"/proc/sys/{name}")
        run("ip", "link", "add", "near", "type", "veth", "peer", "name", "far")
        run("ip", "address", "add", f"{NODE_ADDRESS}/32", "dev", "near")
        for end in ("near", "far"):
            run("ip", "link", "set", end, "up")

    def start_api_server(self) -> None:
        token = secrets.token_hex(16)
        key = self.write("accounts.key", run("openssl", "genrsa", "2048"))
        etcd = self.processes.start("etcd", "--data-dir", self.directory / "etcd")
        server = self.processes.start(
            "kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--bind-address=127.0.0.1",
            f"--advertise-address={NODE_ADDRESS}", f"--secure-port={API_PORT}",
            f"--cert-dir={self.directory}/certificates", "--endpoint-reconciler-type=none",
            f"--token-auth-file={self.write('tokens', f'{token},bench,bench,system:masters')}",
            f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}",
            "--service-account-issuer=bench", "--service-cluster-ip-range=198.51.100.0/24",
            "--disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection")
        self.helpers += [etcd.pid, server.pid]
        self.api = Http(API_PORT, token)
        wait_until(lambda: self.api.call("GET", "/readyz") and self.api.call("GET", SPACE),
                   "the API server", pause_s=0.2)
        self.write("kubeconfig", {
            "apiVersion": "v1", "kind": "Config", "current-context": "c",
            "clusters": [{"name": "c", "cluster": {"server": f"https://127.0.0.1:{API_PORT}",
                                                   "insecure-skip-tls-verify": True}}],
            "users": [{"name": "u", "user": {"token": token}}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}]})

    def make_image(self) -> Path:
        """An archive as `docker save` writes it, of busybox as /bin/sleep."""
        layer = self.directory / "layer.tar"
        with tarfile.open(layer, "w", dereference=True) as archive:
            archive.add(str(shutil.which("busybox")), "bin/sleep")
        digest = run("sha256sum", layer).split()[0]
        architecture = {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine]
        files = [layer, self.write("config.json", {
            "architecture": architecture, "os": "linux",
            "config": {"Entrypoint": ["/bin/sleep", "9999999"]},
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
        }), self.write("manifest.json", [
            {"Config": "config.json", "RepoTags": [IMAGE], "Layers": ["layer.tar"]}])]
        with tarfile.open(self.directory / "image.tar", "w") as archive:
            for file in files:
                archive.add(file, file.name)
        return self.directory / "image.tar"

    def __exit__(self, *details: object) -> None:
        super().__exit__(*details)
        # A later dockerd would wait for this containerd, instead of starting its own.
        CONTAINERD_SOCKET.unlink(missing_ok=True)

    def start_containerd(self) -> None:
        self.write("cni/loopback.conf", {"cniVersion": "0.3.1", "name": "lo", "type": "loopback"})
        file = self.write("containerd.toml",
                          CONTAINERD.format(directory=self.directory, image=IMAGE))
        self.helpers.append(self.processes.start("containerd", "--config", file).pid)
        wait_until(CONTAINERD_SOCKET.exists, "containerd")
        run("ctr", "-n", "k8s.io", "images", "import", self.make_image())

    def launch(self) -> None:
        self.daemon = self.processes.start(
            "kubelet", f"--config={self.write('kubelet.json', KUBELET)}",
            f"--kubeconfig={self.directory}/kubeconfig", f"--root-dir={self.directory}/root",
            f"--cert-dir={self.directory}/certificates", "--hostname-override=bench",
            f"--node-ip={NODE_ADDRESS}")

    def start(self) -> None:
        self.helpers: list[int] = []
        self.registry = self.directory / "root/plugins_registry"
        self.prepare_namespaces()
        self.start_api_server()
        self.start_containerd()
        self.api.call("POST", "/apis/storage.k8s.io/v1/csidrivers",
                      {"metadata": {"name": DRIVER_NAME}, "spec": {"attachRequired": False}})
        self.launch()
        wait_until(lambda: [each for each in
                            self.api.call("GET", "/api/v1/nodes/bench")["status"]["conditions"]
                            if each["type"] == "Ready" and each["status"] == "True"],
                   "kubelet", pause_s=0.2)
        self.time_registration(DRIVER_NAME, self.registry)

    def register(self, volumes: list[str]) -> None:
        size: Json = {"storage": "1Mi"}
        access: Json = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
        for name in volumes:
            claim = self.api.call("POST", f"{SPACE}/persistentvolumeclaims", {
                "metadata": {"name": name},
                "spec": {**access, "resources": {"requests": size}, "volumeName": name}})
            self.api.call("POST", "/api/v1/persistentvolumes", {
                "metadata": {"name": name},
                "spec": {**access, "capacity": size,
                         "csi": {"driver": DRIVER_NAME, "volumeHandle": name},
                         "claimRef": {"namespace": "default", "name": name,
                                      "uid": claim["metadata"]["uid"]}}})
            self.api.call("PUT", f"{SPACE}/persistentvolumeclaims/{name}/status",
                          {**claim, "status": {"phase": "Bound", "capacity": size}})

    def request(self, name: str, volumes: list[str]) -> float:
        pod = {"metadata": {"name": name}, "spec": {
            "nodeName": "bench", "hostNetwork": True, "restartPolicy": "Never",
            "enableServiceLinks": False,
            "volumes": [{"name": each, "persistentVolumeClaim": {"claimName": each}}
                        for each in volumes],
            "containers": [{"name": "c", "image": IMAGE, "imagePullPolicy": "Never",
                            "command": ["/bin/sleep", self.sleep_seconds(name)],
                            "volumeMounts": [{"name": each, "mountPath": f"/{each}"}
                                             for each in volumes]}]}}
        began = now()
        self.api.call("POST", f"{SPACE}/pods", pod)
        return began

    def holder(self, name: str) -> int:
        wait_until(lambda: self.api.call("GET", f"{SPACE}/pods/{name}")["status"]["phase"]
                   == "Running", f"{name} to run", pause_s=0.05)
        return super().holder(name)

    def wait_free(self, volume: str) -> float:
        """Without attachments, nothing records a volume's use beyond the node."""
        return self.calls.wait_for("NodeUnstageVolume")

    def end(self, name: str, pid: int) -> float:
        """Left alone, kubelet would take seconds to notice that the container has ended."""
        began = super().end(name, pid)
        self.api.call("DELETE", f"{SPACE}/pods/{name}?gracePeriodSeconds=0")
        return began

    def registration(self, name: str) -> float:
        process, elapsed_s = self.time_registration(name, self.registry)
        (self.registry / f"{name}-reg.sock").unlink()
        self.processes.kill(process)
        return elapsed_s
