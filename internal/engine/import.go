package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
)

// MaxImportPoints is a series' history in one import: twelve weeks at 15 seconds.
const MaxImportPoints = 500_000

// Imported is the result of an import.
type Imported struct {
	Taken int
	// Reason is that of the first rejected point.
	Reason  series.Reason
	Changed bool
	Periods series.Periods
}

// Import trains a model on a series' history and merges it into the live series, or creates the series.
// It opens no alert and counts in no ranking. The samples must be oldest first.
func (e *Engine) Import(ctx context.Context, key series.Key, samples []series.Sample) (Imported, error) {
	if reason := key.Check(); reason != "" {
		return Imported{}, fmt.Errorf("%w: %s", ErrInvalid, reason)
	}
	if len(samples) > MaxImportPoints {
		return Imported{}, fmt.Errorf("%w: %d points of history, and the limit is %d", ErrInvalid, len(samples), MaxImportPoints)
	}
	trained := new(training)
	if err := e.train(ctx, trained, key, samples); err != nil || trained.Taken == 0 {
		return trained.Imported, err
	}
	result := trained.Imported
	err := e.editRecord(ctx, trained.key, func(record *seriesstore.Record) seriesstore.Step {
		result.Changed, result.Periods = record.MergeModel(&trained.record, trained.rule), series.Periods{}
		for i, season := range record.Detector.GetSummary().Seasons {
			result.Periods[i] = season.Seconds
		}
		if !result.Changed {
			return seriesstore.Keep
		}
		return seriesstore.Amend
	})
	if err == nil && len(trained.rule.InheritIgnoring) > 0 && !trained.record.Detector.IsLearning() {
		err = e.records.WriteDonors(ctx, []seriesstore.DonorEntry{newDonorEntry(trained.key, trained.rule)})
	}
	return result, err
}

// training is a record trained only on a series' history, with its key and rule after admission.
type training struct {
	Imported
	key    series.Key
	rule   *series.Rule
	record seriesstore.Record
}

func (e *Engine) train(ctx context.Context, t *training, key series.Key, samples []series.Sample) error {
	set, nowMs := e.GetRules(), time.Now().UnixMilli()
	var arena []byte
	points := make([]series.Point, 1)
	point := &points[0]
	for _, sample := range samples {
		*point, arena = series.Point{Key: key, Sample: sample}, arena[:0]
		rule, status, reason := set.Admit(point, nowMs, &arena)
		verdict := series.NewEmptyVerdict(status, reason)
		if rule != nil {
			if t.rule == nil {
				t.key, t.rule = point.Key.Clone(), rule
				t.record.Reset()
			}
			if e.Hooks.Maintenance != nil {
				if err := e.Hooks.Maintenance(ctx, points); err != nil {
					return err
				}
			}
			t.record.EvaluatePoint(&point.Sample, rule, t.record.NeedsCold(&point.Sample, rule), &verdict)
		}
		if verdict.Status.IsAccepted() {
			t.Taken++
		} else if t.Reason == "" && verdict.Status != series.StatusDuplicate {
			t.Reason = verdict.Reason
		}
	}
	return nil
}
