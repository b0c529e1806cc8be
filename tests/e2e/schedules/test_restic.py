"""Backups with the real restic, and restoring them on a host that has only the secret."""

import contextlib
import os
import pty
import signal

import pytest

from support.copies import CAPABILITY, describe, furnish, mounted
from support.needs import need_loop_devices, need_programs, need_root
from support.schedules import (PASSWORD, Repository, ResticGate, create, shell, show, snapshots,
                               wait_ok)
from support.steps import CREATE, DELETE, DOWN, UP
from support.wait import wait_until

FILL = """mkdir dir; echo one >dir/file; ln dir/file link; ln -s nowhere symlink; mkfifo fifo
    chown 12:34 . dir/file; chmod 2750 .; setfattr -n user.note -v kept dir/file
    setfacl -m d:u:56:rx dir; touch -d 2001-02-03 dir/file"""
DESCRIBE = """find . -printf '%p %y %m %U:%G %n %l\\n' | sort; stat -c %y dir/file; cat link
    getfattr -R -h -d -m - dir"""


@pytest.fixture
def gate(lab):
    return ResticGate(lab)


@pytest.fixture
def node(lab, gate):
    return lab.node(env=gate.env)


@pytest.fixture
def repository(lab, node):
    return Repository(lab).give_to(node)


def names(node):
    return [volume["name"] for volume in node.api.get("volumes")]


def test_new_host_lists_and_restores_with_only_the_secret(lab, node, gate, repository):
    need_loop_devices()
    need_programs("setfattr", "setfacl")
    node.cli("volume", "create", "db", "--size", "16Mi", "--label", "tier=a,b",
             "--mount-option", "noatime", "--access", "ReadWriteOnce")
    shell(node, "db", FILL)
    before = shell(node, "db", DESCRIBE)
    node.acquire("user", "db")
    assert "made a new repository" in create(node, "--volume", "db", "--restic", "offsite").stderr
    [copy] = node.json("schedule", "run", "s")["copies"]
    node.wait_settled()
    assert (names(node), snapshots(node)) == (["db"], [])
    assert "schedule default/s" in node.fails("secret", "delete", "offsite")
    assert PASSWORD not in gate.arguments and str(repository.path) not in gate.arguments
    assert repository.restic("dump", "latest", "/data/dir/file").stdout == "one\n"

    fresh = lab.node()
    repository.give_to(fresh)
    assert f"{copy['backup']}  default/db" in fresh.cli("restic", "list", "offsite").stdout
    restored = fresh.json("volume", "create", "db", "--from-restic", "offsite")
    for setting in "capacityBytes", "labels", "accessMode", "mountOptions", "plugin":
        assert restored[setting] == node.volume("db")[setting]
    assert shell(fresh, "db", DESCRIBE) == before


def test_restore_keeps_what_restic_would_lose_and_fits_as_the_volume_did(node, repository):
    need_loop_devices()
    need_programs("setfacl")

    def contents(volume):
        with mounted(node, f"{volume}:ro") as path:
            return {name: {**facts, "accessed": None} for name, facts in describe(path).items()}

    node.cli("volume", "create", "db", "--size", "64Mi")
    with mounted(node, "db") as path:
        furnish(path)
        os.setxattr(path / "locked", b"user.\xff", b"odd")
        with open(os.fsencode(path) + b"/shared/larg[e]\\*\xff", "wb") as file:
            os.pwrite(file.fileno(), os.urandom(10_000), 30_000_001)
            file.truncate(70 << 20)
            os.fchown(file.fileno(), 3, 4)
            os.fchmod(file.fileno(), 0o4750)
            os.setxattr(file.fileno(), "security.capability", CAPABILITY)
            os.removexattr(file.fileno(), "system.posix_acl_access")
    create(node, "--volume", "db", "--restic", "offsite")
    node.cli("schedule", "run", "s")
    node.cli("volume", "create", "twin", "--from-restic", "offsite")
    assert contents("twin") == contents("db")


def test_no_repository_is_made_with_quotes_that_a_shell_would_drop(lab, node):
    repository = Repository(lab).give_to(node, RESTIC_PASSWORD=f'"{PASSWORD}"')
    node.cli("volume", "create", "db")
    assert "quotation marks" in create(node, "--volume", "db", "--restic", "offsite").stderr
    assert not repository.path.exists()


