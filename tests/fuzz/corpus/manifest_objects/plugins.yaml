kind: List
apiVersion: v1
items:
- {apiVersion: v1, kind: Secret, metadata: {name: s, namespace: n}, data: {a: YQ==}, stringData: {b: 1}}
- {apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: d}, spec: {attachRequired: no, tokenRequests: [{}]}}
- {apiVersion: berth/v1, kind: Plugin, metadata: {name: p}, spec: {image: i, envSecrets: [n/s], fileSecrets: [{secret: t}]}}
- {apiVersion: berth/v1, kind: Plugin, metadata: {name: q}, spec: {processes: [{command: [a], mounts: [{source: /a, target: /b}]}], settings: {callTimeout: 1s}}}
- {apiVersion: apps/v1, kind: Deployment, metadata: {name: x}}
