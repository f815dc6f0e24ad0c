package detect

import (
	"cmp"
	"math"

	"github.com/anomalyd/anomalyd/internal/model"
	"github.com/anomalyd/anomalyd/internal/series"
)

// updateLevels updates the levels from a normal value. It holds them through an episode, until its level is accepted.
func (s *Series) updateLevels(e *evaluation) {
	episode, p := &s.alert.episode, &e.prediction
	if s.band.probationPoints > 0 && e.score <= 1 {
		s.band.probationPoints--
	}
	if episode.pointCount > 0 || episode.cause == frozen {
		// A gap counts as one step, so that a series that comes back broken is not accepted at once.
		episode.heldMs = uint32(min(int64(episode.heldMs)+min(e.intervalMs, 2*s.model.GetStepMs()), math.MaxUint32))
	}
	switch {
	case episode.returnCount >= 2:
		s.model.RevertShift(episode.offset.Get())
		s.finishShift(e.value, e.rule)
	case episode.has(isActive) && episode.normalCount == 0 && (e.score > 1 || e.found.isNoisy || episode.cause == frozen) && s.isHoldOver(e):
		if episode.has(isShifted) || episode.cause == noise || episode.cause == frozen {
			s.acceptShift(e.parameters)
			s.finishShift(e.value, e.rule)
		} else {
			// The level is within the baseline's usual range, so only the short-term levels move.
			s.model.SetShortTermLevels(e.value, p)
			s.alert.habit.add(e.sample.TimeMs, episode.getEvidence(), e.parameters)
			s.clearEpisode(e.value, e.rule)
		}
		s.last.cause = accepted
	case e.score <= 1 && s.hasReturned(e):
		s.model.RevertShift(e.value - p.Baseline)
		s.finishShift(e.value, e.rule)
	case e.score <= 1:
		if _, ok := s.getTrendSide(e); ok && !episode.has(isActive) {
			s.model.MoveLevels(e.value - p.Expected)
		}
		width := max(e.limits.point[below], e.limits.point[above])
		baselineLimit := e.parameters.LearningLimit * max(e.limits.shift[below], e.limits.shift[above])
		limit := max(e.parameters.LearningLimit*width, baselineLimit)
		if !s.band.isReady() {
			// The limits rest on few points, or on none.
			if limit *= 3; s.band.limits[noiseLevel] == 0 {
				limit = cmp.Or(10*math.Abs(p.Baseline), math.MaxFloat64)
			}
			baselineLimit = limit
		}
		s.model.UpdateLevels(e.value, limit, baselineLimit, width, p, &e.parameters.Forecast)
	}
}

// hasReturned reports whether the last two values, though inside the band, were at the level before an accepted shift.
func (s *Series) hasReturned(e *evaluation) bool {
	former, residuals := s.model.GetFormerOffset(), &s.detectors.shift.residuals
	return math.Abs(former) > e.limits.noise && !s.alert.episode.has(isActive) &&
		max(math.Abs(residuals[0].Get()-former), math.Abs(residuals[1].Get()-former)) < 0.3*math.Abs(former)
}

func (s *Series) isHoldOver(e *evaluation) bool {
	episode, stepMs := &s.alert.episode, float64(s.model.GetStepMs())
	holdMs := episode.computeHoldMs(e.prediction.Baseline, e.found.isNoisy, &e.limits, e.parameters)
	if s.band.flags&isYoung != 0 {
		// A level that has lasted half as long as the series is as normal as the one before.
		holdMs = min(holdMs, float64(s.model.GetPointCount())*stepMs/3)
	}
	holdMs = max(holdMs, (minHoldPoints-0.5)*stepMs, 2*float64(e.rule.FireAfter.Milliseconds()))
	return float64(episode.heldMs) >= holdMs
}

