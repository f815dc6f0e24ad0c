# Alerts on the health of anomalyd itself. AnomalydDown expects the scrape job to be named anomalyd.
groups:
  - name: anomalyd-health
    rules:
      - alert: AnomalydDown
        expr: absent(up{job="anomalyd"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No anomalyd pod can be scraped, so no point is evaluated."
      - alert: AnomalydNoPoints
        expr: |
          sum by (job) (rate(anomalyd_points_total{status=~"learning|scored"}[10m])) == 0
          and max by (job) (anomalyd_series) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "anomalyd has series but takes no new points. Check the senders' logs."
      - alert: AnomalydStoreFailing
        expr: sum by (job) (rate(anomalyd_store_failures_total[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Calls to the store keep failing, and senders are told to retry. The pods' logs have the cause."
      - alert: AnomalydShardDown
        expr: max by (job) (anomalyd_store_shards_down) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} Redis masters accept no writes, so batches with their series fail. The pods' logs name them."
      - alert: AnomalydRedisEvicting
        expr: max by (job, server) (increase(anomalyd_redis_evicted_keys_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Redis {{ $labels.server }} is at maxmemory and evicts keys: dead series first, then live ones. Add memory, or lower --state-ttl."
      - alert: AnomalydStoreSlow
        expr: histogram_quantile(0.99, sum by (job, le) (rate(anomalyd_store_duration_seconds_bucket[5m]))) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "One call to the store in a hundred takes over half a second. Check Redis's CPU and network."
      - alert: AnomalydOverloaded
        expr: sum by (job, limit) (rate(anomalyd_overload_refusals_total[2m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Requests are turned away at the {{ $labels.limit }} limit. Add pods or memory."
      - alert: AnomalydRequestsRejected
        expr: sum by (job, protocol) (rate(anomalyd_ingest_requests_total{result="rejected"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Whole {{ $labels.protocol }} requests are rejected, and their points lost. The sender's log has the cause."
      - alert: AnomalydSeriesRefused
        expr: sum by (job, reason) (rate(anomalyd_points_not_taken_total{status="refused"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Series go unwatched: {{ $labels.reason }}."
      - alert: AnomalydPointsInvalid
        expr: |
          sum by (job) (rate(anomalyd_points_total{status="invalid"}[5m]))
          > 0.01 * sum by (job) (rate(anomalyd_points_total[5m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of points are invalid. anomalyd_points_not_taken_total has the reasons."
      - alert: AnomalydAlertsNotChecked
        expr: time() - max by (job) (anomalyd_alerts_last_check_timestamp_seconds) > 120
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No pod checks or delivers alerts."
      - alert: AnomalydAlertsUndelivered
        expr: |
          max by (job) (anomalyd_alerts_undelivered) > 0
          and sum by (job) (rate(anomalyd_alertmanager_failures_total[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Alerts are waiting, and requests to Alertmanager fail."
      - alert: AnomalydQueryFailing
        expr: max by (job, query) (anomalyd_query_failing) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The query {{ $labels.query }} fails, so its series are not evaluated. GET /v1/queries has the error."
      - alert: AnomalydWriteBackLosing
        expr: |
          sum by (job, destination) (rate(anomalyd_write_back_points_total{result!="sent"}[5m]))
          > 0.01 * sum by (job, destination) (rate(anomalyd_write_back_points_total[5m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of the bands do not reach {{ $labels.destination }}."
      - alert: AnomalydReloadFailed
        expr: anomalyd_config_last_reload_successful == 0 or anomalyd_credentials_last_reload_successful == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has a bad configuration or credentials file, and would not start again with it."
      - alert: AnomalydFault
        expr: increase(anomalyd_panics_total[15m]) > 0 or increase(anomalyd_corrupt_records_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} met a panic or a damaged record."
