package detect

import (
	"math"
	"time"

	"github.com/anomalyd/anomalyd/internal/compress"
	"github.com/anomalyd/anomalyd/internal/model"
	"github.com/anomalyd/anomalyd/internal/series"
)

// The sides of a band.
const (
	below = iota
	above
)

func getSide(residual float64) int {
	if residual > 0 {
		return above
	}
	return below
}

const (
	// Blocks grow by 3 points from the first, so that a young band keeps up with its points.
	firstBlockPoints = 4
	// learningPoints is about how many points the first band takes: the first three values, and four blocks.
	learningPoints = 48
	// minWidth keeps the score of an all-zero series finite.
	minWidth = 1e-300
	maxScore = 1e9
)

// band is the stage that turns the block maxima into limits for one point.
type band struct {
	valueRange      valueRange
	limits          [statisticCount]compress.Size // at a spread of 1
	peaks           [statisticCount]compress.Size // in the open block
	quantum         compress.Size                 // the least step between two normal values, for a coarse gauge
	blockPoints     uint8
	minBlockPoints  uint8 // at which the open block can close
	flags           bandFlags
	feedbackSteps   int8  // the sensitivity is multiplied by FeedbackStep to this power
	probationPoints uint8 // that remain after a model was inherited
	_               uint8
}

type bandFlags uint8

const (
	isReady         bandFlags = 1 << iota
	isYoung                   // the series has not yet shown its whole day
	hasShortBlocks            // the open block closes as soon as it can
	isRestartNeeded           // the noise changed with an accepted shift
	hasLevelMoved             // a shift was accepted or reverted in this block
)

func (b *band) isReady() bool { return b.flags&isReady != 0 }

func (b *band) observePeak(statistic int, magnitude float64) {
	b.peaks[statistic] = max(b.peaks[statistic], compress.SizeOf(magnitude))
}

// observeStep notes the step between two values. A large one says nothing of their resolution.
func (b *band) observeStep(value, previous float64) {
	if step := math.Abs(value - previous); step > 0 && (step < b.quantum.Get() || b.quantum == 0 && step < math.Abs(value)/20) {
		b.quantum = compress.SizeOf(step)
	}
}

// limits are the thresholds of the detectors for one point, in the series' units.
type limits struct {
	point, shift    [2]float64 // half-widths, by side
	severity        [2]float64 // the shift band without the allowance for an accepted shift
	collapse, noise float64
}

// computeLimits applies the spread, the floors and the sensitivity to the limits of the block.
func (b *band) computeLimits(p *model.Prediction, increment float64, rule *series.Rule, parameters *Parameters, out *limits) {
	level, resolution := math.Abs(p.Baseline), model.ResolutionFloor*p.Resolution
	// A count of a few may move by a few, but may not vanish.
	countFloor := parameters.CountFloor * increment
	if level > increment/2 {
		countFloor = min(countFloor, level/2)
	}
	floor := max(parameters.MinRelativeWidth*level, countFloor, resolution, 1.5*b.quantum.Get(), minWidth)
	rangeFloor := parameters.RangeFloor * b.valueRange.getSpan()
	scale := 1 / rule.Sensitivity
	out.noise = max(b.limits[noiseLevel].Get(), floor/2) * scale
	out.collapse = max(b.limits[collapseSum].Get(), min(2*parameters.CountFloor*increment, max(level/2, b.limits[pointAbove].Get())), p.Margin, floor) * scale
	if b.feedbackSteps != 0 {
		scale /= math.Pow(parameters.FeedbackStep, float64(b.feedbackSteps))
	}
	// The range has a long memory, so its effect on the shift band is bounded: no past burst hides a lasting change.
	shiftFloor := min(parameters.ShiftRangeFloor*b.valueRange.getSpan(), level/2, parameters.MaxShiftFloor*b.limits[noiseLevel].Get()) * scale
	for side := range out.point {
		out.point[side] = max(b.limits[pointBelow+side].Get()*p.Spread, floor, rangeFloor, p.Margin) * scale
		out.severity[side] = max(b.limits[shiftBelow+side].Get()*p.Spread, floor, p.Margin) * scale
		out.shift[side] = max(out.severity[side], shiftFloor)
		if b.flags&isYoung != 0 {
			out.shift[side] = max(out.shift[side], getYoungWidth(side, level, parameters)*scale)
		}
	}
}

// widen raises the half-widths of both bands on one side.
func (l *limits) widen(side int, width float64) {
	l.point[side], l.shift[side] = max(l.point[side], width), max(l.shift[side], width)
}

