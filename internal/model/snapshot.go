package model

import (
	"math"
	"slices"

	"github.com/anomalyd/anomalyd/internal/compress"
)

// Snapshot is a model in plain numbers, as a migration from an older format gives it.
type Snapshot struct {
	// Day has the means of the daily profile, and Week those of each hour from Thursday on. Cycle has no level.
	Day, Week, Cycle []float64
	// DayPeriods and WeekPeriods are how many periods each has seen.
	DayPeriods, WeekPeriods float64
	// MeanError is the mean absolute one-step error, and MeanResidual that of a slot of the day.
	MeanError, MeanResidual float64
	CycleOriginMs           int64
	CyclePeriodMs           uint32
	ZoneHash                uint32
	OffsetSeconds           int32
	ShiftSeconds            int32
	IsSigned                bool
}

// RestoreHot starts the hot part from a baseline, with the strengths of the cycle, the day and the week.
func (h *Hot) RestoreHot(baseline float64, pointCount, stepMs uint32, cycleTens uint16, strengths [3]uint8) {
	*h = Hot{origin: baseline, pointCount: pointCount, stepMs: stepMs, cycleTens: cycleTens, strengths: strengths}
	if !h.IsInitialized() {
		h.pointCount = 0
	}
	if uint32(cycleTens)*10_000 > maxCycleMs {
		h.strengths[cycleSeason] = 0 // recurring events learn it again
	}
}

// RestoreCold builds the cold part, after RestoreHot, so that the baseline at lastMs stays as it is.
func (m *Model) RestoreCold(from *Snapshot, lastMs int64, parameters *Parameters) {
	c := &m.cold
	c.reset()
	if restored := (clock{from.ZoneHash, from.OffsetSeconds, from.ShiftSeconds}); restored.isValid() {
		c.clock = restored
	}
	c.observedMinutes = uint32(min(float64(m.pointCount)*float64(m.stepMs)/minuteMs, math.MaxInt32))
	c.gridOffset = (m.pointCount ^ uint32(lastMs) ^ uint32(math.Float64bits(m.origin)>>24)) * 0x9e3779b1
	if from.IsSigned {
		c.week.isSigned = 1
	}
	day := from.Day
	if m.strengths[weekSeason] > 0 {
		day = findTypicalDay(from.Day, from.Week)
	}
	if from.DayPeriods >= 1 {
		c.day.restore(day, from.DayPeriods, from, m.strengths[daySeason])
	} else {
		m.strengths[daySeason], m.strengths[weekSeason] = 0, 0
	}
	if m.strengths[weekSeason] > 0 {
		c.week.unit, c.week.skill = c.day.unit, newSkill(from, m.strengths[weekSeason], max(from.WeekPeriods, 2)*maxWeekSlots)
		for hour, mean := range from.Week {
			dayMean := getHourMean(day, hour%24)
			c.week.setDeviation(hour, mean-dayMean, dayMean)
		}
	}
	if m.strengths[cycleSeason] > 0 && len(from.Cycle) > 0 && from.CyclePeriodMs > 0 {
		c.phase = cyclePhase{from.CycleOriginMs, from.CyclePeriodMs, from.CyclePeriodMs}
		c.cycle.restore(from.Cycle, trialPeriods, from, m.strengths[cycleSeason])
	} else {
		m.strengths[cycleSeason] = 0
	}
	c.summarizeProfiles(m.usesCalendar(), m.strengths[cycleSeason] > 0)

	var cell cellForecast
	m.readCell((lastMs+c.clock.offsetMs())/minuteMs, 1, &cell, parameters)
	if c.level.offset = m.origin - cell.seasonal; m.usesCalendar() && cell.levelScale >= 1 {
		c.level = level{scaled: c.level.offset / cell.levelScale}
	}
}

func newSkill(from *Snapshot, strength uint8, updateCount float64) skill {
	gain := from.MeanError * (1/math.Sqrt(1-float64(strength)/256) - 1)
	return skill{compress.WideOf(gain), compress.WideOf(from.MeanError), compress.WideOf(from.MeanResidual), uint32(min(updateCount, math.MaxInt32))}
}

func (p *profile) restore(means []float64, periodCount float64, from *Snapshot, strength uint8) {
	p.reset(len(means))
	p.origin, p.unit = means[0], roundToPowerOfTwo(max(from.MeanResidual/4, (slices.Max(means)-slices.Min(means))/1024))
	p.skill, p.meanError = newSkill(from, strength, periodCount*float64(len(means))), compress.WideOf(from.MeanError)
	for i, mean := range means {
		p.means[i], p.spreads[i] = compress.HalfOf((mean-p.origin)/p.unit), unitSpread
		// The edges start out as imprecise, until their errors show otherwise.
		if step := max(math.Abs(mean-means[p.wrapIndex(i-1)]), math.Abs(mean-means[p.wrapIndex(i+1)])); step > 20*from.MeanError {
			p.spreads[i] += 2 * spreadCodeSteps
		}
	}
}

func getHourMean(day []float64, hour int) (mean float64) {
	count := len(day) / 24
	for _, value := range day[hour*count:][:count] {
		mean += value / float64(count)
	}
	return mean
}

// findTypicalDay fits the shape of a daily profile that averages all days to the median day of the week.
func findTypicalDay(day, week []float64) []float64 {
	var means, medians [24]float64
	for hour := range means {
		var values [7]float64
		for i := range values {
			values[i] = week[24*i+hour]
		}
		slices.Sort(values[:])
		means[hour], medians[hour] = getHourMean(day, hour), values[3]
	}
	gain := compress.Clamp((slices.Max(medians[:])-slices.Min(medians[:]))/(slices.Max(means[:])-slices.Min(means[:])), 0, 2)
	typical := make([]float64, len(day))
	for i, value := range day {
		hour := i * 24 / len(day)
		typical[i] = medians[hour] + gain*(value-means[hour])
	}
	return typical
}
