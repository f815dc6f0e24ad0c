{{- if .Values.prometheusRule.enabled }}
{{- /* The ServiceMonitor names the scrape job after the release. */}}
{{- $job := printf "job=%q" (include "anomalyd.name" .) }}
{{- $groups := (.Files.Get "files/health.rules.yaml" | replace "job=\"anomalyd\"" $job | fromYaml).groups }}
{{- if .Values.prometheusRule.recordingRules }}
{{- $groups = concat $groups (.Files.Get "files/recording.rules.yaml" | fromYaml).groups }}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "anomalyd.metadata" (list . "" .Values.prometheusRule.labels) }}
spec:
  groups: {{- toYaml $groups | nindent 4 }}
{{- end }}
