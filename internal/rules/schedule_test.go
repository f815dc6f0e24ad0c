package rules

import (
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/units"
)

var berlin, newYork = must(units.ParseZone("Europe/Berlin")), must(units.ParseZone("America/New_York"))

func newRecurringSet(schedule *Schedule) *Set {
	return New(nil, []Window{{Name: "window", EndMs: math.MaxInt64, Schedule: schedule, Effect: series.NoAlert}})
}

func TestSchedules(t *testing.T) {
	nightly := must(NewCronSchedule("30 2 * * *", time.Hour, berlin))
	weekend := must(NewCronSchedule("0 22 * * FRI", 56*time.Hour, time.UTC))
	monthEnd := must(NewCronSchedule("0 0 L * *", 24*time.Hour, time.UTC))
	germany, bavaria := must(NewHolidaySchedule([]string{"de"}, berlin)), must(NewHolidaySchedule([]string{"DE-BY"}, berlin))
	usa := must(NewHolidaySchedule([]string{"US"}, newYork))
	for _, c := range []struct {
		schedule *Schedule
		time     string
		expected bool
	}{
		{nightly, "2027-01-07T01:29:59Z", false}, {nightly, "2027-01-07T01:30:00Z", true}, {nightly, "2027-01-07T02:30:00Z", false},
		{nightly, "2027-07-07T00:30:00Z", true}, {nightly, "2027-07-07T01:30:00Z", false},
		{nightly, "2027-03-28T01:45:00Z", true}, // 02:30 does not exist on this day, and runs at 03:30
		{weekend, "2027-01-08T21:59:00Z", false}, {weekend, "2027-01-11T05:59:00Z", true}, {weekend, "2027-01-11T06:00:00Z", false},
		{monthEnd, "2028-02-29T00:00:00Z", true}, {monthEnd, "2028-02-28T12:00:00Z", false},
		{germany, "2027-03-28T21:59:00Z", false}, {germany, "2027-03-28T22:00:00Z", true}, // Easter Monday
		{germany, "2027-01-06T12:00:00Z", false}, {bavaria, "2027-01-06T12:00:00Z", true},
		{usa, "2027-12-31T05:00:00Z", true}, // the substitute for 1 January 2028, a Saturday
		{usa, "2027-11-26T04:59:00Z", true}, {usa, "2027-11-26T05:00:00Z", false},
	} {
		timeMs, set := must(time.Parse(time.RFC3339, c.time)).UnixMilli(), newRecurringSet(c.schedule)
		active := set.ActiveWindows(series.Key{}, timeMs)
		if (set.GetMaintenance(&series.Key{}, timeMs) != 0) != c.expected || (len(active) == 1) != c.expected {
			t.Errorf("%s: active windows %v, expected %t", c.time, active, c.expected)
		}
	}
	active := newRecurringSet(usa).ActiveWindows(series.Key{}, time.Date(2027, 11, 25, 12, 0, 0, 0, newYork).UnixMilli())
	if active[0].Name != "window: Thanksgiving Day" || active[0].EndMs-active[0].StartMs != dayMs {
		t.Errorf("the occurrence is %+v", active[0])
	}
}

func TestCronScheduleAgreesWithTheWallClock(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		minutes := rapid.IntRange(1, 3000).Draw(t, "minutes")
		schedule := must(NewCronSchedule("0,45 0,19 * * MON,SAT", time.Duration(minutes)*time.Minute, newYork))
		for _, minute := range rapid.SliceOfN(rapid.Int64Range(0, 400*24*60), 1, 5).Draw(t, "times") {
			instant, expected := time.UnixMilli(nowMs+minute*60_000).In(newYork), false
			for age := range minutes {
				start := instant.Add(-time.Duration(age) * time.Minute)
				expected = expected || start.Minute()%45 == 0 && start.Hour()%19 == 0 && start.Weekday()%5 == 1
			}
			if actual := schedule.findOccurrence(instant.UnixMilli()) != nil; actual != expected {
				t.Fatalf("%s: actual %t", instant, actual)
			}
		}
	})
}

func TestEveryRegionHasHolidaysInEveryYear(t *testing.T) {
	for _, region := range slices.Sorted(maps.Keys(holidaysByRegion)) {
		schedule := must(NewHolidaySchedule([]string{region}, time.UTC))
		for _, year := range []int{1970, 2024, 2027, 2040, 2999} {
			start := time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC)
			if count := len(schedule.listOccurrences(start, start.AddDate(1, 0, 0))); count < 4 && year > 1970 {
				t.Errorf("%s has %d holidays in %d", region, count, year)
			}
		}
	}
}

func BenchmarkRecurringWindows(b *testing.B) {
	set := New(nil, []Window{
		{EndMs: math.MaxInt64, Schedule: must(NewCronSchedule("0 2 * * *", time.Hour, berlin))},
		{EndMs: math.MaxInt64, Schedule: must(NewHolidaySchedule([]string{"DE"}, berlin))},
	})
	key := newPoint("cpu", nil).Key
	for i := int64(0); b.Loop(); i++ {
		set.GetMaintenance(&key, nowMs+i%(28*24*60)*60_000)
	}
}
