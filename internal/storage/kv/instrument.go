package kv

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
)

type instrumentedStore struct {
	Store
	reads, writes, scans operationMetrics
	failureLog           rate.Sometimes
}

type operationMetrics struct {
	seconds  prometheus.Observer
	failures prometheus.Counter
}

// Instrument returns s with the time and failures of its reads, writes and scans exported,
// and failing writes logged once a minute.
func Instrument(s Store, registry prometheus.Registerer) Store {
	seconds := promauto.With(registry).NewHistogramVec(prometheus.HistogramOpts{
		Name:    "anomalyd_store_duration_seconds",
		Help:    "Time of one round trip to the store.",
		Buckets: prometheus.ExponentialBuckets(0.0001, 2, 16),
	}, []string{"operation"})
	failures := promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
		Name: "anomalyd_store_failures_total",
		Help: "Round trips to the store that failed.",
	}, []string{"operation"})
	newMetrics := func(operation string) operationMetrics {
		return operationMetrics{seconds.WithLabelValues(operation), failures.WithLabelValues(operation)}
	}
	return &instrumentedStore{Store: s, reads: newMetrics("read"), writes: newMetrics("write"), scans: newMetrics("scan"), failureLog: rate.Sometimes{Interval: time.Minute}}
}

func (t *instrumentedStore) Read(ctx context.Context, reads []Read) error {
	start := time.Now()
	return t.reads.observe(start, t.Store.Read(ctx, reads))
}

func (t *instrumentedStore) Write(ctx context.Context, writes []Write) error {
	start := time.Now()
	err := t.writes.observe(start, t.Store.Write(ctx, writes))
	if err != nil && ctx.Err() == nil {
		t.failureLog.Do(func() { slog.Error("writes to the store are failing", "error", err) })
	}
	return err
}

func (t *instrumentedStore) Scan(ctx context.Context, scans []Scan) error {
	start := time.Now()
	return t.scans.observe(start, t.Store.Scan(ctx, scans))
}

func (m operationMetrics) observe(start time.Time, err error) error {
	m.seconds.Observe(time.Since(start).Seconds())
	if err != nil && !errors.Is(err, context.Canceled) {
		m.failures.Inc()
	}
	return err
}
