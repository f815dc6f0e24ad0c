package querying

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/anomalyd/anomalyd/internal/config"
	"github.com/anomalyd/anomalyd/internal/storage/lease"
	"github.com/anomalyd/anomalyd/internal/transport/promlabels"
)

const (
	// leaseTerm is how long a pod that is killed during an evaluation blocks the query.
	leaseTerm = 10 * time.Second
	// maxOffset bounds the random offset, which is otherwise up to a quarter of the interval.
	maxOffset = 15 * time.Second
	// maxBackfillWait is how long a new query's first evaluation waits for its backfill.
	maxBackfillWait = time.Minute
	// maxRecovery bounds the grace period after a failure. It is the usual range of rate().
	maxRecovery = 5 * time.Minute
	// minAbandonedAge is the least time without a write after which a newer definition is considered rolled back.
	minAbandonedAge = 2 * time.Minute
)

// worker runs one definition of one query on this pod.
type worker struct {
	scheduler   *Scheduler
	query       config.Query
	id          string
	fingerprint string
	loadedMs    int64
	intervalMs  int64
	offset      time.Duration
	maxSeries   int
	mapping     *promlabels.Mapping
	logger      *slog.Logger
	// gapSensitiveRange is 0 if a gap in the samples does not lower the results.
	gapSensitiveRange time.Duration

	evaluationLease, backfillLease *lease.Elector
	wakeEvaluation, wakeBackfill   chan struct{}
	// classicOnly is set once the server has refused the functions of native histograms.
	classicOnly atomic.Bool

	// previousIDs are the series that had a value in this pod's last evaluation. Only runEvaluations uses it.
	previousIDs map[seriesID]bool

	cacheMutex  sync.Mutex
	cachedState evaluationState
	cachedAt    time.Time
}

func newWorker(s *Scheduler, query config.Query) *worker {
	id, mapping := query.ID(), *s.config.Mapping
	if query.ResourceLabels != nil {
		mapping.ResourceLabels = query.ResourceLabels
	}
	return &worker{
		scheduler: s, query: query, id: id, mapping: &mapping,
		fingerprint:       fmt.Sprintf("%016x", xxhash.Sum64String(query.Expr+"\xff"+strings.Join(mapping.ResourceLabels, "\xff"))),
		loadedMs:          time.Now().UnixMilli(),
		intervalMs:        query.Interval.Milliseconds(),
		offset:            rand.N(min(query.Interval/4, maxOffset)),
		maxSeries:         cmp.Or(query.MaxSeries, s.config.MaxSeries),
		gapSensitiveRange: getGapSensitiveRange(query.Expr),
		logger:            slog.With("query", id),
		evaluationLease:   lease.NewElector(s.config.Store, keyPrefix+id, leaseTerm),
		backfillLease:     lease.NewElector(s.config.Store, "query-backfill:"+id, leaseTerm),
		wakeEvaluation:    make(chan struct{}, 1),
		wakeBackfill:      make(chan struct{}, 1),
	}
}

// getDueMs returns the latest multiple of the interval that can be evaluated now.
func (w *worker) getDueMs() int64 {
	return alignDown(time.Now().Add(-w.scheduler.config.Delay).UnixMilli(), w.intervalMs)
}

func alignDown(timeMs, stepMs int64) int64 {
	return timeMs - timeMs%stepMs
}

func (w *worker) runEvaluations(ctx context.Context) {
	for {
		nextTick := time.UnixMilli(w.getDueMs() + w.intervalMs).Add(w.scheduler.config.Delay + w.offset)
		if err := w.tryEvaluation(ctx); err != nil && ctx.Err() == nil {
			w.logger.Debug("query state is unavailable", "error", err) // readiness and the store metrics report the cause
		}
		select {
		case <-ctx.Done():
			return
		case <-w.wakeEvaluation:
		case <-time.After(time.Until(nextTick)):
		}
	}
}

// tryEvaluation evaluates the query, unless nothing is due or another pod holds its lease.
func (w *worker) tryEvaluation(ctx context.Context) error {
	current, err := w.readState(ctx)
	if err != nil {
		return err
	}
	if w.isEvaluationDue(&current) {
		err = withSlot(ctx, w.scheduler.requestSlots, func() error {
			return runWithLease(ctx, w.evaluationLease, func(ctx context.Context) (err error) {
				if current, err = w.readState(ctx); err != nil || !w.isEvaluationDue(&current) {
					return err
				}
				return w.advanceState(ctx, &current)
			})
		})
	}
	if w.isBackfillDue(&current) {
		notify(w.wakeBackfill)
	}
	return err
}

