# Tables, jobs and results. It outlasts every pod, and only heads mount it: workers get their data through Ray.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: leadtime
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 20Gi
