package alerting

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

// The intervals of the package. docs/alerts.md states those that users can observe.
const (
	pollInterval      = 500 * time.Millisecond
	heartbeatInterval = time.Second
	leaseTerm         = 6 * time.Second // longer than a call to a stalled Redis
	// reconcileInterval is how often a record is compared with its series' state.
	reconcileInterval = 3 * time.Second
	// staleTimeout, plus staleSteps of the series' steps, is how long an alert outlives its last point. It is Prometheus's.
	staleTimeout = 5 * time.Minute
	staleSteps   = 3
	// refreshInterval is how often a firing series emits an event, which restores a lost record before Alertmanager expires the alert.
	refreshInterval = 2 * time.Minute
	// resolvedRetention is how long a resolved alert stays in its record, and is repeated to Alertmanager.
	resolvedRetention = 5 * time.Minute
	// undeliveredRetention replaces resolvedRetention for an alert that no Alertmanager has accepted.
	undeliveredRetention = 6 * time.Hour
	// pauseRatio is the pause after a poll in multiples of its duration, up to reconcileInterval. It bounds the CPU share.
	pauseRatio = 4
)

// Config holds the dependencies and settings of a Tracker.
type Config struct {
	Store    kv.Store
	Engine   *engine.Engine
	Registry prometheus.Registerer
	// StateTTL is how long the engine keeps a series.
	StateTTL time.Duration
	History  HistoryLimits
	// IsSuppressed reports whether a maintenance window suppresses the series' alerts at timeMs.
	IsSuppressed func(ctx context.Context, key series.Key, timeMs int64) (bool, error)
	// IsSourceDown reports whether the series' points are missing because their source, such as a query, fails.
	IsSourceDown func(ctx context.Context, key series.Key) (bool, error)
	// Notifier is nil if no Alertmanager is configured.
	Notifier Notifier
}

// Tracker is one pod's part of alerting. It is safe for concurrent use.
type Tracker struct {
	Config
	// records and watches are indexed by Key.Hash, and history by alert id.
	records, watches, history *table
	producer                  producer
	metrics                   metrics

	// lastFailureMs is when this pod last saw the store fail. A failover may have lost earlier writes.
	lastFailureMs atomic.Int64
	// hasUnreportedFailure is set until the failure is stored in uptimeKey.
	hasUnreportedFailure atomic.Bool
}

// New returns a tracker, and installs its hooks in config.Engine.
func New(config Config) *Tracker {
	ttl := max(config.StateTTL, undeliveredRetention)
	t := &Tracker{
		Config: config, metrics: newMetrics(config.Registry),
		records: newTable(config.Store, "alerting:series:", ttl),
		watches: newTable(config.Store, "alerting:watched:", ttl),
		history: newTable(config.Store, "alerting:history:", max(config.History.Retention, time.Hour)),
	}
	t.producer.Tracker, t.producer.emittedPeaks = t, map[uint64]float64{}
	hooks := &config.Engine.Hooks
	hooks.Alerts = &t.producer
	hooks.AfterWrite = append(hooks.AfterWrite, func(outcome *engine.Outcome) {
		if outcome.StoreFailed {
			t.ReportStoreFailure()
		}
	})
	return t
}

// Run does the pod's background work until ctx ends.
func (t *Tracker) Run(ctx context.Context) {
	var jobs sync.WaitGroup
	jobs.Go(func() { poll(ctx, heartbeatInterval, t.writeFailureMarker) })
	jobs.Go(func() { poll(ctx, pollInterval, t.producer.replayEvents) })
	t.runConsumer(ctx)
	jobs.Wait()
}

// poll calls work every interval, or less often if it is slow, until ctx ends.
func poll(ctx context.Context, interval time.Duration, work func(context.Context)) {
	for ctx.Err() == nil {
		start := time.Now()
		work(ctx)
		sleep(ctx, max(interval, min(pauseRatio*time.Since(start), reconcileInterval)))
	}
}

func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}

func getNowMs() int64 {
	return time.Now().UnixMilli()
}
