# Generated from deploy/helm/anomalyd/templates/services.yaml by `make manifests`. Do not edit.
apiVersion: v1
kind: Service
metadata:
  name: anomalyd
  labels:
    app.kubernetes.io/name: anomalyd
spec:
  selector: {app.kubernetes.io/name: anomalyd}
  ports:
    - {name: grpc, port: 7460, targetPort: grpc}
    - {name: http, port: 7461, targetPort: http}
---
# One address for each pod, for gRPC clients that balance calls themselves, and for scraping.
apiVersion: v1
kind: Service
metadata:
  name: anomalyd-pods
  labels:
    app.kubernetes.io/name: anomalyd
    app.kubernetes.io/component: pods
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: anomalyd}
  ports:
    - {name: grpc, port: 7460, targetPort: grpc}
    - {name: http, port: 7461, targetPort: http}
