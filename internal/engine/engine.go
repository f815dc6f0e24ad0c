// Package engine runs batches of points through the detector and the store, and answers
// questions about series. It depends on no protocol.
package engine

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/anomalyd/anomalyd/internal/rules"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
)

// The kinds of error that adapters turn into a status. Any other is a bug.
var (
	// ErrUnavailable means that the same call may succeed later, or on another pod.
	ErrUnavailable = kv.ErrUnavailable
	// ErrInvalid means that the request is wrong, as the rest of the message says.
	ErrInvalid = errors.New("invalid request")
	// ErrNotFound means that there is no such series, or whatever else was named.
	ErrNotFound = errors.New("not found")
	// ErrRefused means that the series is past a cap, or stored in a newer format.
	ErrRefused = errors.New("refused")
)

// Engine is safe for concurrent use, once its Hooks are set.
type Engine struct {
	Hooks Hooks

	store       kv.Store
	records     *seriesstore.Records
	rules       atomic.Pointer[rules.Set]
	counts      atomic.Pointer[seriesstore.SweepCounts]
	metrics     *metrics
	merger      *merger
	evaluations sync.Pool
	activation  activationClock
}

// Hooks connect alerts, incidents, rankings and output to the engine. They run on the batch's goroutine,
// so they must be fast. Their arguments, strings included, are valid only during the call.
type Hooks struct {
	// Maintenance adds to each point's Maintenance. An error fails the batch.
	Maintenance func(ctx context.Context, points []series.Point) error
	Alerts      AlertObserver
	// LogEpisodes receives the batch's anomalous points before the series' state is written.
	LogEpisodes EpisodeLog
	// AfterWrite receives every batch, failed ones too.
	AfterWrite []func(*Outcome)
}

// Outcome is a batch after its write.
type Outcome struct {
	ArrivalMs int64
	// Verdicts go with Points. Only new points that are stored have a status that is Taken.
	Points   []series.Point
	Verdicts []series.Verdict
	// Tallies count those points. A resource has several if its points were not adjacent.
	Tallies []Tally
	// StoreFailed is set if the batch failed for a reason other than cancellation.
	StoreFailed bool
}

// Tally counts a resource's new points, the anomalous ones, and the alerts that they opened.
type Tally struct {
	Resource                  string
	Points, Anomalies, Alerts uint32
}

// New returns an engine on the store, which exports its metrics to the registry.
func New(s kv.Store, limits seriesstore.Limits, set *rules.Set, registry prometheus.Registerer) *Engine {
	e := &Engine{store: s, records: seriesstore.New(s, limits)}
	e.merger = newMerger(e.runBatch)
	e.rules.Store(set)
	e.counts.Store(&seriesstore.SweepCounts{})
	e.metrics = newMetrics(registry, &e.counts)
	e.evaluations.New = func() any { return &evaluation{engine: e, batch: e.records.NewBatch()} }
	return e
}

// GetRules returns the current rules.
func (e *Engine) GetRules() *rules.Set {
	return e.rules.Load()
}

// SetRules replaces the rules, from the next batch on.
func (e *Engine) SetRules(set *rules.Set) {
	e.rules.Store(set)
}
