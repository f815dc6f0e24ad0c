package detect

import "github.com/anomalyd/anomalyd/internal/compress"

// novelty ranks a point by how far it exceeds anything that the series has done before.
type novelty struct {
	mean      compress.Wide
	meanRange valueRange
	mask      compress.Wide // what the next novelty must exceed, just after another
}

// update returns the point's novelty, of which 1 is a priority of 0.5.
func (n *novelty) update(value, valueExcess, valueSpan, width, alertNovelty float64, parameters *Parameters) float64 {
	n.mean.Follow(compress.Clamp(value, n.mean.Get()-4*valueSpan-width, n.mean.Get()+4*valueSpan+width), parameters.MeanNoveltyRate)
	meanSpan := n.meanRange.getSpan()
	meanExcess := n.meanRange.extend(n.mean.Get(), parameters.NoveltyRate*parameters.MeanNoveltyRate)
	result := alertNovelty
	if valueExcess > 0 {
		result = max(result, valueExcess/(parameters.NoveltyMargin*(valueSpan+width/4)))
	}
	if meanExcess > 0 {
		result = max(result, meanExcess/(parameters.MeanNoveltyMargin*(meanSpan+width/4)))
	}
	mask := n.mask.Get()
	if result <= mask {
		n.mask.Set(max(mask*(1-parameters.RefractoryRate), min(parameters.RefractoryFactor*result, mask)))
		return 0
	}
	const maxNovelty = 20
	if result > 0.5 {
		n.mask.Set(parameters.RefractoryFactor * min(result, maxNovelty))
	}
	return min(result, maxNovelty)
}

func (s *Series) updatePriority(e *evaluation, canLearn, isAlertDue bool) {
	var novelty float64
	if isAlertDue {
		novelty = 1
	}
	if canLearn {
		span := s.band.valueRange.getSpan()
		excess := s.band.valueRange.extend(e.value, e.parameters.RangeRate)
		novelty = s.detectors.novelty.update(e.value, excess, span, e.limits.point[above], novelty, e.parameters)
	}
	if s.last.flags&isUnwatched == 0 {
		// With no novelty, points still rank by how near the band's edge they are.
		novelty = max(novelty, min(e.score, 1)/16)
		s.last.priority = uint16(novelty / (1 + novelty) * priorityUnits)
	}
}
