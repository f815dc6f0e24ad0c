# anomalyd with a Redis Cluster of three masters and three replicas, which forms itself.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: anomalyd
resources:
  - ../../base
  - disruption-budget.yaml
components: [../../components/bundled-redis]
configMapGenerator:
  - name: anomalyd-redis-script
    files: [node.sh]
patches:
  - path: stateful-set.yaml
