#!/usr/bin/python3
"""Has this build make stores that hold every kind of record, for test_store_formats.py.

    make debug && scripts/isolate tests/e2e/stores/make.py tests/e2e/stores/VERSION

Run it as root, on the last commit of each release that adds a kind of record or changes one. It
needs etcd, Podman and restic. What an earlier release made is never made again: every later one
must open it as it is.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

os.environ.update(GRPC_ENABLE_FORK_SUPPORT="0", GRPC_VERBOSITY="NONE")
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support.api import Api  # noqa: E402
from support.devices import put_claim, request  # noqa: E402
from support.dra_driver import DraDriver  # noqa: E402
from support.etcd import Cluster, Etcd, wait_leader  # noqa: E402
from support.kube import DEFINITIONS, LEASES, WIDGETS, Kube, widget, widget_definition  # noqa: E402
from support.lab import PROGRAMS, REPOSITORY, Lab  # noqa: E402
from support.podman import Podman  # noqa: E402
from support.schedules import Repository  # noqa: E402
from support.wait import wait_until  # noqa: E402

DEVICES = """
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: sinks}
spec: {selectors: [{cel: {expression: 'device.driver == "host"'}}]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: one-sink}
spec: {spec: {devices: {requests: [{name: sink, exactly: {deviceClassName: sinks}}]}}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: shared-sink}
spec: {devices: {requests: [{name: sink, exactly: {deviceClassName: sinks}}]}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: monitor}
spec:
  devices:
    requests:
    - {name: all, exactly: {deviceClassName: sinks, allocationMode: All, adminAccess: true}}
---
apiVersion: resource.k8s.io/v1
kind: DeviceTaintRule
metadata: {name: repair}
spec:
  deviceSelector: {driver: gpu.example.com, device: gpu-3}
  taint: {key: example.com/repair, effect: NoSchedule}
"""

BOUND_VOLUME = """
apiVersion: v1
kind: PersistentVolume
metadata: {name: archive-disk, labels: {tier: cold}}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  storageClassName: ""
  csi: {driver: strict, volumeHandle: %s, readOnly: true}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: archive}
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: ""
  volumeName: archive-disk
  resources: {requests: {storage: 1Gi}}
"""

POD_WITH_A_VOLUME_OF_ITS_OWN = """
apiVersion: v1
kind: Pod
metadata: {name: builder}
spec:
  containers: [{name: main, image: none, volumeMounts: [{name: work, mountPath: /work}]}]
  volumes:
  - name: work
    ephemeral:
      volumeClaimTemplate:
        spec:
          accessModes: [ReadWriteOnce]
          storageClassName: fast
          resources: {requests: {storage: 16Mi}}
