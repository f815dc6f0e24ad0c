package querying

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/anomalyd/anomalyd/internal/config"
	"github.com/anomalyd/anomalyd/internal/series"
)

const (
	// stateCacheTTL spares IsSourceDown a read for each series of a query.
	stateCacheTTL = 500 * time.Millisecond
	// collectTimeout keeps an unavailable store from failing a scrape of the other metrics.
	collectTimeout = time.Second
)

// BackfillPhase is the progress of a query's backfill.
type BackfillPhase string

// The phases. A failed backfill is retried.
const (
	BackfillOff     BackfillPhase = "off"
	BackfillPending BackfillPhase = "pending"
	BackfillFailed  BackfillPhase = "failed"
	BackfillDone    BackfillPhase = "done"
)

// Status is the state of one query, which is the same on every pod.
type Status struct {
	config.Query
	// LastSuccessMs is 0 before the first success.
	LastSuccessMs          int64
	SeriesCount            int
	LastError, LastWarning string
	BackfillPhase          BackfillPhase
	BackfillError          string
}

// ListStatuses returns the status of each query, in the order of the configuration.
func (s *Scheduler) ListStatuses(ctx context.Context) ([]Status, error) {
	workers := s.workers.Load().ordered
	if len(workers) == 0 {
		return nil, nil
	}
	states, err := s.readStates(ctx, workers...)
	if err != nil {
		return nil, err
	}
	statuses := make([]Status, len(workers))
	for i, w := range workers {
		evaluation, backfill := &states[i].evaluation, &states[i].backfill
		status := Status{
			Query: w.query, LastSuccessMs: evaluation.LastSuccessMs, SeriesCount: evaluation.SeriesCount,
			LastError: evaluation.LastError, LastWarning: evaluation.LastWarning, BackfillPhase: BackfillPending,
		}
		switch {
		case w.query.Backfill == 0:
			status.BackfillPhase = BackfillOff
		case !w.isBackfillPending(&states[i]):
			status.BackfillPhase = BackfillDone
		case backfill.LastError != "":
			status.BackfillPhase, status.BackfillError = BackfillFailed, backfill.LastError
		}
		statuses[i] = status
	}
	return statuses, nil
}

// findWorker returns the worker of the query that produces key, or nil.
func (s *Scheduler) findWorker(key series.Key) *worker {
	for _, w := range s.workers.Load().byMetric[key.Metric] {
		if w.query.Scope.Matches(key) {
			return w
		}
	}
	return nil
}

// IsSourceDown reports whether key belongs to a query that is failing, overdue or has just recovered.
// The absence of its points then says nothing about the series.
func (s *Scheduler) IsSourceDown(ctx context.Context, key series.Key) (bool, error) {
	w := s.findWorker(key)
	if w == nil {
		return false, nil
	}
	w.cacheMutex.Lock()
	defer w.cacheMutex.Unlock()
	now := time.Now()
	if now.Sub(w.cachedAt) > stateCacheTTL {
		current, err := w.readState(ctx)
		if err != nil {
			return false, err
		}
		w.cachedState, w.cachedAt = current.evaluation, now
	}
	evaluation := &w.cachedState
	// The offset delays an evaluation by up to a quarter of the interval, which leaves as much for the request.
	isOverdue := now.Sub(time.UnixMilli(evaluation.CursorMs)) > s.config.Delay+w.query.Interval*3/2+stateCacheTTL
	return evaluation.LastError != "" || isOverdue || now.UnixMilli() < evaluation.RecoveringUntilMs, nil
}

// statusCollector exports the stored statuses, so that every pod reports the same values.
type statusCollector struct{ scheduler *Scheduler }

var statusGauges = []struct {
	desc     *prometheus.Desc
	getValue func(*Status) float64
}{
	{newQueryDesc("last_success_timestamp_seconds", "When the query last succeeded on any pod, or 0."),
		func(s *Status) float64 { return float64(s.LastSuccessMs) / 1000 }},
	{newQueryDesc("series", "Series in the query's last successful result."),
		func(s *Status) float64 { return float64(s.SeriesCount) }},
	{newQueryDesc("failing", "1 if the query's last evaluation failed."),
		func(s *Status) float64 { return boolToFloat(s.LastError != "") }},
	{newQueryDesc("backfill_incomplete", "1 while the query's backfill is pending or has failed."),
		func(s *Status) float64 {
			return boolToFloat(s.BackfillPhase == BackfillPending || s.BackfillPhase == BackfillFailed)
		}},
}

func newQueryDesc(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("anomalyd_query_"+name, help, []string{"query"}, nil)
}

func boolToFloat(value bool) float64 {
	if value {
		return 1
	}
	return 0
}

// Describe implements prometheus.Collector.
func (statusCollector) Describe(descs chan<- *prometheus.Desc) {
	for _, gauge := range statusGauges {
		descs <- gauge.desc
	}
}

// Collect implements prometheus.Collector. It exports nothing while the store is unavailable.
func (c statusCollector) Collect(metrics chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), collectTimeout)
	defer cancel()
	statuses, _ := c.scheduler.ListStatuses(ctx) // the store's own metrics count the failure
	for i := range statuses {
		for _, gauge := range statusGauges {
			metrics <- prometheus.MustNewConstMetric(gauge.desc, prometheus.GaugeValue, gauge.getValue(&statuses[i]), statuses[i].ID())
		}
	}
}
