# For `berth acquire -f`: a device for one container, and the volume of existing-volume.yaml.
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: gpu
spec:
  selectors:
    - cel:
        expression: device.driver == "gpu.example.com"
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: one-gpu
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu
---
apiVersion: v1
kind: Pod
metadata:
  name: transcoder
spec:
  containers:
    - name: encode
      image: example.com/encoder
      resources:
        claims:
          - name: gpu
      volumeMounts:
        - name: library
          mountPath: /media
    - name: report
      image: example.com/reporter
  resourceClaims:
    - name: gpu
      resourceClaimTemplateName: one-gpu
  volumes:
    - name: library
      persistentVolumeClaim:
        claimName: media
