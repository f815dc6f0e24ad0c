package model

import (
	"math"

	"github.com/anomalyd/anomalyd/internal/compress"
)

const runsPerByte = 2

// outlierRuns counts each slot's consecutive outliers in 4 bits, negative if they were below. Almost all are 0.
type outlierRuns [maxDaySlots / runsPerByte]uint8

func (r *outlierRuns) get(index int) int { return int(int8(r[index/2]<<(index%2*4)) >> 4) }

func (r *outlierRuns) set(index, run int) {
	shift := 4 - index%2*4
	r[index/2] = r[index/2]&^(15<<shift) | uint8(run&15)<<shift
}

// computeStep returns how far a slot moves for a residual. One beyond limit is clipped, and one beyond runLimit
// replaces the slot once it has recurred confirmations times in a row on the same side.
func (r *outlierRuns) computeStep(index int, residual, limit, runLimit, rate float64, confirmations int) (step float64, isConfirmed bool) {
	run := 0
	if residual > runLimit {
		run = max(r.get(index), 0) + 1
	} else if residual < -runLimit {
		run = min(r.get(index), 0) - 1
	}
	if max(run, -run) >= confirmations {
		r.set(index, 0)
		return residual, true
	}
	r.set(index, run)
	// The step falls continuously to 0 for a far outlier, so that neighbouring slots stay in line.
	return rate * math.Copysign(compress.Clamp(min(math.Abs(residual), 4*limit-math.Abs(residual)), 0, limit), residual), false
}
