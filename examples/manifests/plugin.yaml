# A CSI driver that berthd runs and supervises, with its credentials.
apiVersion: v1
kind: Secret
metadata:
  name: array-login
stringData:
  ARRAY_USER: admin
  ARRAY_PASSWORD: change-me
---
apiVersion: berth/v1
kind: Plugin
metadata:
  name: csi.example.com
spec:
  command: [/opt/example/csi-driver, "--endpoint=$(CSI_ENDPOINT)", "--node=$(NODE_NAME)"]
  env:
    LOG_LEVEL: 2
  envSecrets: [array-login]
  settings:
    callTimeout: 30s
    maxControllerCalls: 4
