package detect

import (
	"cmp"
	"math"

	"github.com/anomalyd/anomalyd/internal/compress"
	"github.com/anomalyd/anomalyd/internal/series"
)

const (
	// An episode ends after clearPoints normal points and minClearMs, unless the rule says otherwise.
	clearPoints = 3
	minClearMs  = minuteMs
	// minHoldPoints lets the shift detector see an episode before its level is accepted.
	minHoldPoints = 4
	// abruptPoints is the most anomalous points that make a spike or a dip, and not a shift.
	abruptPoints = 3
)

// alertState is the state machine normal → episode → pending → firing → normal.
type alertState struct {
	habit   habit
	episode episode
}

// episode is a run of abnormal points, during which the levels are held. It is all zero otherwise.
type episode struct {
	sinceMs     int64         // when the alert opened; until then, when the episode began
	offset      compress.Wide // the series' level, relative to the baseline
	heldMs      uint32        // since the first anomalous point on this side
	normalMs    uint32        // since the last abnormal point
	evidence    uint16        // in evidenceUnits
	pointCount  uint8         // of anomalous points
	returnCount uint8         // of consecutive points at the former level
	normalCount uint8
	cause       cause // set once the episode deserves an alert
	flags       episodeFlags
	_           [5]byte
}

type episodeFlags uint8

const (
	isActive episodeFlags = 1 << iota
	isFiring
	isAbove    // the side of its last anomalous point
	isShifted  // the band is centred on the baseline
	isOutage   // the collapse detector has fired
	isDrifting // the baseline was moved back by a drift
)

func (e *episode) has(flags episodeFlags) bool { return e.flags&flags != 0 }

func (e *episode) getSide() int {
	if e.has(isAbove) {
		return above
	}
	return below
}

func (e *episode) getEvidence() float64 { return float64(e.evidence) / evidenceUnits }

func (e *episode) addEvidence(evidence float64) {
	e.evidence = uint16(min(float64(e.evidence)+evidence*evidenceUnits+0.5, math.MaxUint16))
}

// noteAbnormal starts the episode if need be, and restarts the wait for its end.
func (e *episode) noteAbnormal(timeMs int64) {
	if !e.has(isActive) {
		e.sinceMs, e.flags = timeMs, e.flags|isActive
	}
	e.normalMs, e.normalCount = 0, 0
}

// noteAnomaly adds an anomalous point at offset from the baseline. A change of side starts a new episode, unless an alert is due.
func (e *episode) noteAnomaly(timeMs int64, side int, offset float64, found signals) {
	const offsetRate = 0.25
	if e.pointCount > 0 && side != e.getSide() {
		e.pointCount, e.flags = 0, e.flags&^(isShifted|isOutage|isDrifting)
		if !found.isNoisy {
			e.heldMs = 0
		}
		if e.cause == noCause && !found.isNoisy {
			*e = episode{}
		}
	}
	e.noteAbnormal(timeMs)
	e.pointCount = max(e.pointCount, e.pointCount+1)
	e.offset.Follow(offset, max(offsetRate, 1/float64(e.pointCount)))
	if e.flags &^= isAbove; side == above {
		e.flags |= isAbove
	}
	if found.isShifted || found.isCollapsed {
		e.flags |= isShifted
	}
	if found.isCollapsed {
		e.flags |= isOutage
	}
}

// noteNormal adds a normal point, and reports whether the episode is over.
func (e *episode) noteNormal(intervalMs int64, rule *series.Rule) bool {
	e.normalMs, e.normalCount = uint32(min(int64(e.normalMs)+intervalMs, math.MaxUint32)), max(e.normalCount, e.normalCount+1)
	if e.has(isFiring) && rule.ClearAfter > 0 {
		return int64(e.normalMs) >= rule.ClearAfter.Milliseconds()
	}
	// An alert that has lasted waits longer, so that an intermittent failure stays one alert.
	return e.normalCount >= clearPoints+min(e.pointCount/16, 2) && e.normalMs >= minClearMs
}

