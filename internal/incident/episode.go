// Package incident groups the anomalies of many series into incidents, and ranks the resources at
// which a fault may have begun. Results depend on the set of points, not on their order of arrival.
package incident

import (
	"cmp"
	"math"
	"slices"

	"github.com/anomalyd/anomalyd/internal/detect"
	"github.com/anomalyd/anomalyd/internal/series"
)

const (
	minuteMs = 60_000
	// HourMs is the length of a Timeline's partitions.
	HourMs = 60 * minuteMs
	dayMs  = 24 * HourMs
	// NoAlert is the AlertMs of an episode without an alert.
	NoAlert = math.MaxInt64

	// heartbeatSampling is how many series one heartbeat stands for.
	heartbeatSampling = 32
	// minStaleMs is the least time without a point after which an episode ends.
	minStaleMs = 10 * minuteMs
	// maxScore keeps the score of a zero-width band finite.
	maxScore = 1e6
)

// Episode is a run of one series' anomalous or alerting points. A part of a run is an Episode too:
// parts merge idempotently and in any order.
type Episode struct {
	Key series.Key
	// Hash is Key.Hash().
	Hash uint64
	// OnsetMs is the first point. LastMs is the last one or, if IsRecovered, the normal point after it.
	OnsetMs, LastMs int64
	// AlertMs is the first alerting point, or NoAlert.
	AlertMs int64
	// StepMs is the shortest interval between the points.
	StepMs int64
	// ArrivalMs is the wall-clock time at which the last point arrived.
	ArrivalMs int64
	// OnsetScore and AlertScore are the scores at OnsetMs and AlertMs.
	OnsetScore, AlertScore float64
	Peak                   Peak
	// PriorScore is the series' peak score in the day before the episode, rescaled if the band has widened since.
	PriorScore float64
	// RecurringScore is the peak score of the series' episode that began at the same time of the previous day, or 0.
	RecurringScore float64
	Kind           series.Kind

	IsRecovered bool
	// Notifies is set if the series' rule has notify: incident, unless all points were a backlog.
	Notifies bool
	// IsTrigger is set on the members of an incident that opened it or keep it open.
	IsTrigger bool
	// IsHeartbeat marks a record that is no anomaly: a sample of the series reports once an hour, which gives the fleet's size.
	IsHeartbeat bool
}

// Peak is the first point with the highest score.
type Peak struct {
	TimeMs          int64
	Score, Observed float64
	series.Band
}

// getDeviation returns the distance from the expected value, or NaN without a band.
func (p *Peak) getDeviation() float64 { return math.Abs(p.Observed - p.Expected) }

// rescaleScore lowers an earlier peak's score to what its deviation would score in p's band.
// A fault widens the band, so the unscaled score would discount its recurrence twice.
func (p *Peak) rescaleScore(score, deviation float64) float64 {
	if rescaled := deviation * p.Score / p.getDeviation(); p.Score > 1 && rescaled < score {
		return rescaled
	}
	return score
}

// HasAlert reports whether an alert fired during the episode.
func (e *Episode) HasAlert() bool { return e.AlertMs != NoAlert }

// HasEnded reports whether the series has recovered, or has stopped reporting by the wall-clock time nowMs.
func (e *Episode) HasEnded(nowMs int64) bool {
	return e.IsRecovered || nowMs >= e.ArrivalMs+e.getTimeoutMs()
}

// GetHour returns the index of the Timeline partition that holds e.
func (e *Episode) GetHour() int64 { return e.LastMs / HourMs }

// isAnomalous is false for heartbeats, and for a recovery whose earlier parts are absent.
func (e *Episode) isAnomalous() bool { return e.Peak.Score > 1 || e.HasAlert() }

// countPoints returns about how many points the episode spans, without the one at which it recovered.
func (e *Episode) countPoints() float64 {
	count := math.Round(float64(e.LastMs-e.OnsetMs) / float64(e.StepMs))
	if e.IsRecovered {
		return max(count, 1)
	}
	return count + 1
}

// GetWindowMs returns the interval within which onsets count as simultaneous. It is 5 minutes
// for steps from 15 s to 2 min, 20 points for shorter steps, and 3 points for longer ones, up to 1 h.
func (e *Episode) GetWindowMs() int64 {
	return max(min(e.StepMs, HourMs)*5/2, min(20*e.StepMs, 5*minuteMs))
}

// getTimeoutMs returns how long after LastMs the episode can still continue.
func (e *Episode) getTimeoutMs() int64 {
	if e.IsRecovered {
		return e.GetWindowMs()
	}
	return max(minStaleMs, 3*e.StepMs)
}

// isContinuedBy reports whether next, which begins no earlier, is a part of the same episode.
func (e *Episode) isContinuedBy(next *Episode) bool {
	return e.Hash == next.Hash && e.IsHeartbeat == next.IsHeartbeat && (e.IsHeartbeat || next.OnsetMs < e.LastMs+e.GetWindowMs())
}

