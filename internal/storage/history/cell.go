package history

import (
	"math"

	"github.com/anomalyd/anomalyd/internal/series"
)

type flags uint8

const (
	banded   flags = 1 << iota // expected, lower and upper apply
	above                      // a point was anomalous above its band
	below                      // or below it
	alerting                   // an alert was firing
	bridged                    // the slot before is empty through jitter alone, and is drawn as part of this one

	flagBits = iota
)

// cell is the stored form of a slot. Its numbers are finite; those of the band are zero unless it is banded.
type cell struct {
	index                  int64 // the start, in widths since 1970
	min, max, mean         float64
	expected, lower, upper float64
	flags                  flags
}

// setPoint makes c the cell of one point, whose Observed is not NaN.
func (c *cell) setPoint(v *series.Verdict) {
	x := clampFinite(v.Observed)
	*c = cell{min: x, max: x, mean: x}
	if v.Alert {
		c.flags = alerting
	}
	if !(v.Lower <= v.Upper) || math.IsNaN(v.Expected) {
		return
	}
	c.flags |= banded
	c.expected, c.lower, c.upper = clampFinite(v.Expected), clampFinite(v.Lower), clampFinite(v.Upper)
	switch {
	case v.Anomaly && v.Observed > v.Expected:
		c.flags |= above
	case v.Anomaly:
		c.flags |= below
	}
}

// mergeCell adds the points of o, which make up the given share of the result.
func (c *cell) mergeCell(o *cell, share float64) {
	joined := c.flags | o.flags&^bridged
	switch {
	case c.flags&o.flags&banded != 0:
		lowest := c.lower
		c.expected = interpolate(c.expected, o.expected, share)
		c.upper = mergeUpperBounds(c.upper, o.upper, c.flags&above, o.flags&above)
		c.lower = -mergeUpperBounds(-c.lower, -o.lower, c.flags&below, o.flags&below)
		if c.lower > c.upper { // The band jumped between two anomalies, and only one can be shown.
			c.lower, joined = min(lowest, o.lower), joined&^below
		}
	case c.flags&banded != 0:
		c.extendBand(c, o)
	case o.flags&banded != 0:
		c.extendBand(o, c)
	}
	if o.min < c.min {
		c.min = o.min
	}
	if o.max > c.max {
		c.max = o.max
	}
	c.mean = interpolate(c.mean, o.mean, share)
	c.flags = joined
}

// mergeUpperBounds joins two upper bounds. A breached bound has precedence, so that the anomaly stays outside.
func mergeUpperBounds(a, b float64, aBreached, bBreached flags) float64 {
	if bBreached > aBreached || bBreached == aBreached && b > a {
		return b
	}
	return a
}

// extendBand takes the band of scored, stretched so that points that had none do not look anomalous.
func (c *cell) extendBand(scored, unscored *cell) {
	c.expected, c.lower, c.upper = scored.expected, scored.lower, scored.upper
	if scored.flags&above == 0 {
		c.upper = max(c.upper, unscored.max)
	}
	if scored.flags&below == 0 {
		c.lower = min(c.lower, unscored.min)
	}
}

// interpolate moves a by a share of the way to b. It works in halves, whose difference cannot overflow,
// and its conversion stops some processors from fusing two roundings into one.
func interpolate(a, b, share float64) float64 {
	return clampFinite(a + float64(2*share*(b/2-a/2)))
}

func clampFinite(x float64) float64 {
	if math.Abs(x) > math.MaxFloat64 {
		return math.Copysign(math.MaxFloat64, x)
	}
	return x
}
