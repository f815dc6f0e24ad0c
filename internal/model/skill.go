package model

import (
	"math"

	"github.com/anomalyd/anomalyd/internal/compress"
)

// skill measures out of sample whether a season improves the forecast.
type skill struct {
	gain         compress.Wide // mean absolute error without the season, less that with it
	meanError    compress.Wide // with the season
	meanResidual compress.Wide // of a slot from its mean, at a spread of 1
	updateCount  uint32
}

func (s *skill) observe(errorWithout, errorWith, residual, rate float64) {
	s.gain.Follow(math.Abs(errorWithout)-math.Abs(errorWith), rate)
	followMagnitude(&s.meanError, math.Abs(errorWith), 8, rate)
	followMagnitude(&s.meanResidual, math.Abs(residual), 2.5, rate)
}

// getStrength returns the fraction of the variance that the season explains, in 255ths, or 0 if it is not to be used.
// A season comes into use when its gain is significant over sampleCount slots, and stays while it has any gain.
func (s *skill) getStrength(inUse bool, sampleCount, minError float64, parameters *Parameters) uint8 {
	gain, meanError := s.gain.Get(), max(s.meanError.Get(), minError)
	if gain <= 0 || !inUse && (sampleCount < 1 || gain < (parameters.MinSeasonGain+2/math.Sqrt(sampleCount))*meanError) {
		return 0
	}
	ratio := meanError / (meanError + gain)
	return uint8(compress.Clamp(255*(1-ratio*ratio), 1, 255))
}
