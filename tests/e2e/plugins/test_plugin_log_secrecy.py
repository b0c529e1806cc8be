"""What a supervised driver prints is shown without the secrets that it was given."""

import base64
import json
import os
import urllib.parse

import pytest

from support.wait import wait_until


class Talker:
    """A supervised driver that prints whatever the test tells it to."""

    def __init__(self, lab, node):
        self.node, self.fifo = node, lab.directory("talk") / "fifo"
        os.mkfifo(self.fifo)
        self.driver = lab.driver(node, add=False)
        self.command = ["sh", "-c", f'cat 0<>{self.fifo} & exec "$@"', "sh", *self.driver.command()]

    def run(self, *flags):
        self.node.cli("plugin", "run", "strict", *flags, "--", *self.command)

    def shown(self, *lines):
        """Prints the lines, and returns them as `plugin logs` has them."""
        end = f"end {os.urandom(4).hex()}"
        self.fifo.write_text("".join(f"{line}\n" for line in [*lines, end]))
        wait_until(lambda: self.log()[-1:] == [end])
        return self.log()[-len(lines) - 1:-1]

    def log(self):
        return self.node.api.get("/v1/plugins/strict/logs")["processes"][0]["lines"]


@pytest.fixture
def talker(lab, node):
    return Talker(lab, node)


def store(node, name, **data):
    node.api.put(f"secrets/{name}", {"data": data})


def test_secrets_stay_blanked_after_rotation_deletion_and_a_crash(node, talker):
    store(node, "own", TOKEN="of-the-process")
    talker.run("--env-secret", "own")
    store(node, "nas", password="first-password", pin="4711")
    node.create("db", secrets={"default": "nas"}, mountOptions=["vers=3.0,pass=in-an-option"])
    store(node, "nas", password="second-password")
    node.api.delete("volumes/db")
    said = "of-the-process first-password 4711 second-password vers=3.0,pass=in-an-option"
    blanked = "*** *** *** *** vers=3.0,pass=***"
    assert talker.shown(said) == [blanked]

    node.cli("secret", "delete", "nas")
    store(node, "own", TOKEN="rotated")
    node.crash()
    node.start()
    assert talker.shown(said, "port 47110") == [blanked, "port 47110"]
    assert node.cli("plugin", "logs", "strict").stdout.count(blanked) == 2
    [digests] = node.root.glob("supervised/*/digests")
    assert b"password" not in digests.read_bytes() and digests.stat().st_mode & 0o077 == 0


def test_a_secret_is_blanked_in_the_forms_in_which_drivers_print_it(node, talker):
    value = "p\"a's\\s <é>/1"
    talker.run()
    store(node, "nas", password=value, config="[remote]\ntype = s3\nsecret_key = inner-part\n")
    node.create("db", secrets={"default": "nas"})
    node.api.delete("volumes/db")
    node.cli("secret", "delete", "nas")

    raw, as_json = value.encode(), json.dumps(value, ensure_ascii=False)[1:-1]
    forms = [value, as_json, json.dumps(value)[1:-1], repr(value)[1:-1], repr(raw)[2:-1],
             json.dumps(as_json, ensure_ascii=False)[1:-1],
             as_json.replace("<", r"\u003c").replace(">", r"\u003e"),
             as_json.replace("é", r"\303\251"), urllib.parse.quote(value, safe=""),
             urllib.parse.quote_plus(value), base64.b64encode(raw).decode(), raw.hex(),
             " ".join(map(str, raw)), "inner-part"]
    assert talker.shown(*[f"[{form}]" for form in forms]) == ["[***]"] * len(forms)
    assert "***" in talker.shown(base64.b64encode(b"user:" + raw).decode())[0]


def test_the_last_words_of_a_driver_that_exits_have_no_secret_of_a_volume(node, talker):
    talker.run()
    store(node, "nas", password="first-password")
    node.create("db", secrets={"default": "nas"})
    talker.shown("panic: first-password")
    os.kill(talker.driver.launches()[0]["pid"], 9)
    last_exit = wait_until(
        lambda: node.api.get("/v1/plugins/strict")["processes"][0].get("lastExit"))
    assert "panic: ***" in last_exit


def test_an_error_that_quotes_the_secret_of_the_process_is_blanked(node, talker):
    store(node, "own", TOKEN="of-the-process")
    talker.run("--env-secret", "own")
    talker.driver.fail("CreateVolume", "UNAUTHENTICATED", "bad token of-the-process")
    assert "bad token ***" in node.fails("volume", "create", "db", "--plugin", "strict")
    assert "of-the-process" not in node.log + str(node.events())


def test_what_the_catalog_holds_is_blanked_though_no_call_has_carried_it(node, talker):
    talker.run()
    store(node, "nas", password="never-sent")
    node.api.put("/v1/storage-classes/c", {"plugin": "strict", "mountOptions": ["pass=of-a-class"]})
    assert talker.shown("never-sent of-a-class") == ["*** ***"]


def test_a_tiny_value_is_blanked_only_where_it_stands_alone(node, talker):
    talker.run()
    store(node, "nas", retries="1", port="25", user="nas", prefix="/", insecure="true")
    node.create("db", secrets={"default": "nas"})
    ordinary = "23:25:01 v1.17.1 dials 10.0.0.1:2049 for nas-1 on unix:///run/nas/1, ready=true"
    quoted = 'map[user:nas port:25] "nas" //bob1:25@host --retries=1, as nas.'
    blanked = 'map[user:*** port:***] "***" //bob1:***@host --retries=***, as ***.'
    assert talker.shown(ordinary, quoted) == [ordinary, blanked]

    talker.driver.fail("DeleteVolume", "FAILED_PRECONDITION", f"{ordinary} {quoted}")
    assert f"{ordinary} {blanked}" in node.fails("volume", "delete", "db")
