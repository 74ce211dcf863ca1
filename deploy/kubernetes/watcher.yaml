apiVersion: apps/v1
kind: Deployment
metadata:
  name: agentd-watcher
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: agentd-watcher}
  template:
    metadata:
      labels: {app: agentd-watcher, app.kubernetes.io/part-of: agentd}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: watcher
          image: agentd
          args: [agentd, watcher, --health-port, "8080"]
          ports: [{name: metrics, containerPort: 8080}]
          envFrom:
            - secretRef: {name: agentd-env, optional: true}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {cpu: "1", memory: 1Gi}
          readinessProbe:
            httpGet: {port: 8080}
          livenessProbe: # /metrics answers also while Redis is away, which no restart would cure
            httpGet: {port: 8080, path: /metrics}
            initialDelaySeconds: 30
            periodSeconds: 60
            timeoutSeconds: 15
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
