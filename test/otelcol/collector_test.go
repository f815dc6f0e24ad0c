//go:build otelcol

// Package otelcol sends host metrics from a real OpenTelemetry Collector. `make test-otelcol` builds one and runs this.
package otelcol

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/anomalyd/anomalyd/internal/testenv"
)

// The exporters keep their defaults: gzip, a queue and retries.
const config = `
receivers:
  host_metrics:
    collection_interval: 250ms
    scrapers: {cpu: {}, disk: {}, load: {}, memory: {}, network: {}, paging: {}, processes: {}}
exporters:
  otlp_grpc: {endpoint: %q, tls: {insecure: true}}
  otlp_http: {endpoint: %q}
  otlp_http/json: {endpoint: %q, encoding: json}
service:
  telemetry: {metrics: {level: none}}
  pipelines:
    metrics: {receivers: [host_metrics], exporters: [otlp_grpc, otlp_http, otlp_http/json]}
`

func TestHostMetrics(t *testing.T) {
	server, redis := testenv.StartPrometheus(t, testenv.FindFreeAddress(t), ""), testenv.StartRedis(t)
	pods := []*testenv.Pod{testenv.StartPod(t, "--redis-url", redis.URL, "--write-back-url", server.URL), testenv.StartPod(t), testenv.StartPod(t)}
	collector := testenv.Start(t, filepath.Join(testenv.GetRoot(), ".tools", "otelcol", "otelcol"),
		"--config", testenv.WriteFile(t, "otelcol.yaml", fmt.Sprintf(config, pods[0].GRPCAddress, pods[1].URL, pods[2].URL)))
	await := func(pod *testenv.Pod, least float64, name string, labels ...string) {
		testenv.WaitUntil(t, name, func() error {
			if sum := pod.SumMetric(name, labels...); sum < least {
				return fmt.Errorf("%v is at %v", labels, sum)
			}
			return nil
		})
	}
	for _, pod := range pods {
		await(pod, 1000, "anomalyd_points_total", "scored")
		if lost := pod.SumMetric("anomalyd_points_not_taken_total") + pod.SumMetric("anomalyd_ingest_requests_total", "rejected"); lost > 0 {
			t.Errorf("%s: %v points or requests were not taken", pod.URL, lost)
		}
		t.Logf("%v series, %v alerts", pod.SumMetric("anomalyd_series_created_total"), pod.SumMetric("anomalyd_alerts_opened_total"))
	}
	// A CPU spends at most a second a second in any state, so this band is on the rate.
	server.WaitForResult(`anomalyd_expected{anomalyd_metric="system.cpu.time", state="user", instance="127.0.0.1"} < 2`)

	redis.Kill()
	await(pods[0], 1, "anomalyd_ingest_requests_total", "failed")
	redis.Restart()
	await(pods[0], pods[0].SumMetric("anomalyd_ingest_requests_total", "accepted")+1, "anomalyd_ingest_requests_total", "accepted")
	if output := collector.Output(); !strings.Contains(output, "Will retry") || strings.Contains(output, "Dropping data") {
		t.Error("the Collector should retry while the store is away, and drop nothing")
	}
}
