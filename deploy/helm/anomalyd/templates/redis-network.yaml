{{- if include "anomalyd.isRedisBundled" . }}
{{- $name := include "anomalyd.name" . -}}
apiVersion: v1
kind: Service
{{ include "anomalyd.metadata" (list . "-redis") }}
spec:
  selector: {app.kubernetes.io/name: {{ $name }}-redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
---
# A cluster's nodes must find each other before any of them is ready.
apiVersion: v1
kind: Service
{{ include "anomalyd.metadata" (list . "-redis-pods") }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: {{ $name }}-redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "anomalyd.metadata" (list . "-redis") }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}-redis}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: {{ $name }}}
      ports:
        - port: redis
    # Replication, and the cluster bus, which takes no password.
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: {{ $name }}-redis}
{{- end }}
{{- end }}
