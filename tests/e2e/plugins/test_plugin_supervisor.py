"""Drivers that berthd runs."""

import json
import os
import shutil
import signal
import threading
from pathlib import Path

import pytest

from support import kernel
from support.api import Api
from support.fuse import FuseVolume
from support.lab import PROGRAMS
from support.plugins import BOTH_HALVES, cycle, health, is_alive, pids, processes, wait_health
from support.registrar import Registrar
from support.wait import wait_until


@pytest.fixture
def backend(lab, node):
    """A driver that berth reaches only through the processes that it starts."""
    return lab.driver(node, add=False)


def run(node, command, *flags, **options):
    __tracebackhide__ = True
    return node.cli("plugin", "run", "strict", *flags, "--", *command, **options)


def test_the_built_in_driver_is_started_restarted_and_adopted(node):
    wait_health(node, BOTH_HALVES, "local")
    [first] = pids(node, "local")
    os.kill(first, signal.SIGKILL)
    wait_until(lambda: pids(node, "local") not in ([first], [None]))
    [second] = pids(node, "local")

    node.crash()
    node.start()
    wait_health(node, BOTH_HALVES, "local")
    assert pids(node, "local") == [second]
    node.cli("plugin", "restart", "local")
    assert not is_alive(second) and len(node.helpers("berth-csi-local")) == 1
    assert "built in" in node.fails("plugin", "run", "local", "--", "true")


def test_a_command_gets_its_endpoint_and_no_shell(node, backend):
    words = ["$(NODE_NAME)", "$(BERTH_ROOT)/x", "$(id); `id` $HOME *", "two words", ""]
    run(node, backend.command("--endpoint=$(CSI_ENDPOINT)", *words), "--env", "COLOUR=a=b c")
    assert health(node) == BOTH_HALVES
    [launch] = backend.launches()
    assert launch["argv"] == [f"--endpoint={launch['env']['CSI_ENDPOINT']}", "n1", f"{node.root}/x",
                              *words[2:]]
    assert launch["env"]["COLOUR"] == "a=b c"
    cycle(node)

    node.cli("plugin", "remove", "strict")
    assert not is_alive(launch["pid"]) and health(node) == {}
    assert not Path(launch["env"]["CSI_SOCKET"]).parent.exists()


def test_a_driver_outlives_the_daemon_and_is_started_after_a_reboot(node, backend):
    command = backend.command()
    run(node, command)
    before = pids(node)
    for interrupt in (node.stop, node.crash):
        interrupt()
        node.start()
        run(node, command)
        assert pids(node) == before

    os.kill(before[0], signal.SIGKILL)
    wait_until(lambda: len(backend.launches()) == 2, "an adopted driver to be restarted")
    node.reboot()
    wait_health(node, BOTH_HALVES)
    assert pids(node) == [backend.launches()[2]["pid"]]


def test_two_halves_run_and_are_upgraded_apart(lab, node):
    halves = {half: lab.driver(node, add=False, halves=[half]) for half in ("controller", "node")}
    for half, driver in halves.items():
        run(node, driver.command(), "--type", f"csi-{half}")
    run(node, halves["node"].command("v2"), "--type", "csi-node")
    assert [len(driver.launches()) for driver in halves.values()] == [1, 2]
    cycle(node)


def test_output_is_kept_and_bounded_while_the_daemon_is_down(node, backend, tmp_path):
    go, done = tmp_path / "go", tmp_path / "done"
    os.mkfifo(go)
    chatter = f'read _ <{go}; seq 700000 && printf "last\\033[0m\\n" >&2 && touch {done}'
    script = f'({chatter}) & exec "$@"'
    run(node, ["sh", "-c", script, "sh", *backend.command()])
    node.crash()
    go.write_text("\n")
    wait_until(done.exists, "the driver to have written it all")

    node.start()
    wait_until(lambda: node.cli("plugin", "logs", "strict", "--lines", "2").stdout
               == "700000\nlast\\x1b[0m\n")
    [launch] = backend.launches()
    logs = Path(launch["env"]["CSI_SOCKET"]).parent.glob("log*")
    assert 1 << 20 <= sum(log.stat().st_size for log in logs) < 2.2 * (1 << 20)


