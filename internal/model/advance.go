package model

import (
	"math"
	"time"

	"github.com/anomalyd/anomalyd/internal/compress"
)

// maxBlockMinutes bounds a block of long cells, within which the level does not scale with the seasons.
const maxBlockMinutes = 4 * 60

// BandState is what Advance needs to know of the stages after the model.
type BandState struct {
	// Width is the band's typical half-width at a spread of 1.
	Width float64
	// IsAlerting keeps a cycle from absorbing an incident that outlasts a few of its periods.
	IsAlerting bool
	// IsSigned reports that the series has been negative.
	IsSigned bool
}

// Advance teaches the cold part what the block observed, and loads the block that contains timeMs.
// It reports whether a season came into use or went out of use.
func (m *Model) Advance(timeMs int64, zone *time.Location, band BandState, parameters *Parameters) (seasonsChanged bool) {
	if m.block.cellCount > 0 {
		seasonsChanged = m.learnBlock(band, parameters)
	} else if m.cold.observedMinutes == 0 {
		m.cold.level.offset = m.origin
	}
	m.flags &= stepUnknown
	if band.IsSigned && m.cold.week.isSigned == 0 {
		m.cold.week.reset(int(m.cold.week.slotCount), 1)
	}
	m.loadBlock(timeMs, zone, band.Width, parameters)
	return seasonsChanged
}

// getJitterMs is how far a cell starts before its nominal time. Points mostly fall on nominal times, give or take jitter.
func (h *Hot) getJitterMs() int64 {
	if cellMs := h.block.cellMs(); cellMs > slotMinutes*minuteMs {
		return cellMs / 10
	}
	return 2000
}

// getFirstMinute returns the nominal start of the block on the wall clock.
func (m *Model) getFirstMinute() int64 {
	return (m.block.startMs() + m.getJitterMs() + m.cold.clock.offsetMs() + minuteMs/2) / minuteMs
}

func (m *Model) learnBlock(band BandState, parameters *Parameters) (seasonsChanged bool) {
	b, c := &m.block, &m.cold
	b.closeCell()
	var cells [maxCells]cellForecast
	firstMinute, cellLength, cellCount := m.getFirstMinute(), cellMinutes[b.cellIndex], int(b.openCell)
	for i := range cellCount {
		m.readCell(firstMinute+int64(i)*cellLength, cellLength, &cells[i], parameters)
	}
	baseline, usedCycle := m.levels[baselineLevel].Get(), m.strengths[cycleSeason] > 0
	isDayFrozen := m.isShiftLasting(firstMinute, parameters)
	errorFloor, lastValue := c.minRange/64, 0.0
	for i := range cellCount {
		residual, forecastError, ok := b.getObservation(i)
		if !ok {
			continue
		}
		cell, minute := &cells[i], firstMinute+int64(i)*cellLength
		value := cell.seasonal + cell.eventOffset + residual
		if c.observedMinutes < 60*uint32(cellLength) {
			c.gridOffset = (c.gridOffset + 1 + uint32(math.Float64bits(value-lastValue)>>63)) * 0x9e3779b1
		}
		lastValue = value
		c.observedMinutes += uint32(cellLength)

		daySpread := c.day.getSpread(cell.dayIndex)
		if excess := value - cell.seasonal - baseline; m.flags&(shiftAccepted|shiftReverted) == 0 {
			isOutlier := math.Abs(excess) > 0.6*band.Width*max(cell.levelScale, 0.5) && band.Width > 0
			c.events.observe(minute, cellLength, excess, cell.seasonal+baseline, isOutlier)
		}
		value -= cell.eventOffset
		if c.day.getPeriodCount() >= 1 {
			c.week.observe(cell.weekIndex, value-cell.cycle, cell.day, daySpread, band.Width/4, parameters)
		}
		if !isDayFrozen {
			c.day.observe(cell.dayIndex, value-cell.cycle-cell.week, forecastError, errorFloor, false, parameters)
			if c.day.slotCount == 1 {
				c.day.updateSlot(errorFloor, false, parameters)
			}
		}
		if c.cycle.slotCount > 0 && (!usedCycle || !band.IsAlerting) {
			c.cycle.observe(cell.cycleIndex, value-cell.calendar, forecastError, errorFloor, true, parameters)
		}
		if cellLength < 120 {
			c.searchCycle(minute, cellLength, value-cell.calendar, band.Width/10, usedCycle)
		}
	}
	last := &cells[cellCount-1]
	m.absorbBaseline(last, firstMinute, parameters)

	old, usedCalendar := m.strengths, m.usesCalendar()
	m.selectSeasons(parameters)
	if old[weekSeason] == 0 && m.strengths[weekSeason] > 0 && m.isShiftRecent(firstMinute, parameters) {
		// The week explains the shift that was accepted.
		c.level, c.formerExpiryMinute, m.levels = c.formerLevel, 0, [levelCount]compress.Wide{}
	}
	if m.usesCalendar() != usedCalendar {
		// The level is now relative to another forecast.
		c.level, m.levels = level{offset: last.seasonal - last.cycle + baseline}, [levelCount]compress.Wide{}
		if m.usesCalendar() {
			c.level, c.formerExpiryMinute = level{}, 0
			if m.strengths[weekSeason] == 0 && !band.IsAlerting {
				m.MoveBaseline(c.day.smoothResidual.Get())
			}
		}
		c.formerLevel = level{offset: c.level.offset + m.levels[baselineLevel].Get() + m.formerOffset.Get()}
	}
	return (old[cycleSeason] > 0) != (m.strengths[cycleSeason] > 0) || (old[weekSeason] > 0) != (m.strengths[weekSeason] > 0) ||
		usedCalendar != m.usesCalendar()
}

