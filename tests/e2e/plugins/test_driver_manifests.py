"""berth apply and berth delete on a driver's manifest, as its vendor would publish it."""

import json
from pathlib import Path

import pytest

from support.device_plugin import DevicePlugin, register
from support.devices import wait_devices
from support.etcd import wait_state, wait_volume
from support.lab import REPOSITORY
from support.plugins import BOTH_HALVES, health, is_alive, wait_health
from support.podman import Podman
from support.wait import wait_until

pytest_plugins = ["support.etcd"]

DRIVER = "disk.example.com"
TEMPLATE = (Path(__file__).parent / "manifests/driver.yaml").read_text()
# Only one process may have the driver's pool, so the controller passes its calls to the node half.
ENTRYPOINT = """#!/bin/sh
echo "version {0}, $(cat /config/greeting), token of ${{#TOKEN}}"
[ "$1" = relay ] || exec /programs/berth-csi-local "$@"
exec /usr/bin/python3 -c '
import asyncio, signal, sys
async def copy(reader, writer):
    while data := await reader.read(65536):
        writer.write(data)
    writer.close()
async def relay(reader, writer):
    try:
        replies, calls = await asyncio.open_unix_connection(sys.argv[3])
        await asyncio.gather(copy(reader, calls), copy(replies, writer))
    except OSError:
        writer.close()
async def main():
    await (await asyncio.start_unix_server(relay, sys.argv[2])).serve_forever()
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
asyncio.run(main())' "$@"
"""
LOGIN = """---
{apiVersion: v1, kind: Secret, metadata: {name: disk-login, namespace: storage},
 stringData: {token: hunter2}}
"""
MAKES_PODS = """---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: maker}
rules: [{resources: [pods], verbs: [create]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: maker}
roleRef: {kind: ClusterRole, name: maker}
subjects: [{kind: ServiceAccount, name: default}]
"""


def manifest(node, image="acme/disk:1", greeting="hello"):
    text = TEMPLATE
    for name, value in {"IMAGE": image, "GREETING": greeting, "PROGRAMS": node.programs,
                        "DATA": node.lab.path / "disks"}.items():
        text = text.replace(f"@{name}@", str(value))
    return text


def without(text, part):
    return "---\n".join(document for document in text.split("---\n") if part not in document)


def results(node, command, text, *flags):
    report = node.json(command, "-f", "-", *flags, input=text)
    return {each["name"]: each["result"] for each in report["objects"]}


def plugins(node):
    return {each["name"] for each in node.api.get("/v1/plugins")} - {"local"}


def test_a_driver_is_installed_upgraded_under_a_live_volume_and_uninstalled(lab):
    podman = Podman(lab)
    for version in 1, 2:
        podman.add_image(f"docker.io/acme/disk:{version}", ENTRYPOINT.format(version))
    podman.add_image("docker.io/acme/disk:broken",
                     "#!/bin/sh\necho KUBERNETES_SERVICE_HOST is unset\nexit 1\n")
    node = lab.node(env=podman.env)

    def log():
        return node.cli("plugin", "logs", DRIVER).stdout

    first = manifest(node) + LOGIN
    applied = results(node, "apply", first)
    assert [applied[name] for name in (DRIVER, "disk-node", "disk-controller", "dashboard")] == [
        "applied", "applied", "applied", "skipped"]
    assert health(node, DRIVER) == BOTH_HALVES
    assert "version 1, hello, token of 7" in log()
    assert (lab.path / "disks/mark").read_text() == "prepared\n"
    settings = node.api.get(f"/v1/plugins/{DRIVER}")["settings"]
    assert (settings["attachRequired"], settings["callTimeout"]) == (False, "5m")

    node.cli("volume", "create", "db", "--class", "disks")
    node.acquire("w", "db")
    (node.path("w") / "file").write_text("data")
    assert [file.read_text() for file in lab.path.glob("disks/**/file")] == ["data"]

    containers = podman("ps", "--quiet")
    assert set(results(node, "apply", first).values()) == {"unchanged", "skipped"}
    assert podman("ps", "--quiet") == containers
    for command in "apply", "delete":
        assert "also runs a csi-node, which these files lack" in node.fails(
            command, "-f", "-", input=without(first, "disk-node"))

    second = manifest(node, "acme/disk:2", "welcome") + LOGIN
    assert results(node, "apply", second)[DRIVER] == "applied"
    assert "version 2, welcome, token of 7" in log()
    assert (node.path("w") / "file").read_text() == "data"

    broken = manifest(node, "acme/disk:broken", "welcome").replace(
        "attachRequired: false", "podInfoOnMount: true").replace("--timeout=5m", "--workers=1")
    assert "seems to need the Kubernetes API" in node.fails(
        "apply", "-f", "-", input=broken + LOGIN)
    wait_health(node, BOTH_HALVES, DRIVER)
    assert node.api.get(f"/v1/plugins/{DRIVER}")["settings"] == settings
    assert set(podman("ps", "--format", "{{.Image}}").split()) == {"docker.io/acme/disk:2"}

    assert DRIVER in node.fails("delete", "-f", "-", input=second)
    assert node.api.find("/v1/storage-classes/disks")
    node.release("w")
    node.cli("volume", "delete", "db")
    assert results(node, "delete", second)["disk-node"] == "deleted"
    assert podman("ps", "--all", "--quiet") == ""
    assert node.api.find(f"/v1/plugins/{DRIVER}") is None
    assert node.json("-n", "storage", "configmap", "list") == []
    assert results(node, "delete", second)["disk-node"] == "absent"


