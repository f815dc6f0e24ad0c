package querying

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/transport/promquery"
)

const (
	// The newest fineStepCount points of history are read at the query's interval, from which the band is learned.
	// Older ones serve the seasons, and are read at coarseStep: for the defaults, a quarter of the server's work.
	fineStepCount = 2880
	coarseStep    = 5 * time.Minute
	// maxHeldSamples bounds the history in memory to 64 MB. More series than fit take further passes.
	maxHeldSamples = 4 << 20
	// maxSeriesAge excludes the series that ended long ago. It is the default TTL of a series.
	maxSeriesAge = 7 * 24 * time.Hour
	// minBackfillSteps is the page size at which a failure ends the attempt.
	minBackfillSteps = 16
	// maxBackfillRetryDelay bounds the delay, which starts at the query's interval and doubles.
	maxBackfillRetryDelay = 6 * time.Hour
)

func (w *worker) isBackfillPending(current *state) bool {
	return current.backfill.ImportedMs < w.query.Backfill.Milliseconds()
}

func (w *worker) isBackfillDue(current *state) bool {
	evaluation := &current.evaluation
	return w.isBackfillPending(current) && time.Now().UnixMilli() >= current.backfill.RetryAtMs &&
		evaluation.Fingerprint == w.fingerprint && !evaluation.Redefined && evaluation.LastError == ""
}

// runBackfills runs beside runEvaluations, so that a slow or failing backfill does not block current results.
func (w *worker) runBackfills(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.wakeBackfill:
		}
		err := withSlot(ctx, w.scheduler.backfillSlot, func() error { return runWithLease(ctx, w.backfillLease, w.tryBackfill) })
		if err != nil && ctx.Err() == nil {
			w.logger.Debug("query state is unavailable", "error", err)
		}
	}
}

// tryBackfill runs under the lease. It stores the outcome, and returns only errors of the store.
func (w *worker) tryBackfill(ctx context.Context) error {
	current, err := w.readState(ctx)
	if err != nil || !w.isBackfillDue(&current) {
		return err
	}
	start, backfill := time.Now(), &current.backfill
	job := backfillJob{worker: w, endMs: current.evaluation.StartMs, maxHeldSamples: maxHeldSamples}
	switch err := job.importHistory(ctx); {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		const maxDoublings = 15 // 1 s becomes 9 h, and 1 d does not overflow
		delay := min(w.query.Interval<<min(backfill.FailureCount, maxDoublings), maxBackfillRetryDelay)
		backfill.LastError, backfill.FailureCount, backfill.RetryAtMs = err.Error(), backfill.FailureCount+1, time.Now().Add(delay).UnixMilli()
		w.logger.Warn("query backfill failed", "error", err, "retry_after", delay)
	default:
		*backfill = backfillState{token: backfill.token, CreatedMs: backfill.CreatedMs, ImportedMs: w.query.Backfill.Milliseconds()}
		w.logger.Info("query backfilled", "series", len(job.imported), "points", job.pointCount, "duration", time.Since(start).Round(time.Millisecond))
	}
	if err := w.writeField(ctx, backfillField, &backfill.token, backfill); err != nil {
		return err
	}
	notify(w.wakeEvaluation)
	return nil
}

// backfillJob imports the history of one query, up to endMs.
type backfillJob struct {
	*worker
	endMs          int64
	maxHeldSamples int

	imported   map[seriesID]bool
	pointCount int
}

// historyPass holds the histories that one pass over the time range has collected.
type historyPass struct {
	histories   []*history
	byID        map[seriesID]*history
	sampleCount int
	// isFull is set once a series has been deferred to the next pass.
	isFull bool
}

type history struct {
	resultSeries
	// pages are newest first.
	pages       [][]promquery.Sample
	sampleCount int
}

