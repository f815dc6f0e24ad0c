# What the overlays redis and redis-cluster share.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - ../../../redis
  - stateful-set.yaml
  - network.yaml
patches:
  - path: deployment.yaml
