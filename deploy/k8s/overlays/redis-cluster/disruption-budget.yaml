# Generated from deploy/helm/anomalyd/templates/redis-disruption-budget.yaml by `make manifests`. Do not edit.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: anomalyd-redis
  labels:
    app.kubernetes.io/name: anomalyd-redis
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: anomalyd-redis}
