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


def protobuf(kind, message):
    return b"k8s\0" + encode({1: {1: "resource.k8s.io/v1", 2: kind}, 2: message, 3: "", 4: ""})


class Kube:
    def __init__(self, config):
        cluster = config["clusters"][0]["cluster"]
        self.address = urlsplit(cluster["server"])
        self.token = config["users"][0]["user"]["token"]
        self.tls = ssl.create_default_context(
            cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
        self.tls.verify_flags |= ssl.VERIFY_X509_STRICT

    def open(self, method, path, body=None, headers=None):
        """Bytes go as protobuf and anything else as JSON. Returns the response, unread."""
        is_protobuf = isinstance(body, bytes)
        connection = http.client.HTTPSConnection(self.address.hostname, self.address.port,
                                                 context=self.tls, timeout=PATIENCE_S)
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

    def watch(self, query):
        """An iterator over the events."""
        response = self.open("GET", f"{SLICES}?watch=true&{query}")
        assert response.status == 200
        return map(json.loads, response)