// closeBlock adds the open block to the maxima if it is long enough, and fits the limits to them.
// jitter, from 0 to 1, lengthens a short block, so that series that start together do not stay in step.
func (b *band) closeBlock(m *maxima, level float64, age time.Duration, stepMs int64, jitter float64, parameters *Parameters) {
	if b.blockPoints >= max(b.minBlockPoints, firstBlockPoints) {
		m.add(&b.peaks)
		b.peaks, b.blockPoints = [statisticCount]compress.Size{}, 0
	}
	fullPoints := int(min(max(12*hourMs/max(stepMs, 1), firstBlockPoints), 60))
	blockPoints := min(firstBlockPoints+3*m.blockCount, fullPoints)
	b.minBlockPoints = uint8(blockPoints)
	b.flags &= isReady
	if blockPoints < fullPoints {
		b.flags |= hasShortBlocks
		b.minBlockPoints += uint8(jitter * float64(3*m.blockCount))
	}
	hours := age.Hours()
	if hours < parameters.YoungHours {
		b.flags |= isYoung
	}
	if m.blockCount >= 4 || m.blockCount >= 2 && hours >= 24 {
		b.flags |= isReady
	}
	if m.blockCount == 0 {
		return
	}
	var limits [statisticCount]float64
	smallBlockShare := compress.Clamp(float64(60-blockPoints)/48, 0, 1)
	widening := (1 + parameters.FewBlocksWidening/float64(m.blockCount)) * (1 + (parameters.SmallBlockWidening-1)*smallBlockShare)
	for statistic, multiplier := range [statisticCount]float64{
		parameters.PointMultiplier, parameters.PointMultiplier, parameters.ShiftMultiplier, parameters.ShiftMultiplier,
		parameters.NoiseMultiplier, parameters.CollapseMultiplier,
	} {
		limits[statistic] = m.getTypical(statistic, parameters) * multiplier * widening
	}
	floor := parameters.NoiseFloor * limits[noiseLevel]
	for side := range 2 {
		limits[pointBelow+side], limits[shiftBelow+side] = max(limits[pointBelow+side], floor), max(limits[shiftBelow+side], floor)
		if b.flags&isYoung != 0 {
			limits[pointBelow+side] = max(limits[pointBelow+side], getYoungWidth(side, level, parameters)/(3+hours*hours))
		}
	}
	for statistic, limit := range limits {
		b.limits[statistic] = compress.SizeOf(limit)
	}
}

// getYoungWidth returns the least shift that alerts before a series has shown its whole day: the same factor up and down.
func getYoungWidth(side int, level float64, parameters *Parameters) float64 {
	if side == below {
		level /= 1 + parameters.YoungShiftWidth
	}
	return parameters.YoungShiftWidth * math.Abs(level)
}

// restart replaces the maxima by one block of Gaussian noise with the given mean absolute value.
func (b *band) restart(m *maxima, noise float64) {
	for statistic, multiple := range [statisticCount]float64{3, 3, 1.5, 1.5, 1.2, 0} {
		b.peaks[statistic] = compress.SizeOf(multiple * noise)
	}
	m.blockCount, b.blockPoints = 0, math.MaxUint8
}

// getTypicalWidth returns a half-width that only an outlier exceeds, at a spread of 1.
func (b *band) getTypicalWidth() float64 {
	return max(min(b.limits[pointBelow], b.limits[pointAbove]), min(b.limits[shiftBelow], b.limits[shiftAbove])).Get()
}

// valueRange is the range that a statistic has kept to.
type valueRange struct{ low, high compress.Wide }

func (r *valueRange) getSpan() float64 { return r.high.Get() - r.low.Get() }

// extend moves the nearer bound toward a value beyond it, and returns the excess. One absurd value counts as merely large.
func (r *valueRange) extend(value, rate float64) (excess float64) {
	const maxExcess = 8
	low, high := r.low.Get(), r.high.Get()
	if low <= value && value <= high {
		return 0
	}
	limit := maxExcess * max(high-low, math.Abs(high))
	if limit == 0 {
		limit = compress.Largest
	}
	if value > high {
		r.high.Set(high + rate*min(value-high, limit))
		return value - high
	}
	r.low.Set(low - rate*min(low-value, limit))
	return low - value
}

// shrink moves both bounds toward center by a fraction of their distance.
func (r *valueRange) shrink(center, fraction float64) {
	center = compress.Clamp(center, r.low.Get(), r.high.Get())
	r.low.Follow(center, fraction)
	r.high.Follow(center, fraction)
}

// buildBand returns the band of the given half-widths around expected, with the rule's floors and range applied.
func buildBand(expected float64, widths [2]float64, isSigned bool, rule *series.Rule) series.Band {
	low, high := max(rule.Range.Min, -math.MaxFloat64/4), min(rule.Range.Max, math.MaxFloat64/4)
	if !isSigned && low < 0 && high >= 0 && !(low > -math.MaxFloat64/4) {
		low = 0
	}
	expected = compress.Clamp(clampValue(expected), low, high)
	floor := max(rule.MinAbsoluteDeviation, rule.MinRelativeDeviation*math.Abs(expected))
	return series.Band{
		Expected: expected,
		Lower:    compress.Clamp(expected-max(widths[below], floor), low, expected),
		Upper:    compress.Clamp(expected+max(widths[above], floor), expected, high),
	}
}

// computeScore returns the distance from the expected value in half-widths. It is above 1 exactly outside the band.
func computeScore(value float64, b *series.Band) float64 {
	edge := b.Lower
	if value > b.Expected {
		edge = b.Upper
	}
	score := compress.Clamp(math.Abs(value-b.Expected)/math.Abs(edge-b.Expected), 0, maxScore)
	if value < b.Lower || value > b.Upper {
		return max(score, 1+0x1p-52)
	}
	return min(score, 1)
}
