package engine

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/anomalyd/anomalyd/internal/storage/lease"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
)

const (
	// countsPollInterval is how often a pod fetches the counts, and the least time between two sweeps.
	countsPollInterval = 2 * time.Second
	// sweepPauseRatio is the pause after a sweep, in multiples of the time that it took.
	// It limits sweeps to 1% of a core.
	sweepPauseRatio = 100
	// maxSweepPause keeps the counts of a very large fleet recent enough.
	maxSweepPause  = 30 * time.Minute
	sweepLeaseTerm = 30 * time.Second
)

// GetCounts returns the fleet's counts as this pod last saw them.
func (e *Engine) GetCounts() seriesstore.SweepCounts {
	return *e.counts.Load()
}

// RunSweeps follows the fleet's counts until ctx ends, and sweeps the store when that is due
// and no other pod holds the lease. A sweep also removes the series that have expired.
func (e *Engine) RunSweeps(ctx context.Context) {
	elector := lease.NewElector(e.store, "census", sweepLeaseTerm)
	for poll := time.Tick(countsPollInterval); ; {
		if err := e.refreshCounts(ctx, elector); err != nil && ctx.Err() == nil {
			slog.Debug("sweep failed", "error", err) // readiness and the store's metrics report the cause
		}
		select {
		case <-ctx.Done():
			return
		case <-poll:
		}
	}
}

func (e *Engine) refreshCounts(ctx context.Context, elector *lease.Elector) error {
	last, err := e.records.ReadSweepCounts(ctx)
	if err != nil {
		return err
	}
	e.counts.Store(&last)
	pause := min(sweepPauseRatio*time.Duration(last.EndedMs-last.BeganMs)*time.Millisecond, maxSweepPause)
	if time.Since(time.UnixMilli(last.EndedMs)).Abs() < max(pause, countsPollInterval/2) {
		return nil
	}
	var sweepErr error
	_, err = elector.RunOnce(ctx, func(ctx context.Context) {
		var counts seriesstore.SweepCounts
		if counts, sweepErr = e.records.RunSweep(ctx, ctx.Err); sweepErr == nil {
			e.counts.Store(&counts)
		}
	})
	return cmp.Or(err, sweepErr)
}
