{apiVersion: v1, kind: PersistentVolume, metadata: {name: v, labels: {k: a}},
 spec: {capacity: {storage: 2Gi}, accessModes: [ReadWriteMany], volumeMode: Block,
  csi: {driver: d, volumeHandle: h, readOnly: true, nodeStageSecretRef: {name: s}},
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: z, operator: In, values: [a]}]}]}}}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: w},
 spec: {csi: {driver: d, volumeHandle: i}, claimRef: {name: b, namespace: default}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: a},
 spec: {accessModes: [ReadWriteMany], volumeMode: Block, resources: {requests: {storage: 1Gi}},
  selector: {matchLabels: {k: a}, matchExpressions: [{key: k, operator: NotIn, values: [b]}]}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: b}, spec: {volumeName: w}}
