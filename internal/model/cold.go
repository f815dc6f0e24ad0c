package model

import (
	"math"

	"github.com/anomalyd/anomalyd/internal/compress"
)

// cold is what is learned slowly.
type cold struct {
	coldState
	day, cycle profile
	week       week
	search     search
	events     eventTable
}

type coldState struct {
	level, formerLevel level
	// dayReference is the forecast at which the level has a scale of 1, or 0 for a profile that is mostly zero.
	dayReference, dayAverage, cycleAverage float64
	// minRange is the least range that a block's forecast resolves, so that a profile's rounding errors stay inside the band.
	minRange           float64
	phase              cyclePhase
	clock              clock
	formerExpiryMinute uint32
	observedMinutes    uint32 // the length of all cells that had a point
	// gridOffset shifts where blocks end, so that series that start together do not need their cold parts together.
	// It is a hash of the order of the first values, so verdicts depend on neither a series' name nor its unit.
	gridOffset uint32
}

func (c *cold) reset() {
	c.coldState, c.search.searchState, c.events = coldState{}, searchState{}, eventTable{}
	c.day.reset(maxDaySlots)
	c.week.reset(maxWeekSlots, 0)
	c.cycle.reset(0)
}

// summarizeProfiles rescales the profiles and updates their summaries. It returns the range of the daily one.
func (c *cold) summarizeProfiles(usesCalendar, usesCycle bool) (dayRange float64) {
	var median float64
	median, c.dayAverage, dayRange = c.day.rescale()
	if c.dayReference = 0; median > 0 {
		c.dayReference = max(median, c.dayAverage)
	}
	c.week.rescale()
	if c.minRange = 0; usesCalendar {
		c.minRange = dayRange / 4
	}
	if c.cycle.slotCount == 0 {
		return dayRange
	}
	if _, _, cycleRange := c.cycle.rescale(); usesCycle {
		c.minRange = max(c.minRange, cycleRange/4)
	}
	c.cycleAverage = c.cycle.origin
	for _, mean := range c.cycle.means[:c.cycle.slotCount] {
		c.cycleAverage += mean.Get() * c.cycle.unit / float64(c.cycle.slotCount)
	}
	return dayRange
}

// cellForecast is what the seasons say of one cell.
type cellForecast struct {
	dayIndex, weekIndex, cycleIndex int
	day, week, cycle                float64 // week and cycle are 0 unless in use
	calendar                        float64 // day + week, or 0 if neither is in use
	levelScale                      float64
	seasonal                        float64 // the forecast without events
	eventOffset, margin             float64
}

func (h *Hot) usesCalendar() bool { return h.strengths[daySeason]|h.strengths[weekSeason] != 0 }

// readCell fills out for the cell that starts at a minute of the wall clock.
func (m *Model) readCell(minute, cellLength int64, out *cellForecast, parameters *Parameters) {
	c := &m.cold
	minuteOfWeek := uint32((minute%weekMinutes + weekMinutes) % weekMinutes)
	*out = cellForecast{
		dayIndex:   int(minuteOfWeek % dayMinutes * c.day.slotCount / dayMinutes),
		weekIndex:  int(minuteOfWeek * c.week.slotCount / weekMinutes),
		levelScale: 1,
	}
	out.day = c.day.getMean(out.dayIndex)
	if m.strengths[weekSeason] > 0 {
		out.week = c.week.getDeviation(out.weekIndex, out.day)
		if ratio := out.week / out.day; cellLength < 60 && c.week.isRatio(out.week) && ratio < -2.0/3 {
			// Little of the day's shape remains in an hour that is almost idle.
			shape := 3 * (1 + ratio)
			out.week = (1+ratio)*(shape*out.day+(1-shape)*c.day.getHourMean(out.dayIndex)) - out.day
		} else if cellLength < 60 {
			out.week += c.week.interpolate(out.weekIndex, (float64(minuteOfWeek%60)+float64(cellLength)/2)/60-0.5, out.week, out.day, parameters)
		}
	}
	if m.usesCalendar() {
		out.calendar = out.day + out.week
		out.levelScale = c.getLevelScale(out.calendar)
	}
	if c.cycle.slotCount > 0 {
		out.cycleIndex = c.getCycleIndex(minute*minuteMs - c.clock.offsetMs() + cellLength*minuteMs/2)
		if m.strengths[cycleSeason] > 0 {
			out.cycle = c.cycle.getMean(out.cycleIndex) - c.cycleAverage
		}
	}
	out.seasonal = c.level.apply(out)
	out.eventOffset, out.margin = c.events.predict(minute, cellLength, out.seasonal, parameters)
}

