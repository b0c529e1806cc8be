"""relay.py UPSTREAM LAUNCHES [OPTION]...: the process behind Server.command.

    --endpoint=SOCKET   where to listen, in place of $CSI_ENDPOINT
    --say=TEXT          print this at the start
    --exit=STATUS       exit instead of listening
    --ignore-term       survive SIGTERM

Other arguments are only recorded.
"""

import contextlib
import json
import os
import signal
import socket
import sys
import threading
import time


def record_launch(directory):
    path = f"{directory}/{time.monotonic_ns():020}"
    with open(path, "w") as file:
        json.dump({"pid": os.getpid(), "argv": sys.argv[3:], "env": dict(os.environ)}, file)
    os.rename(path, f"{path}.json")


def pump(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


def relay(client, upstream):
    with client, socket.socket(socket.AF_UNIX) as server:
        if server.connect_ex(upstream) == 0:
            replies = threading.Thread(target=pump, args=(server, client))
            replies.start()
            pump(client, server)
            replies.join()


def main(upstream, launches, *arguments):
    options = dict(argument.partition("=")[::2] for argument in arguments)
    if "--ignore-term" in options:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    record_launch(launches)
    if "--say" in options:
        print(options["--say"], flush=True)
    if "--exit" in options:
        sys.exit(int(options["--exit"]))

    path = (options.get("--endpoint") or os.environ["CSI_ENDPOINT"]).removeprefix("unix://")
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path)
    listener.listen()
    while True:
        threading.Thread(target=relay, args=(listener.accept()[0], upstream)).start()


if __name__ == "__main__":
    main(*sys.argv[1:])
