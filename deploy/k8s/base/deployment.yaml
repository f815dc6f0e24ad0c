# Generated from deploy/helm/anomalyd/templates/deployment.yaml by `make manifests`. Do not edit.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: anomalyd
  labels:
    app.kubernetes.io/name: anomalyd
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: anomalyd}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: anomalyd
    spec:
      automountServiceAccountToken: false
      # Service links would set variables that begin with ANOMALYD_, as flags do.
      enableServiceLinks: false
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: anomalyd}
      containers:
        - name: anomalyd
          image: anomalyd
          args:
            - serve
            - --grpc-listen=:7460
            - --http-listen=:7461
            - --config=/etc/anomalyd/config/anomalyd.yaml
            - --write-token-file=/etc/anomalyd/tokens/write
            - --read-token-file=/etc/anomalyd/tokens/read
            - --admin-token-file=/etc/anomalyd/tokens/admin
          env:
            - name: ANOMALYD_REDIS_URL
              valueFrom:
                secretKeyRef: {name: anomalyd-redis, key: url}
          ports:
            - {name: grpc, containerPort: 7460}
            - {name: http, containerPort: 7461}
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 500m
              memory: 512Mi
          # Liveness ignores Redis: a restart would not bring it back.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # 30 s without Redis, so that a failover takes no pod out of the Service.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 10
          lifecycle:
            # Keep serving until every node has stopped sending new connections here.
            preStop:
              sleep: {seconds: 5}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/anomalyd/config, readOnly: true}
            - {name: tokens, mountPath: /etc/anomalyd/tokens, readOnly: true}
      volumes:
        - name: config
          configMap: {name: anomalyd}
        - name: tokens
          secret: {secretName: anomalyd-tokens, defaultMode: 0440}
