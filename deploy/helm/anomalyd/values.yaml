# docs/kubernetes.md is the guide to these values.

image:
  repository: anomalyd # build it with `make image`, and push it to your registry
  tag: "" # the chart's appVersion by default
  pullPolicy: "" # Kubernetes' default
imagePullSecrets: [] # [{name: registry}]
fullnameOverride: ""

# Flags of `anomalyd serve`, such as prometheus-url, alertmanager-url and external-url.
# They go into a ConfigMap: put credentials in `secretMounts` or `extraEnv` instead.
config:
  log-format: json
# These four are the configuration file's keys of the same names. A change rolls the pods.
presets: [] # [http, node, kubernetes]
queries: []
rules: []
maintenance: []
# Team files by team name: {shop: {scope: {resource: "shop-*"}, rules: [...]}}. A change needs no restart.
teams: {}
# Names of ConfigMaps that teams manage themselves. Each key that ends in .yaml is a team file.
teamConfigMaps: []

tokens:
  # A Secret with the keys write, read and admin. By default the chart generates one.
  existingSecret: ""
tls:
  # A kubernetes.io/tls Secret, which enables TLS on both ports.
  existingSecret: ""
  # Require client certificates that the Secret's ca.crt has signed.
  verifyClients: false
# Names of Secrets to mount at /etc/anomalyd/secrets/NAME/, for flags that take a file.
secretMounts: []
extraEnv: []

redis:
  # bundled: one server. cluster: a bundled Redis Cluster of 3 masters and 3 replicas.
  # external: your own server or cluster. sentinel: your own servers, behind Sentinel.
  mode: bundled
  # external: required, with the key url.
  # bundled, cluster: the key password. By default the chart generates one.
  # sentinel: the key password, if the servers need one, and sentinel-password if sentinel.auth is set.
  # A password goes into a URL, so use letters and digits only.
  existingSecret: ""
  sentinel:
    addresses: [] # [sentinel-0.redis:26379, sentinel-1.redis:26379]
    masterName: mymaster
    auth: false
  # For external and sentinel.
  tls:
    enabled: false # sentinel only: an external URL enables TLS with rediss://
    existingSecret: "" # with ca.crt, for a private CA
    clientCertificate: false # that Secret also has tls.crt and tls.key
  # The remaining keys are for bundled and cluster.
  image: docker.io/library/redis:7.2-bookworm
  # Take it from `anomalyd capacity`, and raise the memory limit and the storage with it.
  maxmemory: 1gb
  # The limit is twice maxmemory, for snapshots, plus the replication backlog.
  resources:
    requests: {cpu: 500m, memory: 1280Mi}
    limits: {memory: 2304Mi}
  # Holds the last snapshot and the next. Kubernetes refuses a change to either key after installation.
  storage: 3Gi
  storageClassName: ""
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 999
    runAsGroup: 999
    fsGroup: 999
    seccompProfile: {type: RuntimeDefault}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

autoscaling:
  enabled: true
  minReplicas: 2
  maxReplicas: 10
  targetCPUUtilization: 80 # percent of the request
replicaCount: 2 # without autoscaling
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1
networkPolicy:
  # Admits this namespace, namespaces labelled anomalyd-client=true, and extraPeers.
  enabled: true
  extraPeers: [] # [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]

# anomalyd sizes its queues from the memory limit. A CPU limit would only add latency.
resources:
  requests: {cpu: 500m, memory: 512Mi}
  limits: {memory: 1Gi}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""

# These two need the Prometheus Operator's CRDs. Set the labels that your Prometheus selects.
serviceMonitor:
  enabled: false
  labels: {}
  interval: ""
  # With TLS. The default verifies the Service's name against the TLS Secret's ca.crt.
  tlsConfig: {}
prometheusRule:
  enabled: false # alerts on anomalyd's own health
  labels: {}
  recordingRules: false # also anomaly:level, anomaly:lower_band and anomaly:upper_band
# A ConfigMap for Grafana's dashboard sidecar.
grafanaDashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
  annotations: {}