// selectSeasons puts in use the seasons that improve the forecast.
func (m *Model) selectSeasons(parameters *Parameters) {
	c := &m.cold
	if c.replaceCycle(cellMinutes[m.getShortestCellIndex()]*minuteMs, m.strengths[cycleSeason] > 0) {
		m.strengths[cycleSeason] = 0
	}
	before := m.strengths
	dayRange := c.summarizeProfiles(m.usesCalendar(), before[cycleSeason] > 0)
	for k, p := range [...]*profile{cycleSeason: &c.cycle, daySeason: &c.day} {
		// Neighbouring slots are correlated, so a period counts for 24 samples at most.
		sampleCount := (p.getPeriodCount() - 1.4) * float64(min(p.slotCount, 24))
		if m.strengths[k] = p.skill.getStrength(m.strengths[k] > 0, sampleCount, 0, parameters); p.slotCount < 2 {
			m.strengths[k] = 0
		}
	}
	if before[daySeason] == 0 && math.Abs(c.day.smoothResidual.Get()) > dayRange/2 {
		m.strengths[daySeason] = 0 // its shape is a trend
	}
	if before[cycleSeason] == 0 && m.strengths[cycleSeason] > 0 && before[daySeason] == 0 && c.day.getPeriodCount() < 2 {
		// The daily profile has learned the cycle too, which would then count twice.
		c.day.reset(int(c.day.slotCount))
		m.strengths[daySeason] = 0
	}
	m.strengths[weekSeason] = c.week.skill.getStrength(m.strengths[weekSeason] > 0, 4*(float64(c.week.skill.updateCount)-float64(c.week.slotCount)), c.day.unit, parameters)
	if m.usesCalendar() && before[daySeason]|before[weekSeason] == 0 || m.strengths[cycleSeason] > 0 && before[cycleSeason] == 0 {
		c.summarizeProfiles(m.usesCalendar(), m.strengths[cycleSeason] > 0)
	}
	m.cycleTens = uint16((c.phase.periodMs + 5000) / 10_000)
}

// getShortestCellIndex returns the shortest cell that the step fills. It has hysteresis around the current cell.
func (h *Hot) getShortestCellIndex() (index uint8) {
	stepMinutes := float64(h.stepMs) / minuteMs
	if current := float64(cellMinutes[h.block.cellIndex]); current > slotMinutes && stepMinutes > 0.6*current && stepMinutes < 1.9*current {
		return h.block.cellIndex
	}
	for int(index)+1 < len(cellMinutes) && float64(cellMinutes[index+1]) <= 1.25*stepMinutes {
		index++
	}
	return index
}

func (m *Model) loadBlock(timeMs int64, zone *time.Location, width float64, parameters *Parameters) {
	b, c := &m.block, &m.cold
	for b.cellIndex = m.getShortestCellIndex(); cellMinutes[b.cellIndex] < slotMinutes && !c.needsShortCells(); {
		b.cellIndex++
	}
	cellLength, cellMs := cellMinutes[b.cellIndex], b.cellMs()
	if slotCount := int(min(dayMinutes/cellLength, maxDaySlots)); slotCount != int(c.day.slotCount) {
		c.day.resample(slotCount)
	}
	if slotCount := int(min(weekMinutes/cellLength, maxWeekSlots)); slotCount != int(c.week.slotCount) {
		c.week.resample(slotCount)
	}

	transitionMs := c.clock.set(timeMs, zone, c.observedMinutes > 0)
	shiftMs := c.clock.offsetMs() + m.getJitterMs()
	cellNumber := (timeMs + shiftMs + 7*dayMs) / cellMs
	startMs := max(cellNumber*cellMs-shiftMs-7*dayMs, 0)
	b.startSeconds = uint32(startMs / 1000)
	fullCount := min(maxCells, max(maxBlockMinutes/cellLength, 1))
	cellCount := fullCount - (cellNumber+int64(c.gridOffset>>16))%fullCount
	if transitionMs > timeMs {
		cellCount = min(cellCount, max((transitionMs-startMs)/cellMs, 1))
	}

	firstMinute := m.getFirstMinute()
	c.events.skipMissed(firstMinute)
	var forecasts [1 + maxCells]float64
	var spreads, margins [maxCells]float64
	var cell cellForecast
	var maxMargin float64
	for i := range 1 + cellCount {
		m.readCell(firstMinute+(i-1)*cellLength, cellLength, &cell, parameters)
		forecasts[i] = cell.seasonal + cell.eventOffset
		if i > 0 {
			spreads[i-1] = m.getSpread(&cell, width, parameters)
			margins[i-1], maxMargin = cell.margin, max(maxMargin, cell.margin)
		}
		if i == (cellCount+1)/2 {
			m.formerOffset.Set(c.formerLevel.apply(&cell) - cell.seasonal)
		}
	}
	if c.formerExpiryMinute == 0 {
		c.formerLevel, m.formerOffset = level{}, 0
	}
	m.origin = b.load(forecasts[:1+cellCount], spreads[:cellCount], margins[:], max(maxMargin, c.minRange), width/64)
}

// ResolutionFloor is the band's least half-width at a spread of 1, in multiples of Prediction.Resolution.
const ResolutionFloor = 8
