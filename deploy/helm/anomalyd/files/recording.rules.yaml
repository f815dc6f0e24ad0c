# What anomalyd writes back, under the names that Grafana's PromQL anomaly detection uses.
groups:
  - name: anomalyd-bands
    rules:
      - record: anomaly:level
        expr: label_replace(anomalyd_observed, "anomaly_name", "$1", "anomalyd_metric", "(.*)")
        labels: {anomaly_strategy: anomalyd}
      - record: anomaly:lower_band
        expr: label_replace(anomalyd_lower, "anomaly_name", "$1", "anomalyd_metric", "(.*)")
        labels: {anomaly_strategy: anomalyd}
      - record: anomaly:upper_band
        expr: label_replace(anomalyd_upper, "anomaly_name", "$1", "anomalyd_metric", "(.*)")
        labels: {anomaly_strategy: anomalyd}
