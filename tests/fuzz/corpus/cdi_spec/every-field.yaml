cdiVersion: 1.1.0
kind: example.com/gpu
annotations: {a: b}
containerEdits:
  env: [A=1]
  hooks: [{hookName: createContainer, path: /bin/h, args: [h, x], env: [B=2], timeout: 5}]
  intelRdt: {closID: c, schemata: [s]}
devices:
- name: 0
  annotations: {c: d}
  containerEdits:
    deviceNodes:
    - {path: /dev/a, hostPath: /dev/b, type: c, major: 1, minor: 3, fileMode: 0660,
       permissions: rw, uid: 0, gid: 44}
    mounts: [{hostPath: /a, containerPath: /b, options: [ro, bind], type: none}]
    additionalGids: [44]
    netDevices: [{hostInterfaceName: eth1, name: net0}]
