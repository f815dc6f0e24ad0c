package ranking

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	// exportedK bounds the series of one scrape, to this many for each measure.
	exportedK = 10
	// scrapeTimeout keeps /metrics quick while the store is down, which is when it is needed most.
	scrapeTimeout = 500 * time.Millisecond
)

var (
	topDesc = prometheus.NewDesc("anomalyd_top_resource",
		"The fleet's ten highest counts of the last hour: anomalous points, alerts opened or points taken. Every pod reports the same.",
		[]string{"by", "resource"}, nil)
	droppedDesc = prometheus.NewDesc("anomalyd_ranking_dropped_tallies_total",
		"Counts of one resource in one batch that were left out of the rankings because the store did not take them.", nil, nil)
)

// Describe implements prometheus.Collector.
func (b *Leaderboard) Describe(descs chan<- *prometheus.Desc) {
	descs <- topDesc
	descs <- droppedDesc
}

// Collect implements prometheus.Collector. It leaves out the lists while it cannot read them.
func (b *Leaderboard) Collect(metrics chan<- prometheus.Metric) {
	b.outbox.mu.Lock()
	dropped := b.outbox.dropped
	b.outbox.mu.Unlock()
	metrics <- prometheus.MustNewConstMetric(droppedDesc, prometheus.CounterValue, float64(dropped))

	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	for m := range Measure(measureCount) {
		listed, _ := b.getPublished(ctx, Query{m, Hour, exportedK})
		for _, item := range listed {
			if metric, err := prometheus.NewConstMetric(topDesc, prometheus.GaugeValue, float64(item.Count), m.String(), item.Key); err == nil {
				metrics <- metric
			}
		}
	}
}
