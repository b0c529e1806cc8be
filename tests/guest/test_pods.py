"""A driver that was installed from its manifest, under systemd."""

from steps import troubles

# The pod has a network of its own. Its first process is a shell, which ignores SIGTERM.
MANIFEST = """
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: nas.example.com}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: nas}
spec:
  template:
    spec:
      containers:
        - name: registrar
          image: example.com/csi-node-driver-registrar:v2
          args: [--csi-address=/csi/csi.sock]
          volumeMounts: [{name: socket, mountPath: /csi}]
        - name: driver
          image: localhost/nas-driver
          command: [sh, -c, "/usr/local/lib/guest/nas_driver.py nfs & wait"]
          env: [{name: CSI_ENDPOINT, value: "unix:///csi/csi.sock"}]
          volumeMounts: [{name: socket, mountPath: /csi}, {name: usr, mountPath: /usr}]
      volumes:
        - {name: usr, hostPath: {path: /usr}}
        - name: socket
          hostPath: {path: /var/lib/kubelet/plugins/nas, type: DirectoryOrCreate}
"""


def test_a_pod_that_is_slow_to_stop_keeps_nothing_mounted_at_shutdown(guest):
    guest.run("berth apply -f -", input=MANIFEST)
    guest.run("grep ' /run/netns/' /proc/self/mountinfo")

    assert troubles(guest.reboot()) == []
    guest.wait_for("berth plugin list | grep -E '^nas.example.com +csi-node +yes'")
