package alerting

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anomalyd/anomalyd/internal/detect"
	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/rules"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

const (
	// replayInterval is how often a pod merges its events of the last refreshInterval again.
	replayInterval = 30 * time.Second
	// maxReplayAlerts bounds those events to about 50 MB.
	maxReplayAlerts = 100_000
	// watchRefreshInterval is how often a series with a SilenceAfter verifies that it is in Tracker.watches.
	watchRefreshInterval = time.Hour
	// rulesSkew bounds the delay between two pods' loads of the same rules.
	rulesSkew = 5 * time.Minute
	// minShiftScore is the lowest score of a point that continues a shift inside the band. Noise rarely reaches it.
	minShiftScore = 0.4
)

// producer implements engine.AlertObserver.
type producer struct {
	*Tracker
	loadedRules atomic.Pointer[loadedRules]

	mutex sync.Mutex
	// emittedPeaks is the largest deviation in this pod's events since peaksClearedMs, by Key.Hash.
	emittedPeaks   map[uint64]float64
	peaksClearedMs int64
	// recentEvents opened or ended an alert. Redis acknowledges a write before its replica has it, so a failover can lose them.
	recentEvents     []*record
	recentAlertCount int
	lastReplayMs     int64
}

type loadedRules struct {
	set     *rules.Set
	sinceMs int64
}

// EncodeEvent returns nil unless the write opens or ends an alert, raises its peak, or is due to refresh it.
func (p *producer) EncodeEvent(update *engine.AlertUpdate, points []engine.AlertPoint, state *detect.Series) []byte {
	silenceMs := update.Rule.SilenceAfter.Milliseconds()
	mayEndSilence := silenceMs > 0 && update.PreviousArrivalMs > 0 && (update.IsDeleted || update.ArrivalMs-update.PreviousArrivalMs >= silenceMs)
	if len(points) == 0 && !mayEndSilence {
		return nil
	}
	alerts := appendAlerts(make([]Alert, 0, 2), update, points)
	isDue := mayEndSilence
	for i := range alerts {
		alert := &alerts[i]
		isDue = isDue || alert.IsOpening || !alert.IsFiring() || alert.IsActive && p.exceedsEmittedPeak(update.Key, alert)
	}
	if !isDue {
		return nil
	}
	event := record{key: update.Key, alerts: append([]Alert(nil), alerts...)}
	event.ArrivalMs, event.IsDeleted, event.Kind = update.ArrivalMs, update.IsDeleted, state.GetSummary().Kind
	return event.encode()
}

// appendAlerts appends one alert for each run of points that belong to the same one.
func appendAlerts(alerts []Alert, update *engine.AlertUpdate, points []engine.AlertPoint) []Alert {
	for i := range points {
		point := &points[i]
		if i == 0 || point.IsOpening {
			alerts = append(alerts, newAlert(point.Alert.Reason, point.Alert.SinceMs, update.ArrivalMs, &point.Verdict))
			alerts[len(alerts)-1].IsOpening = point.IsOpening && !point.IsBacklog
		}
		alert := &alerts[len(alerts)-1]
		alert.EndMs, alert.Last = point.TimeMs, newReading(&point.Verdict)
		switch {
		case point.IsEnd && update.IsDeleted:
			alert.Ending = EndingGone
		case point.IsEnd && point.Verdict.Reason == detect.ReasonAccepted:
			alert.Ending = EndingAccepted
		case point.IsEnd:
			alert.Ending = EndingCleared
		default:
			alert.IsActive = alert.IsActive || !point.IsBacklog && isAbnormal(&point.Verdict, update.Rule)
			if deviation := computeDeviation(&point.Verdict, update.Rule); deviation > alert.PeakDeviation {
				alert.Peak, alert.PeakMs, alert.PeakDeviation = alert.Last, point.TimeMs, deviation
			}
		}
	}
	return alerts
}

func newAlert(reason series.Reason, sinceMs, arrivedMs int64, verdict *series.Verdict) Alert {
	reading := newReading(verdict)
	return Alert{
		Reason: reason, SinceMs: sinceMs, PeakMs: sinceMs, EndMs: sinceMs, OpenedMs: arrivedMs, ArrivedMs: arrivedMs,
		Opening: reading, Peak: reading, Last: reading,
	}
}

// computeDeviation returns NaN for a verdict with no observed value.
func computeDeviation(verdict *series.Verdict, rule *series.Rule) float64 {
	if !math.IsNaN(verdict.Expected) {
		return math.Abs(verdict.Observed - verdict.Expected)
	}
	return max(0, verdict.Observed-min(rule.HardLimit.Max, rule.Threshold.Max), max(rule.HardLimit.Min, rule.Threshold.Min)-verdict.Observed)
}

// isAbnormal is false for a normal point at which the detector still fires, only because it has not yet confirmed the recovery.
func isAbnormal(v *series.Verdict, rule *series.Rule) bool {
	switch {
	case v.Anomaly, v.Reason == detect.ReasonDrift, v.Reason == detect.ReasonNoise, v.Reason == detect.ReasonFrozen:
		return true // no single point shows the last three
	case v.Reason == detect.ReasonShift && v.Score > minShiftScore:
		return true
	case math.IsNaN(v.Observed):
		return false
	}
	return !rule.HardLimit.Contains(v.Observed) || !v.Gated && !rule.Threshold.Contains(v.Observed)
}

