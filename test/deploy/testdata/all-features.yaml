# Chart values that enable every optional feature.
config:
  prometheus-url: http://localhost:9090
  alertmanager-url: [http://localhost:9093]
  max-series: 5000000
presets: [http]
queries:
  - {name: checkout_rate, expr: "sum by (shop) (rate(orders_total[5m]))", resource-labels: [shop]}
rules:
  - match: {metric: checkout_rate}
    notify: true
    hard-limit: {above: 20000000}
    alert-annotations: {summary: "{{ $labels.shop }} is at {{ $value | humanize }}"}
maintenance:
  - {start: 2027-12-24, end: 2027-12-26}
teams:
  shop:
    scope: {resource: "shop-*"}
    rules: [{sensitivity: 2}]
    maintenance: [{cron: "0 2 * * SUN", duration: 2h}]
teamConfigMaps: [team-db]
tokens: {existingSecret: own-tokens}
tls: {existingSecret: own-tls, verifyClients: true}
secretMounts: [prometheus.credentials]
extraEnv: [{name: ANOMALYD_STATE_TTL, value: 14d}]
imagePullSecrets: [{name: registry}]
redis:
  mode: sentinel
  existingSecret: own-redis
  sentinel: {addresses: ["localhost:26379", "localhost:26380"], auth: true}
  tls: {existingSecret: own-redis-tls, clientCertificate: true}
autoscaling: {enabled: false}
replicaCount: 1
podDisruptionBudget: {maxUnavailable: 50%}
networkPolicy:
  extraPeers: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
podLabels: {tier: monitoring}
podAnnotations: {owner: platform}
nodeSelector: {pool: system}
tolerations: [{key: system, operator: Exists}]
serviceMonitor:
  enabled: true
  labels: {release: prometheus}
  interval: 30s
  tlsConfig: {serverName: anomalyd}
prometheusRule: {enabled: true, recordingRules: true}
grafanaDashboard: {enabled: true, annotations: {grafana_folder: monitoring}}
