package model

import (
	"math"

	"github.com/anomalyd/anomalyd/internal/compress"
)

const (
	maxEvents = 6
	// startTolerance is how many minutes a scheduled event may start early or late.
	startTolerance = 45
	// minEventPeriod, in minutes, leaves more frequent events to the cycle and to the band.
	minEventPeriod = 180
	// maxJobMinutes leaves a longer daily deviation to the daily profile and the level.
	maxJobMinutes = 180
	// maxEventRatio is the ratio of amplitudes within which two events can be the same job.
	maxEventRatio = 2.5
	// maxMissedCount is how many occurrences in a row may be missed before a schedule is dropped.
	maxMissedCount = 2
	// eventHalfLifeDays ages the size by which events compete for the table. It spans the 3 months that a schedule needs.
	eventHalfLifeDays = 45
)

// event is an excursion from the seasonal forecast, or the next occurrence of one that recurs. Times are in minutes of the wall clock.
type event struct {
	start uint32
	// amplitude is a fraction of the forecast if the event lasts a day or more, since daily volumes scale.
	amplitude   compress.Wide
	size        compress.Wide // the amplitude in the series' units
	schedule    schedule
	duration    uint16
	jitter      uint16 // the largest recent error of its start or end
	count       uint16 // of occurrences
	missedCount int16  // of consecutive occurrences; -1 once the current one has been seen
}

// eventTable learns jobs that no profile holds: those that recur every few days or hours, or monthly.
type eventTable struct {
	open   event
	events [maxEvents]event
}

// observe adds a cell whose value was residual from forecast, and was outside the band if isOutlier.
func (t *eventTable) observe(minute, cellLength int64, residual, forecast float64, isOutlier bool) {
	open := &t.open
	isAdjacent := minute <= int64(open.start)+int64(open.duration)+cellLength
	if open.duration > 0 && (!isOutlier || !isAdjacent || residual*open.size.Get() < 0 || open.duration > 4*dayMinutes) {
		t.insert(*open)
		*open = event{}
	}
	if !isOutlier {
		return
	}
	if open.duration == 0 {
		open.start, open.count = uint32(minute), 1
	}
	open.duration += uint16(cellLength)
	rate := float64(cellLength) / float64(open.duration)
	open.size.Follow(residual, rate)
	open.amplitude.Follow(residual/math.Abs(forecast), rate)
}

func (e *event) isRelative() bool {
	return e.duration >= dayMinutes && math.Abs(e.amplitude.Get()) < 1000
}

func (e *event) resembles(other *event) bool {
	ratio := e.size.Get() / other.size.Get()
	if e.isRelative() && other.isRelative() {
		ratio = e.amplitude.Get() / other.amplitude.Get()
	}
	durations := float64(e.duration+slotMinutes) / float64(other.duration+slotMinutes)
	return e.duration > 0 && other.duration > 0 && max(ratio, 1/ratio) < maxEventRatio && ratio > 0 && max(durations, 1/durations) < maxEventRatio
}

// merge adds an occurrence that started delay minutes after its schedule.
func (e *event) merge(occurrence *event, delay int64) {
	e.count++
	rate := max(1/float64(e.count), 0.25)
	e.amplitude.Follow(occurrence.amplitude.Get(), rate)
	e.size.Follow(occurrence.size.Get(), rate)
	endDelay := delay + int64(occurrence.duration) - int64(e.duration)
	e.jitter = uint16(max(int64(e.jitter)*7/8, getDistance(delay, 0), getDistance(endDelay, 0)))
}

// insert adds an excursion as an occurrence of a scheduled event, as the third of a new schedule, or on its own.
func (t *eventTable) insert(added event) {
	start := int64(added.start)
	for i := range t.events {
		if e := &t.events[i]; e.schedule != 0 && getDistance(start, int64(e.start)) <= startTolerance {
			switch {
			case e.resembles(&added):
				e.merge(&added, start-int64(e.start))
				if e.schedule > 0 && e.schedule < dayMinutes {
					e.start = added.start // its period is an estimate
				}
			case e.schedule == dayMinutes || e.schedule == weekMinutes:
				// A profile has absorbed a part of the job, and this is the rest.
				e.jitter = uint16(max(int64(e.jitter), getDistance(start, int64(e.start))))
			default:
				continue
			}
			e.missedCount = -1
			return
		}
	}
	for i := range t.events {
		for j := range t.events {
			first, second := &t.events[i], &t.events[j]
			if first.schedule != 0 || second.schedule != 0 || first.start >= second.start || !first.resembles(&added) || !second.resembles(&added) {
				continue
			}
			if added.schedule = findSchedule([3]int64{int64(first.start), int64(second.start), start}); added.schedule != 0 {
				period := min(int64(max(added.schedule, -added.schedule*dayMinutes)), dayMinutes)
				for _, earlier := range [...]*event{first, second} {
					added.merge(earlier, period/2-(start-int64(earlier.start)+period/2)%period)
					*earlier = event{}
				}
				added.start = uint32(added.schedule.getNext(start))
				*first = added
				return
			}
		}
	}
	evicted := &added
	for i := range t.events {
		if e := &t.events[i]; e.getWeight(start) < evicted.getWeight(start) {
			evicted = e
		}
	}
	*evicted = added
}

// getWeight ranks events for eviction.
func (e *event) getWeight(minute int64) float64 {
	if e.schedule != 0 {
		return math.Inf(1)
	}
	age := float64(minute-int64(e.start)) / (eventHalfLifeDays * dayMinutes)
	if age > 2 {
		return 0
	}
	return math.Abs(e.size.Get()) * float64(e.duration) * compress.Exp2(-age)
}

// skipMissed moves each scheduled event that is over by minute to its next occurrence.
func (t *eventTable) skipMissed(minute int64) {
	for i := range t.events {
		e := &t.events[i]
		for e.schedule != 0 && t.open.duration == 0 && minute > int64(e.start)+int64(e.duration)+2*startTolerance {
			e.start, e.missedCount = uint32(e.schedule.getNext(int64(e.start))), e.missedCount+1
			if e.missedCount >= maxMissedCount {
				*e = event{}
			}
		}
	}
}

// predict returns what scheduled events add to a cell's forecast, and the least half-width of its band.
func (t *eventTable) predict(minute, cellLength int64, forecast float64, parameters *Parameters) (offset, margin float64) {
	for i := range t.events {
		e := &t.events[i]
		if e.schedule == 0 || e.schedule > 0 && e.schedule < dayMinutes && e.count <= confirmationCount {
			continue
		}
		start, jitter := int64(e.start), int64(e.jitter)
		if cellLength < 60 {
			jitter += max(jitter/2, slotMinutes)
		}
		end := start + int64(e.duration)
		if minute+cellLength <= start-jitter || minute >= end+jitter {
			continue
		}
		amplitude := e.size.Get()
		if e.isRelative() {
			amplitude = e.amplitude.Get() * math.Abs(forecast)
		}
		// The profiles may already hold an event of their own period, and three equal intervals can be chance.
		isCertain := e.schedule < 0 || e.schedule > dayMinutes && e.schedule != weekMinutes && e.count > confirmationCount
		if isCertain && minute >= start+jitter && minute+cellLength <= end-jitter {
			offset, margin = offset+amplitude, max(margin, parameters.EventMargin*math.Abs(amplitude))
		} else if e.schedule != dayMinutes || e.duration < maxJobMinutes {
			margin = max(margin, (1+2*parameters.EventMargin)*math.Abs(amplitude))
		}
	}
	return offset, margin
}
