apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - services.yaml
  - scaling.yaml
  - network-policy.yaml
# The name gets a hash of the content, so a change rolls the pods, and a bad one stops the rollout.
configMapGenerator:
  - name: anomalyd
    files: [anomalyd.yaml]