// getCause names the alert that the episode's evidence has earned.
func (e *episode) getCause(found signals) cause {
	switch {
	case e.has(isDrifting):
		return drifted
	case found.isNoisy && !e.has(isShifted):
		return noise
	case e.pointCount > abruptPoints:
		return shift
	case e.has(isAbove):
		return spike
	}
	return dip
}

// computeHoldMs returns how long the episode lasts before its level is accepted as normal.
func (e *episode) computeHoldMs(baseline float64, isNoisy bool, l *limits, parameters *Parameters) float64 {
	offset := e.offset.Get()
	switch {
	case e.cause == frozen || e.has(isOutage) && baseline+offset < parameters.CollapseFraction*baseline:
		return parameters.OutageHoldHours * hourMs
	case e.cause == noise || isNoisy && !e.has(isShifted):
		return 8 * parameters.HoldMinutes * minuteMs
	}
	severity := math.Abs(offset) / l.severity[e.getSide()]
	holdMs := parameters.HoldMinutes * minuteMs * severity * severity
	if ratio := 1 + offset/baseline; e.has(isShifted) && ratio > 0 {
		// A doubling or a halving is held for the longest time, however wide the band.
		octaves := compress.Log2(ratio) * compress.Log2(ratio)
		holdMs = max(holdMs, parameters.RelativeHoldHours*hourMs*octaves*octaves)
	}
	if e.has(isDrifting) {
		holdMs = max(holdMs, 8*parameters.HoldMinutes*minuteMs)
	}
	return min(holdMs, parameters.MaxHoldHours*hourMs)
}

// fire opens the alert of an episode that deserves one. It returns why it did not.
func (e *episode) fire(timeMs int64, rule *series.Rule, windows series.Maintenance) cause {
	switch {
	case e.cause == noCause:
	case windows&series.NoAlert != 0:
		e.flags &^= isFiring
		return maintenance
	case e.has(isFiring):
	case e.normalCount > 0 || rule.FireAfter > 0 && timeMs-e.sinceMs < rule.FireAfter.Milliseconds():
		return pending
	default:
		e.flags, e.sinceMs = e.flags|isFiring, timeMs
	}
	return noCause
}

// updateAlert adds the point to the episode, and opens or ends the alert. It returns why an anomaly or a breach opened none.
func (s *Series) updateAlert(e *evaluation) (suppressed cause) {
	episode, timeMs := &s.alert.episode, e.sample.TimeMs
	var breach cause
	switch {
	case !e.rule.HardLimit.Contains(e.value):
		breach = hardLimit
	case e.rule.Threshold.Contains(e.value):
	case !s.band.isReady() || e.score > 1:
		breach = threshold
	default:
		suppressed = gated
	}
	isFlat := e.found.isFlat && e.rule.Direction == series.DirectionBoth
	switch {
	case e.score > 1:
		episode.noteAnomaly(timeMs, getSide(e.value-e.band.Expected), e.value-e.prediction.Baseline, e.found)
		suppressed = s.applySuppression(e)
	case breach != noCause || isFlat || e.found.isNoisy && episode.has(isActive) && (episode.cause == noise || episode.cause == noCause) && !episode.has(isShifted):
		episode.noteAbnormal(timeMs)
	case episode.has(isActive) && episode.noteNormal(e.intervalMs, e.rule):
		if episode.has(isShifted) {
			s.model.SetShortTermLevels(e.value, &e.prediction)
		}
		s.endEpisode(e.parameters)
	}
	if isFlat && episode.cause == noCause {
		episode.cause = frozen
	}
	if breach > episode.cause && !episode.has(isFiring) {
		episode.cause = breach
	}
	if held := episode.fire(timeMs, e.rule, e.sample.Maintenance); suppressed != gated {
		suppressed = cmp.Or(held, suppressed)
	}
	return suppressed
}

func (s *Series) endEpisode(parameters *Parameters) {
	s.alert.habit.add(s.input.timeMs, s.alert.episode.getEvidence(), parameters)
	s.alert.episode = episode{}
}