// getSpread returns the factor on the band's width in a cell, and raises the cell's margin at an imprecise edge.
func (m *Model) getSpread(cell *cellForecast, width float64, parameters *Parameters) float64 {
	c, ratio := &m.cold, 1.0
	if c.day.getPeriodCount() > 1 {
		// Neighbours share their error, since a slot has few points.
		radius := int(c.day.slotCount) / 96
		own, sum := c.day.getSpread(cell.dayIndex), 0.0
		for offset := -radius; offset <= radius; offset++ {
			sum += c.day.getSpread(c.day.wrapIndex(cell.dayIndex + offset))
		}
		ratio = max(sum/float64(2*radius+1), own/2)
	}
	if m.usesCalendar() {
		cell.margin = max(cell.margin, parameters.EdgeMargin*c.day.getEdgeHeight(cell.dayIndex))
		cell.margin = max(cell.margin, parameters.EdgeMargin*c.getWeekUncertainty(cell))
		if cell.day > 0 && c.week.isSigned == 0 {
			ratio *= compress.Clamp(cell.calendar/cell.day, 0.25, 4)
		}
	}
	if m.strengths[cycleSeason] > 0 {
		ratio *= c.cycle.getSpread(cell.cycleIndex)
		cell.margin = max(cell.margin, parameters.EdgeMargin*c.cycle.getEdgeHeight(cell.cycleIndex))
	}
	spread := compress.Exp2(parameters.SpreadExponent * compress.Log2(ratio))
	// A cell has a spread or a margin, whichever makes the wider band.
	if cell.margin > width*spread/2 {
		cell.margin = max(cell.margin, width*spread)
	} else {
		cell.margin = 0
	}
	return spread
}

// getWeekUncertainty returns how wrong the week's hourly deviation may be within its hour.
func (c *cold) getWeekUncertainty(cell *cellForecast) (uncertainty float64) {
	if c.day.slotCount <= 24 || math.Abs(cell.week) < min(8*c.week.skill.meanResidual.Get(), 0.4*math.Abs(cell.day)) {
		return 0
	}
	if c.week.isRatio(cell.week) {
		// An edge of the day may be absent, and not merely lower.
		return math.Abs((c.day.getHourMean(cell.dayIndex) - cell.day) * cell.week / cell.day)
	}
	// A weekly job may fill only a part of its first and last hour.
	for _, offset := range [...]int{1, int(c.week.slotCount) - 1} {
		if c.week.getDeviation((cell.weekIndex+offset)%int(c.week.slotCount), cell.day)/cell.week < 0.5 {
			return math.Abs(cell.week)
		}
	}
	return 0
}

// getEdgeHeight returns a slot's larger step to a neighbour, weighted by how far its forecast error exceeds the mean.
// An edge that falls inside a slot keeps that error high.
func (p *profile) getEdgeHeight(index int) float64 {
	if p.spreads[index] <= unitSpread {
		return 0
	}
	var steps [4]float64
	for i := range steps {
		steps[i] = math.Abs(p.means[p.wrapIndex(index+i-1)].Get() - p.means[p.wrapIndex(index+i-2)].Get())
	}
	// A steep ramp is no edge: the next steps are as high.
	height := max(steps[1], steps[2]) - 2*min(steps[0], steps[3])
	return height * p.unit * compress.Clamp(p.getSpread(index)-1.5, 0, 1)
}
