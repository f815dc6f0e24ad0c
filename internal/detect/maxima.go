package detect

import (
	"github.com/anomalyd/anomalyd/internal/compress"
)

// The statistics that the detectors compare with their own past.
const (
	pointBelow = iota // the one-step residual
	pointAbove
	shiftBelow // the least of three consecutive residuals from the baseline
	shiftAbove
	noiseLevel  // the mean absolute residual
	collapseSum // the cumulative shortfall from a fraction of the baseline
	statisticCount
)

const (
	// maxBlocks is how many blocks the band rests on: 5 days at a point a minute.
	maxBlocks = 64
	// recentBlocks is how many of them are recent.
	recentBlocks = 6
	// incidentBlocks is how many of them one incident may have spoiled.
	incidentBlocks = 3
	// droppedBits leaves a stored maximum 3 bits of mantissa.
	droppedBits = 2
)

// maxima holds each statistic's maximum in each recent block, oldest first, as the upper bits of a compress.Size.
// Quantiles of these fit the series' real tail, and an incident that spoils a few blocks does not move them.
type maxima struct {
	values     [statisticCount][maxBlocks]compress.Half
	blockCount int
}

func (m *maxima) add(peaks *[statisticCount]compress.Size) {
	if m.blockCount == maxBlocks {
		m.blockCount--
		for statistic := range m.values {
			copy(m.values[statistic][:], m.values[statistic][1:])
		}
	}
	// A zero is stored as a small power of two, which compresses far better among its neighbours.
	const octave = 32
	floor := max(int(max(peaks[pointBelow], peaks[pointAbove]))/octave-8, 0) * octave
	for statistic, peak := range peaks {
		// Only the point band needs the full precision.
		bits := [statisticCount]int{0, 0, 1, 1, 1, 3}[statistic]
		m.values[statistic][m.blockCount] = compress.Half((max(int(peak), floor) + 1<<(droppedBits+bits)/2) >> (droppedBits + bits) << bits)
	}
	m.blockCount++
}

func decodeMaximum(stored compress.Half) float64 { return compress.Size(stored << droppedBits).Get() }

// scale multiplies every maximum by factor.
func (m *maxima) scale(factor float64) {
	for statistic := range m.values {
		for i, stored := range m.values[statistic][:m.blockCount] {
			m.values[statistic][i] = compress.Half(compress.SizeOf(decodeMaximum(stored)*factor) >> droppedBits)
		}
	}
}

// getTypical returns the maximum that a statistic usually keeps under in a block.
func (m *maxima) getTypical(statistic int, parameters *Parameters) float64 {
	values := m.values[statistic][:m.blockCount]
	// Ranks count from the largest. They skip the blocks of one incident, as far as there are enough.
	minRank := min(incidentBlocks, len(values)/3)
	typicalRank := max(int((1-parameters.TypicalQuantile)*float64(len(values))), minRank)
	highRank := min(max(int((1-parameters.HighQuantile)*float64(len(values))), minRank), typicalRank)

	var largest [maxBlocks]compress.Half
	var recent, lastDays compress.Half
	for i := range values {
		value, rank := values[len(values)-1-i], typicalRank
		if i < recentBlocks {
			recent = max(recent, value)
		}
		if i < 3*recentBlocks {
			lastDays = max(lastDays, value)
		}
		if value <= largest[rank] {
			continue
		}
		for ; rank > 0 && largest[rank-1] < value; rank-- {
			largest[rank] = largest[rank-1]
		}
		largest[rank] = value
	}
	typical := decodeMaximum(largest[typicalRank])
	if statistic == collapseSum {
		return decodeMaximum(largest[min(highRank, 1)])
	}
	if typical > 0 {
		ratio := compress.Clamp(decodeMaximum(recent)/typical, 0.25, 4)
		typical *= compress.Exp2(parameters.VolatilityExponent * compress.Log2(ratio))
	}
	if statistic == shiftBelow || statistic == shiftAbove {
		// The bound keeps recurring incidents from hiding a lasting change.
		typical += min(parameters.ShiftTailWeight*(decodeMaximum(largest[highRank])-decodeMaximum(largest[typicalRank])), 1.5*typical)
	} else {
		typical = max(typical, parameters.HighQuantileWeight*decodeMaximum(largest[highRank]))
	}
	return min(typical, 3*decodeMaximum(lastDays))
}
