# Nothing reaches agentd's pods but Prometheus, from the namespace `monitoring`.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: agentd
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: agentd}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports: [{port: 8080}]
---
# Whoever can write to Redis can run commands on the workers. Add your own clients' pods here.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: agentd-redis
spec:
  podSelector:
    matchLabels: {app: agentd-redis}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/part-of: agentd}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: keda}
      ports: [{port: 6379}]
---
# An actor with `network: true` has its worker's network. So workers reach DNS, Redis and the
# internet, and no other private address. Add your own gateways and MCP servers here.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: agentd-worker
spec:
  podSelector:
    matchLabels: {app: agentd-worker}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - to:
        - podSelector:
            matchLabels: {app: agentd-redis}
      ports: [{port: 6379}]
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