@pytest.mark.long
def test_full_repository_is_named_without_restics_stack(lab, node):
    need_root()
    disk = lab.directory("disk")
    lab.run("mount", "-t", "tmpfs", "-o", "size=2M", "disk", disk)
    lab.defer(lab.run, "umount", disk)
    Repository(lab, disk / "repository").give_to(node)
    node.cli("volume", "create", "db")
    create(node, "--volume", "db", "--restic", "offsite")
    with contextlib.suppress(OSError):
        (disk / "filler").write_bytes(bytes(2 << 20))
    message = node.fails("schedule", "run", "s")
    assert "no space left" in message and ".go:" not in message


def test_group_leaves_no_snapshot_once_it_is_uploaded(node, repository):
    need_root()
    for name in "data", "log":
        node.cli("volume", "create", name)
    create(node, "--volume", "data", "--volume", "log", "--restic", "offsite")
    assert len({each["cut"] for each in node.json("schedule", "run", "s")["copies"]}) == 1
    wait_until(lambda: snapshots(node) == [], "the snapshots to go")
    assert list((node.root / "local/snapshots").iterdir()) == []


def test_retention_spares_what_others_put_in_the_repository(node, repository, tmp_path):
    node.cli("volume", "create", "db")
    create(node, "--volume", "db", "--restic", "offsite")
    (tmp_path / "file").touch()
    repository.restic("backup", "--tag", "berth", tmp_path / "file")
    [foreign] = repository.ids()
    made = []
    for day in "monday", "tuesday", "wednesday":
        shell(node, "db", f"echo {day} >day")
        made.append(node.json("schedule", "run", "s")["copies"][0]["backup"])
    assert set(repository.ids()) == {foreign, *made[1:]}
    node.cli("volume", "create", "older", "--from-restic", "offsite", "--backup", made[1])
    assert shell(node, "older", "cat day") == "tuesday\n"
    assert "no backup with the ID" in node.fails("volume", "create", "x", "--from-restic",
                                                 "offsite", "--backup", made[0])

    # As when the disk that holds it is not mounted.
    repository.path.rename(tmp_path / "away")
    message = node.fails("schedule", "run", "s")
    assert "the repository is not there" in message and not repository.path.exists()
    node.wait_unsettled("the repository is not there")
    shown = str([message, show(node), node.status(), node.events(), node.log])
    assert PASSWORD not in shown and str(repository.path) not in shown


@pytest.mark.parametrize("has_run", [False, pytest.param(True, marks=pytest.mark.long)])
def test_no_repository_is_made_where_one_was(node, repository, tmp_path, has_run):
    node.cli("volume", "create", "db")
    create(node, "--volume", "db", "--restic", "offsite")
    if has_run:
        node.cli("schedule", "run", "s")
        node.cli("snapshot", "create", "db", "monday")
        node.cli("volume", "revert", "db", "monday")
    repository.path.rename(tmp_path / "away")
    node.restart()
    for _ in range(2):
        assert "the repository is not there" in node.fails("schedule", "run", "s")
    # As configuration management does, again and again.
    assert "mount its disk" in create(node, "--volume", "db", "--restic", "offsite").stderr
    assert not repository.path.exists()

    repository.restic("init")
    node.cli("schedule", "run", "s")
    assert len(repository.ids()) == 1


@pytest.mark.long
def test_incomplete_backup_that_cannot_be_removed_is_never_restored(lab, node, gate, repository):
    need_root()
    need_programs("setpriv")
    node.cli("volume", "create", "db")
    shell(node, "db", "echo monday >day; echo kept >private; chown 12 private; chmod 600 private")
    create(node, "--volume", "db", "--restic", "offsite")
    node.cli("schedule", "run", "s")
    shell(node, "db", "echo tuesday >day; touch private")
    with gate.having("weak"), gate.having("refuse-forget"):
        assert "is incomplete" in node.fails("schedule", "run", "s")
        fresh = lab.node()
        repository.give_to(fresh)
        fresh.cli("volume", "create", "db", "--from-restic", "offsite")
        assert shell(fresh, "db", "cat *") == "monday\nkept\n"

    later = {node.json("schedule", "run", "s")["copies"][0]["backup"] for _ in range(2)}
    assert set(repository.ids()) == later


