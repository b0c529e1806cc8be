"""HTTP over a unix socket."""

import http.client
import json
import select
import socket
from dataclasses import dataclass

from support.wait import PATIENCE_S


class Connection(http.client.HTTPConnection):
    def __init__(self, path):
        super().__init__("localhost")
        self.path = str(path)

    def connect(self):
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.connect(self.path)
        self.sock.settimeout(PATIENCE_S)

    def is_answered(self):
        return bool(select.select([self.sock], [], [], 0)[0])


@dataclass
class Response:
    status: int
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def error(self):
        """The `kind` and `message` of a failure."""
        assert self.status >= 400, self.body
        return self.json["error"]


class Api:
    """A path that does not start with a slash is within berth's default namespace."""

    def __init__(self, path):
        self.path = path

    def send(self, method, path, body=None, headers=None):
        """Returns the open connection. The body is bytes, or anything that JSON can hold."""
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()
        connection = Connection(self.path)
        try:
            connection.request(method, path if path[0] == "/" else f"/v1/namespaces/default/{path}",
                               body, headers or {})
        except BrokenPipeError:
            pass  # The server has answered before it read the whole request.
        except OSError:
            connection.close()
            raise
        return connection

    def request(self, method, path, body=None, headers=None):
        connection = self.send(method, path, body, headers)
        try:
            reply = connection.getresponse()
            return Response(reply.status, reply.read())
        finally:
            connection.close()

    def call(self, method, path, body=None):
        """The JSON of a request that must succeed."""
        __tracebackhide__ = True
        response = self.request(method, path, body)
        assert response.status < 300, f"{method} {path}: {response.body.decode()}"
        return response.json

    def get(self, path):
        return self.call("GET", path)

    def put(self, path, body):
        return self.call("PUT", path, body)

    def post(self, path, body=None):
        return self.call("POST", path, body)

    def delete(self, path):
        return self.call("DELETE", path)

    def find(self, path):
        """Like get, but None if there is no such object."""
        response = self.request("GET", path)
        assert response.status in (200, 404), f"GET {path}: {response.body.decode()}"
        return response.json if response.status == 200 else None
