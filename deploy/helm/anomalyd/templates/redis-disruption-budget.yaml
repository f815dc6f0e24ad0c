{{- if and (eq .Values.redis.mode "cluster") .Values.podDisruptionBudget.enabled -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "anomalyd.metadata" (list . "-redis") }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: {{ include "anomalyd.name" . }}-redis}
{{- end }}
