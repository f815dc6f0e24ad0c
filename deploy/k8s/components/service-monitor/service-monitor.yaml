# Generated from deploy/helm/anomalyd/templates/service-monitor.yaml by `make manifests`. Do not edit.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: anomalyd
  labels:
    app.kubernetes.io/name: anomalyd
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: anomalyd, app.kubernetes.io/component: pods}
  jobLabel: app.kubernetes.io/name
  endpoints:
    - port: http
      authorization:
        credentials: {name: anomalyd-tokens, key: read}
