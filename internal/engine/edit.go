package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/anomalyd/anomalyd/internal/detect"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
)

// editor is a seriesstore.Editor made of one function. It records the last refusal.
type editor struct {
	edit    func(slot int, record *seriesstore.Record) seriesstore.Step
	refusal series.Reason
}

func (e *editor) Edit(slot int, record *seriesstore.Record) seriesstore.Step {
	return e.edit(slot, record)
}
func (e *editor) Refuse(_ int, reason series.Reason)       { e.refusal = reason }
func (e *editor) BeforeWrite(context.Context, []int) error { return nil }

// editRecord runs edit on a series' record with its cold part, again after each conflict.
// If edit ends the series' alert or deletes it, the write carries an event.
func (e *Engine) editRecord(ctx context.Context, key series.Key, edit func(*seriesstore.Record) seriesstore.Step) error {
	return e.editSeries(ctx, key, "", edit)
}

// editSeries is withWhole with the Verdict.Reason of the point at which the alert ends.
func (e *Engine) editSeries(ctx context.Context, key series.Key, endReason series.Reason, edit func(*seriesstore.Record) seriesstore.Step) error {
	if reason := key.Check(); reason != "" {
		return fmt.Errorf("%w: %s", ErrInvalid, reason)
	}
	run := e.evaluations.Get().(*evaluation)
	defer e.evaluations.Put(run)
	run.batch.Reset(time.Now().UnixMilli())
	run.batch.Add(key)
	var update AlertUpdate
	whole := &editor{edit: func(_ int, record *seriesstore.Record) seriesstore.Step {
		if !record.HasCold() {
			return seriesstore.LoadCold
		}
		run.trace.reset(&record.Detector)
		step := edit(record)
		update = AlertUpdate{Key: key, PreviousArrivalMs: record.ArrivedMs, ArrivalMs: record.ArrivedMs, IsDeleted: step == seriesstore.Delete}
		if step != seriesstore.Keep && e.Hooks.Alerts != nil {
			update.Rule = e.GetRules().GetRule(key)
			run.trace.addEdit(&record.Detector, update.IsDeleted, endReason)
			run.emitAlertEvent(&update, record)
		}
		return step
	}}
	err := run.batch.Run(ctx, whole)
	e.metrics.observeWrites(run.batch.Stats)
	if update.event != nil && run.batch.IsWritten(0) {
		e.Hooks.Alerts.AfterCommit(update.event)
	}
	if err == nil && whole.refusal != "" {
		return fmt.Errorf("%w: %s", ErrRefused, whole.refusal)
	}
	return err
}

// editExistingRecord is withWhole for a series that must exist.
func (e *Engine) editExistingRecord(ctx context.Context, key series.Key, edit func(*seriesstore.Record) seriesstore.Step) error {
	return e.editExisting(ctx, key, "", edit)
}

func (e *Engine) editExisting(ctx context.Context, key series.Key, endReason series.Reason, edit func(*seriesstore.Record) seriesstore.Step) error {
	var found bool
	err := e.editSeries(ctx, key, endReason, func(record *seriesstore.Record) seriesstore.Step {
		if found = record.Condition == seriesstore.Valid; !found {
			return seriesstore.Keep
		}
		return edit(record)
	})
	if err == nil && !found {
		return noSeries(key)
	}
	return err
}

func noSeries(key series.Key) error {
	return fmt.Errorf("series %s %w", key, ErrNotFound)
}

// AcceptLevel ends the series' alert, and makes its present level the expected one.
func (e *Engine) AcceptLevel(ctx context.Context, key series.Key) error {
	return e.editExisting(ctx, key, detect.ReasonAccepted, func(record *seriesstore.Record) seriesstore.Step {
		record.Detector.AcceptLevel()
		return seriesstore.Amend
	})
}

// Delete removes a series, even a corrupt one.
func (e *Engine) Delete(ctx context.Context, key series.Key) error {
	var found bool // in any attempt: a delete whose reply was lost finds nothing when it is retried
	err := e.editRecord(ctx, key, func(record *seriesstore.Record) seriesstore.Step {
		found = found || record.Condition != seriesstore.Absent
		return seriesstore.Delete
	})
	if err == nil && !found {
		return noSeries(key)
	}
	return err
}