def test_hosts_of_a_cluster_each_run_the_pods_and_share_their_values(lab, cluster):
    podman = Podman(lab)
    podman.add_image("docker.io/acme/disk:1", ENTRYPOINT.format(1))
    link = cluster.link()
    one, two = hosts = [lab.node(flags=cluster.flags(each), env=podman.env)
                        for each in (None, link)]

    def text(node):
        disks = f"{lab.path}/disks"
        return manifest(node).replace(disks, f"{disks}-{node.name}").replace(
            "--timeout=5m", "--node-deployment") + LOGIN

    def starts(node, greeting):
        return node.cli("plugin", "logs", DRIVER).stdout.count(f"version 1, {greeting},")
    for node, shared in (one, "applied"), (two, "unchanged"):
        wait_state(node, node, "up")
        assert results(node, "apply", text(node)).items() >= {
            "disk-node": "applied", "disks": shared, "disk-config": shared}.items()
    two.cli("volume", "create", "db", "--class", "disks")
    two.acquire("w", "db")
    (two.path("w") / "file").write_text("data")
    assert [file.read_text() for file in lab.path.glob("disks-n2/**/file")] == ["data"]

    one.cli("-n", "storage", "configmap", "create", "disk-config", "--from-env-file", "-",
            input="greeting=welcome")
    for node in hosts:
        wait_until(lambda: starts(node, "welcome") == 2, "the new value in both pods")
        node.wait_settled()

    # A pod starts with the values that it had, and needs no etcd for that.
    link.cut()
    two.crash()
    podman("kill", *(f"berth-{file.parent.name}" for file in two.root.glob("supervised/*/pid")
                     if is_alive(int(file.read_text()))))
    two.start()
    wait_until(lambda: starts(two, "welcome") == 4, "both pods to start again")
    wait_health(two, BOTH_HALVES, DRIVER)
    link.mend()

    assert results(one, "delete", text(one)).items() >= {
        "disk-node": "deleted", "disks": "skipped", "disk-login": "skipped"}.items()
    wait_state(two, two, "up")
    wait_volume("db", two)
    two.cli("plugin", "restart", DRIVER)
    assert (two.path("w") / "file").read_text() == "data"
    two.release("w")
    two.cli("volume", "delete", "db")
    assert results(two, "delete", text(two), "--shared").items() >= {
        "disk-node": "deleted", "disks": "deleted", "disk-config": "deleted"}.items()
    assert podman("ps", "--all", "--quiet") == ""


def test_a_dry_run_says_what_would_run_and_changes_nothing(lab, node):
    text = manifest(node) + LOGIN
    printed = node.cli("apply", "--dry-run", "-f", "-", input=text).stdout
    assert f"""Plugin {DRIVER} checked
  init container disk-node/prepare, which can change the host
    image:      docker.io/acme/disk:1
    command:    /bin/sh -c echo prepared >/data/mark
    privileges: hostNetwork
    host paths: /usr (read-only)
                {lab.path}/disks
  container disk-node/driver, which serves csi-node
    image:      docker.io/acme/disk:1
    privileges: privileged, hostNetwork
""" in printed
    assert "/var/lib/kubelet (its mounts reach the host)" in printed
    assert "setting volumeNamePrefix=disk" in printed
    assert "Deployment dashboard skipped: it is no part of a driver" in printed
    assert "sidecars.invalid" not in printed

    [entry] = [each for each in node.json("apply", "--dry-run", "-f", "-", input=text)["objects"]
               if each["kind"] == "Plugin"]
    assert [each.get("serves") for each in entry["containers"]] == [
        None, "csi-node", "csi-controller"]
    assert plugins(node) == set()


