"""Holds docs/openapi.yaml against the daemon: its routes, the fields it takes and what it says."""

import re

import jsonschema
import yaml

from support.kube import widget, widget_definition
from support.lab import REPOSITORY
from support.schedules import Repository

SPEC = yaml.load((REPOSITORY / "docs/openapi.yaml").read_text(), yaml.CSafeLoader)
OPERATIONS = {operation["operationId"]: (method.upper(), path, operation)
              for path, item in SPEC["paths"].items()
              for method, operation in item.items() if method != "parameters"}


def exact(part):
    """With references filled in and no unlisted member allowed. The file itself allows them, since
    a later release may add some."""
    if isinstance(part, list):
        return list(map(exact, part))
    if not isinstance(part, dict):
        return part
    if "$ref" in part:
        _, components, kind, name = part["$ref"].split("/")
        return exact(SPEC[components][kind][name])
    closed = {"additionalProperties": False} if "properties" in part else {}
    return {**closed, **{key: exact(value) for key, value in part.items()}}


def json_schema(message):
    return exact(message)["content"]["application/json"]["schema"]


def path_of(operation_id, name):
    resource = ("customresourcedefinitions.apiextensions.k8s.io" if "Cluster" in operation_id
                else "widgets.example.test")
    return OPERATIONS[operation_id][1].format(namespace="default", name=name, resource=resource)


class Tour:
    """Makes requests by their operationId, and checks both directions."""

    def __init__(self, node):
        self.node, self.visited = node, set()

    def __call__(self, operation_id, name=None, body=None, fails=False, **query):
        method, _, operation = OPERATIONS[operation_id]
        assert set(query) <= {each["name"] for each in exact(operation.get("parameters", []))}
        if body is not None:
            jsonschema.validate(body, json_schema(operation["requestBody"]))
        text = "&".join(f"{key}={str(value).lower()}" for key, value in query.items())
        reply = self.node.api.request(method, f"{path_of(operation_id, name)}?{text}", body)

        assert (reply.status >= 400) == fails, f"{operation_id}: {reply.body}"
        described = operation["responses"]["default" if fails else str(reply.status)]
        self.visited.add(operation_id)
        if "text/plain" in exact(described)["content"]:
            return reply.body
        jsonschema.validate(reply.json, json_schema(described))
        return reply.json

    def look_at(self, noun, plural, name):
        assert self(f"get{noun}", name) in self(f"list{plural}")


def query_keys(operation):
    return sorted(each["name"] for each in exact(operation.get("parameters", []))
                  if each["in"] == "query")


def test_the_file_has_exactly_the_daemons_routes_and_query_keys(node):
    served = {(route["method"], route["path"]): sorted(route["query"])
              for route in node.api.get("/v1/routes")}
    assert served == {(method, path): query_keys(operation)
                      for method, path, operation in OPERATIONS.values()}


def test_a_query_key_that_a_route_does_not_take_is_refused(node, driver):
    node.create("db")
    reply = node.api.request("DELETE", "volumes/db?dryRun=true")
    assert reply.status == 400 and "dryRun" in reply.error["message"]
    assert 'did you mean "timeout"' in node.api.request(
        "DELETE", "volumes/db?timeuot=1s").error["message"]
    assert "true or false" in node.api.request("DELETE", "volumes/db?wait=no").error["message"]
    assert driver.volume("db")
    for operation_id, (method, _, _) in OPERATIONS.items():
        error = node.api.request(method, path_of(operation_id, "x") + "?xyzzy=1").error
        assert error["kind"] == "invalid" and "xyzzy" in error["message"], operation_id


def objects_in(schema, wrap=lambda inner: inner):
    """Each object that a body can hold, with a function that makes a body around one."""
    if "items" in schema:
        yield from objects_in(schema["items"], lambda inner: wrap([inner]))
    elif "properties" in schema:
        yield schema, wrap
        for key, member in schema["properties"].items():
            yield from objects_in(member, lambda inner, key=key: wrap({key: inner}))


