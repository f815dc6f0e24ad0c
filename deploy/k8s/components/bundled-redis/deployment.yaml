apiVersion: apps/v1
kind: Deployment
metadata:
  name: anomalyd
spec:
  template:
    spec:
      containers:
        - name: anomalyd
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: anomalyd-redis, key: password}
            - name: ANOMALYD_REDIS_URL
              value: redis://:$(REDIS_PASSWORD)@anomalyd-redis:6379
              valueFrom: null