def test_a_missing_secret_is_named_with_its_keys_before_anything_is_applied(node):
    wanted = "it needs the Secret storage/disk-login with the key token"
    dry = node.cli("apply", "--dry-run", "-f", "-", input=manifest(node), status=1)
    assert wanted in dry.stderr and "docker.io/acme/disk:1" in dry.stdout
    assert wanted in node.fails("apply", "-f", "-", input=manifest(node))
    assert node.api.find("/v1/storage-classes/disks") is None

    node.cli("-n", "storage", "secret", "create", "disk-login", "--from-env-file", "-", input="a=b")
    assert "the Secret storage/disk-login lacks the key token" in node.fails(
        "apply", "-f", "-", input=manifest(node))


def test_a_driver_that_seems_to_need_kubernetes_is_refused_unless_the_user_knows_better(node):
    text = manifest(node) + LOGIN + MAKES_PODS
    assert "it needs pods that are made at run time" in node.fails("apply", "-f", "-", input=text)
    assert node.api.find("/v1/storage-classes/disks") is None
    assert results(node, "apply", text, "--dry-run", "--install-anyway")["disk-node"] == "checked"


def test_the_pods_of_a_plugin_that_runs_by_other_means_are_skipped_and_it_is_not_removed(lab, node):
    lab.driver(node, name=DRIVER)
    for command in "apply", "delete":
        printed = node.cli(command, "-f", "-", input=manifest(node) + MAKES_PODS).stdout
        assert (f"DaemonSet disk-node skipped: plugin {DRIVER} already runs by `berth plugin add`"
                in printed)
        assert health(node, DRIVER) == BOTH_HALVES


def test_the_pods_of_a_driver_that_runs_under_another_label_are_skipped(node):
    node.cli("plugin", "run", "mine", "--", node.programs / "berth-csi-local",
             "--data-dir", node.root / "mine")
    [instance] = node.api.get("/v1/plugins/mine")["types"][0]["instances"]
    text = manifest(node).replace(DRIVER, instance["driver"])
    assert "already runs by `berth plugin run`" in node.cli("apply", "-f", "-", input=text).stdout


def test_a_folder_whose_driver_is_in_a_subfolder_is_refused_with_that_subfolder(lab, node):
    deploy = lab.directory("deploy")
    (deploy / "v2/pods").mkdir(parents=True)
    (deploy / "v2/pods/all.yaml").write_text(manifest(node))
    (deploy / "v2/loop").symlink_to(deploy)
    for top in None, MAKES_PODS, without(manifest(node), "apps/v1"):
        if top:
            (deploy / "top.yaml").write_text(top)
        assert f"a driver's pods are in {deploy}/v2/pods;" in node.fails("apply", "-f", deploy)
    assert node.api.find("/v1/storage-classes/disks") is None

    (deploy / "top.yaml").write_text(LOGIN)
    assert node.cli("apply", "-f", deploy).stdout == "Secret storage/disk-login applied\n"


def test_a_kustomization_is_not_passed_over_in_silence(lab, node):
    folder = lab.directory("overlay")
    advice = f"kubectl kustomize {folder} | berth apply -f -"
    (folder / "kustomization.yaml").write_text("resources: [../base]\nimages: [{name: a}]\n")
    assert advice in node.fails("apply", "-f", folder)
    (folder / "patch.yaml").write_text(
        "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: disk-node}}")
    assert advice in node.fails("apply", "-f", folder)

    (folder / "patch.yaml").write_text(manifest(node) + LOGIN)
    assert advice in node.cli("apply", "--dry-run", "-f", folder).stderr
    (folder / "kustomization.yaml").write_text("resources: [patch.yaml]\n")
    assert node.cli("apply", "--dry-run", "-f", folder).stderr == ""


def test_files_that_only_point_to_a_driver_are_refused(lab, node):
    release = ("---\n{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, "
               "metadata: {name: %s}}\n")
    for text in release % "disk", release % "disk-csi" + LOGIN:
        assert "helm template" in node.fails("apply", "-f", "-", input=text)
    assert results(node, "apply", release % "shop" + LOGIN)["shop"] == "skipped"

    podless = without(manifest(node), "apps/v1")
    assert "but none of its pods" in node.fails("apply", "-f", "-", input=podless)
    alone = node.cli("apply", "-f", "-", input=without(podless, "ServiceAccount"))
    assert f"no plugin runs the driver {DRIVER} yet" in alone.stderr
    lab.driver(node, name=DRIVER)
    assert node.cli("apply", "-f", "-", input=podless).stderr == ""


