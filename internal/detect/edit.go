package detect

import (
	"math"

	"github.com/anomalyd/anomalyd/internal/series"
)

// probationPoints is how many normal points a series with an inherited model takes to find its own level.
const probationPoints = 30

// ResetCold continues from the hot part after the cold part was lost. Seasons are learned again.
func (s *Series) ResetCold() {
	s.model.ResetCold()
	s.clearColdState()
	s.coldLoaded, s.coldChanged = true, true
}

// AcceptLevel ends the alert and makes the current level the expected one. With no episode it changes nothing.
func (s *Series) AcceptLevel() {
	if !s.alert.episode.has(isActive) {
		return
	}
	s.acceptShift(s.getParameters())
	rule := series.DefaultRule()
	s.finishShift(0, &rule)
	if s.last.flags&hasBand != 0 {
		s.last.cause = accepted
	}
}

// MergeModel gives s the seasons and the band of trained, which learned the same series' history separately.
// It does nothing if s covers as much time. Both need their cold parts.
func (s *Series) MergeModel(trained *Series, _ *series.Rule) (changed bool) {
	isNew := s.input.flags&hasPoint == 0
	if trained.input.flags&hasPoint == 0 || !isNew && (!s.hasSameMeaning(trained) || trained.model.GetAge() <= s.model.GetAge()) {
		return false
	}
	if isNew {
		s.input, s.last = trained.input, trained.last
		s.input.flags |= anySource
	}
	s.copyModel(trained)
	return true
}

// InheritModel starts a new series from the model of a mature one. Both need their cold parts.
// It reports whether donor had a band to give.
func (s *Series) InheritModel(donor *Series, _ *series.Rule) bool {
	if !donor.band.isReady() || s.input.flags&hasPoint != 0 {
		return false
	}
	s.input = input{kind: donor.input.kind, configVersion: 1, counterEvidence: donor.input.counterEvidence}
	s.copyModel(donor)
	s.model.RestartAverages()
	s.band.probationPoints = probationPoints
	return true
}

func (s *Series) hasSameMeaning(other *Series) bool {
	return s.input.kind.String() == other.input.kind.String()
}

// copyModel replaces what s has learned, and keeps its last point, its alert and its feedback.
func (s *Series) copyModel(source *Series) {
	feedbackSteps := s.band.feedbackSteps
	s.model.CopyFrom(&source.model)
	s.model.ResetStep()
	s.band, s.maxima, s.drift, s.alert.habit, s.coldChanged = source.band, source.maxima, source.drift, source.alert.habit, true
	s.detectors = detectors{noise: source.detectors.noise, novelty: source.detectors.novelty}
	s.detectors.flatline.longestRun = max(source.detectors.flatline.longestRun, source.detectors.flatline.runLength)
	s.input.flags |= source.input.flags & (isSigned | isFractional)
	s.band.feedbackSteps = feedbackSteps
}

// adjustToStep widens the band after the step has become shorter by ratio. A rate or a mean over a shorter
// time is noisier, more points reach higher maxima, and a gauge repeats its value more often.
func (s *Series) adjustToStep(ratio float64) {
	exponent := 0.5
	if s.input.kind == series.KindGauge {
		exponent = 0.1
	}
	factor := math.Pow(ratio, exponent)
	s.maxima.scale(factor)
	s.detectors.flatline.longestRun = uint16(min((float64(s.detectors.flatline.longestRun)+1)*ratio, math.MaxUint16))
}
