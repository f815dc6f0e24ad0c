package engine

import (
	"context"

	"github.com/anomalyd/anomalyd/internal/detect"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
)

// AlertObserver follows the writes of series that are firing or have a SilenceAfter.
// Its arguments, strings included, are valid only during the call.
type AlertObserver interface {
	// EncodeEvent returns the outbox event to store atomically with state, or nil. It runs again after a conflict.
	EncodeEvent(update *AlertUpdate, points []AlertPoint, state *detect.Series) []byte
	// BeforeWrite precedes each attempt to write a batch. An error fails the batch.
	BeforeWrite(ctx context.Context, updates []AlertUpdate) error
	// AfterCommit receives each event that is known to be stored.
	AfterCommit(event []byte)
}

// AlertUpdate describes one write of a series.
type AlertUpdate struct {
	Key  series.Key
	Rule *series.Rule
	// PreviousArrivalMs is 0 for a new series. It equals ArrivalMs if the write has no point.
	PreviousArrivalMs, ArrivalMs int64
	IsDeleted                    bool

	event []byte
}

// AlertPoint is a point at which Alert opened, continued or ended.
type AlertPoint struct {
	Alert   detect.Alert
	TimeMs  int64
	Verdict series.Verdict
	// IsBacklog is set for a sample that has series.Backlog.
	IsOpening, IsEnd, IsBacklog bool
}

// alertTrace collects the AlertPoints of one series while its state changes.
type alertTrace struct {
	alert    detect.Alert
	isFiring bool
	points   []AlertPoint
}

func (t *alertTrace) reset(state *detect.Series) {
	t.alert, t.isFiring = state.GetAlert()
	t.points = t.points[:0]
}

// addPoint records the effect of sample, which state has just evaluated.
func (t *alertTrace) addPoint(state *detect.Series, sample *series.Sample, verdict *series.Verdict) {
	alert, isFiring := state.GetAlert()
	continues := t.isFiring && isFiring && alert.SinceMs == t.alert.SinceMs
	point := AlertPoint{TimeMs: sample.TimeMs, Verdict: *verdict, IsBacklog: sample.Maintenance&series.Backlog != 0}
	if t.isFiring && !continues {
		point.Alert, point.IsEnd = t.alert, true
		t.points = append(t.points, point)
	}
	if isFiring {
		point.Alert, point.IsEnd, point.IsOpening = alert, false, !continues
		t.points = append(t.points, point)
	}
	t.alert, t.isFiring = alert, isFiring
}

// addEdit records the end of the alert, at the series' last point, if a change without a point has ended it.
func (t *alertTrace) addEdit(state *detect.Series, isDeleted bool, reason series.Reason) {
	if _, isFiring := state.GetAlert(); t.isFiring && (isDeleted || !isFiring) {
		timeMs, _, verdict := state.GetLastPoint()
		verdict.Reason = reason
		t.points = append(t.points, AlertPoint{Alert: t.alert, TimeMs: timeMs, Verdict: verdict, IsEnd: true})
	}
}

// emitAlertEvent attaches the observer's event for the traced points, if there is one, to the write of record.
func (run *evaluation) emitAlertEvent(update *AlertUpdate, record *seriesstore.Record) {
	if update.event = run.engine.Hooks.Alerts.EncodeEvent(update, run.trace.points, &record.Detector); update.event != nil {
		record.EmitEvent(update.event)
	}
}

// observeBeforeWrite passes the updates of slots to the observer.
func (run *evaluation) observeBeforeWrite(ctx context.Context, slots []int) error {
	if len(run.updates) == 0 {
		return nil
	}
	run.stagedUpdates = run.stagedUpdates[:0]
	for _, slot := range slots {
		if index := run.work[slot].update; index != none {
			run.stagedUpdates = append(run.stagedUpdates, run.updates[index])
		}
	}
	return run.engine.Hooks.Alerts.BeforeWrite(ctx, run.stagedUpdates)
}

// observeCommits passes the events of the written series to the observer.
func (run *evaluation) observeCommits() {
	if len(run.updates) == 0 {
		return
	}
	for slot := range run.work {
		if index := run.work[slot].update; index != none && run.updates[index].event != nil && run.batch.IsWritten(slot) {
			run.engine.Hooks.Alerts.AfterCommit(run.updates[index].event)
		}
	}
}

// GetOutbox returns the records that hold the events of Hooks.Alerts.
func (e *Engine) GetOutbox() *seriesstore.Records {
	return e.records
}
