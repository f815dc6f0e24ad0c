apiVersion: v2
name: anomalyd
description: Anomaly detection for Prometheus and OpenTelemetry metrics
type: application
version: 0.2.0
appVersion: 0.2.0
# The preStop sleep action is enabled by default from 1.30.
kubeVersion: ">=1.30.0-0"
keywords: [monitoring, anomaly-detection, prometheus, opentelemetry]
