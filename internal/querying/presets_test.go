package querying

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	writev2 "github.com/prometheus/client_golang/exp/api/remote/genproto/v2"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/anomalyd/anomalyd/internal/config"
	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/rules"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv/kvtest"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
	"github.com/anomalyd/anomalyd/internal/testenv"
	"github.com/anomalyd/anomalyd/internal/transport/promlabels"
	"github.com/anomalyd/anomalyd/internal/transport/promquery"
)

// sampleWriter generates 30 minutes of samples, one each 30 seconds, up to end.
type sampleWriter struct {
	testenv.WriteRequest
	end time.Time
}

// addSeries takes labels as "name a=b c=d", and getValue the seconds since the first sample. NaN is no sample.
func (w *sampleWriter) addSeries(labelText string, getValue func(seconds float64) float64) *writev2.TimeSeries {
	s := w.Add(strings.Fields(strings.ReplaceAll("__name__="+labelText, "=", " "))...)
	for seconds := int64(0); seconds <= 1800; seconds += 30 {
		if value := getValue(float64(seconds)); !math.IsNaN(value) {
			s.Samples = append(s.Samples, &writev2.Sample{Timestamp: w.end.UnixMilli() + (seconds-1800)*1000, Value: value})
		}
	}
	return s
}

func (w *sampleWriter) addCounter(labelText string, rate float64) {
	w.addSeries(labelText, func(seconds float64) float64 { return 1000 + rate*seconds })
}

func (w *sampleWriter) addGauge(labelText string, value float64) {
	w.addSeries(labelText, func(float64) float64 { return value })
}

// addClassicHistogram puts every observation between upperBound/2 and upperBound, so p99 is 0.995 of it.
func (w *sampleWriter) addClassicHistogram(name, labelText string, rate, upperBound float64) {
	w.addCounter(name+"_count "+labelText, rate)
	w.addCounter(fmt.Sprintf("%s_bucket %s le=%g", name, labelText, upperBound/2), 0)
	w.addCounter(fmt.Sprintf("%s_bucket %s le=%g", name, labelText, upperBound), rate)
	w.addCounter(name+"_bucket "+labelText+" le=+Inf", rate)
}

// addNativeHistogram puts every observation between 0.5 and 1.
func (w *sampleWriter) addNativeHistogram(labelText string, rate float64) {
	s := w.addSeries(labelText, func(seconds float64) float64 { return 1000 + rate*seconds })
	for _, sample := range s.Samples {
		s.Histograms = append(s.Histograms, &writev2.Histogram{
			Timestamp: sample.Timestamp, Count: &writev2.Histogram_CountInt{CountInt: uint64(sample.Value)}, Sum: 0.75 * sample.Value,
			PositiveSpans: []*writev2.BucketSpan{{Length: 1}}, PositiveDeltas: []int64{int64(sample.Value)},
		})
	}
	s.Samples = nil
}

func (w *sampleWriter) addHTTPSamples() {
	w.addClassicHistogram("http_request_duration_seconds", "service=go job=pods instance=a code=200", 9, 1)
	w.addClassicHistogram("http_request_duration_seconds", "service=go job=pods instance=b code=503", 1, 1)
	w.addClassicHistogram("http_request_duration_seconds", "job=python status=2xx", 3, 2)
	w.addClassicHistogram("http_request_duration_seconds", "job=python status=5xx", 1, 2)
	w.addClassicHistogram("http_server_request_duration_seconds", "job=otel http_response_status_code=500", 2, 1)
	w.addClassicHistogram("http_server_duration_milliseconds", "job=otel http_status_code=500", 2, 1000) // the same requests
	w.addClassicHistogram("http_server_duration_milliseconds", "job=old-otel http_status_code=404", 5, 100)
	w.addClassicHistogram("http_server_requests_seconds", "job=spring status=200", 5, 4)
	w.addNativeHistogram("http_request_duration_seconds job=native code=200", 8)
	w.addNativeHistogram("http_request_duration_seconds job=native code=500", 2)
	w.addClassicHistogram("http_request_duration_seconds", "job=idle code=200", 0.01, 1)
	w.addClassicHistogram("http_request_duration_seconds", "job=idle code=500", 0.01, 1)
	w.addClassicHistogram("http_request_duration_seconds", "job=failing code=500", 0.1, 1)
	w.addClassicHistogram("http_request_duration_seconds", "job=unused code=200", 0, 1)
	w.addSeries("http_request_duration_seconds_count job=vanished code=200", func(seconds float64) float64 { return math.Sqrt(600 - seconds) })
	// Prometheus was down from minute 10 to minute 14.
	w.addSeries("up job=pods", func(seconds float64) float64 {
		if 600 < seconds && seconds < 840 {
			return math.NaN()
		}
		return 1
	})
}

