package model

import (
	"math"

	"github.com/anomalyd/anomalyd/internal/compress"
)

// level turns the seasons into the baseline. growth is set only by an accepted shift.
type level struct{ growth, offset, scaled float64 }

func (l level) apply(cell *cellForecast) float64 {
	return compress.Clamp((cell.calendar+cell.cycle)*(1+l.growth)+l.offset+l.scaled*cell.levelScale, -compress.Largest, compress.Largest)
}

// getLevelScale returns the factor on the level at a time with this forecast. Traffic that is 10% up at noon
// is 10% up at night too. The bounds keep a near-zero slot from amplifying noise.
func (c *cold) getLevelScale(calendar float64) float64 {
	if c.week.isSigned != 0 || !(c.dayReference > 0) {
		return 1
	}
	return compress.Clamp(calendar/c.dayReference, 0.01, 2)
}

// absorbBaseline moves the hot baseline into the cold level, where it scales with the seasons.
func (m *Model) absorbBaseline(cell *cellForecast, minute int64, parameters *Parameters) {
	// A rise beyond maxGrowth, or from a quiet time of day, would be absurd as a factor on the daily peak.
	const maxGrowth, minLevelScale = 4, 0.3
	c, baseline := &m.cold, m.levels[baselineLevel].Get()
	switch {
	case m.flags&shiftReverted != 0 && c.formerExpiryMinute > 0:
		c.level, c.formerExpiryMinute = c.formerLevel, 0
	case m.flags&shiftAccepted != 0:
		// A level that has lasted a day is the one to return to, unless this shift is the smaller by far.
		if c.formerExpiryMinute == 0 || !m.isShiftRecent(minute, parameters) &&
			2*math.Abs(baseline) > math.Abs(m.formerOffset.Get()+baseline) {
			c.formerLevel = c.level
		}
		c.formerExpiryMinute = uint32(float64(minute) + parameters.FormerLevelDays*dayMinutes)
		ratio := max(1+baseline/cell.seasonal, 0)
		if ratio < 0.03 && m.IsSeasonal() && c.week.isSigned == 0 {
			// What remains is the error of the cell's mean.
			c.level, m.levels = level{growth: -1}, [levelCount]compress.Wide{}
			return
		}
		if m.IsSeasonal() && c.week.isSigned == 0 && cell.seasonal > 0 && (ratio < 1 || ratio < maxGrowth && cell.levelScale > minLevelScale) {
			c.level = level{(1+c.level.growth)*ratio - 1, c.level.offset * ratio, c.level.scaled * ratio}
		} else {
			c.level.offset += baseline
		}
	case c.formerExpiryMinute > 0 && minute >= int64(c.formerExpiryMinute):
		m.commitShift(cell, m.isShiftLasting(minute, parameters))
		return
	case m.usesCalendar():
		c.level.scaled += baseline / max(cell.levelScale, 1)
	default:
		c.level.offset += baseline
	}
	absorbed := c.level.apply(cell) - cell.seasonal
	for k := range m.levels {
		m.levels[k].Set(m.levels[k].Get() - absorbed)
	}
}

// isShiftRecent reports whether a shift was accepted within the last day.
func (m *Model) isShiftRecent(minute int64, parameters *Parameters) bool {
	return float64(m.cold.formerExpiryMinute) >= float64(minute)+(parameters.FormerLevelDays-1)*dayMinutes
}

// isShiftLasting reports whether a large accepted shift has lasted longer than any part of a day.
// The daily profile then stops learning, or it would absorb what the level already holds.
func (m *Model) isShiftLasting(minute int64, parameters *Parameters) bool {
	const minMinutes = 16 * 60
	c := &m.cold
	elapsedMinutes := float64(minute) - float64(c.formerExpiryMinute) + parameters.FormerLevelDays*dayMinutes
	typical := cellForecast{levelScale: 1}
	if m.usesCalendar() {
		typical.calendar = c.dayReference
	}
	size := math.Abs(c.level.apply(&typical) - c.formerLevel.apply(&typical))
	return c.formerExpiryMinute > 0 && elapsedMinutes > minMinutes && size > parameters.OutlierLimit*c.day.skill.meanResidual.Get()
}

// commitShift forgets the former level. A shift that froze the daily profile moves into it, and any other is already there.
func (m *Model) commitShift(cell *cellForecast, isLasting bool) {
	c := &m.cold
	if m.usesCalendar() && c.week.isSigned == 0 && c.dayReference > 0 && c.level.growth*c.level.scaled < 0 {
		// The baseline has undone a part of the shift.
		undone := compress.Clamp(c.level.scaled/c.dayReference, -math.Abs(c.level.growth), math.Abs(c.level.growth))
		c.level.growth, c.level.scaled = c.level.growth+undone, c.level.scaled-undone*c.dayReference
	}
	factor := max(1+c.level.growth, 0x1p-20)
	c.cycle.origin, c.cycle.unit, c.cycleAverage = c.cycle.origin*factor, c.cycle.unit*factor, c.cycleAverage*factor
	switch {
	case !m.usesCalendar():
		if isLasting {
			c.day.origin -= m.formerOffset.Get()
		}
	case isLasting:
		c.day.origin, c.day.unit, c.week.unit, c.level.offset = c.day.origin*factor+c.level.offset, c.day.unit*factor, c.week.unit*factor, 0
	default:
		c.level.scaled += c.level.growth * cell.calendar / cell.levelScale
	}
	c.level.growth, c.formerExpiryMinute, c.day.runs = 0, 0, outlierRuns{}
}
