package compress

import "math"

// Half is an IEEE 754 float16, counted in units of its least step, 2^-24. So it holds whole numbers
// up to 2,048 exactly and larger ones to 11 bits, and the choice of unit drops the bits that are only noise.
// A negative number is the negated bits of its magnitude, which keeps near numbers near.
type Half int16

const (
	halfLinear  = 2048        // patterns below this equal their value
	halfLargest = 65504 << 24 // the largest finite float16
	// halfBias lines a float16's exponent field up with that of a float64.
	halfBias  = (1023 + 9) << 10
	halfShift = 52 - 10
)

// HalfOf rounds x, and saturates where a float16 would overflow.
func HalfOf(x float64) Half {
	size := Clamp(math.Abs(x), 0, halfLargest)
	h := Half(int64(size + 0.5))
	if size >= halfLinear {
		h = Half((math.Float64bits(size)+1<<(halfShift-1))>>halfShift - halfBias)
	}
	if x < 0 {
		return -h
	}
	return h
}

// Get returns the number.
func (h Half) Get() float64 {
	if -halfLinear < h && h < halfLinear {
		return float64(h)
	}
	size := math.Float64frombits((uint64(max(h, -h)) + halfBias) << halfShift)
	return math.Copysign(size, float64(h))
}

// Drop rounds away the low bits of a Half that is not negative.
func (h Half) Drop(bits uint) Half {
	return min(h+1<<bits>>1, 0x7bff) >> bits << bits
}