func (w *sampleWriter) addNodeAndKubernetesSamples() {
	for labelText, rate := range map[string]float64{
		"node_cpu_seconds_total instance=n mode=idle":             0.75,
		"node_cpu_seconds_total instance=n mode=user":             0.25,
		"node_disk_io_time_seconds_total instance=n device=sda":   0.5,
		"node_disk_io_time_seconds_total instance=n device=loop0": 0.5,
		"node_network_receive_bytes_total instance=n device=eth0": 100,
		"node_network_receive_bytes_total instance=n device=lo":   100,
		"node_network_transmit_bytes_total instance=n device=en1": 200,
		"node_network_receive_errs_total instance=n device=eth0":  1,
		"node_network_transmit_errs_total instance=n device=eth0": 2,

		"kube_pod_container_status_restarts_total namespace=shop pod=p1 container=app":  0.005,
		"kube_pod_container_status_restarts_total namespace=shop pod=p2 container=app":  0.005,
		"kube_pod_container_status_restarts_total namespace=shop pod=db-0 container=db": 0,
		"container_cpu_cfs_periods_total namespace=shop pod=p1 container=app":           10,
		"container_cpu_cfs_throttled_periods_total namespace=shop pod=p1 container=app": 4,
	} {
		w.addCounter(labelText, rate)
	}
	for labelText, value := range map[string]float64{
		"node_memory_MemAvailable_bytes instance=n":                           40,
		"node_memory_MemTotal_bytes instance=n":                               100,
		"node_filesystem_avail_bytes instance=n mountpoint=/ fstype=ext4":     10,
		"node_filesystem_size_bytes instance=n mountpoint=/ fstype=ext4":      100,
		"node_filesystem_avail_bytes instance=n mountpoint=/run fstype=tmpfs": 10,
		"node_filesystem_size_bytes instance=n mountpoint=/run fstype=tmpfs":  100,

		// Two ReplicaSets of one Deployment, and two replicas of kube-state-metrics.
		"kube_pod_owner namespace=shop pod=p1 owner_kind=ReplicaSet owner_name=web-api-5d4f instance=a": 1,
		"kube_pod_owner namespace=shop pod=p1 owner_kind=ReplicaSet owner_name=web-api-5d4f instance=b": 1,
		"kube_pod_owner namespace=shop pod=p2 owner_kind=ReplicaSet owner_name=web-api-77c9":            1,
		"kube_pod_owner namespace=shop pod=db-0 owner_kind=StatefulSet owner_name=db":                   1,
		"container_memory_working_set_bytes namespace=shop pod=p1 container=app":                        100,
		"container_memory_working_set_bytes namespace=shop pod=p2 container=app":                        300,
		"container_memory_working_set_bytes namespace=shop pod=p2":                                      900,
		"kube_deployment_status_replicas_unavailable namespace=shop deployment=web-api":                 1,
		"kube_daemonset_status_number_unavailable namespace=shop daemonset=agent":                       0,
		"kube_statefulset_replicas namespace=shop statefulset=db":                                       3,
		"kube_statefulset_status_replicas_ready namespace=shop statefulset=db":                          1,
	} {
		w.addGauge(labelText, value)
	}
}

