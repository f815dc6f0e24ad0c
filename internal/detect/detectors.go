package detect

import (
	"math"

	"github.com/anomalyd/anomalyd/internal/compress"
	"github.com/anomalyd/anomalyd/internal/model"
)

// detectors are the tests besides the point outlier, each with a statistic of its own. The shift and the collapse
// detector narrow the band before a value is seen, so that a value which fires them is outside the band that is reported.
type detectors struct {
	noise    noiseDetector
	novelty  novelty
	shift    shiftDetector
	flatline flatlineDetector
	collapse collapseDetector
}

// shiftDetector fires when three consecutive values are outside the shift band around the baseline.
// No spike moves its statistic, so its band can be much narrower than the point band.
type shiftDetector struct {
	residuals [2]compress.Signed // from the baseline, latest first
}

// getSustained returns the residual that the last two values both reached, or 0 if their signs differ.
func (d *shiftDetector) getSustained() float64 {
	return getCommonPart(d.residuals[0].Get(), d.residuals[1].Get())
}

// update returns the residual that this value and the last two all reached.
func (d *shiftDetector) update(residual float64) float64 {
	sustained := getCommonPart(residual, d.getSustained())
	d.residuals = [2]compress.Signed{compress.SignedOf(residual), d.residuals[0]}
	return sustained
}

// getCommonPart returns the one of a and b that is nearer 0, or 0 if their signs differ.
func getCommonPart(a, b float64) float64 {
	if b > 0 {
		return compress.Clamp(a, 0, b)
	}
	return compress.Clamp(a, b, 0)
}

// collapseDetector is a CUSUM of the shortfall from a fraction of the baseline. It finds an outage that is inside
// the band, at night or among sparse events, and a scheduled job that does not run.
type collapseDetector struct {
	sum compress.Wide // as a fraction of its limit, which changes with the baseline
	// meanBaseline and meanLowBaseline average the baseline over all points, and over those below the fraction.
	meanBaseline, meanLowBaseline compress.Wide
}

// getCollapseBaseline returns the baseline, or 0 if it is only a rounding error.
func getCollapseBaseline(p *model.Prediction) float64 {
	// The level's own noise must not make a baseline out of a time of day that is always zero.
	if baseline := min(p.Baseline, 2*p.Seasonal); baseline > model.ResolutionFloor*p.Resolution {
		return baseline
	}
	return 0
}

// getLowProbability returns how often a value is below the fraction, weighted by the baseline.
func (d *collapseDetector) getLowProbability(baseline float64) float64 {
	// The prior makes it 1 for a series that has only just left zero.
	prior := baseline / 8000
	return compress.Clamp((d.meanLowBaseline.Get()+prior)/(d.meanBaseline.Get()+prior), 0, 0.999)
}

// isSparse reports whether the series is often near zero.
func (d *collapseDetector) isSparse() bool { return d.getLowProbability(0) > 0.25 }

// getThreshold returns the value below which the sum would exceed its limit.
func (d *collapseDetector) getThreshold(baseline, limit float64, parameters *Parameters) float64 {
	return parameters.CollapseFraction*baseline + min(d.sum.Get()-1, 0)*limit
}

func (d *collapseDetector) update(value, baseline, limit, rate float64, parameters *Parameters) {
	shortfall := parameters.CollapseFraction * baseline
	// The cap lets a recovery show at once.
	d.sum.Set(compress.Clamp(d.sum.Get()+(shortfall-value)/limit, 0, 2))
	d.meanBaseline.Follow(baseline, rate)
	if value >= shortfall {
		baseline = 0
	}
	d.meanLowBaseline.Follow(baseline, rate)
}

// noiseDetector tracks the mean absolute residual, for a change of variance.
type noiseDetector struct{ mean compress.Wide }

// update clips the residual, so that an outlier is not taken for noise.
func (d *noiseDetector) update(residual, limit, rate float64) float64 {
	d.mean.Follow(min(math.Abs(residual), max(2*limit, 4*d.mean.Get())), rate)
	return d.mean.Get()
}

// flatlineDetector fires when a series that always moves stops moving.
type flatlineDetector struct{ runLength, longestRun uint16 }

