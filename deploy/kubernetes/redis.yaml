apiVersion: v1
kind: Service
metadata:
  name: redis
spec:
  selector: {app: agentd-redis}
  ports: [{port: 6379}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: agentd-redis
spec:
  serviceName: redis
  replicas: 1
  selector:
    matchLabels: {app: agentd-redis}
  template:
    metadata:
      labels: {app: agentd-redis, app.kubernetes.io/part-of: agentd}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: redis
          image: agentd
          args: [agentd-redis]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {cpu: "2", memory: 4Gi}
          livenessProbe: # Redis also accepts connections while it loads a large file
            tcpSocket: {port: 6379}
            initialDelaySeconds: 30
          readinessProbe:
            exec:
              command: [sh, -c, "agentd-redis-cli ping | grep -q PONG"]
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: secrets, mountPath: /secrets, readOnly: true}
      volumes:
        - name: secrets
          secret:
            secretName: agentd
            items: [{key: password, path: password}]
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