// expectedPresetResults has the rate, the error ratio and p99 of each HTTP service, and then the other presets.
var expectedPresetResults = map[string]float64{
	`go http_request_rate{job="pods"}`: 10, `go http_error_ratio{job="pods"}`: 0.1, `go http_latency_p99{job="pods"}`: 0.995,
	`python http_request_rate{job="python"}`: 4, `python http_error_ratio{job="python"}`: 0.25, `python http_latency_p99{job="python"}`: 1.99,
	`otel http_request_rate{job="otel"}`: 2, `otel http_error_ratio{job="otel"}`: 1, `otel http_latency_p99{job="otel"}`: 0.995,
	`old-otel http_request_rate{job="old-otel"}`: 5, `old-otel http_error_ratio{job="old-otel"}`: 0, `old-otel http_latency_p99{job="old-otel"}`: 0.0995,
	`spring http_request_rate{job="spring"}`: 5, `spring http_error_ratio{job="spring"}`: 0, `spring http_latency_p99{job="spring"}`: 3.98,
	`native http_request_rate{job="native"}`: 10, `native http_error_ratio{job="native"}`: 0.2, `native http_latency_p99{job="native"}`: 0.995,
	`idle http_request_rate{job="idle"}`: 0.02, `idle http_error_ratio{job="idle"}`: 0.005,
	`failing http_request_rate{job="failing"}`: 0.1, `failing http_error_ratio{job="failing"}`: 1,
	`unused http_request_rate{job="unused"}`: 0, `unused http_error_ratio{job="unused"}`: 0,
	`vanished http_request_rate{job="vanished"}`: 0,

	`n node_cpu_used_ratio`: 0.25, `n node_memory_used_ratio`: 0.6, `n node_filesystem_used_ratio{mountpoint="/"}`: 0.9,
	`n node_disk_busy_ratio{device="sda"}`: 0.5, `n node_network_error_rate`: 3,
	`n node_network_receive_bytes_rate`: 100, `n node_network_transmit_bytes_rate`: 200,

	`web-api kubernetes_restarts{namespace="shop"}`:                            6,
	`db kubernetes_restarts{namespace="shop"}`:                                 0,
	`web-api kubernetes_cpu_throttled_ratio{container="app",namespace="shop"}`: 0.4,
	`web-api kubernetes_memory_bytes{container="app",namespace="shop"}`:        300,
	`web-api kubernetes_unavailable_replicas{namespace="shop"}`:                1,
	`agent kubernetes_unavailable_replicas{namespace="shop"}`:                  0,
	`db kubernetes_unavailable_replicas{namespace="shop"}`:                     2,
}

