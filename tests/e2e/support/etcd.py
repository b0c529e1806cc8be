"""A real etcd on loopback, links to it that can be cut, and hosts that share it."""

import contextlib
import itertools
import signal
import socket
import threading

import grpc
import pytest

from support.messages import define
from support.needs import need_programs
from support.wait import wait_until

pb = define("etcd", """
    Empty:
    Header: 2 member_id uint64, 3 revision int64
    KeyValue: 1 key bytes, 5 value bytes
    Range: 1 key bytes, 2 range_end bytes
    Put: 1 key bytes, 2 value bytes
    Reply: 1 header Header
    RangeReply: 1 header Header, 2 kvs []KeyValue
    StatusReply: 1 header Header, 4 leader uint64
    Compaction: 1 revision int64, 2 physical bool
    Names: 1 first string, 2 second string
    Permission: 1 type int32, 2 key bytes, 3 range_end bytes
    Grant: 1 role string, 2 permission Permission
""")

# Below the range from which the kernel picks the ports of clients. Each test process has a network
# namespace of its own.
_ports = itertools.count(12000)


class Member:
    def __init__(self, lab, name):
        self.lab, self.name = lab, name
        self.port, self.peer_url = next(_ports), f"http://127.0.0.1:{next(_ports)}"
        self.directory = lab.directory("etcd")
        self.flags = []
        self.process = None

    def start(self):
        self.process = self.lab.spawn([
            "etcd", "--name", self.name, "--data-dir", self.directory / "data",
            "--listen-peer-urls", self.peer_url, "--initial-advertise-peer-urls", self.peer_url,
            "--heartbeat-interval", "50", "--election-timeout", "500", *self.flags])

    def kill(self):
        self.process.kill()

    def freeze(self):
        self.process.signal(signal.SIGSTOP)

    def revive(self):
        if self.process.running:
            self.process.signal(signal.SIGCONT)
        else:
            self.start()

    def call(self, path, request, reply_type=pb.Reply):
        """None if the member cannot answer now."""
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1),
                   ("grpc.max_receive_message_length", -1)]
        with grpc.insecure_channel(f"127.0.0.1:{self.port}", options) as channel:
            stub = channel.unary_unary(f"/etcdserverpb.{path}", type(request).SerializeToString,
                                       reply_type.FromString)
            with contextlib.suppress(grpc.RpcError):
                return stub(request, 10)


class Etcd:
    """Further flags go to every member. Members that a test stops come back at its end."""

    def __init__(self, lab, size=3, scheme="http", flags=()):
        need_programs("etcd")
        self.members = [Member(lab, f"m{number}") for number in range(size)]
        self.scheme = scheme
        peers = ",".join(f"{member.name}={member.peer_url}" for member in self.members)
        for member in self.members:
            url = f"{scheme}://127.0.0.1:{member.port}"
            member.flags = ["--listen-client-urls", url, "--advertise-client-urls", url,
                            "--initial-cluster", peers, *flags]
            member.start()
            lab.defer(member.revive)

    @property
    def urls(self):
        return ",".join(f"{self.scheme}://127.0.0.1:{member.port}" for member in self.members)

    def call(self, *arguments):
        return wait_until(lambda: self.members[-1].call(*arguments), f"etcd's {arguments[0]}")

    def contents(self):
        reply = self.call("KV/Range", pb.Range(key=b"\0", range_end=b"\0"), pb.RangeReply)
        return {kv.key.decode(): kv.value.decode() for kv in reply.kvs}

    def revision(self):
        return self.call("KV/Range", pb.Range(key=b"x")).header.revision

    def compact(self):
        self.call("KV/Compact", pb.Compaction(revision=self.revision(), physical=True))

    def require_login(self, user, password, prefix):
        """From now on only this user gets in, and only under the prefix, which ends in a slash."""
        end = f"{prefix[:-1]}0"
        permission = pb.Permission(type=2, key=prefix.encode(), range_end=end.encode())
        for name, secret in [("root", "unused"), (user, password)]:
            self.call("Auth/UserAdd", pb.Names(first=name, second=secret))
            self.call("Auth/RoleAdd", pb.Names(first=name))
            self.call("Auth/UserGrantRole", pb.Names(first=name, second=name))
        self.call("Auth/RoleGrantPermission", pb.Grant(role=user, permission=permission))
        self.call("Auth/AuthEnable", pb.Empty())


