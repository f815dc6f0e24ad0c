package model

import (
	"math"

	"github.com/anomalyd/anomalyd/internal/compress"
	"github.com/anomalyd/anomalyd/internal/model/period"
)

const (
	// slotMinutes is the daily profile's resolution. Shorter cells serve only a cycle, or the search for one.
	slotMinutes = 5
	// maxBinCells ends a search: with 5-minute cells, its last history spans 64 hours.
	maxBinCells = 4
	// periodTolerance is the relative difference within which two periods are the same.
	periodTolerance = 0.04
	// maxCycleMs leaves longer periods to the daily profile and to recurring events.
	maxCycleMs = 19 * hourMs
	// trialPeriods is how long a cycle is kept without coming into use.
	trialPeriods = 12
)

// search looks for a period other than the day and the week. It fills a history and examines it, halves its
// resolution, fills the freed half, and so on. So one small array covers periods from minutes to many hours.
type search struct {
	searchState
	history     [period.MaxHistory]compress.Half
	correlogram period.Correlogram // scratch
}

type searchState struct {
	origin, unit float64
	startMinute  uint32
	openMean     compress.Wide
	binMinutes   uint16 // 0 before a search starts
	cellCount    uint16 // in the open bin
	binCount     uint16 // closed
	isCoarse     uint16 // 1 once the periods that need cells under slotMinutes have been searched
}

// cyclePhase places a cycle in time.
type cyclePhase struct {
	originMs         int64
	periodMs         uint32
	proposedPeriodMs uint32 // replaces the cycle at the end of the block
}

func (c *cold) getCycleIndex(timeMs int64) int {
	phaseMs := (timeMs - c.phase.originMs) % int64(c.phase.periodMs)
	if phaseMs < 0 {
		phaseMs += int64(c.phase.periodMs)
	}
	return int(phaseMs * int64(c.cycle.slotCount) / int64(c.phase.periodMs))
}

// needsShortCells reports whether the cycle or the search needs cells under slotMinutes.
func (c *cold) needsShortCells() bool {
	return c.search.isCoarse == 0 || c.cycle.slotCount > 0 && c.phase.periodMs < c.cycle.slotCount*slotMinutes*minuteMs/2
}

// searchCycle adds the residual of one cell from the daily and weekly forecast.
func (c *cold) searchCycle(minute, cellLength int64, residual, unit float64, isCycleInUse bool) {
	s := &c.search
	if s.isCoarse == 0 && cellLength >= slotMinutes {
		s.searchState = searchState{isCoarse: 1}
	}
	elapsed := minute - int64(s.startMinute)
	if int64(s.binMinutes) < cellLength || elapsed < 0 || elapsed > (int64(s.binCount)+period.MaxHistory/4)*int64(s.binMinutes) {
		binMinutes := max(cellLength, int64(s.isCoarse)*slotMinutes)
		s.searchState = searchState{origin: residual, startMinute: uint32(minute), binMinutes: uint16(binMinutes), isCoarse: s.isCoarse}
		elapsed = 0
	}
	for elapsed >= int64(s.binCount+1)*int64(s.binMinutes) {
		if s.unit == 0 && s.openMean != 0 {
			s.unit = max(unit, math.Abs(s.openMean.Get())/64)
		}
		s.history[s.binCount], s.cellCount = compress.HalfOf(s.openMean.Get()/s.unit), 0
		if s.binCount++; s.binCount < period.MaxHistory {
			continue
		}
		c.examineHistory(minute*minuteMs, isCycleInUse)
		if s.isCoarse == 0 && s.binMinutes > 1 || int64(s.binMinutes) >= min(maxBinCells*max(cellLength, slotMinutes), 60) {
			s.searchState = searchState{isCoarse: 1 - s.isCoarse}
			return
		}
		s.binCount, s.binMinutes = s.binCount/2, s.binMinutes*2
		for i := range s.binCount {
			s.history[i] = compress.HalfOf((s.history[2*i].Get() + s.history[2*i+1].Get()) / 2)
		}
	}
	s.cellCount++
	s.openMean.Follow(residual-s.origin, 1/float64(max(s.cellCount, 1)))
}

// examineHistory proposes a period that the history shows, or refines the cycle's own.
func (c *cold) examineHistory(timeMs int64, isCycleInUse bool) {
	var history [period.MaxHistory]float64
	for i, bin := range c.search.history {
		history[i] = bin.Get()
	}
	correlogram, phase := &c.search.correlogram, &c.phase
	correlogram.Measure(&history)
	lag, tolerance := correlogram.FindPeriod()
	binMs, oldMs := float64(c.search.binMinutes)*minuteMs, float64(phase.periodMs)
	periodMs := roundPeriod(lag*binMs, tolerance*binMs)
	switch {
	case periodMs < 2*minuteMs || periodMs > maxCycleMs:
	case math.Abs(periodMs-oldMs) < periodTolerance*oldMs:
		if math.Abs(periodMs-oldMs) > tolerance*binMs {
			phase.originMs = timeMs - int64(float64(timeMs-phase.originMs)*periodMs/oldMs)
			phase.periodMs, phase.proposedPeriodMs = uint32(periodMs), uint32(periodMs)
		}
	case c.cycle.slotCount == 0 || !isCycleInUse && c.cycle.getPeriodCount() > 3:
		phase.proposedPeriodMs = uint32(periodMs)
	default:
		// Of two periods that correlate equally, the longer is a multiple of the true one.
		correlation, _ := correlogram.GetCorrelation(lag)
		if old, ok := correlogram.GetCorrelation(oldMs / binMs); ok && (correlation > 2*old || periodMs < oldMs && correlation > old-periodTolerance) {
			phase.proposedPeriodMs = uint32(periodMs)
		}
	}
}

// replaceCycle starts the proposed cycle, or drops one that failed its trial. It reports whether it did.
func (c *cold) replaceCycle(minCellMs int64, isCycleInUse bool) bool {
	if c.phase.proposedPeriodMs == c.phase.periodMs {
		if isCycleInUse || c.cycle.getPeriodCount() < trialPeriods {
			return false
		}
		c.phase.proposedPeriodMs = 0
	}
	periodMs := c.phase.proposedPeriodMs
	c.phase = cyclePhase{periodMs: periodMs, proposedPeriodMs: periodMs}
	c.cycle.reset(int(min(int64(periodMs)/minCellMs, maxCycleSlots)))
	return true
}

// roundPeriod returns the roundest duration within the tolerance, since people set schedules.
func roundPeriod(periodMs, toleranceMs float64) float64 {
	for _, multiple := range [...]float64{hourMs, 10 * minuteMs, 5 * minuteMs, minuteMs} {
		if rounded := math.Round(periodMs/multiple) * multiple; math.Abs(rounded-periodMs) <= toleranceMs {
			return rounded
		}
	}
	return math.Round(periodMs/1000) * 1000
}
