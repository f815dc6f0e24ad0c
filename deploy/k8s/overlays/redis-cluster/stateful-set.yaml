# Generated from deploy/helm/anomalyd/templates/redis-stateful-set.yaml by `make manifests`. Do not edit.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: anomalyd-redis
  labels:
    app.kubernetes.io/name: anomalyd-redis
spec:
  replicas: 6 # twice the SHARDS of node.sh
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
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: anomalyd-redis}
      containers:
        - name: redis
          image: docker.io/library/redis:7.2-bookworm
          command: [bash, /script/node.sh, run, /etc/redis/redis.conf]
          workingDir: /data
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - {name: PEER_DOMAIN, value: anomalyd-redis-pods}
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
            initialDelaySeconds: 30 # a master that crashed waits for its replica to take over
          readinessProbe:
            exec:
              command: [bash, /script/node.sh, ready]
            periodSeconds: 3
            timeoutSeconds: 3
          lifecycle:
            preStop:
              exec:
                command: [bash, /script/node.sh, hand-over]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: script, mountPath: /script, readOnly: true}
            - {name: config, mountPath: /etc/redis, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: script
          configMap: {name: anomalyd-redis-script}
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