def test_a_driver_that_dies_at_start_has_its_last_words_in_the_error(node, backend):
    message = run(node, backend.command("--say=no credentials", "--exit=3"), status=1).stderr
    assert "exited with status 3" in message and "no credentials" in message
    wait_until(lambda: len(backend.launches()) >= 3, "it to be tried again")
    assert "no credentials" in node.cli("plugin", "logs", "strict").stdout
    wait_until(lambda: "no credentials" in node.cli("status").stdout)

    run(node, backend.command())
    assert health(node) == BOTH_HALVES and len(processes(node)) == 1


def test_the_complaint_before_a_long_usage_text_is_in_the_error_too(node):
    message = run(node, ["sh", "-c", "echo no such flag; seq 100; exit 2"], status=1).stderr
    assert "its output: no such flag | 1 | ... | 91 | " in message and "| 100 (" in message


def test_what_cannot_be_started_is_refused_and_nothing_is_stored(lab, node):
    assert "no such executable" in run(node, ["/no/such/driver"], status=1).stderr
    assert "not on the PATH" in run(node, ["no-such-driver"], status=1).stderr
    assert "missing" in run(node, ["true"], "--env-secret", "missing", status=1).stderr
    assert "hostLocal" in run(node, ["true"], "--set", "hostLocal=yes", status=1).stderr
    assert "not found" in node.fails("plugin", "inspect", "strict")


def test_a_root_too_long_for_a_socket_names_the_limit_and_spares_the_built_in_driver(lab):
    node = lab.node(root=lab.path / ("r" * 100), start=False)
    (lab.path / "short").symlink_to(node.root)
    node.api = Api(lab.path / "short/berth.sock")
    node.start()
    assert "107 bytes" in run(node, ["true"], status=1).stderr
    wait_health(node, BOTH_HALVES, "local")


def test_secrets_reach_the_driver_and_nothing_else(node, backend):
    node.api.put("secrets/cloud", {"data": {"TOKEN": "hunter2"}})
    run(node, backend.command("$(TOKEN)"), "--env-secret", "cloud", "--file-secret", "cloud")
    env = backend.launches()[0]["env"]
    file = Path(env["BERTH_SECRETS_DIR"]) / "cloud/TOKEN"
    assert env["TOKEN"] == file.read_text() == "hunter2"
    assert file.stat().st_mode & 0o077 == 0

    shown = [Path(f"/proc/{each.pid}/cmdline").read_text() for each in node.helpers()]
    shown += [node.log, str(node.events()), node.cli("plugin", "inspect", "strict").stdout]
    assert not [text for text in shown if "hunter2" in text]
    assert "strict" in node.fails("secret", "delete", "cloud")

    node.api.put("secrets/cloud", {"data": {"TOKEN": "rotated"}})
    node.cli("plugin", "restart", "strict")
    assert backend.launches()[1]["env"]["TOKEN"] == "rotated" and not file.exists()


def test_a_secret_that_a_driver_prints_is_blanked(node):
    node.api.put("secrets/cloud", {"data": {"TOKEN": "hunter2-of-the-cloud"}})
    node.api.put("secrets/key", {"data": {"pem": "first-line-of-key\nlast-line-of-key\n"}})
    script = 'echo "bad token $TOKEN"; cat "$BERTH_SECRETS_DIR/key/pem"; exit 1'
    shown = [run(node, ["sh", "-c", script], "--env-secret", "cloud", "--file-secret", "key",
                 status=1).stderr]
    node.api.put("secrets/cloud", {"data": {"TOKEN": "rotated"}})
    shown += [node.cli("plugin", verb, "strict").stdout for verb in ("logs", "inspect")]
    assert all("bad token ***" in text for text in shown)
    shown += [node.cli("status").stdout, node.log, str(node.events())]
    assert not [text for text in shown if "hunter2" in text or "line-of-key" in text]


