package rules

import (
	"errors"
	"fmt"
	"sort"
	"strings"
	"sync/atomic"
	"time"

	cron "github.com/netresearch/go-cron"
)

const (
	dayMs = 24 * 60 * 60 * 1000
	// cachedDayCount covers a backfill of several weeks that runs beside live points.
	cachedDayCount = 64
	// maxScheduleMs is the year 3000. A later timestamp is in the wrong unit.
	maxScheduleMs = 32_503_680_000_000
)

// Schedule is the occurrences of a recurring window. It is safe for concurrent use.
type Schedule struct {
	// listOccurrences returns at least enough occurrences to cover every covered instant of [from, to).
	listOccurrences func(from, to time.Time) []occurrence
	// cache is direct-mapped by UTC day, so that a point costs no calendar arithmetic.
	cache [cachedDayCount]atomic.Pointer[scheduleDay]
}

// occurrence is the interval [startMs, endMs). Only a holiday has a name.
type occurrence struct {
	startMs, endMs int64
	name           string
}

type scheduleDay struct {
	day int64 // since 1970
	// occurrences are sorted by endMs, and therefore by startMs.
	occurrences []occurrence
}

// cronParser takes crontab's five fields, with its rule that either of two restricted day fields may match.
var cronParser = cron.MustNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor |
	cron.DowOrDom | cron.StepWildcard | cron.StrictDays | cron.DowNth | cron.DowLast | cron.DomL | cron.DomW)

// NewCronSchedule returns the schedule whose occurrences start when expression matches in zone, and last for duration.
func NewCronSchedule(expression string, duration time.Duration, zone *time.Location) (*Schedule, error) {
	if strings.Contains(expression, "TZ=") {
		return nil, errors.New("set the time zone with the timezone key, not in the expression")
	}
	parsed, err := cronParser.Parse(expression)
	if err != nil {
		return nil, fmt.Errorf(`%q is not a cron expression such as "0 2 * * SUN": %w`, expression, err)
	}
	spec, isCalendar := parsed.(*cron.SpecSchedule)
	if !isCalendar {
		return nil, fmt.Errorf(`%q has no fixed start times: use five fields, as in "0 */6 * * *"`, expression)
	}
	spec.Location = zone
	return &Schedule{listOccurrences: func(from, to time.Time) (occurrences []occurrence) {
		// Of the occurrences that start before from, the last one ends last.
		start := spec.Prev(from)
		if start.IsZero() {
			start = spec.Next(from.Add(-time.Second))
		}
		for ; !start.IsZero() && start.Before(to); start = spec.Next(start) {
			occurrences = append(occurrences, occurrence{startMs: start.UnixMilli(), endMs: start.Add(duration).UnixMilli()})
		}
		return occurrences
	}}, nil
}

// findOccurrence returns an occurrence that contains timeMs, or nil.
func (s *Schedule) findOccurrence(timeMs int64) *occurrence {
	if timeMs < 0 || timeMs >= maxScheduleMs {
		return nil
	}
	day := timeMs / dayMs
	slot := &s.cache[day%cachedDayCount]
	cached := slot.Load()
	if cached == nil || cached.day != day {
		cached = &scheduleDay{day, s.listOccurrences(time.UnixMilli(day*dayMs), time.UnixMilli((day+1)*dayMs))}
		slot.Store(cached)
	}
	occurrences := cached.occurrences
	index := sort.Search(len(occurrences), func(i int) bool { return occurrences[i].endMs > timeMs })
	if index == len(occurrences) || occurrences[index].startMs > timeMs {
		return nil
	}
	return &occurrences[index]
}
