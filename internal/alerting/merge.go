package alerting

import (
	"slices"

	"github.com/anomalyd/anomalyd/internal/series"
)

// draft is a mutable copy of a record. Its methods do no I/O and read no clock.
type draft struct {
	record
	nowMs     int64
	isChanged bool
	// archived holds the alerts that have left the record for the history.
	archived []Alert
}

// transaction is a set of changes to a snapshot of Tracker.records.
type transaction struct {
	base   *snapshot
	drafts map[uint64]*draft
	nowMs  int64
}

func newTransaction(base *snapshot) *transaction {
	return &transaction{base: base, drafts: map[uint64]*draft{}, nowMs: getNowMs()}
}

func (tx *transaction) getDraft(key series.Key) *draft {
	hash := key.Hash()
	d := tx.drafts[hash]
	if d == nil {
		d = &draft{key: key, nowMs: tx.nowMs}
		if stored := tx.base.getRow(hash); stored != nil {
			d.recordHeader, d.alerts = stored.recordHeader, slices.Clone(stored.alerts)
		}
		tx.drafts[hash] = d
	}
	return d
}

// mergeEvent is idempotent, also after later events of the series have been merged.
func (d *draft) mergeEvent(event *record) {
	d.Kind = event.Kind
	if silence := d.findFiring(true); silence != nil && event.IsDeleted && event.ArrivalMs >= silence.ArrivedMs {
		d.resolveAlert(silence, EndingGone, d.nowMs)
	} else if silence != nil && event.ArrivalMs > silence.ArrivedMs {
		d.resolveAlert(silence, EndingCleared, event.ArrivalMs)
	}
	for i := range event.alerts {
		d.mergeAlert(&event.alerts[i])
	}
	if excess := len(d.alerts) - maxRecordAlerts; excess > 0 {
		d.OverflowMs = d.nowMs
		d.archiveAlerts(func(*Alert) bool { excess--; return excess >= 0 })
	}
}

func (d *draft) mergeAlert(update *Alert) {
	// A resolved alert matches only updates that it already contains. A newer update with its SinceMs is another alert.
	index := -1
	for i := 0; i < len(d.alerts) && index < 0; i++ {
		if a := &d.alerts[i]; a.SinceMs == update.SinceMs && a.IsSilence() == update.IsSilence() && (a.IsFiring() || a.ArrivedMs >= update.ArrivedMs) {
			index = i
		}
	}
	if index < 0 {
		if !update.IsOpening && !update.IsActive {
			return
		}
		index = len(d.alerts)
		d.openAlert(*update)
	}
	alert := &d.alerts[index]
	if !alert.IsFiring() {
		return
	}
	if update.PeakDeviation > alert.PeakDeviation {
		alert.Peak, alert.PeakMs, alert.PeakDeviation, d.isChanged = update.Peak, update.PeakMs, update.PeakDeviation, true
	}
	if !update.IsFiring() || update.ArrivedMs >= alert.ArrivedMs {
		alert.Last, alert.EndMs, alert.ArrivedMs = update.Last, update.EndMs, max(alert.ArrivedMs, update.ArrivedMs)
	}
	if !update.IsFiring() {
		d.resolveAlert(alert, update.Ending, update.EndMs)
	}
}

// openAlert appends alert. If another of its type is firing, a failover has lost an event, and the older one is resolved.
func (d *draft) openAlert(alert Alert) {
	if !alert.IsFiring() {
		d.resolveAlert(&alert, alert.Ending, alert.EndMs)
	}
	switch other := d.findFiring(alert.IsSilence()); {
	case other == nil:
	case other.OpenedMs <= alert.OpenedMs:
		d.resolveAlert(other, EndingCleared, other.EndMs)
	case alert.IsFiring():
		d.resolveAlert(&alert, EndingCleared, alert.EndMs)
	}
	d.alerts, d.isChanged = append(d.alerts, alert), true
}

func (d *draft) resolveAlert(alert *Alert, ending Ending, endMs int64) {
	alert.Ending, alert.EndMs, alert.ResolvedMs, d.isChanged = ending, max(endMs, alert.SinceMs), max(d.nowMs, alert.OpenedMs), true
}

// archiveAlerts moves the resolved alerts for which isExpired is true to d.archived.
func (d *draft) archiveAlerts(isExpired func(*Alert) bool) {
	kept := make([]Alert, 0, len(d.alerts))
	for i := range d.alerts {
		if alert := &d.alerts[i]; alert.IsFiring() || !isExpired(alert) {
			kept = append(kept, *alert)
		} else {
			d.archived, d.isChanged = append(d.archived, *alert), true
		}
	}
	d.alerts = kept
}
