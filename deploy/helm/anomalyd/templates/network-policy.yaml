{{- if .Values.networkPolicy.enabled -}}
# Callers are in this namespace, or in one labelled anomalyd-client=true.
# Egress is left open: Redis, Alertmanager and Prometheus can be anywhere.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "anomalyd.metadata" (list . "") }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: {{ include "anomalyd.name" . }}}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
        - namespaceSelector:
            matchLabels: {anomalyd-client: "true"}
        {{- with .Values.networkPolicy.extraPeers }}{{ toYaml . | nindent 8 }}{{ end }}
      ports:
        - port: grpc
        - port: http
{{- end }}
