{{- /* The checks that involve several values. values.schema.json has the others. */ -}}
{{- $redis := .Values.redis }}
{{- $messageByFailure := list
  (list (and (eq $redis.mode "external") (not $redis.existingSecret)) "redis.mode external needs redis.existingSecret, a Secret with the key url")
  (list (and (eq $redis.mode "external") $redis.tls.enabled) "redis.tls.enabled is for redis.mode sentinel: begin the external URL with rediss:// instead")
  (list (and (eq $redis.mode "sentinel") (not $redis.sentinel.addresses)) "redis.mode sentinel needs redis.sentinel.addresses")
  (list (and (ne $redis.mode "sentinel") $redis.sentinel.addresses) "redis.sentinel.addresses needs redis.mode sentinel")
  (list (and $redis.sentinel.auth (not $redis.existingSecret)) "redis.sentinel.auth needs redis.existingSecret, with the keys password and sentinel-password")
  (list (and (include "anomalyd.isRedisBundled" .) (or $redis.tls.enabled $redis.tls.existingSecret)) "redis.tls needs redis.mode external or sentinel")
  (list (and $redis.tls.clientCertificate (not $redis.tls.existingSecret)) "redis.tls.clientCertificate needs redis.tls.existingSecret")
  (list (and .Values.tls.verifyClients (not .Values.tls.existingSecret)) "tls.verifyClients needs tls.existingSecret")
  (list (and .Values.tls.verifyClients .Values.serviceMonitor.enabled (not .Values.serviceMonitor.tlsConfig)) "tls.verifyClients needs a client certificate in serviceMonitor.tlsConfig")
  (list (gt (int .Values.autoscaling.minReplicas) (int .Values.autoscaling.maxReplicas)) "autoscaling.minReplicas is above autoscaling.maxReplicas")
  (list (and (or .Values.presets .Values.queries) (not (index .Values.config "prometheus-url")) (not (contains "ANOMALYD_PROMETHEUS_URL" (toYaml .Values.extraEnv)))) "presets and queries need config.prometheus-url")
}}
{{- range $messageByFailure }}{{ if first . }}{{ fail (last .) }}{{ end }}{{ end }}
