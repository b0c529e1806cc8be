"""A process that a test has started. Its output goes to files, so it can never block on a pipe."""

import contextlib
import json
import os
import select
import shlex
import signal
import subprocess

from support.wait import PATIENCE_S


class Command:
    def __init__(self, argv, output, env, input=None, **popen):
        self.argv = [str(argument) for argument in argv]
        self.stdout_path, self.stderr_path = output / "stdout", output / "stderr"
        (output / "stdin").write_bytes(input.encode() if isinstance(input, str) else input or b"")
        with (open(output / "stdin") as stdin, open(self.stdout_path, "w") as stdout,
              open(self.stderr_path, "w") as stderr):
            streams = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
            self.process = subprocess.Popen(self.argv, env=env, start_new_session=True,
                                            **{**streams, **popen})
        self.pid = self.process.pid

    def __repr__(self):
        return f"<{shlex.join(self.argv)[:400]}: {self.status}, stderr {self.stderr!r:.2000}>"

    @property
    def status(self):
        """None while it runs; negative after a signal."""
        return self.process.poll()

    @property
    def running(self):
        return self.status is None

    @property
    def stdout(self):
        return self.stdout_path.read_text(errors="replace")

    @property
    def stderr(self):
        return self.stderr_path.read_text(errors="replace")

    @property
    def json(self):
        return json.loads(self.stdout)

    def wait(self, status=0, timeout_s=PATIENCE_S):
        """Waits for the end, which must come with this status unless that is None."""
        __tracebackhide__ = True
        if self.running:
            with open(os.pidfd_open(self.pid)) as pidfd:
                poller = select.poll()
                poller.register(pidfd, select.POLLIN)
                assert poller.poll(timeout_s * 1000), f"still running: {self}"
            self.process.wait()
        if status is not None and self.status != status:
            raise AssertionError(f"expected status {status}: {self}")
        return self

    def signal(self, number):
        """After SIGSTOP it waits, since the threads of a process run on for a moment."""
        self.process.send_signal(number)
        if number == signal.SIGSTOP and self.process.returncode is None:
            os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def kill(self):
        """Ends this process, and not its children."""
        self.signal(signal.SIGKILL)
        return self.wait(None)

    def kill_group(self):
        if self.running:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        return self.wait(None)
