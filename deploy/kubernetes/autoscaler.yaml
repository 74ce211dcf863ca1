# Needs KEDA. An entry stays on the ready stream while its actor runs, so the stream's length is
# the work in hand plus the work that waits. A worker has 1,000 slots.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: agentd-worker
spec:
  scaleTargetRef: {name: agentd-worker}
  minReplicaCount: 1 # workers also fire the timers
  maxReplicaCount: 10
  triggers:
    - type: redis-streams
      authenticationRef: {name: agentd-redis}
      metadata:
        address: redis.default.svc:6379 # with the namespace that you deploy to
        stream: agentd:ready
        streamLength: "700"
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: agentd-redis
spec:
  secretTargetRef:
    - {parameter: password, name: agentd, key: password}
