{{- if include "anomalyd.isRedisBundled" . }}
{{- $name := print (include "anomalyd.name" .) "-redis" }}
{{- $redis := .Values.redis }}
{{- $isCluster := eq $redis.mode "cluster" }}
{{- with lookup "apps/v1" "StatefulSet" .Release.Namespace $name }}
{{- if ne $isCluster (contains "/script/node.sh" (toJson .spec.template)) }}
{{- fail "redis.mode cannot change between bundled and cluster, whose volumes are incompatible: install a second release, and move the state with `anomalyd state export` and `import`" }}
{{- end }}
{{- end -}}
apiVersion: apps/v1
kind: StatefulSet
{{ include "anomalyd.metadata" (list . "-redis") }}
spec:
  {{- if $isCluster }}
  replicas: 6 # twice the SHARDS of node.sh
  {{- end }}
  serviceName: {{ $name }}-pods
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: {{ $name }}}
      annotations: # Helm only
        checksum/config: {{ print (include "anomalyd.redisConfig" .) (ternary (.Files.Get "files/node.sh") "" $isCluster) | sha256sum | quote }} # Helm only
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Redis writes a snapshot when it is asked to stop.
      terminationGracePeriodSeconds: 120
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      securityContext: {{- toYaml $redis.podSecurityContext | nindent 8 }}
      {{- if $isCluster }}{{ include "anomalyd.topologySpread" $name | nindent 6 }}{{ end }}
      {{- include "anomalyd.scheduling" $redis }}
      containers:
        - name: redis
          image: {{ $redis.image }}
          {{- if $isCluster }}
          command: [bash, /script/node.sh, run, /etc/redis/redis.conf]
          {{- else }}
          command: [redis-server, /etc/redis/redis.conf, --requirepass, $(REDISCLI_AUTH)]
          {{- end }}
          workingDir: /data
          env:
            {{- if $isCluster }}
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - {name: PEER_DOMAIN, value: {{ $name }}-pods}
            {{- end }}
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: {{ include "anomalyd.redisSecret" . }}, key: password}
          ports:
            - {name: redis, containerPort: 6379}
          resources: {{- toYaml $redis.resources | nindent 12 }}
          livenessProbe:
            tcpSocket: {port: redis}
            {{- if $isCluster }}
            initialDelaySeconds: 30 # a master that crashed waits for its replica to take over
            {{- end }}
          readinessProbe:
            exec:
              command: {{ ternary "[bash, /script/node.sh, ready]" "[sh, -c, redis-cli ping | grep -q PONG]" $isCluster }}
            periodSeconds: 3
            timeoutSeconds: 3
          {{- if $isCluster }}
          lifecycle:
            preStop:
              exec:
                command: [bash, /script/node.sh, hand-over]
          {{- end }}
          {{- include "anomalyd.containerSecurityContext" . | nindent 10 }}
          volumeMounts:
            {{- if $isCluster }}
            - {name: script, mountPath: /script, readOnly: true}
            {{- end }}
            - {name: config, mountPath: /etc/redis, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        {{- if $isCluster }}
        - name: script
          configMap: {name: {{ $name }}-script}
        {{- end }}
        - name: config
          configMap: {name: {{ $name }}}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $redis.storageClassName }}
        storageClassName: {{ . | quote }}
        {{- end }}
        # The last snapshot, and the next while it is written.
        resources:
          requests: {storage: {{ $redis.storage }}}
{{- end }}