// merge adds next, for which isContinuedBy holds.
func (e *Episode) merge(next *Episode) {
	if e.IsHeartbeat {
		return
	}
	if next.LastMs > e.LastMs {
		e.LastMs, e.IsRecovered, e.Kind = next.LastMs, next.IsRecovered, next.Kind
	}
	e.Notifies = e.Notifies || next.Notifies
	// An alert on a series that has no band yet has a score of 0, and only an observed value.
	if !e.isAnomalous() || next.isAnomalous() && cmp.Or(cmp.Compare(next.Peak.Score, e.Peak.Score), cmp.Compare(e.Peak.TimeMs, next.Peak.TimeMs)) > 0 {
		e.Peak = next.Peak
	}
	if next.AlertMs < e.AlertMs {
		e.AlertMs, e.AlertScore = next.AlertMs, next.AlertScore
	}
	if next.OnsetMs == e.OnsetMs {
		e.OnsetScore = max(e.OnsetScore, next.OnsetScore)
	}
	e.StepMs, e.ArrivalMs = min(e.StepMs, next.StepMs), max(e.ArrivalMs, next.ArrivalMs)
}

// mergeParts returns the merged parts, in the order of compareParts.
func mergeParts(parts []*Episode) []Episode {
	slices.SortFunc(parts, compareParts)
	merged := make([]Episode, 0, len(parts))
	for _, part := range parts {
		if count := len(merged); count > 0 && merged[count-1].isContinuedBy(part) {
			merged[count-1].merge(part)
		} else {
			merged = append(merged, *part)
		}
	}
	return merged
}

// appendPointers appends a pointer to each episode. Pointers sort several times faster than episodes.
func appendPointers(pointers []*Episode, episodes []Episode) []*Episode {
	for i := range episodes {
		pointers = append(pointers, &episodes[i])
	}
	return pointers
}

// compareParts orders by series, with heartbeats first, and then by time.
func compareParts(a, b *Episode) int {
	switch {
	case a.Hash != b.Hash:
		return cmp.Compare(a.Hash, b.Hash)
	case a.IsHeartbeat == b.IsHeartbeat:
		return cmp.Or(cmp.Compare(a.OnsetMs, b.OnsetMs), cmp.Compare(a.LastMs, b.LastMs))
	case a.IsHeartbeat:
		return -1
	}
	return 1
}

// Cursor turns one series' verdicts into parts of episodes. It holds only what the series' last verdict implies.
// Its zero value is that of a new series.
type Cursor struct {
	timeMs                int64
	isAnomalous, isScored bool
}

// NewCursor returns the cursor of a series after its point at timeMs.
func NewCursor(timeMs int64, verdict *series.Verdict) Cursor {
	return Cursor{timeMs, verdict.Anomaly || verdict.Alert, verdict.Status == series.StatusScored}
}

// Advance moves to the series' next point, and appends at most one heartbeat and one part.
// It ignores a point that did not advance the series.
func (c *Cursor) Advance(parts []Episode, point *series.Point, rule *series.Rule, verdict *series.Verdict, arrivalMs int64) []Episode {
	// A skipped point of the series' own source, such as a counter reset, becomes its last verdict.
	if !verdict.Status.IsAccepted() && (verdict.Status != series.StatusSkipped || verdict.Reason == detect.ReasonOtherSource) {
		return parts
	}
	previous := *c
	*c = NewCursor(point.TimeMs, verdict)
	needsHeartbeat := c.isScored && (!previous.isScored || c.timeMs/HourMs != previous.timeMs/HourMs) && point.Key.Hash()%heartbeatSampling == 0
	if !c.isAnomalous && !previous.isAnomalous && !needsHeartbeat {
		return parts
	}

	part := Episode{
		Key: point.Key, Hash: point.Key.Hash(), Kind: point.Kind,
		OnsetMs: c.timeMs, LastMs: c.timeMs, AlertMs: NoAlert, StepMs: c.timeMs - previous.timeMs, ArrivalMs: arrivalMs,
	}
	if previous.timeMs == 0 || part.StepMs <= 0 { // the first point, or a clock that stepped back
		part.StepMs, previous.timeMs = minuteMs, c.timeMs
	}
	if needsHeartbeat {
		heartbeat := part
		heartbeat.IsHeartbeat = true
		parts = append(parts, heartbeat)
	}
	if previous.isAnomalous {
		part.OnsetMs = previous.timeMs // overlaps the previous part
	}
	switch {
	case c.isAnomalous && point.Maintenance&series.NoAlert == 0:
		part.Notifies = rule.NotifyIncident && point.Maintenance&series.Backlog == 0
		part.Peak = Peak{TimeMs: c.timeMs, Observed: verdict.Observed, Band: verdict.Band}
		if verdict.Score > 0 { // not NaN
			part.Peak.Score = min(verdict.Score, maxScore)
		}
		if verdict.Alert {
			part.AlertMs, part.AlertScore = c.timeMs, part.Peak.Score
		}
		if part.OnsetMs == c.timeMs {
			part.OnsetScore = part.Peak.Score
		}
	case previous.isAnomalous:
		part.IsRecovered = true
	default:
		return parts
	}
	if count := len(parts); count > 0 {
		if last := &parts[count-1]; last.GetHour() == part.GetHour() && last.OnsetMs <= part.OnsetMs && last.isContinuedBy(&part) {
			last.merge(&part)
			return parts
		}
	}
	return append(parts, part)
}