func TestAgainstPrometheus(t *testing.T) {
	// Prometheus 3 needs no such feature flag, and only warns of it.
	server := testenv.StartPrometheus(t, testenv.FindFreeAddress(t), "global: {external_labels: {region: eu}}", "--enable-feature=native-histograms")
	samples := sampleWriter{end: time.Now().Truncate(time.Minute)}
	samples.addHTTPSamples()
	samples.addNodeAndKubernetesSamples()
	samples.addCounter("orders_total instance=a", 2)
	samples.addCounter("orders_total instance=a shop=b", 3)
	if reply := samples.Post(t, server.URL, 1); reply.Status >= 300 {
		t.Fatalf("%d: %s", reply.Status, reply.Body)
	}
	file, err := config.Load(testenv.WriteFile(t, "anomalyd.yaml", "presets: [http, node, kubernetes]"))
	requireNoError(t, err)
	client, err := promquery.NewClient(server.URL, nil, nil)
	requireNoError(t, err)
	store, registry := kvtest.OpenTemporary(t), prometheus.NewRegistry()
	scheduler := NewScheduler(Config{
		Client: client, Store: store, Engine: engine.New(store, seriesstore.DefaultLimits(), rules.NewDefaultSet(), registry), Registry: registry,
		Mapping: &promlabels.Mapping{ResourceLabels: []string{"instance", "job"}}, Concurrency: 1, MaxSeries: 100, Timeout: time.Minute,
	})
	scheduler.SetQueries(file.Queries)
	endMs, approximately := samples.end.UnixMilli(), cmpopts.EquateApprox(0.005, 0)

	t.Run("presets", func(t *testing.T) {
		values := map[string]float64{}
		for _, w := range scheduler.workers.Load().ordered {
			result, err := w.fetchResult(t.Context(), endMs, endMs, minuteMs)
			if err != nil || result.warning != "" {
				t.Fatalf("%s: %v %s", w.id, err, result.warning)
			}
			for _, s := range result.series {
				for _, sample := range s.samples {
					values[s.key.String()] = sample.Value
				}
			}
		}
		if diff := cmp.Diff(expectedPresetResults, values, approximately); diff != "" {
			t.Error(diff)
		}
	})

	readPoints := func(t *testing.T, key series.Key, kind series.Kind) []series.Sample {
		points, err := scheduler.ReadPoints(t.Context(), key, kind, samples.end.Add(-24*time.Minute), samples.end)
		requireNoError(t, err)
		return points
	}
	t.Run("no request rate while an outage of Prometheus lowers it", func(t *testing.T) {
		key := series.Key{Resource: "go", Metric: "http_request_rate", Labels: series.LabelsFromMap(map[string]string{"job": "pods"})}
		var minutes []int64
		for _, point := range readPoints(t, key, series.KindGauge) {
			minutes = append(minutes, 30+(point.TimeMs-endMs)/minuteMs)
		}
		if diff := cmp.Diff([]int64{6, 7, 8, 9, 10, 11, 14, 15, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30}, minutes); diff != "" {
			t.Error(diff)
		}
	})
	t.Run("a catch-up drops the rates that an outage of Prometheus lowers", func(t *testing.T) {
		var minutes []int64
		scheduler.config.Engine.Hooks.AfterWrite = append(scheduler.config.Engine.Hooks.AfterWrite, func(outcome *engine.Outcome) {
			for i, point := range outcome.Points {
				if outcome.Verdicts[i].Status.IsAccepted() {
					minutes = append(minutes, 30+(point.TimeMs-endMs)/minuteMs)
				}
			}
		})
		w := newWorker(scheduler, newQuery("orders", "sum(rate(orders_total[5m]))", 0))
		evaluation := evaluationState{CursorMs: endMs - 21*minuteMs}
		for minute := int64(15); minute <= 20; minute++ {
			requireNoError(t, w.evaluateUntil(t.Context(), &evaluation, endMs-(30-minute)*minuteMs))
		}
		if diff := cmp.Diff([]int64{10, 11, 14, 15, 18, 19, 20}, minutes); diff != "" {
			t.Error(diff)
		}
	})
	t.Run("only rates are sensitive to such an outage", func(t *testing.T) {
		for _, w := range scheduler.workers.Load().byMetric {
			isRate := strings.HasSuffix(w[0].id, "_rate") || w[0].id == "node_disk_busy_ratio" || w[0].id == "kubernetes_restarts"
			if (w[0].gapSensitiveRange > 0) != isRate {
				t.Errorf("%s has the range %s", w[0].id, w[0].gapSensitiveRange)
			}
		}
	})
	t.Run("points of a remote-written counter", func(t *testing.T) {
		key := series.Key{Resource: "a", Metric: "orders_total", Labels: series.LabelsFromMap(map[string]string{"region": "eu"})}
		if points := readPoints(t, key, series.KindLikelyCounter); len(points) < 47 || points[len(points)-1] != (series.Sample{TimeMs: endMs, Value: 2}) {
			t.Errorf("got %v", points)
		}
		key.Resource = "unknown"
		if points := readPoints(t, key, series.KindGauge); len(points) != 0 {
			t.Errorf("got %v", points)
		}
	})
}