func (d *flatlineDetector) getLimit(parameters *Parameters) float64 {
	return parameters.FlatlinePoints + parameters.FlatlineMultiplier*float64(d.longestRun)
}

// update reports whether the run of equal values is too long. A run of zeros is left to the collapse detector.
func (d *flatlineDetector) update(value, previous float64, isYoung bool, parameters *Parameters) bool {
	if value == previous {
		if d.runLength = max(d.runLength, d.runLength+1); isYoung {
			d.acceptRun()
		}
		return value != 0 && float64(d.runLength) > d.getLimit(parameters)
	}
	if d.runLength > d.longestRun {
		if float64(d.runLength) > d.getLimit(parameters) {
			d.runLength /= 4 // the next flatline must be about twice as long
		}
		d.acceptRun()
	}
	d.runLength = 0
	return false
}

func (d *flatlineDetector) acceptRun() { d.longestRun = max(d.longestRun, d.runLength) }

// drift detects a change that is slow enough for the baseline to follow. It is updated once a block.
type drift struct {
	reference    float64 // a much slower average of the deseasonalized level
	meanDistance float64
	// The largest distance of the current excursion from the reference, and of past ones.
	peak, pastPeak float64
	observedDays   float64
}

// update returns the level's distance from the reference if that is a drift, or else 0.
func (d *drift) update(level, days, minDistance, sensitivity float64, parameters *Parameters) float64 {
	if d.observedDays == 0 {
		d.reference = level
	}
	distance := level - d.reference
	limit := max(parameters.DriftMultiplier*d.meanDistance, parameters.DriftMultiplier/2*d.pastPeak, parameters.MinRelativeDrift*math.Abs(d.reference), minDistance) / sensitivity
	if d.observedDays += days; d.observedDays > parameters.DriftDays/2 && math.Abs(distance) > limit {
		d.meanDistance = math.Abs(distance) // a drift that continues is reported once
		return distance
	}
	d.pastPeak /= 1 + days/parameters.RangeDays
	if d.peak = max(d.peak, math.Abs(distance)); math.Abs(distance) < d.peak/2 {
		d.peak, d.pastPeak = 0, max(d.pastPeak, d.peak)
	}
	rate := min(days/min(d.observedDays, parameters.DriftDays), 0.1)
	if days > 0 {
		d.reference += rate * distance
		d.meanDistance += max(rate/2, min(days/d.observedDays, 1)) * (math.Abs(distance) - d.meanDistance)
	}
	return 0
}

// signals are what the detectors found in one value.
type signals struct {
	isShifted, isCollapsed, isNoisy, isFlat bool
}

// update runs the detectors on a value, and returns their statistics in peaks. center is the level that the
// series is at: the forecast, or the level of a running episode.
func (d *detectors) update(value, previous, center float64, p *model.Prediction, l *limits, isSigned, isNew bool, slowRate float64, parameters *Parameters, peaks *[statisticCount]float64) (found signals) {
	perSpread := 1 / p.Spread
	if p.Margin > 0 {
		perSpread = l.noise / max(p.Margin, l.noise) // a deviation within the margin is expected
	}
	residual, sustained := value-p.Expected, d.shift.update(value-p.Baseline)
	peaks[pointBelow+getSide(residual)] = math.Abs(residual) * perSpread
	peaks[shiftBelow+getSide(sustained)] = math.Abs(sustained) * perSpread
	peaks[noiseLevel] = d.noise.update((value-center)*perSpread, l.noise, max(parameters.NoiseRate, slowRate))
	if !isSigned {
		baseline := getCollapseBaseline(p)
		found.isCollapsed = value < d.collapse.getThreshold(baseline, l.collapse, parameters)
		d.collapse.update(value, baseline, l.collapse, slowRate, parameters)
		peaks[collapseSum] = d.collapse.sum.Get() * l.collapse
		if p.Margin > 0 {
			peaks[collapseSum] = 0
		}
	}
	found.isShifted = math.Abs(sustained) > l.shift[getSide(sustained)]
	found.isNoisy = peaks[noiseLevel] > l.noise
	found.isFlat = d.flatline.update(value, previous, isNew, parameters)
	return found
}
