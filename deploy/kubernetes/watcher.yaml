apiVersion: apps/v1
kind: Deployment
metadata:
  name: agentd-watcher
spec:
  replicas: 1
  selector:
    matchLabels: {app: agentd-watcher}
  template:
    metadata:
      labels: {app: agentd-watcher}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
      containers:
        - name: watcher
          image: agentd
          args: [agentd, watcher, --health-port, "8080"]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          readinessProbe:
            httpGet: {port: 8080}
          volumeMounts:
            - {name: workspace, mountPath: /workspace}
            - {name: secrets, mountPath: /secrets, readOnly: true}
      volumes:
        - name: workspace
          persistentVolumeClaim: {claimName: agentd-workspace}
        - name: secrets
          secret:
            secretName: agentd
            items: [{key: password, path: password}]