// importHistory imports what it has read even if an older page fails, and then returns that page's error.
func (j *backfillJob) importHistory(ctx context.Context) error {
	j.imported = map[seriesID]bool{}
	for {
		pass := historyPass{byID: map[seriesID]*history{}}
		readErr := j.readPages(ctx, &pass)
		for _, h := range pass.histories {
			if err := j.importSeries(ctx, h); err != nil {
				return err
			}
		}
		if !pass.isFull {
			return readErr
		}
	}
}

// readPages reads from the newest page to the oldest.
func (j *backfillJob) readPages(ctx context.Context, pass *historyPass) error {
	oldestMs := max(j.endMs-j.query.Backfill.Milliseconds(), 0)
	fineStartMs := max(j.endMs-(fineStepCount-1)*j.intervalMs, oldestMs)
	var sizer pageSizer
	var seriesCount int
	for pageEndMs := j.endMs; ; {
		stepMs, limitMs := j.intervalMs, fineStartMs
		if pageEndMs < fineStartMs {
			stepMs, limitMs = alignDown(coarseStep.Milliseconds()+j.intervalMs-1, j.intervalMs), oldestMs
		}
		if pageEndMs = alignDown(pageEndMs, stepMs); pageEndMs < oldestMs {
			return nil
		}
		stepCount := min(sizer.getStepCount(seriesCount), (pageEndMs-limitMs)/stepMs+1)
		pageStartMs := pageEndMs - (stepCount-1)*stepMs
		var page result
		err := withSlot(ctx, j.scheduler.requestSlots, func() (err error) {
			page, err = j.fetchResult(ctx, pageStartMs, pageEndMs, stepMs)
			return err
		})
		switch {
		case err == nil:
			sizer.recordSuccess()
			j.addPage(pass, &page)
			seriesCount, pageEndMs = len(page.series), pageStartMs-j.intervalMs
		case ctx.Err() == nil && stepCount > minBackfillSteps:
			sizer.recordFailure(stepCount)
		default:
			return fmt.Errorf("reading the history before %s: %w", formatTime(pageEndMs), err)
		}
	}
}

func (j *backfillJob) addPage(pass *historyPass, page *result) {
	for _, s := range page.series {
		if len(s.samples) == 0 || j.imported[s.seriesID] {
			continue
		}
		h := pass.byID[s.seriesID]
		if h == nil {
			hasEnded := j.endMs-s.samples[len(s.samples)-1].TimeMs > maxSeriesAge.Milliseconds()
			if hasEnded || pass.isFull || len(j.imported)+len(pass.histories) >= j.maxSeries {
				continue
			}
			h = &history{seriesID: s.seriesID, kind: s.kind}
			pass.byID[s.seriesID], pass.histories = h, append(pass.histories, h)
		}
		h.pages = append(h.pages, slices.Clone(s.samples)) // without the decoder's spare capacity
		h.sampleCount, pass.sampleCount = h.sampleCount+len(s.samples), pass.sampleCount+len(s.samples)
	}
	for pass.sampleCount > j.maxHeldSamples && len(pass.histories) > 1 {
		last := len(pass.histories) - 1
		deferred := pass.histories[last]
		delete(pass.byID, deferred.seriesID)
		pass.histories, pass.sampleCount, pass.isFull = slices.Delete(pass.histories, last, last+1), pass.sampleCount-deferred.sampleCount, true
	}
}

func (j *backfillJob) importSeries(ctx context.Context, h *history) error {
	samples := make([]series.Sample, 0, h.sampleCount)
	for _, page := range slices.Backward(h.pages) {
		for _, sample := range page {
			samples = append(samples, h.newSample(sample))
		}
	}
	imported, err := j.scheduler.config.Engine.Import(ctx, h.key, samples)
	// The evaluations report a series that is invalid or past a cap.
	if err != nil && !errors.Is(err, engine.ErrInvalid) && !errors.Is(err, engine.ErrRefused) {
		return err
	}
	j.imported[h.seriesID], j.pointCount = true, j.pointCount+imported.Taken
	return nil
}
