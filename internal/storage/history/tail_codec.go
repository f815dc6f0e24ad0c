package history

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"slices"
)

const (
	// fixedHeadBytes is the part of a tail before the open slot's numbers. Version 1 has all but the last byte.
	fixedHeadBytes = 13
	numberCount    = 6
	minNumberBytes = 3
	maxNumberBytes = 6
	maxHeadBytes   = fixedHeadBytes + numberCount*maxNumberBytes + 2*maxSubSlots + 1

	// Bits of the byte that has the open slot's flags.
	coarseBit     = 1 << flagBits
	pairedBit     = coarseBit << 1
	hasDetailsBit = pairedBit << 1
)

// getNumberBytes returns how many high bytes of a float64 resolve at least 1/256 of the band of c, a single point.
// A step under 15 seconds gets one more, since the running mean of its many points is rounded after each.
func (c *cell) getNumberBytes(step resolution) uint8 {
	const signAndExponentBits, bandBits = 12, 8
	if c.upper == c.lower {
		return maxNumberBytes
	}
	mantissaBits := getExponent(c.expected) - getExponent(c.upper-c.lower) + bandBits
	if step.widthMs() < 15*second {
		mantissaBits += 8
	}
	return uint8(min(max((signAndExponentBits+mantissaBits+7)>>3, minNumberBytes), maxNumberBytes))
}

// roundNumbers drops the bits that Append omits, so that a history does not depend on how points were batched.
// The mean is rounded to nearest, since it is rounded again after each point.
func (c *cell) roundNumbers(numberBytes uint8) {
	lowBits := uint64(math.MaxUint64) >> (8 * numberBytes & 63)
	truncate := func(x float64) float64 { return math.Float64frombits(math.Float64bits(x) &^ lowBits) }
	c.min, c.max = truncate(c.min), truncate(c.max)
	c.expected, c.lower, c.upper = truncate(c.expected), truncate(c.lower), truncate(c.upper)
	if c.mean = math.Float64frombits((math.Float64bits(c.mean) + lowBits>>1) &^ lowBits); c.mean > c.max {
		c.mean = c.max
	} else if c.mean < c.min {
		c.mean = c.min
	}
}

// Append appends the tail's bytes: none for a series with no points.
func (t *Tail) Append(dst []byte) []byte {
	if t.age == 0 {
		return dst
	}
	c, d := &t.open, &t.detail
	numbers := [numberCount]uint64{
		math.Float64bits(c.min), math.Float64bits(c.max), math.Float64bits(c.mean),
		math.Float64bits(c.expected), math.Float64bits(c.lower), math.Float64bits(c.upper),
	}
	differing := (numbers[0] ^ numbers[1]) | (numbers[0] ^ numbers[2]) | (numbers[0] ^ numbers[3]) | (numbers[0] ^ numbers[4]) | (numbers[0] ^ numbers[5])
	prefixBytes := min(bits.LeadingZeros64(differing)/8, 3)

	// Each store writes past its field, and the next overwrites the excess.
	const slackBytes = 8
	start := len(dst)
	dst = slices.Grow(dst, maxHeadBytes+slackBytes+t.detailsLength+t.blocksLength)
	head := (*[maxHeadBytes + slackBytes]byte)(dst[start : start+maxHeadBytes+slackBytes])
	head[0], head[1], head[2] = version, byte(t.step<<4|t.resolution), byte(c.flags)
	head[3], head[4], head[5] = t.age, t.unflushedCount, t.openPointCount
	binary.LittleEndian.PutUint64(head[6:], uint64(t.lastMs))
	head[12] = d.count<<4 | byte(prefixBytes)<<2 | (t.numberBytes - minNumberBytes)
	binary.BigEndian.PutUint64(head[fixedHeadBytes:], numbers[0])
	end := fixedHeadBytes + int(t.numberBytes)
	for _, number := range numbers[1:] {
		binary.BigEndian.PutUint64(head[end:], number<<(8*prefixBytes&63))
		end += int(t.numberBytes) - prefixBytes
	}
	*(*[maxSubSlots]byte)(head[end:]) = d.low
	end += int(d.count)
	if d.coarse {
		head[2] |= coarseBit
	}
	if d.paired {
		head[2] |= pairedBit
		*(*[maxSubSlots]byte)(head[end:]) = d.high
		end += int(d.count)
	}
	dst = dst[:start+end]
	if t.detailsLength > 0 {
		head[2] |= hasDetailsBit
		dst = append(dst, byte(t.detailsLength))
	}
	return append(dst, t.closed[:t.blocksLength+t.detailsLength]...)
}

