apiVersion: apps/v1
kind: Deployment
metadata:
  name: agentd-worker
spec:
  selector:
    matchLabels: {app: agentd-worker}
  template:
    metadata:
      labels: {app: agentd-worker}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 300
      hostUsers: false # which an unmasked /proc requires
      securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
      containers:
        - name: worker
          image: agentd
          args: [agentd, worker, --health-port, "8080"]
          env:
            - name: ANTHROPIC_API_KEY
              valueFrom:
                secretKeyRef: {name: agentd, key: api-key}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            # These three let bubblewrap make its sandbox.
            procMount: Unmasked
            seccompProfile: {type: Unconfined}
            appArmorProfile: {type: Unconfined}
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
