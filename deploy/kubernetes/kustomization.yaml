# kubectl create secret generic agentd --from-literal=password="$(openssl rand -hex 24)" \
#     --from-literal=api-key="$ANTHROPIC_API_KEY"
# kubectl create secret generic agentd-env --from-env-file=.env    # if you have settings or tokens
# kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - redis.yaml
  - workspace.yaml
  - worker.yaml
  - watcher.yaml
  - ui.yaml
  - network-policy.yaml
  - autoscaler.yaml
images:
  - name: agentd
    newName: agentd # the name under which you pushed deploy/Dockerfile's image
    newTag: 0.2.0
