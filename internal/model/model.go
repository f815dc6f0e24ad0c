// Package model forecasts one series from its levels, seasons and recurring events.
//
// The hot part serves every point, and holds the forecast of one block of time. The cold part
// holds the profiles, and is needed only by Advance, once a block.
package model

import (
	"math"

	"github.com/anomalyd/anomalyd/internal/compress"
	"github.com/anomalyd/anomalyd/internal/series"
)

const (
	minuteMs = 60_000
	hourMs   = 60 * minuteMs
	dayMs    = 24 * hourMs

	dayMinutes  = 24 * 60
	weekMinutes = 7 * dayMinutes
)

// The levels, which are exponentially weighted moving averages of the value less the block's forecast.
const (
	fastLevel = iota
	baselineLevel
	mediumLevel
	levelCount
)

// The seasons, as indexes of Hot.strengths.
const (
	cycleSeason = iota
	daySeason
	weekSeason
	seasonCount
)

// initialPoints is how many values the model starts from.
const initialPoints = 3

type flags uint8

const (
	advanceDue    flags = 1 << iota
	shiftAccepted       // since the block began
	shiftReverted       // since the block began
	stepUnknown         // the next interval replaces the step
)

// Hot is the part of a model that every point reads and writes. Its memory is its stored form.
type Hot struct {
	origin       float64                   // the forecast of a cell whose code is 0
	levels       [levelCount]compress.Wide // relative to the cell's forecast
	formerOffset compress.Wide             // from the baseline to the baseline before an accepted shift, or 0
	pointCount   uint32
	stepMs       uint32
	block        block
	excessErrors [mediumLevel]int16 // each other level's mean error over the medium one's, in band widths / 2^15
	cycleTens    uint16             // the cycle's period, in tens of seconds
	strengths    [seasonCount]uint8
	flags        flags
	end          struct{}
}

// Model is everything that is learned of a series' expected value.
type Model struct {
	Hot
	cold   cold
	packer compress.Packer
}

// Prediction is the forecast for one point.
type Prediction struct {
	// Expected comes from the level with the least recent error, and Baseline from the slowest.
	Expected, Baseline float64
	// Spread is the factor on the band's width at this time.
	Spread float64
	// Margin is the least half-width of the band where a job may or may not be running, and otherwise 0.
	Margin float64
	// Resolution is the rounding step of the seasonal forecast.
	Resolution float64
	// Seasonal is the forecast as the block began, without what the levels have learned since.
	Seasonal float64
}

// Reset forgets everything.
func (m *Model) Reset() {
	m.Hot = Hot{}
	m.cold.reset()
}

// GetPointCount returns how many points have been learned.
func (h *Hot) GetPointCount() uint32 { return h.pointCount }

// GetStepMs returns the usual time between points.
func (h *Hot) GetStepMs() int64 { return int64(h.stepMs) }

// ObserveInterval updates the step from the time between two points. A gap counts as two steps at most.
func (h *Hot) ObserveInterval(intervalMs int64) {
	if intervalMs == int64(h.stepMs) && h.flags&stepUnknown == 0 {
		return
	}
	const stepRate = 0.2
	step, interval := float64(h.stepMs), float64(min(intervalMs, 7*dayMs))
	if h.flags&stepUnknown != 0 {
		h.flags &^= stepUnknown
	} else if h.stepMs != 0 {
		interval = step + max(stepRate, 1/(float64(h.pointCount)+1))*(min(interval, 2*step+8)-step)
	}
	h.stepMs = uint32(compress.Clamp(interval+0.5, 1, 7*dayMs))
}

// ResetStep makes the next interval the step.
func (h *Hot) ResetStep() { h.flags |= stepUnknown }

// IsInitialized reports whether the model is past its first values.
func (h *Hot) IsInitialized() bool { return h.pointCount >= initialPoints }

// Initialize takes one of the first three values. The model starts from their median, which one outlier cannot set.
func (h *Hot) Initialize(value float64) {
	h.levels[h.pointCount].Set(value)
	if h.pointCount++; h.IsInitialized() {
		first, second := h.levels[0].Get(), h.levels[1].Get()
		h.origin, h.levels = value, [levelCount]compress.Wide{}
		if rounded := compress.WideOf(value).Get(); rounded < min(first, second) || rounded > max(first, second) {
			h.origin = compress.Clamp(value, min(first, second), max(first, second))
		}
	}
}

// Predict fills p for a time within the block, and opens that time's cell.
func (h *Hot) Predict(timeMs int64, p *Prediction) {
	offset, spread, margin := h.block.seek(timeMs, int64(h.stepMs))
	p.Seasonal, p.Spread, p.Margin, p.Resolution = h.origin+offset, spread, margin, h.block.forecastUnit.Get()
	p.Baseline = p.Seasonal + h.levels[baselineLevel].Get()
	best, bestError := mediumLevel, int16(0)
	for k, excess := range h.excessErrors {
		if excess <= bestError {
			best, bestError = k, excess
		}
	}
	p.Expected = p.Seasonal + h.levels[best].Get()
}

// Record adds a point to its cell, from which the seasons learn.
func (h *Hot) Record(value float64, p *Prediction) {
	h.pointCount = max(h.pointCount, h.pointCount+1)
	h.block.record(value-p.Seasonal, math.Abs(value-p.Expected))
}

