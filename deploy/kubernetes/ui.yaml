# kubectl logs deployment/agentd-ui    # prints the page's address
# kubectl port-forward deployment/agentd-ui 8420
apiVersion: apps/v1
kind: Deployment
metadata:
  name: agentd-ui
spec:
  replicas: 1
  selector:
    matchLabels: {app: agentd-ui}
  template:
    metadata:
      labels: {app: agentd-ui, app.kubernetes.io/part-of: agentd}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: ui
          image: agentd
          args: [agentd-ui, --port, "8420"]
          ports: [{name: page, containerPort: 8420}]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {cpu: "1", memory: 1Gi}
          readinessProbe:
            httpGet: {port: 8420, path: /static/icon.svg}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {port: 8420, path: /static/icon.svg}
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
