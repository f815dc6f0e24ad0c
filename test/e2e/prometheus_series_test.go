package e2e

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/value"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

func postWriteRequest(t *testing.T, request testenv.WriteRequest, url string) {
	t.Helper()
	if reply := request.Post(t, url, 1); reply.Status >= 300 {
		t.Fatalf("%d: %s", reply.Status, reply.Body)
	}
}

func TestPrometheusGetsSelectedOutputsUntilAStaleMarker(t *testing.T) {
	t.Parallel()
	server := testenv.StartPrometheus(t, testenv.FindFreeAddress(t), "")
	pod := testenv.StartPod(t, "--config", testenv.WriteFile(t, "anomalyd.yaml", fmt.Sprintf(`
prometheus-url: %s
write-back-url: %[1]s
queries:
  - {name: orders, expr: 'label_replace(vector(1), "shop", "a", "", "")', resource-labels: [shop], backfill: 0}
rules:
  - {match: {metric: sent}, write-back: [observed]}`, server.URL)))
	server.WaitForResult(`anomalyd_observed{anomalyd_metric="orders", shop="a", instance=""}`)

	// The metadata labels make it a counter, and are no part of its identity.
	startMs := time.Now().Add(-time.Minute).UnixMilli()
	var samples, marker testenv.WriteRequest
	samples.AddSample(startMs, 100, "__name__", "sent", "__type__", "counter", "instance", "a")
	samples.AddSample(startMs+10_000, 150, "__name__", "sent", "__type__", "counter", "__unit__", "bytes", "instance", "a")
	postWriteRequest(t, samples, pod.URL)
	if result := server.WaitForResult(`{anomalyd_metric="sent"} == 5`); result[0].Metric.String() != `anomalyd_observed{anomalyd_metric="sent", instance="a"}` {
		t.Errorf("got %v", result)
	}
	server.WaitForResult(`absent(anomalyd_alert{anomalyd_metric="sent"})`)

	marker.AddSample(startMs+20_000, math.Float64frombits(value.StaleNaN), "__name__", "sent", "__type__", "counter", "instance", "a")
	postWriteRequest(t, marker, pod.URL)
	server.WaitForResult(`absent({anomalyd_metric="sent"})`)
}

func TestDropLabelsOfConcurrentPodsIsReported(t *testing.T) {
	t.Parallel()
	const metric, roundCount = "anomalyd_drop_labels_skipped_points_total", 10
	pod := testenv.StartPod(t, "--config", testenv.WriteFile(t, "anomalyd.yaml", "rules: [{drop-labels: [pod, replica]}]"))
	startMs := time.Now().Add(-roundCount * time.Second).UnixMilli()
	sendRounds := func(name string, sources ...string) {
		for round := range int64(roundCount) {
			var request testenv.WriteRequest
			for i, source := range sources {
				request.AddSample(startMs+1000*round+int64(i), 1, append([]string{"__name__", name}, strings.Fields(source)...)...)
			}
			postWriteRequest(t, request, pod.URL)
		}
	}
	sendRounds("ha_pair", "pod a prometheus_replica 0", "pod a prometheus_replica 1")
	sendRounds("dropped_replica_label", "pod a replica 0", "pod a replica 1")
	if skipped, reported := pod.SumMetric("anomalyd_points_total", "skipped"), pod.SumMetric(metric); skipped == 0 || reported != 0 {
		t.Errorf("of %v skipped points of HA pairs, %v are reported", skipped, reported)
	}
	sendRounds("two_pods", "pod a", "pod b")
	sendRounds("two_pods_of_one_replica", "pod a prometheus_replica 0", "pod b prometheus_replica 0")
	// With a replica label, the first skipped point cannot yet be distinguished from an HA pair's.
	if reported := pod.SumMetric(metric); reported != 2*roundCount-1 {
		t.Errorf("%v points are reported, expected %d", reported, 2*roundCount-1)
	}
	client := pb.NewAnomalyServiceClient(pod.Dial())
	testenv.WaitUntil(t, "the warning in the API and the log", func() error {
		overview, err := client.GetOverview(t.Context(), &pb.GetOverviewRequest{})
		if warnings := fmt.Sprint(overview.GetWarnings()); !strings.Contains(warnings, "two_pods") || !strings.Contains(pod.Output(), "inherit-model") {
			return errors.Join(err, fmt.Errorf("got %s", warnings))
		}
		return nil
	})
}
