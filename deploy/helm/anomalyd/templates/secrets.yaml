{{- /* A generated value is read back from the cluster, so that an upgrade keeps it. */ -}}
{{- $keysBySuffix := dict }}
{{- if not .Values.tokens.existingSecret }}{{ $_ := set $keysBySuffix "-tokens" (list "write" "read" "admin") }}{{ end }}
{{- if and (include "anomalyd.isRedisBundled" .) (not .Values.redis.existingSecret) }}{{ $_ := set $keysBySuffix "-redis" (list "password") }}{{ end }}
{{- range $suffix, $keys := $keysBySuffix }}
{{- $current := lookup "v1" "Secret" $.Release.Namespace (print (include "anomalyd.name" $) $suffix) }}
---
apiVersion: v1
kind: Secret
{{ include "anomalyd.metadata" (list $ $suffix) }}
  # Senders keep working after a reinstallation, or once existingSecret names this Secret.
  annotations: {helm.sh/resource-policy: keep}
data:
  {{- range $keys }}
  {{ . }}: {{ dig "data" . (randAlphaNum 48 | b64enc) $current | quote }}
  {{- end }}
{{- end }}
