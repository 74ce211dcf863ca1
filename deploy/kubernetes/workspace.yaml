# Any volume that all pods can write to as user 1000, with working file locks, such as NFS 4.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: agentd-workspace
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 20Gi}
