# Lets the overlays in ../k8s use redis.conf: kustomize reads no file outside a kustomization's folder.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: anomalyd-redis
    files: [redis.conf]
