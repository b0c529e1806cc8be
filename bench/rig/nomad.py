"""One Nomad agent as server and client, with its Raft log on disk. It is told to look for no cloud,
no Consul, no Vault and no update; it has only loopback in any case."""

import json
import shutil
import subprocess

from rig.host import DRIVER_NAME, Host
from rig.tools import Http, find_processes, now, wait_until

PORT = 4646
ONCE = {"RestartPolicy": {"Attempts": 0, "Mode": "fail"},
        "ReschedulePolicy": {"Attempts": 0, "Unlimited": False}}
RESOURCES = {"CPU": 20, "MemoryMB": 64}


class Nomad(Host):
    name = "nomad"
    needs = ["nomad", "busybox"]

    def version(self):
        return subprocess.check_output(["nomad", "version"], text=True).split()[1].lstrip("v")

    def configuration(self):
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

    def submit(self, name, type, task, **group):
        job = {"ID": name, "Type": type, "TaskGroups": [
            {"Name": "g", "Tasks": [{"Name": "t", "Resources": RESOURCES, **task}], **group}]}
        began = now()
        self.api.call("PUT", "/v1/jobs", {"Job": job})
        return began

    def start(self):
        file = self.directory / "agent.json"
        file.write_text(json.dumps(self.configuration()))
        self.daemon = self.processes.start("nomad", "agent", "-config", file)
        self.api = Http(PORT)
        wait_until(lambda: [node for node in self.api.call("GET", "/v1/nodes")
                            if node["Status"] == "ready"], "Nomad", pause_s=0.2)

        script = 'exec "$0" "$1" "$(echo $CSI_ENDPOINT | cut -c8-)" "$2"'
        self.submit("driver", "service", {
            "Driver": "raw_exec",
            "Config": {"command": "/bin/sh", "args": [
                "-c", script, str(self.programs / "bench/berth-bench-driver"), DRIVER_NAME,
                self.calls.path]},
            "CSIPluginConfig": {"ID": DRIVER_NAME, "Type": "node", "StagePublishBaseDir":
                                str(self.directory / "data/client/csi/node" / DRIVER_NAME)}})
        began = self.calls.wait_for("Announce")
        wait_until(lambda: self.api.call("GET", f"/v1/plugin/csi/{DRIVER_NAME}")["NodesHealthy"],
                   "the plugin", pause_s=0.05)
        self.plugin_start_s = now() - began
        return self

    def __exit__(self, failure, *_):
        """Tasks outlive the agent."""
        if not failure:
            self.api.call("DELETE", "/v1/job/driver")
            wait_until(lambda: not find_processes(self.calls.path), "the driver to end")
        self.processes.close()

    def register(self, volumes):
        for name in volumes:
            self.api.call("PUT", f"/v1/volume/csi/{name}", {"Volumes": [{
                "ID": name, "Name": name, "ExternalID": name, "PluginID": DRIVER_NAME,
                "RequestedCapabilities": [{"AccessMode": "single-node-writer",
                                           "AttachmentMode": "file-system"}]}]})

    def request(self, name, volumes):
        task = {"Driver": "exec",
                "Config": {"command": "/bin/sleep", "args": [self.sleep_seconds(name)]},
                "VolumeMounts": [{"Volume": each, "Destination": f"/{each}"} for each in volumes]}
        return self.submit(name, "batch", task, **ONCE, Volumes={
            each: {"Name": each, "Type": "csi", "Source": each, "AccessMode": "single-node-writer",
                   "AttachmentMode": "file-system"} for each in volumes})

    def holder(self, name):
        wait_until(lambda: [each for each in self.api.call("GET", f"/v1/job/{name}/allocations")
                            if each["ClientStatus"] == "running"], f"{name} to run", pause_s=0.05)
        return super().holder(name)

    def wait_free(self, volume):
        index = 0

        def is_free():
            nonlocal index
            state = self.api.call("GET", f"/v1/volume/csi/{volume}?index={index}&wait=5s")
            index = state["ModifyIndex"]
            return not state["WriteAllocs"]
        wait_until(is_free, f"{volume} to be free", pause_s=0)
        return now()

    def forget(self, name):
        wait_until(lambda: not any(each["CurrentWriters"] for each in
                                   self.api.call("GET", "/v1/volumes?type=csi")), "claims to go")
        self.api.call("DELETE", f"/v1/job/{name}?purge=true")
