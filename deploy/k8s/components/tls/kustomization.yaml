# TLS on both ports, from the kubernetes.io/tls Secret anomalyd-tls. A renewed certificate needs no restart.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: deployment.yaml