// acceptShift makes the episode's level and noise the normal ones.
func (s *Series) acceptShift(parameters *Parameters) {
	episode := &s.alert.episode
	if episode.pointCount > 0 && episode.cause != noise {
		// The episode's mean is less noisy than its last point, but lags a series that is still moving.
		offset, last := episode.offset.Get(), s.detectors.shift.residuals[0].Get()
		if observed := s.getLastObserved(); s.last.flags&hasBand != 0 && episode.has(isShifted) {
			last = observed - s.last.band.Expected
		}
		if math.Abs(last-offset) > 3*s.detectors.noise.mean.Get() && episode.normalCount == 0 || s.detectors.flatline.runLength > 0 {
			offset = last
		}
		s.model.AcceptShift(offset)
	}
	if episode.cause == noise || episode.pointCount >= 2*minHoldPoints && s.detectors.noise.mean.Get() > s.band.limits[noiseLevel].Get() {
		s.band.flags |= isRestartNeeded
		s.model.RequestAdvance()
	}
	s.detectors.flatline.acceptRun()
	s.alert.habit.add(s.input.timeMs, episode.getEvidence(), parameters)
}

// finishShift ends the episode after the baseline has moved.
func (s *Series) finishShift(value float64, rule *series.Rule) {
	s.detectors.shift, s.detectors.collapse.sum = shiftDetector{}, 0
	s.band.flags |= hasLevelMoved
	s.clearEpisode(value, rule)
}

// clearEpisode ends the episode. An alert stays while value is past the hard limit.
func (s *Series) clearEpisode(value float64, rule *series.Rule) {
	old := s.alert.episode
	s.alert.episode = episode{}
	if !rule.HardLimit.Contains(value) {
		s.alert.episode = episode{sinceMs: old.sinceMs, cause: old.cause, flags: old.flags & (isActive | isFiring)}
	}
}

// advanceBlock is the work that needs the cold part: it ends one block of every stage, and starts the next.
func (s *Series) advanceBlock(e *evaluation) {
	b, episode, parameters := &s.band, &s.alert.episode, e.parameters
	s.coldChanged = true
	days, hasMoved := s.model.GetAge().Hours()/24, b.flags&hasLevelMoved != 0
	if b.flags&isRestartNeeded != 0 {
		b.restart(&s.maxima, s.detectors.noise.mean.Get())
	}
	b.closeBlock(&s.maxima, s.model.GetDeseasonalizedLevel(), s.model.GetAge(), s.model.GetStepMs(), s.model.GetJitter(), parameters)
	state := model.BandState{Width: b.getTypicalWidth(), IsAlerting: episode.has(isFiring), IsSigned: s.input.flags&isSigned != 0}
	seasonsChanged := s.model.Advance(e.sample.TimeMs, e.rule.Zone, state, &parameters.Forecast)
	days = s.model.GetAge().Hours()/24 - days

	level := s.model.GetDeseasonalizedLevel()
	s.alert.habit.decay(days, parameters)
	fraction := days / (days + max(parameters.RangeDays, 1000*float64(s.model.GetStepMs())/dayMs))
	b.valueRange.shrink(level, fraction)
	s.detectors.novelty.meanRange.shrink(level, fraction)
	if seasonsChanged {
		clear(s.maxima.values[collapseSum][:]) // the new season explains past shortfalls
	}
	if seasonsChanged || hasMoved || s.model.GetFormerOffset() != 0 || b.probationPoints > 0 {
		s.drift = drift{}
	}
	if episode.has(isActive) || s.detectors.collapse.isSparse() {
		return
	}
	minDistance := parameters.DriftMultiplier / 2 * b.limits[noiseLevel].Get()
	if distance := s.drift.update(level, days, minDistance, e.rule.Sensitivity, parameters); distance != 0 && isWatched(e.rule, getSide(distance)) {
		// The next points are reported against the level that the series departed from.
		s.model.MoveBaselineOnly(-distance)
		episode.noteAnomaly(e.sample.TimeMs, getSide(distance), distance, signals{isShifted: true})
		episode.flags |= isDrifting
	}
}
