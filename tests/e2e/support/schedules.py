"""Schedules, and restic repositories to back up to."""

import contextlib
import json
import os
import shlex
import shutil

from support.needs import need_programs
from support.wait import wait_until

PASSWORD = "correct-horse-battery"


def create(node, *flags, name="s", every="24h", keep=2):
    __tracebackhide__ = True
    return node.cli("schedule", "create", name, "--every", every, "--keep", keep, *flags)


def show(node, name="s"):
    return node.api.get(f"schedules/{name}")


def snapshots(node, volume=None):
    """Their names, from the oldest."""
    found = sorted(node.api.get("snapshots"), key=lambda each: each["createdAt"])
    return [each["name"] for each in found if volume in (None, each["volume"])]


def wait_ok(node, name="s"):
    __tracebackhide__ = True
    wait_until(lambda: show(node, name)["state"] == "ok", f"schedule {name} to have its copies")
    node.wait_settled()


def shell(node, volume, script):
    """Runs a script in the volume, and returns what it prints."""
    __tracebackhide__ = True
    place = node.lab.directory("place")
    return node.cli("run", "-v", f"{volume}:{place}", "--", "sh", "-ec",
                    f"cd {place}; {script}").stdout


class Repository:
    def __init__(self, lab, location=None, **variables):
        need_programs("restic")
        self.lab, self.path = lab, lab.directory("backups") / "repository"
        self.variables = {"RESTIC_REPOSITORY": str(location or self.path),
                          "RESTIC_PASSWORD": PASSWORD, **variables}

    def give_to(self, node, name="offsite", **changed):
        lines = "".join(f"{key}={value}\n" for key, value in {**self.variables, **changed}.items())
        node.cli("secret", "create", name, "--from-env-file", "-", input=lines)
        return self

    def restic(self, *arguments, **options):
        __tracebackhide__ = True
        return self.lab.run("restic", "--no-cache", *arguments, env=self.variables, **options)

    def ids(self):
        return [each["short_id"] for each in json.loads(self.restic("snapshots", "--json").stdout)]


class ResticGate:
    """Stands in front of the real restic, and can stop one call of it before or after its work.
    Give `env` to a node."""

    def __init__(self, lab):
        need_programs("restic")
        self.path = lab.directory("gate")
        self.env = {"PATH": f"{self.path}:{os.environ['PATH']}"}
        (self.path / "restic").write_text(f"""#!/bin/sh
            cd {self.path}; echo "$@" >>arguments
            if [ -e "refuse-$1" ]; then echo "Fatal: 403 Forbidden" >&2; exit 1; fi
            if [ -e weak ]; then as="setpriv --bounding-set -dac_override,-dac_read_search"; fi
            if mv "before-$1" reached 2>/dev/null; then exec sleep infinity; fi
            if mv "after-$1" running 2>/dev/null; then
                (cd "$OLDPWD"; {shlex.quote(shutil.which("restic"))} "$@")
                mv running reached; exec sleep infinity
            fi
            cd "$OLDPWD"; exec $as {shlex.quote(shutil.which("restic"))} "$@"
            """)
        (self.path / "restic").chmod(0o755)

    def close(self, moment, command):
        (self.path / f"{moment}-{command}").touch()

    @contextlib.contextmanager
    def having(self, fault):
        """`refuse-COMMAND`; or `weak`, with which restic cannot read other users' private files."""
        (self.path / fault).touch()
        yield
        (self.path / fault).unlink()

    def wait(self):
        __tracebackhide__ = True
        wait_until((self.path / "reached").exists, "restic to get there")
        (self.path / "reached").unlink()

    @property
    def arguments(self):
        return (self.path / "arguments").read_text()
