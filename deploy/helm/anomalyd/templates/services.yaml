{{- $name := include "anomalyd.name" . -}}
apiVersion: v1
kind: Service
{{ include "anomalyd.metadata" (list . "") }}
spec:
  selector: {app.kubernetes.io/name: {{ $name }}}
  ports:
    - {name: grpc, port: 7460, targetPort: grpc}
    - {name: http, port: 7461, targetPort: http}
---
# One address for each pod, for gRPC clients that balance calls themselves, and for scraping.
apiVersion: v1
kind: Service
{{ include "anomalyd.metadata" (list . "-pods" (dict "app.kubernetes.io/component" "pods")) }}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: {{ $name }}}
  ports:
    - {name: grpc, port: 7460, targetPort: grpc}
    - {name: http, port: 7461, targetPort: http}
