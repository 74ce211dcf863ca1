apiVersion: apps/v1
kind: Deployment
metadata:
  name: agentd-worker
spec:
  selector:
    matchLabels: {app: agentd-worker}
  template:
    metadata:
      labels: {app: agentd-worker, app.kubernetes.io/part-of: agentd}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 300
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: worker
          image: agentd
          args: [agentd, worker, --health-port, "8080"]
          ports: [{name: metrics, containerPort: 8080}]
          envFrom:
            - secretRef: {name: agentd-env, optional: true}
          env:
            - name: ANTHROPIC_API_KEY
              valueFrom:
                secretKeyRef: {name: agentd, key: api-key}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {cpu: "4", memory: 4Gi} # these also cover the commands that actors run
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            # These two let bubblewrap make its sandbox. Commands have no /proc: that would take
            # `procMount: Unmasked` and so `hostUsers: false`, with which NFS cannot be mounted.
            seccompProfile: {type: Unconfined}
            appArmorProfile: {type: Unconfined}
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
