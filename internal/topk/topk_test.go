package topk

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"testing"

	"pgregory.net/rapid"
)

func mustNew(t interface{ Fatal(...any) }, c Config) *Sketch {
	s, err := New(c)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func top(counts map[string]uint32, k int) []Item {
	var items []Item
	for key, count := range counts {
		items = append(items, Item{key, count})
	}
	slices.SortFunc(items, Compare)
	return items[:min(k, len(items))]
}

func drawAdds(t *rapid.T, keys int) []Item {
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Item {
		return Item{fmt.Sprint("key-", rapid.IntRange(1, keys).Draw(t, "key")), rapid.Uint32Range(1, 1000).Draw(t, "weight")}
	}), 0, 500).Draw(t, "adds")
}

func TestFewKeysAreCountedExactlyAcrossMergesAndBytes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		config := NewDefaultConfig(50)
		merged, copied, counts := mustNew(t, config), mustNew(t, config), map[string]uint32{}
		for range rapid.IntRange(1, 4).Draw(t, "pods") {
			pod := mustNew(t, config)
			for _, add := range drawAdds(t, config.K) {
				pod.Add(add.Key, add.Count)
				counts[add.Key] += add.Count
			}
			if err := errors.Join(copied.Decode(pod.Append(nil)), merged.Merge(copied)); err != nil {
				t.Fatal(err)
			}
		}
		if got, expected := merged.List(), top(counts, config.K); !slices.Equal(got, expected) {
			t.Fatalf("got %v, expected %v", got, expected)
		}
	})
}

func TestFullSketchNeverOvercountsAndReportsEachExpulsion(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		config := Config{Width: rapid.IntRange(1, 8).Draw(t, "width"), Depth: rapid.IntRange(1, 8).Draw(t, "depth"), Decay: 0.9}
		config.K = rapid.IntRange(1, config.Width*config.Depth).Draw(t, "k")
		s, counts := mustNew(t, config), map[string]uint32{}
		for _, add := range drawAdds(t, 200) {
			before := s.List()
			expelled, ok := s.Add(add.Key, add.Count)
			counts[add.Key] += add.Count
			if s.Count(add.Key) > counts[add.Key] {
				t.Fatalf("%s counted %d times of %d", add.Key, s.Count(add.Key), counts[add.Key])
			}
			after := s.List()
			for _, item := range before {
				stays := slices.ContainsFunc(after, func(other Item) bool { return other.Key == item.Key })
				if stays == (ok && item == expelled) || !stays && item.Count != before[len(before)-1].Count {
					t.Fatalf("list went from %v to %v, expelling %v", before, after, expelled)
				}
			}
		}
		copied := mustNew(t, config)
		if err := copied.Decode(s.Append(nil)); err != nil || !slices.Equal(copied.List(), s.List()) {
			t.Fatalf("decoded %v, %v; expected %v", copied.List(), err, s.List())
		}
		for key := range counts {
			if copied.Count(key) != s.Count(key) {
				t.Fatalf("%s decoded as %d, not %d", key, copied.Count(key), s.Count(key))
			}
		}
	})
}

// flatStream draws from a Zipf distribution with exponent 0.6.
func flatStream(adds, keys int) []string {
	names, cumulative, sum := make([]string, keys), make([]float64, keys), 0.0
	for i := range keys {
		sum += math.Pow(float64(i+1), -0.6)
		names[i], cumulative[i] = fmt.Sprint("host-", i), sum
	}
	random, stream := rand.New(rand.NewPCG(3, 4)), make([]string, adds)
	for i := range stream {
		stream[i] = names[sort.SearchFloat64s(cumulative, random.Float64()*sum)]
	}
	return stream
}

