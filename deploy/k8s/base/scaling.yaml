# Generated from deploy/helm/anomalyd/templates/scaling.yaml by `make manifests`. Do not edit.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: anomalyd
  labels:
    app.kubernetes.io/name: anomalyd
spec:
  maxUnavailable: 1
  # A Redis outage makes every pod unready, and must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: anomalyd}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: anomalyd
  labels:
    app.kubernetes.io/name: anomalyd
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: anomalyd}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 80}
  behavior:
    # Connections reach a new pod within --max-connection-age, so wait that long before adding more.
    scaleUp:
      policies:
        - {type: Percent, value: 100, periodSeconds: 300}
