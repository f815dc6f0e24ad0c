# anomalyd with one Redis.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: anomalyd
resources: [../../base]
components: [../../components/bundled-redis]
