package seriesfile

import (
	"strings"
	"sync"
	"time"
)

type layout struct {
	text string
	// monthFirst is the other reading of a layout that starts with the day.
	monthFirst   string
	zoned, named bool // with an offset or a zone; with a zone's abbreviation
}

// getAllLayouts returns every combination of a date, time and zone format.
var getAllLayouts = sync.OnceValue(func() (all []layout) {
	dates := []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "2/1/2006", "2.1.2006", "2-1-2006", "2/1/06", "2.1.06",
		"2 Jan 2006", "2 January 2006", "2-Jan-2006", "2-Jan-06", "Jan 2 2006", "January 2 2006",
		"Mon 2 Jan 2006", "Mon Jan 2 2006", "Monday January 2 2006", "Monday 2 January 2006",
	}
	patterns := []string{"2006-01-02T15:04:05", "2006-01-02T15:04", "20060102T150405", "2/Jan/2006:15:04:05", "Mon Jan 2 15:04:05 2006"}
	for _, date := range dates {
		for _, clock := range []string{" 15:04:05", " 15:04", " 3:04:05 PM", " 3:04 PM", " 3:04:05PM", " 3:04PM", ""} {
			patterns = append(patterns, date+clock)
		}
	}
	for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " -0700", " MST", " -0700 MST", " GMT-0700"} {
		for _, pattern := range patterns {
			if zone != "" && !strings.Contains(pattern, "04") {
				continue
			}
			l := layout{text: pattern + zone, zoned: zone != "", named: zone == " MST"}
			// Where dates have dots, the day comes first.
			if strings.HasPrefix(l.text, "2/1/") || strings.HasPrefix(l.text, "2-1-") {
				l.monthFirst = "1" + l.text[1:2] + "2" + l.text[3:]
			}
			all = append(all, l)
		}
	}
	return append(all, layout{text: "Mon Jan 2 15:04:05 MST 2006", zoned: true, named: true})
})

// parseAs reports whether the text has the layout's shape, and reads it if so.
func (p *timeParser) parseAs(l *layout, text string) (parsedTime timestamp, matches bool, err error) {
	zone := time.UTC
	if l.named {
		zone = p.zone
	}
	pattern := l.text
	if l.monthFirst != "" && p.order == MonthFirst {
		pattern = l.monthFirst
	}
	t, err := time.ParseInLocation(pattern, text, zone)
	if l.monthFirst != "" && (err != nil || p.order == DateOrderUnknown) {
		if t, matches, err = p.resolveDateOrder(l, text, zone); !matches || err != nil {
			return noTime, matches, err
		}
	}
	if err != nil {
		return noTime, false, nil //nolint:nilerr // another layout may fit
	}
	// Go takes an abbreviation that the zone does not have for UTC.
	if name, _ := t.Zone(); l.named && t.Location() != zone && name != "UTC" && name != "GMT" {
		return noTime, !strings.HasPrefix(name, "GMT"), newAmbiguityError("%s has the zone %s, which is not one of %s: pass its IANA name as --timezone, as in Europe/Berlin", quoteCell(text), name, zone)
	}
	return timestamp{t.UnixMilli(), !l.zoned}, true, nil
}

// resolveDateOrder reads a date with the day first and with the month first, and infers the order if only one parse succeeds.
func (p *timeParser) resolveDateOrder(l *layout, text string, zone *time.Location) (t time.Time, matches bool, err error) {
	read := func(pattern string) (time.Time, bool) {
		t, err := time.ParseInLocation(pattern, text, zone)
		return t, err == nil
	}
	dayFirst, matchesDayFirst := read(l.text)
	monthFirst, matchesMonthFirst := read(l.monthFirst)
	switch {
	case !matchesDayFirst && !matchesMonthFirst:
		return t, false, nil
	case p.order != DateOrderUnknown:
		return t, true, newAmbiguityError("%s does not fit the order %s, which --date-order or another date gave", quoteCell(text), p.order)
	case !matchesMonthFirst:
		p.order = DayFirst
		return dayFirst, true, nil
	case !matchesDayFirst:
		p.order = MonthFirst
		return monthFirst, true, nil
	case dayFirst.Equal(monthFirst):
		return dayFirst, true, nil
	}
	return t, true, errDateOrder
}
