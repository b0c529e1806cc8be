"""A client of the Kubernetes API stand-in, and request bodies as Go drivers encode them."""

import base64
import http.client
import json
import ssl
from urllib.parse import urlsplit

from support.wait import PATIENCE_S

GROUP = "/apis/resource.k8s.io/v1"
SLICES = f"{GROUP}/resourceslices"
PROTOBUF = "application/vnd.kubernetes.protobuf"


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def encode(message):
    """From {field number: value}; a list repeats the field. Zeros are written, as Go does."""
    encoded = b""
    for number, values in message.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, int):
                encoded += varint(number << 3) + varint(value)
                continue
            value = encode(value) if isinstance(value, dict) else value
            value = value.encode() if isinstance(value, str) else value
            encoded += varint(number << 3 | 2) + varint(len(value)) + value
    return encoded


def protobuf(kind, message, api_version="resource.k8s.io/v1"):
    return b"k8s\0" + encode({1: {1: api_version, 2: kind}, 2: message, 3: "", 4: ""})


class Kube:
    def __init__(self, config):
        cluster = config["clusters"][0]["cluster"]
        self.address = urlsplit(cluster["server"])
        self.token = config["users"][0]["user"]["token"]
        self.tls = ssl.create_default_context(
            cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
        self.tls.verify_flags |= ssl.VERIFY_X509_STRICT

    def open(self, method, path, body=None, headers=None, connection=None):
        """Bytes go as protobuf and anything else as JSON. Returns the response, unread."""
        is_protobuf = isinstance(body, bytes)
        connection = connection or http.client.HTTPSConnection(
            self.address.hostname, self.address.port, context=self.tls, timeout=PATIENCE_S)
        encoded = body if is_protobuf or body is None else json.dumps(body)
        connection.request(method, path, encoded, {
            "Authorization": f"Bearer {self.token}",
            "Content-Type": PROTOBUF if is_protobuf else "application/json",
            "User-Agent": "test-driver/1", **(headers or {})})
        response = connection.getresponse()
        response.connection = connection
        return response

    def call(self, method, path, body=None, status=200, headers=None):
        __tracebackhide__ = True
        response = self.open(method, path, body, headers)
        reply = json.load(response)
        response.connection.close()
        assert response.status == status, reply
        if status >= 400:
            assert (reply["kind"], reply["status"], reply["code"]) == ("Status", "Failure", status)
        return reply

    def patch(self, path, body, kind="merge-patch+json", status=200):
        __tracebackhide__ = True
        return self.call("PATCH", path, body, status, {"Content-Type": f"application/{kind}"})

    def watch(self, query, path=SLICES, headers=None):
        """An iterator over the events."""
        response = self.open("GET", f"{path}?watch=true&{query}", headers=headers)
        assert response.status == 200
        return map(json.loads, response)


DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
WIDGETS = "/apis/example.test/v1/namespaces/default/widgets"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/default/leases"


def widget_definition():
    text, number = {"type": "string"}, {"type": "integer"}
    ports = {"type": "array", "x-kubernetes-list-type": "map",
             "x-kubernetes-list-map-keys": ["name"],
             "items": {"type": "object", "required": ["name"],
                       "properties": {"name": text, "number": {**number, "default": 80}}}}
    version = {
        "name": "v1", "served": True, "storage": True, "subresources": {"status": {}},
        "selectableFields": [{"jsonPath": ".spec.colour"}],
        "additionalPrinterColumns": [
            {"name": "Size", "type": "integer", "jsonPath": ".spec.size"},
            {"name": "Web", "type": "integer", "jsonPath": '.spec.ports[?(@.name=="web")].number'}],
        "schema": {"openAPIV3Schema": {"type": "object", "properties": {
            "spec": {"type": "object", "required": ["size"], "properties": {
                "size": {**number, "minimum": 0},
                "colour": {**text, "enum": ["red", "green", "blue"], "default": "red"},
                "note": {**text, "pattern": "^[a-z]*$"},
                "tags": {"type": "array", "items": text},
                "ports": ports,
                "free": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}},
            "status": {"type": "object", "properties": {"phase": text}}}}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.example.test"},
        "spec": {"group": "example.test", "scope": "Namespaced",
                 "names": {"plural": "widgets", "kind": "Widget", "shortNames": ["wd"]},
                 "versions": [version, {**version, "name": "v1beta1", "storage": False}]}}


def widget(name, spec=None, **metadata):
    return {"apiVersion": "example.test/v1", "kind": "Widget",
            "metadata": {"name": name, **metadata}, "spec": {"size": 1, **(spec or {})}}


def reference_to(owner, **flags):
    return {"apiVersion": owner["apiVersion"], "kind": owner["kind"],
            "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"], **flags}
