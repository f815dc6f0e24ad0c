{{- if include "anomalyd.isRedisBundled" . -}}
apiVersion: v1
kind: ConfigMap
{{ include "anomalyd.metadata" (list . "-redis") }}
data:
  redis.conf: | {{- include "anomalyd.redisConfig" . | trim | nindent 4 }}
{{- end }}
{{- if eq .Values.redis.mode "cluster" }}
---
apiVersion: v1
kind: ConfigMap
{{ include "anomalyd.metadata" (list . "-redis-script") }}
data:
  node.sh: | {{- .Files.Get "files/node.sh" | trim | nindent 4 }}
{{- end }}
