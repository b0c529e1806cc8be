"""Helpers for the tests of the plugin registry and the supervisor."""

from pathlib import Path

from support.wait import wait_until

BOTH_HALVES = {"csi-controller": True, "csi-node": True}


def entries(node, name="strict"):
    return {entry["type"]: entry for entry in node.api.get("/v1/plugins") if entry["name"] == name}


def health(node, name="strict"):
    """Maps each type that the plugin is listed under to whether it is healthy."""
    return {type: entry["healthy"] for type, entry in entries(node, name).items()}


def wait_health(node, expected, name="strict"):
    __tracebackhide__ = True
    wait_until(lambda: health(node, name) == expected, f"{name} to be listed as {expected}")


def instance_ids(node, name="strict", type="csi-node"):
    return [instance["id"] for instance in entries(node, name)[type]["instances"]]


def processes(node, name="strict"):
    return node.api.get(f"/v1/plugins/{name}")["processes"]


def pids(node, name="strict"):
    return [process.get("pid") for process in processes(node, name)]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def cycle(node, volume="db", plugin="strict"):
    """Takes a volume through its whole life."""
    __tracebackhide__ = True
    node.create(volume, plugin=plugin)
    node.acquire("w", volume)
    (node.path("w") / "file").write_text("data")
    node.release("w")
    node.api.delete(f"volumes/{volume}")
