{{- $name := include "anomalyd.name" . }}
{{- $hasTeams := or .Values.teams .Values.teamConfigMaps }}
{{- $scheme := ternary ", scheme: HTTPS" "" (not (empty .Values.tls.existingSecret)) -}}
apiVersion: apps/v1
kind: Deployment
{{ include "anomalyd.metadata" (list . "") }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicaCount }}
  {{- end }}
  selector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: {{ $name }}
        app.kubernetes.io/instance: {{ .Release.Name | quote }} # Helm only
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations: # Helm only
        checksum/config: {{ include "anomalyd.config" . | sha256sum | quote }} # Helm only
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      automountServiceAccountToken: false
      # Service links would set variables that begin with ANOMALYD_, as flags do.
      enableServiceLinks: false
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- include "anomalyd.topologySpread" $name | nindent 6 }}
      {{- include "anomalyd.scheduling" .Values }}
      containers:
        - name: anomalyd
          image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
          {{- with .Values.image.pullPolicy }}
          imagePullPolicy: {{ . }}
          {{- end }}
          args:
            - serve
            - --grpc-listen=:7460
            - --http-listen=:7461
            - --config=/etc/anomalyd/config/anomalyd.yaml
            - --write-token-file=/etc/anomalyd/tokens/write
            - --read-token-file=/etc/anomalyd/tokens/read
            - --admin-token-file=/etc/anomalyd/tokens/admin
            {{- if $hasTeams }}
            - --rules-directory=/etc/anomalyd/teams
            {{- end }}
          env:
            {{- if .Values.tls.existingSecret }}
            - {name: ANOMALYD_TLS_CERT, value: /etc/anomalyd/tls/tls.crt}
            - {name: ANOMALYD_TLS_KEY, value: /etc/anomalyd/tls/tls.key}
            {{- end }}
            {{- if .Values.tls.verifyClients }}
            - {name: ANOMALYD_TLS_CLIENT_CA, value: /etc/anomalyd/tls/ca.crt}
            {{- end }}
            {{- include "anomalyd.redisEnv" . | trim | nindent 12 }}
            {{- with .Values.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: grpc, containerPort: 7460}
            - {name: http, containerPort: 7461}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          # Liveness ignores Redis: a restart would not bring it back.
          livenessProbe:
            httpGet: {path: /healthz, port: http{{ $scheme }}}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # 30 s without Redis, so that a failover takes no pod out of the Service.
          readinessProbe:
            httpGet: {path: /readyz, port: http{{ $scheme }}}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 10
          lifecycle:
            # Keep serving until every node has stopped sending new connections here.
            preStop:
              sleep: {seconds: 5}
          {{- include "anomalyd.containerSecurityContext" . | nindent 10 }}
          {{- $secretByVolume := dict "tokens" (include "anomalyd.tokensSecret" .) "tls" .Values.tls.existingSecret "redis-tls" .Values.redis.tls.existingSecret }}
          volumeMounts:
            - {name: config, mountPath: /etc/anomalyd/config, readOnly: true}
            {{- range $volume, $secret := $secretByVolume }}{{ if $secret }}
            - {name: {{ $volume }}, mountPath: /etc/anomalyd/{{ $volume }}, readOnly: true}
            {{- end }}{{ end }}
            {{- range $index, $secret := .Values.secretMounts }}
            - {name: secret-{{ $index }}, mountPath: /etc/anomalyd/secrets/{{ $secret }}, readOnly: true}
            {{- end }}
            {{- if $hasTeams }}
            - {name: teams, mountPath: /etc/anomalyd/teams, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
        {{- range $index, $secret := .Values.secretMounts }}{{ $_ := set $secretByVolume (print "secret-" $index) $secret }}{{ end }}
        {{- range $volume, $secret := $secretByVolume }}{{ if $secret }}
        - name: {{ $volume }}
          secret: {secretName: {{ $secret }}, defaultMode: 0440}
        {{- end }}{{ end }}
        {{- if $hasTeams }}
        # Optional, so that one team's missing ConfigMap does not keep the pods from starting.
        - name: teams
          projected:
            sources:
              {{- range prepend .Values.teamConfigMaps (print $name "-teams") }}
              - configMap: {name: {{ . }}, optional: true}
              {{- end }}
        {{- end }}
