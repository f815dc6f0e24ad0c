# Generated from deploy/helm/anomalyd/templates/redis-stateful-set.yaml by `make manifests`. Do not edit.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: anomalyd-redis
  labels:
    app.kubernetes.io/name: anomalyd-redis
spec:
  serviceName: anomalyd-redis-pods
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: anomalyd-redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: anomalyd-redis}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Redis writes a snapshot when it is asked to stop.
      terminationGracePeriodSeconds: 120
      securityContext:
        fsGroup: 999
        runAsGroup: 999
        runAsNonRoot: true
        runAsUser: 999
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: redis
          image: docker.io/library/redis:7.2-bookworm
          command: [redis-server, /etc/redis/redis.conf, --requirepass, $(REDISCLI_AUTH)]
          workingDir: /data
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: anomalyd-redis, key: password}
          ports:
            - {name: redis, containerPort: 6379}
          resources:
            limits:
              memory: 2304Mi
            requests:
              cpu: 500m
              memory: 1280Mi
          livenessProbe:
            tcpSocket: {port: redis}
          readinessProbe:
            exec:
              command: [sh, -c, redis-cli ping | grep -q PONG]
            periodSeconds: 3
            timeoutSeconds: 3
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/redis, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: config
          configMap: {name: anomalyd-redis}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        # The last snapshot, and the next while it is written.
        resources:
          requests: {storage: 3Gi}