// Decode sets t to what Append wrote. It keeps no reference to b.
func (t *Tail) Decode(b []byte) error {
	if len(b) == 0 {
		t.Reset()
		return nil
	}
	c := &t.open
	// Zero times a number is NaN unless the number is finite.
	if !t.parse(b) || 0*c.min+0*c.max+0*c.mean+0*c.expected+0*c.lower+0*c.upper != 0 || c.min > c.max || c.lower > c.upper {
		t.Reset()
		return fmt.Errorf("%w: tail of %d bytes, version %d", ErrCorrupt, len(b), b[0])
	}
	return nil
}

// parse reads the fields of either version, and reports whether their lengths and ranges are valid.
func (t *Tail) parse(b []byte) bool {
	if len(b) < fixedHeadBytes || resolution(b[1]&15) > maxResolution || resolution(b[1]>>4) > maxResolution {
		return false
	}
	t.resolution, t.step = resolution(b[1]&15), resolution(b[1]>>4)
	t.age, t.unflushedCount, t.openPointCount = b[3], b[4], b[5]
	t.lastMs = int64(binary.LittleEndian.Uint64(b[4:]) >> 16)
	t.open.flags, t.detailsLength = flags(b[2]&(1<<flagBits-1)), 0
	if t.resolution == detailResolution {
		t.open.index = t.lastMs / detailSlotMs // a constant divisor is faster
	} else {
		t.open.index = t.lastMs / t.resolution.widthMs()
	}
	var (
		closed []byte
		valid  bool
	)
	switch b[0] {
	case version:
		closed, valid = t.parseOpenSlot(b)
	case version1:
		closed, valid = t.parseVersion1OpenSlot(b)
	}
	t.blocksLength = copy(t.closed[:], closed) - t.detailsLength
	return valid && len(closed)-t.detailsLength <= maxBlocksBytes
}

func (t *Tail) parseOpenSlot(b []byte) (closed []byte, valid bool) {
	c, d := &t.open, &t.detail
	t.numberBytes, d.count = minNumberBytes+b[12]&3, b[12]>>4
	d.coarse, d.paired = b[2]&coarseBit != 0, b[2]&pairedBit != 0
	numberBytes, prefixBytes, subSlotCount := int(t.numberBytes), int(b[12]>>2&3), int(d.count)
	suffixBytes := numberBytes - prefixBytes
	end := fixedHeadBytes + numberBytes
	if subSlotCount > d.getCapacity() || subSlotCount > 0 && t.resolution != detailResolution || len(b) < end+(numberCount-1)*suffixBytes+subSlotCount {
		return nil, false
	}
	// Each load ends at its number's last byte. The shifts and the mask drop the bytes before the number.
	lowBits := uint(64-8*numberBytes) & 63
	first := binary.BigEndian.Uint64(b[end-8:]) << lowBits
	suffixMask := uint64(math.MaxUint64) >> (8 * prefixBytes & 63)
	readNumber := func(i int) float64 {
		return math.Float64frombits(first&^suffixMask | binary.BigEndian.Uint64(b[end+i*suffixBytes-8:])<<lowBits&suffixMask)
	}
	c.min, c.max, c.mean = math.Float64frombits(first), readNumber(1), readNumber(2)
	c.expected, c.lower, c.upper = readNumber(3), readNumber(4), readNumber(5)

	rest := b[end+(numberCount-1)*suffixBytes:]
	if len(rest) >= maxSubSlots { // bytes past d.count are unused, and a fixed length needs no call
		d.low = [maxSubSlots]byte(rest)
	} else {
		copy(d.low[:], rest)
	}
	rest = rest[subSlotCount:]
	if d.paired {
		if copy(d.high[:], rest) < subSlotCount {
			return nil, false
		}
		rest = rest[subSlotCount:]
	}
	if b[2]&hasDetailsBit == 0 {
		return rest, true
	}
	if len(rest) == 0 || rest[0] > maxDetailsBytes || len(rest) <= int(rest[0]) {
		return nil, false
	}
	t.detailsLength = int(rest[0])
	return rest[1:], true
}

// parseVersion1OpenSlot reads the six little-endian 48-bit numbers that release 0.1.0 wrote.
func (t *Tail) parseVersion1OpenSlot(b []byte) (closed []byte, valid bool) {
	const numbersOffset, headBytes = 12, 12 + numberCount*maxNumberBytes
	if len(b) < headBytes || b[2]>>flagBits != 0 {
		return nil, false
	}
	c := &t.open
	for i, number := range [...]*float64{&c.min, &c.max, &c.mean, &c.expected, &c.lower, &c.upper} {
		*number = math.Float64frombits(binary.LittleEndian.Uint64(b[numbersOffset-2+i*maxNumberBytes:]) &^ math.MaxUint16)
	}
	t.detail, t.numberBytes = detail{}, maxNumberBytes
	return b[headBytes:], true
}