def test_no_acquire_fails_during_rolling_upgrades(node, backend):
    run(node, backend.command("v0"))
    enough, failures, counts = threading.Event(), [], dict.fromkeys("abc", 0)

    def stream(name):
        try:
            node.create(name)
            while not enough.is_set():
                node.acquire(name, name)
                node.release(name)
                counts[name] += 1
        except Exception as error:
            failures.append(error)

    threads = [threading.Thread(target=stream, args=[name]) for name in counts]
    for thread in threads:
        thread.start()
    try:
        for version in ("v1", "v2", "v3"):
            before = dict(counts)
            wait_until(lambda: failures or all(counts[name] > before[name] for name in counts))
            run(node, backend.command(version))
    finally:
        enough.set()
        for thread in threads:
            thread.join()

    assert failures == []
    assert "step failed" not in node.log, "not even one call had to be tried again"
    assert [is_alive(launch["pid"]) for launch in backend.launches()] == [False] * 3 + [True]


def test_the_old_process_is_stopped_only_when_its_calls_have_ended(lab, node, backend):
    successor = lab.driver(node, add=False)
    run(node, backend.command())
    [old] = pids(node)
    node.create("db")
    held = backend.hold("NodeStageVolume")
    node.acquire_in_background("db")
    held.wait()

    upgrade = node.cli_in_background("plugin", "run", "strict", "--", *successor.command())
    wait_until(lambda: "calls of the old process" in str(node.status()))
    node.create("other")
    node.wait_unsettled("calls of the old process")
    assert is_alive(old)
    held.release()
    upgrade.wait()
    node.wait_ready("w")
    assert not is_alive(old)
    assert successor.steps() == ["CreateVolume", "NodePublishVolume"]


@pytest.mark.parametrize("way", ["run", "restart", "apply"])
def test_a_driver_with_fuse_mounts_is_replaced_only_by_force(lab, node, backend, tmp_path, way):
    manifest = tmp_path / "plugin.json"
    manifest.write_text(json.dumps({
        "apiVersion": "berth/v1", "kind": "Plugin", "metadata": {"name": "strict"},
        "spec": {"processes": [{"command": [str(word) for word in backend.command("v2")]}]}}))
    verb, rest = {"run": (["plugin", "run", "strict"], ["--", *backend.command("v2")]),
                  "restart": (["plugin", "restart", "strict"], []),
                  "apply": (["apply", "-f", manifest], [])}[way]
    run(node, backend.command("v1"))
    [old] = pids(node)
    node.create("db")
    FuseVolume(lab, backend.volume("db"))
    node.acquire("w", "db")

    message = node.fails(*verb, *rest)
    assert "default/db" in message and "FUSE" in message and "--force" in message
    run(node, backend.command("v1"))
    assert pids(node) == [old]
    node.cli(*verb, "--force", *rest)
    assert not is_alive(old)


def test_fuse_mounts_do_not_hold_up_an_upgrade_of_the_controller(lab, node, backend):
    run(node, backend.command(), "--type", "csi-node")
    run(node, backend.command("v1"), "--type", "csi-controller")
    node.create("db")
    FuseVolume(lab, backend.volume("db"))
    node.acquire("w", "db")
    run(node, backend.command("v2"), "--type", "csi-controller")


@pytest.mark.parametrize("update", ["rolling", "stop-first"])
def test_an_upgrade_that_never_gets_healthy_leaves_the_old_spec_serving(node, backend, update):
    run(node, backend.command("good"))
    before = pids(node)
    for command, flags, cause in [(backend.command("--say=bad flag", "--exit=2"), [], "bad flag"),
                                  (["sleep", "600"], ["--start-timeout", "200ms"], "within 200ms")]:
        message = run(node, command, "--update", update, *flags, status=1).stderr
        assert "stays as it was" in message and cause in message
        wait_health(node, BOTH_HALVES)
    [process] = processes(node)
    assert process["spec"]["command"][-1] == "good"
    assert (pids(node) == before) == (update == "rolling")
    assert not node.helpers("sleep")


