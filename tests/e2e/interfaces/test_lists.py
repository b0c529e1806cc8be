"""What the lists say about volumes, and the habits that people bring from Docker and kubectl."""
import re

import pytest

from support import kernel
from support.fuse import FuseVolume
from support.needs import need, need_loop_devices, need_programs
from support.script import ALWAYS
from support.wait import wait_until

STATS = "NodeGetVolumeStats"


def table(text):
    """The rows of a table by their first cell. A column begins where its title does."""
    header, *lines = text.splitlines()
    titles = list(re.finditer(r"\S+( \S+)*", header))
    ends = [title.start() for title in titles[1:]] + [None]
    rows = [{title[0]: line[title.start():end].strip() for title, end in zip(titles, ends)}
            for line in lines]
    return {row[titles[0][0]]: row for row in rows}


def row(node, name):
    return table(node.cli("volume", "list").stdout)[name]


def names(node, *arguments):
    return node.cli("volume", "ls", "-q", *arguments).stdout.split()


def report_bytes(driver, total, used, available):
    usage = {"unit": 1, "total": total, "used": used, "available": available}
    return driver.lie(STATS, {"usage": [usage]}, times=ALWAYS)


def test_a_volume_that_was_filled_says_so_after_its_use_and_a_restart(node):
    need_loop_devices()
    need_programs("mkfs.ext4")
    node.cli("volume", "create", "db", "--size", "20Mi")
    assert (row(node, "db")["USE%"], row(node, "db")["NOTES"]) == ("-", "-")
    writer = node.cli("run", "-v", "db:/mnt", "--", "dd", "if=/dev/zero", "of=/mnt/f", "bs=4k",
                      status=1)
    node.wait_free("db")
    node.restart()

    cells = row(node, "db")
    assert cells["STATE"] == "full" and int(cells["USE%"][:-1]) >= 98
    assert re.search(rf"last used \d+s ago by dd\[{writer.pid}\]", cells["NOTES"])
    check = node.cli("status", "--check", "--full", "90%", status=1)
    assert "default/db" in check.stdout and "1 volume is too full" in check.stderr
    node.cli("status", "--check")

    node.cli("volume", "expand", "db", "--size", "64Mi")
    cells = row(node, "db")
    assert cells["STATE"] == "ready" and "expansion to 64Mi pending" in cells["NOTES"]
    node.cli("status", "--check", "--full", "90%")


def test_a_dead_mount_is_not_ready_in_the_list_or_the_metrics(lab, node, driver):
    node.create("nas", accessMode="multi-node-multi-writer")
    server = FuseVolume(lab, driver.volume("nas"))
    node.acquire("w", "nas")
    server.die()
    wait_until(lambda: node.volume("nas")["health"]["state"] == "unreachable")
    cells = row(node, "nas")
    assert cells["STATE"] == "unreachable" and "the server has gone" in cells["NOTES"]
    page = node.api.request("GET", "/metrics").body.decode()
    assert 'berth_volume_abnormal{namespace="default",volume="nas"} 1' in page
    cells = table(node.cli("workload", "ls", "-f", "state=unhealthy").stdout)["w"]
    assert cells["STATE"] == "unhealthy" and "volume nas: its mount" in cells["WAITING FOR"]


def test_a_volume_stays_full_when_its_driver_fails_to_measure_it(node, driver):
    node.create("db", size="1Mi")
    node.acquire("w", "db")
    (node.path("w") / "file").write_bytes(bytes(1 << 20))
    assert row(node, "db")["STATE"] == "full"
    driver.fail(STATS, message="stale handle", times=ALWAYS)
    cells = row(node, "db")
    assert (cells["STATE"], cells["USE%"]) == ("full", "100%")
    assert re.search(r"measured \d+s ago; cannot be measured: .*stale handle", cells["NOTES"])
    node.cli("status", "--check", "--full", "90%", status=1)


def test_the_check_of_volumes_fails_for_one_that_its_driver_calls_abnormal(node, driver):
    node.create("db")
    node.acquire("w", "db")
    node.cli("status", "--check", "--full", "90%")
    driver.volume("db").condition = "the mirror is degraded"
    check = node.cli("status", "--check", "--full", "90%", status=1)
    assert "db: ABNORMAL" in check.stdout and "degraded" in check.stdout


def test_what_is_kept_from_moving_a_full_volume_sets_off_no_alert(node):
    need_loop_devices()
    need_programs("mkfs.ext4")
    node.cli("volume", "create", "db", "--size", "8Mi")
    node.cli("run", "-v", "db:/mnt", "--", "dd", "if=/dev/zero", "of=/mnt/f", "bs=4k", status=1)
    node.wait_free("db")
    node.cli("volume", "move", "db", "--plugin", "local", "--size", "32Mi")
    assert len(names(node)) == 2
    node.cli("status", "--check", "--full", "90%")


