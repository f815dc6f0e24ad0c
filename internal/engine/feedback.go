package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/anomalyd/anomalyd/internal/detect"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
)

// FeedbackState is a series' labels, and the factor that they apply to its rule's sensitivity.
type FeedbackState struct {
	Labels            []detect.Feedback
	SensitivityFactor float64
}

// editFeedback runs edit, which reports whether it changed the series, and returns the resulting feedback.
func (e *Engine) editFeedback(ctx context.Context, key series.Key, edit func(*detect.Series) bool) (state FeedbackState, err error) {
	err = e.editExistingRecord(ctx, key, func(record *seriesstore.Record) seriesstore.Step {
		changed := edit(&record.Detector)
		state = FeedbackState{record.Detector.ListFeedback(), record.Detector.GetSensitivityFactor()}
		if changed {
			return seriesstore.Amend
		}
		return seriesstore.Keep
	})
	return state, err
}

// GetFeedback returns a series' feedback.
func (e *Engine) GetFeedback(ctx context.Context, key series.Key) (FeedbackState, error) {
	return e.editFeedback(ctx, key, func(*detect.Series) bool { return false })
}

// AddFeedback labels one time of a series. Adding the same label again changes nothing.
func (e *Engine) AddFeedback(ctx context.Context, key series.Key, label detect.Feedback) (FeedbackState, error) {
	sample := series.Sample{TimeMs: label.TimeMs}
	if label.TimeMs == 0 {
		sample.TimeMs = series.Missing
	}
	if reason := sample.Check(time.Now().UnixMilli()); reason != "" {
		return FeedbackState{}, fmt.Errorf("%w: %s", ErrInvalid, reason)
	}
	var addErr error
	state, err := e.editFeedback(ctx, key, func(detector *detect.Series) (changed bool) {
		changed, addErr = detector.AddFeedback(label)
		return changed
	})
	if err == nil && addErr != nil {
		err = fmt.Errorf("%w: %w", ErrRefused, addErr)
	}
	return state, err
}

// DeleteFeedback removes the label at a time. Removing one that is not there changes nothing, so a retry is safe.
func (e *Engine) DeleteFeedback(ctx context.Context, key series.Key, timeMs int64) (FeedbackState, error) {
	return e.editFeedback(ctx, key, func(detector *detect.Series) bool { return detector.DeleteFeedback(timeMs) })
}
