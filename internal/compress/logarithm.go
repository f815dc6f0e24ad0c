package compress

import "math"

// Log2 is the base 2 logarithm at powers of two, and linear between them. It is at least -1023 for x >= 0.
func Log2(x float64) float64 { return float64(int64(math.Float64bits(x)))/(1<<52) - 1023 }

// Exp2 is the inverse of Log2.
func Exp2(x float64) float64 {
	return math.Float64frombits(uint64(int64((Clamp(x, -1023, 1000) + 1023) * (1 << 52))))
}