def test_an_upgrades_settings_share_its_fate_even_across_a_crash(lab, node, backend, tmp_path):
    def settings():
        return node.api.get("/v1/plugins/strict")["settings"]
    run(node, backend.command("v1"))
    run(node, backend.command("v2"), "--set", "maxControllerCalls=3")
    before = settings()

    os.mkfifo(tmp_path / "end")
    node.api.put("/v1/plugins/strict?wait=false", {
        "processes": [{"command": ["cat", str(tmp_path / "end")]}],
        "settings": {"maxControllerCalls": None, "controllerPublishReadOnly": False,
                     "volumeNamePrefix": "new", "podInfoOnMount": True}})
    node.cli("plugin", "configure", "strict", "--set", "volumeNamePrefix=mine")
    wait_until(lambda: node.helpers("cat"))
    node.crash()
    node.start()
    assert settings()["podInfoOnMount"]
    (tmp_path / "end").write_text("")
    wait_until(lambda: not settings()["podInfoOnMount"], "the old settings")
    assert settings() == {**before, "volumeNamePrefix": "mine"}


def test_a_driver_that_cannot_run_twice_is_stopped_first(node, backend, tmp_path):
    def alone(version):
        return ["flock", "--nonblock", "--no-fork", tmp_path / "lock", *backend.command(version)]

    run(node, alone("v1"))
    assert "stays as it was" in run(node, alone("v2"), status=1).stderr
    run(node, alone("v2"), "--update", "stop-first")
    assert [launch["argv"] for launch in backend.launches()] == [["v1"], ["v2"]]


def test_an_upgrade_goes_on_after_a_crash(lab, node, backend):
    successor = lab.driver(node, add=False)
    successor.ready = False
    run(node, backend.command())
    node.api.put("/v1/plugins/strict?wait=false", {"processes": [{"command": successor.command()}]})
    successor.wait_for("Probe")
    node.crash()
    successor.ready = True
    node.start()
    wait_until(lambda: pids(node) == [successor.launches()[0]["pid"]])
    assert not is_alive(backend.launches()[0]["pid"])


def test_a_plugin_that_registers_itself_is_recognised_by_its_process(lab, node, tmp_path):
    registrar = Registrar(lab, tmp_path / "up.sock", "gpu.example.com", type="DRAPlugin",
                          versions=["v1.DRAPlugin"]).start()
    for version in ("v1", "v2"):
        command = registrar.command("--endpoint=$(BERTH_ROOT)/plugins_registry/gpu.sock", version)
        [process] = node.json("plugin", "run", "gpus", "--type", "dra", "--", *command)["processes"]
        assert (process["servesAs"], process["pid"]) == ("gpu.example.com",
                                                         registrar.launches()[-1]["pid"])
        assert health(node, "gpu.example.com") == {"dra": True}
    assert "did you mean gpu.example.com?" in node.fails("acquire", "w", "--device", "gpus",
                                                         "--timeout=5s")
    node.cli("plugin", "remove", "gpus")
    assert not any(kernel.read_process(launch["pid"]) for launch in registrar.launches())


def test_berths_own_drivers_move_to_programs_that_were_installed_over_them(lab, tmp_path):
    def install():
        for program in PROGRAMS.glob("berth*"):
            if program.is_file():
                os.replace(shutil.copy(program, tmp_path / "new"), tmp_path / program.name)

    def running():
        return sorted(os.readlink(f"/proc/{process.pid}/exe") for name in drivers
                      for process in node.helpers(name))

    drivers = ["berth-csi-local", "berth-dra-host"]
    install()
    node = lab.node(programs=tmp_path)
    node.cli("plugin", "run", "host", "--type", "dra", "--", "berth-dra-host", "/dev/null")
    node.wait_settled()
    install()
    assert running() == [f"{tmp_path}/{name} (deleted)" for name in drivers]
    node.restart()
    wait_until(lambda: sum(event["reason"] == "started" for event in node.events()) == 2)
    node.wait_settled()
    assert running() == [f"{tmp_path}/{name}" for name in drivers]
