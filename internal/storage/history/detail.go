package history

import "math"

const (
	// detailSlotMs is the width of detailResolution.
	detailSlotMs = 10 * minute
	// A slot has 10 sub-slots of a minute, or 2 of 5 minutes if the step is longer than a minute.
	maxSubSlots    = 10
	coarseSubSlots = 2

	// A sub-slot's low byte is a code and two flags. Codes up to maxCode divide the slot's range evenly.
	maxCode     = 61
	bridgeCode  = 62 // no point, through jitter alone
	gapCode     = 63 // no point
	codeMask    = 63
	anomalyFlag = 64
	alertFlag   = 128
)

// detail divides a slot into sub-slots. Each has its lowest and highest value, relative to the slot's
// range, and its own flags. So a spike has its minute, and the slot's own extreme as its peak.
type detail struct {
	// count is the number of sub-slots up to the last point. It is 0 for a slot with no detail.
	count  uint8
	coarse bool
	// paired is set if some sub-slot has two codes. Otherwise high is unused.
	paired    bool
	low, high [maxSubSlots]byte
}

// start enables the detail of a new slot.
func (d *detail) start(step resolution) {
	*d = detail{count: 1, coarse: step > minuteResolution}
	d.low[0] = gapCode
}

func (d *detail) getCapacity() int {
	if d.coarse {
		return coarseSubSlots
	}
	return maxSubSlots
}

func (d *detail) getWidthMs() int64 {
	if d.coarse {
		return detailSlotMs / coarseSubSlots
	}
	return detailSlotMs / maxSubSlots
}

// getCodes returns the lowest and highest code of sub-slot i.
func (d *detail) getCodes(i int) (low, high byte) {
	if low = d.low[i] & codeMask; d.paired && low <= maxCode {
		return low, min(max(d.high[i], low), maxCode)
	}
	return low, low
}

// getFraction returns the position of x in the slot's range, from 0 to 1. Halves cannot overflow.
func (c *cell) getFraction(x float64) float64 {
	switch {
	case x <= c.min:
		return 0
	case x >= c.max || c.max/2 == c.min/2:
		return 1
	}
	return (x/2 - c.min/2) / (c.max/2 - c.min/2)
}

// rescale converts the codes from the previous range of the slot to its present one.
func (d *detail) rescale(previousMin, previousMax float64, slot *cell) {
	if d.count == 0 || previousMin == slot.min && previousMax == slot.max {
		return
	}
	// Fixed-point arithmetic gives the same codes on every processor.
	const one = 1 << 16
	first, last := int(one*slot.getFraction(previousMin)), int(one*slot.getFraction(previousMax))
	offset, scale := first*maxCode+one/2, last-first
	for i, low := range d.low[:d.count] {
		if code := low & codeMask; code <= maxCode {
			d.low[i] = low&^codeMask | byte((offset+scale*int(code))/one)
			d.high[i] = byte((offset + scale*int(d.high[i])) / one)
		}
	}
}

// addPoint records a point that is offsetMs into the slot and gapMs after the previous point.
// The slot's range already includes it.
func (d *detail) addPoint(offsetMs, gapMs int64, point, slot *cell) {
	if d.count == 0 {
		return
	}
	index := uint8(offsetMs / minute)
	if d.coarse {
		index /= maxSubSlots / coarseSubSlots
	}
	for ; d.count <= index; d.count++ {
		d.low[d.count], d.high[d.count] = gapCode, 0
	}
	code, pointFlags := byte(int(2*maxCode*slot.getFraction(point.mean))+1)/2, byte(0)
	if point.flags&(above|below) != 0 {
		pointFlags |= anomalyFlag
	}
	if point.flags&alerting != 0 {
		pointFlags |= alertFlag
	}
	low, high := d.getCodes(int(index))
	if low > maxCode {
		d.low[index], d.high[index] = code|pointFlags, code
		if gapMs < d.getWidthMs()*3/2 {
			if index == 0 && gapMs-offsetMs > d.getWidthMs() {
				slot.flags |= bridged
			} else if index > 0 && d.low[index-1] == gapCode {
				d.low[index-1] = bridgeCode
			}
		}
		return
	}
	if !d.paired {
		for i := range d.low {
			d.high[i] = d.low[i] & codeMask
		}
		d.paired = true
	}
	d.low[index], d.high[index] = d.low[index]&^codeMask|pointFlags|min(low, code), max(high, code)
}

// appendSubSlots appends a cell for each sub-slot that has points, or c itself if it has no detail.
func (c *timedCell) appendSubSlots(dst []timedCell) []timedCell {
	d, initialLength, bridgeFlag := &c.detail, len(dst), c.flags&bridged
	for i := range int(d.count) {
		low, high := d.getCodes(i)
		if low <= maxCode && c.endMs-c.startMs == detailSlotMs {
			sub := timedCell{cell: c.cell, startMs: c.startMs + int64(i)*d.getWidthMs(), endMs: c.startMs + int64(i+1)*d.getWidthMs()}
			sub.min, sub.max = c.decodeValue(low), c.decodeValue(high)
			sub.flags = c.flags&banded | bridgeFlag
			if d.low[i]&alertFlag != 0 {
				sub.flags |= alerting
			}
			if c.flags&banded != 0 {
				sub.reconcileBand(d.low[i]&anomalyFlag != 0, &c.cell)
			}
			sub.mean = interpolate(sub.min, sub.max, 0.5)
			dst = append(dst, sub)
		}
		if bridgeFlag = 0; low == bridgeCode {
			bridgeFlag = bridged
		}
	}
	if len(dst) == initialLength {
		dst = append(dst, *c)
	}
	return dst
}

func (c *cell) decodeValue(code byte) float64 {
	if code == maxCode {
		return c.max
	}
	return min(max(interpolate(c.min, c.max, float64(code)/maxCode), c.min), c.max)
}

// reconcileBand makes sub-slot c lie outside its band exactly if it is anomalous. Its values are
// rounded and its band is that of the whole slot, so a value moves if rounding explains the
// conflict, and otherwise the bound does.
func (c *cell) reconcileBand(anomalous bool, slot *cell) {
	roundingError := (slot.max/2 - slot.min/2) / maxLevel * 1.5
	if !anomalous || slot.flags&(above|below) == 0 {
		snapToBand := func(x float64) float64 {
			if inside := min(max(x, c.lower), c.upper); math.Abs(inside-x) <= roundingError {
				return inside
			}
			return x
		}
		c.min, c.max = snapToBand(c.min), snapToBand(c.max)
		c.lower, c.upper = min(c.lower, c.min), max(c.upper, c.max)
		return
	}
	isAbove := slot.flags&below == 0 || slot.flags&above != 0 && c.max/2-c.upper/2 >= c.lower/2-c.min/2
	if !isAbove {
		c.negate()
		defer c.negate()
	}
	isSingleValue := c.min == c.max
	switch {
	case c.max > c.upper:
	case c.upper-c.max <= roundingError && c.upper < math.MaxFloat64 || c.max == -math.MaxFloat64:
		if c.max = math.Nextafter(c.upper, math.MaxFloat64); isSingleValue {
			c.min = c.max
		}
	default:
		c.upper = math.Nextafter(c.max, -math.MaxFloat64)
		c.lower = min(c.lower, c.upper)
	}
	if isAbove {
		c.flags |= above
	} else {
		c.flags |= below
	}
}

// negate mirrors the values and the band around zero.
func (c *cell) negate() {
	c.min, c.max, c.lower, c.upper = -c.max, -c.min, -c.upper, -c.lower
}
