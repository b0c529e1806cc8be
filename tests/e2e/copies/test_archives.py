"""Dumps, and volumes that are filled from an archive or a directory."""

import gzip
import io
import lzma
import os
import pty
import subprocess
import tarfile
import zipfile

import pytest

from support.copies import (describe, dump, furnish, make_socket, mounted, names, read, wait_only,
                            write)
from support.needs import need_loop_devices, need_programs, need_root
from support.wait import wait_until

SIZED = ("--size", "32Mi")


@pytest.fixture
def furnished(node):
    """Makes the volume db, and describes it."""
    need_loop_devices()
    need_programs("mkfs.ext4", "setfacl")
    node.cli("volume", "create", "db", *SIZED)
    with mounted(node, "db") as path:
        furnish(path)
        return describe(path)


def contents(node, volume):
    with mounted(node, f"{volume}:ro") as path:
        return describe(path)


def archive(*members):
    """Each member is a name, or a name and fields of its header."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w", format=tarfile.PAX_FORMAT) as tar:
        for member in members:
            name, fields = (member, {}) if isinstance(member, str) else member
            info = tarfile.TarInfo(name)
            info.size = 0 if fields else 600
            for key, value in fields.items():
                setattr(info, key, value)
            tar.addfile(info, io.BytesIO(b"h" * info.size))
    return data.getvalue()


def link(name, target, kind=tarfile.SYMTYPE):
    return name, {"type": kind, "linkname": str(target)}


def test_archive_keeps_everything_but_sockets(node, furnished, tmp_path):
    with mounted(node, "db") as path:
        before = path.stat()
        make_socket(path)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "socket is a socket" in dump(node, "db", tmp_path / "db.tar").stderr
    assert (tmp_path / "db.tar").stat().st_size < 1 << 20
    node.cli("volume", "create", "copy", "--from-archive", tmp_path / "db.tar", *SIZED)
    assert contents(node, "copy") == furnished


def test_move_and_a_copied_directory_keep_everything(node, furnished):
    with mounted(node, "db") as path:
        make_socket(path)
        expected = describe(path)
        node.cli("volume", "create", "copy", "--from-dir", path, *SIZED)
    assert contents(node, "copy") == expected
    node.cli("volume", "move", "db", "--plugin", "local", "--size", "48Mi")
    assert contents(node, "db") == expected


def test_gnu_tar_reads_a_dump_and_writes_what_can_be_restored(node, furnished, lab, tmp_path):
    tar = ["tar", "--xattrs", "--xattrs-include=*", "--acls", "--numeric-owner", "--sparse"]
    dump(node, "db", tmp_path / "berth.tar")
    node.cli("volume", "create", "by-tar", *SIZED)
    with mounted(node, "by-tar") as path:
        lab.run(*tar, "-xpf", tmp_path / "berth.tar", "-C", path)
        extracted = describe(path)
    with mounted(node, "db:ro") as path:
        lab.run(*tar, "--format=posix", "-czf", tmp_path / "gnu.tgz", "-C", path, ".")
    node.cli("volume", "create", "by-berth", "--from-archive", tmp_path / "gnu.tgz", *SIZED)
    restored = contents(node, "by-berth")

    # The two disagree about fractions of a second before 1970. GNU tar links no special files,
    # restores no time of access, and does not read every escape in an attribute's name.
    for tree in furnished, extracted, restored:
        del tree[b"nothing"]["modified"], tree[b"fifo-link"]["same as"]
    assert restored == furnished
    for facts in [*furnished.values(), *extracted.values()]:
        facts.pop("accessed", None)
        facts["attributes"] = {key: value for key, value in facts["attributes"].items()
                               if value != b"odd"}
    assert extracted == furnished


def test_block_volume_is_dumped_restored_and_moved_as_an_image(node, tmp_path):
    need_loop_devices()
    data = os.urandom(1 << 20) + bytes(6 << 20) + os.urandom(1 << 20)
    node.cli("volume", "create", "disk", "--block", "--size", "8Mi")
    with mounted(node, "disk") as path:
        path.write_bytes(data)
        dump(node, "disk", tmp_path / "disk.tar")
    thin = node.json("volume", "create", "thin", "--from-archive", tmp_path / "disk.tar",
                     "--param", "provisioning=thin")
    assert thin["block"] and thin["capacityBytes"] == len(data)
    assert (node.root / "local/volumes" / thin["handle"] / "image").stat().st_blocks < 3 << 11
    node.cli("volume", "move", "thin", "--plugin", "local")
    with mounted(node, "thin") as path:
        assert path.read_bytes() == data

    assert "and the volume only" in node.fails("volume", "create", "small", "--size", "4Mi",
                                               "--from-archive", tmp_path / "disk.tar")
    assert "holds files" in node.fails("volume", "create", "small", "--block",
                                       "--from-archive", "-", input=archive("file"))
    assert not node.volume("small")


def test_zeros_of_an_image_replace_what_a_new_disk_held(node, driver, tmp_path):
    need_loop_devices()
    node.cli("volume", "create", "disk", "--block", "--size", "1Mi")
    dump(node, "disk", tmp_path / "disk.tar")
    attach = driver.hold("ControllerPublishVolume")
    filling = node.cli_in_background("volume", "create", "used", "--plugin", "strict",
                                     "--from-archive", tmp_path / "disk.tar")
    attach.wait()
    driver.volume("used").path.write_bytes(b"?" * (1 << 20))
    attach.release()
    filling.wait()
    assert driver.volume("used").path.read_bytes() == bytes(1 << 20)


def test_hostile_archive_touches_nothing_outside_its_volume(node, tmp_path):
    need_root()
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "victim").write_text("untouched")
    before = describe(outside)
    up = "../" * 20 + str(outside)[1:]
    directory = {"type": tarfile.DIRTYPE, "mode": 0o777, "uid": 7}
    refused = [
        ([f"{up}/victim"], '".."'),
        ([link("out", outside), "out/victim"], "leads through out"),
        ([link("out", up), ("out/new", directory)], "leads through out"),
        ([link("hard", f"{up}/victim", tarfile.LNKTYPE), "hard"], '".."'),
        ([link("hard", outside / "victim", tarfile.LNKTYPE), "hard"], "No such file"),
        ([link("out", outside), link("hard", "out/victim", tarfile.LNKTYPE)], "leads through out"),
        ([("swapped", directory), link("swapped", outside)], "replace a directory"),
        ([link(".", outside), "victim"], "replace a directory"),
        ([("big", {"uid": 1 << 32})], "out of range"),
        (["d/" * 3000 + "file"], "directories deep"),
    ]
    for members, message in refused:
        assert message in node.fails("volume", "create", "db", "--from-archive", "-",
                                     input=archive(*members))
    assert names(node) == []

    node.cli("volume", "create", "db", "--from-archive", "-", input=archive(
        str(outside / "victim"), link("file", outside / "victim"), "file",
        link("directory", outside), ("directory", directory),
        link("soft", outside / "victim"), link("hard", "soft", tarfile.LNKTYPE)))
    with mounted(node, "db") as path:
        assert (path / str(outside)[1:] / "victim").read_text() == "h" * 600
        assert not (path / "file").is_symlink() and not (path / "directory").is_symlink()
    assert describe(outside) == before


def test_archive_that_is_not_whole_makes_no_volume(node):
    need_root()
    whole = archive("first", "n" * 200).rstrip(b"\0")
    whole += bytes(-len(whole) % 512 + 1024)
    packed = gzip.compress(whole + bytes(100_000), compresslevel=0)
    broken = [whole[:length] for length in [*range(0, len(whole), 512), 100, 700, len(whole) - 1]]
    broken += [whole[:1536] + bytes(1024) + whole[2560:], whole + whole, packed[:-4],
               packed.replace(b"hh", b"hi", 1), lzma.compress(whole)[:-8], b"text\n" * 500]
    for data in broken:
        message = node.fails("volume", "create", "db", "--from-archive", "-", input=data)
        assert any(word in message for word in ("truncated", "damaged", "empty")), message
        assert not node.volume("db")
    for number, data in enumerate([whole, packed, lzma.compress(whole), archive()]):
        node.cli("volume", "create", f"db{number}", "--from-archive", "-", input=data)


def test_what_is_no_tar_archive_is_named(node, tmp_path):
    with zipfile.ZipFile(tmp_path / "files.zip", "w") as file:
        file.writestr("note", "text" * 1000)
    (tmp_path / "db.dump").write_bytes(b"PGDMP" + os.urandom(2000))
    create = ("volume", "create", "db", "--from-archive")
    assert "Unpack it, and use --from-dir" in node.fails(*create, tmp_path / "files.zip")
    assert "pg_restore" in node.fails(*create, tmp_path / "db.dump")
    assert "a directory; use --from-dir" in node.fails(*create, tmp_path, status=2)


def test_sub_path_that_no_workload_has_made_yet_is_copied_as_empty(node, tmp_path):
    need_root()
    node.cli("volume", "create", "db", "--sub-path", "a/b", "--owner", "12", "--mode", "750")
    dump(node, "db", tmp_path / "db.tar")
    with tarfile.open(tmp_path / "db.tar") as tar:
        assert [(each.name, each.uid, each.mode) for each in tar] == [(".", 12, 0o750)]
    assert node.cli("run", "--snapshot", "db:/run/copy", "--", "ls", "-A", "/run/copy").stdout == ""
    assert "a is missing" in node.fails("run", "-v", "db:/run/db:ro", "--", "true", status=125)
    node.cli("volume", "move", "db", "--plugin", "local")
    write(node, "db", "first")
    assert read(node, "db") == "first"


def test_volume_is_nobody_elses_until_it_is_filled(node):
    need_root()
    data = archive("note")
    filler = node.cli_in_background("volume", "create", "db", "--from-archive", "-",
                                    "--access", "ReadWriteMany", stdin=subprocess.PIPE)
    filler.process.stdin.write(data[:4096])
    filler.process.stdin.flush()
    wait_until(lambda: (node.volume("db") or {}).get("claims"), "the filling to begin")
    assert node.volume("db")["state"] == "filling"
    metrics = node.api.request("GET", "/metrics").body.decode().splitlines()
    assert {'berth_volumes{state="filling"} 1', 'berth_volumes{state="ready"} 0'} <= set(metrics)
    node.acquire("early", "db", wait=False)
    node.wait_waiting("early", "still being filled")
    assert "filling" in node.fails("snapshot", "create", "db", "s")
    assert "still filling" in node.fails("volume", "create", "db", "--timeout", "200ms")

    node.crash()
    node.start()
    filler.process.stdin.close()
    filler.wait()
    node.wait_ready("early")
    assert (node.path("early") / "note").read_text() == "h" * 600
    assert "already exists" in node.fails("volume", "create", "db", "--from-archive", "-",
                                          input=data)


def test_read_only_volume_can_be_filled(node, tmp_path):
    (tmp_path / "note").write_text("fixed")
    volume = node.json("volume", "create", "db", "--from-dir", tmp_path, "--access", "ReadOnlyMany")
    assert volume["accessMode"] == "multi-node-reader-only" and read(node, "db") == "fixed"


def test_volume_that_is_too_small_is_not_created(node, tmp_path):
    need_loop_devices()
    (tmp_path / "large").write_bytes(b"x" * (9 << 20))
    assert "large: write it: No space left" in node.fails("volume", "create", "db", "--size", "8Mi",
                                                          "--from-dir", tmp_path)
    assert names(node) == []


def test_directory_that_holds_the_new_volume_is_refused(node):
    node.cli("volume", "create", "first")
    assert "the new volume itself" in node.fails("volume", "create", "db", "--from-dir",
                                                 node.root / "local/volumes")


def test_files_that_a_driver_passes_off_as_a_new_volume_are_left_alone(node, driver, tmp_path):
    attach = driver.hold("ControllerPublishVolume")
    filling = node.cli_in_background("volume", "create", "db", "--plugin", "strict", "--from-dir",
                                     tmp_path)
    attach.wait()
    theirs = driver.volume("db").path / "theirs"
    theirs.write_text("precious")
    attach.release()
    assert "not empty: it has theirs" in filling.wait(1).stderr
    wait_only(node)
    assert theirs.read_text() == "precious"


@pytest.mark.parametrize("verb, directory, is_kept", [
    ("create", "photos", True), ("create", "${pvc.metadata.name}", True),
    ("create", "${pv.metadata.name}", False),
    ("move", "photos", True), ("move", "${pvc.metadata.name}", False)])
def test_interrupted_fill_spares_a_directory_that_may_be_somebodys(node, driver, tmp_path, verb,
                                                                   directory, is_kept):
    node.cli("class", "create", "nas", "--plugin", "strict", "--param", f"subDir={directory}")
    node.cli("volume", "create", "old")
    attach = driver.hold("ControllerPublishVolume")
    what = ["old"] if verb == "move" else ["db", "--from-dir", tmp_path]
    filling = node.cli_in_background("volume", verb, *what, "--class", "nas")
    attach.wait()
    filling.kill()
    attach.release()
    wait_only(node, "old")
    assert len(driver.backend.volumes) == is_kept


@pytest.mark.parametrize("directory, is_kept", [("photos", True), ("${pvc.metadata.name}", False)])
def test_failed_fill_deletes_a_directory_that_was_empty_unless_all_volumes_get_it(
        node, driver, directory, is_kept):
    node.cli("class", "create", "nas", "--plugin", "strict", "--param", f"subDir={directory}")
    member = tarfile.TarInfo("file")
    member.size = 1 << 20
    filling = node.cli_in_background("volume", "create", "db", "--class", "nas", "--from-archive",
                                     "-", stdin=subprocess.PIPE)
    filling.process.stdin.write(member.tobuf() + b"x" * 900_000)
    filling.process.stdin.flush()
    wait_until(lambda: driver.backend.volumes and (driver.volume("db").path / "file").exists(),
               "the fill to begin")
    node.crash()
    filling.kill()
    node.start()
    wait_only(node)
    assert len(driver.backend.volumes) == is_kept


def test_dump_and_restore_work_where_the_daemons_mounts_do_not_reach(node, tmp_path):
    need_root()
    node.cli("volume", "create", "db")
    write(node, "db", "monday")
    node.cli("run", "--", "sh", "-c",
             '"$0" volume dump db | "$0" volume create copy --from-archive -',
             node.programs / "berth")
    assert read(node, "copy") == "monday"


def test_dump_that_cannot_be_written_fails(node):
    node.cli("volume", "create", "db")
    with open("/dev/full", "wb") as full:
        assert "No space left" in node.fails("volume", "dump", "db", stdout=full)
    wait_only(node, "db")


def test_terminal_gets_a_progress_bar_and_no_archive(node):
    node.cli("volume", "create", "db")
    write(node, "db", "x" * 4096)
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        assert "terminal" in node.fails("volume", "dump", "db", stdout=terminal, status=2)
        node.cli("volume", "dump", "db", stderr=terminal)
        shown = screen.read(4096).decode()
    assert "dumping [####" in shown and "100% 4Ki of 4Ki" in shown and "/s" in shown
    assert shown.endswith("\r\x1b[K")


def test_paths_and_files_beyond_the_old_limits_of_tar_and_the_kernel_are_kept(node):
    def descend(path, make=False):
        fd = os.open(path, os.O_RDONLY)
        for _ in range(30):
            if make:
                os.mkdir("d" * 200, dir_fd=fd)
            parent, fd = fd, os.open("d" * 200, os.O_RDONLY, dir_fd=fd)
            os.close(parent)
        file = os.open("large", os.O_RDWR | os.O_CREAT, dir_fd=fd)
        os.close(fd)
        return open(file, "r+b")

    node.cli("volume", "create", "db")
    with mounted(node, "db") as path, descend(path, make=True) as file:
        os.pwrite(file.fileno(), b"end", 9 << 30)
    node.cli("volume", "move", "db", "--plugin", "local")
    data = node.cli("volume", "dump", "db").stdout_path.read_bytes()
    node.cli("volume", "create", "copy", "--from-archive", "-", input=data)
    with mounted(node, "copy") as path, descend(path) as file:
        assert os.pread(file.fileno(), 9, (9 << 30) - 1) == b"\0end"
    for name in names(node):
        node.cli("volume", "delete", name)
