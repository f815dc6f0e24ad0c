# anomalyd alone. The Secret anomalyd-redis gives the URL of your Redis.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: anomalyd
resources: [../../base]
