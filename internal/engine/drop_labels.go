package engine

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/anomalyd/anomalyd/internal/detect"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

const (
	dropLabelsWarningKey, dropLabelsWarningField = "warning:drop-labels", "text"
	// dropLabelsWarningTTL is how long the API shows the warning after its last occurrence, and a pod remembers a series.
	dropLabelsWarningTTL = 10 * time.Minute
	// dropLabelsWarningInterval is the least time between two warnings of a pod.
	dropLabelsWarningInterval = time.Minute
	// minCollisionCount exceeds the points that a pod's successor loses before it takes the series over.
	minCollisionCount  = 5
	maxCollidingSeries = 10_000
)

// DropLabelsMonitor reports the points that are lost because drop-labels gives concurrent series the same key.
// The skipped replica of an HA pair is not reported: it has the same values of the dropped labels.
type DropLabelsMonitor struct {
	store         kv.Store
	skippedPoints prometheus.Counter
	examples      chan series.Key

	mutex      sync.Mutex
	collisions map[uint64]*collision // by key hash
	clearedAt  time.Time
}

// collision is a series of which a point with dropped labels was skipped as another source's.
type collision struct {
	droppedLabelsHash uint32
	// isConfirmed is set once the sources are known to differ in the dropped labels.
	isConfirmed  bool
	skippedCount int
}

// NewDropLabelsMonitor returns a monitor of e's batches. It must be called before e evaluates any.
func NewDropLabelsMonitor(e *Engine, registry prometheus.Registerer) *DropLabelsMonitor {
	m := &DropLabelsMonitor{
		store: e.store, examples: make(chan series.Key, 1),
		skippedPoints: promauto.With(registry).NewCounter(prometheus.CounterOpts{
			Name: "anomalyd_drop_labels_skipped_points_total",
			Help: "Points skipped because drop-labels merges series that report at the same time. Aggregate them in a query, or use inherit-model.",
		}),
	}
	e.Hooks.AfterWrite = append(e.Hooks.AfterWrite, m.observeOutcome)
	return m
}

func (m *DropLabelsMonitor) observeOutcome(outcome *Outcome) {
	var isLocked bool
	for i := range outcome.Points {
		point, verdict := &outcome.Points[i], &outcome.Verdicts[i]
		if point.DroppedLabelsHash == 0 {
			continue
		}
		if !isLocked {
			isLocked = true
			m.mutex.Lock()
			if time.Since(m.clearedAt) > dropLabelsWarningTTL {
				m.collisions, m.clearedAt = map[uint64]*collision{}, time.Now()
			}
		}
		if isSkipped := verdict.Reason == detect.ReasonOtherSource; isSkipped || verdict.Status.IsAccepted() && len(m.collisions) > 0 {
			m.observePoint(point, isSkipped)
		}
	}
	if isLocked {
		m.mutex.Unlock()
	}
}

func (m *DropLabelsMonitor) observePoint(point *series.Point, isSkipped bool) {
	keyHash := point.Key.Hash()
	c := m.collisions[keyHash]
	if c == nil {
		if !isSkipped {
			return
		}
		if c = (&collision{droppedLabelsHash: point.DroppedLabelsHash}); len(m.collisions) < maxCollidingSeries {
			m.collisions[keyHash] = c
		}
	}
	// A Source that consists of the dropped labels alone has no replica label in it.
	c.isConfirmed = c.isConfirmed || point.DroppedLabelsHash != c.droppedLabelsHash || isSkipped && point.Source == point.DroppedLabelsHash
	if !isSkipped || !c.isConfirmed {
		return
	}
	m.skippedPoints.Inc()
	if c.skippedCount++; c.skippedCount >= minCollisionCount && len(m.examples) == 0 {
		m.examples <- point.Key.Clone() // does not block: the mutex excludes other senders
	}
}

// Run logs the warning and stores it for ListWarnings, until ctx ends.
func (m *DropLabelsMonitor) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case key := <-m.examples:
			warning := fmt.Sprintf("drop-labels merges series that report at the same time, such as %q, and the points of all but one are skipped. "+
				"Aggregate them in a query, or replace drop-labels with inherit-model.", key.String())
			slog.Warn(warning)
			// The store's own metrics count a failure, and the next occurrence writes again.
			_ = kv.Put(ctx, m.store, dropLabelsWarningKey, dropLabelsWarningTTL, kv.Field{Name: dropLabelsWarningField, Value: []byte(warning)})
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(dropLabelsWarningInterval):
		}
	}
}

// ListWarnings returns the warning that any pod has stored recently. It is empty while the store is unavailable.
func (m *DropLabelsMonitor) ListWarnings(ctx context.Context) []string {
	if warning, err := kv.Get(ctx, m.store, dropLabelsWarningKey, dropLabelsWarningField); err == nil && len(warning) > 0 {
		return []string{string(warning)}
	}
	return nil
}
