// Package period finds the period of a history.
package period

import (
	"math"

	"gonum.org/v1/gonum/floats"
)

// MaxHistory is the longest history that can be searched.
const MaxHistory = 192

const (
	minCycles = 3 // a period must fit in the history this many times
	// minCorrelation is what a history must share with itself one period later. Noise stays under 0.25.
	minCorrelation = 0.4
	// nearBest lets a period win over its multiples, which correlate about as well.
	nearBest = 0.85
	// fineLag is the least lag at which a fraction of a sample no longer hides a period.
	fineLag = 16
	// trendRadius is half the window, in samples, of the average that is taken out as trend.
	trendRadius = MaxHistory / minCycles / 2
)

// Correlogram is how well a history matches itself at each lag, from -1 to 1. Reusing one saves an allocation.
type Correlogram struct {
	byLag     [MaxHistory * 2 / 3]float64
	detrended [MaxHistory]float64 // the history less its trend
}

// Measure fills c from evenly spaced samples, which are left as they are.
func (c *Correlogram) Measure(history *[MaxHistory]float64) {
	var energy [MaxHistory + 1]float64
	detrended := &c.detrended
	for i, x := range history {
		energy[i+1] = energy[i] + x
	}
	for i, x := range history {
		from, to := max(i-trendRadius, 0), min(i+trendRadius+1, MaxHistory)
		detrended[i] = x - (energy[to]-energy[from])/float64(to-from)
	}
	for i, x := range detrended {
		energy[i+1] = energy[i] + x*x
	}
	for lag := range c.byLag {
		overlap := MaxHistory - lag
		// The mean of both ends' energy, so that two lone spikes do not make a perfect match.
		norm := max((energy[overlap]+energy[MaxHistory]-energy[lag])/2, energy[MaxHistory]*float64(overlap)/MaxHistory)
		c.byLag[lag] = 0
		if norm > 0 {
			c.byLag[lag] = floats.Dot(detrended[:overlap], detrended[lag:MaxHistory]) / norm
		}
	}
}

// GetCorrelation returns the correlation at about the given lag, and false if the history cannot show that period.
func (c *Correlogram) GetCorrelation(lag float64) (float64, bool) {
	if blurred := lag < fineLag && math.Abs(lag-math.Round(lag)) > 0.1; blurred || !(lag >= 2 && lag <= MaxHistory/minCycles) {
		return 0, false
	}
	return max(c.byLag[int(lag)], c.byLag[int(math.Ceil(lag))]), true
}

// FindPeriod returns the shortest lag at which the history repeats, in samples, and how far off it may be.
// It returns 0 if the history does not repeat.
func (c *Correlogram) FindPeriod() (period, tolerance float64) {
	var heights [MaxHistory/minCycles + 1]float64
	best, trough := 0.0, c.byLag[1]
	for lag := 2; lag < len(heights); lag++ {
		r := c.byLag[lag]
		trough = min(trough, r)
		// A trend or a random walk correlates at every lag. A season falls away and comes back, twice.
		if r >= c.byLag[lag-1] && r > c.byLag[lag+1] && r-trough >= minCorrelation && c.byLag[c.findPeakNear(2*lag)] >= minCorrelation/2 {
			heights[lag] = r
			best = max(best, r)
		}
	}
	if best < minCorrelation {
		return 0, 0
	}
	lag := 2
	for heights[lag] < nearBest*best {
		lag++
	}
	// Each further multiple of the period pins it down more finely.
	period, cycles := c.interpolatePeak(lag), 1.0
	for range (len(c.byLag)-3)/lag - 1 {
		cycles++
		period = c.interpolatePeak(c.findPeakNear(int(cycles*period+0.5))) / cycles
	}
	// Taking out the trend bends a long wave a little, as does a sample's width a short one.
	return period, (0.5 + period/trendRadius) / cycles
}

// findPeakNear returns the best of a lag and its neighbours.
func (c *Correlogram) findPeakNear(lag int) int {
	lag = min(max(lag, 2), len(c.byLag)-3)
	return lag - 1 + floats.MaxIdx(c.byLag[lag-1:lag+2])
}

// interpolatePeak returns the top of the parabola through a lag and its neighbours.
func (c *Correlogram) interpolatePeak(lag int) float64 {
	before, at, after := c.byLag[lag-1], c.byLag[lag], c.byLag[lag+1]
	curvature := before - 2*at + after
	if curvature >= 0 {
		return float64(lag)
	}
	return float64(lag) + min(max((before-after)/(2*curvature), -0.5), 0.5)
}
