package model

import (
	"math"

	"github.com/anomalyd/anomalyd/internal/compress"
)

// ratioUnits is the stored units in a fall of 100%.
const ratioUnits = 2048

// week is how each hour of the week deviates from the daily profile. A fall of a non-negative series is stored as a
// fraction of the daily profile, so that a quiet weekend stays right as traffic grows. Any other deviation is in units.
type week struct {
	weekState
	deviations [maxWeekSlots]compress.Half
	runs       outlierRuns
}

type weekState struct {
	unit      float64
	open      slotAverage
	skill     skill
	slotCount uint32
	isSigned  uint32        // 1 once the series has been negative
	bias      compress.Wide // the deviation that all slots share, as under a trend
	_         uint32
}

func (w *week) reset(slotCount int, isSigned uint32) {
	w.weekState = weekState{slotCount: uint32(slotCount), isSigned: isSigned}
	clear(w.deviations[:slotCount])
	w.runs = outlierRuns{}
}

func (w *week) isRatio(deviation float64) bool { return deviation < 0 && w.isSigned == 0 }

// getDeviation returns a slot's deviation from dayMean.
func (w *week) getDeviation(index int, dayMean float64) float64 {
	stored := w.deviations[index].Get()
	if w.isRatio(stored) {
		return stored / ratioUnits * dayMean
	}
	return stored * w.unit
}

// interpolate returns the correction to a slot's deviation at position, in slots from its middle.
// A step to the next slot that is as large as an outlier stays sharp.
func (w *week) interpolate(index int, position, deviation, dayMean float64, parameters *Parameters) float64 {
	neighbour := index + 1
	if position < 0 {
		neighbour = index + int(w.slotCount) - 1
	}
	step := w.getDeviation(neighbour%int(w.slotCount), dayMean) - deviation
	if math.Abs(step) > parameters.OutlierLimit*w.skill.meanResidual.Get() {
		return 0
	}
	return step * math.Abs(position)
}

func (w *week) setDeviation(index int, deviation, dayMean float64) {
	if w.isRatio(deviation) {
		// Rounding to the unit stores no bits of noise, except where the remainder is small.
		if deviation > -dayMean/2 && w.unit > 0 {
			deviation = math.Round(deviation/w.unit) * w.unit
		}
		w.deviations[index] = compress.HalfOf(compress.Clamp(deviation/math.Abs(dayMean), -1, 0) * ratioUnits)
		return
	}
	if w.unit == 0 {
		w.unit = roundToPowerOfTwo(math.Abs(deviation) / 512)
	}
	w.deviations[index] = compress.HalfOf(deviation / w.unit)
}

// observe adds a cell to its slot. dayMean and spread are the daily profile's at that cell, and a deviation under noise is no outlier.
func (w *week) observe(index int, value, dayMean, spread, noise float64, parameters *Parameters) {
	if w.open.cellCount > 0 && int(w.open.index) != index {
		w.updateSlot(noise, parameters)
	}
	w.open.add(index, [3]float64{value - dayMean, dayMean, compress.Clamp(spread, minSpread, maxSpreadGrowth)})
}

func (w *week) updateSlot(noise float64, parameters *Parameters) {
	index, deviation, dayMean, scale := int(w.open.index), w.open.values[0].Get(), w.open.values[1].Get(), w.open.values[2].Get()
	w.open = slotAverage{}
	w.skill.updateCount = max(w.skill.updateCount, w.skill.updateCount+1)
	sampleCount, slotCount := float64(w.skill.updateCount), float64(w.slotCount)
	stored := w.getDeviation(index, dayMean)
	bias, runLimit := w.bias.Get(), parameters.WeekRunLimit*parameters.OutlierLimit*w.skill.meanResidual.Get()*scale
	if w.isRatio(deviation) && dayMean > 0 {
		// The bias scales with what remains, and a fall by more than half is an outlier even at a noisy hour.
		bias, runLimit = bias*max(1+deviation/dayMean, 0), min(0.6*dayMean, runLimit)
	}
	deviation -= bias
	residual, limit := deviation-stored, max(parameters.OutlierLimit*w.skill.meanResidual.Get()*scale, 2*w.unit)
	// Incidents seldom recur at the same hour of consecutive weeks, so the second occurrence confirms.
	step, confirmed := w.runs.computeStep(index, residual, limit, max(runLimit, 2*w.unit, noise*scale), max(parameters.ProfileRate, 1/(sampleCount/slotCount+2)), 2)
	if w.isSigned == 0 && deviation < -0.6*dayMean && stored > -0.6*dayMean && w.hasIdleNeighbour(index) {
		step = residual // the first and last hours of an idle day differ too little from the night to be outliers
	}
	w.setDeviation(index, stored+step, dayMean)
	if math.Abs(residual) < limit {
		w.bias.Set(w.bias.Get() + residual*max(1/sampleCount, min(2/slotCount, 0.1)))
	}
	errorWithout, errorWith := deviation, residual
	if confirmed {
		// The week before predicted it, as far as is known.
		errorWithout, errorWith = min(math.Abs(deviation), 8*limit), 0
	}
	w.skill.observe(errorWithout, errorWith, residual/scale, max(1/sampleCount, 1/(3*max(slotCount, 24))))
	w.skill.meanError = min(w.skill.meanError, w.skill.meanResidual) // weekends that were not yet confirmed inflate it
}

func (w *week) hasIdleNeighbour(index int) bool {
	count := int(w.slotCount)
	return count > 7 && min(w.deviations[(index+1)%count], w.deviations[(index+count-1)%count]).Get() < -0.6*ratioUnits
}

// rescale keeps the unit near a third of the mean residual.
func (w *week) rescale() {
	unit := roundToPowerOfTwo(w.skill.meanResidual.Get() / 3)
	if unit == 0 || unit >= w.unit/2 && unit <= 2*w.unit {
		return
	}
	for _, stored := range w.deviations[:w.slotCount] {
		unit = max(unit, roundToPowerOfTwo(math.Abs(stored.Get())*w.unit/(1<<20)))
	}
	for i, stored := range w.deviations[:w.slotCount] {
		if !w.isRatio(stored.Get()) {
			w.deviations[i] = compress.HalfOf(stored.Get() * (w.unit / unit))
		}
	}
	w.unit = unit
}

// resample changes the number of slots, and keeps the shape.
func (w *week) resample(slotCount int) {
	old := *w
	for i := range slotCount {
		w.deviations[i] = old.deviations[i*int(old.slotCount)/slotCount]
	}
	w.slotCount, w.open, w.runs = uint32(slotCount), slotAverage{}, outlierRuns{}
	w.skill.updateCount = uint32(uint64(old.skill.updateCount) * uint64(slotCount) / uint64(old.slotCount))
}
