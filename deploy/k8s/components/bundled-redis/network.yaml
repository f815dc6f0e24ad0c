# Generated from deploy/helm/anomalyd/templates/redis-network.yaml by `make manifests`. Do not edit.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: anomalyd-redis
  labels:
    app.kubernetes.io/name: anomalyd-redis
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: anomalyd-redis}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: anomalyd}
      ports:
        - port: redis
    # Replication, and the cluster bus, which takes no password.
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: anomalyd-redis}
---
apiVersion: v1
kind: Service
metadata:
  name: anomalyd-redis
  labels:
    app.kubernetes.io/name: anomalyd-redis
spec:
  selector: {app.kubernetes.io/name: anomalyd-redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
---
# A cluster's nodes must find each other before any of them is ready.
apiVersion: v1
kind: Service
metadata:
  name: anomalyd-redis-pods
  labels:
    app.kubernetes.io/name: anomalyd-redis
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: anomalyd-redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
