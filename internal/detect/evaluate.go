package detect

import (
	"math"

	"github.com/anomalyd/anomalyd/internal/model"
	"github.com/anomalyd/anomalyd/internal/series"
)

// evaluation is what the stages have computed for one point.
type evaluation struct {
	sample     *series.Sample
	rule       *series.Rule
	parameters *Parameters
	observation
	prediction model.Prediction
	limits     limits
	band       series.Band
	score      float64 // on either side, watched or not
	found      signals
}

// NeedsCold reports whether EvaluatePoint would touch the cold part.
func (s *Series) NeedsCold(sample *series.Sample, _ *series.Rule) bool {
	return (s.model.IsAdvanceDue(sample.TimeMs) || s.getNextKind(sample) != series.KindUnknown) &&
		s.input.classify(sample, s.model.GetStepMs()) == series.StatusScored
}

func (s *Series) getNextKind(sample *series.Sample) series.Kind {
	return s.input.getNextKind(sample, s.alert.episode.has(isFiring))
}

// EvaluatePoint fills v and learns from the sample, which has passed its Check and has a Kind.
// It reports whether the state changed.
func (s *Series) EvaluatePoint(sample *series.Sample, rule *series.Rule, v *series.Verdict) (changed bool) {
	switch status := s.input.classify(sample, s.model.GetStepMs()); status {
	case series.StatusSkipped:
		*v = series.NewEmptyVerdict(status, ReasonOtherSource)
		return false
	case series.StatusLate:
		*v = series.NewEmptyVerdict(status, ReasonLate)
		return s.input.late.add(sample)
	case series.StatusDuplicate:
		s.fillVerdict(v)
		v.Status = status
		return false
	}
	e := evaluation{sample: sample, rule: rule, parameters: s.getParameters()}
	if kind := s.getNextKind(sample); kind != series.KindUnknown {
		restarted := s.input.restartAs(kind)
		s.Reset()
		s.input = restarted
	}
	isAdvanceDue, previous, wasFiring := s.model.IsAdvanceDue(sample.TimeMs), s.getLastObserved(), s.alert.episode.has(isFiring)
	isSameSource := sample.Source == s.input.source
	s.input.noteOrder(sample, s.model.GetStepMs())
	s.input.observe(sample, &e.observation)
	if oldStepMs := s.model.GetStepMs(); e.intervalMs > 0 && isSameSource {
		if s.model.ObserveInterval(e.intervalMs); oldStepMs >= 2*s.model.GetStepMs() && isAdvanceDue {
			s.adjustToStep(float64(oldStepMs) / float64(s.model.GetStepMs()))
		}
	}
	if isAdvanceDue {
		s.advanceBlock(&e)
	}
	if s.scoreValue(&e) {
		s.runDetectors(&e, previous)
	} else if e.doubt == noObservations && s.alert.episode.has(isActive) && s.alert.episode.noteNormal(e.intervalMs, rule) {
		s.endEpisode(e.parameters)
	}
	s.fillVerdict(v)
	v.Opened = v.Alert && !wasFiring
	return true
}

// scoreValue fixes the band, and then scores the value against it. It reports whether there is a value to go on with.
func (s *Series) scoreValue(e *evaluation) bool {
	s.last = lastVerdict{}
	if s.model.IsInitialized() {
		s.model.Predict(e.sample.TimeMs, &e.prediction)
		s.computeLimits(e)
	}
	if s.band.isReady() {
		e.band = s.computeBand(e)
		e.score = computeScore(e.value, &e.band)
		s.last.band, s.last.flags = e.band, hasBand
		if !isWatched(e.rule, getSide(e.value-e.band.Expected)) {
			s.last.flags |= isUnwatched
		}
	}
	if e.doubt != noCause && (math.IsNaN(e.value) || !s.band.isReady() || e.score > 1) {
		if s.last = (lastVerdict{flags: noObservation}); s.band.isReady() || e.doubt == noObservations {
			s.last.flags, s.last.cause = noObservation|isSkipped, e.doubt
		}
		return false
	}
	if s.input.kind != series.KindGauge {
		s.last.rate = e.value
	}
	return true
}

func isWatched(rule *series.Rule, side int) bool {
	return rule.Direction == series.DirectionBoth || rule.Direction == series.DirectionUp == (side == above)
}

// runDetectors runs the detectors and the alert state machine, and then learns from the value.
func (s *Series) runDetectors(e *evaluation, previous float64) {
	p, episode := &e.prediction, &s.alert.episode
	canLearn := e.doubt == noCause && e.sample.Maintenance&series.NoLearn == 0
	if !s.model.IsInitialized() {
		s.last.cause = s.updateAlert(e)
		if canLearn {
			s.initialize(e.value)
		}
		return
	}
	center := p.Expected
	if e.score > 1 && episode.pointCount > 0 && getSide(e.value-e.band.Expected) == episode.getSide() {
		center = p.Baseline + episode.offset.Get()
		if episode.pointCount > minHoldPoints {
			// The noise of a new level may be of another magnitude.
			e.limits.noise = max(e.limits.noise, math.Abs(episode.offset.Get())/8)
		}
	}
	// Only an episode's onset enters the statistics, so that a long incident does not widen the band.
	isTypical, slowRate := canLearn && episode.pointCount < 2*minHoldPoints && episode.cause != frozen && episode.cause != noise, 0.0
	if isTypical {
		slowRate = max(e.parameters.Forecast.SelectionRate/2, 1/float64(s.model.GetPointCount()))
	}
	var peaks [statisticCount]float64
	isNew := !s.band.isReady() || 4*uint32(s.detectors.flatline.runLength) > s.model.GetPointCount()
	e.found = s.detectors.update(e.value, previous, center, p, &e.limits, s.input.flags&isSigned != 0, isNew, slowRate, e.parameters, &peaks)
	e.found.isNoisy = e.found.isNoisy && s.hasSteadyNoise()
	if e.score <= 1 {
		s.band.observeStep(e.value, previous)
	}
	if isTypical {
		s.recordPeaks(&peaks)
	}
	if canLearn {
		s.model.Record(e.value, p)
	}
	wasDue := episode.cause != noCause
	s.last.cause = s.updateAlert(e)
	s.updatePriority(e, canLearn, !wasDue && episode.cause != noCause)
	if canLearn {
		s.updateLevels(e)
	}
}

func (s *Series) initialize(value float64) {
	if s.model.Initialize(value); s.model.IsInitialized() {
		s.detectors.novelty.mean.Set(s.model.GetOrigin())
		s.band.valueRange = valueRange{s.detectors.novelty.mean, s.detectors.novelty.mean}
		s.detectors.novelty.meanRange = s.band.valueRange
	}
}

func (s *Series) recordPeaks(peaks *[statisticCount]float64) {
	b := &s.band
	for statistic, peak := range peaks {
		if (statistic == shiftBelow || statistic == shiftAbove) && b.limits[statistic] > 0 && b.isReady() {
			peak = min(peak, 2*b.limits[statistic].Get())
		}
		if peak > b.peaks[statistic].Get() {
			b.observePeak(statistic, peak)
		}
	}
	if b.blockPoints = max(b.blockPoints, b.blockPoints+1); b.flags&hasShortBlocks != 0 && b.blockPoints >= b.minBlockPoints {
		s.model.RequestAdvance()
	}
}
