package detect

import (
	"math"

	"github.com/anomalyd/anomalyd/internal/compress"
)

const (
	evidenceUnits = 64
	habitUnits    = 256
	// maxPointEvidence bounds what one point adds.
	maxPointEvidence = 8
	// maxHabitEvidence bounds the usual evidence, so that a long episode alerts even while its series flaps.
	maxHabitEvidence = 25
	// probationEvidencePoints is how many anomalous points an inherited model needs, to outlast a warm-up.
	probationEvidencePoints = 4
)

// habit is the suppression policy's memory: how often the series has episodes, and how large they are.
type habit struct {
	count         uint16 // in habitUnits, decaying
	evidence      uint16 // of a usual episode, in evidenceUnits
	lastEndMinute uint32
}

// computeEvidence returns what one anomalous point adds to its episode.
func computeEvidence(score float64, found signals, stepMs int64, parameters *Parameters) float64 {
	evidence := parameters.BaseEvidence + compress.Log2(score)
	if found.isCollapsed || found.isNoisy {
		evidence += parameters.DetectorEvidence
	}
	return min(evidence, maxPointEvidence) * max(1+parameters.StepEvidence*compress.Log2(float64(stepMs)/minuteMs), 0.5)
}

// suppresses reports whether the episode is like the series' recent ones. isNovel says that its value is beyond any of theirs.
func (h *habit) suppresses(e *episode, baseline float64, isNovel bool, parameters *Parameters) bool {
	count := float64(h.count) / habitUnits
	if count > 1.5 && float64(e.sinceMs/minuteMs-int64(h.lastEndMinute)) < parameters.FlapMinutes {
		return e.getEvidence() < parameters.HabitMargin*float64(h.evidence)/evidenceUnits
	}
	isSmall := math.Abs(e.offset.Get()) < parameters.HabitShift*math.Abs(baseline)
	return !isNovel && (count > parameters.HabitCount && e.pointCount < 2 || count > parameters.HabitCount && isSmall)
}

// add counts an episode that has ended, unless it was far from alerting.
func (h *habit) add(endMs int64, evidence float64, parameters *Parameters) {
	if evidence < parameters.AlertEvidence/2 {
		return
	}
	evidence = min(evidence, maxHabitEvidence) * evidenceUnits
	h.count, h.lastEndMinute = uint16(min(int(h.count)+habitUnits, math.MaxUint16)), uint32(endMs/minuteMs)
	h.evidence = uint16(float64(h.evidence) + max(habitUnits/float64(h.count), 0.3)*(evidence-float64(h.evidence)))
}

func (h *habit) decay(days float64, parameters *Parameters) {
	h.count = uint16(float64(h.count) / (1 + days/parameters.HabitDays))
}

// applySuppression is the suppression policy. It gives the episode a cause once it deserves an alert, or returns why it does not.
func (s *Series) applySuppression(e *evaluation) (suppressed cause) {
	episode, p := &s.alert.episode, &e.prediction
	residual := e.value - p.Baseline
	if former := s.model.GetFormerOffset(); former != 0 && !(e.found.isCollapsed && e.value < p.Baseline/50) &&
		math.Abs(residual-former) < min(max(e.limits.shift[getSide(residual-former)], 0.4*math.Abs(former)), 0.6*math.Abs(former)) {
		episode.returnCount++
		return returned
	}
	if episode.returnCount = 0; s.last.flags&isUnwatched != 0 {
		return noCause
	}
	evidence := computeEvidence(e.score, e.found, s.model.GetStepMs(), e.parameters)
	if s.band.flags&isYoung != 0 && (e.limits.point[above] > math.Abs(p.Baseline) || s.detectors.collapse.isSparse()) {
		// Nobody knows yet which bursts are usual for a young series that is mostly zero, so they must last.
		stepHours := float64(s.model.GetStepMs()) / hourMs
		evidence = min(evidence, e.parameters.AlertEvidence*stepHours*2*(1+stepHours*float64(s.model.GetPointCount())))
		if residual < 0 && !e.found.isCollapsed {
			evidence = 0
		}
	}
	if residual > 0 && residual < 2.5*e.limits.point[above] {
		// An ordinary event is far from the baseline of a series that is mostly zero.
		evidence *= max(1-s.detectors.collapse.getLowProbability(0), 0.3)
	}
	episode.addEvidence(evidence)
	valueRange := &s.band.valueRange
	margin := valueRange.getSpan()
	isNovel := e.value > valueRange.high.Get()+margin || e.value < valueRange.low.Get()-margin
	isDue := episode.getEvidence() >= e.parameters.AlertEvidence && !s.alert.habit.suppresses(episode, p.Baseline, isNovel, e.parameters)
	if s.band.probationPoints > 0 {
		// A warm-up keeps converging.
		isDue = episode.pointCount >= probationEvidencePoints && math.Abs(residual) > 0.8*math.Abs(s.detectors.shift.residuals[1].Get())
	}
	switch {
	case episode.cause != noCause:
	case isDue:
		episode.cause = episode.getCause(e.found)
	case episode.getEvidence() >= e.parameters.AlertEvidence:
		return habitual
	default:
		return minor
	}
	return noCause
}