func TestFlatStreamIsRecalledAloneAndMerged(t *testing.T) {
	const pods = 8
	stream, counts := flatStream(1_000_000, 50_000), map[string]uint32{}
	for _, key := range stream {
		counts[key]++
	}
	for _, k := range []int{10, 100, 1000} {
		alone, merged := mustNew(t, NewDefaultConfig(k)), mustNew(t, NewDefaultConfig(k))
		for part := range slices.Chunk(stream, len(stream)/pods) {
			pod := mustNew(t, NewDefaultConfig(k))
			for _, key := range part {
				alone.Add(key, 1)
				pod.Add(key, 1)
			}
			if err := merged.Merge(pod); err != nil {
				t.Fatal(err)
			}
		}
		least := top(counts, k)[k-1].Count
		for name, s := range map[string]*Sketch{"alone": alone, "merged": merged} {
			if hits := len(slices.DeleteFunc(s.List(), func(item Item) bool { return counts[item.Key] < least })); hits*100 < k*95 {
				t.Errorf("%s: found %d of the top %d", name, hits, k)
			}
		}
	}
}

func TestHeavyWeightsDoNotExcludeANewKey(t *testing.T) {
	s := mustNew(t, Config{K: 1, Width: 4, Depth: 4, Decay: 0.9})
	for i := range 100 {
		s.Add(fmt.Sprint("early-", i), 10_000)
	}
	for range 20 {
		s.Add("late", 10_000)
	}
	if list := s.List(); list[0].Key != "late" {
		t.Errorf("list is %v", list)
	}
}

func TestRepeatedMergesLetANewKeyRise(t *testing.T) {
	config := Config{K: 1, Width: 2, Depth: 4, Decay: 0.9}
	total, part := mustNew(t, config), mustNew(t, config)
	for i := range 100 {
		total.Add(fmt.Sprint("early-", i), 1000)
	}
	part.Add("late", 100)
	for range 11 {
		if err := total.Merge(part); err != nil {
			t.Fatal(err)
		}
	}
	if list := total.List(); list[0] != (Item{"late", 1100}) {
		t.Errorf("list is %v", list)
	}
}

func TestCountsStopAtTheirMaximum(t *testing.T) {
	s := mustNew(t, NewDefaultConfig(1))
	s.Add("a", math.MaxUint32-1)
	s.Add("a", 5)
	if got := s.Count("a"); got != math.MaxUint32 {
		t.Errorf("count is %d", got)
	}
}

func TestInvalidConfigIsRefused(t *testing.T) {
	for _, c := range []Config{{}, {0, 8, 8, 0.9}, {65, 8, 8, 0.9}, {1, 8, 65, 0.9}, {1, math.MaxInt, 8, 0.9}, {1, 8, 8, 1.1}, {1, 8, 8, math.NaN()}} {
		if _, err := New(c); err == nil {
			t.Errorf("%+v was accepted", c)
		}
	}
	small, large := mustNew(t, NewDefaultConfig(1)), mustNew(t, NewDefaultConfig(4))
	if small.Merge(large) == nil || !errors.Is(small.Decode(large.Append(nil)), ErrCorrupt) {
		t.Error("sketches of different shapes were mixed")
	}
}

func TestAddingToAListedOrLightKeyDoesNotAllocate(t *testing.T) {
	s := mustNew(t, NewDefaultConfig(1))
	s.Add("heavy", 1000)
	if n := testing.AllocsPerRun(100, func() { s.Add("heavy", 1); s.Add("light", 1) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func FuzzDecode(f *testing.F) {
	config := Config{K: 3, Width: 4, Depth: 2, Decay: 0.9}
	seed := mustNew(f, config)
	for _, key := range flatStream(100, 20) {
		seed.Add(key, 1)
	}
	f.Add(seed.Append(nil))
	f.Add(AppendItems(nil, seed.List()))
	f.Fuzz(func(t *testing.T, b []byte) {
		if _, err := DecodeItems(b); err != nil && !errors.Is(err, ErrCorrupt) {
			t.Fatal(err)
		}
		s, again := mustNew(t, config), mustNew(t, config)
		if s.Decode(b) != nil {
			return
		}
		s.Add("key", 2)
		if err := again.Decode(s.Append(nil)); err != nil || !slices.Equal(again.List(), s.List()) {
			t.Fatalf("decoded %v, %v; expected %v", again.List(), err, s.List())
		}
	})
}

func BenchmarkAdd(b *testing.B) {
	stream, s := flatStream(1<<20, 100_000), mustNew(b, NewDefaultConfig(100))
	for i := 0; b.Loop(); i++ {
		s.Add(stream[i%len(stream)], 1)
	}
}
