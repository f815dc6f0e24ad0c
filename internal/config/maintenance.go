package config

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/anomalyd/anomalyd/internal/rules"
	"github.com/anomalyd/anomalyd/internal/units"
)

func decodeWindows(n node) ([]rules.Window, error) {
	items, err := n.items("window")
	if err != nil {
		return nil, err
	}
	windows := make([]rules.Window, len(items))
	for i, item := range items {
		if windows[i], err = decodeWindow(item); err != nil {
			return nil, err
		}
	}
	return windows, nil
}

// windowTimes holds the keys that say when a window is active. They are decoded once the zone is known.
type windowTimes struct {
	start, end, cron, holidays node
	duration                   time.Duration
	zone                       *time.Location
}

func decodeWindow(n node) (window rules.Window, err error) {
	window = rules.Window{Name: n.name, EndMs: math.MaxInt64}
	var times windowTimes
	var alert, learn bool
	err = n.decode(fields{
		"name":     func(n node) (err error) { window.Name, err = n.text(); return err },
		"match":    func(n node) (err error) { window.Match, err = decodeMatch(n); return err },
		"start":    func(n node) error { times.start = n; return nil },
		"end":      func(n node) error { times.end = n; return nil },
		"cron":     func(n node) error { times.cron = n; return nil },
		"holidays": func(n node) error { times.holidays = n; return nil },
		"duration": func(n node) (err error) { times.duration, err = parseNode(n, parseWindowDuration); return err },
		"timezone": func(n node) (err error) { times.zone, err = parseNode(n, units.ParseZone); return err },
		"alert":    func(n node) (err error) { alert, err = parseNode(n, units.ParseBool); return err },
		"learn":    func(n node) (err error) { learn, err = parseNode(n, units.ParseBool); return err },
	})
	hasCron, hasHolidays := times.cron.Node != nil, times.holidays.Node != nil
	switch {
	case err != nil:
		return window, err
	case hasCron && hasHolidays:
		return window, n.errorf("it has both cron and holidays: make them two windows")
	case hasCron != (times.duration > 0):
		return window, n.errorf("cron and duration must be set together")
	case hasHolidays && times.zone == nil:
		return window, n.errorf("holidays needs a timezone, in which its days start and end")
	case !hasCron && !hasHolidays && (times.start.Node == nil || times.end.Node == nil):
		return window, n.errorf("it needs a start and an end, or cron and duration, or holidays")
	case alert && learn:
		return window, n.errorf("it changes nothing: set alert or learn to false")
	case times.zone == nil:
		times.zone = time.UTC
	}
	window.Effect = rules.NewMaintenanceEffect(alert, learn)
	if window.Schedule, err = times.decodeSchedule(); err != nil {
		return window, err
	}
	err = times.decodeBounds(&window)
	return window, err
}

func parseWindowDuration(text string) (time.Duration, error) {
	duration, err := units.ParseDuration(text)
	if err == nil && duration < time.Second {
		return 0, fmt.Errorf("%q is shorter than 1s", text)
	}
	return duration, err
}

// decodeSchedule returns nil for a window that does not recur.
func (t *windowTimes) decodeSchedule() (*rules.Schedule, error) {
	if t.cron.Node != nil {
		return parseNode(t.cron, func(text string) (*rules.Schedule, error) { return rules.NewCronSchedule(text, t.duration, t.zone) })
	}
	if t.holidays.Node == nil {
		return nil, nil
	}
	texts, err := t.holidays.texts()
	if err != nil {
		return nil, err
	}
	regions := rules.SplitList(strings.Join(texts, ","))
	if len(regions) == 0 {
		return nil, t.holidays.errorf("it needs a country code such as DE or US")
	}
	schedule, err := rules.NewHolidaySchedule(regions, t.zone)
	if err != nil {
		return nil, t.holidays.errorf("%w", err)
	}
	return schedule, nil
}

func (t *windowTimes) decodeBounds(window *rules.Window) (err error) {
	if t.start.Node != nil {
		if window.StartMs, err = t.decodeTime(t.start, 0); err != nil {
			return err
		}
	}
	if t.end.Node == nil {
		return nil
	}
	// A date without a time includes that whole day.
	if window.EndMs, err = t.decodeTime(t.end, 1); err == nil && window.EndMs <= window.StartMs {
		return t.end.errorf("it is not after the start")
	}
	return err
}

// decodeTime returns Unix milliseconds. It adds dayOffset days to a date that has no time.
func (t *windowTimes) decodeTime(n node, dayOffset int) (int64, error) {
	return parseNode(n, func(text string) (int64, error) {
		instant, err := units.ParseTime(text, t.zone)
		if len(text) == len(time.DateOnly) {
			instant = instant.AddDate(0, 0, dayOffset)
		}
		return instant.UnixMilli(), err
	})
}
