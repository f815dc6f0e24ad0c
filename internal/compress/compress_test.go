package compress

import (
	"math"
	"slices"
	"testing"

	"github.com/x448/float16"
	"pgregory.net/rapid"
)

func TestHalfIsAFloat16(t *testing.T) {
	for bits := range uint16(0x7c00) {
		want := float64(float16.Frombits(bits).Float32()) * (1 << 24)
		if h := Half(bits); h.Get() != want || (-h).Get() != -want || HalfOf(want) != h || HalfOf(-want) != -h {
			t.Fatalf("bits %#x are %g, want %g; and back, %#x", bits, h.Get(), want, HalfOf(want))
		}
	}
	if HalfOf(math.Inf(1)) != 0x7bff || HalfOf(math.NaN()) != 0 || Half(0x7bff).Drop(7).Get() > halfLargest {
		t.Error("a Half does not saturate")
	}
}

func TestRoundingIsNear(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		x := rapid.Float64Range(1, 10).Draw(t, "digits") * math.Pow10(rapid.IntRange(-299, 298).Draw(t, "exponent"))
		if got := WideOf(-x).Get(); math.Abs(got+x) > x/(1<<21) {
			t.Errorf("Wide of %g is %g", -x, got)
		}
		if got := SizeOf(-x).Get(); math.Abs(got-x) > x/60 {
			t.Errorf("Size of %g is %g", -x, got)
		}
		if got := HalfOf(x).Get(); x < halfLargest && math.Abs(got-x) > max(0.5, x/2048) {
			t.Errorf("Half of %g is %g", x, got)
		}
	})
	if WideOf(math.NaN()) != 0 || math.IsInf(WideOf(math.Inf(1)).Get(), 0) {
		t.Error("WideOf does not map NaN to 0, or does not saturate")
	}
}

func TestLog2AndExp2AreInversesNearTheExactFunctions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		x := rapid.Float64Range(1e-200, 1e200).Draw(t, "x")
		if logarithm := Log2(x); math.Abs(logarithm-math.Log2(x)) > 0.09 || math.Abs(Exp2(logarithm)/x-1) > 1e-9 {
			t.Fatalf("Log2(%g) = %g, and Exp2 of that is %g", x, logarithm, Exp2(logarithm))
		}
	})
}

func TestArraysSurvivePacking(t *testing.T) {
	var p Packer
	rapid.Check(t, func(t *rapid.T) {
		var arrays, decoded []Array
		for range rapid.IntRange(0, 16).Draw(t, "arrays") {
			a := Array{Drop: rapid.SampledFrom([]uint{0, 7, 10}).Draw(t, "drop")}
			for _, bits := range rapid.SliceOfN(rapid.Int16(), 0, 300).Draw(t, "values") {
				a.Values = append(a.Values, Half(bits)>>a.Drop<<a.Drop)
			}
			arrays, decoded = append(arrays, a), append(decoded, Array{make([]Half, len(a.Values)), a.Drop})
		}
		if err := p.Decode(p.Append([]byte("kept"), arrays)[len("kept"):], decoded); err != nil {
			t.Fatal(err)
		}
		if !slices.EqualFunc(arrays, decoded, func(a, b Array) bool { return slices.Equal(a.Values, b.Values) }) {
			t.Fatalf("got %v", decoded)
		}
	})
}

func TestSparseBytesComeBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		plain := rapid.SliceOfN(rapid.SampledFrom([]byte{0, 0, 1, 255}), 1, 50).Draw(t, "bytes")
		coded, decoded := AppendSparse(nil, plain), slices.Repeat([]byte{7}, len(plain))
		if rest, ok := CutSparse(decoded, append(coded, 9)); !ok || !slices.Equal(decoded, plain) || !slices.Equal(rest, []byte{9}) {
			t.Fatalf("got %v, then %v", decoded, rest)
		}
		if _, ok := CutSparse(decoded, coded[:len(coded)-1]); ok {
			t.Fatal("bytes that were cut short were taken")
		}
	})
}

func FuzzDecode(f *testing.F) {
	var p Packer
	f.Add(p.Append(nil, []Array{{Values: slices.Repeat([]Half{1, 900, -3}, 20)}}))
	f.Add(p.Append(nil, []Array{{Values: slices.Repeat([]Half{1, 2, 4}, 20)}}))
	f.Add(p.Append(nil, []Array{{Values: make([]Half, 60)}}))
	f.Fuzz(func(t *testing.T, b []byte) {
		first, again := []Array{{Values: make([]Half, 60)}}, []Array{{Values: make([]Half, 60)}}
		if p.Decode(b, first) != nil {
			return
		}
		if err := p.Decode(p.Append(nil, first), again); err != nil || !slices.Equal(first[0].Values, again[0].Values) {
			t.Fatalf("%v became %v: %v", first, again, err)
		}
	})
}
