{{- if .Values.serviceMonitor.enabled }}
{{- $name := include "anomalyd.name" . -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "anomalyd.metadata" (list . "" .Values.serviceMonitor.labels) }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}, app.kubernetes.io/component: pods}
  jobLabel: app.kubernetes.io/name
  endpoints:
    - port: http
      {{- with .Values.serviceMonitor.interval }}
      interval: {{ . }}
      {{- end }}
      {{- with .Values.tls.existingSecret }}
      scheme: https
      {{- $default := dict "serverName" (printf "%s.%s.svc" $name $.Release.Namespace) "ca" (dict "secret" (dict "name" . "key" "ca.crt")) }}
      tlsConfig: {{- $.Values.serviceMonitor.tlsConfig | default $default | toYaml | nindent 8 }}
      {{- end }}
      authorization:
        credentials: {name: {{ include "anomalyd.tokensSecret" . }}, key: read}
{{- end }}