@pytest.mark.long
def test_block_volume_comes_back_as_thin_as_it_was(node, repository):
    need_loop_devices()
    node.cli("volume", "create", "disk", "--block", "--size", "32Mi",
             "--param", "provisioning=thin")
    node.acquire("w", "disk")
    with open(node.path("w"), "r+b") as device:
        device.seek(5 << 20)
        device.write(os.urandom(100_000))
    create(node, "--volume", "disk", "--restic", "offsite")
    node.cli("schedule", "run", "s")
    handle = node.json("volume", "create", "twin", "--from-restic", "offsite")["handle"]
    node.acquire("x", "twin")
    assert node.path("x").read_bytes() == node.path("w").read_bytes()
    assert (node.root / "local/volumes" / handle / "image").stat().st_blocks * 512 < 1 << 20


@pytest.mark.driver(without=["CREATE_DELETE_SNAPSHOT"])
def test_without_snapshots_only_an_idle_volume_is_copied(node, driver, repository):
    need_loop_devices()
    node.create("db", mountOptions=["password=sesame-street"])
    node.acquire("w", "db")
    create(node, "--volume", "db", name="plain")
    assert "a schedule with --restic" in node.fails("schedule", "run", "plain")
    create(node, "--volume", "db", "--restic", "offsite")
    assert "Stop its users" in node.fails("schedule", "run", "s")

    (node.path("w") / "file").write_text("kept")
    berth = node.programs / "berth"
    create(node, "--volume", "db", "--restic", "offsite", "--replace",
           "--before", f"{berth} release w", "--after", f"{berth} acquire w -v db")
    node.cli("schedule", "run", "s")
    node.wait_ready("w")
    assert "sesame" not in repository.restic("snapshots", "--json").stdout
    node.cli("volume", "create", "moved", "--from-restic", "offsite", "--plugin", "local")
    assert shell(node, "moved", "cat file") == "kept"


@pytest.mark.long
def test_restore_that_fails_or_is_killed_leaves_no_volume(node, gate, repository):
    need_loop_devices()
    node.cli("volume", "create", "db")
    shell(node, "db", "head -c 20M /dev/urandom >file")
    create(node, "--volume", "db", "--restic", "offsite")
    node.cli("schedule", "run", "s")
    restore = ["volume", "create", "new", "--from-restic", "offsite"]
    assert "no space left" in node.fails(*restore, "--size", "16Mi").lower()

    for moment in "before", "after":
        for victim in "command", "helper", "daemon":
            wait_until(lambda: names(node) == ["db"], "the unfinished volume to go")
            gate.close(moment, "restore")
            command = node.cli_in_background(*restore)
            gate.wait()
            assert node.volume("new")["state"] == "filling"
            if victim == "command":
                command.kill()
            elif victim == "helper":
                node.helpers("berth-backup")[0].signal(signal.SIGKILL)
            else:
                node.crash()
                node.start()
            assert command.wait(None).status != 0
    node.cli(*restore)
    assert shell(node, "new", "cksum file") == shell(node, "db", "cksum file")
    repository.give_to(node, RESTIC_PASSWORD="another-password")
    assert "wrong password" in node.fails("restic", "list", "offsite")


@pytest.mark.long
def test_group_that_was_uploaded_in_part_is_passed_over(node, gate, repository):
    for name in "data", "log":
        node.cli("volume", "create", name)
        shell(node, name, "echo monday >day")
    create(node, "--volume", "data", "--volume", "log", "--restic", "offsite", keep=1)
    node.cli("schedule", "run", "s")
    shell(node, "data", "echo tuesday >day")
    gate.close("after", "backup")
    run = node.cli_in_background("schedule", "run", "s")
    gate.wait()
    run.kill()
    wait_ok(node)
    restore = node.cli("volume", "create", "new", "--from-restic", "offsite", "--backup", "data")
    assert "lacks the volumes that were cut with it" in restore.stderr
    assert shell(node, "new", "cat day") == "monday\n"


