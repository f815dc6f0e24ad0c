// Package demo generates a small fleet's metrics, with seasons and faults, and feeds them to the real engine.
// It decides only the values: every band, alert and ranking is the detector's own.
package demo

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/series"
)

const (
	// liveDuration is the interval before the start that is sent as live points, which open alerts and incidents and count in rankings.
	liveDuration = 3 * time.Hour
	// maxBatchSpan bounds a batch, however long the machine has slept.
	maxBatchSpan = time.Hour
)

// Fleet is the generated fleet of one engine.
type Fleet struct {
	engine    *engine.Engine
	sources   []*source
	sentUntil time.Time
}

// Start sends the fleet's history up to now to an engine that has the demo's Rules.
func Start(ctx context.Context, e *engine.Engine, now time.Time) (*Fleet, error) {
	now = now.Round(0) // a monotonic clock stops while the machine sleeps
	f := &Fleet{engine: e, sources: newSources(now), sentUntil: now.Add(-liveDuration)}
	var imports errgroup.Group
	imports.SetLimit(runtime.GOMAXPROCS(0))
	for _, s := range f.sources {
		if s.age != 0 {
			continue // all of its history is in the first live batch
		}
		imports.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			_, err := e.Import(ctx, s.key, s.generateSamples(f.sentUntil))
			return err
		})
	}
	if err := imports.Wait(); err != nil {
		return nil, fmt.Errorf("importing the demo's history: %w", err)
	}
	return f, f.sendUntil(ctx, now)
}

// Run sends live points until ctx ends or the engine fails.
func (f *Fleet) Run(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Until(f.sentUntil.Truncate(liveStep).Add(liveStep))):
			if err := f.sendUntil(ctx, time.Now().Round(0)); err != nil {
				return err
			}
		}
	}
}

func (f *Fleet) sendUntil(ctx context.Context, end time.Time) error {
	for f.sentUntil.Before(end) {
		f.sentUntil = f.sentUntil.Add(min(end.Sub(f.sentUntil), maxBatchSpan))
		var points []series.Point
		for _, s := range f.sources {
			for _, sample := range s.generateSamples(f.sentUntil) {
				points = append(points, series.Point{Key: s.key, Sample: sample})
			}
		}
		if err := f.engine.Evaluate(ctx, points, make([]series.Verdict, len(points))); err != nil {
			return fmt.Errorf("sending the demo's points: %w", err)
		}
	}
	return nil
}
