// Package compress turns numbers into few bytes and back.
package compress

import (
	"math"
	"unsafe"
)

// Largest is the greatest magnitude that is kept. It leaves room to add and scale without overflow.
const Largest = 1e300

// smallest is the least magnitude that is kept. Arithmetic is slow on the subnormal numbers below it.
const smallest = 1e-300

// Wide is the upper half of a float64: its whole range, and six digits. It suits running averages,
// which stall in a float16 and overflow a float32.
type Wide uint32

// WideOf rounds x, which saturates at Largest. NaN becomes 0.
func WideOf(x float64) Wide {
	size := math.Abs(x)
	if size > Largest {
		x = math.Copysign(Largest, x)
	} else if !(size >= smallest) {
		return 0
	}
	return Wide((math.Float64bits(x) + 1<<31) >> 32)
}

// Get returns the number.
func (w Wide) Get() float64 { return math.Float64frombits(uint64(w) << 32) }

// Set rounds and stores x.
func (w *Wide) Set(x float64) { *w = WideOf(x) }

// Follow moves the number a share of the way to x.
func (w *Wide) Follow(x, share float64) {
	old := w.Get()
	*w = WideOf(old + share*(x-old))
}

// Clamp returns the number in [low, high] that is nearest to x, or low if x is NaN.
func Clamp(x, low, high float64) float64 {
	if x > high {
		return high
	}
	if x > low {
		return x
	}
	return low
}

// Bytes returns the memory of a struct of numbers, which is its stored form on a little-endian machine.
// T must have no pointers, booleans or padding.
func Bytes[T any](fixed *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(fixed)), unsafe.Sizeof(*fixed))
}

// Array is numbers to be packed. The low Drop bits of each are zero.
type Array struct {
	Values []Half
	Drop   uint
}

// Size is a magnitude in 16 bits: the whole range of a float64, to within 2%. Sizes compare as their numbers do.
type Size uint16

// SizeOf rounds the magnitude of x.
func SizeOf(x float64) Size { return Size((uint32(WideOf(math.Abs(x))) + 1<<14) >> 15) }

// Get returns the magnitude.
func (s Size) Get() float64 { return Wide(uint32(s) << 15).Get() }

// Signed is a number in 16 bits: the whole range of a float64, to within 3%.
type Signed uint16

// SignedOf rounds x.
func SignedOf(x float64) Signed { return Signed((uint32(WideOf(x)) + 1<<15) >> 16) }

// Get returns the number.
func (s Signed) Get() float64 { return Wide(uint32(s) << 16).Get() }
