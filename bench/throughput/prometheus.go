package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/easyproto"
	"github.com/klauspost/compress/snappy"

	"github.com/anomalyd/anomalyd/bench/harness"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

const (
	// intervalPerSeries gives the scrape interval: 25,000 samples a second, which 2 cores sustain.
	intervalPerSeries = 40 * time.Microsecond
	metricsPerTarget  = 50
	// remoteWriteShards split each target's series by hash.
	remoteWriteShards = 4
)

// compareRemoteWrite has a real Prometheus scrape the fleet and send it to every binary at once. Prometheus
// stamps samples with the wall clock, so a relay turns each scrape into the series' next minute. It keeps
// the requests' contents and concurrency.
func (b *clusterBenchmark) compareRemoteWrite(s *harness.Scope) {
	deployments := b.startDeployments(s, metricsPerTarget, 1)
	sampleCount := b.seriesCount * b.roundCount

	s.Run(func(s *harness.Scope) {
		remoteWrite := "remote_write:\n"
		for _, d := range deployments {
			relay := httptest.NewServer(http.HandlerFunc(d.relayRemoteWrite))
			s.Cleanup(relay.Close)
			remoteWrite += fmt.Sprintf(`  - url: %s
    metadata_config: {send: false}
    write_relabel_configs: [{source_labels: [__name__], regex: service_.*, action: keep}]
    queue_config: {min_shards: %[2]d, max_shards: %[2]d, max_samples_per_send: 2000, capacity: 10000}
`, relay.URL, remoteWriteShards)
		}
		b.startPrometheus(s, deployments[0].load, remoteWrite)
		waitForPoints := func(count int) {
			for _, d := range deployments {
				waitForCount(s, count, func() float64 { return d.sumMetric("anomalyd_points_total", "scored") })
			}
		}
		waitForPoints(warmUpRounds * b.seriesCount)
		var stops []func() int
		for _, d := range deployments {
			stops = append(stops, d.startMeasuring())
		}
		waitForPoints(warmUpRounds*b.seriesCount + sampleCount)
		for _, stop := range stops {
			stop()
		}
	})
	printComparison(fmt.Sprintf("Remote write from Prometheus, %d shards, %d metrics a resource", remoteWriteShards, metricsPerTarget), deployments)

	prometheus, scrapeCount := b.startPrometheus(s, deployments[0].load, "")
	countSamples := func() float64 { return float64(scrapeCount.Load() * metricsPerTarget) }
	waitForCount(s, warmUpRounds*b.seriesCount, countSamples)
	samplesBefore, cpuBefore := countSamples(), s.CPU(prometheus.PID())
	waitForCount(s, int(samplesBefore)+sampleCount/6, countSamples)
	fmt.Printf("  Prometheus itself, scraping with no remote write: %.2f µs a sample\n", (s.CPU(prometheus.PID())-cpuBefore).Seconds()*1e6/(countSamples()-samplesBefore))
}

// waitForCount polls rarely, since reading a pod's metrics costs CPU that is being measured.
func waitForCount(s *harness.Scope, expected int, getCount func() float64) {
	for deadline := time.Now().Add(10 * time.Minute); getCount() < float64(expected); time.Sleep(time.Second) {
		if time.Now().After(deadline) {
			s.Fatalf("%.0f of %d points arrived", getCount(), expected)
		}
	}
}

// startPrometheus scrapes a target for each resource. A sample's value is its round times the series count, plus its series' number.
func (b *clusterBenchmark) startPrometheus(s *harness.Scope, l *load, remoteWrite string) (_ *testenv.Prometheus, scrapeCount *atomic.Int64) {
	rounds, scrapeCount := make([]atomic.Int64, l.series/metricsPerTarget), new(atomic.Int64)
	var metricNames []string
	for number := range metricsPerTarget {
		metricNames = append(metricNames, l.key(number).Metric)
	}
	exporter := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		target, _ := strconv.Atoi(request.URL.Path[1:])
		first := int(rounds[target].Add(1)-1)*l.series + target*metricsPerTarget
		for i, name := range metricNames {
			fmt.Fprintln(w, name, first+i)
		}
		scrapeCount.Add(1)
	}))
	s.Cleanup(exporter.Close)
	var config strings.Builder
	fmt.Fprintf(&config, "%sscrape_configs:\n  - job_name: fleet\n    scrape_interval: %s\n    static_configs:\n", remoteWrite, time.Duration(l.series)*intervalPerSeries)
	for target := range rounds {
		fmt.Fprintf(&config, "      - {targets: [%q], labels: {__metrics_path__: /%d, instance: %s}}\n", exporter.Listener.Addr(), target, l.key(target*metricsPerTarget).Resource)
	}
	return testenv.StartPrometheus(s, testenv.FindFreeAddress(s), config.String()), scrapeCount
}

func (d *deployment) relayRemoteWrite(w http.ResponseWriter, request *http.Request) {
	message, err := io.ReadAll(request.Body)
	if err == nil {
		message, err = snappy.Decode(nil, message)
	}
	var rewritten testenv.WriteRequest
	for field := new(easyproto.FieldContext); err == nil && len(message) > 0; {
		message, err = field.NextField(message)
		timeSeries, _ := field.MessageData()
		sample, _, _ := easyproto.GetMessageData(timeSeries, 2)
		if value, _, _ := easyproto.GetDouble(sample, 1); value >= 0 { // not a staleness marker
			round, number := int(value)/d.series, int(value)%d.series
			key := d.key(number)
			rewritten.AddSample(d.fleet.TimeMs(round), d.fleet.Value(number, round), "__name__", key.Metric, "instance", key.Resource)
		}
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.WriteHeader(rewritten.Post(d.scope, d.pods[0].URL, 1).Status)
}
