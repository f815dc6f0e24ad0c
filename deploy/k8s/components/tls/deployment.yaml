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
            - {name: ANOMALYD_TLS_CERT, value: /etc/anomalyd/tls/tls.crt}
            - {name: ANOMALYD_TLS_KEY, value: /etc/anomalyd/tls/tls.key}
          livenessProbe:
            httpGet: {scheme: HTTPS}
          readinessProbe:
            httpGet: {scheme: HTTPS}
          volumeMounts:
            - {name: tls, mountPath: /etc/anomalyd/tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: anomalyd-tls, defaultMode: 0440}
