package seriesfile

import (
	"fmt"
	"math"
	"regexp"
	"strings"
)

// columnUnit brings a series' values to one unit: the first that it was written in.
// Grafana changes the unit from cell to cell, from 980 ms to 1.02 s.
type columnUnit struct {
	known bool
	first unitScale
	// scaled is set once a value has been brought to the first unit from another.
	scaled bool

	lastText string
	last     unitScale
}

// unitScale is the components of a unit: 1 K MiB is 1000 (count) times 2^20 (size) of B (base).
type unitScale struct {
	count, size float64
	base        string
}

var (
	counts  = map[string]float64{"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "Mil": 1e6, "G": 1e9, "Bil": 1e9, "Tri": 1e12}
	counted = regexp.MustCompile(`^(k|K|M|Mil|G|Bil|Tri)(?:$|\s+|([%$€£]))`)
	sized   = regexp.MustCompile(`^([kKMGTPE])(i?)((?:B|b|bit)(?:/s|ps)?|Hz|W|Wh|p/s|)$`)
	seconds = map[string]float64{
		"ns": 1e-9, "µs": 1e-6, "μs": 1e-6, "us": 1e-6, "ms": 1e-3, "s": 1, "sec": 1, "second": 1,
		"min": 60, "minute": 60, "h": 3600, "hour": 3600, "d": 86400, "day": 86400, "week": 7 * 86400,
	}
)

func parseUnit(unit string) unitScale {
	m := unitScale{count: 1, size: 1, base: unit}
	if parts := counted.FindStringSubmatch(unit); parts != nil {
		m.count, m.base = counts[parts[1]], parts[2]+unit[len(parts[0]):]
	}
	if parts := sized.FindStringSubmatch(m.base); parts != nil {
		step := 1000.0
		if parts[2] == "i" {
			step = 1024
		}
		m.size, m.base = math.Pow(step, float64(1+strings.Index("KMGTPE", strings.ToUpper(parts[1])))), parts[3]
	} else if size, ok := seconds[m.base]; ok {
		m.size, m.base = size, "s"
	} else if size, ok := seconds[strings.TrimSuffix(m.base, "s")]; ok {
		m.size, m.base = size, "s"
	}
	return m
}

func (u *columnUnit) convert(value float64, unit, text string) (float64, error) {
	if unit != u.lastText || u.last.size == 0 {
		u.lastText, u.last = strings.Clone(unit), parseUnit(strings.Clone(unit))
	}
	switch {
	case value == 0, value-value != 0: // zero, infinity and NaN are the same in any unit
		return value, nil
	case !u.known:
		u.known, u.first = true, u.last
	case u.last.base != u.first.base:
		return 0, fmt.Errorf("%s is not in the unit of the values before it", quoteCell(text))
	}
	u.scaled = u.scaled || u.last.size != u.first.size
	return value * (u.last.count * u.last.size / u.first.size), nil
}