def test_a_plugin_in_the_files_can_give_the_driver_the_kubernetes_api(node):
    plugin = ("{apiVersion: berth/v1, kind: Plugin, metadata: {name: %s}, "
              "spec: {settings: {kubernetesApi: always, attachRequired: true}}}\n---\n" % DRIVER)
    printed = node.cli("apply", "--dry-run", "-f", "-", input=plugin + manifest(node) + LOGIN)
    assert "setting kubernetesApi=always" in printed.stdout
    assert "setting attachRequired=true" in printed.stdout


def test_a_config_maps_binary_data_is_stored_and_counts_as_its_keys(node):
    def config_map(**fields):
        return "---\n" + json.dumps({"apiVersion": "v1", "kind": "ConfigMap", **fields,
                                     "metadata": {"name": "disk-config", "namespace": "storage"}})
    driver = without(manifest(node), "kind: ConfigMap").replace(
        "{name: disk-config}", "{name: disk-config, items: [{key: b, path: b}]}") + LOGIN
    binary = config_map(data={"a": "1"}, binaryData={"b": "/9j/\nAA==\n"})
    assert results(node, "apply", driver + binary, "--dry-run")[DRIVER] == "checked"
    assert results(node, "apply", binary) == {"disk-config": "applied"}
    assert results(node, "apply", driver, "--dry-run")[DRIVER] == "checked"
    shown = node.json("-n", "storage", "configmap", "inspect", "disk-config")
    assert (shown["data"], shown["binaryData"]) == ({"a": "1"}, {"b": "/9j/AA=="})

    for fields, cause in [({"binaryData": {"b": "text!"}}, "not base64"),
                          ({"data": {"b": ""}, "binaryData": {"b": "AA=="}}, "in both")]:
        assert cause in node.fails("apply", "-f", "-", input=config_map(**fields))
    assert "not base64" in node.api.request(
        "PUT", "configmaps/c", {"binaryData": {"b": "text!"}}).error["message"]


def daemon_set(node, name, command, paths, **container):
    """`paths` has the host's directories, each mounted at its own path."""
    paths = dict(enumerate(map(str, ["/usr", node.programs, *paths])))
    return json.dumps({
        "apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": name},
        "spec": {"template": {"spec": {
            "hostNetwork": True, "terminationGracePeriodSeconds": 1,
            "volumes": [{"name": f"v{i}", "hostPath": {"path": path}} for i, path in paths.items()],
            "containers": [{
                "name": "main", "image": "acme/devices:1", "command": command, **container,
                "volumeMounts": [{"name": f"v{i}", "mountPath": path}
                                 for i, path in paths.items()]}]}}}})


@pytest.fixture
def device_host(lab):
    podman = Podman(lab)
    podman.add_image("docker.io/acme/devices:1", "")
    return lab.node(env=podman.env)


def test_a_device_plugin_is_installed_from_its_daemon_set(lab, device_host):
    node, directory = device_host, "/var/lib/kubelet/device-plugins"
    server = DevicePlugin(node, socket="behind.sock")
    server.restart()
    text = daemon_set(node, "ports", server.command(f"--endpoint={directory}/port.sock"),
                      [directory, lab.path, REPOSITORY / "tests"])
    applying = node.cli_in_background("apply", "-f", "-", input=text)
    wait_until((node.root / "device-plugins/port.sock").exists)
    assert applying.running
    register(node, version="v1beta1", endpoint="port.sock", resource_name=server.name)
    applying.wait()

    node.cli("acquire", "w", "--device", server.name)
    assert server.count("Allocate") == 1
    assert "still needed" in node.fails("delete", "-f", "-", input=text)
    node.release("w")
    assert results(node, "delete", text)["ports"] == "deleted"


def test_a_dra_driver_is_installed_from_its_daemon_set(device_host):
    node, kubelet = device_host, "/var/lib/kubelet"
    text = daemon_set(
        node, "host", [str(node.programs / "berth-dra-host"), "/dev/zero"],
        [f"{kubelet}/plugins_registry", f"{kubelet}/plugins", "/var/run/cdi"],
        env=[{"name": "BERTH_ROOT", "value": kubelet},
             {"name": "BERTH_CDI_DIR", "value": "/var/run/cdi"},
             {"name": "NODE_NAME", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}])
    assert results(node, "apply", text)["host"] == "applied"
    wait_devices(node, "host", 1)
    node.cli("acquire", "w", "--device", "host")
    assert any("/dev/zero" in file.read_text() for file in node.cdi_dir.iterdir())
    assert "still needed" in node.fails("delete", "-f", "-", input=text)
    node.release("w")
    assert results(node, "delete", text)["host"] == "deleted"
