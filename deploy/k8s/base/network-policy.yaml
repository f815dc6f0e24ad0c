# Generated from deploy/helm/anomalyd/templates/network-policy.yaml by `make manifests`. Do not edit.
# Callers are in this namespace, or in one labelled anomalyd-client=true.
# Egress is left open: Redis, Alertmanager and Prometheus can be anywhere.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: anomalyd
  labels:
    app.kubernetes.io/name: anomalyd
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: anomalyd}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
        - namespaceSelector:
            matchLabels: {anomalyd-client: "true"}
      ports:
        - port: grpc
        - port: http
