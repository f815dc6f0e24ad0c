package detect

import (
	"math"

	"github.com/anomalyd/anomalyd/internal/compress"
	"github.com/anomalyd/anomalyd/internal/series"
)

// minCollapseLevel, as a fraction of the range of past values, is the baseline below which a series that
// has been idle before is idle now: what is left of its last burst cannot collapse.
const minCollapseLevel = 0.01

// computeLimits fills e.limits, with the allowances that the state of the other stages calls for.
func (s *Series) computeLimits(e *evaluation) {
	s.band.computeLimits(&e.prediction, e.increment, e.rule, e.parameters, &e.limits)
	l, level := &e.limits, math.Abs(e.prediction.Baseline)
	if s.input.flags&isSigned == 0 {
		// Low values are normal among sparse events, and so are short runs of events in a series that is almost always low.
		probability := s.detectors.collapse.getLowProbability(level)
		bits := -compress.Log2(probability)
		runLength := e.parameters.CollapseBits/bits - 1
		if s.detectors.collapse.isSparse() {
			runLength = max(runLength, 2*float64(s.detectors.flatline.longestRun)) // events may come in bursts
		}
		if level < minCollapseLevel*s.band.valueRange.getSpan() && s.detectors.flatline.longestRun > 60 {
			runLength = math.MaxUint16
		}
		l.collapse = max(l.collapse, runLength*e.parameters.CollapseFraction*level)
		if bits < 4 {
			l.severity = [2]float64{max(l.severity[below], level*min(4*probability, 1.01)), max(l.severity[above], l.point[above]*compress.Exp2(-8*bits))}
			l.shift = [2]float64{max(l.shift[below], l.severity[below]), max(l.shift[above], l.severity[above])}
		}
	}
	if former := s.model.GetFormerOffset(); former != 0 {
		width := e.parameters.AcceptedShiftWidth * math.Abs(former)
		l.shift = [2]float64{max(l.shift[below], min(width, 0.6*level)), max(l.shift[above], min(width, 1.1*level))}
	}
	if episode := &s.alert.episode; episode.pointCount > 0 {
		// Those allowances only keep an episode from starting.
		l.shift[episode.getSide()] = l.severity[episode.getSide()]
	}
	if side, ok := s.getTrendSide(e); ok {
		l.widen(side, l.point[side]*float64(e.intervalMs)/float64(s.model.GetStepMs()))
	}
	if s.alert.episode.cause == noise {
		l.noise *= e.parameters.ReleaseFraction
	}
	// A rollout moves traffic between replicas: a new one may be at half or twice the inherited rate.
	isRate := s.input.kind != series.KindGauge && s.input.kind != series.KindMean
	if isNew := s.band.probationPoints > 0; isNew && isRate {
		l.widen(below, 0.6*level)
		l.widen(above, 1.1*level)
	} else if isNew || isRate && len(e.rule.InheritIgnoring) > 0 {
		l.widen(below, 0.45*level)
		l.widen(above, 0.6*level)
	}
}

// getTrendSide returns the direction of a series that only rises or only falls, if the point comes after a gap.
func (s *Series) getTrendSide(e *evaluation) (side int, ok bool) {
	if e.intervalMs < 3*s.model.GetStepMs() {
		return 0, false
	}
	sustained := s.detectors.shift.getSustained()
	// The baseline lags such a series by far more than its noise.
	return getSide(sustained), math.Abs(sustained) > 8*e.limits.noise
}

// hasSteadyNoise reports whether the series has a usual noise to compare with.
func (s *Series) hasSteadyNoise() bool {
	return s.band.flags&isYoung == 0 && !s.detectors.collapse.isSparse()
}

// computeBand returns the values at which no detector would fire. It does not depend on the value.
func (s *Series) computeBand(e *evaluation) series.Band {
	p, l, episode := &e.prediction, &e.limits, &s.alert.episode
	expected, widths := p.Expected, l.point
	sustained := s.detectors.shift.getSustained()
	side := getSide(sustained)
	isArmed := math.Abs(sustained) > l.shift[side]
	if !isArmed {
		side = episode.getSide()
	}
	if isArmed || episode.has(isShifted) {
		expected, widths[side], widths[1-side] = p.Baseline, l.shift[side], max(l.point[1-side], l.shift[1-side])
	}
	if side, distance := episode.getSide(), math.Abs(p.Baseline+episode.offset.Get()-expected); episode.has(isDrifting) {
		widths[side] = min(widths[side], distance/2)
	} else if episode.cause != noCause && episode.pointCount > 0 {
		// Hysteresis: an alert ends when the series is nearer its baseline than the level that it moved to.
		widths[side] = min(widths[side], max(distance/2, e.parameters.ReleaseFraction*widths[side]))
	}
	if s.detectors.noise.mean.Get() > l.noise && !isArmed && !episode.has(isShifted) && s.hasSteadyNoise() {
		// The noise detector has fired, so a point that only such noise explains is anomalous.
		widths = [2]float64{widths[below] * e.parameters.NoisyWidth, widths[above] * e.parameters.NoisyWidth}
	}
	// The way back to the baseline is no anomaly.
	side = getSide(p.Baseline - expected)
	widths[side] = max(widths[side], math.Abs(p.Baseline-expected)+e.parameters.BaselineMargin*widths[side])
	isSigned := s.input.flags&isSigned != 0
	if threshold := s.detectors.collapse.getThreshold(getCollapseBaseline(p), l.collapse, e.parameters); !isSigned && threshold > max(expected-widths[below], 0) {
		if s.detectors.collapse.sum > 0 || expected < 2*threshold {
			expected = p.Baseline
		}
		widths[below] = expected - threshold
	}
	return buildBand(expected, widths, isSigned, e.rule)
}