// computePeakKey identifies an alert in emittedPeaks.
func computePeakKey(key series.Key, alert *Alert) uint64 {
	return key.Hash() + uint64(alert.SinceMs)
}

func (p *producer) exceedsEmittedPeak(key series.Key, alert *Alert) bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	peak, ok := p.emittedPeaks[computePeakKey(key, alert)]
	return !ok || alert.PeakDeviation > peak
}

// AfterCommit updates emittedPeaks and recentEvents.
func (p *producer) AfterCommit(data []byte) {
	event, _ := decodeRecord(data) // EncodeEvent produced it
	p.mutex.Lock()
	defer p.mutex.Unlock()
	hasTransition := false
	for i := range event.alerts {
		alert := &event.alerts[i]
		if hasTransition = hasTransition || alert.IsOpening || !alert.IsFiring(); alert.IsFiring() && alert.IsActive {
			p.emittedPeaks[computePeakKey(event.key, alert)] = alert.PeakDeviation
		}
	}
	if hasTransition && p.recentAlertCount < maxReplayAlerts {
		p.recentEvents, p.recentAlertCount = append(p.recentEvents, &event), p.recentAlertCount+len(event.alerts)
	}
}

// replayEvents merges recentEvents again after a store failure, and every replayInterval for failovers that this pod did not see.
func (p *producer) replayEvents(ctx context.Context) {
	nowMs := getNowMs()
	if p.lastFailureMs.Load() < p.lastReplayMs && nowMs-p.lastReplayMs < replayInterval.Milliseconds() {
		return
	}
	// After resolvedRetention, an alert that is missing from its record may have been archived.
	oldestMs := max(p.lastReplayMs-refreshInterval.Milliseconds(), nowMs-resolvedRetention.Milliseconds())
	p.mutex.Lock()
	if nowMs-p.peaksClearedMs >= refreshInterval.Milliseconds() {
		p.emittedPeaks, p.peaksClearedMs = map[uint64]float64{}, nowMs
	}
	for len(p.recentEvents) > 0 && p.recentEvents[0].ArrivalMs < oldestMs {
		p.recentAlertCount -= len(p.recentEvents[0].alerts)
		p.recentEvents[0], p.recentEvents = nil, p.recentEvents[1:]
	}
	events := slices.Clone(p.recentEvents)
	p.mutex.Unlock()

	if len(events) > 0 {
		// The outbox goes first, since it may hold earlier events of the same series.
		tx, _, err := p.mergeOutbox(ctx, math.MaxInt)
		if err != nil {
			return // the store's metrics report the cause
		}
		for _, event := range events {
			if d := tx.getDraft(event.key); d.OverflowMs < event.ArrivalMs {
				d.mergeEvent(event)
			}
		}
		if p.commit(ctx, tx) != nil {
			return
		}
	}
	p.lastReplayMs = nowMs
}

// BeforeWrite adds the series that have a SilenceAfter to Tracker.watches. Most batches have none that is due.
func (p *producer) BeforeWrite(ctx context.Context, updates []engine.AlertUpdate) error {
	nowMs, loaded := getNowMs(), p.loadedRules.Load()
	if set := p.Engine.GetRules(); loaded == nil || loaded.set != set {
		loaded = &loadedRules{set, nowMs}
		p.loadedRules.Store(loaded)
	}
	verifiedAfterMs, periodMs := max(loaded.sinceMs, p.lastFailureMs.Load()), watchRefreshInterval.Milliseconds()
	if nowMs-loaded.sinceMs < rulesSkew.Milliseconds() {
		periodMs = time.Minute.Milliseconds() // the previous point may have reached a pod with older rules
	}
	var due []*engine.AlertUpdate
	var reads []kv.Read
	for i := range updates {
		update := &updates[i]
		if update.Rule.SilenceAfter == 0 {
			continue
		}
		hash := update.Key.Hash()
		offsetMs := int64(hash >> 32) // spreads the series over the period
		if update.PreviousArrivalMs <= verifiedAfterMs || (update.PreviousArrivalMs+offsetMs)/periodMs != (update.ArrivalMs+offsetMs)/periodMs {
			due, reads = append(due, update), append(reads, kv.Read{Key: p.watches.formatKey(hash), Fields: []string{formatFieldName(hash)}})
		}
	}
	if len(due) == 0 {
		return nil
	}
	// It reads first, because each write makes the consumer reload a shard.
	if err := p.Store.Read(ctx, reads); err != nil {
		return err
	}
	missing := map[uint64]*record{}
	for i, update := range due {
		// A new series always writes, which cancels a concurrent removal of its predecessor's row.
		if _, err := decodeRecord(reads[i].Values[0]); err != nil || update.PreviousArrivalMs == 0 {
			missing[update.Key.Hash()] = &record{key: update.Key, ArrivalMs: update.ArrivalMs}
		}
	}
	return p.watches.write(ctx, missing, nil)
}
