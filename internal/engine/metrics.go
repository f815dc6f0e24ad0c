package engine

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
)

type metrics struct {
	points                      [series.StatusCount]prometheus.Counter
	notTaken                    *prometheus.CounterVec
	anomalies, opened, gated    prometheus.Counter
	created, conflicts, damaged prometheus.Counter
	cacheHits, cacheStale       prometheus.Counter
	rawBytes, storedBytes       prometheus.Counter
	batchSeconds                prometheus.Histogram
}

func newMetrics(registry prometheus.Registerer, counts *atomic.Pointer[seriesstore.SweepCounts]) *metrics {
	factory := promauto.With(registry)
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	counted := func(name, help string, pick func(*seriesstore.SweepCounts) int) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help + " Every pod gives the fleet's figure, from the last sweep."},
			func() float64 { return float64(pick(counts.Load())) })
	}
	counted("anomalyd_resources", "Resources with a series.", func(c *seriesstore.SweepCounts) int { return c.Resources })
	counted("anomalyd_series", "Series kept.", func(c *seriesstore.SweepCounts) int { return c.Series })
	counted("anomalyd_series_learning", "Series with no band yet.", func(c *seriesstore.SweepCounts) int { return c.Learning })
	counted("anomalyd_series_held_back", "Series whose anomalies are held back.", func(c *seriesstore.SweepCounts) int { return c.Suppressed })

	stateBytes := counters("anomalyd_state_bytes_total", "Size of the records written whole, before compression (raw) and after (stored).", "form")
	cacheWrites := counters("anomalyd_state_cache_writes_total", "Series written without a read: the cached state was current (hit), or the series was evaluated again (stale).", "result")
	m := &metrics{
		cacheHits:   cacheWrites.WithLabelValues("hit"),
		cacheStale:  cacheWrites.WithLabelValues("stale"),
		notTaken:    counters("anomalyd_points_not_taken_total", "Invalid, skipped and refused points, by reason.", "status", "reason"),
		anomalies:   counter("anomalyd_anomalies_total", "Points outside their band."),
		opened:      counter("anomalyd_alerts_opened_total", "Alerts that a point opened."),
		gated:       counter("anomalyd_threshold_gated_total", "Points past their rule's threshold that were held back for being inside the band."),
		created:     counter("anomalyd_series_created_total", "Series created."),
		conflicts:   counter("anomalyd_write_conflicts_total", "Series evaluated again because another batch wrote them first, or their key was full."),
		damaged:     counter("anomalyd_corrupt_records_total", "Damaged records that were replaced, and are being learned again."),
		rawBytes:    stateBytes.WithLabelValues("raw"),
		storedBytes: stateBytes.WithLabelValues("stored"),
		batchSeconds: factory.NewHistogram(prometheus.HistogramOpts{
			Name:    "anomalyd_batch_duration_seconds",
			Help:    "Time from a decoded batch to its verdicts, the store included.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 2, 16),
		}),
	}
	points := counters("anomalyd_points_total", "Points answered, by status.", "status")
	for status := range series.Status(series.StatusCount) {
		m.points[status] = points.WithLabelValues(status.String())
	}
	return m
}

func (m *metrics) observe(outcome *Outcome, stats seriesstore.Stats) {
	type cause struct {
		status series.Status
		reason series.Reason
	}
	var points [series.StatusCount]int
	var notTaken map[cause]int
	var anomalies, opened uint32
	var gated int
	for i := range outcome.Verdicts {
		switch verdict := &outcome.Verdicts[i]; verdict.Status {
		case series.StatusInvalid, series.StatusSkipped, series.StatusRefused:
			if verdict.Reason == reasonUnwritten {
				continue
			}
			if notTaken == nil {
				notTaken = map[cause]int{}
			}
			notTaken[cause{verdict.Status, verdict.Reason}]++
		case series.StatusLearning, series.StatusScored:
			if verdict.Gated {
				gated++
			}
		}
		points[outcome.Verdicts[i].Status]++
	}
	for _, tally := range outcome.Tallies {
		anomalies, opened = anomalies+tally.Anomalies, opened+tally.Alerts
	}
	for status, count := range points {
		m.points[status].Add(float64(count))
	}
	for cause, count := range notTaken {
		m.notTaken.WithLabelValues(cause.status.String(), string(cause.reason)).Add(float64(count))
	}
	m.anomalies.Add(float64(anomalies))
	m.opened.Add(float64(opened))
	m.gated.Add(float64(gated))
	m.observeWrites(stats)
}

func (m *metrics) observeWrites(stats seriesstore.Stats) {
	m.created.Add(float64(stats.Created))
	m.conflicts.Add(float64(stats.Conflicts))
	m.cacheHits.Add(float64(stats.CacheHits))
	m.cacheStale.Add(float64(stats.CacheStale))
	m.damaged.Add(float64(stats.Damaged))
	m.rawBytes.Add(float64(stats.RawBytes))
	m.storedBytes.Add(float64(stats.StoredBytes))
}
