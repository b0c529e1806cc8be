"""Clocks, processes and HTTP. Times are seconds on CLOCK_MONOTONIC, as in the driver's log."""

import http.client
import json
import os
import socket
import ssl
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

PATIENCE_S = float(os.environ.get("BERTH_BENCH_PATIENCE", 180))
now = time.monotonic

Json = dict[str, Any]
Process = subprocess.Popen[bytes]
Samples = dict[str, list[float]]


def wait_until(condition: Callable[[], Any], what: str, pause_s: float = 0.01) -> Any:
    """Returns the first true value of condition(). An OSError counts as false."""
    deadline, cause = now() + PATIENCE_S, None
    while now() < deadline:
        try:
            if value := condition():
                return value
        except OSError as error:
            cause = error
        time.sleep(pause_s)
    raise RuntimeError(f"waited {PATIENCE_S:g} s for {what}") from cause


def timed(action: Callable[..., object], *arguments: object) -> float:
    began = now()
    action(*arguments)
    return now() - began


class Processes:
    """Starts programs with their output in a directory, and kills those that remain at the end."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.started: list[Process] = []

    def start(self, *argv: object, **options: Any) -> Process:
        with open(self.directory / f"{Path(str(argv[0])).name}.log", "a") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, **options}
            self.started.append(subprocess.Popen(list(map(str, argv)), **options))
        return self.started[-1]

    def kill(self, process: Process) -> None:
        process.kill()
        process.wait()
        self.started.remove(process)

    def close(self) -> None:
        while self.started:
            self.kill(self.started[-1])


def status_field(path: Path, name: str) -> int:
    return next(int(line.split()[1]) for line in path.read_text().splitlines()
                if line.startswith(f"{name}:"))


def rss_bytes(*pids: int) -> int:
    return sum(status_field(Path(f"/proc/{pid}/status"), "VmRSS") for pid in pids) * 1024


def wakeups_per_second(pid: int, duration_s: float) -> float:
    """How often any thread of the process went to sleep."""
    def sleeps() -> dict[str, int]:
        return {task.name: status_field(task / "status", "voluntary_ctxt_switches")
                for task in Path(f"/proc/{pid}/task").iterdir()}
    before = sleeps()
    time.sleep(duration_s)
    return sum(count - before.get(task, 0) for task, count in sleeps().items()) / duration_s


def find_processes(*arguments: object) -> list[int]:
    """The processes whose last arguments are these. The benchmark has a PID namespace to itself."""
    ending = "".join(f"\0{argument}" for argument in arguments) + "\0"
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if ("\0" + file.read_text()).endswith(ending):
                found.append(int(file.parent.name))
        except OSError:
            pass
    return found


class Http:
    """JSON over one kept connection: to a unix socket, or to a port on loopback."""

    def __init__(self, address: Path | int, token: str | None = None) -> None:
        self.address = address
        self.headers = {"Content-Type": "application/json"}
        if token:
            self.headers["Authorization"] = f"Bearer {token}"
        self.connection = http.client.HTTPConnection("localhost")

    def connect(self) -> "Http":
        if isinstance(self.address, int):
            sock = socket.create_connection(("127.0.0.1", self.address))
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        else:
            sock = socket.socket(socket.AF_UNIX)
            sock.connect(str(self.address))
        if "Authorization" in self.headers:
            # The certificate is one that the server has just made for itself.
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            sock = context.wrap_socket(sock)
        sock.settimeout(PATIENCE_S)
        self.connection.sock = sock
        return self

    def close(self) -> None:
        self.connection.close()

    def send(self, method: str, path: str, body: object = None) -> None:
        if not self.connection.sock:
            self.connect()
        data = None if body is None else json.dumps(body).encode()
        self.connection.request(method, path, data, self.headers)

    def receive(self) -> Any:
        """A status of 400 or more is an OSError, like a failure to connect."""
        reply = self.connection.getresponse()
        data = reply.read()
        if reply.status >= 400:
            raise OSError(f"status {reply.status}: {data[:500]!r}")
        return json.loads(data) if data[:1] in (b"{", b"[") else data

    def follow(self, path: str) -> Iterator[Any]:
        """The lines of a stream, which has begun when this returns."""
        self.send("GET", path)
        return map(json.loads, self.connection.getresponse())

    def call(self, method: str, path: str, body: object = None) -> Any:
        try:
            self.send(method, path, body)
            return self.receive()
        except OSError:
            self.close()
            raise


def in_parallel(address: Path | int, job: Callable[[Http, str], object], items: Iterable[str],
                width: int = 64) -> None:
    """Runs job(connection, item) for every item, on `width` connections at once."""
    queue: SimpleQueue[str] = SimpleQueue()
    for item in items:
        queue.put(item)

    def work(_: object) -> None:
        connection = Http(address)
        try:
            while True:
                job(connection, queue.get_nowait())
        except Empty:
            connection.close()
    with ThreadPoolExecutor(width) as pool:
        list(pool.map(work, range(width)))
