apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: agentd-workspace
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 20Gi}
