# Storage that already exists. The two objects become one volume, named "media".
apiVersion: v1
kind: PersistentVolume
metadata:
  name: nas-media
spec:
  capacity:
    storage: 16Mi
  accessModes: [ReadWriteMany]
  csi:
    driver: csi.example.com
    volumeHandle: media-share
    volumeAttributes:
      share: /exports/media
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: media
spec:
  volumeName: nas-media
  storageClassName: ""
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 16Mi
