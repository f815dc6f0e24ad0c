apiVersion: v1
kind: ConfigMap
{{ include "anomalyd.metadata" (list . "") }}
data:
  anomalyd.yaml: | {{- include "anomalyd.config" . | nindent 4 }}
{{- with .Values.teams }}
---
apiVersion: v1
kind: ConfigMap
{{ include "anomalyd.metadata" (list $ "-teams") }}
data:
  {{- range $team, $content := . }}
  {{ $team }}.yaml: | {{- toYaml $content | nindent 4 }}
  {{- end }}
{{- end }}
