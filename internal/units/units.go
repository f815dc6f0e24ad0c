// Package units parses the quantities of flags and of the configuration.
package units

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // images have no zone files

	"github.com/prometheus/common/model"
)

// ParseDuration reads Go's spellings (1.5h) and Prometheus's (7d, 2w).
func ParseDuration(text string) (time.Duration, error) {
	compact := strings.ReplaceAll(text, " ", "")
	if d, err := time.ParseDuration(compact); err == nil && d >= 0 {
		return d, nil
	}
	d, err := model.ParseDuration(compact)
	if err != nil {
		return 0, fmt.Errorf("%q is not a duration such as 30s, 5m, 12h or 7d", text)
	}
	return time.Duration(d), nil
}

// ParseNumber reads a finite number.
func ParseNumber(text string) (float64, error) {
	value, err := strconv.ParseFloat(text, 64)
	switch {
	case strings.HasSuffix(text, "%"):
		return 0, fmt.Errorf("%q could be out of 1 or out of 100: write the plain number, in the series' own units", text)
	case err != nil || math.IsNaN(value) || math.IsInf(value, 0):
		return 0, fmt.Errorf("%q is not a number such as 1500 or 0.25", text)
	}
	return value, nil
}

// ParseFraction reads a fraction (0.2) or a percentage (20%).
func ParseFraction(text string) (float64, error) {
	// From here up, a bare number is far more often a percentage that lost its sign.
	const maxUnambiguousShare = 5
	digits, percent := strings.CutSuffix(text, "%")
	value, err := ParseNumber(strings.TrimSpace(digits))
	switch {
	case err != nil || value < 0:
		return 0, fmt.Errorf("%q is not a share such as 0.2 or 20%%", text)
	case percent:
		return value / 100, nil
	case value >= maxUnambiguousShare:
		return 0, fmt.Errorf("%s would mean %g%%: write %s%% or %g%%, whichever you mean", text, value*100, text, value*100)
	}
	return value, nil
}

// ParseBool reads the spellings that YAML has had.
func ParseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", text)
}

// ParseZone reads an IANA time zone's name.
func ParseZone(name string) (*time.Location, error) {
	if strings.EqualFold(name, "UTC") {
		return time.UTC, nil
	}
	zone, err := time.LoadLocation(name)
	// "Local" would differ from one pod to the next.
	if err != nil || name == "" || name == "Local" {
		return nil, fmt.Errorf("%q is not an IANA time zone such as Europe/Berlin or UTC", name)
	}
	return zone, nil
}

// ParseTime reads a date, or a date and a time. Without an offset, it is on the zone's clock.
func ParseTime(text string, zone *time.Location) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), zone); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time such as 2026-12-24, 2026-12-24 18:00 or 2026-12-24T18:00:00+01:00", text)
}

// ParseRelativeTime reads a Time, Unix seconds, or a Duration before now: 7d, -7d or Grafana's now-7d.
func ParseRelativeTime(text string, now time.Time, zone *time.Location) (time.Time, error) {
	if text == "now" {
		return now, nil
	}
	if ago, err := ParseDuration(strings.TrimPrefix(strings.TrimPrefix(text, "now"), "-")); err == nil {
		return now.Add(-ago), nil
	}
	const unixDigits = 10 // from 2001 to 2286
	if seconds, err := strconv.ParseInt(text, 10, 64); err == nil && len(text) == unixDigits {
		return time.Unix(seconds, 0), nil
	}
	t, err := ParseTime(text, zone)
	if err != nil {
		return t, fmt.Errorf("%w, or a time ago such as 7d", err)
	}
	return t, nil
}
