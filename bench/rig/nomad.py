"""One Nomad agent as server and client, with its Raft log on disk. It is told to look for no cloud,
no Consul, no Vault and no update; it has only loopback in any case."""

import json
import shutil
import subprocess

from rig.host import DRIVER_NAME, Host
from rig.tools import Http, Json, find_processes, now, wait_until

PORT = 4646
ONCE = {"RestartPolicy": {"Attempts": 0, "Mode": "fail"},
        "ReschedulePolicy": {"Attempts": 0, "Unlimited": False}}
RESOURCES = {"CPU": 20, "MemoryMB": 64}


class Nomad(Host):
    name = "nomad"
    needs = ["nomad", "busybox"]

    def version(self) -> str:
        return subprocess.check_output(["nomad", "version"], text=True).split()[1].lstrip("v")

    def configuration(self) -> Json:
        tools = self.directory / "bin"
        tools.mkdir()
        shutil.copy(str(shutil.which("busybox")), tools / "sleep")
        return {
            "data_dir": str(self.directory / "data"),
            "bind_addr": "127.0.0.1",
            "advertise": dict.fromkeys(["http", "rpc", "serf"], "127.0.0.1"),
            "disable_update_check": True,
            "consul": dict.fromkeys(["auto_advertise", "server_auto_join", "client_auto_join"],
                                    False),
            "server": {"enabled": True, "bootstrap_expect": 1},
            "client": {
                "enabled": True, "network_interface": "lo", "cpu_total_compute": 4000,
                "options": {"fingerprint.denylist":
                            "env_aws,env_gce,env_azure,env_digitalocean,consul,vault",
                            "driver.allowlist": "exec,raw_exec"},
                "chroot_env": {str(tools): "/bin"},
                # A disk that is nearly full must not make it collect the driver.
                "gc_disk_usage_threshold": 100, "gc_inode_usage_threshold": 100,
            },
            "plugin": {"raw_exec": {"config": {"enabled": True}}},
        }

    def submit(self, name: str, type: str, task: Json, **group: object) -> float:
        job: Json = {"ID": name, "Type": type, "TaskGroups": [
            {"Name": "g", "Tasks": [{"Name": "t", "Resources": RESOURCES, **task}], **group}]}
        began = now()
        self.api.call("PUT", "/v1/jobs", {"Job": job})
        return began

    def launch(self) -> None:
        self.daemon = self.processes.start("nomad", "agent", "-config",
                                           self.directory / "agent.json")

    def start(self) -> None:
        (self.directory / "agent.json").write_text(json.dumps(self.configuration()))
        self.launch()
        self.api = Http(PORT)
        wait_until(lambda: [node for node in self.api.call("GET", "/v1/nodes")
                            if node["Status"] == "ready"], "Nomad", pause_s=0.2)
        self.run_driver(DRIVER_NAME)

    def run_driver(self, name: str) -> float:
        """A plugin is a task. Returns the seconds from its socket until it was healthy."""
        script = 'exec "$@" "$(echo $CSI_ENDPOINT | cut -c8-)" "$0"'
        type = "monolith" if self.attaches else "node"
        self.calls.skip()
        self.submit(name, "service", {
            "Driver": "raw_exec",
            "Config": {"command": "/bin/sh", "args": [
                "-c", script, self.calls.path, *self.driver_command(), name]},
            "CSIPluginConfig": {"ID": name, "Type": type, "StagePublishBaseDir":
                                str(self.directory / "data/client/csi" / type / name)}})
        began = self.calls.wait_for("Announce")
        healthy = ["NodesHealthy", *["ControllersHealthy"] * self.attaches]
        wait_until(lambda: all(map(self.api.call("GET", f"/v1/plugin/csi/{name}").get, healthy)),
                   "the plugin", pause_s=0.05)
        return now() - began

    def stop_driver(self, name: str) -> None:
        self.api.call("DELETE", f"/v1/job/{name}")

    def registration(self, name: str) -> float:
        elapsed_s = self.run_driver(name)
        self.stop_driver(name)
        return elapsed_s

    def __exit__(self, *failure: object) -> None:
        """Tasks outlive the agent."""
        if not any(failure):
            self.stop_driver(DRIVER_NAME)
            wait_until(lambda: not find_processes(self.calls.path), "the drivers to end")
        self.processes.close()

    def register(self, volumes: list[str]) -> None:
        for name in volumes:
            self.api.call("PUT", f"/v1/volume/csi/{name}", {"Volumes": [{
                "ID": name, "Name": name, "ExternalID": name, "PluginID": DRIVER_NAME,
                "RequestedCapabilities": [{"AccessMode": "single-node-writer",
                                           "AttachmentMode": "file-system"}]}]})

    def request(self, name: str, volumes: list[str]) -> float:
        task = {"Driver": "exec",
                "Config": {"command": "/bin/sleep", "args": [self.sleep_seconds(name)]},
                "VolumeMounts": [{"Volume": each, "Destination": f"/{each}"} for each in volumes]}
        return self.submit(name, "batch", task, **ONCE, Volumes={
            each: {"Name": each, "Type": "csi", "Source": each, "AccessMode": "single-node-writer",
                   "AttachmentMode": "file-system"} for each in volumes})

    def holder(self, name: str) -> int:
        wait_until(lambda: [each for each in self.api.call("GET", f"/v1/job/{name}/allocations")
                            if each["ClientStatus"] == "running"], f"{name} to run", pause_s=0.05)
        return super().holder(name)

    def wait_free(self, volume: str) -> float:
        index = 0

        def is_free() -> bool:
            nonlocal index
            state = self.api.call("GET", f"/v1/volume/csi/{volume}?index={index}&wait=5s")
            index = state["ModifyIndex"]
            return not state["WriteAllocs"]
        wait_until(is_free, f"{volume} to be free", pause_s=0)
        return now()

    def forget(self, name: str) -> None:
        wait_until(lambda: not any(each["CurrentWriters"] for each in
                                   self.api.call("GET", "/v1/volumes?type=csi")), "claims to go")
        self.api.call("DELETE", f"/v1/job/{name}?purge=true")
