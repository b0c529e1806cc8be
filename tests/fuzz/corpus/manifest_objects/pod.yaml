{apiVersion: resource.k8s.io/v1beta1, kind: ResourceClaim, metadata: {name: c, labels: {a: 1}},
 spec: {devices: {requests: [{name: r, deviceClassName: d}]}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {securityContext: {fsGroup: 5},
 initContainers: [{name: i, volumeMounts: [{name: a, subPath: x, readOnly: true}]}],
 containers: [{name: c, resources: {claims: [{name: r, request: q}], limits: {a.b/c: 1}}}],
 resourceClaims: [{name: r, source: {resourceClaimName: c}}],
 volumes: [{name: a, persistentVolumeClaim: {claimName: v}}, {name: e, emptyDir: {}},
  {name: b, csi: {driver: d, volumeAttributes: {k: v}, nodePublishSecretRef: {name: s}}}]}}
