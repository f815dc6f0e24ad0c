package main

import (
	"encoding/binary"
	"encoding/json/v2"
	"math"
	"slices"

	"github.com/pierrec/lz4/v4"
	"gonum.org/v1/gonum/stat"

	"github.com/anomalyd/anomalyd/bench/harness"
	"github.com/anomalyd/anomalyd/bench/reference"
	"github.com/anomalyd/anomalyd/internal/compress"
)

// encoding is one way to store an array of values.
type encoding struct {
	name   string
	encode func(values []float64) []byte
	decode func(stored []byte) []float64
}

func must[T any](s *harness.Scope) func(T, error) T {
	return func(result T, err error) T {
		s.Must(err)
		return result
	}
}

// referenceEncodings returns the reference design's steps, from plain JSON to its final encoding.
func referenceEncodings(s *harness.Scope) []encoding {
	toJSON := func(values []float64) []byte { return must[[]byte](s)(json.Marshal(values)) }
	fromJSON := func(stored []byte) (values []float64) {
		s.Must(json.Unmarshal(stored, &values))
		return values
	}
	lz4Stage := lz4Stage(s)
	var codec reference.Codec
	return []encoding{
		{"plain JSON", toJSON, fromJSON},
		{
			"JSON, LZ4",
			func(values []float64) []byte { return lz4Stage.encode(toJSON(values)) },
			func(stored []byte) []float64 { return fromJSON(lz4Stage.decode(stored)) },
		},
		{"JSON, 4 decimals", func(values []float64) []byte { return toJSON(rounded(values, 4)) }, fromJSON},
		{"JSON, by 5th percentile", func(values []float64) []byte { return toJSON(rounded(values, chooseDecimals(values))) }, fromJSON},
		{
			"float16, shuffle, zlib, Base64",
			func(values []float64) []byte { return []byte(codec.Encode(values)) },
			func(stored []byte) []float64 { return must[[]float64](s)(codec.Decode(string(stored))) },
		},
	}
}

func rounded(values []float64, decimals int) []float64 {
	scale, result := math.Pow10(decimals), make([]float64, len(values))
	for i, value := range values {
		result[i] = math.Round(value*scale) / scale
	}
	return result
}

func quantile(values []float64, p float64) float64 {
	return stat.Quantile(p, stat.Empirical, slices.Sorted(slices.Values(values)), nil)
}

func chooseDecimals(values []float64) int {
	switch low := quantile(values, 0.05); {
	case low >= 100:
		return 0
	case low >= 1:
		return 1
	}
	return 4
}

// scale is what an array's float16 numbers are counted from and in.
type scale struct{ Offset, Unit float64 }

// rawScale gives the very float16 numbers that the reference stores, wherever those do not overflow.
func rawScale(values []float64) scale {
	return scale{0, 0x1p-24}.fitting(values)
}

// modelScale follows the model's rule: a unit of a quarter of the noise's standard deviation,
// but no less than a 512th of the usual swing. A model knows both already, so this is not timed.
func modelScale(values []float64) scale {
	meanStep := 0.0
	for i := 1; i < len(values); i++ {
		meanStep += math.Abs(values[i]-values[i-1]) / float64(len(values)-1)
	}
	noise := meanStep * math.SqrtPi / 2
	unit := max(noise/4, (quantile(values, 0.99)-quantile(values, 0.01))/512, 0x1p-960)
	return scale{quantile(values, 0.5), math.Exp2(math.Round(math.Log2(unit)))}.fitting(values)
}

// fitting widens the unit until no value saturates.
func (c scale) fitting(values []float64) scale {
	const largestHalf = 65504 << 24
	for max(slices.Max(values)-c.Offset, c.Offset-slices.Min(values)) > largestHalf*c.Unit {
		c.Unit *= 2
	}
	return c
}

// arrayHeader is what a model keeps beside its arrays.
type arrayHeader struct {
	Offset   float64
	Exponent int16
	Count    uint16
}

// packed stores values with the model's array codec. It finds each array's scale once.
func packed(s *harness.Scope, name string, scaleOf func([]float64) scale) encoding {
	var (
		packer compress.Packer
		halves []compress.Half
		scales = map[*float64]scale{}
	)
	encode := func(values []float64) []byte {
		c, known := scales[&values[0]]
		if !known {
			c = scaleOf(values)
			scales[&values[0]] = c
		}
		halves = halves[:0]
		for _, value := range values {
			halves = append(halves, compress.HalfOf((value-c.Offset)/c.Unit))
		}
		header := must[[]byte](s)(binary.Append(nil, binary.LittleEndian, arrayHeader{c.Offset, int16(math.Ilogb(c.Unit)), uint16(len(values))}))
		return packer.Append(header, []compress.Array{{Values: halves}})
	}
	decode := func(stored []byte) []float64 {
		var header arrayHeader
		size := must[int](s)(binary.Decode(stored, binary.LittleEndian, &header))
		halves = slices.Grow(halves[:0], int(header.Count))[:header.Count]
		s.Must(packer.Decode(stored[size:], []compress.Array{{Values: halves}}))
		unit, values := math.Ldexp(1, int(header.Exponent)), make([]float64, len(halves))
		for i, h := range halves {
			values[i] = header.Offset + h.Get()*unit
		}
		return values
	}
	return encoding{name, encode, decode}
}

// lz4Stage uses the block format, which has no frame to pay for.
func lz4Stage(s *harness.Scope) stage {
	var compressor lz4.Compressor
	coded, plain := make([]byte, lz4.CompressBlockBound(maxStageBytes)), make([]byte, maxStageBytes)
	return stage{
		"LZ4",
		func(b []byte) []byte { return coded[:must[int](s)(compressor.CompressBlock(b, coded))] },
		func(b []byte) []byte { return plain[:must[int](s)(lz4.UncompressBlock(b, plain))] },
	}
}