"""

# berth's own driver, with its programs from the host.
DRIVER = """
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: disk.example.com}
spec: {attachRequired: false}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: disk}
rules: [{apiGroups: [example.test], resources: [widgets], verbs: [get, list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: disk}
subjects: [{kind: ServiceAccount, name: disk}]
roleRef: {kind: ClusterRole, name: disk}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: disk}
spec:
  template:
    metadata: {labels: {app: disk}}
    spec:
      serviceAccountName: disk
      hostNetwork: true
      hostPID: true
      initContainers:
      - name: prepare
        image: localhost/driver:1
        imagePullPolicy: Never
        command: [/bin/true]
        volumeMounts: [{name: usr, mountPath: /usr, readOnly: true}]
      containers:
      - name: registrar
        image: sidecars.invalid/csi-node-driver-registrar:v2
        args: [--csi-address=/csi/csi.sock]
        volumeMounts: [{name: socket, mountPath: /csi}]
      - name: provisioner
        image: sidecars.invalid/csi-provisioner:v5
        args: [--csi-address=/csi/csi.sock, --volume-name-prefix=disk, --extra-create-metadata]
        volumeMounts: [{name: socket, mountPath: /csi}]
      - name: driver
        image: localhost/driver:1
        imagePullPolicy: Never
        command: [/programs/berth-csi-local]
        args: [--endpoint=unix:///csi/csi.sock, "--node=$(NODE)", --data-dir=/data]
        envFrom: [{configMapRef: {name: tuning}}]
        env:
        - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
        - {name: PASSWORD, valueFrom: {secretKeyRef: {name: login, key: password}}}
        securityContext: {privileged: true}
        volumeMounts:
        - {name: usr, mountPath: /usr, readOnly: true}
        - {name: programs, mountPath: /programs, readOnly: true}
        - {name: socket, mountPath: /csi}
        - {name: data, mountPath: /data}
        - {name: tuning, mountPath: /tuning}
        - {name: kubelet, mountPath: /var/lib/kubelet, mountPropagation: Bidirectional}
      volumes:
      - {name: usr, hostPath: {path: /usr}}
      - {name: programs, hostPath: {path: "%s"}}
      - {name: socket, hostPath: {path: /var/lib/kubelet/plugins/disk, type: DirectoryOrCreate}}
      - {name: data, emptyDir: {}}
      - {name: tuning, configMap: {name: tuning}}
      - {name: kubelet, hostPath: {path: /var/lib/kubelet, type: Directory}}
"""

SETTINGS = ["callTimeout=90s", "defaultFsType=ext4", "kubernetesApi=never", "snapshotMetadata=true",
            "snapshotNamePrefix=s", "snapshotNameUuidLength=20", "volumeNameUuidLength=24",
            "strictTopology=true", "controllerPublishReadOnly=true"]

LISTS = ["volumes", "snapshots", "secrets", "configmaps", "workloads", "resource-claims",
         "resource-claim-templates", "/v1/storage-classes", "/v1/snapshot-classes",
         "/v1/attributes-classes", "/v1/device-classes", "/v1/device-taint-rules", "/v1/devices",
         "/v1/plugins/strict", "/v1/plugins/disk.example.com", "/v1/persistent-volumes",
         "/v1/nodes/n1", "/v1/namespaces/backups/schedules",
         "/v1/custom-resources/customresourcedefinitions.apiextensions.k8s.io/widgets.example.test",
         "custom-resources/widgets.example.test/first"]

# What a daemon learns from the host, its clock and its plugins, not from its store.
NOT_STORED = {"state", "healthy", "health", "path", "waitingFor", "cdiDevices", "usage", "types",
              "instances", "processes", "containers", "reconstructed", "annotations",
              "cdiAlias", "cdiAliasFile", "resourceVersion", "nextRunAt", "running"}


def stored_part(value):
    if isinstance(value, dict):
        return {key: stored_part(each) for key, each in value.items() if key not in NOT_STORED}
    return list(map(stored_part, value)) if isinstance(value, list) else value


def add_volumes(node):
    node.driver = node.lab.driver(node, topology={"zone": "east"}, add=False)
    node.driver.add(*(f"--set={setting}" for setting in SETTINGS))
    node.api.put("secrets/login", {"data": {"password": "correct horse"}})
    node.api.put("configmaps/tuning", {"data": {"level": "3"}, "binaryData": {"blob": "AAE="}})
    node.api.put("/v1/storage-classes/fast", {
        "plugin": "strict", "parameters": {"iops": "3000"}, "mountOptions": ["noatime"],
        "allowExpansion": True})
    node.api.put("/v1/snapshot-classes/nightly", {"plugin": "strict", "deletionPolicy": "retain"})
    node.api.put("/v1/attributes-classes/gold", {"plugin": "strict", "parameters": {"iops": "9"}})
    node.api.put("volumes/db", {"class": "fast", "size": "32Mi", "secrets": {"default": "login"}})
    node.api.put("snapshots/monday", {"volume": "db", "class": "nightly"})
    node.create("restored", fromSnapshot="monday", size="32Mi", accessMode="ReadWriteMany")
    node.create("imported", handle=node.lab.backend().add_volume("disk-7").handle)
    node.create("scratch", plugin="local")
    node.cli("volume", "modify", "db", "--label", "app=shop", "--protect")
    node.cli("apply", "-f", "-", input=BOUND_VOLUME % node.lab.backend().add_volume("d8").handle)
    node.cli("run", "-v", f"imported:{node.lab.directory('place')}", "--", "true")
    node.cli("acquire", "-f", "-", input=POD_WITH_A_VOLUME_OF_ITS_OWN)
    node.create("wiki", size="16Mi")
    node.cli("snapshot", "create", "wiki", "tuesday")
    node.cli("volume", "revert", "wiki", "tuesday")


def add_devices(node):
    node.cli("plugin", "run", "host", "--type", "dra", "--", "berth-dra-host", "/dev/null",
             "/dev/zero")
    node.cli("apply", "-f", "-", input=DEVICES)
    node.cli("acquire", "postgres", "-v", "db", "--device", "sinks")
    node.cli("acquire", "report", "-v", "restored:ro", "--ttl", "24h", "--resource-claim",
             "shared-sink")
    node.cli("acquire", "monitor", "--resource-claim", "monitor")

    gone = DraDriver(node, devices=[{"name": "gpu", "allowMultipleAllocations": True,
                                     "capacity": {"memory": {"value": "8Gi"}}}]).install()
    put_claim(node, "share", request(capacity={"requests": {"memory": "2Gi"}}))
    node.cli("acquire", "sharer", "--resource-claim", "share")
    put_claim(node, "lost-share", request(capacity={"requests": {"memory": "1Gi"}}))
    node.cli("acquire", "forced", "--resource-claim", "lost-share")
    gone.kill()
    node.cli("release", "forced", "--force")


def add_kubernetes_objects(node):
    kube = Kube(node.json("kubeconfig"))
    kube.call("POST", DEFINITIONS, widget_definition(), status=201)
    kube.call("POST", WIDGETS, widget("first", finalizers=["example.test/kept"]), status=201)
    kube.patch(f"{WIDGETS}/first/status", {"status": {"phase": "Up"}})
    kube.call("POST", WIDGETS, widget("deleted"), status=201)
    kube.call("DELETE", f"{WIDGETS}/deleted")
    kube.call("POST", LEASES, {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
                               "metadata": {"name": "leader"}, "spec": {"holderIdentity": "n1"}},
              status=201)
    node.cli("node", "label", "n1", "rack=a", "--provider-id", "lab://1", "--address", "192.0.2.7")
    node.cli("apply", "-f", "-", input=DRIVER % node.programs)


def add_schedules(node):
    """They are overdue for whoever opens the store later, and then add to their namespace. So of
    that only the paths that this returns are among the replies."""
    def berth(*arguments, **options):
        return node.cli("--namespace", "backups", *arguments, **options)

    variables = Repository(node.lab).variables
    berth("secret", "create", "offsite", "--from-env-file", "-",
          input="".join(f"{key}={value}\n" for key, value in variables.items()))
    for name in "data", "log":
        berth("volume", "create", name, "--plugin", "local", "--label", "backup=daily")
    berth("schedule", "create", "together", "--selector", "backup=daily", "--every", "1h",
          "--keep", "24", "--before", "true", "--after", "true")
    berth("schedule", "create", "nightly", "--volume", "data", "--every", "24h", "--at", "03:00",
          "--time-zone", "UTC", "--keep", "7", "--restic", "offsite")
    for name in "together", "nightly":
        berth("schedule", "run", name)
    return [f"/v1/namespaces/backups/{kind}/{each['name']}" for kind in ("volumes", "snapshots")
            for each in node.api.get(f"/v1/namespaces/backups/{kind}")]


def begin_copies(node):
    """What is under way, in a namespace that is not among the replies: a temporary copy, a volume
    that is being filled, and one that the driver has not made yet."""
    def is_mounted(name):
        workload = node.api.find(f"/v1/namespaces/passing/workloads/{name}")
        return workload and workload["state"] == "ready"

    def begin(*arguments, **options):
        return node.cli_in_background("--namespace", "passing", *arguments, **options)

    begin("volume", "create", "source", "--plugin", "strict", "--size", "16Mi").wait()
    begin("acquire", "writer", "-v", "source").wait()
    begin("run", "--name", "reader", "--snapshot", f"source:{node.lab.directory('place')}", "--",
          "sleep", "infinity")
    wait_until(lambda: is_mounted("reader"), "the copy to be mounted")
    begin("release", "writer").wait()

    # The archive's first entry never ends.
    entry = tarfile.TarInfo("file")
    entry.size = 1 << 22
    archive = begin("volume", "create", "filled", "--plugin", "strict", "--size", "16Mi",
                    "--from-archive", "-", stdin=subprocess.PIPE).process.stdin
    archive.write(entry.tobuf() + bytes(1 << 21))
    assert node.api.get("/v1/namespaces/passing/volumes/filled")["state"] == "filling"

    node.driver.fail("CreateVolume", "UNAVAILABLE", times=1000)
    begin("volume", "create", "late", "--plugin", "strict")
    wait_until(lambda: node.api.find("/v1/namespaces/passing/volumes/late"), "the request")


def write_json(path, value):
    path.write_text(json.dumps(value, indent=1, sort_keys=True) + "\n")


def make(lab, directory):
    # Records name the programs and the boot. Neither should be those of whoever runs this.
    programs = lab.directory("bin")
    for program in PROGRAMS.glob("berth*"):
        if program.is_file():
            shutil.copy(program, programs)
    socket = lab.path / "engine.sock"
    podman = Podman(lab)
    podman.add_image("localhost/driver:1", '#!/bin/sh\nexec "$@"\n')
    node = lab.node(programs=programs, start=False, flags=["--volume-plugin-socket", socket],
                    env=podman.env)
    node.reboot()

    add_volumes(node)
    add_devices(node)
    add_kubernetes_objects(node)
    paths = LISTS + add_schedules(node)
    begin_copies(node)
    replies = {path: stored_part(node.api.get(path)) for path in paths}
    assert all(replies.values())
    del replies["/v1/nodes/n1"]["claims"], replies["/v1/nodes/n1"]["leads"]
    write_json(directory / "replies.json", replies)
    # Not among the replies: a container's mount does not outlive the boot.
    assert not Api(socket).post("/VolumeDriver.Mount", {"Name": "scratch", "ID": "c1"}).get("Err")
    node.cli("backup", directory / "lone.db")

    cluster = Cluster(lab, Etcd(lab, 1))
    node.stop()
    node.flags += cluster.flags()
    node.launch("--move-catalog").wait()
    wait_leader(node.start()).cli("backup", directory / "member.db")
    node.stop()
    other = lab.node(programs=programs, flags=cluster.flags())
    lab.driver(other)
    wait_leader(other)
    write_json(directory / "etcd.json", cluster.etcd.contents())

    for file in directory.iterdir():
        file.chmod(0o644)
        assert str(REPOSITORY).encode() not in file.read_bytes()


def main():
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    directory = Path(sys.argv[1]).resolve()
    directory.mkdir()
    lab = Lab()
    try:
        make(lab, directory)
    finally:
        lab.close()


if __name__ == "__main__":
    main()