def test_every_field_of_a_request_is_one_that_the_daemon_knows(node):
    for operation_id, (method, _, operation) in OPERATIONS.items():
        schema = json_schema(operation["requestBody"]) if "requestBody" in operation else {}
        # Those are Kubernetes' objects, and settings are checked as a body of their own.
        if not schema or "apiVersion" in schema["properties"]:
            continue
        schema["properties"].get("settings", {}).clear()
        for inner, wrap in objects_in(schema):
            body = wrap({**dict.fromkeys(inner["properties"]), "xyzzy": 1})
            error = node.api.request(method, path_of(operation_id, "x"), body).error
            assert re.search(r"\bxyzzy\b", error["message"]), (operation_id, error)


def tour_storage(tour):
    tour("putSecret", "s", {"data": {"k": "v"}})
    tour("putStorageClass", "c", {"plugin": "strict", "allowExpansion": True, "default": True})
    tour("putAttributesClass", "c", {"plugin": "strict", "parameters": {"iops": "1"}})
    tour.look_at("AttributesClass", "AttributesClasses", "c")
    tour("deleteAttributesClass", "c")
    tour("putSnapshotClass", "c", {"plugin": "strict", "deletionPolicy": "delete"})
    volume = tour("putVolume", "db", {"class": "c", "size": "1Mi", "secrets": {"default": "s"}})
    tour("putSnapshot", "one", {"volume": "db", "class": "c"})
    tour("putSnapshot", "two", {"volume": "db"}, timeout="1m")
    tour("putVolume", "copy", {"fromSnapshot": "one", "size": 1 << 20})
    tour("expandVolume", "db", {"size": "2Mi"})
    tour("modifyVolume", "db", {"mutableParameters": {"iops": "9"}})
    tour("changeVolumeSettings", "db", {"labels": {"app": "shop"}})
    tour("getCapacity", body={"class": "c"})
    assert tour("listBackendVolumes", "strict")["volumes"]
    for look in ("Secret Secrets s", "StorageClass StorageClasses c", "Snapshot Snapshots one",
                 "SnapshotClass SnapshotClasses c", "Volume Volumes db"):
        tour.look_at(*look.split())

    tour("deleteSnapshot", "one")
    tour("deregisterSnapshot", "two")
    tour("deleteVolume", "copy")
    tour("writeOffVolume", "db")
    tour("deregisterVolume", "db")
    tour("putVolume", "pv", {"plugin": "strict", "handle": volume["handle"],
                             "context": volume["context"], "persistentVolume": {"name": "pv"}})
    assert tour("listPersistentVolumes")
    claim = {"namespace": "default", "name": "db", "claim": {"volumeName": "pv"}}
    draft = tour("matchPersistentVolumes", body={"objects": [claim], "more": True})
    assert tour("matchPersistentVolumes", body=draft)["decisions"][0]["formerKey"] == "default/pv"
    tour("bindVolume", "pv", claim)
    assert tour("exportVolume", "db")["kind"] == "PersistentVolume"
    tour("deleteStorageClass", "c")
    tour("deleteSnapshotClass", "c")
    tour("deleteSecret", "s")
    tour("putConfigMap", "m", {"data": {"k": "v"}})
    tour.look_at("ConfigMap", "ConfigMaps", "m")
    tour("deleteConfigMap", "m")


def tour_copies(tour):
    tour("acquire", "filler", {"fill": {"name": "filled", "spec": {"plugin": "strict"}}})
    assert tour("getVolume", "filled")["state"] == "filling"
    tour("noteFoundEmpty", "filler")
    tour("commitWorkload", "filler")
    tour("acquire", "reader", {"copies": [{"volume": "filled"}]})
    assert tour("getVolume", "filled")["reservedBy"]
    tour("putSnapshot", "held", {"volume": "filled", "holder": "reader"})
    tour("putSnapshot", "kept", {"volume": "filled"})
    tour("release", "reader")
    assert tour("revertVolume", "filled", {"snapshot": "kept"})["previous"]
    tour("renameVolume", "filled", {"name": "renamed"})


def tour_schedules(tour):
    Repository(tour.node.lab).give_to(tour.node)
    tour("putVolume", "small", {"plugin": "local"})
    assert tour("initRepository", "offsite")["created"]
    tour("putSchedule", "s", {"volumes": ["small"], "every": "24h", "at": "03:00", "keep": 1,
                              "restic": "offsite", "after": "true"})
    tour("runSchedule", "s")
    assert tour("getSchedule", "s", commands=True)["after"] == "true"
    assert tour("listAllSchedules") == tour("listSchedules") != []
    tour("deleteSchedule", "s")

    [backup] = tour("listResticBackups", "offsite")
    restore = {"backup": backup["id"], "workload": "restorer"}
    tour("restoreResticBackup", "offsite", restore, fails=True)
    tour("acquire", "restorer", {"fill": {"name": "restored", "spec": backup["settings"]}})
    tour("restoreResticBackup", "offsite", restore)
    tour("getRestore", "offsite", fails=True, workload="restorer")
    tour("release", "restorer")