// runWithLease calls run if the lease is free.
func runWithLease(ctx context.Context, elector *lease.Elector, run func(context.Context) error) error {
	var runErr error
	_, err := elector.RunOnce(ctx, func(ctx context.Context) { runErr = run(ctx) })
	return errors.Join(err, runErr)
}

func (w *worker) isEvaluationDue(current *state) bool {
	evaluation, nowMs := &current.evaluation, time.Now().UnixMilli()
	if evaluation.Fingerprint != w.fingerprint {
		// While a reload reaches the pods one by one, the definition that was loaded last applies.
		abandoned := nowMs-evaluation.UpdatedMs > max(3*w.intervalMs, minAbandonedAge.Milliseconds())
		return w.loadedMs > evaluation.LoadedMs || abandoned
	}
	return evaluation.Redefined || evaluation.CursorMs < w.getDueMs() && !w.isWaitingForBackfill(current)
}

// isWaitingForBackfill lets the first points be evaluated against a trained model. The catch-up loses none of them.
func (w *worker) isWaitingForBackfill(current *state) bool {
	evaluation := &current.evaluation
	return w.isBackfillDue(current) && current.backfill.FailureCount == 0 &&
		evaluation.CursorMs == evaluation.StartMs && time.Since(time.UnixMilli(evaluation.CreatedMs)) < maxBackfillWait
}

// advanceState runs under the lease. It stores the outcome, and returns only errors of the store.
func (w *worker) advanceState(ctx context.Context, current *state) error {
	evaluation, dueMs := &current.evaluation, w.getDueMs()
	switch {
	case evaluation.Fingerprint != w.fingerprint:
		*current = w.newState(current, dueMs)
	case evaluation.LastSuccessMs == 0 && evaluation.LastError != "" && current.backfill.ImportedMs == 0:
		// The time before a query's first success is history, which must open no alerts.
		evaluation.StartMs, evaluation.CursorMs = dueMs-w.intervalMs, dueMs-w.intervalMs
	}
	var err error
	if evaluation.Redefined {
		if err = w.deleteRedefinedSeries(ctx, evaluation.CursorMs); err == nil {
			evaluation.Redefined = false
		}
	}
	if err == nil {
		if evaluation.CursorMs >= dueMs || w.isWaitingForBackfill(current) {
			return w.writeEvaluationState(ctx, evaluation)
		}
		err = w.evaluateUntil(ctx, evaluation, dueMs)
	}
	if ctx.Err() != nil || errors.Is(err, errConflict) {
		return cmp.Or(ctx.Err(), err)
	}
	w.recordOutcome(evaluation, err)
	return w.writeEvaluationState(ctx, evaluation)
}

// newState returns the state of a query that is new, or whose definition has changed.
func (w *worker) newState(previous *state, dueMs int64) state {
	old := &previous.evaluation
	evaluation := evaluationState{
		token: old.token, Fingerprint: w.fingerprint, LoadedMs: w.loadedMs, CreatedMs: time.Now().UnixMilli(),
		CursorMs: dueMs - w.intervalMs,
	}
	if old.LastSuccessMs != 0 {
		evaluation.Redefined, evaluation.CursorMs = true, old.CursorMs
		evaluation.LastSuccessMs, evaluation.SeriesCount = old.LastSuccessMs, old.SeriesCount
	}
	evaluation.StartMs = evaluation.CursorMs
	return state{evaluation, backfillState{token: previous.backfill.token, CreatedMs: evaluation.CreatedMs}}
}

// recordOutcome updates the status, and logs when a query starts or stops failing.
func (w *worker) recordOutcome(evaluation *evaluationState, err error) {
	nowMs := time.Now().UnixMilli()
	if err != nil {
		w.scheduler.evaluations.WithLabelValues(w.id, "failure").Inc()
		if evaluation.LastError == "" {
			evaluation.FailingSinceMs = nowMs
			w.logger.Warn("query failed", "error", err)
		}
		evaluation.LastError = err.Error()
		return
	}
	w.scheduler.evaluations.WithLabelValues(w.id, "success").Inc()
	if evaluation.LastError != "" {
		evaluation.RecoveringUntilMs = nowMs + min(nowMs-evaluation.FailingSinceMs, maxRecovery.Milliseconds()) + w.intervalMs
		w.logger.Info("query recovered")
	}
	evaluation.LastSuccessMs, evaluation.LastError, evaluation.FailingSinceMs = nowMs, "", 0
}
