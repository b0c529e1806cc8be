apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: reader}
rules:
- {apiGroups: [""], resources: [nodes, secrets], resourceNames: [a], verbs: [get, "*"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: reader, namespace: storage}
subjects: [{kind: ServiceAccount, name: disk}]
roleRef: {kind: ClusterRole, name: reader}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: disks.example.test}
spec:
  group: example.test
  scope: Namespaced
  names: {kind: Disk, plural: disks}
  versions: [{name: v1, served: true, storage: true}]
---
apiVersion: example.test/v1
kind: Disk
metadata: {name: first}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: disk, namespace: storage}
spec:
  template:
    spec:
      serviceAccountName: disk
      containers:
      - name: registrar
        image: sidecars.invalid/csi-node-driver-registrar:v2
        args: [--csi-address=/csi/csi.sock]
        volumeMounts: [{name: socket, mountPath: /csi}]
      - name: driver
        image: disk
        volumeMounts: [{name: socket, mountPath: /csi}]
      volumes:
      - {name: socket, hostPath: {path: /var/lib/kubelet/plugins/disk.example.test}}
