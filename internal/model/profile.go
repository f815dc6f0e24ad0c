package model

import (
	"math"
	"slices"

	"github.com/anomalyd/anomalyd/internal/compress"
)

const (
	maxDaySlots   = 288 // 5 minutes each
	maxWeekSlots  = 168
	maxCycleSlots = 60

	// confirmationCount is how many consecutive outliers on one side replace a slot of the day or of a cycle.
	// It is more than the two days of a weekend.
	confirmationCount = 3

	// A slot's relative error is stored as spreadCodeSteps*log2(error) + unitSpread. 0 marks a slot that has no point yet.
	spreadCodeSteps = 5
	unitSpread      = 20
	// Each observation of a relative error is clipped to at least minSpread, and at most maxSpreadGrowth times the slot's.
	minSpread       = 0.125
	maxSpreadGrowth = 4
)

// profile is the mean and the relative forecast error of each slot of a period.
type profile struct {
	profileState
	means   [maxDaySlots]compress.Half // in units, relative to origin
	spreads [maxDaySlots]compress.Half
	runs    outlierRuns
}

type profileState struct {
	origin, unit float64
	open         slotAverage
	skill        skill
	meanError    compress.Wide // of the final forecast, over all slots
	// Moving averages of the residual and of the slots' means, for the skill.
	smoothResidual, smoothMean compress.Wide
	_                          uint32
	slotCount                  uint32
}

// slotAverage averages the cells of the slot that time is in.
type slotAverage struct {
	index     uint16
	cellCount uint16
	values    [3]compress.Wide
}

func (a *slotAverage) add(index int, values [3]float64) {
	a.index, a.cellCount = uint16(index), a.cellCount+1
	for i, value := range values {
		a.values[i].Follow(value, 1/float64(max(a.cellCount, 1)))
	}
}

func (p *profile) reset(slotCount int) {
	p.profileState = profileState{slotCount: uint32(slotCount)}
	clear(p.means[:slotCount])
	clear(p.spreads[:slotCount])
	p.runs = outlierRuns{}
}

func (p *profile) getPeriodCount() float64 {
	return float64(p.skill.updateCount) / float64(max(p.slotCount, 1))
}

func (p *profile) getMean(index int) float64 { return p.origin + p.means[index].Get()*p.unit }

// getHourMean returns the mean of a daily profile over the hour of a slot.
func (p *profile) getHourMean(index int) float64 {
	count := max(int(p.slotCount)/24, 1)
	var sum float64
	for _, mean := range p.means[index/count*count:][:count] {
		sum += mean.Get()
	}
	return p.origin + sum/float64(count)*p.unit
}

// getSpread returns a slot's forecast error relative to the mean of all slots.
func (p *profile) getSpread(index int) float64 {
	if p.spreads[index] == 0 {
		return 1
	}
	return compress.Exp2((float64(p.spreads[index]) - unitSpread) / spreadCodeSteps)
}

func (p *profile) wrapIndex(index int) int {
	if count := int(p.slotCount); index < 0 {
		return (index%count + count) % count
	} else if index >= count {
		return index % count
	}
	return index
}

// observe adds a cell to its slot. A detrended profile learns only the shape, and no level.
// Errors under errorFloor are rounding errors.
func (p *profile) observe(index int, value, forecastError, errorFloor float64, detrended bool, parameters *Parameters) {
	if p.open.cellCount > 0 && int(p.open.index) != index {
		p.updateSlot(errorFloor, detrended, parameters)
		for gap := p.wrapIndex(int(p.open.index) + 1); gap != index && p.spreads[gap] == 0; gap = p.wrapIndex(gap + 1) {
			p.means[gap] = p.means[p.open.index]
		}
	}
	if p.skill.updateCount == 0 && p.open.cellCount == 0 {
		p.origin = value
	}
	p.open.add(index, [3]float64{value - p.origin, forecastError})
}

