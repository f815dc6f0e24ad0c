package model

import "time"

// schedule says when an event recurs: every so many minutes, or on a day of each month. 0 is no schedule.
// Times are minutes of the wall clock since 1970.
type schedule int32

// Monthly schedules are negative. Each names a function of the date that is the same at every occurrence.
const (
	dayFromMonthEnd schedule = -1 - iota
	dayOfMonth
	workdayFromMonthEnd
	workdayOfMonth
	weekdayOfMonth // such as the second Tuesday
	weekdayFromMonthEnd

	lastMonthlySchedule = weekdayFromMonthEnd
)

// getMonthlyKey returns the month of a time, counted from year 0, and the key of its date. A key of -1 matches nothing.
func (s schedule) getMonthlyKey(minute int64) (month, key int) {
	date := time.Unix(minute*60, 0).UTC()
	year, monthOfYear, day := date.Date()
	weekday, remainingDays := int(date.Weekday()), time.Date(year, monthOfYear+1, 0, 0, 0, 0, 0, time.UTC).Day()-day
	switch s {
	case dayFromMonthEnd:
		key = remainingDays
	case dayOfMonth:
		key = day
	case workdayFromMonthEnd:
		key = countWorkdays(weekday, remainingDays, 1)
	case workdayOfMonth:
		key = countWorkdays(weekday, day-1, -1)
	case weekdayOfMonth:
		key = (day-1)/7*7 + weekday
	case weekdayFromMonthEnd:
		key = remainingDays/7*7 + weekday
	}
	return 12*year + int(monthOfYear), key
}

// countWorkdays counts Mondays to Fridays among the dayCount days after or before a weekday. It is -1 on a weekend.
func countWorkdays(weekday, dayCount, direction int) (count int) {
	isWorkday := func(offset int) bool { return (weekday+offset+35)%7%6 != 0 }
	if !isWorkday(0) {
		return -1
	}
	for i := 1; i <= dayCount; i++ {
		if isWorkday(i * direction) {
			count++
		}
	}
	return count
}

// getNext returns the occurrence after the one at minute.
func (s schedule) getNext(minute int64) int64 {
	if s > 0 {
		return minute + int64(s)
	}
	_, key := s.getMonthlyKey(minute)
	next := minute + 25*dayMinutes
	for range 40 {
		if _, nextKey := s.getMonthlyKey(next); nextKey == key {
			break
		}
		next += dayMinutes
	}
	return next
}

// findSchedule returns the schedule of three start times in ascending order, or 0.
func findSchedule(starts [3]int64) schedule {
	first, second := starts[1]-starts[0], starts[2]-starts[1]
	firstDays, secondDays := (first+dayMinutes/2)/dayMinutes, (second+dayMinutes/2)/dayMinutes
	if firstDays == 0 || secondDays == 0 ||
		getDistance(first, firstDays*dayMinutes) > startTolerance || getDistance(second, secondDays*dayMinutes) > startTolerance {
		// Chance easily gives equal intervals, so an interval that is no whole number of days must be short and exact.
		if first >= minEventPeriod && first < dayMinutes && getDistance(first, second) <= slotMinutes {
			return schedule((first + second) / 2)
		}
		return 0
	}
	for s := dayFromMonthEnd; s >= lastMonthlySchedule && min(firstDays, secondDays) >= 25; s-- {
		month, key := s.getMonthlyKey(starts[0])
		secondMonth, secondKey := s.getMonthlyKey(starts[1])
		thirdMonth, thirdKey := s.getMonthlyKey(starts[2])
		if key >= 0 && secondKey == key && thirdKey == key && secondMonth == month+1 && thirdMonth == month+2 {
			return s
		}
	}
	if firstDays == secondDays {
		return schedule(firstDays * dayMinutes)
	}
	return 0
}

func getDistance(a, b int64) int64 { return max(a-b, b-a) }
