# promtool test rules rules_test.yaml
rule_files: [health.rules.yaml, recording.rules.yaml]
tests:
  - name: the bands keep the source's labels
    interval: 1m
    input_series:
      - {series: 'anomalyd_observed{anomalyd_metric="load", instance="a"}', values: 5}
      - {series: 'anomalyd_lower{anomalyd_metric="load", instance="a"}', values: 1}
      - {series: 'anomalyd_upper{anomalyd_metric="load", instance="a"}', values: 3}
    promql_expr_test:
      - expr: '{__name__=~"anomaly:.*"}'
        eval_time: 1m
        exp_samples:
          - {labels: 'anomaly:level{anomaly_name="load", anomaly_strategy="anomalyd", anomalyd_metric="load", instance="a"}', value: 5}
          - {labels: 'anomaly:lower_band{anomaly_name="load", anomaly_strategy="anomalyd", anomalyd_metric="load", instance="a"}', value: 1}
          - {labels: 'anomaly:upper_band{anomaly_name="load", anomaly_strategy="anomalyd", anomalyd_metric="load", instance="a"}', value: 3}

  - name: a pod that is down, a short outage and a few bad points wake no one
    interval: 1m
    input_series:
      - {series: 'up{job="anomalyd", instance="a"}', values: 1x40}
      - {series: 'up{job="anomalyd", instance="b"}', values: 0x40}
      - {series: 'anomalyd_series{job="anomalyd"}', values: 100x40}
      - {series: 'anomalyd_points_total{job="anomalyd", status="scored"}', values: 0+1000x40}
      - {series: 'anomalyd_points_total{job="anomalyd", status="invalid"}', values: 0+1x40}
      - {series: 'anomalyd_store_failures_total{job="anomalyd"}', values: 0x10 50 90x30}
      - {series: 'anomalyd_store_duration_seconds_bucket{job="anomalyd", le="0.01"}', values: 0+1000x40}
      - {series: 'anomalyd_store_duration_seconds_bucket{job="anomalyd", le="+Inf"}', values: 0+1001x40}
      - {series: 'anomalyd_overload_refusals_total{job="anomalyd"}', values: 0x10 50 90x30}
      - {series: 'anomalyd_ingest_requests_total{job="anomalyd", result="rejected"}', values: 0x10 1x30}
      - {series: 'anomalyd_alerts_last_check_timestamp_seconds{job="anomalyd", instance="a"}', values: 0+60x40}
      - {series: 'anomalyd_alerts_last_check_timestamp_seconds{job="anomalyd", instance="c"}', values: 0x40}
      - {series: 'anomalyd_alerts_undelivered{job="anomalyd"}', values: 1x40}
      - {series: 'anomalyd_alertmanager_failures_total{job="anomalyd"}', values: 7x40}
      - {series: 'anomalyd_write_back_points_total{job="anomalyd", result="sent"}', values: 0+1000x40}
      - {series: 'anomalyd_write_back_points_total{job="anomalyd", result="rejected"}', values: 0+1x40}
      - {series: 'anomalyd_config_last_reload_successful{job="anomalyd"}', values: 1x10 0 0 1x30}
      - {series: 'anomalyd_panics_total{job="anomalyd"}', values: 0x40}
      - {series: 'anomalyd_store_shards_down{job="anomalyd"}', values: 0x10 1 0x30}
      - {series: 'anomalyd_redis_evicted_keys_total{job="anomalyd", server="a"}', values: 7x40}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 40m, exp_samples: []}

  - name: each lasting fault fires its alert
    interval: 1m
    input_series:
      - {series: 'up{job="anomalyd"}', values: 0x40}
      - {series: 'anomalyd_series{job="idle"}', values: 100x40}
      - {series: 'anomalyd_points_total{job="idle", status="scored"}', values: 500x40}
      - {series: 'anomalyd_points_total{job="anomalyd", status="scored"}', values: 0+1000x40}
      - {series: 'anomalyd_points_total{job="anomalyd", status="invalid"}', values: 0+20x40}
      - {series: 'anomalyd_points_not_taken_total{job="anomalyd", status="refused"}', values: 0+1x40}
      - {series: 'anomalyd_store_failures_total{job="anomalyd"}', values: 0+5x40}
      - {series: 'anomalyd_store_duration_seconds_bucket{job="anomalyd", le="1"}', values: 0+900x40}
      - {series: 'anomalyd_store_duration_seconds_bucket{job="anomalyd", le="+Inf"}', values: 0+1000x40}
      - {series: 'anomalyd_overload_refusals_total{job="anomalyd"}', values: 0+5x40}
      - {series: 'anomalyd_ingest_requests_total{job="anomalyd", result="rejected"}', values: 0+1x40}
      - {series: 'anomalyd_alerts_last_check_timestamp_seconds{job="anomalyd"}', values: 60x40}
      - {series: 'anomalyd_alerts_undelivered{job="anomalyd"}', values: 1x40}
      - {series: 'anomalyd_alertmanager_failures_total{job="anomalyd"}', values: 0+5x40}
      - {series: 'anomalyd_write_back_points_total{job="anomalyd", result="sent"}', values: 0+1000x40}
      - {series: 'anomalyd_write_back_points_total{job="anomalyd", result="dropped"}', values: 0+20x40}
      - {series: 'anomalyd_config_last_reload_successful{job="anomalyd"}', values: 0x40}
      - {series: 'anomalyd_credentials_last_reload_successful{job="anomalyd"}', values: 0x40}
      - {series: 'anomalyd_panics_total{job="anomalyd"}', values: 0x30 1x10}
      - {series: 'anomalyd_store_shards_down{job="anomalyd"}', values: 1x40}
      - {series: 'anomalyd_redis_evicted_keys_total{job="anomalyd", server="a"}', values: 0+5x40}
      - {series: 'anomalyd_query_failing{job="anomalyd", query="q"}', values: 1x40}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="AnomalydDown"}', value: 1}
          - {labels: '{alertname="AnomalydNoPoints"}', value: 1}
          - {labels: '{alertname="AnomalydStoreFailing"}', value: 1}
          - {labels: '{alertname="AnomalydStoreSlow"}', value: 1}
          - {labels: '{alertname="AnomalydOverloaded"}', value: 1}
          - {labels: '{alertname="AnomalydRequestsRejected"}', value: 1}
          - {labels: '{alertname="AnomalydSeriesRefused"}', value: 1}
          - {labels: '{alertname="AnomalydPointsInvalid"}', value: 1}
          - {labels: '{alertname="AnomalydAlertsNotChecked"}', value: 1}
          - {labels: '{alertname="AnomalydAlertsUndelivered"}', value: 1}
          - {labels: '{alertname="AnomalydWriteBackLosing"}', value: 1}
          - {labels: '{alertname="AnomalydReloadFailed"}', value: 1}
          - {labels: '{alertname="AnomalydFault"}', value: 1}
          - {labels: '{alertname="AnomalydShardDown"}', value: 1}
          - {labels: '{alertname="AnomalydRedisEvicting"}', value: 1}
          - {labels: '{alertname="AnomalydQueryFailing"}', value: 1}
