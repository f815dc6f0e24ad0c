package history

import "math"

const (
	// detailBits puts 16 to 32 steps across a typical band: a few pixels each.
	detailBits = 4
	// narrowBits is how much coarser than that the narrowest band of a block may be drawn.
	narrowBits = 2
	// flatBits keeps a flat line to about five digits, where no spread says what matters.
	flatBits = 12

	minMantissa = 7  // a spike's height is within 0.4%
	maxMantissa = 36 // all that the tail keeps
	minExponent = -1000
	maxExponent = 1023 - maxMantissa

	float64Mantissa = 52
	float64Bias     = 1023
)

// grid maps numbers to integers, keeping their order. It is a floating-point format fitted to a block:
// steps of 2^exponent up to 2^(exponent+mantissa), and of one part in 2^mantissa beyond, so a spike
// of any size takes few bits and costs the rest nothing. All steps are powers of two. Moving to a finer
// grid is therefore exact, and the errors of ever coarser grids sum to less than one step of the last.
type grid struct{ exponent, mantissa int }

func powerOfTwo(exponent int) float64 {
	return math.Float64frombits(uint64(exponent+float64Bias) << float64Mantissa)
}

// getExponent is floor(log2 |x|): -1023 for zero and 1024 for infinity.
func getExponent(x float64) int {
	return int(math.Float64bits(x)<<1>>(float64Mantissa+1)) - float64Bias
}

func (g grid) code(x float64) int64 {
	var n int64
	if size, linearLimit := math.Abs(x), powerOfTwo(g.exponent+g.mantissa); size < linearLimit {
		n = int64(size*powerOfTwo(-g.exponent) + 0.5)
	} else {
		dropped := uint(float64Mantissa-g.mantissa) & 63
		n = 1<<(g.mantissa&63) + int64((math.Float64bits(size)-math.Float64bits(linearLimit)+1<<dropped>>1)>>dropped)
	}
	if x < 0 {
		return -n
	}
	return n
}

func (g grid) value(n int64) float64 {
	past := uint64(max(n, -n)) - 1<<(g.mantissa&63)
	if int64(past) <= 0 {
		return float64(n) * powerOfTwo(g.exponent)
	}
	size := math.Float64bits(powerOfTwo(g.exponent+g.mantissa)) + past<<((float64Mantissa-g.mantissa)&63)
	return math.Copysign(math.Float64frombits(min(size, math.Float64bits(math.MaxFloat64))), float64(n))
}

// fitGrid returns the coarsest grid that draws all the cells well.
func fitGrid(cells []cell) grid {
	const none = math.MaxInt32
	sum, count, narrowest, flattest, relative := 0, 0, none, none, 0
	for i := range cells {
		c := &cells[i]
		level, spread := c.mean, c.max-c.min
		if spread == 0 && i > 0 {
			spread = math.Abs(c.mean - cells[i-1].mean)
		}
		if band := c.upper - c.lower; band > 0 {
			level, spread = c.expected, bandSpread(band, spread)
		}
		switch {
		case spread != 0:
			e := getExponent(spread)
			sum, count, narrowest = sum+e, count+1, min(narrowest, e)
			relative = max(relative, getExponent(level)-e)
		case level != 0 && (i > 0 || len(cells) == 1 || cells[1].flags&banded == 0 && cells[1].mean == level):
			flattest = min(flattest, getExponent(level)-flatBits)
			relative = max(relative, flatBits)
		}
	}
	exponent := flattest
	if count > 0 {
		mean := (sum+count*float64Bias+count/2)/count - float64Bias
		exponent = min(exponent, mean, narrowest+narrowBits)
	}
	if exponent == none {
		exponent = 0
	}
	return grid{exponent - detailBits, relative + detailBits + 1}.clamped()
}

// bandSpread is the width of a band, or as little as a quarter of it where the values move so little
// that their line would show quantization steps.
func bandSpread(band, movement float64) float64 {
	switch {
	case movement == 0 || 4*movement >= band:
		return band
	case 16*movement >= band:
		return 4 * movement
	}
	return band / 4
}

func (g grid) clamped() grid {
	return grid{min(max(g.exponent, minExponent), maxExponent), min(max(g.mantissa, minMantissa), maxMantissa)}
}