class Link:
    """One host's network to etcd. While it is cut, connections stay open and all bytes vanish."""

    def __init__(self, lab, etcd):
        self._is_cut = False
        self._sockets, self._listeners = [], []
        self.budget_bytes = None  # from the host; once they are spent, the link is cut
        for member in etcd.members:
            self._listeners.append(socket.create_server(("127.0.0.1", next(_ports))))
            self._in_background(self._accept, self._listeners[-1], member.port)
        self.urls = ",".join(f"http://127.0.0.1:{listener.getsockname()[1]}"
                             for listener in self._listeners)
        lab.defer(self.mend)

    @property
    def is_cut(self):
        return self._is_cut

    def cut(self):
        self._is_cut = True

    def mend(self):
        if self._is_cut:
            self.budget_bytes = None
            self._hang_up(self._sockets)
            self._is_cut = False

    def close(self):
        self._hang_up(self._listeners + self._sockets)

    @staticmethod
    def _in_background(function, *arguments):
        threading.Thread(target=function, args=arguments, daemon=True).start()

    @staticmethod
    def _hang_up(sockets):
        for each in list(sockets):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self, listener, port):
        with listener, contextlib.suppress(OSError):
            while True:
                self._in_background(self._serve, listener.accept()[0], port)

    def _serve(self, near, port):
        address = ("127.0.0.1", port)
        with near, contextlib.suppress(OSError), socket.create_connection(address) as far:
            for each in near, far:
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._sockets += [near, far]
            self._in_background(self._pump, far, near, False)
            self._pump(near, far, True)

    def _pump(self, source, sink, from_host):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if from_host and self.budget_bytes is not None:
                    self.budget_bytes -= len(data)
                    self._is_cut |= self.budget_bytes < 0
                if not self._is_cut:
                    sink.sendall(data)
        self._hang_up([source, sink])


class Cluster:
    def __init__(self, lab, etcd):
        self.lab, self.etcd = lab, etcd
        self.links = []
        self.key_file = lab.directory("key") / "catalog.key"
        self.key_file.write_text("3q2+7wABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhs=\n")

    def link(self):
        self.links.append(Link(self.lab, self.etcd))
        return self.links[-1]

    def flags(self, link=None, ttl="1m"):
        return ["--etcd", (link or self.etcd).urls, "--node-ttl", ttl,
                "--secret-key-file", self.key_file]

    def host(self, *flags, ttl="1m", link=None, **driver):
        """A node that has joined. Its `driver` is a strict one, made with the other keywords. Only
        a host that is meant to be lost gets a short TTL, since a busy machine can outlast one."""
        node = self.lab.node(flags=[*self.flags(link, ttl), *flags])
        wait_state(node, node, "up")
        node.driver = self.lab.driver(node, **driver)
        return node


def show(observer, node):
    """What one node says of another; empty while it cannot say."""
    response = observer.api.request("GET", f"/v1/nodes/{node.name}")
    return response.json if response.status == 200 else {}


def wait_state(observer, node, state):
    __tracebackhide__ = True
    wait_until(lambda: show(observer, node).get("state") == state, f"{node.name} to be {state}")


def wait_leader(node, plugin="strict"):
    __tracebackhide__ = True
    wait_until(lambda: plugin in show(node, node).get("leads", []), f"{node.name} to lead")
    return node


def wait_volume(name, *nodes):
    """Other hosts hear of a new volume a moment after the one that made it."""
    for node in nodes:
        wait_until(lambda: (node.volume(name) or {}).get("state") == "ready", f"{name} to show")


@pytest.fixture
def cluster(lab):
    made = Cluster(lab, Etcd(lab))
    yield made
    for link in made.links:
        link.close()