@pytest.mark.long
def test_terminal_shows_a_bar_and_an_interrupt_ends_the_work(node, gate, repository):
    node.cli("volume", "create", "db")
    shell(node, "db", "head -c 3M /dev/urandom >file")
    create(node, "--volume", "db", "--restic", "offsite")
    for step, verb, arguments in [
            ("backup", b"uploading", "schedule run s"),
            ("restore", b"restoring", "volume create x --from-restic offsite")]:
        gate.close("after", step)
        screen, terminal = pty.openpty()
        command = node.spawn("setsid", "--ctty", "--wait", node.programs / "berth",
                             *arguments.split(), stdin=terminal, stderr=terminal)
        os.set_blocking(screen, False)
        shown = bytearray()

        def has_bar():
            with contextlib.suppress(BlockingIOError):
                shown.extend(os.read(screen, 4096))
            return verb in shown and b"3Mi" in shown
        wait_until(has_bar, "the bar")
        gate.wait()
        os.write(screen, b"\x03")
        command.wait(None)
        wait_until(lambda: names(node) == ["db"] and not node.helpers("berth-backup"), "the end")
        os.close(screen)
        os.close(terminal)


@pytest.mark.long
def test_retry_stops_no_service_while_the_repository_is_unusable(node, repository, tmp_path):
    node.cli("volume", "create", "db")
    create(node, "--volume", "db", "--restic", "offsite", "--before", f"echo x >>{tmp_path}/log")
    repository.give_to(node, RESTIC_PASSWORD="another-password")
    for _ in range(2):
        assert "wrong password" in node.fails("schedule", "run", "s")
    assert (tmp_path / "log").read_text() == "x\n"


@pytest.mark.long
def test_upload_whose_workload_is_released_fails(node, gate, repository):
    node.cli("volume", "create", "db")
    create(node, "--volume", "db", "--restic", "offsite")
    gate.close("before", "backup")
    run = node.cli_in_background("schedule", "run", "s")
    gate.wait()
    [workload] = node.api.get("workloads")
    node.release(workload["name"])
    assert "lost the volume" in run.wait(1).stderr


def test_shutdown_does_not_wait_for_an_upload(node, gate, repository):
    need_root()
    node.cli("volume", "create", "db")
    create(node, "--volume", "db", "--restic", "offsite")
    gate.close("before", "backup")
    node.cli_in_background("schedule", "run", "s")
    gate.wait()
    assert "the upload of volume db" in show(node)["waitingFor"]
    node.cli("shutdown")
    node.restart()
    wait_ok(node)


STEPS = ["CreateSnapshot", CREATE, *UP, "snapshots", "backup", *DOWN, DELETE, "DeleteSnapshot",
         "forget"]


@pytest.mark.parametrize("step, moment, everything", [
    pytest.param(step, moment, everything,
                 marks=[] if (step, moment, everything) == ("backup", "after", True)
                 else pytest.mark.long)
    for step in STEPS for moment in ("before", "after") for everything in (False, True)
    if step.islower() or not everything])
def test_killed_at_any_step_it_ends_with_one_good_backup(node, driver, gate, repository, tmp_path,
                                                         step, moment, everything):
    node.create("db")
    node.acquire("w", "db")
    log = tmp_path / "log"
    create(node, "--volume", "db", "--restic", "offsite", "--before", f"echo lock >>{log}",
           "--after", f"echo unlock >>{log}", keep=1)
    if step == "forget":
        node.cli("schedule", "run", "s")
    (node.path("w") / "file").write_text("latest")

    if step.islower():
        gate.close(moment, step)
    rule = gate if step.islower() else (driver.hold if moment == "before"
                                        else driver.hold_reply)(step)
    run = node.cli_in_background("schedule", "run", "s")
    rule.wait()
    helpers = node.helpers("berth-backup") if everything else []
    node.crash()
    for helper in helpers:
        helper.signal(signal.SIGKILL)
    if rule is not gate:
        rule.discard()
    run.wait(None)
    node.start()

    wait_ok(node)
    wait_until(lambda: (names(node), snapshots(node)) == (["db"], []), "the temporaries to go")
    assert len(driver.backend.volumes) == 1 and driver.backend.snapshots == {}
    assert log.read_text().endswith("unlock\n") and "lock\nlock" not in log.read_text().replace(
        "unlock", "open")
    assert repository.ids() == [show(node)["copies"][0]["backup"]]
    assert repository.restic("dump", "latest", "/data/file").stdout == "latest"
