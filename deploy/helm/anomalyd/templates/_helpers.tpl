{{/* scripts/manifests omits each line that ends in "# Helm only" from deploy/k8s. */}}

{{/* The name prefixes every object and selects the pods. 40 characters leave room for a StatefulSet's suffixes. */}}
{{- define "anomalyd.name" -}}
{{- $default := ternary .Release.Name (printf "%s-anomalyd" .Release.Name) (contains "anomalyd" .Release.Name) -}}
{{- .Values.fullnameOverride | default $default | replace "." "-" | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{/* Takes the root context, a name suffix, and optionally more labels. */}}
{{- define "anomalyd.metadata" -}}
{{- $root := index . 0 }}
{{- $suffix := index . 1 }}
{{- $name := include "anomalyd.name" $root -}}
metadata:
  name: {{ $name }}{{ $suffix }}
  namespace: {{ $root.Release.Namespace | quote }} # Helm only
  labels:
    app.kubernetes.io/name: {{ $name }}{{ if hasPrefix "-redis" $suffix }}-redis{{ end }}
    app.kubernetes.io/instance: {{ $root.Release.Name | quote }} # Helm only
    app.kubernetes.io/managed-by: {{ $root.Release.Service }} # Helm only
    helm.sh/chart: {{ printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_" }} # Helm only
    {{- range $labels := slice . 2 }}
    {{- with $labels }}{{ toYaml . | nindent 4 }}{{ end }}
    {{- end }}
{{- end }}

{{- define "anomalyd.tokensSecret" -}}
{{ .Values.tokens.existingSecret | default (printf "%s-tokens" (include "anomalyd.name" .)) }}
{{- end }}

{{- define "anomalyd.redisSecret" -}}
{{ .Values.redis.existingSecret | default (printf "%s-redis" (include "anomalyd.name" .)) }}
{{- end }}

{{- define "anomalyd.isRedisBundled" -}}
{{ if has .Values.redis.mode (list "bundled" "cluster") }}true{{ end }}
{{- end }}

{{- define "anomalyd.config" -}}
{{- $config := deepCopy .Values.config }}
{{- range $key, $value := pick .Values "presets" "queries" "rules" "maintenance" }}
{{- if $value }}{{ $_ := set $config $key $value }}{{ end }}
{{- end }}
{{- toYaml $config }}
{{- end }}

{{- define "anomalyd.redisConfig" -}}
{{ regexReplaceAll "(?m)^maxmemory .*$" (.Files.Get "files/redis.conf") (print "maxmemory " .Values.redis.maxmemory) }}
{{- end }}

{{/* Takes .Values or .Values.redis. */}}
{{- define "anomalyd.scheduling" -}}
{{- range $key, $value := pick . "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}{{ dict $key $value | toYaml | nindent 6 }}{{ end }}
{{- end }}
{{- end }}

{{/* Takes a pod's name label. */}}
{{- define "anomalyd.topologySpread" -}}
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {app.kubernetes.io/name: {{ . }}}
{{- end }}

{{- define "anomalyd.containerSecurityContext" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Kubernetes expands $(NAME) only from the variables that precede it. */}}
{{- define "anomalyd.redisEnv" -}}
{{- $redis := .Values.redis }}
{{- $secret := include "anomalyd.redisSecret" . }}
{{- $credentials := "" }}
{{- if or (include "anomalyd.isRedisBundled" .) (and (eq $redis.mode "sentinel") $redis.existingSecret) }}
{{- $credentials = ":$(REDIS_PASSWORD)@" }}
- name: REDIS_PASSWORD
  valueFrom:
    secretKeyRef: {name: {{ $secret }}, key: password}
{{- end }}
{{- if eq $redis.mode "external" }}
- name: ANOMALYD_REDIS_URL
  valueFrom:
    secretKeyRef: {name: {{ $secret }}, key: url}
{{- else if eq $redis.mode "sentinel" }}
{{- $url := printf "%s://%s%s?master_name=%s" (ternary "rediss" "redis" (or $redis.tls.enabled (not (empty $redis.tls.existingSecret)))) $credentials (first $redis.sentinel.addresses) (urlquery $redis.sentinel.masterName) }}
{{- range rest $redis.sentinel.addresses }}{{ $url = printf "%s&addr=%s" $url (urlquery .) }}{{ end }}
{{- if $redis.sentinel.auth }}
{{- $url = print $url "&sentinel_password=$(SENTINEL_PASSWORD)" }}
- name: SENTINEL_PASSWORD
  valueFrom:
    secretKeyRef: {name: {{ $secret }}, key: sentinel-password}
{{- end }}
- name: ANOMALYD_REDIS_URL
  value: {{ $url | quote }}
{{- else }}
- name: ANOMALYD_REDIS_URL
  value: redis://{{ $credentials }}{{ include "anomalyd.name" . }}-redis:6379
{{- end }}
{{- if $redis.tls.existingSecret }}
- {name: ANOMALYD_REDIS_TLS_CA_FILE, value: /etc/anomalyd/redis-tls/ca.crt}
{{- end }}
{{- if $redis.tls.clientCertificate }}
- {name: ANOMALYD_REDIS_TLS_CERT_FILE, value: /etc/anomalyd/redis-tls/tls.crt}
- {name: ANOMALYD_REDIS_TLS_KEY_FILE, value: /etc/anomalyd/redis-tls/tls.key}
{{- end }}
{{- end }}
