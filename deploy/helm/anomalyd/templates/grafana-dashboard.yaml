{{- if .Values.grafanaDashboard.enabled -}}
apiVersion: v1
kind: ConfigMap
{{ include "anomalyd.metadata" (list . "-dashboard" .Values.grafanaDashboard.labels) }}
  {{- with .Values.grafanaDashboard.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  anomalyd.json: | {{- .Files.Get "files/anomalyd.json" | trim | nindent 4 }}
{{- end }}
