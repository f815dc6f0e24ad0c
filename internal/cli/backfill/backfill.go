// Package backfill trains a running service on history.
package backfill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	anomalydv1 "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/cli/replay"
	"github.com/anomalyd/anomalyd/internal/cli/seriesfile"
	"github.com/anomalyd/anomalyd/internal/series"
)

// maxPoints is the limit of one ImportHistory call.
const maxPoints = 500_000

// Job is one backfill.
type Job struct {
	Service anomalydv1.AnomalyServiceClient
	// Each part holds the whole history of its series.
	Parts []replay.Source
	// Concurrency bounds the parts that are being read, and also the calls to the service.
	Concurrency int
	// OnLoaded is called after a part has been read, and OnImported after each series.
	OnLoaded   func(seriesCount int)
	OnImported func()
	// CheckLabels compares a sample of the series with those that the service already has.
	CheckLabels bool

	mutex   sync.Mutex
	outcome Outcome
	// labelsChecked is set by the first part that has series.
	labelsChecked atomic.Bool
}

// Outcome counts what a job did.
type Outcome struct {
	Points                       int
	Changed, Unchanged, Seasonal int // series
	// Refused counts, by reason, the series of which no point was taken.
	Refused map[string]int
	// LabelMismatch describes a series that the service has only under other labels, if CheckLabels found one.
	LabelMismatch string
}

// Run imports every series. It continues after a part with unreadable rows, and returns that error at the end.
func (j *Job) Run(ctx context.Context) (Outcome, error) {
	j.outcome = Outcome{Refused: map[string]int{}}
	callSlots := make(chan struct{}, j.Concurrency)
	parts, ctx := errgroup.WithContext(ctx)
	parts.SetLimit(j.Concurrency)
	rowErrors := make([]error, len(j.Parts))
	for i, part := range j.Parts {
		if ctx.Err() != nil {
			break
		}
		parts.Go(func() error {
			rows := &spool{byKey: map[series.Key]*history{}}
			defer rows.close()
			err := part(func(batch []seriesfile.Row) error { return cmp.Or(ctx.Err(), rows.addRows(batch)) })
			if !seriesfile.ReadToEnd(err) {
				return err
			}
			rowErrors[i] = err
			j.OnLoaded(len(rows.histories))
			j.checkLabels(ctx, rows.histories)
			imports, ctx := errgroup.WithContext(ctx)
			imports.SetLimit(j.Concurrency)
			for _, h := range rows.histories {
				imports.Go(func() error {
					callSlots <- struct{}{}
					defer func() { <-callSlots }()
					return j.importSeries(ctx, rows, h)
				})
			}
			return imports.Wait()
		})
	}
	interrupted := ctx.Err()
	err := cmp.Or(parts.Wait(), interrupted, errors.Join(rowErrors...))
	return j.outcome, err
}

func (j *Job) importSeries(ctx context.Context, rows *spool, h *history) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	samples, err := rows.readSamples(h)
	if err != nil {
		return err
	}
	reply, err := j.Service.ImportHistory(ctx, newImportRequest(h, samples))
	if err != nil {
		return fmt.Errorf("importing %s: %w", h.key, err)
	}
	j.mutex.Lock()
	defer j.mutex.Unlock()
	o := &j.outcome
	o.Points += int(reply.Taken)
	switch {
	case reply.Taken == 0:
		o.Refused[reply.Reason]++
	case reply.Changed:
		o.Changed++
	default:
		o.Unchanged++
	}
	o.Seasonal += min(len(reply.Periods), 1)
	j.OnImported()
	return nil
}

// newImportRequest sorts the samples by time. Above maxPoints it downsamples by a constant stride and keeps
// the last sample, because seasons need weeks at a coarse step more than days at a fine one.
func newImportRequest(h *history, samples []sample) *anomalydv1.ImportHistoryRequest {
	slices.SortStableFunc(samples, func(a, b sample) int { return cmp.Compare(a.timeMs, b.timeMs) })
	samples = slices.CompactFunc(samples, func(a, b sample) bool { return a.timeMs == b.timeMs })
	r := &anomalydv1.ImportHistoryRequest{Resource: h.key.Resource, Metric: h.key.Metric, Labels: h.key.Labels.Map()}
	stride := (len(samples)-1)/maxPoints + 1
	for i := (len(samples) - 1) % stride; i < len(samples); i += stride {
		r.TimestampsMs, r.Values = append(r.TimestampsMs, samples[i].timeMs), append(r.Values, samples[i].value)
		if h.isMean {
			r.Counts = append(r.Counts, samples[i].count)
		}
	}
	return r
}