// updateSlot learns from the open slot, and closes it.
func (p *profile) updateSlot(errorFloor float64, detrended bool, parameters *Parameters) {
	index, value, forecastError := int(p.open.index), p.open.values[0].Get(), p.open.values[1].Get()
	p.open = slotAverage{index: p.open.index}
	p.skill.updateCount = max(p.skill.updateCount, p.skill.updateCount+1)
	if p.unit == 0 {
		p.unit = roundToPowerOfTwo(math.Abs(value) / 512)
	}
	slotCount, periodCount := float64(p.slotCount), p.getPeriodCount()
	spread, isFirst := p.getSpread(index), p.spreads[index] == 0
	meanError := followMagnitude(&p.meanError, forecastError, 8, max(1/float64(p.skill.updateCount), 0.5/max(slotCount, 24)))
	p.spreads[index] = unitSpread
	if isFirst {
		p.means[index] = compress.HalfOf((value - p.smoothResidual.Get()) / p.unit)
		return
	}
	if meanError > 0 {
		observed := compress.Clamp((forecastError+errorFloor)/(meanError+errorFloor), minSpread, maxSpreadGrowth*spread)
		updated := spread + max(parameters.SpreadRate, 1/(periodCount+1))*(observed-spread)
		p.spreads[index] = compress.Half(compress.Clamp(compress.Log2(updated)*spreadCodeSteps+unitSpread+0.5, 1, 127))
	} else {
		p.spreads[index] = unitSpread
	}

	// The skill compares two forecasts that follow the recent level: with this profile, and without it.
	mean, smoothingRate := p.means[index].Get()*p.unit, 8/max(slotCount, 24)
	if p.skill.meanError == 0 {
		p.smoothMean.Set(mean)
	}
	residual, seasonal := value-mean, mean-p.smoothMean.Get()
	detrendedResidual := residual - p.smoothResidual.Get()
	if detrended {
		residual, smoothingRate = detrendedResidual, smoothingRate/2
	}
	scale := compress.Clamp(spread, minSpread, maxSpreadGrowth)
	limit := max(parameters.OutlierLimit*p.skill.meanResidual.Get()*scale, 2*p.unit)
	sampleCount := max(float64(p.skill.updateCount)-slotCount, 1)
	rate := max(1/sampleCount, 1/(3*max(slotCount, 24)))
	p.smoothMean.Set(p.smoothMean.Get() + smoothingRate*compress.Clamp(seasonal, -4*limit, 4*limit))
	p.smoothResidual.Set(p.smoothResidual.Get() + smoothingRate*compress.Clamp(detrendedResidual, -4*limit, 4*limit))
	p.skill.observe(detrendedResidual+seasonal, detrendedResidual, residual/scale, rate)

	step, _ := p.runs.computeStep(index, residual, limit, parameters.DayRunLimit*limit, max(parameters.ProfileRate, 1/math.Ceil(periodCount)), confirmationCount)
	if previous := p.means[p.wrapIndex(index-1)].Get() * p.unit; periodCount <= 2 && !detrended && math.Abs(residual) > limit &&
		math.Abs(value-previous) < math.Abs(mean-previous)/2 {
		p.runs.set(index, 0)
		step = residual // of two values that disagree, the one nearer the slot before is no incident
	}
	p.means[index] = compress.HalfOf((mean + step) / p.unit)
	if p.slotCount > maxWeekSlots {
		// The slot before is smoothed, and not this one, so that the skill never sees a mean that knows the current period.
		before := p.wrapIndex(index - 1)
		mean := p.means[before].Get()
		bump := mean - (p.means[p.wrapIndex(index-2)].Get()+p.means[index].Get())/2
		if math.Abs(bump)*p.unit < parameters.SmoothingLimit*p.skill.meanResidual.Get() {
			p.means[before] = compress.HalfOf(mean - bump/2)
		}
	}
}

// followMagnitude is an EWMA whose input is clipped at maxRatio times its value, which it returns.
func followMagnitude(average *compress.Wide, magnitude, maxRatio, rate float64) float64 {
	if old := average.Get(); old > 0 && rate < 0.1 {
		magnitude = min(magnitude, maxRatio*old)
	}
	average.Follow(magnitude, rate)
	return average.Get()
}

func roundToPowerOfTwo(x float64) float64 {
	if !(x > 1e-290) {
		return 0
	}
	return compress.Exp2(math.Round(compress.Log2(x)))
}

// rescale keeps the unit near a quarter of the mean residual, so that the means store no bits of noise,
// and the origin among the means. It returns the median, the average and the range of the slots, from up to 24 of them.
func (p *profile) rescale() (median, average, span float64) {
	var samples [24]float64
	count := min(int(p.slotCount), len(samples))
	for i := range count {
		sample, j := p.means[i*int(p.slotCount)/count].Get(), i
		for ; j > 0 && samples[j-1] > sample; j-- {
			samples[j] = samples[j-1]
		}
		samples[j], average = sample, average+sample/float64(count)
	}
	middle, span := samples[count/2], p.getRange()
	median, average = p.origin+middle*p.unit, p.origin+average*p.unit
	unit := roundToPowerOfTwo(max(p.skill.meanResidual.Get()/4, span/1024))
	if unit == 0 || p.unit == 0 || p.getPeriodCount() < 1.1 || unit >= p.unit/2 && unit <= 2*p.unit && math.Abs(middle) < 1024 {
		return median, average, span
	}
	var largest float64
	for _, mean := range p.means[:p.slotCount] {
		largest = max(largest, math.Abs(mean.Get()-middle))
	}
	unit = max(unit, roundToPowerOfTwo(largest*p.unit/(1<<20)))
	for i, mean := range p.means[:p.slotCount] {
		p.means[i] = compress.HalfOf((mean.Get() - middle) * (p.unit / unit))
	}
	p.smoothMean.Set(p.smoothMean.Get() - middle*p.unit)
	if p.open.cellCount > 0 {
		p.open.values[0].Set(p.open.values[0].Get() - middle*p.unit)
	}
	p.origin, p.unit = median, unit
	return median, average, span
}

// getRange returns the distance between the lowest and the highest slot.
func (p *profile) getRange() float64 {
	means := p.means[:p.slotCount]
	return (slices.Max(means).Get() - slices.Min(means).Get()) * p.unit
}

// resample changes the number of slots, and keeps the shape.
func (p *profile) resample(slotCount int) {
	old := *p
	ratio := float64(old.slotCount) / float64(slotCount)
	for i := range slotCount {
		// The point of a long slot lies at its start, where aligned steps put it.
		from, fraction := math.Modf(float64(i) * ratio)
		mean, next := old.means[int(from)].Get(), old.means[old.wrapIndex(int(from)+1)].Get()
		p.means[i], p.spreads[i] = compress.HalfOf(mean+fraction*(next-mean)), old.spreads[int(from)]
	}
	p.runs = outlierRuns{}
	p.slotCount, p.open, p.skill.updateCount = uint32(slotCount), slotAverage{}, uint32(old.getPeriodCount()*float64(slotCount))
}