def test_a_stall_shows_on_its_volume_alone(node, driver):
    node.create("fine")
    stuck = node.create("stuck")["handle"]
    driver.fail("NodeStageVolume", message="no route to host", times=ALWAYS, volume_id=stuck)
    node.acquire("w", "stuck", wait=False)
    node.wait_unsettled("no route")
    wait_until(lambda: names(node, "--filter", "state=stalled") == ["stuck"])
    wait_until(lambda: "no route to host" in row(node, "stuck")["NOTES"])
    assert row(node, "fine")["STATE"] == "ready"


def test_a_volume_without_inodes_is_still_full_once_released(node, driver):
    node.create("mail", size="1Gi")
    node.acquire("w", "mail")
    driver.lie("NodeGetVolumeStats", {"usage": [
        {"unit": 1, "total": 1 << 30, "used": 1 << 20, "available": 1 << 29},
        {"unit": 2, "total": 100, "used": 100, "available": 0}]}, times=ALWAYS)
    assert row(node, "mail")["STATE"] == "full"
    node.release("w")
    assert row(node, "mail")["STATE"] == "full"


def test_the_figures_of_a_whole_share_are_marked_and_not_summed(node, driver):
    node.create("docs", size="1Gi")
    node.acquire("w", "docs")
    report_bytes(driver, 100 << 30, 40 << 30, 60 << 30)
    cells = row(node, "docs")
    assert [cells[title] for title in ("SIZE", "USED", "AVAIL", "USE%", "NOTES")] == [
        "1Gi", "40Gi*", "60Gi*", "40%*", "* whole share"]
    driver.fail("GetCapacity", "UNIMPLEMENTED", times=ALWAYS)
    _, strict = node.json("df")["plugins"]
    assert (strict["usedBytes"], strict["unmeasured"], strict["availableBytes"]) == (0, 1, 60 << 30)


def test_holders_and_the_last_copy_are_shown_and_exported(lab, node, driver):
    need_programs("promtool")
    node.create("db", size="8Mi", accessMode="multi-node-multi-writer")
    node.acquire("by-hand", "db")
    run = node.cli_in_background("run", "-v", "db:/mnt", "--", "sh", "-c", "exec sleep inf",
                                 "password=hunter2")
    wait_until(lambda: len(node.claims("db")) == 2)
    assert row(node, "db")["COPIED"] == "-"
    node.cli("snapshot", "create", "db", "monday")

    cells = row(node, "db")
    assert re.fullmatch(rf"by-hand, sh\[{run.pid}\]( in \S+\.service)?", cells["HOLDERS"])
    assert re.fullmatch(r"\d+s", cells["COPIED"])
    assert f"sh[{run.pid}]" in node.fails("volume", "delete", "db")
    page = node.api.request("GET", "/metrics").body.decode()
    lab.run("promtool", "check", "metrics", input=page)
    assert 'berth_volume_holder{namespace="default",volume="db",holder="by-hand"} 1' in page
    assert 'berth_volume_last_copy_timestamp_seconds{namespace="default",volume="db"}' in page
    run.kill()


def test_a_holder_in_a_service_is_known_by_its_unit(lab, node, driver, tmp_path):
    """The test has no systemd, so a file stands in for the holder's cgroup."""
    node.create("db")
    holder = node.holder()
    (tmp_path / "cgroup").write_text("0::/user.slice/user@1000.service/app.slice/db.service/x\n")
    cgroup = f"/proc/{holder.pid}/cgroup"
    need(lab.run("mount", "--bind", tmp_path / "cgroup", cgroup, status=None).status == 0,
         "a kernel that mounts over a file of a process")
    node.cli("acquire", "w", "-v", "db", "--pid", holder.pid)
    kernel.unmount(cgroup)
    assert row(node, "db")["HOLDERS"].endswith(f"[{holder.pid}] in db.service")


def test_filters_namespaces_and_several_names(node, driver):
    node.create("db", labels={"app": "shop", "tier": "a,b"})
    node.create("cache", labels={"app": "shop"})
    node.create("blog", labels={"app": "blog"})
    node.cli("volume", "create", "db", "--plugin", "strict", "-n", "team")
    node.acquire("w", "blog")

    assert names(node, "--filter", "label=app=shop") == ["cache", "db"]
    assert names(node, "--filter", "label=app", "--filter", "label=tier=a,b") == ["db"]
    assert names(node, "--filter", "label!=tier", "--filter", "dangling=true") == ["cache"]
    assert names(node, "--filter", "name=ach", "--filter", "name=log") == ["blog", "cache"]
    assert names(node, "-l", "app in (shop,blog),!tier") == ["blog", "cache"]
    assert names(node, "--filter", "until=1h") == []
    assert names(node, "-A", "--filter", "name=db") == ["default/db", "team/db"]
    assert node.cli("workload", "ls", "-A").stdout.split()[0] == "NAMESPACE"
    assert node.cli("plugin", "ls", "-q").stdout == "local\nstrict\n"
    assert node.cli("volume", "ls", "-qAf", "dangling=0").stdout == "default/blog\n"
    assert table(node.cli("volume", "ls", "-o", "wide").stdout)["blog"]["LABELS"] == "app=blog"
    for wrong in ("lable=app", "state=stale", "dangling=yes", "until=soon", "label=a b"):
        assert "--filter" in node.fails("volume", "ls", "--filter", wrong, status=2)

    message = node.fails("volume", "rm", "db", "blog", "missing", "cache")
    assert "in use" in message and "missing" in message and "2 of 4 failed" in message
    assert names(node) == ["blog"]


