package engine

import (
	"context"
	"time"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
)

// ReasonEnded is, for Hooks.AfterWrite, the reason of a skipped point that marks the end of its series.
const ReasonEnded series.Reason = "the series has ended"

// EndSeries passes stale markers, which have a Key, a TimeMs and a Source, to Hooks.AfterWrite. It omits each
// whose series is not stored, has a later point, or follows another source. It changes no series, and may rewrite markers.
func (e *Engine) EndSeries(ctx context.Context, markers []series.Point) error {
	if len(markers) == 0 {
		return nil
	}
	run := e.evaluations.Get().(*evaluation)
	defer e.evaluations.Put(run)
	outcome := Outcome{ArrivalMs: time.Now().UnixMilli()}
	run.batch.Reset(outcome.ArrivalMs)
	set, arena, markersBySlot := e.GetRules(), []byte(nil), map[int][]*series.Point{}
	for i := range markers {
		marker := &markers[i]
		marker.Value = 0 // for Check, which then tests only the time
		if rule, _, _ := set.AdmitKey(marker, &arena); rule != nil && marker.Check(outcome.ArrivalMs) == "" {
			slot := run.batch.Add(marker.Key)
			markersBySlot[slot] = append(markersBySlot[slot], marker)
		}
	}
	err := run.batch.Run(ctx, &editor{edit: func(slot int, record *seriesstore.Record) seriesstore.Step {
		if record.Condition != seriesstore.Valid {
			return seriesstore.Keep
		}
		lastMs, _, _ := record.Detector.GetLastPoint()
		for _, marker := range markersBySlot[slot] {
			if marker.TimeMs > lastMs && record.Detector.FollowsSource(marker.Source) {
				outcome.Points = append(outcome.Points, *marker)
				outcome.Verdicts = append(outcome.Verdicts, series.NewEmptyVerdict(series.StatusSkipped, ReasonEnded))
				break
			}
		}
		return seriesstore.Keep
	}})
	if err != nil {
		return err
	}
	for _, hook := range e.Hooks.AfterWrite {
		hook(&outcome)
	}
	return nil
}
