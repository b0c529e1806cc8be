{apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: d, reclaimPolicy: Retain,
 metadata: {name: c, annotations: {storageclass.kubernetes.io/is-default-class: "true"}},
 parameters: {csi.storage.k8s.io/fstype: xfs},
 allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [a, b]}]}]}
---
{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshotClass, metadata: {name: c}, driver: d}
---
{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {name: s},
 spec: {volumeSnapshotClassName: c, source: {persistentVolumeClaimName: a}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: b},
 spec: {storageClassName: c, dataSourceRef: {kind: VolumeSnapshot, name: s, namespace: default}}}