def test_delete_takes_the_names_that_a_list_of_all_namespaces_prints(node, driver):
    for namespace in ("default", "team", "other"):
        node.cli("volume", "create", "db", "--plugin", "strict", "-n", namespace)
    node.cli("class", "create", "fast", "--plugin", "strict")
    assert "not in the namespace" in node.fails("volume", "rm", "team/db", "-n", "other", status=2)
    node.fails("class", "rm", "team/fast", status=2)
    node.cli("volume", "rm", "team/db")
    assert names(node, "-A") == ["default/db", "other/db"]
    node.cli("volume", "rm", *names(node, "-A"))
    assert names(node, "-A") == []


@pytest.fixture
def mixed(node, driver):
    for name in ("old", "scratch", "busy", "copied", "awaited"):
        node.create(name, size="1Mi")
    node.create("guarded", protected=True)
    node.create("retained", reclaimPolicy="retain")
    node.create("foreign", handle=driver.backend.add_volume("foreign").handle)
    node.cli("snapshot", "create", "copied", "monday")
    node.acquire("w", "busy")
    node.acquire("queued", "busy", "awaited", wait=False)
    node.create("temporary", holder="w")


def test_prune_lists_asks_and_takes_only_what_nothing_needs(node, mixed):
    everything = names(node)
    for answer in ("", "n\n", "yellow\n"):
        asked = node.cli("volume", "prune", input=answer, status=1)
        assert list(table(asked.stdout)) == ["old", "scratch"] and "[y/N]" in asked.stderr
    node.cli("volume", "prune", "--dry-run")
    assert names(node) == everything

    node.cli("volume", "prune", "--filter", "name=old", input="y\n")
    assert [each["name"] for each in node.json("volume", "prune", "-f")] == ["scratch"]
    assert set(everything) - set(names(node)) == {"old", "scratch"}


def test_prune_spares_a_reverted_volume_and_those_that_a_schedule_is_to_copy(node):
    for name in ("idle", "named", "reverted"):
        node.cli("volume", "create", name)
    node.cli("volume", "create", "labelled", "--label", "backup=daily")
    node.cli("volume", "create", "labelled", "--label", "backup=daily", "-n", "team")
    node.cli("snapshot", "create", "reverted", "monday")
    node.cli("volume", "revert", "reverted", "monday")
    node.cli("schedule", "create", "daily", "--volume", "named", "--selector", "backup=daily",
             "--every", "24h", "--keep", "1")

    pruned = node.json("volume", "prune", "-A", "--yes")
    assert [(each["namespace"], each["name"]) for each in pruned] == [
        ("default", "idle"), ("team", "labelled")]


def test_prune_spares_what_was_used_or_replaced_while_it_asked(node, driver, tmp_path):
    for name in ("replaced", "used", "untouched"):
        node.create(name)
    go = tmp_path / "go"
    pruner = node.spawn("sh", "-c", '{ until [ -e "$1" ]; do sleep 0.05; done; echo y; } | '
                        '"$0" volume prune', node.programs / "berth", go)
    wait_until(lambda: "[y/N]" in pruner.stderr)
    node.acquire("w", "used")
    node.release("w")
    node.cli("volume", "rm", "replaced")
    node.create("replaced")
    go.touch()
    pruner.wait()
    assert names(node) == ["replaced", "used"]


def test_df_sums_up_all_namespaces_by_plugin_class_and_snapshot(node, driver, mixed):
    node.cli("class", "create", "fast", "--plugin", "strict")
    node.cli("volume", "create", "other", "--class", "fast", "--size", "4Mi", "-n", "team")
    (node.path("w") / "file").write_bytes(bytes(1 << 19))
    room = node.json("volume", "capacity", "--plugin", "strict")["availableBytes"]

    sums = node.json("df")
    [_, strict], [fast], [snapshots] = sums["plugins"], sums["classes"], sums["snapshots"]
    assert (strict["volumes"], strict["inUse"], strict["temporary"]) == (9, 1, 1)
    assert (strict["usedBytes"], strict["availableBytes"]) == (1 << 19, room)
    assert (fast["volumes"], fast["sizeBytes"], fast["idleBytes"]) == (1, 4 << 20, 4 << 20)
    assert (snapshots["name"], snapshots["snapshots"]) == ("strict", 1)
    assert table(node.cli("df").stdout.split("\n\n")[1])["fast"]["SIZE"] == "4Mi"
