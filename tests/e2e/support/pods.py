"""Declares plugins as pods, for a real Podman. The image's entrypoint runs its arguments, and its
programs come from the host."""

from support.lab import REPOSITORY
from support.plugins import processes

NAME = "driver.example.com"
PLUGIN = f"/v1/plugins/{NAME}"
IMAGE = "localhost/driver:1"
ENTRYPOINT = '#!/bin/sh\nexec "$@"\n'
KUBELET = "/var/lib/kubelet"
IDLE = "trap exit TERM; sleep 600 & wait"


def remove_and_find_nothing_left(node, podman):
    for workload in node.api.get("workloads"):
        node.release(workload["name"])
    node.api.request("DELETE", PLUGIN)
    assert podman("ps", "--all", "--quiet") == ""
    assert [path.name[:6] for path in (node.root / "supervised").iterdir()] == ["local-"]


def mount(volume, path=None, **fields):
    return {"volume": volume, "path": path or f"/{volume}", **fields}


def container(name, script, mounts=(), **fields):
    return {"name": name, "image": IMAGE, "command": ["/bin/sh", "-c", script],
            "mounts": [mount("usr", readOnly=True), mount("programs"), mount("notes"), *mounts],
            **fields}


def driver(before="", mounts=(), **fields):
    """berth's own driver, as a vendor would deploy it."""
    return container(
        "driver", f"{before}\nexec /programs/berth-csi-local --endpoint unix:///csi/csi.sock "
        "--node $(NODE) --data-dir /data",
        [mount("csi"), mount("data"), mount("kubelet", KUBELET, propagation="Bidirectional"),
         *mounts],
        **{"serves": "csi", "socket": {"volume": "csi", "path": "csi.sock"}, "privileged": True,
           **fields, "env": [{"name": "NODE", "field": "spec.nodeName"}, *fields.get("env", [])]})


def pod(node, *containers, volumes=(), **fields):
    made = {"type": "DirectoryOrCreate"}
    return {"name": "node", "hostNetwork": True, "containers": containers, "volumes": [
        {"name": "usr", "hostPath": "/usr"}, {"name": "programs", "hostPath": str(node.programs)},
        {"name": "notes", "hostPath": str(node.notes)},
        {"name": "kubelet", "hostPath": KUBELET, "type": "Directory"},
        {"name": "csi", "hostPath": f"{KUBELET}/plugins/{NAME}/", **made},
        {"name": "data", "hostPath": f"{node.notes}-data", **made}, *volumes], **fields}


def relay_pod(node, server, first, *others, endpoint="/csi/csi.sock", volumes=(), **fields):
    """Its first container passes calls on to a server in the test."""
    paths = {"lab": str(node.lab.path), "repository": str(REPOSITORY)}
    first = first | {"command": server.command(f"--endpoint={endpoint}"),
                     "mounts": [*first["mounts"], *(mount(*pair) for pair in paths.items())]}
    return pod(node, first, *others, terminationGracePeriod="1ms", **fields, volumes=[
        *volumes, *({"name": name, "hostPath": path} for name, path in paths.items())])


def install(node, *pods, query=""):
    return node.api.request("PUT", f"{PLUGIN}?{query}", {"pods": pods})


def installed(node, *pods, query=""):
    __tracebackhide__ = True
    reply = install(node, *pods, query=query)
    assert reply.status == 201 and reply.json["healthy"], reply.body
    return reply.json


def containers(node):
    return {each.get("container"): each for each in processes(node, NAME)}


def notes(node, name):
    file = node.notes / name
    return file.read_text().split() if file.exists() else []
