package model

import (
	"time"

	"github.com/anomalyd/anomalyd/internal/compress"
)

// GetAge returns how much time the series' points cover. It needs the cold part.
func (m *Model) GetAge() time.Duration { return time.Duration(m.cold.observedMinutes) * time.Minute }

// GetJitter returns a number from 0 to 1 that differs between series, and depends only on their data. It needs the cold part.
func (m *Model) GetJitter() float64 { return float64(m.cold.gridOffset) / (1 << 32) }

// GetDeseasonalizedLevel returns the baseline with the seasons at their average. It needs the cold part.
func (m *Model) GetDeseasonalizedLevel() float64 {
	level := m.cold.level.offset + m.cold.level.scaled + m.levels[baselineLevel].Get()
	if m.usesCalendar() {
		level += m.cold.dayAverage * (1 + m.cold.level.growth)
	}
	return level
}

// Forecast fills p with the baseline at any time, for a band of the given half-width. It needs the cold part, and changes nothing.
func (m *Model) Forecast(timeMs int64, zone *time.Location, width float64, p *Prediction, parameters *Parameters) {
	clock, cellLength := m.cold.clock, cellMinutes[m.block.cellIndex]
	clock.set(timeMs, zone, true)
	var cell cellForecast
	m.readCell((timeMs+clock.offsetMs()+m.getJitterMs())/minuteMs/cellLength*cellLength, cellLength, &cell, parameters)
	*p = Prediction{Seasonal: cell.seasonal + cell.eventOffset, Spread: m.getSpread(&cell, width, parameters)}
	p.Margin = cell.margin
	p.Baseline = p.Seasonal + m.levels[baselineLevel].Get()
	p.Expected = p.Baseline
}

// CopyFrom makes m a copy of source. Both need their cold parts.
func (m *Model) CopyFrom(source *Model) {
	m.Hot, m.cold = source.Hot, source.cold
	m.RequestAdvance()
}

// ResetCold continues from the hot part alone, without seasons.
func (m *Model) ResetCold() {
	if b := &m.block; b.cellCount > 0 {
		m.origin += float64(b.cells[b.openCell]>>spreadBits) * b.forecastUnit.Get()
	}
	m.block, m.strengths, m.formerOffset = block{}, [seasonCount]uint8{}, 0
	m.cold.reset()
}

// View is a whole model in readable form.
type View struct {
	PointCount  uint32    `json:"points"`
	StepSeconds float64   `json:"stepSeconds"`
	Level       float64   `json:"level"`  // without the seasons
	Levels      []float64 `json:"levels"` // fast, medium and baseline, relative to the block's forecast
	// ClockOffset is the offset of the day and the week from UTC.
	ClockOffset int32        `json:"clockOffsetSeconds"`
	Seasons     []SeasonView `json:"seasons"`
	Events      []EventView  `json:"recurringEvents"`
}

// SeasonView is one profile. Its Strength is 0 unless it is in use. The week's starts on Thursday.
type SeasonView struct {
	Seconds  uint32    `json:"seconds"`
	Strength float64   `json:"strength"`
	Means    []float64 `json:"means"`
}

// EventView is the next occurrence of a recurring event.
type EventView struct {
	StartMs    int64   `json:"startMs"`
	DurationMs int64   `json:"durationMs"`
	Amplitude  float64 `json:"amplitude"`
}

// GetView describes the model. It needs the cold part.
func (m *Model) GetView() View {
	c := &m.cold
	limit := func(x float64) float64 { return compress.Clamp(x, -compress.Largest, compress.Largest) }
	view := View{PointCount: m.pointCount, StepSeconds: float64(m.stepMs) / 1000, Level: limit(m.GetDeseasonalizedLevel()), ClockOffset: c.clock.offsetSeconds}
	for _, level := range m.levels {
		view.Levels = append(view.Levels, limit(level.Get()))
	}
	addSeason := func(season int, seconds, slotCount uint32, getMean func(int) float64) {
		means := make([]float64, slotCount)
		for i := range means {
			means[i] = limit(getMean(i))
		}
		if slotCount > 0 {
			view.Seasons = append(view.Seasons, SeasonView{seconds, float64(m.strengths[season]) / 255, means})
		}
	}
	addSeason(cycleSeason, c.phase.periodMs/1000, c.cycle.slotCount, func(i int) float64 { return c.cycle.getMean(i) - c.cycleAverage })
	addSeason(daySeason, dayMs/1000, c.day.slotCount, c.day.getMean)
	addSeason(weekSeason, 7*dayMs/1000, c.week.slotCount, func(i int) float64 {
		day := c.day.getMean(c.day.wrapIndex(i * 7 * int(c.day.slotCount) / int(c.week.slotCount)))
		return day + c.week.getDeviation(i, day)
	})
	for _, e := range c.events.events {
		if e.schedule != 0 {
			view.Events = append(view.Events, EventView{int64(e.start)*minuteMs - c.clock.offsetMs(), int64(e.duration) * minuteMs, limit(e.size.Get())})
		}
	}
	return view
}