// UpdateLevels moves the levels toward a value. limit and baselineLimit clip the residuals, and width is the band's half-width.
func (h *Hot) UpdateLevels(value, limit, baselineLimit, width float64, p *Prediction, parameters *Parameters) {
	// An average over the last third of the points forgets a start-up transient.
	startupRate := 3 / (float64(h.pointCount) + 3)
	baselineRate := min(float64(h.stepMs)/(parameters.BaselineHours*hourMs), parameters.MaxBaselineRate)
	// A point at an uncertain time, such as the edge of a job, says little about the level.
	weight := min(4/(p.Spread*p.Spread), 1)
	if p.Margin > 0 {
		weight = 0.01
	}
	var errors [levelCount]float64
	for k, rate := range [levelCount]float64{parameters.FastRate, baselineRate, parameters.MediumRate} {
		level := h.levels[k].Get()
		residual := compress.Clamp(value-p.Seasonal-level, -limit, limit)
		if errors[k] = math.Abs(residual); k == baselineLevel {
			residual = compress.Clamp(residual, -baselineLimit, baselineLimit)
		}
		h.levels[k].Set(level + max(rate, startupRate)*weight*residual)
	}
	rate, scale := max(parameters.SelectionRate, startupRate), math.MaxInt16/width
	for k := range h.excessErrors {
		excess := compress.Clamp((errors[k]-errors[mediumLevel])*scale, -math.MaxInt16, math.MaxInt16)
		h.excessErrors[k] += int16(math.Floor(rate*(excess-float64(h.excessErrors[k])) + 0.5))
	}
}

// SetShortTermLevels makes value the expectation of the fast and the medium level.
func (h *Hot) SetShortTermLevels(value float64, p *Prediction) {
	level := compress.WideOf(value - p.Seasonal)
	h.levels[fastLevel], h.levels[mediumLevel] = level, level
	h.excessErrors[baselineLevel] = max(h.excessErrors[baselineLevel], 64) // selects one of them for now
}

// MoveBaseline adds offset to the baseline, and restarts the other levels from it.
func (h *Hot) MoveBaseline(offset float64) {
	level := compress.WideOf(h.levels[baselineLevel].Get() + offset)
	h.levels[fastLevel], h.levels[mediumLevel], h.levels[baselineLevel] = level, level, level
}

// MoveLevels adds offset to every level.
func (h *Hot) MoveLevels(offset float64) {
	for k, level := range h.levels {
		h.levels[k].Set(level.Get() + offset)
	}
}

// AcceptShift moves the baseline by offset, and keeps the former level for RevertShift.
func (h *Hot) AcceptShift(offset float64) {
	h.MoveBaseline(offset)
	h.formerOffset.Set(h.formerOffset.Get() - offset)
	h.flags = h.flags&^shiftReverted | shiftAccepted | advanceDue
}

// GetFormerOffset returns the distance from the baseline to the level before an accepted shift, or 0.
func (h *Hot) GetFormerOffset() float64 { return h.formerOffset.Get() }

// RevertShift returns to the former level, which is offset from the baseline.
func (h *Hot) RevertShift(offset float64) {
	h.MoveBaseline(offset)
	h.formerOffset = 0
	h.flags = h.flags&^shiftAccepted | shiftReverted | advanceDue
}

// RequestAdvance ends the block before the next point.
func (h *Hot) RequestAdvance() { h.flags |= advanceDue }

// IsAdvanceDue reports whether a point at this time needs Advance first.
func (h *Hot) IsAdvanceDue(timeMs int64) bool {
	return h.IsInitialized() && (h.flags&(advanceDue|stepUnknown) != 0 || !h.block.contains(timeMs))
}

// Season is a period in use, and the fraction of the variance that it explains.
type Season struct {
	Seconds  uint32
	Strength float64
}

// IsSeasonal reports whether any season is in use.
func (h *Hot) IsSeasonal() bool { return h.strengths != [seasonCount]uint8{} }

// RestartAverages makes the levels follow the next points as quickly as those of a new series.
func (h *Hot) RestartAverages() { h.pointCount = initialPoints }

// FillPeriods fills periods with the seasons in use, shortest first. A cycle is shorter than a day.
func (h *Hot) FillPeriods(periods *series.Periods) {
	count := 0
	for k, seconds := range [seasonCount]uint32{10 * uint32(h.cycleTens), dayMs / 1000, 7 * dayMs / 1000} {
		if h.strengths[k] > 0 {
			periods[count] = seconds
			count++
		}
	}
}

// GetSeasons returns the seasons in use, shortest first.
func (h *Hot) GetSeasons() (seasons []Season) {
	var periods series.Periods
	h.FillPeriods(&periods)
	for _, strength := range h.strengths {
		if strength > 0 {
			seasons = append(seasons, Season{periods[len(seasons)], float64(strength) / 255})
		}
	}
	return seasons
}

// GetOrigin returns the forecast of a model that has just been initialized.
func (h *Hot) GetOrigin() float64 { return h.origin }

// MoveBaselineOnly adds offset to the baseline, and leaves the other levels.
func (h *Hot) MoveBaselineOnly(offset float64) {
	h.levels[baselineLevel].Set(h.levels[baselineLevel].Get() + offset)
}
