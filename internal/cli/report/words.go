package report

import (
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/prometheus/common/model"
)

// EscapeText escapes the control characters, format characters and invalid UTF-8 in a name, as Go's string literals do.
func EscapeText(name string) string {
	if !strings.ContainsFunc(name, isUnprintable) {
		return name
	}
	quoted := strconv.QuoteToGraphic(name)
	return quoted[1 : len(quoted)-1]
}

func isUnprintable(r rune) bool {
	return !unicode.IsGraphic(r) || r == unicode.ReplacementChar
}

// FormatNumber gives four digits or so, and a dash for a number that does not apply.
func FormatNumber(value float64) string {
	switch size := math.Abs(value); {
	case math.IsNaN(value):
		return "-"
	case 1000 <= size && size < 1e15:
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 4, 64)
}

// FormatCount gives "1 point" or "1,200 points".
func FormatCount(n int, noun string) string {
	if n != 1 && !strings.HasSuffix(noun, "s") {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

// FormatDuration gives a duration as Prometheus writes it, to the second, or to the minute from an hour up.
func FormatDuration(d time.Duration) string {
	if d >= time.Hour {
		d = d.Round(time.Minute)
	} else if d >= time.Second {
		d = d.Round(time.Second)
	}
	return model.Duration(d).String()
}

// FormatTime gives Unix milliseconds on a zone's clock.
func FormatTime(timeMs int64, zone *time.Location) string {
	return time.UnixMilli(timeMs).In(zone).Format(time.DateTime)
}

// FormatSeasons names periods that are given in seconds.
func FormatSeasons(periods []uint32) string {
	var names []string
	for _, seconds := range periods {
		switch period := time.Duration(seconds) * time.Second; period {
		case 24 * time.Hour:
			names = append(names, "daily")
		case 7 * 24 * time.Hour:
			names = append(names, "weekly")
		default:
			names = append(names, "every "+FormatDuration(period))
		}
	}
	if len(names) == 0 {
		return "none"
	}
	return strings.Join(names, ", ")
}

// FormatBand gives the ends of a band, or a dash if there is none.
func FormatBand(lower, upper float64) string {
	if math.IsNaN(lower) {
		return "-"
	}
	return FormatNumber(lower) + " to " + FormatNumber(upper)
}
