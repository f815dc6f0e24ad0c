package querying

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
)

const (
	// maxCatchUp is the default TTL of a series. Older points would only delay the current ones.
	maxCatchUp = 7 * 24 * time.Hour
	// maxStallCount is the number of failed catch-ups after which the failing times are skipped.
	maxStallCount = 3
	// batchPoints bounds the memory of one call to the engine.
	batchPoints = 5000
	// redefinitionTolerance is the relative difference above which a changed definition measures something else.
	// It exceeds the effect of samples that reached the server after the first evaluation.
	redefinitionTolerance = 0.1
)

// evaluateUntil evaluates every time after the cursor, up to dueMs, and advances the cursor.
func (w *worker) evaluateUntil(ctx context.Context, evaluation *evaluationState, dueMs int64) error {
	// The current time is fetched first, so that a failing server gets no range queries.
	current, err := w.fetchResult(ctx, dueMs, dueMs, w.intervalMs)
	if err != nil {
		return err
	}
	w.startGapCheck(ctx, evaluation, dueMs)
	skipWarning, err := w.catchUp(ctx, evaluation, dueMs-w.intervalMs, len(current.series))
	if err != nil {
		evaluation.StallCount++
		return fmt.Errorf("catching up from %s: %w", formatTime(evaluation.CursorMs), err)
	}
	w.dropGapSamples(ctx, evaluation, &current, dueMs, dueMs)
	engineWarning, err := w.evaluateResult(ctx, &current, 0)
	if err != nil {
		return err
	}
	if err := w.endAbsentSeries(ctx, &current, dueMs); err != nil {
		return err
	}
	warning := cmp.Or(skipWarning, engineWarning, current.warning)
	if warning != "" && evaluation.LastWarning == "" {
		w.logger.Warn("query succeeded with a warning", "warning", warning)
	}
	evaluation.CursorMs, evaluation.StallCount = dueMs, 0
	evaluation.SeriesCount, evaluation.LastWarning = len(current.series), warning
	return nil
}

// endAbsentSeries reports the series that no longer have a value, as Prometheus does for a recording rule.
func (w *worker) endAbsentSeries(ctx context.Context, current *result, dueMs int64) error {
	currentIDs := make(map[seriesID]bool, len(current.series))
	for i := range current.series {
		if s := &current.series[i]; len(s.samples) > 0 {
			currentIDs[s.seriesID] = true
		}
	}
	var markers []series.Point
	for id := range w.previousIDs {
		if !currentIDs[id] {
			markers = append(markers, series.Point{Key: id.key, TimeMs: dueMs, Source: id.source})
		}
	}
	w.previousIDs = currentIDs
	return w.scheduler.config.Engine.EndSeries(ctx, markers)
}

// catchUp evaluates the times after the cursor, up to endMs, by range queries. It stores the cursor after each.
func (w *worker) catchUp(ctx context.Context, evaluation *evaluationState, endMs int64, seriesCount int) (warning string, err error) {
	evaluation.CursorMs = alignDown(max(evaluation.CursorMs, endMs-maxCatchUp.Milliseconds()), w.intervalMs)
	var sizer pageSizer
	for skipSteps := int64(1); evaluation.CursorMs < endMs; {
		startMs := evaluation.CursorMs + w.intervalMs
		stepCount := min(sizer.getStepCount(seriesCount), (endMs-evaluation.CursorMs)/w.intervalMs)
		pageEndMs := startMs + (stepCount-1)*w.intervalMs
		page, err := w.fetchResult(ctx, startMs, pageEndMs, w.intervalMs)
		switch {
		case err == nil:
			w.dropGapSamples(ctx, evaluation, &page, startMs, pageEndMs)
			if _, err := w.evaluateResult(ctx, &page, series.Backlog); err != nil {
				return "", err
			}
			sizer.recordSuccess()
			skipSteps = 1
		case ctx.Err() != nil:
			return "", err
		case stepCount > 1:
			sizer.recordFailure(stepCount)
			continue
		case evaluation.StallCount < maxStallCount:
			return "", err
		default:
			// The data of these times fails permanently, and must not block the current results.
			warning = cmp.Or(warning, fmt.Sprintf("skipped evaluations from %s: %v", formatTime(startMs), err))
			stepCount, skipSteps = skipSteps, 2*skipSteps
		}
		evaluation.CursorMs = min(evaluation.CursorMs+stepCount*w.intervalMs, endMs)
		if err := w.writeEvaluationState(ctx, evaluation); err != nil {
			return "", err
		}
	}
	return warning, nil
}

func formatTime(timeMs int64) string {
	return time.UnixMilli(timeMs).UTC().Format(time.RFC3339)
}

// evaluateResult passes the samples to the engine, with flags. The warning counts those that it rejected.
func (w *worker) evaluateResult(ctx context.Context, result *result, flags series.Maintenance) (warning string, err error) {
	var points []series.Point
	var rejectedCount int
	var firstReason series.Reason
	flushPoints := func() error {
		verdicts := make([]series.Verdict, len(points))
		if err := w.scheduler.config.Engine.Evaluate(ctx, points, verdicts); err != nil {
			return err
		}
		for i := range verdicts {
			if verdict := &verdicts[i]; !verdict.Status.IsAccepted() && verdict.Status != series.StatusDuplicate {
				rejectedCount, firstReason = rejectedCount+1, cmp.Or(firstReason, verdict.Reason)
			}
		}
		points = points[:0]
		return nil
	}
	for i := range result.series {
		s := &result.series[i]
		for _, sample := range s.samples {
			point := series.Point{Key: s.key, Sample: s.newSample(sample)}
			point.Maintenance = flags
			if points = append(points, point); len(points) == batchPoints {
				if err := flushPoints(); err != nil {
					return "", err
				}
			}
		}
	}
	if len(points) > 0 {
		err = flushPoints()
	}
	if rejectedCount > 0 {
		warning = fmt.Sprintf("%d points were not evaluated: %s", rejectedCount, firstReason)
	}
	return warning, err
}

// deleteRedefinedSeries evaluates a changed definition at timeMs, the last time of the previous one, and deletes
// each series whose stored value differs. Its model would otherwise report the change of definition as an anomaly.
func (w *worker) deleteRedefinedSeries(ctx context.Context, timeMs int64) error {
	result, err := w.fetchResult(ctx, timeMs, timeMs, w.intervalMs)
	if err != nil {
		return err
	}
	var keys []series.Key
	var values []float64
	for _, s := range result.series {
		if key, isAdmitted := w.scheduler.getStoredKey(s.key); isAdmitted && len(s.samples) > 0 {
			keys, values = append(keys, key), append(values, s.samples[0].Value)
		}
	}
	snapshots, err := w.scheduler.config.Engine.ReadSnapshots(ctx, keys)
	if err != nil {
		return err
	}
	for i := range snapshots {
		stored := &snapshots[i]
		if stored.Condition != seriesstore.Valid || stored.TimeMs != timeMs ||
			math.Abs(stored.Value-values[i]) <= redefinitionTolerance*math.Abs(stored.Value) {
			continue
		}
		if err := w.scheduler.config.Engine.Delete(ctx, keys[i]); err != nil && !errors.Is(err, engine.ErrNotFound) {
			return err
		}
	}
	return nil
}

// getStoredKey returns key without the labels that the rules drop, and whether the rules admit it.
func (s *Scheduler) getStoredKey(key series.Key) (series.Key, bool) {
	point := series.Point{Key: key}
	rule, _, _ := s.config.Engine.GetRules().AdmitKey(&point, new([]byte))
	return point.Key, rule != nil
}