def tour_plugins(tour, driver):
    process = {"type": "dra", "command": ["berth-dra-host", "/dev/zero", "/dev/full"]}
    tour("runPlugin", "host", {"processes": [process]})
    tour("putPlugin", "host", {"processes": [process], "settings": {"callTimeout": "1m"}})
    tour("restartPlugin", "host")
    tour("getLogs", "host", lines=5)
    tour("addInstance", "other", {"socket": str(driver.socket), "type": "csi-node"})
    tour("putSettings", "other", {"podInfoOnMount": True})
    tour("getPlugin", "other")
    tour("listPlugins")
    tour("removePlugin", "other")
    tour("getKubeconfig")


def tour_workloads(tour, driver):
    spec = {"devices": {"requests": [{"name": "r", "exactly": {"deviceClassName": "any"}}]}}
    tour("putDeviceClass", "any", {"spec": {}})
    tour("putDeviceTaintRule", "hot", {"spec": {"taint": {"key": "hot", "effect": "None"}}})
    tour("putResourceClaim", "c", {"spec": spec})
    tour("putResourceClaimTemplate", "t", {"spec": {"spec": spec}})
    tour("acquire", "w", {
        "holder": {"type": "ttl", "ttl": "1h"}, "volumes": [{"name": "db"}],
        "pod": {"resourceClaims": [{"name": "a", "resourceClaimName": "c"}],
                "containers": [{"name": "main", "claims": [{"name": "a"}]}]}})
    assert tour("getVolume", "db", usage=True)["usage"] and tour("listDevices")
    for look in ("Workload Workloads w", "DeviceClass DeviceClasses any", "Node Nodes n1",
                 "ResourceClaim ResourceClaims c", "DeviceTaintRule DeviceTaintRules hot",
                 "ResourceClaimTemplate ResourceClaimTemplates t"):
        tour.look_at(*look.split())

    rule = driver.fail("NodeUnpublishVolume", "INTERNAL", "not yet")
    tour("release", "w", wait=False)
    rule.wait()
    tour("getStatus")
    tour("retry")
    tour("release", "w")
    tour("deleteResourceClaim", "c")
    tour("deleteResourceClaimTemplate", "t")
    tour("deleteDeviceClass", "any")
    tour("deleteDeviceTaintRule", "hot")


def tour_custom_resources(tour):
    tour("checkCustomResource", body={"definition": widget_definition(), "object": widget("a")})
    tour("putClusterCustomResource", "widgets.example.test", widget_definition())
    tour("putCustomResource", "a", widget("a"))
    tour.look_at("CustomResource", "CustomResources", "a")
    tour("deleteClusterCustomResource", "widgets.example.test", fails=True)
    tour("deleteCustomResource", "a")
    tour("deleteClusterCustomResource", "widgets.example.test")
    tour("getClusterCustomResource", "widgets.example.test", fails=True)


def test_every_operation_answers_as_described(node, driver, tmp_path):
    tour = Tour(node)
    tour_storage(tour)
    tour_custom_resources(tour)
    tour_copies(tour)
    tour_schedules(tour)
    tour_plugins(tour, driver)
    tour_workloads(tour, driver)
    for noun in "Volumes", "Snapshots", "Workloads":
        assert tour(f"listAll{noun}") == tour(f"list{noun}")
    for operation_id in "listRoutes", "listEvents", "getMetrics":
        assert tour(operation_id)
    assert tour("labelNode", "n1", body={"labels": {"zone": "a"}, "providerID": "pve://lab/1",
                                         "addresses": ["192.0.2.7"]})
    # A lone host has no other node. Their replies are those of getNode, or empty.
    for operation_id in "fenceNode", "unfenceNode", "removeNode":
        tour(operation_id, "n2", fails=True)
    tour("backUp", body={"path": str(tmp_path / "copy")})
    tour("shutDown")
    assert tour.visited == set(OPERATIONS)
